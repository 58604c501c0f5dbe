"""Sparse precision matrices: measured by differences of gradients, and used by their factors."""

from typing import Any

import numpy as np
from scipy import sparse

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers
from bayestwin.integration import cholesky, sparsity

_LEAST_PIVOT = 1e-13  # as a share of its diagonal entry; a smaller one is mostly rounding


class SparsePrecision:
    """The algebra of symmetric matrices that share one pattern, m at a time.

    Vectors have the shape (m, size), with their entries in ``order``. A *factor* holds the lower
    Cholesky factors, as (entries, m), and is NaN where a matrix is not positive definite.

    Attributes
    ----------
    order
        The columns of the pattern, in the order that they are eliminated.
    colours
        For each column, in that order. Columns of one colour can be measured together.
    columns, diagonal
        The column of each entry of a factor, and the entry of each column's pivot.
    """

    def __init__(self, places: Any) -> None:
        self.size = size = places.shape[0]
        places = (places + places.T + sparse.eye_array(size, dtype=bool)).tocsr()
        self.order, lower = sparsity.ordering(places)
        limits.TWIN_COUPLINGS.check(2 * lower.nnz - size)
        places = places[self.order][:, self.order]
        self._starts, self._rows = lower.indptr.astype(int), lower.indices.astype(int)
        self.columns = np.repeat(np.arange(size), np.diff(self._starts))
        self.diagonal: Integers = self._starts[:-1]
        self.colours, alone = sparsity.symmetric_colours(places)
        self._measured = np.flatnonzero(places[self._rows, self.columns] if size else [])
        pairs = np.array([self._rows, self.columns])[:, self._measured]
        self._read, self._moved = np.where(np.isin(pairs[0], alone), pairs[::-1], pairs)

    def factorise(self, changes: Floats, steps: Floats, damping: float = 0.0) -> Floats:
        """Return the factor of matrices that are known by their products with a few vectors.

        ``changes`` (m, colours, size) holds those with each colour's part of ``steps`` (m, size).
        The diagonal first grows by ``damping`` times its size.
        """
        factor = np.zeros((len(self._rows), len(changes)))
        products = changes[:, self.colours[self._moved], self._read]
        factor[self._measured] = (products / steps[:, self._moved]).T
        sizes = abs(factor[self.diagonal])
        factor[self.diagonal] += damping * sizes
        cholesky.factorise(self._starts, self._rows, factor, _LEAST_PIVOT * sizes)
        return factor

    def solve(self, factor: Floats, vectors: Floats) -> Floats:
        """Multiply by the inverses of the matrices."""
        values = np.array(vectors.T, order="C")
        cholesky.solve(self._starts, self._rows, factor, values)
        return self.deviations(factor, values.T)

    def deviations(self, factor: Floats, scores: Floats) -> Floats:
        """Turn standard normal scores into deviations from the Gaussian's mean."""
        values = np.array(scores.T, order="C")
        cholesky.solve_transposed(self._starts, self._rows, factor, values)
        return values.T

    def scores(self, factor: Floats, deviations: Floats) -> Floats:
        """Invert `deviations`."""
        return np.add.reduceat(factor * deviations.T[self._rows], self.diagonal).T

    def variances(self, factor: Floats, places: Any, slopes: Floats) -> Floats:
        """Return the variances (m, k) of k linear functions, whose slopes lie at some places."""
        ends, at = places.indptr.astype(int), places.indices.astype(int)
        slopes = np.array(slopes.T, order="C")
        return cholesky.variances(self._starts, self._rows, factor, ends, at, slopes).T

    def log_volume(self, factor: Floats) -> Floats:
        """Return the log Jacobian of `deviations`."""
        return -np.log(factor[self.diagonal]).sum(axis=0)
