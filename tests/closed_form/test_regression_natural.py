"""Priors in natural units, against dense algebra on a plain grid of noise variances."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayestwin as bt
from bayestwin.errors import ImproperPosteriorError
from bayestwin.priors import NormalCoefficients, RegressionNormalInverseGamma
from tests.closed_form.test_regression import with_ones
from tests.families import columns_and_labels, correlated_columns

Regression = bt.BayesianLinearRegression
REST = RegressionNormalInverseGamma(
    coef_mean=0.3,
    coef_covariance=[0.4, 2.2, 1.3],
    intercept_mean=0.6,
    intercept_variance=4.2,
    variance_shape=3.1,
    variance_scale=1.9,
)
SLOPES = NormalCoefficients(
    coef_mean={"x2": 0.5, "x0": 0.2}, coef_sd={"x0": 0.15, "x2": 0.02}, rest=REST
)
WITH_INTERCEPT = replace(SLOPES, intercept_mean=1.4, intercept_sd=0.7)


@dataclass
class Dense:
    """The targets and the line as one Gaussian, at each of 3,000 variances."""

    prior: NormalCoefficients
    X: np.ndarray
    y: np.ndarray
    w: np.ndarray

    def __post_init__(self):
        self.v = v = np.geomspace(1e-3, 1e9, 3000)
        stated, design = self.prior.intercept_sd is not None, with_ones(self.X)
        self.centre = np.array([1.4 if stated else 0.6, 0.2, 0.3, 0.5])
        fixed, scaled = np.array([[0.49 * stated, 0.15**2, 0, 0.02**2], [4.2, 0, 2.2, 0]])
        self.prior_variances = lambda v: np.where(fixed > 0, fixed, np.multiply.outer(v, scaled))
        before = self.prior_variances(v)[..., None] * np.eye(4)
        spread = design @ before @ design.T + v[:, None, None] * np.diag(1 / self.w)
        gap, gain = self.y - design @ self.centre, before @ design.T @ np.linalg.inv(spread)
        logs = -(np.linalg.solve(spread, gap) @ gap + np.linalg.slogdet(2 * np.pi * spread)[1]) / 2
        logs += stats.invgamma(3.1, scale=1.9).logpdf(v) + np.log(v * np.log(v[1] / v[0]))
        self.log_evidence, self.weights = special.logsumexp(logs), special.softmax(logs)
        self.means, self.covariances = self.centre + gain @ gap, before - gain @ design @ before

    def cdf(self, weights, x, noise=0):
        sd = np.sqrt(self.covariances @ weights @ weights + noise * self.v)
        return self.weights @ special.ndtr((x - self.means @ weights) / sd)

    def log_joint(self, point):
        line, v = point[:-1], point[-1]
        rows = stats.norm.logpdf(self.y, with_ones(self.X) @ line, np.sqrt(v / self.w))
        before = stats.norm.logpdf(line, self.centre, np.sqrt(self.prior_variances(v)))
        return rows.sum() + before.sum() + stats.invgamma.logpdf(v, 3.1, scale=1.9)


def both(prior, rng, n_rows):
    (X, y), w = correlated_columns(rng, n_rows), rng.lognormal(0, 0.7, n_rows)
    return Regression(prior).fit(X, y, precision_weight=w), Dense(prior, X, y, w)


@pytest.mark.parametrize("prior", [SLOPES, WITH_INTERCEPT])
@pytest.mark.parametrize("n_rows", [2, 11])
def test_everything_matches_the_dense_calculation(rng, prior, n_rows):
    model, dense = both(prior, rng, n_rows)
    table = model.summary(0.9)
    assert model.log_evidence_ == pytest.approx(dense.log_evidence, abs=1e-7)
    assert_allclose(table["mean"], dense.weights @ np.column_stack([dense.means, dense.v]), 1e-6)
    assert_allclose([model.intercept_, *model.coef_], table["mean"][:-1])
    for weights, end in zip(np.eye(4), table["upper"], strict=False):
        assert dense.cdf(weights, end) == pytest.approx(0.95, abs=1e-7)
    found = model.contrast({"intercept": 0.5, "coef[x0]": 1, "coef[x1]": -2})
    assert dense.cdf(np.array([0.5, 1, -2, 0]), found.quantile(0.2)) == pytest.approx(0.2)
    lower = model.predict_interval([[1, 2, 3]], 0.8, precision_weight=4)[0, 0]
    assert dense.cdf(np.array([1, 1, 2, 3]), lower, noise=0.25) == pytest.approx(0.1)
    for point in model.posterior_.sample(3, rng):
        expected = dense.log_joint(point) - dense.log_evidence
        assert model.posterior_.logpdf(point) == pytest.approx(expected, abs=1e-7)
    slopes = optimize.approx_fprime(table["map"], dense.log_joint, 1e-7 * table["sd"].to_numpy())
    assert_allclose(slopes * table["sd"], 0, atol=1e-5)


def test_draws_have_the_marginals_and_standard_scores(rng):
    posterior = both(WITH_INTERCEPT, rng, 8)[0].posterior_
    points = posterior.sample(20_000, rng)
    scores = posterior.normal_scores(points)
    assert_allclose(np.cov(scores.T), np.eye(5), atol=0.04)
    for values in (*scores.T, *posterior.marginals.normal_scores(points).T):
        assert stats.kstest(values, "norm").pvalue > 1e-3


@pytest.mark.parametrize("outlier", [0, 300])
def test_leave_one_out_is_a_ratio_of_evidences(rng, outlier):
    (X, y), w = correlated_columns(rng, 12), rng.lognormal(0, 0.7, 12)
    y[5] += outlier
    found = Regression(SLOPES).fit(X, y, precision_weight=w).leave_one_out(X, y, precision_weight=w)
    others = [Dense(SLOPES, *(np.delete(each, row, 0) for each in (X, y, w))) for row in (0, 5, 9)]
    whole = Dense(SLOPES, X, y, w).log_evidence
    assert_allclose(found[[0, 5, 9]], [whole - each.log_evidence for each in others], atol=1e-6)


@pytest.mark.parametrize("n_rows", [8, 10, 14, 20, 40, 100, 200])
def test_leave_one_out_on_lattices_whose_last_nodes_have_no_weight(rng, n_rows):
    (X, y), w = correlated_columns(rng, n_rows), np.ones(n_rows)
    expected = Dense(SLOPES, X, y, w).log_evidence - Dense(SLOPES, X[1:], y[1:], w[1:]).log_evidence
    assert_allclose(Regression(SLOPES).fit(X, y).leave_one_out(X, y)[0], expected, atol=1e-6)


def test_leave_one_out_takes_one_copy_or_what_there_is(rng):
    (X, y), counts = correlated_columns(rng, 8), np.resize([0.4, 2], 8)
    model = Regression(replace(SLOPES, rest="reference"))
    found = model.fit(X, y, counts).leave_one_out(X, y, counts)
    for row in (0, 1):
        model.fit(X, y, np.maximum(counts - (np.arange(8) == row), 0))
        assert found[row] == pytest.approx(model.predictive(X).logpdf(y)[row], abs=1e-6)


def test_rows_that_contradict_the_prior_give_two_peaks(rng):
    X = rng.normal(size=(12, 3)) * [30, 1, 1]
    y = X @ [1.89, 0.3, 0.5] + rng.normal(size=12)
    model, dense = Regression(SLOPES).fit(X, y), Dense(SLOPES, X, y, np.ones(12))
    assert 0.05 < dense.weights[dense.v < 20].sum() < 0.95
    assert model.log_evidence_ == pytest.approx(dense.log_evidence, abs=1e-6)
    assert_allclose(model.coef_, dense.weights @ dense.means[:, 1:], rtol=1e-6)


@pytest.mark.parametrize(("n_rows", "sd"), [(5, 0.1), (5, 30), (40, 1e-9)])
def test_wide_tables_and_contradicted_priors_lose_no_digits(rng, n_rows, sd):
    X = rng.normal(size=(n_rows, 20))
    y, rest = X[:, 0], replace(REST, coef_covariance=1, variance_scale=1e-6)
    model = Regression(NormalCoefficients(coef_sd=sd, rest=rest)).fit(X, y)
    v = np.geomspace(1e-9, 1e5, 1000)
    spreads = sd**2 * X @ X.T + v[:, None, None] * (4.2 + np.eye(n_rows))
    logs = -(np.linalg.solve(spreads, y - 0.6) @ (y - 0.6)) / 2
    logs += stats.invgamma.logpdf(v, 3.1, scale=1e-6) + np.log(v * np.log(v[1] / v[0]))
    expected = special.logsumexp(logs - np.linalg.slogdet(2 * np.pi * spreads)[1] / 2)
    assert model.log_evidence_ == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(model.summary()["map"]).all()


def test_stated_priors_follow_their_columns_units(rng):
    (X, y), units = correlated_columns(rng, 12), np.array([1e-9, 1, 1e9])
    prior = NormalCoefficients(coef_sd=5, intercept_sd=3, rest="reference")
    scaled = Regression(prior).fit(X * units, y)
    plain = Regression(replace(prior, coef_sd=5 * units)).fit(X, y)
    assert_allclose(scaled.summary()[1:-1].T * units, plain.summary()[1:-1].T, rtol=1e-6)
    assert np.isnan(scaled.log_evidence_)


def test_flat_priors_are_refused_on_columns_that_only_rounding_tells_apart(rng):
    X, y = correlated_columns(rng, 25)
    X[:, 1] = 1.8 * X[:, 0] + 32
    prior = NormalCoefficients(coef_sd={"x2": 1}, rest="reference")
    with pytest.raises(ImproperPosteriorError, match="'x0', 'x1' are collinear"):
        Regression(prior).fit(X.astype(np.float32), y)
    Regression(replace(prior, coef_sd={"x1": 1})).fit(X.astype(np.float32), y)


def test_a_wide_prior_leaves_the_classical_intervals(rng):
    X, y = columns_and_labels(rng, 25)
    prior = NormalCoefficients(coef_sd={"soil=loam": 1e6}, rest="reference")
    wide, flat = Regression(prior).fit(X, y), Regression("reference").fit(X, y)
    assert_allclose(wide.summary(), flat.summary(), rtol=1e-3)
    assert_allclose(wide.predict_interval(X), flat.predict_interval(X), rtol=1e-7)
    default = Regression(replace(prior, rest="auto")).fit(X, y)
    assert_allclose(default.summary()["sd"][:-1], flat.summary()["sd"][:-1], rtol=0.01)


@pytest.mark.parametrize("origin", [0, 1e9])
def test_a_tight_prior_is_an_offset(rng, origin):
    X, y = correlated_columns(rng, 25)
    X, y = X + origin, y + origin
    prior = NormalCoefficients(coef_mean={"x2": 0.25}, coef_sd={"x2": 1e-8}, rest="reference")
    tight = Regression(prior).fit(X, y).summary().loc[["coef[x0]", "coef[x1]", "noise_variance"]]
    offset = Regression("reference").fit(X[:, :2], y - 0.25 * X[:, 2]).summary()[1:]
    assert_allclose(tight[["mean", "sd"]], offset[["mean", "sd"]], rtol=1e-5)


def test_a_stated_prior_stands_where_the_rows_are_silent(rng):
    X, y = correlated_columns(rng, 25)
    X[:, 1] = 0
    for rest in ("auto", "reference"):
        prior = NormalCoefficients(coef_mean=0.3, coef_sd={"x1": 0.02}, rest=rest)
        model = Regression(prior).fit(X, y)
        assert_allclose(model.summary().loc["coef[x1]", ["mean", "sd"]], [0.3, 0.02])
        assert "coef[x1] ~ Normal(0.3, sd 0.02)" in model.twin_pair().describe().formulas
    with pytest.raises(ImproperPosteriorError, match="'x1' is constant"):
        Regression(NormalCoefficients(coef_sd={"x0": 1}, rest="reference")).fit(X, y)
    with pytest.raises(ImproperPosteriorError, match="through every row"):
        Regression(prior).fit(X, X[:, 0])


def test_without_rows_the_posterior_is_the_prior(rng):
    before = both(WITH_INTERCEPT, rng, 8)[0].twin_pair().prior_distribution()
    assert_allclose(before.marginals.sd()[:4], [0.7, 0.15, (2.2 * 1.9 / 2.1) ** 0.5, 0.02], 1e-6)


def test_the_record_is_saved_and_may_wait_for_its_level(rng, tmp_path):
    X, y = columns_and_labels(rng, 25)
    prior = NormalCoefficients(coef_mean=pd.Series({"soil=sand": 1.0}), coef_sd=0.3)
    model, sand = Regression(prior).fit(X, y), X["soil"] == "sand"
    bt.save(model, tmp_path / "model.btwin")
    assert bt.load(tmp_path / "model.btwin").prior_ == model.prior_
    streamed = Regression(prior).partial_fit(X[~sand], y[~sand]).partial_fit(X[sand], y[sand])
    assert_allclose(streamed.summary(), model.summary(), rtol=1e-6)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"coef_sd": {"x3": 1}}, "unknown coefficient in NormalCoefficients: 'x3'"),
        ({"coef_sd": {"x0=low": 1}}, "a baseline has none"),
        ({"coef_sd": {"x0": 0}}, "coef_sd must be a positive"),
        ({"coef_sd": {}}, "coef_sd must be given"),
        ({"coef_sd": [1, 2]}, "coef_sd has 2 entries"),
        ({"coef_mean": {"x1": 1}}, "coef_mean has the labels 'x1'"),
        ({"intercept_mean": 3}, "intercept_sd must be given"),
        ({"rest": "flat"}, "rest must be"),
    ],
)
def test_a_bad_field_is_named(rng, fields, message):
    with pytest.raises(bt.InputError, match=message):
        Regression(NormalCoefficients(**{"coef_sd": {"x0": 1}} | fields)).fit(
            *correlated_columns(rng, 9)
        )
