"""How to measure a sparse linear map with few evaluations, and to factorise it with little fill.

Columns that share no row get one *colour* and are measured together (Curtis, Powell and Reid, "On
the estimation of sparse Jacobian matrices", 1974).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers

STEP = 2.0**64
"""A linear map's differences are exact at any step, and at this one its constant rounds away."""
_AT_ONCE = 256


def pattern(function: Callable[[Floats], Floats], size: int, limit: limits.Limit) -> Any:
    """Return the nonzero places of a function that is linear in each row of its argument."""
    origin, parts, count = function(np.zeros((1, size))), [], 0
    for start in range(0, size, _AT_ONCE):
        steps = STEP * np.eye(min(_AT_ONCE, size - start), size, start)
        parts.append(sparse.csr_array(abs(function(steps) - origin) > 0))
        limit.check(count := count + parts[-1].nnz)
    return sparse.vstack(parts).T.tocsr()


def colours(places: Any) -> Integers:
    """Return a colour for each column of a pattern, such that no two in one row are alike."""
    conflicts = (places.T @ places).tocsr()
    chosen = np.full(places.shape[1], -1)
    for column, others in enumerate(np.split(conflicts.indices, conflicts.indptr[1:-1])):
        chosen[column] = np.bincount(chosen[others] + 1, minlength=len(others) + 2)[1:].argmin()
    return chosen


def steps(chosen: Integers) -> Floats:
    """Return a row of zeros, and then a step in all the columns of each colour."""
    return STEP * (np.arange(-1, chosen.max() + 1)[:, None] == chosen)


def ordering(places: Any) -> tuple[Integers, Any]:
    """Return an order of least degree for a symmetric pattern, and its factor's pattern in it."""
    links = places.astype(float)
    # No entry of this matrix's factor cancels to zero.
    matrix = (sparse.diags_array(links.sum(axis=0) + 1e-9) - links).tocsc()
    factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    lower = factors.L
    lower.sort_indices()
    return np.argsort(factors.perm_c), lower


def symmetric_colours(places: Any) -> tuple[Integers, Integers]:
    """Colour a symmetric pattern. Return the colours, and the columns that have one to themselves.

    By symmetry those columns give their rows too, so that a few full rows cost a few colours.
    """
    degrees = np.diff(places.indptr)
    ranked = np.argsort(-degrees, kind="stable")
    costs = np.arange(len(ranked)) + degrees[ranked]
    alone, rest = np.split(ranked, [costs.argmin()])
    chosen = np.empty(len(ranked), dtype=int)
    chosen[alone] = np.arange(len(alone))
    chosen[rest] = len(alone) + colours(places[rest][:, rest])
    return chosen, alone
