"""What all the regressions offer alike."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import cross_val_score

import bayestwin as bt
from bayestwin.interface.presentable import MeasuresFit
from tests.families import columns_and_labels

KINDS = {
    "linear": bt.BayesianLinearRegression,
    "lasso": bt.BayesianLasso,
    "robust": bt.BayesianRobustRegression,
    "multilevel": partial(bt.BayesianMultilevelRegression, "farm"),
    "logistic": bt.BayesianLogisticRegression,
}
OF_NUMBERS = [name for name in KINDS if name != "logistic"]


def rows(name):
    X, y = columns_and_labels(np.random.default_rng(3), 40)
    if name == "multilevel":
        X["farm"] = np.resize(list("abcde"), 40)
    return X, y > np.median(y) if name == "logistic" else y


@pytest.fixture(scope="module")
def fits():
    return {name: kind().fit(*rows(name)) for name, kind in KINDS.items()}


@pytest.mark.parametrize("name", KINDS)
def test_a_tight_prior_in_natural_units_prevails(name):
    prior = bt.priors.NormalCoefficients(coef_mean={"rain": 0.3}, coef_sd={"rain": 0.002})
    model = KINDS[name](prior=prior).fit(*rows(name))
    assert_allclose(model.summary().loc["coef[rain]", ["mean", "sd"]], [0.3, 0.002], rtol=0.02)
    assert abs(model.prior_influence().loc["coef[rain]", "shift_in_sds"]) > 50


@pytest.mark.parametrize("name", KINDS)
def test_a_contrast_is_that_of_the_posteriors_draws(fits, name):
    found = fits[name].contrast({"coef[soil=loam]": 1, "coef[soil=sand]": -1})
    points = fits[name].posterior_.sample(20_000, 1)
    loam, sand = (
        points[:, fits[name].posterior_.layout.labels.index(f"coef[soil={level}]")]
        for level in ("loam", "sand")
    )
    for share in (0.1, 0.5, 0.9):
        assert np.mean(loam - sand < found.quantile(share)) == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_equal_precision_weights_change_only_the_noise_sd(fits, name):
    (X, y), plain = rows(name), fits[name]
    model = KINDS[name]().fit(X, y, precision_weight=16)
    ends = model.predict_interval(X[:3], precision_weight=16)
    assert_allclose(ends, plain.predict_interval(X[:3]), atol=0.03)
    scores = model.leave_one_out(X, y, precision_weight=16), plain.leave_one_out(X, y)
    assert_allclose(*scores, atol=0.1)
    assert isinstance(model, MeasuresFit)
    quality, expected = model.fit_quality()["mean"], plain.fit_quality()["mean"]
    assert_allclose(quality, expected * np.where(expected.index == "noise_sd", 4, 1), rtol=0.02)


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_a_saved_fit_asks_for_the_precision_weights_of_new_rows(name, tmp_path):
    X, y = rows(name)
    bt.save(KINDS[name]().fit(X, y, precision_weight=1e-4), tmp_path / "fit.btwin")
    with pytest.warns(bt.BayestwinWarning, match="give precision_weight"):
        bt.load(tmp_path / "fit.btwin").predict_interval(X)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_row_left_out_of_a_lasso_leaves_its_noise_estimate_too(rng, weighted):
    X = rng.normal(size=(14, 2))
    y, w = rng.normal(X @ [2, 0.3]), rng.uniform(0.5, 2, 14) if weighted else np.ones(14)
    prior = bt.priors.Laplace(coef_scale=1.5, variance_shape=1.3, variance_scale=0.9)
    lasso = partial(bt.BayesianLasso, prior, fit_intercept=False)
    expected = []
    for row, rest in enumerate(~np.eye(14, dtype=bool)):
        refit = lasso().fit(X[rest], y[rest], precision_weight=w[rest])
        points = refit.posterior_.sample(20_000, rng)
        heights, variances = points[:, :2] @ X[row], points[:, 2]
        expected += [stats.norm.pdf(y[row], heights, (variances / w[row]) ** 0.5).mean()]
    found = lasso().fit(X, y, precision_weight=w).leave_one_out(X, y, precision_weight=w)
    assert_allclose(found, np.log(expected), atol=0.05)


def test_accuracy_over_trials_is_that_over_their_rows(rng):
    x, trials = rng.normal(size=(12, 1)), rng.integers(1, 9, 12)
    wins = rng.binomial(trials, special.expit(2 * x[:, 0]))
    model = bt.BayesianLogisticRegression().fit(x, wins, trials=trials)
    each = np.concatenate([np.arange(n) < k for k, n in zip(wins, trials, strict=True)])
    expected = np.mean(model.predict(np.repeat(x, trials, axis=0)) == each)
    assert model.score(x, wins, trials=trials) == pytest.approx(expected)


def test_one_table_holds_every_regression_of_numbers(fits):
    X, y = rows("multilevel")
    models = {name: fits[name] for name in OF_NUMBERS} | {"level": KINDS["linear"]().fit(X[[]], y)}
    table = bt.compare_models(models, X, y)
    assert table.index[-1] == "level"
    assert_allclose(table["elpd"][:-1], fits["linear"].leave_one_out(*rows("linear")).sum(), atol=2)
    assert table["log_bayes_factor"].isna().all()


def test_one_table_holds_logistic_regressions(fits):
    X, y = rows("logistic")
    level = KINDS["logistic"]().fit(X[[]], y)
    table = bt.compare_models({"level": level, "full": fits["logistic"]}, X, y)
    assert table.loc["level", "elpd"] == pytest.approx(40 * np.log(19 / 39), abs=0.15)


@pytest.mark.parametrize("name", KINDS)
def test_the_pymc_model_has_data_and_a_mean_along_rows(fits, name):
    X, y = rows(name)
    model, fit = fits[name].pymc_model(X, y), fits[name]
    assert [model.named_vars_to_dims[each][0] for each in ("X", "mu", "y")] == ["row"] * 3
    assert_allclose(model["X"].get_value(), fit.design_matrix(X))


@pytest.mark.parametrize("name", KINDS)
def test_pymc_predicts_new_rows_from_its_own_draws(name):
    import pymc as pm

    (X, y), fit = rows(name), KINDS[name]().fit(*rows(name))
    draws, new = fit.sample(draws=500, seed=1), X[:-6:-1]
    fitted = list(fit.posterior_.layout.slices)
    with fit.pymc_model(X, y):
        pm.set_data(fit.pymc_data(new))
        found = pm.sample_posterior_predictive(
            draws, var_names=["mu", "y"], freeze_vars=fitted, random_seed=1, progressbar=False
        )["posterior_predictive"]
    assert found["y"].sizes["row"] == 5
    median = found["mu"].median(["chain", "draw"])
    if name == "logistic":
        ends = special.logit(fit.predict_proba_interval(new, 0.2)[:, 1])
    else:
        ends = fit.predict_interval(new, 0.2, noise=False)
    assert ((ends[:, 0] < median) & (median < ends[:, 1])).all()


@pytest.mark.parametrize("name", KINDS)
def test_an_unseen_level_can_be_cross_validated(name):
    X, y = rows(name)
    X.loc[0, "soil"] = "peat"
    with pytest.warns(bt.BayestwinWarning, match="'peat'"):
        scores = cross_val_score(KINDS[name](unseen="average"), X, y, cv=2, error_score="raise")
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("name", KINDS)
def test_a_formula_gets_a_pointer_to_bambi(name):
    with pytest.raises(bt.InputError, match=r"formula.*bambi.*twin"):
        KINDS[name]().fit("y ~ rain", rows(name)[0])


@pytest.mark.parametrize("name", KINDS)
def test_selectors_are_refused_where_coefficients_are_not_columns(fits, name):
    X, y = rows(name)
    with pytest.raises(bt.InputError, match="design_matrix"):
        SelectFromModel(fits[name], prefit=True).get_support()
    with pytest.raises(bt.InputError, match="design_matrix"):
        RFE(KINDS[name]()).fit(X, y)


def test_selectors_work_on_the_design_matrix(fits):
    (X, y), model = rows("linear"), fits["linear"]
    terms = model.design_matrix(X)
    kept = RFE(model, n_features_to_select=3).fit(terms, y).get_feature_names_out()
    assert set(terms) - set(kept) == {model.coef_names_[abs(model.coef_).argmin()]}
