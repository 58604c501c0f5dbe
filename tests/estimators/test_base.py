"""What every estimator gets from the base class."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE
from bayestwin.interface import registry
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


def test_a_fit_without_a_posterior_can_list_its_attributes():
    model = bt.BayesianLinearRegression("reference").fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    assert "coef_" in dir(model)


@pytest.mark.parametrize("name", registry.BUILT_IN)
def test_estimators_are_shallow_and_share_one_twin_pair(name):
    kind = registry.estimator_type(name)
    ancestors = [each for each in kind.__mro__[1:] if each.__module__.startswith("bayestwin.")]
    assert len(ancestors) <= 4
    assert kind.twin_pair is bt.extend.TwinEstimator.twin_pair


@pytest.mark.parametrize("name", FAMILIES)
def test_evidence_under_a_prior_from_the_data_says_so(name):
    """`compare_models` reads this note, and gives such a fit no Bayes factor."""
    model, other = fitted(name)[0], fitted(name, seed=1)[0]
    if not np.isnan(model.log_evidence_) and repr(model.prior_) != repr(other.prior_):
        assert DATA_DEPENDENT_EVIDENCE in model.notes_
    if isinstance(model.prior_, bt.priors.Improper):
        assert np.isnan(model.log_evidence_)
