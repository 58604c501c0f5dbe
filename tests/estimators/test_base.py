"""What every estimator gets from the base class."""

import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt
from tests.families import FAMILIES, fitted


@pytest.mark.parametrize("name", FAMILIES)
def test_a_users_open_model_is_untouched(name):
    model, X, y = fitted(name)
    pair = model.twin_pair()
    with pm.Model() as mine:
        assert model.pymc_model(X, y).free_RVs
        assert pair.collapsed is None or pair.collapsed().model.free_RVs
    assert not mine.named_vars
    assert not mine.coords


@pytest.mark.parametrize("name", FAMILIES)
def test_other_rows_are_told_from_the_fitted_ones(name):
    model, X, y = fitted(name)
    assert model._was_fitted_on(X, y, None, {})
    assert not model._was_fitted_on(*fitted(name, 31, seed=1)[1:], None, {})
    assert not model._was_fitted_on(X, y, 2, {})


def test_sampling_beside_other_rows_warns():
    model, X, _ = fitted("gaussian")
    with pytest.warns(bt.BayestwinWarning, match="not the rows and weights that were fitted"):
        model.sample(X + 1, seed=1)


def test_absurd_numbers_of_draws_are_refused():
    model = fitted("gaussian")[0]
    with pytest.raises(bt.InputError, match="limit"):
        model.sample(tune=10**9)
    with pytest.raises(bt.InputError, match="limit"):
        model.posterior_.sample(10**9)


def test_dependent_gaussian_columns_are_named(rng):
    a, b, c = rng.normal(size=(3, 1000))
    model = bt.BayesianGaussian().fit({"a": a, "c": c, "b": b, "sum": a + b})
    assert "'a', 'b', 'sum' are linearly dependent" in model.notes_[0]
    assert "'a', 'b', 'sum' are linearly dependent" in model.posterior_.rounding_remedy


def test_a_contrast_of_two_locations_is_the_t_interval_of_the_differences(rng):
    X = rng.normal(size=(12, 2)) @ [[1.3, 0.8], [0, 0.6]]
    # This power leaves each location n - 1 degrees of freedom.
    model = bt.BayesianGaussian(bt.priors.Improper(variance_power=2)).fit(X)
    contrast = model.contrast({"location[x0]": 1, "location[x1]": -1})
    assert_allclose(contrast.interval(0.9), stats.ttest_rel(*X.T).confidence_interval(0.9))


def test_intervals_of_many_covariances_are_those_of_each_alone(rng):
    model = bt.BayesianGaussian().fit(rng.normal(size=(50, 30)) @ rng.normal(size=(30, 30)))
    for label, row in model.summary()[30::40].iterrows():
        reached = model.posterior_.marginal(label).cdf(row[["lower", "upper"]].to_numpy())
        assert_allclose(reached, [0.025, 0.975], atol=1e-7)
