import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import bayestwin as bt
from bayestwin.priors import Improper, NormalInverseGamma, NormalInverseWishart
from tests.families import correlated_columns, overlapping

SCALE = np.array([[2.3, 0.6, -0.4], [0.6, 1.1, 0.2], [-0.4, 0.2, 0.7]])
PRIOR = NormalInverseWishart(
    mean=[0.4, -0.2, 0.7], mean_count=2.3, covariance_dof=5.5, covariance_scale=SCALE
)


def test_three_points():
    prior = NormalInverseWishart(
        mean=[0, 0], mean_count=1, covariance_dof=4, covariance_scale=np.eye(2)
    )
    model = bt.BayesianGaussian(prior).fit([[1, 0], [0, 1], [-1, -1]])
    posterior = model.posterior_
    assert (posterior.mean_count, posterior.covariance_dof) == (4, 7)
    assert_allclose(posterior.covariance_scale, [[[3, 1], [1, 3]]])
    table = model.summary().loc[["covariance[x0, x0]", "covariance[x0, x1]", "covariance[x1, x1]"]]
    assert_allclose(table[["mean", "map"]], np.outer([3, 1, 3], [1 / 4, 1 / 11]))


def test_bayes_rule_holds_by_scipy(rng):
    X = correlated_columns(rng, 5)[0]
    model = bt.BayesianGaussian(PRIOR).fit(X)
    for point in model.posterior_.sample(3, seed=1):
        location, covariance = model.posterior_.layout.unflatten(point).values()
        likelihood = stats.multivariate_normal.logpdf(X, location, covariance).sum()
        prior = stats.invwishart.logpdf(covariance, 5.5, SCALE)
        prior += stats.multivariate_normal.logpdf(location, PRIOR.mean, covariance / 2.3)
        assert_allclose(model.posterior_.logpdf(point), prior + likelihood - model.log_evidence_)
        assert_allclose(model.negative_log_likelihood(point), -likelihood)
    before = bt.BayesianGaussian(PRIOR).fit(X[:-1])
    assert_allclose(model.log_evidence_ - before.log_evidence_, before.score(X[-1:]))


def test_one_column_is_the_normal_inverse_gamma():
    x = np.array([1.3, 4.1, 2.2, 3.9, 0.2])
    wishart = NormalInverseWishart(
        mean=[0.7], mean_count=2.3, covariance_dof=6.2, covariance_scale=[[3.8]]
    )
    gamma = NormalInverseGamma(mean=0.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9)
    for first, second in ((wishart, gamma), ("auto", "auto"), ("reference", "reference")):
        rows = np.tile(x, 4) if first == "auto" else x  # the defaults differ under 16 rows
        table, column = (
            bt.BayesianGaussian(first).fit(rows[:, None]),
            bt.BayesianGaussian(second).fit(rows),
        )
        assert_allclose(table.summary(), column.summary())
        assert_allclose(table.predict_interval()[0], column.predict_interval())


@pytest.mark.parametrize("noise", [30, 1, 1e-3])
@pytest.mark.parametrize("n", [4, 60])
def test_covariance_marginals_match_scipys_draws(rng, n, noise):
    x = rng.normal(size=n)
    posterior = bt.BayesianGaussian().fit(np.c_[x, noise * rng.normal(size=n) - x]).posterior_
    law = stats.invwishart(posterior.covariance_dof[0], posterior.covariance_scale[0])
    draws = law.rvs(20_000, rng)[:, 0, 1:]
    entry = posterior.marginals.take([3])
    assert stats.kstest(entry.normal_scores(draws)[:, 0], "norm").pvalue > 1e-4
    assert_allclose(
        entry.normal_scores(draws)[:100], stats.norm.ppf(entry.cdf(draws[:100])), atol=5e-3
    )
    assert_allclose(entry.mean(), law.mean()[0, 1])
    assert_allclose(entry.sd() ** 2, law.var()[0, 1])
    at, step = entry.quantile(0.3), 1e-5 * entry.sd()
    slope = (entry.cdf(at + step) - entry.cdf(at - step)) / (2 * step)
    assert_allclose(np.exp(entry.logpdf(at)), slope, rtol=1e-5)


def test_power_d_gives_each_columns_classical_intervals(rng):
    model = bt.BayesianGaussian(Improper(variance_power=3)).fit(correlated_columns(rng, 9)[0])
    table = model.intervals().dropna()
    assert len(table) == 6
    assert_allclose(table["equal_tailed_upper"], table["confidence_upper"])


def test_the_default_prior_does_not_swamp_a_tight_relation(rng):
    x = rng.normal(size=200)
    X = np.c_[x, x + 1e-4 * rng.normal(size=200)]
    model = bt.BayesianGaussian().fit(X)
    covariance = model.posterior_.layout.unflatten(model.summary()["mean"].to_numpy())["covariance"]
    assert [1, -1] @ covariance @ [1, -1] == pytest.approx(np.diff(X).var(), rel=0.05)


def test_collinear_columns_are_named_under_the_reference_prior(rng):
    X = correlated_columns(rng, 12)[0].round()
    X[:, 2] = X[:, 0] - X[:, 1]
    with pytest.raises(bt.InputError, match="'x2' is constant or a combination"):
        bt.BayesianGaussian("reference").fit(X)
    assert np.isfinite(bt.BayesianGaussian().fit(X).summary()["mean"]).all()


def test_the_classifier_is_bayes_rule_over_gaussian_estimates(rng):
    X, y = overlapping(3, 3)(rng, 14)
    model = bt.GaussianBayesClassifier(PRIOR, concentration=1.7).fit(X, y)
    joint = np.array(
        [
            np.exp(bt.BayesianGaussian(PRIOR).fit(X[y == c]).score_samples(X))
            * ((y == c).sum() + 1.7)
            for c in model.classes_
        ]
    )
    assert_allclose(model.predict_proba(X), (joint / joint.sum(axis=0)).T)


def test_with_many_rows_the_classifier_is_quadratic_discriminant_analysis(rng):
    X, y = overlapping(3, 2)(rng, 40_000)
    expected = QuadraticDiscriminantAnalysis().fit(X, y).predict_proba(X[:50])
    ours = bt.GaussianBayesClassifier().fit(X, y).predict_proba(X[:50])
    assert_allclose(ours, expected, atol=1e-3)


def test_the_classifier_copes_with_few_rows_constant_columns_and_far_rows(rng):
    X, y = overlapping(3, 20)(rng, 5)
    plain = bt.GaussianBayesClassifier().fit(X, y)
    padded = bt.GaussianBayesClassifier().fit(np.c_[X, [3.3] * 5], y)
    assert_allclose(padded.predict_proba(np.c_[X + 1, [9] * 5]), plain.predict_proba(X + 1))
    assert_allclose(plain.predict_proba(X * 1e200).sum(axis=1), 1)


def test_simulated_rows_follow_the_predictive(rng):
    X, y = overlapping(2, 2)(rng, 9)
    model = bt.GaussianBayesClassifier().fit(X, y)
    rows, codes = model.simulate(40_000, rng)
    table = model.bayes_risk("zero-one", rows, model.classes_[codes])
    gap = table["estimate"].diff().iloc[-1]
    assert abs(gap) < 4 * np.hypot(*table["standard_error"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariance_dof": 2}, "more than 2"),
        ({"covariance_scale": -SCALE}, "positive definite"),
        ({"covariance_scale": np.eye(2)}, "3 by 3"),
    ],
)
def test_invalid_priors_are_refused_when_built(changes, message):
    with pytest.raises(bt.InputError, match=message):
        NormalInverseWishart(**vars(PRIOR) | changes)
