"""Designs of many crossed and nested groups."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone

import bayestwin as bt
from bayestwin.closed_form.multilevel import integrand, lower, products
from bayestwin.extend import checks
from bayestwin.priors.multilevel import Multilevel, completed
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from tests.multilevel.published import REAL_STUDIES, real_study
from tests.multilevel.test_dense import Dense

Model = bt.BayesianMultilevelRegression


def pupils(n=420, n_pupils=130):
    """Return pupils in classes in schools, crossed with markers, tests and terms."""
    rng = np.random.default_rng(2)
    pupil = rng.permutation(np.resize([0, *range(n_pupils)], n))
    X = pd.DataFrame({"x": rng.normal(1.3, 0.8, n), "pupil": pupil, "class": pupil // 2})
    X["school"] = X["class"] // 2
    for name, count in (("marker", 32), ("test", 35), ("term", 3)):
        X[name] = rng.integers(0, count, n)
    effects = sum(rng.normal(size=n_pupils)[X[name]] for name in X.columns[1:])
    return X, rng.normal(2 + 0.7 * X["x"] + effects)


def unintegrated(model, X, y):
    """Return the integrand under the default prior, for tests that need no integral."""
    statistics = model.summarise(X, y, None, None)
    arrangement = Arrangement.of(statistics)
    prior = completed(Multilevel(), statistics, arrangement, correlated=True)[0]
    options = {"correlated": True, "automatic": True}
    return integrand.MultilevelIntegrand(prior, statistics, arrangement, **options)


@pytest.mark.parametrize(
    ("groups", "kept"),
    [
        ({"pupil": [], "class": [], "school": []}, True),
        ({"pupil": [], "school": ["x"], "term": []}, True),
        ({"pupil": ["x"], "marker": [], "test": []}, True),
        ({"pupil": ["x"], "marker": [], "test": []}, False),
        ({"pupil": [], "class": [], "school": [], "marker": ["x"], "term": []}, True),
        ({"pupil": [], "school": [], "marker": ["x"]}, False),
    ],
)
def test_the_field_is_that_of_one_dense_matrix(groups, kept, monkeypatch, rng):
    if not kept:
        monkeypatch.setattr(products, "_MOST_KEPT_PAIRS", 0)
    monkeypatch.setattr(integrand, "_COSTLY", np.inf)
    assert_dense_field(groups, *pupils(), rng)


def districts(n_markers, moving):
    """Return pupils whose three markers are of their own district, but for a share that move."""
    rng, n = np.random.default_rng(3), 9 * n_markers
    X = pd.DataFrame({"x": rng.normal(1.3, 0.8, n), "pupil": np.arange(n) // 3})
    X["class"], X["marker"] = X["pupil"] // 2, np.arange(n) // 36 * 4 + rng.integers(0, 4, n)
    X["marker"] = X["marker"].mask(rng.random(n) < moving, rng.integers(0, n_markers, n))
    effects = sum(rng.normal(size=n)[X[name]] for name in X.columns[1:])
    return X, rng.normal(2 + 0.7 * X["x"] + effects)


@pytest.mark.parametrize(
    ("groups", "n_markers", "moving", "is_sparse"),
    [
        ({"pupil": [], "marker": []}, 420, 0.02, True),
        ({"pupil": [], "class": [], "marker": ["x"]}, 220, 0.02, True),
        ({"pupil": [], "marker": []}, 420, 1, False),
    ],
)
def test_many_crossed_effects_are_factored_as_suits_them(
    groups, n_markers, moving, is_sparse, monkeypatch, rng
):
    monkeypatch.setattr(integrand, "_COSTLY", np.inf)
    monkeypatch.setattr(lower, "_SPARSE_SHARE", 0.05)
    field = assert_dense_field(groups, *districts(n_markers, moving), rng)
    assert (field.exact.patterns[-1] is not None) == is_sparse


def test_a_sparse_factor_is_nan_where_there_is_none():
    good = np.diag([4.0, 9, 1]) + np.eye(3)[::-1]
    matrices = np.array([good, good * np.nan, -good, np.ones((3, 3))])[:, None]
    pattern = lower.Pattern(sparse.csc_array(np.ones((3, 3))), 0)
    found = lower.SparseLower(matrices, pattern)
    assert_allclose(found.log_volume, [np.log(np.linalg.det(good)) / 2, np.nan, np.nan, np.nan])
    solved = found.solve(found.solve(np.ones((4, 1, 3, 1))), transposed=True)[:, 0, :, 0]
    assert_allclose(good @ solved[0], 1)
    assert np.isnan(solved[1:]).all()


def assert_dense_field(groups, X, y, rng):
    X, model = X[["x", *groups]], Model(groups)
    ours = unintegrated(model, X, y)
    prior = ours.hyperparameters.prior
    dense, own, field = (
        Dense(model, X, y, prior=prior, names=["x"]),
        ours.hyperparameters,
        ours.field,
    )
    logs = rng.normal(0, 0.7, (3, own.size))
    given, (log_joint, means, variances) = own.covariances(logs), dense.conditional(logs)
    assert_allclose(field.log_marginal(given) + own.log_prior(logs, jacobian=True), log_joint)
    assert_allclose(field.draw(given, None, prior=True), means[:, ours.latent], atol=1e-8)

    _, _, noise, _, root = dense.given(logs[:1])
    precision = np.linalg.inv(root[0] @ root[0].T) + dense.design.T @ dense.design / noise**2
    covariance, mean = np.linalg.inv(precision), means[0, ours.latent]
    size = len(mean)
    weights = np.vstack([np.eye(size), rng.normal(size=(9, size)) * (rng.random((9, size)) < 0.05)])
    found = field.moments(field.sums(sparse.csr_array(weights)), given)
    assert_allclose(found[1][:, 0, :size], variances[:, ours.latent])
    assert_allclose(found[0][0], weights @ mean, atol=1e-8)
    assert_allclose(found[1][0, 0], np.vecdot(weights @ covariance, weights))

    draws = field.draw(repeated := given[np.zeros(40, int)], rng, prior=True)
    scores, log_density = field.scores(repeated, draws)
    normal = stats.multivariate_normal(mean, covariance)
    assert_allclose(log_density - field.log_marginal(given[:1]), normal.logpdf(draws))
    assert stats.kstest(scores.ravel(), "norm").pvalue > 1e-4
    return field


def test_an_interpolated_fit_is_the_exact_one(monkeypatch):
    X, y = pupils(1500, 300)
    X, model = X[["x", "pupil", "marker"]], Model(["pupil", "marker"])
    monkeypatch.setattr(integrand, "_COSTLY", np.inf)
    exact = clone(model).fit(X, y)
    monkeypatch.setattr(integrand, "_COSTLY", 0)
    posterior = model.fit(X, y).posterior_
    assert posterior.integrand.field.interpolation
    ours, theirs = model.summary(), exact.summary()
    assert (ours - theirs).abs().div(theirs["sd"], axis=0).max(axis=None) < 1e-3
    assert model.log_evidence_ == pytest.approx(exact.log_evidence_, abs=1e-3)
    assert_allclose(model.predict_interval(X[:9]), exact.predict_interval(X[:9]), atol=1e-3)
    scores = exact.posterior_.normal_scores(posterior.sample(200, 1))
    assert stats.kstest(scores.ravel(), "norm").pvalue > 1e-4


def test_nested_groups_have_no_limit():
    rng, n = np.random.default_rng(0), 56_000
    X = pd.DataFrame({"pupil": np.arange(n) // 2, "class": np.arange(n) // 8})
    y = rng.normal(rng.normal(0, 2, n)[X["pupil"]] + rng.normal(0, 3, n)[X["class"]])
    found = Model(["class", "pupil"]).fit(X, y).twin_pair().mle().point[1:4]
    # In a balanced layout, the analysis of variance gives the MLE.
    pupil, outer = y.reshape(-1, 2).mean(1), y.reshape(-1, 8).mean(1)
    noise, inner = (
        y.reshape(-1, 2).var(1, ddof=1).mean(),
        pupil.reshape(-1, 4).var(1, ddof=1).mean(),
    )
    expected = noise, (outer.var() - inner / 4) ** 0.5, (inner - noise / 2) ** 0.5
    assert_allclose(found, expected, rtol=1e-5)


def test_crossed_groups_merge_stream_and_are_saved(tmp_path):
    X, y = pupils()
    X, model = X[["x", "pupil", "marker"]], Model(["pupil", "marker"])
    whole, lazy = clone(model).fit(X, y), dd.from_pandas(X.assign(y=y), npartitions=3)
    checks.assert_same_fit(clone(model).fit(lazy[list(X)], lazy["y"]), whole)
    bt.save(model.partial_fit(X[:300], y[:300]), tmp_path / "half.btwin")
    checks.assert_same_fit(bt.load(tmp_path / "half.btwin").partial_fit(X[300:], y[300:]), whole)


@pytest.mark.parametrize("size", [(420, 130), (6000, 600)])
def test_an_exact_fit_by_crossed_groups_is_noticed(size):
    X = pupils(*size)[0][["pupil", "marker"]]
    y = np.sin(X["pupil"]) + np.cos(X["marker"])
    model = Model(["pupil", "marker"]).fit(X, y)
    assert any("The fit is exact" in note and "1e-3" in note for note in model.notes_)
    assert model.fit_quality().loc["noise_sd", "mean"] == pytest.approx(1e-3 * y.std(), rel=0.1)
    assert_allclose(model.predict(X), y, atol=1e-4)


def test_noise_that_rounding_swamps_is_refused_with_advice_that_works(rng):
    X = pupils()[0][["pupil", "marker"]]
    y = rng.normal(np.sin(X["pupil"]) + np.cos(X["marker"]), 1e-8)
    with pytest.raises(bt.InputError, match="noise sd is under 1e-4 of the target's"):
        Model(["pupil", "marker"]).fit(X, y)
    prior = Multilevel(noise_sd=bt.priors.InverseGammaVariance(shape=3, scale=1e-4))
    assert_allclose(Model(["pupil", "marker"], prior=prior).fit(X, y).predict(X), y, atol=1e-4)


@pytest.mark.parametrize("name", REAL_STUDIES)
def test_real_studies_have_the_mle_of_lme4(data, name):
    arguments, X, y = real_study(data, name)
    lme4 = json.loads((data / "mixed/answers.json").read_text("utf-8"))[name]["ml"]["ml"]
    model = unintegrated(Model(**arguments), X, y)
    mle = model.layout.unflatten(model.mle.point)
    assert_allclose([mle["intercept"], *mle["coef"]], [*lme4["coef"].values()], rtol=1e-5)
    assert_allclose(mle["noise_variance"], lme4["residual_sd"] ** 2, rtol=1e-5)
    assert_allclose(mle["group_sd"], [*lme4["sd"].values()], rtol=1e-4)
    correlations = [*lme4.get("correlation", {}).values()]
    assert_allclose(np.sort(mle.get("group_correlation", [])), np.sort(correlations), atol=1e-4)
    assert bool(model.mle.notes) == lme4["singular"]
    assert_allclose(model.log_likelihood(model.mle.point), lme4["log_likelihood"], atol=1e-3)


def test_the_twins_agree_on_pixel(data):
    arguments, X, y = real_study(data, "pixel")
    result = bt.compare(Model(**arguments), X, y, draws=2000, seed=1)
    assert result.estimator.posterior_.error < 0.05
    # This tail is where the dogs' own heights hardly differ, and their sides make up for it.
    tail = result.draws["posterior"]["group_correlation"] < -0.98
    assert float(tail.mean()) > 0.01
    assert result.verdict == "pass", result.reasons
