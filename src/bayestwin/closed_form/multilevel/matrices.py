"""Triangular algebra on stacks of matrices, which may be many and small, or one and large."""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayestwin._support.typing import Floats, Integers

LOST = 1e-11
"""The share of a diagonal entry below which what elimination leaves of it is mostly rounding."""


def whitener(covariance: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor of matrices on the first two axes."""
    result = np.zeros(covariance.shape)
    for k in range(len(covariance)):
        result[k, k], variance = 1, covariance[k, k]
        for j in range(k):
            overlap = (result[j, : j + 1] * covariance[: j + 1, k]).sum(axis=0)
            result[k, : j + 1] -= overlap * result[j, : j + 1]
            variance = variance - overlap**2
        result[k, : k + 1] /= np.sqrt(variance)
    return result


def log_diagonal(matrices: Floats) -> Floats:
    """Return the log determinants of triangular matrices on the first two axes."""
    return np.log(matrices.diagonal().T).sum(axis=0).T


def cholesky(matrices: Floats) -> Floats:
    """Return lower factors, with NaN for an entry of the first axis that has too few digits."""
    try:
        lower = np.linalg.cholesky(matrices) if matrices.shape[-1] > 1 else np.sqrt(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([cholesky(half) for half in np.array_split(matrices, 2)])
    lost = lower.diagonal(0, -2, -1) ** 2 < LOST * matrices.diagonal(0, -2, -1)
    if lost.any():
        lower[lost.reshape(len(lower), -1).any(axis=1)] = np.nan
    return lower


def solve_lower(lower: Floats, right: Floats, *, transposed: bool = False) -> Floats:
    """Solve with lower triangular matrices (..., q, q), or their transposes, for (..., q, n)."""
    size, shape = lower.shape[-1], (*lower.shape[:-1], right.shape[-1])
    right = np.broadcast_to(right, shape)
    if size >= min(12, max(lower[..., 0, 0].size, 2)) and right.size:
        result = np.empty(shape)
        for at in np.ndindex(shape[:-2]):
            result[at] = lapack.dtrtrs(lower[at].T, right[at], trans=int(not transposed))[0]
        return result
    # Many small systems are solved together, a row at a time.
    rows = np.moveaxis(lower.mT if transposed else lower, (-2, -1), (0, 1)).copy()
    result = np.moveaxis(right, (-2, -1), (0, 1)).copy()
    for k in reversed(range(size)) if transposed else range(size):
        done = slice(k + 1, None) if transposed else slice(k)
        result[k] -= np.einsum("j...,jn...->n...", rows[k, done], result[done])
        result[k] /= rows[k, k]
    return np.moveaxis(result, (0, 1), (-2, -1))


def mix(matrices: Floats, roots: Sequence[Floats], counts: Sequence[int]) -> Floats:
    """Multiply runs of rows of matrices (m, g, rows, n), in place, each by a root (m, q, q).

    A run holds ``count`` rows for the first term, then as many for the second, and so on.
    """
    start = 0
    for root, count in zip(roots, counts, strict=True):
        q = root.shape[-1]
        rows = matrices[:, :, start : start + q * count]
        if q == 1:
            rows *= root[:, None]
        else:
            rows[:] = (root[:, None] @ rows.reshape(*rows.shape[:2], q, -1)).reshape(rows.shape)
        start += q * count
    return matrices


def summed(values: Floats, targets: Integers, size: int, axis: int) -> Floats:
    """Add up the entries of an axis into ``size`` others, given the target of each."""
    if len(targets) == size and (targets == np.arange(size)).all():
        return values
    count = len(targets)
    adder = sparse.csc_array((np.ones(count), targets, np.arange(count + 1)), (size, count))
    moved = np.moveaxis(values, axis, 0)
    totals = adder @ moved.reshape(count, prod(moved.shape[1:]))
    return np.moveaxis(totals.reshape(size, *moved.shape[1:]), 0, axis)
