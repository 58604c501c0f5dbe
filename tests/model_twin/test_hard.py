"""A twin is right to within its stated error, or it refuses and says why."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt
from tests.model_twin import hard


@pytest.mark.parametrize("build", [each for each in hard.MODELS if each is not hard.far_modes])
def test_no_answer_is_off_by_three_times_its_stated_error(build):
    model, axes, density = build()
    twin = bt.twin(model)
    assert hard.gap(twin, axes, density) < 3 * twin.error < 1e-3


def discrete():
    pm.Normal("y", pm.Poisson("count", 3), pm.HalfNormal("sd"), observed=2.0)


def redundant():
    pm.Normal("y", pm.Flat("a") + pm.Flat("b"), observed=[1.0, 2.0])


def separated():
    pm.Bernoulli("y", logit_p=pm.Flat("slope") * np.array([-1, 1]), observed=[0, 1])


def no_information():
    pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sd"), observed=[1.0, 2.0])


def on_both_bounds():
    pm.Beta("share", 0.01, 0.01)


def rounds_to_one():
    pm.Beta("share", 2, 0.1)


def underflows():
    pm.Gamma("rate", 0.01, 1)


def nothing_free():
    pm.Normal("y", observed=1.0)


def too_large():
    pm.Normal("x", shape=40_000)


def impossible():
    pm.Exponential("y", pm.HalfNormal("rate"), observed=-1.0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (discrete, "'count' is discrete"),
        (redundant, "improper.*'[ab]'"),
        (separated, "improper.*'slope'"),
        (no_information, "improper.*'sd'"),
        (on_both_bounds, "'share'"),
        (rounds_to_one, "too wide for float64.*'share'"),
        (underflows, "too wide for float64.*'rate'"),
        (nothing_free, "no free variables"),
        (too_large, "40,000"),
        (impossible, "zero or undefined"),
    ],
)
def test_a_refusal_names_the_variable_and_the_reason(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(bt.InputError, match=message):
        bt.twin(model)


@pytest.mark.parametrize(
    ("kind", "numbers", "exact"),
    [(pm.Beta, (0.5, 0.5), stats.beta(0.5, 0.5)), (pm.Gamma, (0.2, 1), stats.gamma(0.2))],
)
def test_a_density_that_is_infinite_on_its_bound(kind, numbers, exact):
    with pm.Model() as model:
        kind("x", *numbers)
    found = bt.twin(model).summary().loc["x", ["mean", "sd", "lower", "upper"]]
    expected = [exact.mean(), exact.std(), *exact.interval(0.95)]
    np.testing.assert_allclose(found, expected, atol=1e-3 * exact.std())


def test_modes_too_far_apart_for_one_lattice_are_weighed():
    model, axes, density = hard.far_modes()
    twin = bt.twin(model)
    assert hard.gap(twin, axes, density) < twin.error < 0.03


def test_only_a_model_has_a_twin():
    with pytest.raises(bt.InputError, match="its posterior_"):
        bt.twin(bt.BayesianGaussian())
