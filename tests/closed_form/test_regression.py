import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt
from bayestwin.errors import ImproperPosteriorError
from bayestwin.priors import Improper, RegressionKnownVariance, RegressionNormalInverseGamma
from tests.families import correlated_columns

D = [[100], [101], [102], [103], [104]], [1, 3, 2, 5, 4]
MEAN = np.array([0.6, 0.4, -0.2, 0.7])
COVARIANCE = np.array(
    [[4.2, 0.9, -0.5, 0.3], [0.9, 2.3, 0.6, -0.4], [-0.5, 0.6, 1.1, 0.2], [0.3, -0.4, 0.2, 0.7]]
)
UNKNOWN = RegressionNormalInverseGamma.from_joint(
    mean=MEAN, covariance=COVARIANCE, variance_shape=3.1, variance_scale=1.9
)
KNOWN = RegressionKnownVariance.from_joint(mean=MEAN, covariance=COVARIANCE, noise_variance=2.7)
FLAT_INTERCEPT = RegressionNormalInverseGamma(
    coef_mean=0.3, coef_covariance=[0.4, 2.2, 1.3], variance_shape=3.1, variance_scale=1.9
)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def test_the_interval_holds_all_of_the_uncertainty():
    model = bt.BayesianLinearRegression("reference").fit(*D)
    assert_allclose(model.predict_interval([[102]])[0], stats.t(3, 3, 1.2).interval(0.95))


def test_before_any_row_predictions_come_from_the_prior():
    prior = RegressionKnownVariance(coef_covariance=9, noise_variance=16)
    model = bt.BayesianLinearRegression(prior, fit_intercept=False)
    model.partial_fit(np.empty((0, 1)), [])
    assert_allclose(model.predictive([[1]]).sd(), 5)
    assert_allclose(model.predictive([[1]], noise=False).sd(), 3)
    assert model.log_evidence_ == pytest.approx(0, abs=1e-14)


def test_evidence_of_one_row():
    prior = RegressionKnownVariance(coef_covariance=1, noise_variance=1)
    model = bt.BayesianLinearRegression(prior, fit_intercept=False).fit([[1]], [1])
    assert model.log_evidence_ == pytest.approx(-1.515512, abs=1e-6)


@pytest.mark.parametrize("prior", ["auto", "reference"])
def test_two_rows_then_three_equal_one_fit(prior):
    X, y = D
    batches = bt.BayesianLinearRegression(prior).partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:])
    assert_allclose(batches.summary(), bt.BayesianLinearRegression(prior).fit(X, y).summary())


@pytest.mark.parametrize("prior", [UNKNOWN, KNOWN])
def test_evidence_is_the_sum_of_one_step_predictions(rng, prior):
    X, y = correlated_columns(rng, 6)
    model, total = bt.BayesianLinearRegression(prior).partial_fit(X[:0], y[:0]), 0
    for row, target in zip(X[:, None], y[:, None], strict=True):
        total += model.predictive(row).logpdf(target)[0]
        model.partial_fit(row, target)
    assert_allclose(model.log_evidence_, total, rtol=1e-12)


@pytest.mark.parametrize("n_rows", [2, 7])
def test_evidence_is_the_joint_density_of_the_targets(rng, n_rows):
    X, y = correlated_columns(rng, n_rows)
    centre, spread = with_ones(X) @ MEAN, with_ones(X) @ COVARIANCE @ with_ones(X).T
    student = stats.multivariate_t(centre, (spread + np.eye(n_rows)) * 1.9 / 3.1, df=6.2)
    normal = stats.multivariate_normal(centre, spread + 2.7 * np.eye(n_rows))
    for prior, joint in ((UNKNOWN, student), (KNOWN, normal)):
        model = bt.BayesianLinearRegression(prior).fit(X, y)
        assert_allclose(model.log_evidence_, joint.logpdf(y), rtol=1e-12)


def test_density_obeys_bayes_rule(rng):
    X, y = correlated_columns(rng, 7)
    model = bt.BayesianLinearRegression(UNKNOWN).fit(X, y)
    for point in model.posterior_.sample(5, rng):
        line, variance = point[:-1], point[-1]
        likelihood = stats.norm(with_ones(X) @ line, np.sqrt(variance)).logpdf(y).sum()
        prior = stats.invgamma(3.1, scale=1.9).logpdf(variance)
        prior += stats.multivariate_normal(MEAN, variance * COVARIANCE).logpdf(line)
        assert_allclose(model.negative_log_likelihood(point), -likelihood)
        assert_allclose(model.twin_pair().prior_distribution().logpdf(point), prior)
        assert_allclose(model.posterior_.logpdf(point), prior + likelihood - model.log_evidence_)


