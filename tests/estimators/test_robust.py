"""Student-t regression against a dense grid, an optimiser and published outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.datasets import stackloss

import bayestwin as bt

DOSE = np.arange(12.0)[:, None] - 5
RESPONSE = np.array([0.3, 2.1, 3.6, 15, 8.2, 10.5, 11.8, 13.7, 16.4, 17.9, 19.3, 22.6])
PRIOR = bt.priors.Robust(
    coef_mean=1.2, coef_sd=0.9, intercept_mean=7.0, intercept_variance=16.0, scale_guess=0.6
)


@pytest.fixture(scope="module")
def gridded():
    """Return a fit with 3 degrees of freedom, a grid, and the log mass of each of its cells."""
    model = bt.BayesianRobustRegression(PRIOR, noise_dof=3).fit(DOSE, RESPONSE)
    axes = np.linspace(7.5, 12.5, 101), np.linspace(1.3, 2.7, 101), np.linspace(-2.5, 1.5, 101)
    intercept, slope, log_scale = np.meshgrid(*axes, indexing="ij")
    scale = np.exp(log_scale)
    logs = stats.norm.logpdf(intercept, 7, 4) + stats.norm.logpdf(slope, 1.2, 0.9)
    logs += stats.invgamma.logpdf(scale, 1, scale=0.6) + log_scale
    for x, y in zip(DOSE[:, 0], RESPONSE, strict=True):
        logs += stats.t.logpdf(y, 3, intercept + slope * x, scale)
    return model, (intercept, slope, scale), logs + np.log([a[1] - a[0] for a in axes]).sum()


def test_moments_and_evidence_equal_a_dense_grid(gridded):
    model, grid, logs = gridded
    weights, table = special.softmax(logs), model.summary()
    means = np.array([np.sum(weights * each) for each in grid])
    sds = np.sqrt([np.sum(weights * each**2) for each in grid] - means**2)
    assert_allclose((table["mean"] - means) / sds, 0, atol=1e-3)
    assert_allclose(table["sd"], sds, rtol=2e-3)
    assert model.log_evidence_ == pytest.approx(special.logsumexp(logs), abs=1e-3)


def test_outlier_probabilities_and_intervals_equal_the_grid(gridded):
    model, (intercept, slope, scale), logs = gridded
    weights = special.softmax(logs)
    expected = [
        weights[abs(y - intercept - slope * x) > scale].sum()
        for x, y in zip(DOSE[:, 0], RESPONSE, strict=True)
    ]
    found = model.outlier_probability(DOSE, RESPONSE, threshold=1, draws=40_000)
    assert_allclose(found, expected, atol=0.015)
    ends = model.predict_interval([[8.0]], 0.9, precision_weight=0.25)[0]
    below = [
        np.sum(weights * stats.t.cdf(end, 3, intercept + 8 * slope, 2 * scale)) for end in ends
    ]
    assert_allclose(below, [0.05, 0.95], atol=0.005)


def test_the_mle_maximises_scipys_likelihood(gridded):
    def fall(at):
        return -stats.t.logpdf(RESPONSE, 3, at[0] + at[1] * DOSE[:, 0], at[2]).sum()

    best = optimize.minimize(fall, [10, 2, 1], method="Nelder-Mead", tol=1e-10).x
    assert_allclose(gridded[0].summary()["mle"], best, rtol=1e-6)


def test_the_stack_loss_outliers_are_the_known_ones():
    """Daniel and Wood (1971) set aside days 1, 3, 4 and 21."""
    rows = stackloss.load_pandas()
    model = bt.BayesianRobustRegression().fit(rows.exog, rows.endog)
    assert set(model.outlier_probability(rows.exog, rows.endog).nlargest(4).index) == {0, 2, 3, 20}


def test_one_wild_row_hardly_moves_the_line():
    wild = np.where(DOSE[:, 0] == -2, 1e6, RESPONSE)
    clean = np.polyfit(np.delete(DOSE, 3), np.delete(RESPONSE, 3), 1)
    model = bt.BayesianRobustRegression().fit(DOSE, wild)
    assert_allclose([*model.coef_, model.intercept_], clean, atol=0.15)
