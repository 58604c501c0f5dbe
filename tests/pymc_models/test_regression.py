import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_diabetes

import bayestwin as bt
from benchmarks.nist_digits import regression_problem
from tests.families import columns_and_labels, correlated_columns


def require_pass(X, y, prior="auto", **options):
    result = bt.compare(bt.BayesianLinearRegression(prior, **options), X, y, seed=1)
    assert result.verdict == "pass", result.reasons


@pytest.mark.parametrize("prior", ["auto", "reference"])
@pytest.mark.parametrize("name", ["Longley", "Filip"])
def test_the_twins_agree_on_ill_conditioned_data(data, name, prior):
    problem = regression_problem(data / "nist", name)
    require_pass(problem.X, problem.y, prior)


def test_the_twins_agree_on_diabetes():
    require_pass(*load_diabetes(return_X_y=True, as_frame=True, scaled=False))


def test_the_twins_agree_on_diamonds(data):
    rows = pd.read_csv(data / "posteriordb" / "diamonds.csv")
    require_pass(rows.drop(columns="y"), rows["y"])


def test_the_twins_agree_on_more_columns_than_rows(rng):
    require_pass(rng.normal(size=(5, 20)), rng.normal(size=5))


def test_the_twins_agree_far_from_the_origin(rng):
    X, y = correlated_columns(rng, 50)
    require_pass(X + 1e9, y + 1e9)


def test_the_twins_agree_with_dropped_rows_and_collinear_columns(rng):
    X, y = columns_and_labels(rng, 30)
    X.loc[3, "rain"] = np.nan
    require_pass(X.assign(twice=2 * X["sun"]), y, missing="drop")


def test_a_perfect_fit_is_never_a_failure(data):
    problem = regression_problem(data / "nist", "Wampler1")
    result = bt.compare(bt.BayesianLinearRegression(), problem.X, problem.y, seed=1)
    assert result.verdict in ("pass", "inconclusive"), result.reasons


def test_exact_leave_one_out_matches_arviz(rng):
    import arviz as az

    X, y = correlated_columns(rng, 60)
    model = bt.BayesianLinearRegression().fit(X, y)
    estimate = az.loo(model.sample(X, y, seed=1), pointwise=True)
    exact = model.leave_one_out(X, y)
    # With 4,000 draws, a row's estimate has a Monte Carlo error of 0.03 at most.
    assert_allclose(estimate.elpd_i, exact, atol=0.1)
    assert estimate.elpd == pytest.approx(exact.sum(), abs=0.25)


def test_the_twins_agree_on_stated_priors_beside_flat_ones_and_weights(rng):
    (X, y), w = columns_and_labels(rng, 30), rng.lognormal(0, 1, 30)
    prior = bt.priors.NormalCoefficients(
        coef_mean=0.3, coef_sd={"rain": 0.02}, intercept_mean=4, intercept_sd=2, rest="reference"
    )
    result = bt.compare(bt.BayesianLinearRegression(prior), X, y, precision_weight=w, seed=1)
    assert result.verdict == "pass", result.reasons


def test_set_data_predicts_new_rows(rng):
    import pymc as pm
    import xarray as xr

    (X, y), (new, _) = columns_and_labels(rng, 30), columns_and_labels(rng, 4)
    w = rng.lognormal(0, 1, 30)
    model = bt.BayesianLinearRegression().fit(X, y, precision_weight=w)
    values = model.posterior_.layout.unflatten(model.posterior_.sample(2000, rng)[None])
    dims = {name: ("chain", "draw", "column")[: each.ndim] for name, each in values.items()}
    values = {name: (dims[name], each) for name, each in values.items()}
    draws = xr.Dataset(values, coords={"column": model.coef_names_})
    with model.pymc_model(X, y, precision_weight=w):
        pm.set_data(model.pymc_data(new, precision_weight=w[:4]))
        found = pm.sample_posterior_predictive(
            draws, var_names=["mu", "y"], random_seed=1, progressbar=False
        )["posterior_predictive"]
    for name, noise in (("mu", False), ("y", True)):
        assert found[name].dims == ("chain", "draw", "row")
        shares = model.predictive(new, noise=noise, precision_weight=w[:4]).cdf(
            found[name][0].values
        )
        assert (stats.kstest(shares, "uniform").pvalue > 1e-3).all()
