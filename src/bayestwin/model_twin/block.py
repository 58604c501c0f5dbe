"""The variables that are jointly Gaussian given the rest, and their integration by algebra."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev
from scipy import linalg, sparse

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers
from bayestwin.model_twin import cholesky, sparsity
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.progress import Progress

_REACHES = np.array([1e-2, 1, 1e2, 1e5, sparsity.STEP])
_LEAST_PIVOT = 1e-13  # as a share of its diagonal entry; a smaller one is mostly rounding
_CELLS_AT_ONCE = 2**20
_NODES = {1: 64, 2: 18}  # along each axis, by the number of scalars


def is_linear(function: Callable[[Floats], Floats], bases: Floats, moved: Integers) -> bool:
    """Say whether a function of vectors is straight along random lines in some coordinates.

    The lines run through all those coordinates at once, since a product is linear in each factor.
    """
    rng = np.random.default_rng(0)
    points = np.tile(bases, (3, len(_REACHES), 1, 1))
    middle, step = rng.standard_normal((2, *points.shape[1:3], len(moved)))
    line = middle + np.multiply.outer([-1, 0, 1], step)
    points[..., moved] += line * _REACHES[:, None, None]
    values = function(points.reshape(-1, bases.shape[1])).reshape(*points.shape[:3], -1)
    bend = abs(values[0] - 2 * values[1] + values[2]).max(axis=-1, initial=0)
    return bool((bend <= 1e-8 * abs(values).max(axis=(0, -1), initial=0)).all())


def find_block(graph: Graph, bases: Floats) -> list[str]:
    """Take the free variables largest first, and keep each that leaves the gradient linear."""
    chosen: list[str] = []
    for name in sorted(graph.slices, key=lambda name: -len(coordinates(graph, [name]))):
        at = coordinates(graph, [*chosen, name])
        if name not in graph.nonlinear and is_linear(
            lambda vectors, at=at: graph.density(vectors)[1][:, at],  # type: ignore[misc]
            bases,
            at,
        ):
            chosen.append(name)
    return chosen


def coordinates(graph: Graph, names: list[str]) -> Integers:
    """Return the places of some free variables in the vector, in its order."""
    chosen = np.zeros(graph.size, dtype=bool)
    for name in names:
        chosen[graph.slices[name]] = True
    return np.flatnonzero(chosen)


@dataclass(frozen=True, eq=False)
class Gaussians:
    """The block's distribution at each of m values of the scalars.

    Attributes
    ----------
    vectors
        Of shape (m, size): the scalars, and the block at its mean.
    factor
        Of shape (entries, m): the Cholesky factors of the precision. NaN where it is singular.
    height
        The joint log density at the vectors. NaN where float64 is too coarse.
    """

    vectors: Floats
    factor: Floats
    height: Floats


class Block:
    """A model's vector, split into a Gaussian block and the scalars.

    Attributes
    ----------
    inside, outside
        The coordinates of the block, in the order of its factorisation, and those of the scalars.
    labels
        Of the scalars.
    """

    def __init__(self, graph: Graph, names: list[str], bases: Floats, progress: Progress) -> None:
        self.graph, self.names, self.progress = graph, names, progress
        self.inside = coordinates(graph, names)
        self.outside = np.setdiff1d(np.arange(graph.size), self.inside)
        self.labels = [graph.labels[at] for at in self.outside]
        self._starts, self._rows = np.zeros(1, dtype=int), np.zeros(0, dtype=int)
        self._steps = np.zeros((1, 0))
        if names:
            self._plan(bases[:, self.outside])

    def _plan(self, scalars: Floats) -> None:
        """Find the precision's pattern, and where each entry shows in a difference of gradients."""
        size = len(self.inside)
        places = self.pattern(self._gradients, scalars, limits.TWIN_COUPLINGS)
        places = (places + places.T + sparse.eye_array(size, dtype=bool)).tocsr()
        order, lower = sparsity.ordering(places)
        self.inside, places = self.inside[order], places[order][:, order]
        limits.TWIN_COUPLINGS.check(2 * lower.nnz - size)
        self._starts, self._rows = lower.indptr.astype(int), lower.indices.astype(int)
        colours, alone = sparsity.symmetric_colours(places)
        self._steps = sparsity.steps(colours)
        rows, columns = self._rows, np.repeat(np.arange(size), np.diff(self._starts))
        self._measured = np.flatnonzero(places[rows, columns])
        rows, columns = rows[self._measured], columns[self._measured]
        rows, columns = np.where(np.isin(rows, alone), [columns, rows], [rows, columns])
        self._shown = colours[columns] + 1, rows

    def pattern(
        self, function: Callable[[Floats], Floats], scalars: Floats, limit: limits.Limit
    ) -> sparse.csr_array:
        """Return the entries of the block that each value of a linear function of it reads."""
        first, *others = (
            sparsity.pattern(
                lambda steps, at=at: function(self.join(at, steps)),  # type: ignore[misc]
                len(self.inside),
                limit,
            )
            for at in scalars
        )
        return sum(others, first)

    def join(self, scalars: Floats, block: Floats) -> Floats:
        """Return vectors (any, size) from their two parts, whose leading axes broadcast."""
        leading = np.broadcast_shapes(scalars.shape[:-1], block.shape[:-1])
        vectors = np.empty((*leading, self.graph.size))
        vectors[..., self.outside], vectors[..., self.inside] = scalars, block
        return vectors.reshape(-1, self.graph.size)

    def _gradients(self, vectors: Floats) -> Floats:
        return self.graph.density(vectors)[1][:, self.inside]

    def parts(self, count: int, width: int = 0) -> Iterator[slice]:
        """Cut some points into batches that fit in memory, with ``width`` more values for each."""
        cells = len(self._rows) + len(self._steps) * self.graph.size + width
        stride = int(np.clip(_CELLS_AT_ONCE // cells, 8, 2048))
        for start in range(0, count, stride):
            yield slice(start, start + stride)
            self.progress.advance(min(stride, count - start))

    def given(self, scalars: Floats) -> Gaussians:
        """Return the block's distribution at one batch of scalars."""
        count, size = len(scalars), len(self.inside)
        factor = np.zeros((len(self._rows), count))
        if not size:
            return Gaussians(scalars.copy(), factor, self.graph.density(scalars)[0])
        slopes = self._gradients(self.join(scalars[:, None], self._steps)).reshape(count, -1, size)
        changes = slopes[:, 0, self._shown[1]] - slopes[:, *self._shown]
        factor[self._measured] = changes.T / sparsity.STEP
        least = _LEAST_PIVOT * abs(factor[self._starts[:-1]])
        cholesky.factorise(self._starts, self._rows, factor, least)
        vectors = self.join(scalars, self._newton(factor, slopes[:, 0]))
        # A second step of Newton's method recovers the digits that the first one lost.
        height, slope = self.graph.density(vectors)
        step = self._newton(factor, slope[:, self.inside])
        vectors[:, self.inside] += step
        gain = np.vecdot(step, slope[:, self.inside]) / 2
        height = np.where(gain < 1, height + gain, np.nan)  # past that, rounding decides
        undefined = ~np.isfinite(slopes).all(axis=(1, 2))
        return Gaussians(vectors, factor, np.where(undefined, -np.inf, height))

    def given_many(self, scalars: Floats) -> Iterator[tuple[slice, Gaussians]]:
        """Yield `given` in batches. Over one or two scalars, interpolate where that is as good."""
        given = self._interpolated(scalars) or self.given
        for part in self.parts(len(scalars)):
            yield part, given(scalars[part])

    def _interpolated(self, scalars: Floats) -> Callable[[Floats], Gaussians] | None:
        """Return a polynomial through Chebyshev's nodes, if it saves work and places draws well."""
        if (size := scalars.shape[1]) not in _NODES:
            return None
        count, cells = _NODES[size], len(self._rows) + self.graph.size
        if len(scalars) <= 4 * count**size or count**size * cells > _CELLS_AT_ONCE:
            return None
        low, width = scalars.min(axis=0), np.ptp(scalars, axis=0)
        if not ((width > 0) & (width < np.inf)).all():
            return None

        def grid(places: Floats) -> Floats:
            return low + width * (np.array(list(product(places, repeat=size))) + 1) / 2

        nodes = chebyshev.chebpts1(count)
        to_weights = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        known = self.given(grid(nodes))
        values = np.c_[known.vectors, known.factor.T, known.height]
        middle = values[len(values) // 2].copy()  # taken out, so that a large mean costs no digits
        values -= middle

        def given(scalars: Floats) -> Gaussians:
            along = chebyshev.chebvander(2 * (scalars - low).T / width[:, None] - 1, count - 1)
            weights = reduce(linalg.khatri_rao, (along @ to_weights).mT).T
            vectors, factor, height = np.hsplit(middle + weights @ values, [self.graph.size, -1])
            vectors[:, self.outside] = scalars
            return Gaussians(vectors, np.ascontiguousarray(factor.T), height[:, 0])

        probes = grid(np.linspace(-1, 1, count // 2))
        exact, near = self.given(probes), given(probes)
        scores = np.random.default_rng(0).standard_normal((len(probes), len(self.inside)))
        moved = (near.vectors - exact.vectors)[:, self.inside]
        drawn = moved + self.deviations(near.factor, scores)
        return given if abs(self.scores(exact.factor, drawn) - scores).max() < 1e-6 else None

    def _newton(self, factor: Floats, slope: Floats) -> Floats:
        step = np.array(slope.T, order="C")
        cholesky.solve(self._starts, self._rows, factor, step)
        return self.deviations(factor, step.T)

    def deviations(self, factor: Floats, scores: Floats) -> Floats:
        """Turn standard normal scores (m, block) into deviations from the block's mean."""
        values = np.array(scores.T, order="C")
        if len(self.inside):
            cholesky.solve_transposed(self._starts, self._rows, factor, values)
        return values.T

    def scores(self, factor: Floats, deviations: Floats) -> Floats:
        """Invert `deviations`."""
        return np.add.reduceat(factor * deviations.T[self._rows], self._starts[:-1]).T

    def variances(self, factor: Floats, places: sparse.csr_array, slopes: Floats) -> Floats:
        """Return the variances (m, k) of k linear functions, whose slopes lie at some places."""
        ends, at = places.indptr.astype(int), places.indices.astype(int)
        slopes = np.array(slopes.T, order="C")
        return cholesky.variances(self._starts, self._rows, factor, ends, at, slopes).T

    def pivots(self, gaussians: Gaussians) -> Floats:
        """Return the diagonals of the factors, of shape (block, m)."""
        return gaussians.factor[self._starts[:-1]]

    def integral(self, gaussians: Gaussians) -> Floats:
        """Return the log density of the scalars, with the block integrated out."""
        log_volume = np.log(np.sqrt(2 * np.pi) / self.pivots(gaussians)).sum(axis=0)
        return np.where(np.isneginf(gaussians.height), -np.inf, gaussians.height + log_volume)

    def log_density(self, scalars: Floats) -> Floats:
        """Return `integral` at any number of scalars."""
        result = np.empty(len(scalars))
        for part in self.parts(len(scalars)):
            result[part] = self.integral(self.given(scalars[part]))
        return result
