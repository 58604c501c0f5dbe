"""What rows said about the weights of the columns, in a form that holds no row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayestwin._support.typing import Floats, Integers

_MOST_DIRECTIONS = 128


@dataclass(frozen=True, kw_only=True, eq=False)
class Quadratic:
    """The function ``slope @ w + (|root @ w|² + diagonal @ w²) / 2``."""

    slope: Floats
    root: Floats
    diagonal: Floats

    @classmethod
    def zero(cls, size: int) -> Self:
        """Return the function that is 0 everywhere."""
        return cls(slope=np.zeros(size), root=np.zeros((0, size)), diagonal=np.zeros(size))

    @classmethod
    def around(cls, point: Floats, gradient: Floats, root: Floats, diagonal: Floats) -> Self:
        """Return the function with this gradient at a point, and about this curvature.

        ``root``, whose rows may stand for rows of data, gives way to its strongest directions. The
        rest of it joins the diagonal.
        """
        if len(root):
            whole = np.einsum("rw,rw->w", root, root)
            root = _strongest_directions(root)
            diagonal = diagonal + np.maximum(whole - np.einsum("rw,rw->w", root, root), 0)
        curved = cls(slope=gradient, root=root, diagonal=diagonal)
        return replace(curved, slope=gradient - curved.curvature(point))

    def curvature(self, step: Floats) -> Floats:
        """Return the Hessian times a vector."""
        return self.root.T @ (self.root @ step) + self.diagonal * step

    def gradient(self, point: Floats) -> Floats:
        """Return the gradient at a point."""
        return self.slope + self.curvature(point)

    def plus(self, other: Self) -> Self:
        """Return the sum of both functions."""
        slope, root = self.slope + other.slope, np.vstack([self.root, other.root])
        return self.around(np.zeros_like(slope), slope, root, self.diagonal + other.diagonal)

    def take(self, at: Integers | list[int], factor: Floats | float = 1.0) -> Self:
        """Return the terms of some variables, each times a factor."""
        tables = {name: values[..., at] * factor for name, values in vars(self).items()}
        return replace(self, **tables)

    def tied(self, groups: Integers) -> Self:
        """Return the function of one variable for each group. Those of group -1 are 0."""

        def summed(values: Floats) -> Floats:
            sums = np.zeros((*values.shape[:-1], groups.max() + 2))
            np.add.at(sums.T, groups, values.T)
            return sums[..., :-1]

        return replace(self, **{name: summed(values) for name, values in vars(self).items()})


def _strongest_directions(root: Floats) -> Floats:
    """Return a matrix of few rows with the leading singular values and right vectors of another."""
    if root.shape[1] <= _MOST_DIRECTIONS:
        values, vectors = np.linalg.eigh(root.T @ root)
        return (np.sqrt(np.maximum(values, 0))[:, None] * vectors.T)[-len(root) :]
    from sklearn.utils.extmath import randomized_svd

    _, values, vectors = randomized_svd(
        root, min(len(root), _MOST_DIRECTIONS), n_iter=2, random_state=0
    )
    return values[:, None] * vectors


@dataclass(frozen=True, kw_only=True, eq=False)
class WeightLoss:
    """The leave-one-out log loss of some rows, to second order around its minimum.

    Attributes
    ----------
    of_weights, of_exponent
        As a function of each column's weight, and of one exponent for all the columns.
    count
        How many independent rows it stands for.
    """

    of_weights: Quadratic
    of_exponent: Quadratic
    count: float

    @classmethod
    def zero(cls, n_columns: int) -> Self:
        """Return the loss of no rows."""
        return cls(of_weights=Quadratic.zero(n_columns), of_exponent=Quadratic.zero(1), count=0.0)

    def plus(self, other: Self) -> Self:
        """Return the loss of both sets of rows."""
        if not (self.count and other.count):
            return self if self.count else other
        return replace(
            self,
            of_weights=self.of_weights.plus(other.of_weights),
            of_exponent=self.of_exponent.plus(other.of_exponent),
            count=self.count + other.count,
        )
