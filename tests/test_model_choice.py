import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import linalg, stats

import bayestwin as bt
from bayestwin.priors import NormalCoefficients, RegressionNormalInverseGamma
from tests.closed_form.test_regression import KNOWN, with_ones
from tests.families import columns_and_labels, correlated_columns

Regression = bt.BayesianLinearRegression


def refitted(model, X, y):
    """Return each row's log density under a fit without it."""
    others = (np.arange(len(y)) != row for row in range(len(y)))
    return np.array([model.fit(X, y, kept).predictive(X).logpdf(y)[~kept][0] for kept in others])


@pytest.mark.parametrize("kind", [pd.DataFrame, dict])
def test_the_table_is_that_of_refitting_without_each_row(rng, kind):
    X, y = correlated_columns(rng, 14)
    X = pd.DataFrame(X, columns=list("abc"))
    chosen = {"none": [], "two": ["c", "a"], "all": list("abc")}
    models = {name: Regression("reference").fit(X[each], y) for name, each in chosen.items()}
    table = bt.compare_models(models, kind(X), y)
    rows = pd.DataFrame({n: refitted(Regression("reference"), X[c], y) for n, c in chosen.items()})
    rows = rows[rows.sum().sort_values(ascending=False).index]
    gaps = rows.sub(rows.iloc[:, 0], axis=0)
    assert list(table.index) == list(rows)
    assert_allclose(table[["elpd", "difference"]].T, [rows.sum(), gaps.sum()])
    assert_allclose(
        table[["se", "difference_se"]].T / 14**0.5, [rows.std(ddof=1), gaps.std(ddof=1)]
    )
    assert table["log_bayes_factor"].isna().all()


def test_counted_rows_give_the_table_of_their_copies(rng):
    (X, y), counts = columns_and_labels(rng, 12), np.resize([2, 1, 0, 3], 12)
    copies = np.repeat(np.arange(12), counts)

    def table(X, y, weights):
        models = {str(n): Regression().fit(X.iloc[:, :n], y, weights) for n in (1, 2)}
        return bt.compare_models(models, X, y, weights)

    assert_frame_equal(table(X, y, counts), table(X.iloc[copies], y[copies], None))


def test_whether_to_weight_can_be_the_choice(rng):
    X, w = rng.normal(size=(60, 1)), rng.lognormal(0, 2, 60)
    y = X[:, 0] + rng.normal(size=60) / w**0.5
    models = {"plain": Regression().fit(X, y), "bent": (Regression().fit(X**2, y), X**2)}
    models["weighted"] = Regression().fit(X, y, precision_weight=w)
    best, second, _ = bt.compare_models(models, X, y, precision_weight=w).itertuples()
    assert best.Index == "weighted"
    assert second.difference < -2 * second.difference_se
    with pytest.raises(bt.InputError, match=r"model 'weighted'.*rows and weights that were fitted"):
        bt.compare_models(models, X, y)
    with pytest.raises(TypeError, match="'trials'"):
        bt.compare_models(models, X, y, trials=w)


def test_bayes_factors_give_the_published_zellner_siow_value(data):
    rows = pd.read_csv(data / "model_choice" / "attitude.csv")
    answers = json.loads((data / "model_choice" / "answers.json").read_text())["attitude"]
    centred = linalg.helmert(30) @ rows  # which integrates out a flat intercept
    X, y = centred[["complaints", "learning"]].to_numpy(), centred["rating"]

    def fit(g):
        prior = RegressionNormalInverseGamma(
            coef_covariance=g * np.linalg.inv(X.T @ X), variance_shape=1e-9, variance_scale=1e-9
        )
        return Regression(prior, fit_intercept=False).fit(X, y)

    g = np.geomspace(0.1, 1e9, 40)
    models = {str(each): fit(each) for each in g}
    found = bt.compare_models(models | {"null": fit(1e-20)}, X, y)["log_bayes_factor"]
    factors = np.exp(found[list(models)] - found["null"])
    mixed = np.trapezoid(factors * stats.invgamma.pdf(g, 0.5, scale=30 / 16) * g, np.log(g))
    printed = answers["bayes_factor"]["complaints + learning"]["printed"]
    assert mixed == pytest.approx(float(printed), rel=1e-5)


def test_a_prior_from_the_rows_gets_no_bayes_factor(rng):
    X, y = correlated_columns(rng, 14)
    wide = RegressionNormalInverseGamma(
        coef_covariance=9, intercept_variance=9, variance_shape=2, variance_scale=3
    )
    priors = {"known": KNOWN, "wide": wide, "auto": "auto", "part": NormalCoefficients(coef_sd=1)}
    table = bt.compare_models({n: Regression(p).fit(X, y) for n, p in priors.items()}, X, y)
    assert set(table["log_bayes_factor"].dropna().index) == {"known", "wide"}
    assert "no Bayes factor for 'auto', 'part'" in table.attrs["notes"][-1]


def test_scores_that_cannot_be_compared_are_refused(rng):
    X, y = columns_and_labels(rng, 20)
    plain, holed, high = Regression().fit(X[["sun"]], y), X.assign(rain=X["rain"].shift()), y > 7
    classifiers = (
        kind().fit(X[["sun"]], high) for kind in (bt.BayesianLogisticRegression, bt.NaiveBayes)
    )
    for other, rows, target, message in [
        (Regression().fit(X, np.log(y)), X, y, "model 'other'.*that were fitted"),
        (Regression(missing="drop").fit(holed, y), holed, y, "'other' left out rows"),
        (next(classifiers), X, high, "probabilities and a regression gives densities"),
        (next(classifiers), X, high, "NaiveBayes has no leave_one_out"),
    ]:
        plain.fit(X[["sun"]], target)
        with pytest.raises(bt.InputError, match=message):
            bt.compare_models({"plain": plain, "other": other}, rows, target)
    with pytest.raises(bt.InputError, match="by name"):
        bt.compare_models([plain], X, y)


def test_fit_quality_is_that_of_draws_on_the_rows(rng):
    X, y = correlated_columns(rng, 15)
    model = Regression("reference").fit(X, y)
    points = model.posterior_.sample(500, rng)
    table = model.fit_quality(0.8, draws=points)
    explained = np.var(with_ones(X) @ points[:, :-1].T, axis=0, ddof=1)
    shares = explained / (explained + points[:, -1])
    expected = [shares.mean(), shares.std(), *np.quantile(shares, [0.1, 0.9])]
    assert_allclose(table.loc["r_squared"], expected)
    variance = stats.invgamma(11 / 2, scale=np.linalg.lstsq(with_ones(X), y)[1][0] / 2)
    mean = variance.expect(np.sqrt)
    expected = [mean, (variance.mean() - mean**2) ** 0.5, *np.sqrt(variance.interval(0.8))]
    assert_allclose(table.loc["noise_sd"], expected, rtol=1e-6)


def test_a_prior_as_precise_as_the_rows_moves_the_estimate_half_way():
    prior = bt.priors.RegressionKnownVariance(coef_mean=1, coef_covariance=0.5, noise_variance=5)
    model = Regression(prior, fit_intercept=False).fit([[1], [3]], [5, 15])
    assert_allclose(model.prior_influence().loc["coef[x0]"], [5, 3, -2, -4])


def test_the_standard_error_has_arvizs_divisor():
    X, y = np.c_[1:7], [2.1, 3.9, 6.2, 7.8, 10.1, 12.2]
    table = bt.compare_models({"line": Regression().fit(X, y)}, X, y)
    assert table.loc["line", "se"] == pytest.approx(0.674, abs=1e-3)
