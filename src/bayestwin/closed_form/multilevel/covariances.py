"""The covariances of the noise and the effects, and coordinates for them that need no prior."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.priors.multilevel import Multilevel
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics


@dataclass(frozen=True, eq=False)
class Covariances:
    """Some values of the hyperparameters.

    Attributes
    ----------
    noise
        The variance (m,) of a row of unit precision.
    roots
        For each grouping, a square root (m, q, q) of its effects' covariance over that variance.
        The terms are measured from their means.
    """

    noise: Floats
    roots: list[Floats]

    def __len__(self) -> int:
        return len(self.noise)

    def __getitem__(self, rows: slice | Integers | Mask) -> "Covariances":
        return Covariances(self.noise[rows], [root[rows] for root in self.roots])

    @property
    def sd(self) -> Floats:
        """The noise sd, of shape (m, 1, 1)."""
        return np.sqrt(self.noise)[:, None, None]

    def named(self, statistics: MultilevelStatistics, *, correlated: bool) -> Floats:
        """Return the hyperparameters as the layout names them."""
        roots = [
            moved(root * self.sd, -statistics.centre[each.terms[1:]])
            for root, each in zip(self.roots, statistics.all_factors, strict=True)
        ]
        return named(None if statistics.known_noise else self.noise, roots, correlated=correlated)

    def flat(self) -> Floats:
        """Return the noise variance and then each grouping's covariance matrix, as rows."""
        matrices = [(root @ root.mT).reshape(len(self), -1) for root in self.roots]
        return self.noise[:, None] * np.column_stack([np.ones(len(self)), *matrices])


def moved(root: Floats, shift: Floats) -> Floats:
    """Turn rows for an intercept and slopes into those for the height at ``shift``, and slopes."""
    result = root.copy()
    result[:, 0] += np.einsum("ms...,s->m...", root[:, 1:], shift)
    return result


def named(noise: Floats | None, roots: list[Floats], *, correlated: bool) -> Floats:
    """Return any noise variance, the sds and any correlations, given covariances' roots at 0."""
    sds = [np.sqrt(np.einsum("mab,mab->ma", root, root)) for root in roots]
    correlations = [
        np.vecdot(root[:, first], root[:, second]) / (sd[:, first] * sd[:, second])
        for root, sd in zip(roots, sds, strict=True)
        for first, second in combinations(range(sd.shape[1] if correlated else 0), 2)
    ]
    return np.column_stack([*([] if noise is None else [noise]), *sds, *correlations])


def information(statistics: MultilevelStatistics) -> list[Floats]:
    """Return, for each grouping's terms, the precision with which unit noise shows one effect."""
    units, total = statistics.pooled_fit.units, statistics.count * statistics.precision
    return [units[each.terms] ** 2 * total / len(each.levels) for each in statistics.all_factors]


class RelativeFactors:
    """The entries of the Cholesky factors of `Covariances.roots`, as in lme4, rescaled.

    The likelihood is smooth in these *entries* everywhere, even where a covariance is singular,
    which is where one on the diagonal is 0. Large ones on the diagonal act as logs. Independent
    terms are taken at the prior's origin, which is then part of the model.

    Attributes
    ----------
    owners, diagonal
        Each entry's grouping, and whether it is on the diagonal.
    sds
        Rough standard errors.
    """

    def __init__(
        self, statistics: MultilevelStatistics, prior: Multilevel, correlated: bool
    ) -> None:
        factors, self._centre = statistics.all_factors, statistics.centre
        self._units = [each**-0.5 for each in information(statistics)]
        self._places, self._shifts = [], []
        for each in factors:
            q, centre = len(each.terms), self._centre[each.terms[1:]]
            self._places.append(np.tril_indices(q) if correlated else np.diag_indices(q))
            self._shifts.append(
                0 * centre if correlated else centre - prior.origin_of(each.labels[1:])
            )
        self.owners = np.repeat(np.arange(len(factors)), [len(row) for row, _ in self._places])
        self.diagonal = np.concatenate([row == column for row, column in self._places])
        self.sds = np.array([len(factors[at].levels) for at in self.owners]) ** -0.5

    def roots(self, entries: Floats) -> list[Floats]:
        """Return the roots for rows of entries."""
        roots = []
        for at, (units, (row, column)) in enumerate(zip(self._units, self._places, strict=True)):
            own, on = entries[:, self.owners == at], row == column
            root = np.zeros((len(entries), len(units), len(units)))
            root[:, row, column] = np.where(on, np.sinh(own), own * np.cosh(own[:, on][:, row]))
            roots.append(moved(root * units[:, None], self._shifts[at]))
        return roots

    def entries(self, roots: list[Floats]) -> Floats:
        """Return entries that give the same covariances as these roots."""
        found = []
        parts = zip(roots, self._units, self._shifts, self._places, strict=True)
        for root, units, shift, (row, column) in parts:
            lower = moved(root, -shift) / units[:, None]
            if len(units) > 1:
                lower = np.linalg.qr(lower.mT, mode="r").mT
            diagonal = lower.diagonal(0, 1, 2)
            own = (lower * np.copysign(1, diagonal)[:, None])[:, row, column]
            found.append(
                np.where(row == column, np.arcsinh(own), own / np.hypot(1, diagonal)[:, row])
            )
        return np.hstack(found)

    def from_sds(self, ratios: Floats) -> Floats:
        """Return the entries for independent terms, given rows of their sds over the noise sd."""
        entries = np.zeros((len(ratios), len(self.owners)))
        entries[:, self.diagonal] = np.arcsinh(ratios / np.concatenate(self._units))
        return entries
