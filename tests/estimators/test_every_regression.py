"""What all the regressions offer alike."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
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
    assert_allclose(model.fit_quality()["mean"], plain.fit_quality()["mean"] * [4, 1], rtol=0.02)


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
