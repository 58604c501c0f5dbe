"""Contrasts, log likelihoods, rankings, indicators and plots of a twin."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt

RNG = np.random.default_rng(5)
X = RNG.normal(size=(12, 3)) @ [[1, 0.6, 0], [0, 1, -0.4], [0, 0, 2]]
Y = X @ [0.8, -0.5, 0] + RNG.normal(0, 0.7, 12)


def regression(X=X, y=Y):
    """Return a conjugate model, whose y is a multivariate Student's t."""
    with pm.Model(coords={"row": [f"r{at}" for at in range(len(y))]}) as model:
        sd = pm.math.sqrt(pm.InverseGamma("variance", 3, 2))
        pm.Normal(
            "y", X @ pm.Normal("beta", 0, 1.5 * sd, shape=X.shape[1]), sd, observed=y, dims="row"
        )
    return model


def evidence(X, y):
    shape = 2 / 3 * (np.eye(len(y)) + 1.5**2 * X @ X.T)
    return stats.multivariate_t(shape=shape, df=6).logpdf(y)


@pytest.fixture(scope="module")
def full():
    return bt.twin(regression())


def test_a_contrast_of_gaussian_variables_needs_no_draws(full):
    covariance = np.linalg.inv(X.T @ X + np.eye(3) / 1.5**2)
    mean, weights = covariance @ X.T @ Y, np.array([0, 1, -2])
    variance = (4 + Y @ (Y - X @ mean)) / 18 * weights @ covariance @ weights
    exact = stats.t(18, weights @ mean, np.sqrt(variance))
    found = full.contrast({"beta[1]": 1, "beta[2]": -2})
    assert found.method == "quadrature"
    assert_allclose(found.interval(), exact.interval(0.95), atol=full.error * exact.std())
    assert found.probability_above(0) == pytest.approx(exact.sf(0), abs=1e-6)


def test_a_contrast_of_other_variables_states_its_error(full):
    found, means = full.contrast({"beta[0]": 1, "variance": -1}), full.summary()["mean"]
    assert abs(found.mean() - means["beta[0]"] + means["variance"]) < 3 * found.error * found.sd()
    with pytest.raises(bt.InputError, match="beta"):
        full.contrast({"beta[3]": 1})


def test_the_log_likelihood_is_pymcs(full):
    draws = full.sample(500, 2, seed=1, log_likelihood=True)
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    plain = full.sample(500, 2, seed=1)
    theirs = pm.compute_log_likelihood(plain, model=regression(), **options)["log_likelihood"]
    assert draws["log_likelihood"]["y"].coords.equals(theirs["y"].coords)
    assert_allclose(draws["log_likelihood"]["y"], theirs["y"])


def left_out(X, y):
    """Return each row's exact log density given the others."""
    rest = [np.delete(np.arange(len(y)), row) for row in range(len(y))]
    return np.array([evidence(X, y) - evidence(X[rows], y[rows]) for rows in rest])


def test_twins_are_ranked_by_their_exact_scores_and_evidence(full):
    designs = {"full": X, "first": X[:, :1]}
    table = bt.compare_models({"full": full, "first": bt.twin(regression(X[:, :1]))})
    assert_allclose(table["elpd"], [left_out(designs[n], Y).sum() for n in table.index], atol=0.2)
    logs = np.array([evidence(designs[name], Y) for name in table.index])
    assert_allclose(table["log_bayes_factor"], logs - logs.max(), atol=1e-5)


def test_an_influential_row_is_left_out_by_integrating_again():
    design, y = X.copy(), Y.copy()
    design[4, 2], y[4] = 60, 40
    scores = bt.twin(regression(design, y)).leave_one_out()
    assert "integrated again" in scores.attrs["notes"][0]
    assert scores[4] == pytest.approx(left_out(design, y)[4], abs=1e-4)


def test_a_flat_prior_has_a_score_and_no_bayes_factor(full):
    with pm.Model() as model:
        pm.Normal("other name", pm.Flat("mean"), 1.5, observed=Y)
    table = bt.compare_models({"full": full, "flat": bt.twin(model)})
    exact = stats.norm((Y.sum() - Y) / 11, 1.5 * np.sqrt(12 / 11)).logpdf(Y).sum()
    assert table.loc["flat", "elpd"] == pytest.approx(exact, abs=0.05)
    assert table["log_bayes_factor"].isna().all()


