"""The Cholesky factors of one stage of the elimination: dense, or sparse where that is quicker."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.matrices import LOST, cholesky, solve_lower
from bayestwin.sufficient_statistics.multilevel.groupings import Factor
from bayestwin.sufficient_statistics.multilevel.ordering import Ordering

_LARGE = 400  # rows of a matrix, below which no use is made of zeros
_SPARSE_SHARE = 0.02  # of a matrix's entries
_SPARSE_STEP = 1.2  # nanoseconds for each product in a sparse factorisation


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a matrix may not be zero, and roughly the nanoseconds that its factor takes."""

    places: sparse.csc_array
    work: float


def dense_work(size: int) -> float:
    """Return roughly the nanoseconds that a dense factor takes."""
    return size**3 / 50


def crossed_pattern(order: Ordering, factors: list[Factor]) -> Pattern | None:
    """Return the pattern of the crossed effects' system, if a sparse factor of it is quicker.

    Two of them are linked if they have rows in one group that was eliminated before them.
    """
    starts = np.cumsum([0, *(factors[at].size for at in order.crossed)])
    if (size := int(starts[-1])) < _LARGE:
        return None
    columns = [
        start + term * len(factors[at].levels) + order.cells[:, at]
        for at, start in zip(order.crossed, starts, strict=False)
        for term in range(len(factors[at].terms))
    ]
    rows = np.tile(order.cells[:, [order.first, *order.nested][-1]], len(columns))
    entries = np.ones(len(rows), bool), (rows, np.concatenate(columns))
    members = sparse.csr_array(entries, (rows.max() + 1, size))
    most = _SPARSE_SHARE * size**2
    if np.diff(members.indptr).max() > most**0.5:
        return None
    if (places := (members.T @ members + sparse.eye_array(size, dtype=bool)).tocsc()).nnz > most:
        return None
    from bayestwin.integration.sparsity import ordering

    steps = np.sum(np.diff(ordering(places)[1].indptr) ** 2.0)
    work = _SPARSE_STEP * steps
    return Pattern(places, work) if work < dense_work(size) else None


class Lower:
    """The lower factors of matrices (m, sets, size, size), NaN where too few digits are left."""

    def __init__(self, matrices: Floats) -> None:
        self.matrices = cholesky(matrices)

    @property
    def log_volume(self) -> Floats:
        """The log determinants, summed over the sets."""
        return np.log(self.matrices.diagonal(0, 2, 3)).sum(axis=(1, 2))

    def solve(self, right: Floats, *, transposed: bool = False) -> Floats:
        """Multiply (m, sets, size, n) by the factors' inverses, or by their transposes'."""
        return solve_lower(self.matrices, right, transposed=transposed)

    def transposed_times(self, right: Floats) -> Floats:
        """Undo a transposed `solve`."""
        return self.matrices.mT @ right

    @cached_property
    def _inverses(self) -> list[Any]:
        return [lapack.dtrtri(each, lower=True)[0] for each in self.matrices[:, 0]]

    def solve_many(self, right: Floats) -> Floats:
        """Do as `solve` for one set, through the inverses if many columns are mostly zeros."""
        size, count = right.shape[-2:]
        if size < _LARGE or count < 100 or np.count_nonzero(used := right != 0) > used.size / 100:
            return self.solve(right)
        at, result = np.divmod(np.flatnonzero(used.any(axis=(0, 1))), count), np.empty(right.shape)
        for inverse, given, own in zip(self._inverses, right[:, 0], result[:, 0], strict=True):
            product = inverse @ sparse.csc_array((given[at], at), given.shape)
            own[:] = product.toarray() if sparse.issparse(product) else product
        return result


def _inverse(lower: sparse.csr_array) -> sparse.csr_array:
    """Return the inverse of a lower triangular matrix, from those of its two halves."""
    if (half := lower.shape[0] // 2) < 100:
        return sparse.csr_array(lapack.dtrtri(lower.toarray(), lower=True)[0])
    first, last = _inverse(lower[:half, :half]), _inverse(lower[half:, half:])
    return sparse.block_array(
        [[first, None], [-last @ (lower[half:, :half] @ first), last]], format="csr"
    )


def _sparse_factor(matrix: Floats, places: sparse.csc_array) -> tuple[sparse.csr_array, Integers]:
    """Return a matrix's factor in an order of little fill, and where each row goes in that."""
    from bayestwin.integration.sparsity import symmetric_lu

    size = len(matrix)
    entries = matrix[np.repeat(np.arange(size), np.diff(places.indptr)), places.indices]
    with suppress(RuntimeError):  # a pivot is 0 or NaN
        found = symmetric_lu(
            sparse.csc_array((entries, places.indices, places.indptr), places.shape)
        )
        pivots = found.U.diagonal()
        if (found.perm_r == found.perm_c).all() and (
            pivots[found.perm_c] > LOST * matrix.diagonal()
        ).all():
            return sparse.csr_array(found.L * np.sqrt(pivots)), found.perm_c
    return np.nan * sparse.eye_array(size, format="csr"), np.arange(size)


class SparseLower(Lower):
    """Factors of one set, which are triangular once their rows are put in another order."""

    def __init__(self, matrices: Floats, pattern: Pattern) -> None:
        self._factors = [_sparse_factor(each, pattern.places) for each in matrices[:, 0]]

    @property
    @override
    def log_volume(self) -> Floats:
        return np.array([np.log(lower.diagonal()).sum() for lower, _ in self._factors])

    @override
    def solve(self, right: Floats, *, transposed: bool = False) -> Floats:
        from scipy.sparse.linalg import spsolve_triangular

        result = np.full(right.shape, np.nan)
        for (lower, moved), given, own in zip(
            self._factors, right[:, 0], result[:, 0], strict=True
        ):
            if np.isnan(lower.data[0]) or not given.size:
                continue
            if transposed:
                own[:] = spsolve_triangular(lower.T, given, lower=False)[moved]
            else:
                own[:] = spsolve_triangular(lower, given[np.argsort(moved)])
        return result

    @override
    def transposed_times(self, right: Floats) -> Floats:
        pairs = zip(self._factors, right[:, 0], strict=True)
        return np.array([[lower[moved].T @ each] for (lower, moved), each in pairs])

    @cached_property
    @override
    def _inverses(self) -> list[Any]:
        return [_inverse(lower).tocsc()[:, moved] for lower, moved in self._factors]
