"""Cholesky factors of many sparse matrices that share one pattern.

The pattern is the lower factor's, by compressed columns (``starts``, ``rows``), with the rows of
each column in order. Values have a last axis over the matrices, and are overwritten.
"""

import numpy as np

from bayestwin._support.jit import kernel
from bayestwin._support.typing import Floats, Integers


@kernel()
def factorise(starts: Integers, rows: Integers, values: Floats, least: Floats) -> None:
    """Turn lower triangles into their factors. A pivot below its entry of ``least`` gives NaN."""
    count = values.shape[1]
    for column in range(len(starts) - 1):
        top, end = starts[column], starts[column + 1]
        for each in range(count):
            pivot = values[top, each]
            values[top, each] = np.sqrt(pivot) if pivot > least[column, each] else np.nan
        for entry in range(top + 1, end):
            for each in range(count):
                values[entry, each] /= values[top, each]
        for entry in range(top + 1, end):
            place = starts[rows[entry]]
            for other in range(entry, end):
                while rows[place] != rows[other]:
                    place += 1
                for each in range(count):
                    values[place, each] -= values[entry, each] * values[other, each]


@kernel()
def solve(starts: Integers, rows: Integers, factor: Floats, x: Floats) -> None:
    """Multiply x by the inverse of the factor."""
    for column in range(len(starts) - 1):
        top = starts[column]
        for each in range(x.shape[1]):
            x[column, each] /= factor[top, each]
        for entry in range(top + 1, starts[column + 1]):
            for each in range(x.shape[1]):
                x[rows[entry], each] -= factor[entry, each] * x[column, each]


@kernel()
def solve_transposed(starts: Integers, rows: Integers, factor: Floats, x: Floats) -> None:
    """Multiply x by the inverse of the factor's transpose."""
    for column in range(len(starts) - 2, -1, -1):
        top = starts[column]
        for entry in range(top + 1, starts[column + 1]):
            for each in range(x.shape[1]):
                x[column, each] -= factor[entry, each] * x[rows[entry], each]
        for each in range(x.shape[1]):
            x[column, each] /= factor[top, each]


@kernel()
def variances(
    starts: Integers, rows: Integers, factor: Floats, ends: Integers, at: Integers, slopes: Floats
) -> Floats:
    """Return ``a @ inverse(matrix) @ a`` for each compressed row a of (ends, at, slopes)."""
    size, count = len(starts) - 1, factor.shape[1]
    result, x = np.zeros((len(ends) - 1, count)), np.zeros((size, count))
    reached = np.zeros(size)
    for row in range(len(ends) - 1):
        for entry in range(ends[row], ends[row + 1]):
            reached[at[entry]] = 1
            for each in range(count):
                x[at[entry], each] = slopes[entry, each]
        for column in range(size):
            if not reached[column]:
                continue
            top = starts[column]
            for each in range(count):
                x[column, each] /= factor[top, each]
                result[row, each] += x[column, each] * x[column, each]
            for entry in range(top + 1, starts[column + 1]):
                reached[rows[entry]] = 1
                for each in range(count):
                    x[rows[entry], each] -= factor[entry, each] * x[column, each]
            reached[column] = 0
            for each in range(count):
                x[column, each] = 0
    return result
