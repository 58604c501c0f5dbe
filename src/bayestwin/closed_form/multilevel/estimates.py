"""Point estimates, which may lie where a covariance is singular."""

import numpy as np

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.multilevel.covariances import Covariances, RelativeFactors
from bayestwin.closed_form.multilevel.field import LatentField
from bayestwin.integration import Mode, newton, uphill
from bayestwin.integration.modes import differences
from bayestwin.integration.nodes import Batched

_LONGEST = 1.0  # step, in a log
_SEARCH_WORK = 2e8  # for further starts


def _climbed(
    height: Batched, starts: Floats, basis: Floats, tolerance: float = 1e-11
) -> tuple[Floats, float, Floats]:
    """Return the highest point that Newton's method reaches, its height, and the curvature near it.

    The steps and the curvature are along the columns of a basis, which are about an sd long.
    """
    curvatures, spacing = np.zeros((len(starts), *basis.shape[1:] * 2)), 1e-3

    def step(x: Floats, rows: Integers) -> tuple[Floats, Floats]:
        nonlocal spacing
        values, slopes, hessians = differences(height, x, basis[None], spacing)
        spacing = max(1e-3, 3e-6 * np.abs(values).min() ** 0.5)  # clear of the heights' rounding
        known = np.isfinite(hessians).all(axis=(1, 2))
        curvatures[rows] = -np.where(known[:, None, None], hessians, 0)
        scores = uphill(slopes, curvatures[rows] + 1e-5 * np.eye(basis.shape[1]))
        moves = scores @ basis.T
        moves /= np.maximum(abs(moves).max(axis=1, keepdims=True) / _LONGEST, 1)
        return moves, np.where(known, np.vecdot(slopes, scores), np.nan)

    ends, heights, _ = newton(lambda x, _: height(x), step, starts, tolerance=tolerance)
    best = np.nan_to_num(heights, nan=-np.inf).argmax()
    return ends[best], heights[best], curvatures[best]


def highest(height: Batched, starts: Floats, sds: Floats, walls: Floats) -> tuple[Floats, Mask]:
    """Return the highest point of a function, and which of its coordinates lie on the boundary.

    ``walls`` has each coordinate's value there. An infinite one stands for either sign.
    """
    basis = np.diag(np.minimum(sds, 0.5))
    x, top, _ = _climbed(height, starts, basis)
    walls, stuck = np.where(walls == np.inf, np.copysign(walls, x), walls), np.zeros(len(x), bool)
    while not stuck.all():
        trials = np.where(np.eye(len(x), dtype=bool), walls, x)[~stuck]
        level = height(trials) >= top - 1e-8 - 1e-13 * abs(top)
        if not level.any():
            break
        x, stuck[np.flatnonzero(~stuck)[level.argmax()]] = trials[level.argmax()], True
    if stuck.any() and not stuck.all():
        x = _climbed(height, x[None], basis[:, ~stuck])[0]
    return x, stuck


class Likelihood:
    """The likelihood of `RelativeFactors`, with the coefficients and the noise at their best."""

    def __init__(self, field: LatentField, factors: RelativeFactors) -> None:
        self._field, self._factors, statistics = field, factors, field.statistics
        noise_sd, sds = statistics.rough_sds(field.exact.arrangement.noise_sd)
        self.noise, self._ratios = noise_sd**2, sds / noise_sd
        # Collinear coefficients have no best values, unless the prior chooses among them.
        self._prior = statistics.pooled_fit.redundant > 0

    def _profiled(self, entries: Floats) -> tuple[Floats, Covariances]:
        count, roots = self._field.statistics.count, self._factors.roots(entries)
        given = Covariances(np.full(len(entries), self.noise), roots)
        rest, squares = self._field.profile(given, prior=self._prior)
        if self._field.statistics.known_noise:
            return rest - squares / 2, given
        share = squares / count
        return rest - count * (np.log(share) + 1) / 2, Covariances(self.noise * share, roots)

    def __call__(self, entries: Floats) -> Floats:
        """Return the log likelihood."""
        return self._profiled(entries)[0]

    def rough_mode(self, axes: Mask) -> tuple[Floats, Mode, Covariances]:
        """Climb along some entries. Return all of them, the mode in those, and its covariances."""
        basis = np.diag(self._factors.sds)[:, axes]
        x, _, curvature = _climbed(self, self._factors.from_sds(self._ratios[None]), basis, 0.05)
        sizes, turn = np.linalg.eigh(curvature)
        root = basis[axes] @ turn / np.sqrt(np.maximum(abs(sizes), 0.02))
        return x, Mode(x[axes], root), self._profiled(x[None])[1]

    def maximum(self, start: Floats | None, *, correlated: bool) -> tuple[Floats, bool]:
        """Return the MLE as a point of the layout, and whether a covariance is singular there.

        Without a ``start``, each sd starts in turn at 1/20 and at 20 times its rough value.
        """
        field, factors, size = self._field, self._factors, len(self._ratios)
        steps = np.vstack([np.eye(size), np.ones(size)])
        starts = factors.from_sds(self._ratios * 20.0 ** np.vstack([0 * steps[0], steps, -steps]))
        if field.exact.work * starts.shape[1] ** 2 * len(starts) * 10 > _SEARCH_WORK:
            starts = starts[:1]
        starts = np.unique(starts, axis=0) if start is None else start[None]
        entries, stuck = highest(self, starts, factors.sds, np.zeros(starts.shape[1]))
        given = self._profiled(entries[None])[1]
        values = given.named(field.statistics, correlated=correlated)
        fixed, effects = np.hsplit(field.draw(given, None, prior=False), [field.n_fixed])
        return np.hstack([fixed, values, effects])[0], bool(stuck[factors.diagonal].any())
