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
from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers

STEP = 2.0**64
"""A linear map's differences are exact at any step, and at this one its constant rounds away."""
_AT_ONCE = 2**22  # values
_ROUNDING = 1e-11


def pattern(
    function: Callable[[Floats], Floats],
    bases: Floats,
    columns: Integers,
    step: float,
    limit: limits.Limit,
) -> Any:
    """Return which of some columns of a vector each value of a function reads, near any base.

    Runs of columns are halved until each is one column. Runs that share no value are moved
    together, so a sparse map takes only some evaluations for each halving.
    """
    sizes = step * np.random.default_rng(0).uniform(1, 2, len(columns))  # unlike, so none cancels
    origins = function(bases)
    places = sparse.coo_array(np.ones((origins.shape[1], min(len(columns), 1)), dtype=bool))
    for depth in range(max((len(columns) - 1).bit_length(), 1) if len(columns) else 0, 0, -1):
        chosen, runs = 2 * colours(places.tocsr()), np.arange(len(columns)) >> depth - 1
        probes, halves = chosen[runs // 2] + runs % 2, np.array([[0], [1]])
        rows, children = np.tile(places.row, 2), (2 * places.col + halves).ravel()
        shown, read = (chosen[places.col] + halves).ravel(), np.zeros(len(rows), dtype=bool)
        for at in blocks(probes.max() + 1, bases.shape[1] + origins.shape[1], _AT_ONCE):
            some = np.flatnonzero((at.start <= shown) & (shown < at.stop))
            for base, origin in zip(bases, origins, strict=True):
                vectors = np.tile(base, (at.stop - at.start, 1))
                vectors[:, columns] += sizes * (probes == np.arange(at.start, at.stop)[:, None])
                before = origin[rows[some]]
                change = function(vectors)[shown[some] - at.start, rows[some]] - before
                read[some] |= ~(abs(change) <= _ROUNDING * abs(before)) & np.isfinite(before)
        read &= children <= runs[-1]
        limit.check(int(read.sum()))
        entries = read[read], (rows[read], children[read])
        places = sparse.coo_array(entries, shape=(origins.shape[1], runs[-1] + 1))
    return places.tocsr()


def colours(places: Any) -> Integers:
    """Return a colour for each column of a pattern, such that no two in one row are alike."""
    if 2 * np.diff(places.indptr).max(initial=0) >= places.shape[1]:  # little could be shared
        return np.arange(places.shape[1])
    conflicts = (places.T @ places).tocsr()
    chosen = np.full(places.shape[1], -1)
    for column, others in enumerate(np.split(conflicts.indices, conflicts.indptr[1:-1])):
        chosen[column] = np.bincount(chosen[others] + 1, minlength=len(others) + 2)[1:].argmin()
    return chosen


def indicators(chosen: Integers) -> Floats:
    """Return a row of zeros, and then for each colour a row with 1 in its columns."""
    return 1.0 * (np.arange(-1, chosen.max(initial=-1) + 1)[:, None] == chosen)


def symmetric_lu(matrix: Any) -> Any:
    """Return SuperLU's factors of a positive definite matrix, in an order of least degree."""
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def ordering(places: Any) -> tuple[Integers, Any]:
    """Return an order of least degree for a symmetric pattern, and its factor's pattern in it."""
    if not places.shape[0]:
        return np.arange(0), places.tocsc()
    links = places.astype(float)
    # No entry of this matrix's factor cancels to zero.
    factors = symmetric_lu((sparse.diags_array(links.sum(axis=0) + 1e-9) - links).tocsc())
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
    alone, rest = np.split(ranked, [costs.argmin() if len(costs) else 0])
    chosen = np.empty(len(ranked), dtype=int)
    chosen[alone] = np.arange(len(alone))
    chosen[rest] = len(alone) + colours(places[rest][:, rest])
    return chosen, alone