def test_known_noise_equals_conditioning_a_joint_gaussian(rng):
    X, y = correlated_columns(rng, 9)
    seen, new = with_ones(X[:5]), with_ones(X[5:])
    gain = COVARIANCE @ seen.T @ np.linalg.inv(seen @ COVARIANCE @ seen.T + 2.7 * np.eye(5))
    mean, covariance = MEAN + gain @ (y[:5] - seen @ MEAN), COVARIANCE - gain @ seen @ COVARIANCE
    model = bt.BayesianLinearRegression(KNOWN).fit(X[:5], y[:5])
    line_variance = np.diag(new @ covariance @ new.T)
    assert_allclose(model.summary()[["mean", "sd"]].T, [mean, np.sqrt(np.diag(covariance))])
    assert_allclose(model.predictive(X[5:], noise=False).sd() ** 2, line_variance)
    assert_allclose(model.predict(X[5:], True), [new @ mean, np.sqrt(line_variance + 2.7)])


@pytest.mark.parametrize("intercept", [True, False])
def test_the_reference_prior_and_classical_results_match_statsmodels(rng, intercept):
    from statsmodels.regression.linear_model import OLS

    X, y = correlated_columns(rng, 12)
    design = with_ones(X) if intercept else X
    peer = OLS(y, design).fit()
    model = bt.BayesianLinearRegression("reference", fit_intercept=intercept).fit(X, y)
    assert_allclose(model.summary(0.8)[["lower", "upper"]][:-1], peer.conf_int(0.2))
    for noise in (True, False):
        expected = peer.get_prediction(design).conf_int(obs=noise, alpha=0.2)
        assert_allclose(model.predict_interval(X, 0.8, noise=noise), expected)
    model = bt.BayesianLinearRegression(fit_intercept=intercept).fit(X, y)
    assert_allclose(model.least_squares().T, [peer.params, peer.bse])
    assert_allclose(model.intervals(0.8).filter(like="confidence")[:-1], peer.conf_int(0.2))
    assert_allclose(model.negative_log_likelihood(model.summary()["mle"]), -peer.llf)


def test_under_the_flat_prior_the_map_is_the_mle(rng):
    model = bt.BayesianLinearRegression(Improper(variance_power=0))
    table = model.fit(*correlated_columns(rng, 12)).summary()
    assert_allclose(table["map"], table["mle"], rtol=1e-13)


@pytest.mark.parametrize("prior", [UNKNOWN, KNOWN, FLAT_INTERCEPT, "reference"])
@pytest.mark.parametrize("weighted", [False, True])
def test_leave_one_out_equals_refitting(rng, prior, weighted):
    X, y = correlated_columns(rng, 9)
    weights = rng.uniform(0.5, 2.5, 9) if weighted else np.ones(9)
    precisions = rng.uniform(0.2, 7, 9) if weighted else None
    model = bt.BayesianLinearRegression(prior)
    refits = [
        model.fit(X, y, np.maximum(weights - (np.arange(9) == row), 0), precision_weight=precisions)
        .predictive(X, precision_weight=precisions)
        .logpdf(y)[row]
        for row in range(9)
    ]
    given = weights if weighted else None
    model.fit(X, y, given, precision_weight=precisions)
    assert_allclose(model.leave_one_out(X, y, given, precision_weight=precisions), refits, 1e-9)


def test_one_copy_of_a_counted_row_leaves():
    X, y = np.arange(1.0, 7)[:, None], np.array([2.1, 3.9, 6.2, 7.8, 10.1, 12.2])
    prior = RegressionKnownVariance(
        coef_covariance=100, intercept_variance=100, noise_variance=0.04
    )
    model, counts = bt.BayesianLinearRegression(prior), [3, 1, 2, 1, 1, 4]
    expanded = X.repeat(counts, axis=0), y.repeat(counts)
    found = model.fit(X, y, counts).leave_one_out(X, y, counts)
    assert found @ counts == pytest.approx(4.83, abs=0.005)
    assert_allclose(found.repeat(counts), model.fit(*expanded).leave_one_out(*expanded))


