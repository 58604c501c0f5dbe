"""The batched NumPy evaluation of a graph, against PyTensor's own at one point at a time."""

import signal

import numpy as np
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.compile.ops import wrap_py
from scipy import sparse, special

from bayestwin.inference.batched import Batched
from bayestwin.inference.isolation import isolated

FIXED = np.random.default_rng(1).normal(size=(40, 3))
PICKS = np.array([2, 0, 2, 1, 2])
GRAPHS = {
    "links": lambda x: pt.softplus(9 * x) + pt.sigmoid(x) * pt.log1mexp(-(x**2)) + pt.clip(x, 0, 1),
    "integers": lambda x: x * pt.log((x > 0).astype("int32") + 2) + pt.gammaln(x**2),
    "choices": lambda x: pt.switch(x > 0, x, 2.0) + pt.switch(x > -99, x[0], x) + (x > 0).sum(),
    "reductions": lambda x: x.max(axis=0) + x.prod() + x.cumsum(axis=1) + pt.logsumexp(x, axis=0),
    "softmax": lambda x: pt.special.softmax(x, axis=0) * x.mean(),
    "shapes": lambda x: pt.concatenate([x.T.reshape((2, 6)), np.ones((1, 6))])[::-1, 1:] ** 2,
    "diagonals": lambda x: pt.diag(pt.diagonal(x, 1)) * pt.stack([x[0, 0], 1, x[2, 3]]),
    "indices": lambda x: x[PICKS] * x[PICKS, PICKS[::-1], None] + x[:, [1, 1, 0, 3]].sum(),
    "split indices": lambda x: x.reshape((3, 2, 2))[PICKS, :, PICKS % 2] ** 2,
    "updates": lambda x: x[PICKS].inc(x[0] ** 2)[1:, 2].set(x[0, 0])[[0, 2]].set(x[1]),
    "a fixed mask": lambda x: x[np.array([True, False, True])] ** 2,
    "a varying mask": lambda x: (x[x > 0] ** 2).sum() * x[x > 0].size,
    "a varying index": lambda x: x[x[:, 0].argmax()] * pt.sort(x[1]),
    "products": lambda x: (FIXED @ x) @ (x.T @ FIXED.T) @ (FIXED @ x @ x.T @ FIXED.T),
    "stacked products": lambda x: x.reshape((3, 2, 2)) @ x[:2, :2] @ FIXED[:2],
    "a sparse product": lambda x: pytensor.sparse.structured_dot(sparse.csr_matrix(FIXED), x) ** 2,
    "a small solve": lambda x: solved(x @ x.T + np.eye(3), x),
    "a large solve": lambda x: solved(FIXED @ x @ x.T @ FIXED.T + np.eye(40), FIXED),
    "stacked solves": lambda x: pt.linalg.solve_triangular(
        pt.exp(x[:, :3]), x.T, lower=False, b_ndim=1
    ),
    "a determinant": lambda x: pt.linalg.det(x @ x.T) * pt.linalg.solve(x[:, :3], x[:, 3]),
}


def solved(matrix, right):
    root = pt.linalg.cholesky(matrix)
    upper = pt.linalg.cholesky(matrix, lower=False)
    half = pt.linalg.solve_triangular(root, right, lower=True)
    return half * pt.linalg.cho_solve((upper, False), right)


@pytest.mark.parametrize("graph", GRAPHS.values(), ids=list(GRAPHS))
@isolated()
def test_values_and_gradients_are_pytensors(graph, rng):
    x, points = pt.dmatrix(), rng.normal(size=(7, 3, 4))
    outputs = [graph(x), pytensor.grad(pt.sin(graph(x)).sum(), x)]
    theirs = pytensor.function([x], outputs, mode="FAST_COMPILE")
    ours = Batched({x: points[0]}, outputs).unpacked(points.reshape(7, -1))
    for found, expected in zip(ours, zip(*map(theirs, points), strict=True), strict=True):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def test_softplus_keeps_its_digits_in_both_tails():
    x, points = pt.dscalar(), np.array([[-800, -700, -40, 0, 40, 705, 720, 1e300]]).T
    function = Batched({x: 0}, [pt.softplus(x)])
    assert_allclose(function(points), -special.log_expit(-points), rtol=1e-15)


def test_small_types_are_computed_in_double_precision():
    x = pt.fscalar()
    function = Batched({x: 0}, [pt.log(x.astype("int8")), x / 3])
    assert_allclose(function(np.array([[7.1]])), [[np.log(7), 7.1 / 3]], rtol=1e-15)


def test_a_matrix_that_is_not_positive_definite_spoils_only_its_own_point():
    x = pt.dscalar()
    root = pt.linalg.cholesky(np.eye(2) + x * (1 - np.eye(2)))
    found = Batched({x: 0}, [root[1, 1]])(np.array([[0.6], [2], [0]]))
    assert_allclose(found[:, 0], [0.8, np.nan, 1])


def test_threads_change_no_digit(monkeypatch, rng):
    x, points = pt.dvector(), rng.normal(size=(20_000, 3))
    function = Batched({x: points[0]}, [pt.softplus(FIXED @ x).sum()])
    monkeypatch.setattr("bayestwin._support.threads.thread_count", lambda: 1)
    alone = function(points)
    monkeypatch.setattr("bayestwin._support.threads.thread_count", lambda: 3)
    assert_array_equal(function(points), alone)
    assert_allclose(alone[:, 0], np.logaddexp(0, points @ FIXED.T).sum(axis=1))


@wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])
def fussy(vector):
    if vector[0] in (fault := {1: ZeroDivisionError, 2: KeyboardInterrupt, 3: KeyError}):
        raise fault[vector[0]]
    return 2 * vector


@pytest.fixture
def users_code():
    vector = pt.dvector()
    return Batched({vector: np.zeros(2)}, [10 + fussy(vector)])


def test_a_row_whose_arithmetic_fails_is_nan_and_the_others_are_kept(users_code):
    vectors = np.array([[0.0, 1, 1, 5, 7], [4, 5, 6, 7, 8]]).T
    assert_allclose(users_code(vectors), np.where(vectors[:, :1] == 1, np.nan, 10 + 2 * vectors))


@pytest.mark.parametrize(("first", "fault"), [(2, KeyboardInterrupt), (3, KeyError)])
def test_an_interrupt_or_a_bug_in_the_users_code_reaches_the_user(users_code, first, fault):
    with pytest.raises(fault):
        users_code(np.array([[0, 0], [first, 0]]))


def test_ctrl_c_stops_the_threads_before_the_work_is_done(monkeypatch):
    seen = []

    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def watched(value):
        seen.append(value)
        if value == 100:
            signal.raise_signal(signal.SIGINT)
        return value

    x = pt.dscalar()
    function = Batched({x: 0}, [pt.exp(watched(x) * np.linspace(0, 1, 10_000)).sum()])
    monkeypatch.setattr("bayestwin._support.threads.thread_count", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        function(np.arange(50_000.0)[:, None])
    assert len(seen) < 10_000
