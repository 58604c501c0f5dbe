"""A latent field that is exactly Gaussian given the hyperparameters, integrated by algebra."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin import limits
from bayestwin._support.blocks import blocks, blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.integration import sparsity
from bayestwin.integration.nodes import Batched
from bayestwin.integration.precision import SparsePrecision

type Differentiable = Callable[[Floats], tuple[Floats, Floats]]
"""Maps vectors (m, size) to their log densities and the gradients of those."""

_REACHES = np.array([1e-2, 1, 1e2, 1e5, sparsity.STEP])
_AT_ONCE = 2**20  # values


def is_linear(function: Batched, bases: Floats, moved: Integers) -> bool:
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


@dataclass(frozen=True, eq=False)
class Gaussians:
    """The field's distribution at each of m values of the hyperparameters.

    Attributes
    ----------
    vectors
        Of shape (m, size): the hyperparameters, and the field at its mean.
    factor
        Of the precision, as `SparsePrecision` holds it.
    log_density
        Of the hyperparameters, with the field integrated out. NaN where float64 is too coarse.
    """

    vectors: Floats
    factor: Floats
    log_density: Floats


class GaussianField:
    """A density of vectors, whose gradient is linear in the coordinates ``inside``.

    ``bases`` are vectors of some density, at which the precision shows its whole pattern.

    Attributes
    ----------
    inside, outside
        The coordinates of the field, in the order of its factor, and of the hyperparameters.
    """

    def __init__(self, density: Differentiable, inside: Integers, bases: Floats) -> None:
        self._density, self._size = density, bases.shape[1]
        self.inside, self.outside = inside, np.setdiff1d(np.arange(self._size), inside)
        self._bases = self.join(bases[:, self.outside], np.zeros(len(inside)))
        self.precision = SparsePrecision(self.pattern(self._gradients))
        self.inside = inside[self.precision.order]
        self._moves = sparsity.STEP * sparsity.indicators(self.precision.colours)
        self.cost = len(self.precision.columns) + len(self._moves) * self._size

    def pattern(self, function: Batched) -> Any:
        """Return the entries of the field that each value of a linear function of it reads."""
        limit = limits.TWIN_COUPLINGS
        return sparsity.pattern(function, self._bases, self.inside, sparsity.STEP, limit)

    def join(self, x: Floats, field: Floats) -> Floats:
        """Return vectors (any, size) from their two parts, whose leading axes broadcast."""
        leading = np.broadcast_shapes(x.shape[:-1], field.shape[:-1])
        vectors = np.empty((*leading, self._size))
        vectors[..., self.outside], vectors[..., self.inside] = x, field
        return vectors.reshape(-1, self._size)

    def _gradients(self, vectors: Floats) -> Floats:
        return self._density(vectors)[1][:, self.inside]

    def batches(self, count: int, width: int = 0) -> list[slice]:
        """Cut some points into batches that fit in memory, with ``width`` more values for each."""
        return blocks(count, min(self.cost + width, _AT_ONCE // 8), _AT_ONCE)

    def given(self, x: Floats) -> Gaussians:
        """Return the field's distribution at one batch of hyperparameters."""
        precision, shape = self.precision, (len(x), len(self.inside))
        if not len(self.inside):
            return Gaussians(x.copy(), np.zeros((0, len(x))), self._density(x)[0])
        slopes = self._gradients(self.join(x[:, None], self._moves)).reshape(len(x), -1, shape[1])
        steps = np.broadcast_to(sparsity.STEP, shape)
        factor = precision.factorise(slopes[:, :1] - slopes[:, 1:], steps)
        vectors = self.join(x, precision.solve(factor, slopes[:, 0]))
        # A second solve recovers the digits that the first one lost.
        height, slope = self._density(vectors)
        step = precision.solve(factor, slope[:, self.inside])
        vectors[:, self.inside] += step
        gain = np.vecdot(step, slope[:, self.inside]) / 2
        height = np.where(gain < 1, height + gain, np.nan)  # past that, rounding decides
        height += precision.log_volume(factor) + shape[1] / 2 * np.log(2 * np.pi)
        defined = np.isfinite(slopes).all(axis=(1, 2))
        return Gaussians(vectors, factor, np.where(defined, height, -np.inf))

    def _blockwise(self, function: Callable[..., Floats], x: Floats, *others: Floats) -> Floats:
        return np.concatenate([
            function(self.given(x[at]), *(each[at] for each in others))
            for at in self.batches(len(x))
        ])  # fmt: skip

    def log_density(self, x: Floats) -> Floats:
        """Return the log density of the hyperparameters, with the field integrated out."""
        return self._blockwise(lambda given: given.log_density, x)

    def vectors(self, x: Floats, scores: Floats | None = None) -> Floats:
        """Return whole vectors, with the field at its mean or at these normal scores."""

        def some(given: Gaussians, scores: Floats) -> Floats:
            given.vectors[:, self.inside] += self.precision.deviations(given.factor, scores)
            return given.vectors

        if not len(self.inside):
            return x
        if scores is None:
            return self._blockwise(lambda given: given.vectors, x)
        return self._blockwise(some, x, scores)

    def scores(self, vectors: Floats) -> Floats:
        """Return the field's normal scores, given the hyperparameters."""

        def some(given: Gaussians, own: Floats) -> Floats:
            return self.precision.scores(given.factor, (own - given.vectors)[:, self.inside])

        return self._blockwise(some, vectors[:, self.outside], vectors)

    def discrepancy(self, x: Floats, rng: np.random.Generator) -> float:
        """Return the mean gap between the density's fall and a Gaussian's, at some draws."""
        if not len(self.inside):
            return 0.0
        top, gaps = self._density(self.vectors(x))[0], []
        for reach in (1, 1, 1, 3):
            scores = reach * rng.standard_normal((len(x), len(self.inside)))
            fall = top - self._density(self.vectors(x, scores))[0]
            gaps.append(abs(fall - np.vecdot(scores, scores) / 2) / reach**2)
        return float(np.mean(gaps))


