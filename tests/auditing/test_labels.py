"""One label has many spellings, and the audit knows them."""

import numpy as np
import pytest
import xarray as xr
from arviz_base import rc_context

import bayestwin as bt
from bayestwin.extend import IndependentComponents, Layout, Parameter, marginals


def audited(ours, theirs):
    layout = Layout((Parameter("effect", {"dose": tuple(ours)}),))
    posterior = IndependentComponents(layout, marginals.Normal([0, 4, 9], 1))
    values = posterior.sample((4, 500), seed=1)
    draws = xr.Dataset({"effect": (("chain", "draw", "dose"), values)}, {"dose": theirs})
    return bt.audit(draws, posterior)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["1", "2.5", "3"], [1, 2.5, 3]),
        (["0.1", "0.2", "0.7"], np.float32([0.1, 0.2, 0.7])),
        ([str(float(each)) for each in np.float32([0.1, 0.2, 0.7])], [0.1, 0.2, 0.7]),
        (["0", "1", "2"], [1, 2, 3]),
        (["1", "2", "3"], [0, 1, 2]),
    ],
)
def test_the_same_labels_in_another_spelling_pass(ours, theirs):
    assert audited(ours, theirs)


def test_arviz_may_count_from_one():
    with rc_context({"data.index_origin": 1}):
        assert audited("abc", [1, 2, 3])


@pytest.mark.parametrize(
    ("ours", "theirs", "remedy"),
    [
        (["1", "2.5", "3"], [2.5, 1, 3], "in that order"),
        (["1", "2.5", "3"], [1, 2.6, 3], "relabel"),
        (["2", "0", "1"], [0.0, 1.0, 2.0], "in that order"),
        (["100000001", "100000002", "7"], [100000002, 100000001, 7], "in that order"),
    ],
)
def test_other_labels_are_refused(ours, theirs, remedy):
    with pytest.raises(bt.InputError, match=remedy):
        audited(ours, theirs)
