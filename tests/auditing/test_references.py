"""References other than a fitted estimator's exact posterior."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayestwin as bt
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Normal
from bayestwin.posterior import IndependentComponents
from tests.auditing.toys import Correlated, found

SHAPE = (4, 1000)
SCALE = [[2.0, 0.9], [0.9, 1.0]]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (stats.gamma(3, scale=2), stats.gamma(3.3, scale=2)),
        (stats.poisson(4), stats.poisson(4.3)),
        (stats.cauchy(1, 2), stats.cauchy(1, 2.6)),
        (stats.multivariate_normal([1, 2], SCALE), stats.multivariate_normal([1, 2], [2, 1])),
        (stats.multivariate_t([1, 2], SCALE, df=3), stats.multivariate_t([1, 2], SCALE, df=9)),
        (stats.dirichlet([2, 3, 4]), stats.dirichlet([3, 4.5, 6])),
    ],
    ids=["gamma", "poisson", "cauchy", "normals", "t", "dirichlet"],
)
def test_a_scipy_distribution_tells_its_draws_from_anothers(rng, right, wrong):
    result = bt.audit(right.rvs(SHAPE, random_state=rng), right)
    assert (result.verdict, result.complete) == ("pass", True), result
    assert bt.audit(wrong.rvs(SHAPE, random_state=rng), right).verdict == "fail"


def test_scipys_newer_random_variables_serve_too(rng):
    reference = {"n": stats.Binomial(n=6, p=0.3), "x": stats.Normal(mu=1, sigma=2)}
    draws = {"n": rng.binomial(6, 0.3, SHAPE), "x": rng.normal(1, 2, SHAPE)}
    assert bt.audit(draws, reference).verdict == "pass"
    assert found(bt.audit(draws | {"x": draws["x"] + 0.4}, reference)) == [("x", "centre")]


def test_several_distributions_are_marginals_and_the_audit_says_so(rng):
    points = rng.multivariate_normal([0, 0, 0], 0.5 + 0.5 * np.eye(3), SHAPE)
    draws = xr.Dataset(
        {"a": (("chain", "draw"), points[..., 0]), "b": (("chain", "draw", "k"), points[..., 1:])},
        {"k": ["left", "right"]},
    )
    result = bt.audit(draws, {"a": stats.norm(), "b": stats.norm([0, 0])})
    assert (result.verdict, result.checked, result.complete) == ("pass", ["draws"], False)
    assert result.checks[0].left_out == ["a", "b[0]", "b[1]"]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (stats.norm, "call norm with its parameters"),
        (stats.norm(0, -1), "invalid parameters"),
        (stats.wishart(3, np.eye(2)), "not wishart_frozen"),
        (stats.multivariate_normal(cov=np.ones((2, 2)), allow_singular=True), "singular"),
        ({}, "not dict"),
    ],
)
def test_what_is_no_reference_is_refused(reference, message):
    with pytest.raises(bt.InputError, match=message):
        bt.audit(np.zeros(SHAPE), reference)


def test_a_references_own_error_is_allowed_for_and_no_more(rng):
    class Rough(Correlated):
        error = 0.1

    points = Correlated(2).sample((4, 4000), rng)
    assert bt.audit({"x": points + 0.2}, Correlated(2)).verdict == "fail"
    result = bt.audit({"x": points + 0.2}, Rough(2))
    assert result.verdict == "pass"
    assert result.detectable["mean"] > 0.2
    assert bt.audit({"x": points + 0.8}, Rough(2)).verdict == "fail"
    with pytest.raises(bt.InputError, match="reference's own error"):
        result.draws_needed(0.05)


def test_dates_match_however_they_are_spelt(rng):
    layout = Layout((Parameter("x", {"day": ("2020-01-01", "2020-01-02")}),))
    posterior = IndependentComponents(layout, Normal(np.zeros(2), 1.0))
    days = pd.date_range("2020-01-01", periods=2)
    draws = xr.Dataset({"x": (("chain", "draw", "day"), rng.normal(size=(*SHAPE, 2)))})
    assert bt.audit(draws.assign_coords(day=days), posterior).verdict == "pass"
    with pytest.raises(bt.InputError, match="in that order"):
        bt.audit(draws.assign_coords(day=days[::-1]), posterior)
