import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import BayesianRidge, Lasso, Ridge

import bayestwin as bt
from bayestwin import priors
from tests.families import correlated_columns

SIGNS = np.array([1.0, 1, -1, -1])


def test_a_unit_prior_is_ridge_at_penalty_one():
    prior = priors.RegressionKnownVariance(coef_covariance=1, noise_variance=1)
    model = bt.BayesianLinearRegression(prior, fit_intercept=False).fit(SIGNS[:, None], SIGNS)
    assert_allclose(model.coef_, 0.8)
    assert priors.ridge_penalty(prior) == 1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 4), (5, 20), (150, 80)])
def test_priors_and_path_match_scikit_learn(rng, intercept, shape):
    X, y = rng.normal(2, size=shape) * rng.uniform(0.1, 9, shape[1]), rng.normal(3, size=shape[0])
    weights = rng.uniform(0.2, 2, len(y))
    for penalty in (0.03, 7.5):
        peer = Ridge(penalty, fit_intercept=intercept, solver="svd").fit(X, y, weights)
        expected = [peer.intercept_] * intercept + list(peer.coef_)
        unknown = priors.RegressionNormalInverseGamma(
            coef_covariance=1 / penalty, variance_shape=3.1, variance_scale=1.9
        )
        for prior in (priors.ridge_prior(penalty, noise_variance=2.7), unknown):
            model = bt.BayesianLinearRegression(prior, fit_intercept=intercept).fit(X, y, weights)
            assert priors.ridge_penalty(prior) == pytest.approx(penalty)
            assert_allclose(model.summary()["map"][: len(expected)], expected, rtol=1e-8)
        assert_allclose(model.ridge_path([1, penalty]).iloc[1, :-2], expected, rtol=1e-8)


def test_the_path_is_accurate_in_mixed_units(rng):
    X, y = correlated_columns(rng, 20)
    X *= [1e-7, 1e9, 1]
    model = bt.BayesianLinearRegression(priors.ridge_prior(1e-13, noise_variance=1)).fit(X, y)
    assert_allclose(model.ridge_path(1e-13).filter(like="coef").iloc[0], model.coef_, rtol=1e-9)


def test_evidence_and_degrees_of_freedom_along_the_path(rng):
    X, y = correlated_columns(rng, 8)
    prior = priors.ridge_prior(1, noise_variance=2.7)
    row = bt.BayesianLinearRegression(prior, fit_intercept=False).fit(X, y).ridge_path(0.4).iloc[0]
    covariance = np.eye(8) + X @ X.T / 0.4
    assert_allclose(row["log_evidence"], stats.multivariate_normal(cov=2.7 * covariance).logpdf(y))
    assert_allclose(row["effective_dof"], 8 - np.trace(np.linalg.inv(covariance)))


def test_the_best_penalty_is_the_one_that_bayesian_ridge_iterates_to(rng):
    X, y = correlated_columns(rng, 40)
    flat = dict.fromkeys(("alpha_1", "alpha_2", "lambda_1", "lambda_2"), 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-14, **flat).fit(X, y)
    best = bt.BayesianLinearRegression(fit_intercept=False).fit(X, y).best_ridge_penalty()
    assert best == pytest.approx(peer.lambda_ / peer.alpha_, rel=1e-5)


def test_the_best_penalty_can_lie_at_either_end():
    model = bt.BayesianLinearRegression()
    assert model.fit(SIGNS[:, None], [1, -1, 1, -1]).best_ridge_penalty() == np.inf
    assert model.fit(SIGNS[:, None], SIGNS).best_ridge_penalty() == 0


def test_a_laplace_prior_is_a_lasso_penalty():
    assert priors.lasso_penalty(priors.Laplace(coef_scale=1), noise_variance=1, n_rows=4) == 0.25
    prior = priors.lasso_prior(0.3, noise_variance=2.7, n_rows=4)
    assert priors.lasso_penalty(prior, noise_variance=2.7, n_rows=4) == pytest.approx(0.3)
    grid = np.linspace(0, 1, 1001)
    density = stats.norm(grid[:, None] * SIGNS, 2.7**0.5).logpdf(SIGNS).sum(axis=1)
    mode = grid[np.argmax(density + stats.laplace(0, prior.coef_scale).logpdf(grid))]
    assert_allclose(Lasso(0.3, fit_intercept=False).fit(SIGNS[:, None], SIGNS).coef_, mode)


@pytest.mark.parametrize("penalties", [0, [1, -1], [np.nan], "large", [[1]]])
def test_bad_penalties_are_refused(penalties):
    with pytest.raises(bt.InputError, match="positive"):
        bt.BayesianLinearRegression().fit(SIGNS[:, None], SIGNS).ridge_path(penalties)
