import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import sparse
from statsmodels import datasets

import bayestwin as bt
from bayestwin.comparison.predictive import check_predictions
from bayestwin.comparison.rows import Rows
from bayestwin.errors import Model, Option
from tests.prepared import prepare


def check(model, X, y=None, weights=None, seed=0):
    return check_predictions(model.fit(X, y, weights), Rows(X, y, weights), np.empty(0), seed)


def test_newcombs_outlier_shows_though_the_audit_passes(data):
    times = pd.read_csv(data / "textbook" / "newcomb.csv").iloc[:, -1]
    result = prepare(bt.BayesianGaussian().fit(times), times)
    assert result.verdict == "pass"
    outlier = f"the value -44 (at position {times.argmin()}) is an outlier"
    for text in (str(result), result.to_markdown(), result._repr_html_(), result.to_json()):
        assert outlier in " ".join(text.split())
    with pytest.warns(bt.BayestwinWarning, match="-44"):
        figure = bt.plots.predictive(result)
    assert figure.axes[0].get_xlim()[0] < -44


def test_right_models_are_seldom_accused(rng):
    """At the stated rate of under 1%, two warnings in twelve would have a chance under 1%."""
    accused = 0
    for seed in range(12):
        X = rng.normal(size=(25, 1 + seed))
        y = X.sum(axis=1) + rng.normal(size=25)
        accused += bool(check(bt.BayesianLinearRegression(), X, y, seed=seed).warnings)
    assert accused <= 1


@pytest.mark.parametrize(
    ("target", "words", "remedy"),
    [
        (lambda x, noise: x + x**2 + noise, "bend", "Add a square"),
        (lambda x, noise: 3 * x + np.exp(0.6 * x) * noise, "noise grows", "precision_weight"),
        (lambda x, noise: x + np.sign(noise), "two clusters", "tells the clusters apart"),
        (lambda x, noise: x + np.exp(noise), "skewed upwards", "logarithm"),
        (lambda x, noise: x + noise**3, "tails are heavier", "BayesianRobustRegression"),
    ],
)
def test_a_wrong_regression_is_named_with_its_remedy(rng, target, words, remedy):
    x, noise = rng.normal(size=(2, 200))
    (warning,) = check(bt.BayesianLinearRegression(), x[:, None], target(x, noise)).warnings
    assert words in warning
    assert remedy in warning


def test_advice_does_not_name_what_the_fit_has_or_cannot_take(rng):
    def advice(model, X, y=None, **per_row):
        rows = Rows(X, y, per_row=per_row)
        return check_predictions(model.fit(X, y, **per_row), rows, np.empty(0)).warnings[0]

    studies, effects = pd.DataFrame({"study": range(30)}), np.append(rng.normal(0, 0.1, 29), 5)
    meta = bt.BayesianMultilevelRegression("study")
    said = advice(meta, studies, effects, standard_error=np.full(30, 0.1))
    assert "Student-t" in said
    assert "precision_weight" not in said
    assert "BayesianRobustRegression" not in said
    said = advice(bt.BayesianPoisson(), rng.negative_binomial(1, 0.1, 80), exposure=np.full(80, 2))
    assert "negative binomial" in said
    assert "exposure" not in said


def test_a_series_is_said_to_be_dependent():
    rows = datasets.macrodata.load_pandas().data
    (warning,) = check(bt.BayesianLinearRegression(), rows[["infl"]], rows["unemp"]).warnings
    assert warning.startswith("In 'unemp', the rows are not independent")
    correlation = float(warning.split("serial correlation of ")[1][:4])
    assert correlation == pytest.approx(1 - 0.06 / 2, abs=0.03)  # from Durbin and Watson's d


@pytest.mark.parametrize(
    ("arrange", "words"),
    [
        (lambda rows: rows, "serial correlation"),
        (lambda rows: rows.set_index(["firm", "year"]).sample(frac=1, random_state=0), "'firm'"),
    ],
)
def test_a_panel_is_sent_to_the_multilevel_model(arrange, words):
    logs = np.log(arrange(datasets.grunfeld.load_pandas().data)[["value", "capital", "invest"]])
    (warning,) = check(bt.BayesianLinearRegression(), logs.iloc[:, :2], logs["invest"]).warnings
    assert words in warning.split(";")[0]
    assert {Model("BayesianMultilevelRegression"), Option("groups")} <= set(warning.parts)


def test_sorted_or_repeated_rows_are_not_taken_for_a_series(rng):
    values = rng.normal(size=60)
    assert not check(bt.BayesianGaussian(), np.sort(values)).warnings
    assert "serial" not in str(check(bt.BayesianGaussian(), values, weights=[3] * 60).warnings)


@pytest.mark.parametrize("seed", range(3))
def test_an_outlier_is_named_first_by_its_label_at_any_seed(seed):
    rows = datasets.statecrime.load_pandas().data
    found = check(
        bt.BayesianLinearRegression(), rows[["poverty", "urban"]], rows["murder"], seed=seed
    )
    first = "In 'murder', the value 24.2 (at index 'District of Columbia') is an outlier"
    assert found.warnings[0].startswith(first)