class LinearQuantities:
    """The values of a function of vectors that is linear in a Gaussian field.

    Attributes
    ----------
    latent
        The values that read the field, and those in the arrays ``noisy``, to whose variances the
        caller adds. The others are functions of the hyperparameters.
    """

    def __init__(self, field: GaussianField, function: Batched, noisy: Any = ()) -> None:
        self._field, self._function = field, function
        places = field.pattern(function)
        reading = np.flatnonzero(np.diff(places.indptr))
        self._width, self.latent = places.shape[0], np.unique(np.concatenate([reading, *noisy]))
        self._places = places[self.latent]
        colours, entries = sparsity.colours(self._places), self._places.tocoo()
        self._moves = sparsity.STEP * sparsity.indicators(colours)
        self._shown = colours[entries.col] + 1, self.latent[entries.row]

    def direct(self, x: Floats) -> Floats:
        """Return the values that are not `latent`."""

        def some(x: Floats) -> Floats:
            return np.delete(self._function(self._field.join(x, self._moves[0])), self.latent, 1)

        return blockwise(some, self._width, x, budget=2 * _AT_ONCE)

    def conditional(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log density of hyperparameters, and the `latent` means and variances."""
        field, log_density = self._field, np.empty(len(x))
        means, variances = np.zeros((2, len(x), len(self.latent)))
        for at in field.batches(len(x), len(self._moves) * self._width):
            given = field.given(x[at])
            log_density[at] = given.log_density
            if len(self.latent):
                means[at] = self._function(given.vectors)[:, self.latent]
                values = self._function(field.join(x[at, None], self._moves))
                values = values.reshape(-1, len(self._moves), self._width)
                slopes = (values[:, *self._shown] - values[:, 0, self._shown[1]]) / sparsity.STEP
                variances[at] = field.precision.variances(given.factor, self._places, slopes)
        return log_density, means, variances