def test_leave_one_out_refuses_other_rows_and_indispensable_ones(rng):
    X, y = correlated_columns(rng, 9)
    X[:, 0] = np.arange(9) == 4
    model = bt.BayesianLinearRegression("reference").fit(X, y)
    with pytest.raises(bt.InputError, match="rows and weights that were fitted"):
        model.leave_one_out(X, y[::-1])
    with pytest.raises(bt.InputError, match="position 4"):
        model.leave_one_out(X, y)


def test_collinear_and_constant_columns_are_named(rng):
    X = rng.normal(size=(20, 5))
    X[:, 3], y = X[:, 0] - 2e6 * X[:, 2] / 3e6, rng.normal(size=20)
    with pytest.raises(ImproperPosteriorError, match="columns 'x0', 'x2', 'x3' are collinear"):
        bt.BayesianLinearRegression("reference").fit(X, y)
    table = bt.BayesianLinearRegression().fit(X, y).summary()
    assert table["mle"].isna().tolist() == [False, True, False, True, True, False, False]
    assert table.drop(columns="mle").notna().all(axis=None)
    assert any("not unique" in note for note in table.attrs["notes"])
    X[:, 3] = 0.1
    with pytest.raises(ImproperPosteriorError, match="column 'x3' is constant"):
        bt.BayesianLinearRegression("reference").fit(X, y)


def test_a_prior_too_wide_for_collinear_columns_is_refused(rng):
    X = rng.normal(size=(20, 1)) * [1, 2]
    with pytest.raises(bt.InputError, match="too wide"):
        bt.BayesianLinearRegression(bt.priors.ridge_prior(1e-40, noise_variance=1)).fit(X, X[:, 0])


def test_too_few_rows_for_the_reference_prior(rng):
    with pytest.raises(ImproperPosteriorError, match="more than 4 rows"):
        bt.BayesianLinearRegression("reference").fit(*correlated_columns(rng, 4))


def test_an_exact_fit_keeps_its_coefficients_under_an_improper_prior():
    model = bt.BayesianLinearRegression("reference").fit([[0], [1], [2], [4]], [1, 3, 5, 9])
    assert_allclose([model.intercept_, *model.coef_, *model.predict([[3]])], [1, 2, 7])
    assert model.summary()["mean"].isna().all()
    with pytest.raises(ImproperPosteriorError, match="fit is exact"):
        model.predict_interval([[3]])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("n_rows", [40, 40_000])
@pytest.mark.parametrize("coarse", [["celsius"], ["fahrenheit"], ["celsius", "fahrenheit", "wind"]])
def test_collinearity_is_judged_at_the_precision_of_the_input(rng, dtype, n_rows, coarse):
    celsius, wind = rng.normal(15, 8, n_rows), rng.normal(5, 2, n_rows)
    X = pd.DataFrame({"celsius": celsius, "wind": wind, "fahrenheit": 1.8 * celsius + 32})
    X, y = X.astype(dict.fromkeys(coarse, dtype)), celsius - wind + rng.normal(size=n_rows)
    named = "'celsius', 'fahrenheit' are collinear"
    with pytest.raises(ImproperPosteriorError, match=named):
        bt.BayesianLinearRegression("reference").fit(X, y)
    model = bt.BayesianLinearRegression().partial_fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    assert any(named in note for note in model.notes_)
    assert np.abs(model.coef_).max() < 20
    assert model.summary()["mle"].isna().tolist() == [True, True, False, True, False]
    point = model.posterior_.sample(1, rng)[0]
    rows = stats.norm(point[0] + X.to_numpy(float) @ point[1:-1], point[-1] ** 0.5)
    assert_allclose(model.negative_log_likelihood(point), -rows.logpdf(y).sum(), rtol=1e-11)


def test_coarse_columns_that_are_not_collinear_are_fitted_as_they_are(rng):
    year = np.arange(1990, 2021, dtype=np.float32)
    X, y = np.column_stack([year, year**2]), rng.normal(size=31)
    coarse, fine = (bt.BayesianLinearRegression().fit(each, y) for each in (X, X.astype(float)))
    assert_allclose(coarse.summary(), fine.summary())
    assert coarse.notes_ == fine.notes_
