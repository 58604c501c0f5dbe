import tracemalloc
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayestwin.sufficient_statistics.moments import Moments

rational = np.vectorize(Fraction, otypes=[object])


def rational_scatter(rows, weights):
    rows, weights = rational(rows), rational(weights)
    centred = rows - weights @ rows / weights.sum()
    return (centred.T * weights) @ centred


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("batches", [1, 3])
def test_scatter_has_twice_the_digits_of_a_float(rng, weighted, batches):
    rows = rng.normal(size=(40, 3)) * [1e-8, 1, 1e12] + [0, 100, 0]
    weights = rng.uniform(0.1, 3, 40) if weighted else np.ones(40)
    pieces = np.array_split(np.arange(40), batches)
    each = [Moments.of([rows[at]], weights[at] if weighted else None) for at in pieces]
    moments = reduce(Moments.merge, each)
    error = rational(moments.scatter) + rational(moments.scatter_low)
    error -= rational_scatter(rows, weights)
    sd = np.sqrt(np.diag(moments.scatter))
    assert np.abs(error.astype(float) / np.outer(sd, sd)).max() < 1e-27


@pytest.mark.parametrize("n_rows", [50, 30_001])
@pytest.mark.parametrize("weighted", [False, True])
def test_parts_of_any_type_and_stride_match_numpy(rng, n_rows, weighted):
    parts = [
        rng.normal(size=(n_rows, 12))[::-1, ::2],
        rng.integers(0, 200, n_rows, dtype=np.uint8),
        rng.random(n_rows) < 0.3,
        np.asfortranarray(rng.normal(5, size=(n_rows, 2)), dtype=np.float32),
    ]
    weights = rng.integers(0, 4, n_rows) if weighted else np.ones(n_rows, int)
    rows = np.repeat(np.column_stack(parts), weights, axis=0)
    moments = Moments.of(parts, weights.astype(float) if weighted else None)
    assert moments.count == len(rows)
    assert_allclose(moments.mean, rows.mean(axis=0), rtol=1e-10)
    assert_allclose(moments.scatter, np.cov(rows.T, ddof=0) * len(rows), rtol=1e-9)


@pytest.mark.parametrize("n_rows", [7, 50_000])
def test_constant_columns_and_deleted_rows_leave_no_trace(rng, n_rows):
    rows = np.column_stack([np.full(n_rows, 0.1), rng.normal(size=n_rows)])
    weights = rng.uniform(0.1, 1, n_rows)
    rows[0], weights[0] = [np.nan, np.inf], 0
    moments = Moments.of([rows], weights)
    moments = moments.merge(Moments.of([rows[1:4]]))
    assert moments.mean[0] == 0.1
    assert_array_equal(moments.scatter[0], 0)
    assert moments.finite


@pytest.mark.parametrize("n_rows", [7, 50_000])
@pytest.mark.parametrize("cell", [np.nan, np.inf, 1e200])
def test_a_bad_cell_shows_without_a_warning(rng, n_rows, cell):
    rows = rng.normal(size=(n_rows, 2))
    rows[5, 1] = cell
    assert not Moments.of([rows]).finite


def test_no_weight_gives_moments_that_change_nothing(rng):
    rows = rng.normal(size=(5, 2))
    empty, full = Moments.of([rows], np.zeros(5)), Moments.of([rows])
    assert empty.count == Moments.of([rows[:0]]).count == 0
    assert_array_equal(empty.merge(full).scatter, full.merge(empty).scatter)
    assert_array_equal(empty.root(), np.zeros((2, 2)))


def test_many_ill_conditioned_rows_keep_a_tiny_residual(rng):
    x = rng.integers(-(2**20), 2**20, 40_000).astype(float)
    noise = rng.integers(-8, 9, 40_000) * 2.0**-16
    root = Moments.of([x, x + noise]).root()
    assert_allclose(root[1, 1], Moments.of([x, noise]).root()[1, 1], rtol=1e-7)


@pytest.mark.parametrize(("n_rows", "size"), [(5, 20), (70, 110)])
def test_root_of_more_columns_than_rows_shows_the_rank(rng, n_rows, size):
    moments = Moments.of([rng.normal(size=(n_rows, size))])
    root = moments.root()
    assert np.count_nonzero(np.diag(root)) == n_rows - 1
    assert_allclose(root.T @ root, moments.scatter, atol=1e-12)


def test_the_input_is_not_copied(rng):
    rows = rng.random((200_000, 20), dtype=np.float32)
    Moments.of([rows])
    tracemalloc.start()
    Moments.of([rows])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