def test_scores_that_are_not_alike_are_not_compared(full):
    def of(likelihood, values):
        with pm.Model() as model:
            likelihood("y", pm.Gamma("mean", 3, 1), observed=values)
        return bt.twin(model)

    counts, line = of(pm.Poisson, [1, 4]), bt.BayesianLinearRegression().fit(X, Y)
    for arguments, cause in [
        ([{"a": full, "b": counts}], "different values"),
        ([{"a": of(pm.Normal, [1, 4]), "b": counts}], "probabilities"),
        ([{"a": full, "b": regression()}], "bayestwin.twin"),
        ([{"a": full, "b": line}, X, Y], "either"),
        ([{"a": full}, X, Y], "take no 'X', 'y'"),
    ]:
        with pytest.raises(bt.InputError, match=cause):
            bt.compare_models(*arguments)


@pytest.fixture(scope="module")
def trial():
    with pm.Model() as model:
        a, b = pm.Beta("a", 1, 1), pm.Beta("b", 1, 1)
        pm.Binomial("sales", [40, 50], pm.math.stack([a, b]), observed=[9, 17])
        pm.Deterministic("B beats A", b > a)
        pm.Deterministic("above", pm.math.switch(b > np.array([0.3, 0.45, 0.99]), 1.0, 0.0))
        pm.Deterministic("regret", pm.math.switch(b > a, 0, a - b))
    return model


@pytest.mark.parametrize("tolerance", [None, 0.003])
def test_an_indicator_is_summarised_as_a_probability(trial, tolerance, tmp_path):
    twin, a, b = bt.twin(trial, tolerance=tolerance), stats.beta(10, 32), stats.beta(18, 34)
    exact = np.array([b.expect(a.cdf), *b.sf([0.3, 0.45, 0.99])])
    table = twin.summary()
    assert list(table.index) == ["a", "b", "B beats A", "above[0]", "above[1]", "above[2]"]
    assert (abs(table["mean"][2:] - exact) <= twin.error * np.sqrt(exact * (1 - exact))).all()
    assert twin.error <= (tolerance or 0.01)
    assert table.loc["B beats A", ["map", "lower", "upper"]].tolist() == [1, 0, 1]
    assert table.attrs["notes"][0].startswith("Only the draws hold 'regret':")
    assert twin.marginal("B beats A").pdf(1) == table.loc["B beats A", "mean"]
    bt.save(twin, tmp_path / "trial.btwin")
    loaded = bt.load(tmp_path / "trial.btwin")
    assert loaded.summary()[2:].equals(table[2:])
    assert loaded.error == twin.error
    assert bt.plots.pairs(loaded).axes[0].collections


def test_a_tolerance_that_draws_cannot_reach_is_refused(trial):
    with pytest.raises(bt.InputError, match=r"'B beats A'.*tolerance"):
        bt.twin(trial, tolerance=2e-4)


def test_a_twin_is_plotted_without_a_chain(full):
    table = full.summary()
    (axes,) = bt.plots.intervals(full, parameters="beta").axes
    ends = [segment[:, 0] for segment in axes.collections[0].get_segments()]
    assert_allclose(ends, table.filter(like="beta", axis=0)[["lower", "upper"]])
    (axes,) = bt.plots.densities(full, parameters="beta[0]").axes
    at, heights = axes.lines[0].get_data()
    assert_allclose(heights, full.marginal("beta[0]").pdf(at))
    assert len(bt.plots.pairs(full).axes) == 6
    assert bt.plots.predictive(full).axes[0].get_title(loc="left") == "y"
    with pytest.raises(bt.InputError, match="result of compare"):
        bt.plots.trace(full)


def test_a_model_without_a_twin_is_still_sampled():
    with pm.Model() as model:
        count = pm.Poisson("count", 6)
        pm.Deterministic("twice", 2 * pm.Normal("shift"))
        pm.Normal("y", count + model["shift"], 6, observed=6 + 6 * Y)
    result = bt.compare(model, seed=1, chains=2, draws=300, tune=200)
    assert result.verdict == "inconclusive"
    assert "There is no twin" in result.reasons[0]
    assert "'count'" in result.reasons[0]
    assert "Too few effective draws" in " ".join(result.reasons)
    assert list(result.table.index) == ["count", "shift", "twice"]
    assert result.table.loc["count", "sampled_mean"] == result.draws["posterior"]["count"].mean()
    assert result.predictive_check.variables
    for text in (repr(result), result.to_html(figures="brief")):
        assert "This model has no twin" in text
    assert '"verdict": "inconclusive"' in result.to_json()


def test_a_model_that_cannot_be_sampled_either_is_refused():
    with pm.Model() as model:
        pm.Exponential("y", pm.HalfNormal("rate"), observed=-1.0)
    with pytest.raises(bt.InputError, match="zero or undefined"):
        bt.compare(model, seed=1, sampler="pymc")
