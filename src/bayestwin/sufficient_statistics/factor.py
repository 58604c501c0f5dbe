"""Cholesky factors of cross products, in extended precision where floats would not do."""

import numpy as np
from scipy.linalg import lapack

from bayestwin._support.typing import Floats
from bayestwin.sufficient_statistics.extended import Extended, cross

DEPENDENT = 1e-24
"""A column depends on those before it if they leave less than this share of its sum of squares."""

FEW_COLUMNS = 64
"""Up to this size, a factorisation in extended precision takes only milliseconds."""

MOST_INFLATION = 1e4
"""Up to this variance inflation, floats keep about twelve digits."""

_PANEL = 48


def equilibrators(matrix: Floats) -> Floats:
    """Return the powers of two that, applied to rows and columns, bring the diagonal near 1."""
    return np.ldexp(1.0, np.frexp(matrix.diagonal())[1] // -2)


def float_cholesky(matrix: Floats) -> Floats | None:
    """Return the upper factor in floats, or None if the matrix is too ill-conditioned for that.

    The measure is variance inflation: how many times a column's sum of squares exceeds what the
    other columns leave of it. Units do not affect it.
    """
    if not len(matrix):
        return matrix
    root, failed = lapack.dpotrf(matrix)
    if failed:
        return None
    inverse = lapack.dtrtri(root / np.sqrt(matrix.diagonal()))[0]
    return root if np.einsum("ij,ij->i", inverse, inverse).max() < MOST_INFLATION else None


def cholesky(matrix: Extended, rounding: Floats | float = 0.0) -> Extended:
    """Return the upper triangular R with ``R.T @ R == matrix``, which may be singular.

    A column that depends on those before it gets a row of zeros. It does so too if they leave no
    more of it than ``rounding`` explains: the share of each sum of squares that is rounding error.
    The last column is taken for a target, which inherits none.
    """
    size = len(matrix)
    scale = equilibrators(matrix.high)
    work = matrix.scaled(scale).scaled(scale[:, None])
    negligible, noise = DEPENDENT * work.high.diagonal(), rounding * work.high.diagonal()
    # However coarse its floats, a column that keeps a tenth of its sd is not explained.
    most_noise = work.high.diagonal() / 100
    root = Extended(np.zeros((size, size)))
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        if start:
            done = root[:start, start:]
            work[start:stop, start:] -= cross(done[:, : stop - start], done)
        for k in range(start, stop):
            if work.high[k, k] <= max(negligible[k], min(noise[k], most_noise[k])):
                continue
            root[k, k:] = row = work[k, k:] / work[k, k].sqrt()
            if noise[k]:  # subtracting a multiple of this column passes its errors on
                noise[k + 1 : -1] += noise[k] * (row.high[1:-1] / row.high[0]) ** 2
            if k + 1 < stop:
                work[k + 1 : stop, k + 1 :] -= row[1 : stop - k, None] * row[1:]
    return root.scaled(1 / scale)


def solve(root: Extended, right: Extended, *, transposed: bool = False) -> Extended:
    """Solve ``root @ x = right``, or the transposed system, for a nonsingular upper ``root``.

    A float solution is refined until its corrections no longer reach a float's last digit.
    """
    if not len(root):
        return right
    scale = np.ldexp(1.0, -np.frexp(np.abs(root.high).max(axis=0))[1])
    root = root.scaled(scale)
    if transposed:
        right = right.scaled(scale[:, None])
    found = Extended(lapack.dtrtrs(root.high, right.high, trans=transposed)[0])
    for _ in range(4):
        residual = right - cross(root if transposed else root.T, found)
        step = lapack.dtrtrs(root.high, residual.high, trans=transposed)[0]
        found += step
        if (np.abs(step) <= 1e-13 * np.abs(found.high).max(axis=0)).all():
            break
    return found if transposed else found.scaled(scale[:, None])