def test_a_wrong_known_variance_shows(rng):
    model = bt.BayesianGaussian(bt.priors.KnownVariance(mean=0.3, mean_variance=9, variance=4))
    assert "less widely" in check(model, rng.normal(size=80)).warnings[0]


def test_faults_are_laid_at_the_right_columns(rng):
    y = np.resize(["a", "b"], 120)
    X = pd.DataFrame({"fine": rng.normal(size=120), "first": rng.normal(size=120)})
    X["second"] = X["first"] + rng.normal(0, 0.5, 120)
    X["visits"] = rng.negative_binomial(1, 0.1, 120)
    X["colour"] = rng.choice(["red", "green", "blue"], 120)
    X.loc[::7, "fine"] = np.nan
    found = check(bt.NaiveBayes({"visits": "poisson"}), X, y)
    counts, pair = found.warnings
    assert counts.startswith("In 'visits', the counts vary more")
    assert "'first' and 'second'" in pair
    assert "WeightedNaiveBayes" in pair
    real = {variable.name: variable.values[0] for variable in found.variables}
    assert real.keys() == {*X, "y"}
    np.testing.assert_array_equal(real["fine"], X["fine"].dropna())


def test_columns_of_equal_values_are_told_apart():
    X = pd.DataFrame({"count": [0, 1] * 10, "flag": [0, 1] * 10, "size": [0, 1] * 10})
    model = bt.NaiveBayes({"count": "poisson", "flag": "bernoulli", "size": "gaussian"})
    kinds = {each.name: each.kind for each in check(model, X, [0, 0, 1, 1] * 5).variables}
    assert kinds == {"count": "count", "flag": "label", "size": "measurement", "y": "label"}


def test_the_cost_is_bounded_and_positions_are_the_users(rng):
    rows = rng.normal(size=50_000)
    rows[::500] += 30
    found = check(bt.BayesianGaussian(), rows)
    assert found.variables[0].values.shape == (401, 10_000)
    assert "a random 10,000 of the rows" in found.notes[0]
    assert rows[int(found.warnings[0].split("position ")[1].split(")")[0])] > 25


def test_weights_count_as_copies_or_stop_the_check(rng):
    rows = np.append(rng.normal(size=30), 50)
    counted = check(bt.BayesianGaussian(), rows, weights=[2] + [1] * 29 + [0])
    assert counted.variables[0].values[0].tolist() == [rows[0], *rows[:30]]
    fractional = check(bt.BayesianGaussian(), rows, weights=np.full(31, 0.7))
    assert fractional.variables == []
    assert "no predictive check" in fractional.notes[0]


def test_sparse_counts_are_checked_as_one_block(rng):
    bursts = rng.poisson(8, (60, 12)) * (rng.random((60, 12)) < 0.3)
    found = check(bt.NaiveBayes(), sparse.csr_array(bursts), np.resize([0, 1], 60))
    assert "more zeros" in found.warnings[0]


def test_an_outlier_in_a_subsample_is_placed_among_all_the_rows(rng):
    values = rng.normal(size=200)
    values[150] = 40
    model, some = bt.BayesianGaussian().fit(values), Rows(values).take(np.arange(100, 200))
    assert "(at position 150)" in check_predictions(model, some, None, seed=1).warnings[0]


@pytest.mark.parametrize("order", [np.asarray, np.sort], ids=["unsorted", "sorted"])
def test_a_parabola_is_named_and_not_its_symptoms(rng, order):
    X = pd.DataFrame({"other": rng.normal(size=100), "x": order(rng.uniform(-2, 2, 100))})
    y = X["x"] ** 2 + 0.5 * rng.normal(size=100)
    for columns in (["x"], ["other", "x"]):
        (warning,) = check(bt.BayesianLinearRegression(), X[columns], y.rename("y")).warnings
        assert warning.startswith("In 'y', the residuals bend with 'x', whose effect is a curve. ")


def test_a_curve_in_the_log_odds_is_named(rng):
    X = pd.DataFrame({"age": rng.uniform(-2, 2, 300)})
    y = rng.logistic(size=300) < 1.5 * X["age"].to_numpy() ** 2 - 2
    assert "bend with 'age'" in check(bt.BayesianLogisticRegression(), X, y).warnings[0]


def test_noise_that_grows_along_a_column_without_effect_is_named(rng):
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["dose", "size"])
    y = 3 * X["dose"] + np.exp(0.6 * X["size"]) * rng.normal(size=200)
    assert "noise grows as 'size' grows" in check(bt.BayesianLinearRegression(), X, y).warnings[0]


def test_many_columns_are_not_taken_for_curves(rng):
    for seed in range(4):
        X = rng.normal(size=(25, 15))
        found = check(bt.BayesianLinearRegression(), X, X[:, 0] + rng.normal(size=25), seed=seed)
        assert "bend" not in " ".join(found.warnings)


def test_a_curve_in_a_column_of_ones_own_model_is_named(rng):
    x = rng.uniform(-2, 2, 100)
    y = x**2 + 0.5 * rng.normal(size=100)
    with pm.Model() as model:
        line = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * pm.Data("dose", x)
        pm.Normal("y", line, pm.HalfNormal("sd", 3), observed=pm.Data("response", y))
    (warning,) = bt.compare(model, draws=200, seed=1).predictive_check.warnings
    assert "bend with 'dose'" in warning
