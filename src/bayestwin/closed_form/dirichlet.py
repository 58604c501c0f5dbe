"""Independent Dirichlet distributions of any sizes, and the Beta as their two-cell case."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayestwin import marginals
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.errors import listing
from bayestwin.layout import Layout
from bayestwin.posterior import Posterior

_SUM_TOLERANCE = 1e-6  # wide enough for draws that were stored in single precision


def simplex_sums(cells: Floats, sizes: Integers) -> Floats:
    """Sum the last axis over consecutive simplexes of the given sizes."""
    return np.add.reduceat(cells, np.cumsum(sizes) - sizes, axis=-1)


def _totals(cells: Floats, sizes: Integers) -> Floats:
    """Return, for each cell, the sum over its simplex."""
    return np.repeat(simplex_sums(cells, sizes), sizes, axis=-1)


def normalised(cells: Floats, sizes: Integers) -> Floats:
    """Divide each cell by the sum over its simplex. A simplex of zeros becomes NaN."""
    with np.errstate(invalid="ignore"):
        return cells / _totals(cells, sizes)


def log_normaliser(concentration: Floats, sizes: Integers) -> float:
    """Return the sum, over the simplexes, of the log of the multivariate beta function."""
    totals = simplex_sums(concentration, sizes)
    return float(special.gammaln(concentration).sum() - special.gammaln(totals).sum())


def draw(
    concentration: Floats, sizes: Integers, shape: tuple[int, ...], rng: np.random.Generator
) -> Floats:
    """Draw from consecutive Dirichlet distributions, with their cells on the last axis."""
    # Gamma variates of small shape underflow, so they are drawn as logarithms.
    size = (*shape, len(concentration))
    logs = np.log(rng.standard_gamma(concentration + 1, size))
    logs -= rng.standard_exponential(size) / concentration
    largest = np.maximum.reduceat(logs, np.cumsum(sizes) - sizes, axis=-1)
    cells = np.exp(logs - np.repeat(largest, sizes, axis=-1))
    return np.maximum(normalised(cells, sizes), np.finfo(float).tiny)


def _mode_notes(layout: Layout, unbounded: Mask, flat: Mask, on_boundary: Mask) -> list[str]:
    sentences = (
        (unbounded, "There is no mode for {}: below concentration 1 the density is unbounded."),
        (flat, "The mode of {} is not unique: with no counts, the density is flat."),
        (on_boundary, "The mode of {} is on the boundary, because a cell has no counts."),
    )
    return [
        sentence.format(listing((layout.labels[index] for index in np.flatnonzero(where)), 4))
        for where, sentence in sentences
        if where.any()
    ]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DirichletPosterior(Posterior):
    """Dirichlet distributions, whose cells lie end to end in the components of ``layout``.

    The density is that of all but the last cell of each simplex. A simplex may have one cell,
    which is then certainly 1.

    Attributes
    ----------
    concentration
        A positive number for each cell, as a flat vector.
    sizes
        The number of cells in each simplex.
    """

    layout: Layout
    concentration: Floats
    sizes: Integers

    @property
    def marginals(self) -> marginals.Beta:  # noqa: D102
        rest = _totals(self.concentration, self.sizes) - self.concentration
        return marginals.Beta(self.concentration, rest)

    @property
    def _certain(self) -> Mask:
        return np.repeat(self.sizes == 1, self.sizes)

    @property
    def _unbounded(self) -> Mask:
        return (_totals((self.concentration < 1).astype(float), self.sizes) > 0) & ~self._certain

    def mode(self) -> Floats:  # noqa: D102
        excess = np.where(self._unbounded, np.nan, self.concentration - 1)
        return np.where(self._certain, 1.0, normalised(excess, self.sizes))

    @property
    def notes(self) -> list[str]:  # noqa: D102
        mode, unbounded = self.mode(), self._unbounded
        return _mode_notes(self.layout, unbounded, np.isnan(mode) & ~unbounded, mode == 0)

    def _logpdf(self, points: Floats) -> Floats:
        astray = np.abs(simplex_sums(points, self.sizes) - 1) > _SUM_TOLERANCE
        outside = astray.any(axis=-1) | (points < 0).any(axis=-1)
        with np.errstate(invalid="ignore"):
            kernel = special.xlogy(self.concentration - 1, points).sum(axis=-1)
        return np.where(outside, -np.inf, kernel - log_normaliser(self.concentration, self.sizes))

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return draw(self.concentration, self.sizes, shape, rng)

    def scored(self) -> np.ndarray:  # noqa: D102
        return np.delete(np.arange(len(self.concentration)), np.cumsum(self.sizes) - 1)

    @cached_property
    def _by_size(self) -> list[Integers]:
        """For each size, the positions of the cells of its simplexes, a simplex to a row."""
        starts = np.cumsum(self.sizes) - self.sizes
        return [starts[self.sizes == n, None] + np.arange(n) for n in np.unique(self.sizes)]

    def _sum_of_later(self, cells: Floats) -> Floats:
        """Return the sum of the cells that follow each in its simplex, without subtracting."""
        later = np.zeros_like(cells)
        for places in self._by_size:
            later[..., places[:, -2::-1]] = np.cumsum(cells[..., places[:, :0:-1]], axis=-1)
        return later

    def _normal_scores(self, points: Floats) -> Floats:
        # Each cell's share of what the earlier cells leave is an independent Beta variate.
        scored = self.scored()
        a, b = self.concentration[scored], self._sum_of_later(self.concentration)[scored]
        own, later = points[..., scored], self._sum_of_later(points)[..., scored]
        high = own > later  # a share near 1 keeps its digits only as its complement
        share = np.minimum(own, later) / np.maximum(own + later, np.finfo(float).tiny)
        tail = special.betainc(np.where(high, b, a), np.where(high, a, b), share)
        tail = np.clip(tail, np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
        return np.where(high, -1, 1) * special.ndtri(tail)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BetaPosterior(Posterior):
    """Independent Beta distributions, with flat vectors of ``successes`` and ``failures``.

    Both include the prior's share: they are the usual ``a`` and ``b``.
    """

    layout: Layout
    successes: Floats
    failures: Floats

    @property
    def marginals(self) -> marginals.Beta:  # noqa: D102
        return marginals.Beta(self.successes, self.failures)

    @property
    def _unbounded(self) -> Mask:
        return np.minimum(self.successes, self.failures) < 1

    def mode(self) -> Floats:  # noqa: D102
        excess = np.where(self._unbounded, np.nan, self.successes - 1)
        with np.errstate(invalid="ignore"):
            return excess / (excess + (self.failures - 1))

    @property
    def notes(self) -> list[str]:  # noqa: D102
        mode, unbounded = self.mode(), self._unbounded
        flat = np.isnan(mode) & ~unbounded
        return _mode_notes(self.layout, unbounded, flat, (mode == 0) | (mode == 1))

    def _logpdf(self, points: Floats) -> Floats:
        return self.marginals.logpdf(points).sum(axis=-1)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        draws = rng.beta(self.successes, self.failures, (*shape, self.layout.size))
        return np.clip(draws, np.finfo(float).tiny, 1 - np.finfo(float).epsneg)

    def _normal_scores(self, points: Floats) -> Floats:
        return self.marginals.normal_scores(points)
