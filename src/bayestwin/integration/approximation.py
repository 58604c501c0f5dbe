"""The Gaussians of a field and its leaves at any hyperparameters, interpolated among a few fits.

They only give coordinates in which the posterior is nearly normal. Importance weights correct them.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from scipy.interpolate import RBFInterpolator

from bayestwin._support.typing import Floats
from bayestwin.integration.design import design
from bayestwin.integration.laplace import Gaussians, Laplace
from bayestwin.integration.leaves import SHIFTS, Summed

_NOISE = 0.03  # the variance that the leaves' nodes may add to a log weight


class Approximation:
    """A density in x: normal scores of its hyperparameters, and then of its field.

    The field's scores are in the reverse of its factor's order. That puts first the entries on
    which many others depend, where a `Transport` can make use of them.

    The arguments are those of `design`.

    Attributes
    ----------
    size, ridges
        The width of x, and the map from its first columns to the hyperparameters.
    count
        The number of nodes over which each leaf is summed.
    core_cost
        The values that `core` takes for one row.
    """

    def __init__(
        self, laplace: Laplace, starts: Floats, mirrors: Floats, labels: Sequence[str]
    ) -> None:
        self._laplace, self._leaves, self._precision = laplace, laplace.leaves, laplace.precision
        self.ridges, fits = design(laplace, starts, mirrors, labels)
        self._origin, self._places = fits.vectors[0], fits.vectors[:, laplace.hyperparameters]
        self._field_table, self._leaf_table = (
            self._tabulate_field(fits),
            self._tabulate_leaves(fits),
        )
        places, each = self.ridges.centre.whiten(self._places), np.eye(len(self._places))
        self._spline = (
            RBFInterpolator(places, each, kernel="cubic", smoothing=1e-8) if places.size else None
        )
        self.size = len(laplace.hyperparameters) + len(laplace.field)
        self.count = self._enough_nodes()
        self.core_cost = len(self._columns) + len(self._origin)

    def _interpolated(self, tables: Sequence[Floats], hyperparameters: Floats) -> list[Floats]:
        """Return the fits' arrays at other values, by a spline that runs straight far away.

        The results have a last axis over those.
        """
        count = len(hyperparameters)
        weights = (
            self._spline(self.ridges.centre.whiten(hyperparameters)).T
            if self._spline
            else np.ones((1, count))
        )
        return [
            (each.reshape(len(each), -1).T @ weights).reshape(*each.shape[1:], count)
            for each in tables
        ]

    def _tabulate_field(self, fits: Gaussians) -> list[Floats]:
        """Tabulate each entry's conditional distribution, given the entries after it.

        A tight prior makes its sd tiny, so its mean and slopes are measured in sds from the values
        at which they are held. Then an error of interpolation shrinks with the sd.
        """
        precision = self._precision
        gaps = (fits.vectors - self._origin)[:, self._laplace.field]
        entries = np.hstack([fits.factor, precision.scores(fits.factor.T, gaps)])
        self._columns = np.append(precision.columns, np.arange(precision.size))
        pivots = fits.factor[:, precision.diagonal]
        own = pivots[:, self._columns]
        self._held = (entries * own).sum(axis=0) / (own * own).sum(axis=0)
        return [np.log(pivots), entries - self._held * own]

    def _tabulate_leaves(self, fits: Gaussians) -> list[Floats]:
        """Tabulate the leaves' log sds, means at the field's origin, pulls, roots and slopes."""
        gaps = (fits.vectors - self._origin)[:, self._laplace.field][:, self._laplace.neighbours]
        means = fits.vectors[:, self._leaves.coordinates] - np.matvec(fits.slopes, gaps)
        sds = np.diagonal(fits.roots, 0, 2, 3)
        return [np.log(sds), means, fits.pulls, fits.roots / sds[..., None, :], fits.slopes]

    def core(self, x: Floats) -> tuple[Floats, Floats]:
        """Return vectors whose leaves are 0, and the log Jacobian from x to the rest of them."""
        precision, size, field = self._precision, self._places.shape[1], self._laplace.field
        hyperparameters, log_volume = self.ridges(x[:, :size])
        log_pivots, entries = self._interpolated(self._field_table, hyperparameters)
        entries += self._held[:, None] * np.exp(log_pivots)[self._columns]
        factor, shifts = np.split(entries, [len(precision.columns)])
        vectors = np.zeros((len(x), len(self._origin)), order="F")
        vectors[:, self._laplace.hyperparameters] = hyperparameters
        vectors[:, field] = self._origin[field] + precision.deviations(
            factor, x[:, size:][:, ::-1] + shifts.T
        )
        return vectors, log_volume + precision.log_volume(factor)

    def _placed(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return `core` with the leaves near their means, and the roots of their covariances."""
        (vectors, log_volume), own = self.core(x), self._leaves.coordinates
        log_sds, means, pulls, roots, slopes = self._interpolated(
            self._leaf_table, vectors[:, self._laplace.hyperparameters]
        )
        roots *= np.exp(log_sds)[:, None]
        gaps = (vectors[:, self._laplace.field] - self._origin[self._laplace.field]).T
        vectors.T[own] = means + np.einsum("nawm,nwm->nam", slopes, gaps[self._laplace.neighbours])
        if len(own):  # a Newton step takes up what the interpolation has missed
            gradient = self._leaves.density.density(vectors)[1].T[own]
            steps = np.nan_to_num(np.einsum("nabm,nam->nbm", roots, gradient) - pulls)
            vectors.T[own] += np.einsum("nabm,nbm->nam", roots, 3 * np.tanh(steps / 3))
        return vectors, log_volume, roots

    def summed(self, x: Floats, *, ample: bool = False) -> Summed:
        """Return x's log density and leaves' nodes, whose shifts follow from x's digits."""
        vectors, log_volume, roots = self._placed(x)
        rng = np.random.default_rng(zlib.crc32(x.tobytes()))
        shifts = rng.integers(SHIFTS, size=(len(self._leaves.coordinates), len(x)))
        count = max(self.count, self._leaves.ample if ample else 0)
        summed = self._leaves.summed(vectors, roots, count, shifts)
        summed.log_density[:] += log_volume
        return summed

    def _enough_nodes(self) -> int:
        """Return the fewest nodes with which the leaves add little noise to the log density."""
        rng, leaves = np.random.default_rng(0), self._leaves
        x = rng.standard_normal((32, self.size))
        vectors, _, roots = self._placed(x)
        for count in leaves.counts[:-1]:
            shifts = rng.integers(SHIFTS, size=(2, len(leaves.coordinates), len(x)))
            first, second = (
                leaves.summed(vectors, roots, count, each).log_density for each in shifts
            )
            if np.mean(np.fmin((first - second) ** 2 / 2, 10 * _NOISE)) < _NOISE:
                return count
        return leaves.counts[-1]
