import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.ops import wrap_py

from bayestwin.inference.isolation import isolated
from bayestwin.inference.machine_code import compile_graph
from bayestwin.model_twin.rowwise import Rowwise


@wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])
def fussy(vector):
    if vector[0] in (fault := {1: ZeroDivisionError, 2: KeyboardInterrupt, 3: KeyError}):
        raise fault[vector[0]]
    return 2 * vector


@pytest.fixture(scope="module")
def rowwise():
    vector, weight = pt.dvector(), pt.dscalar()
    with isolated(), pytest.warns(UserWarning, match="object mode"):
        function = compile_graph(
            [vector, weight], [weight + fussy(vector)], [np.zeros(2), np.ones(())]
        )
    return Rowwise(function, 2)


def test_a_row_whose_arithmetic_fails_is_nan_and_the_others_are_kept(rowwise):
    vectors = np.array([[0.0, 1, 1, 5, 7], [4, 5, 6, 7, 8]]).T
    expected = np.where(vectors[:, :1] == 1, np.nan, 10 + 2 * vectors)
    assert_allclose(rowwise(vectors, 10.0), expected)


@pytest.mark.parametrize(("first", "fault"), [(2, KeyboardInterrupt), (3, KeyError)])
def test_an_interrupt_or_a_bug_in_the_users_code_reaches_the_user(rowwise, first, fault):
    with pytest.raises(fault):
        rowwise(np.array([[0, 0], [first, 0]]), 1.0)
