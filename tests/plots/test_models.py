import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Lasso, Ridge

import bayestwin as bt
from tests.families import fitted
from tests.prepared import prepare, prepared


def labelled(axes, name):
    (found,) = [each for each in axes.get_children() if each.get_label() == name]
    return found


@pytest.fixture
def two_classes(rng):
    y = np.resize(["ill", "well"], 200)
    X = pd.DataFrame({"noise": rng.normal(size=200), "marker": rng.normal(size=200)})
    return X.assign(marker=X["marker"] + 2 * (y == "ill")), y


def test_both_bands_are_the_classical_ones():
    X, y = [[100], [101], [102], [103], [104]], [1, 3, 2, 5, 4]
    (axes,) = bt.plots.fit(bt.BayesianLinearRegression("reference").fit(X, y), X, y).axes
    for name, unit in (("a new row", 1), ("the line", 0)):
        x, ends = labelled(axes, f"95% band for {name}").get_paths()[0].vertices.T
        half = stats.t(3).ppf(0.975) * np.sqrt(1.2 * (unit + 0.2 + (x - 102) ** 2 / 10))
        np.testing.assert_allclose(abs(ends - 3 - 0.8 * (x - 102)), half)
    np.testing.assert_allclose(labelled(axes, "rows").get_ydata(), y)


def test_labels_and_dropped_rows_are_plotted_as_they_were_fitted():
    _, X, y = fitted("regression-labels")
    X.loc[3, "rain"] = np.nan
    model = bt.BayesianLinearRegression("reference", missing="drop").fit(X, y)
    (axes,) = bt.plots.fit(model, X, y, columns="soil").axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["clay", "loam", "sand"]
    errors = bt.plots.residuals(model, X, y).axes[0].lines[1].get_ydata()
    assert (len(errors), errors.sum()) == (29, pytest.approx(0, abs=1e-9))


def test_ordered_levels_keep_their_order(rng):
    dose = pd.Categorical(["hi", "lo", "mid"] * 4, ["lo", "mid", "hi"], ordered=True)
    X, y = pd.DataFrame({"dose": dose}), rng.normal(size=12)
    model = bt.BayesianLinearRegression().fit(X, y)
    for rows in (X, X.astype(str)):
        (axes,) = bt.plots.fit(model, rows, y).axes
        assert [tick.get_text() for tick in axes.get_xticklabels()] == ["lo", "mid", "hi"]


def test_residuals_allow_for_each_rows_precision(rng):
    X, weights = rng.normal(size=(200, 1)), np.resize([1e4, 1], 200)
    y = X[:, 0] + rng.normal(size=200) / np.sqrt(weights)
    model = bt.BayesianLinearRegression().fit(X, y, precision_weight=weights)
    result = prepare(model, X, y, precision_weight=weights)
    errors = bt.plots.residuals(result).axes[0].lines[1].get_ydata()
    assert errors.reshape(-1, 2).std(axis=0) == pytest.approx([1, 1], abs=0.2)
    assert not result.predictive_check.warnings


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_the_shrinkage_path_is_scikit_learns(kind):
    ridge, X, y = fitted("regression")
    lasso = bt.BayesianLasso(bt.priors.Laplace(coef_scale=0.5), noise_variance=2).fit(X, y)
    line = bt.plots.shrinkage(ridge if kind == "ridge" else lasso).axes[0].lines[1]
    penalty, height = line.get_xydata()[25]
    other = Ridge(penalty) if kind == "ridge" else Lasso(penalty * 2 / 0.5 / len(y), tol=1e-12)
    assert abs(other.fit(X, y).coef_ * X.std(axis=0) - height).min() < 1e-8 < abs(height)


def test_a_lasso_takes_its_bands_from_the_comparisons_draws():
    _, X, y = fitted("regression")
    figure = bt.plots.fit(prepare(bt.BayesianLasso().fit(X, y), X, y), columns=["x1"])
    assert np.ptp(labelled(figure.axes[0], "95% band for the line").get_paths()[0].vertices) > 0


@pytest.mark.parametrize("model", [bt.NaiveBayes(), bt.GaussianBayesClassifier()])
def test_class_densities_put_the_telling_column_first(model, two_classes):
    X, y = two_classes
    axes = bt.plots.class_densities(model.fit(X, y), X, y).axes[0]
    assert axes.get_title("left") == "marker"
    own = X["marker"][y == "ill"]
    x, heights = axes.lines[0].get_data()
    np.testing.assert_allclose(heights, stats.norm(own.mean(), own.std()).pdf(x), atol=0.02)


@pytest.mark.parametrize(
    "model", [bt.NaiveBayes(), bt.GaussianBayesClassifier(), bt.BayesianLogisticRegression()]
)
def test_an_explanation_adds_up_to_the_log_odds(model, two_classes):
    X, y = two_classes
    axes = bt.plots.explanation(model.fit(X, y), X, y, row=4).axes[0]
    *terms, total = [bar.get_width() for bar in axes.patches]
    odds = abs(np.diff(model.predict_log_proba(X[4:5]))).item()
    assert (sum(terms), total) == pytest.approx((odds, odds))
    assert model.predict(X[4:5])[0] in axes.get_title("right")


@pytest.mark.parametrize("columns", [None, "marker"])
def test_regions_are_named_for_what_decide_chooses(two_classes, columns):
    X, y = two_classes
    model = bt.NaiveBayes().fit(X, y)
    loss = pd.DataFrame({"ill": [0, 9, 0.6], "well": [2, 0, 0.6]}, ["treat", "send home", "test"])
    axes = bt.plots.decision_regions(model, X, y, loss=loss, columns=columns).axes[0]
    places = pd.DataFrame([text.get_position() for text in axes.texts], columns=["marker", "noise"])
    if columns:
        places["noise"] = np.nan
    assert [text.get_text() for text in axes.texts] == list(model.decide(places, loss))
    assert len(axes.texts) == 3


def test_held_out_plots_show_the_comparisons_scores():
    result = prepared("naive-bayes")
    scores = result.diagnostics.held_out
    cells = [int(text.get_text()) for text in bt.plots.confusion(result).axes[0].texts]
    assert cells == scores.confusion.to_numpy().ravel().tolist()
    points = labelled(bt.plots.calibration(result).axes[0], "held-out rows").get_xydata()
    np.testing.assert_array_equal(points, scores.calibration[["predicted", "observed"]])


@pytest.mark.parametrize(
    ("plot", "family", "options", "message"),
    [
        ("fit", "naive-bayes", {}, "for a regression"),
        ("confusion", "regression", {}, "for a classifier"),
        ("fit", "regression-labels", {"columns": "rian"}, "did you mean 'rain'"),
        ("explanation", "naive-bayes", {"row": 30}, "from 0 to 29"),
    ],
)
def test_bad_arguments_name_the_remedy(plot, family, options, message):
    with pytest.raises(bt.InputError, match=message):
        getattr(bt.plots, plot)(prepared(family), **options)
    with pytest.raises(bt.InputError, match="pass X and y"):
        bt.plots.residuals(prepared("regression").estimator)


def test_a_long_legend_stays_on_the_page(rng):
    X = pd.DataFrame(rng.normal(size=(40, 9))).add_prefix("m=Novemb")
    figure = bt.plots.shrinkage(bt.BayesianLinearRegression().fit(X, rng.normal(size=40)))
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


@pytest.mark.parametrize(("count", "said"), [(12, "group"), (15, "commonest 12 of 15 levels")])
def test_a_fit_says_if_it_leaves_levels_out(rng, count, said):
    X, y = pd.DataFrame({"group": [f"g{at % count}" for at in range(90)]}), rng.normal(size=90)
    (axes,) = bt.plots.fit(bt.BayesianLinearRegression().fit(X, y), X, y).axes
    assert len(axes.get_xticks()) == 12
    assert said in axes.get_xlabel()


def test_groups_are_drawn_in_order_and_pulled_from_their_own_means(rng):
    X = pd.DataFrame({"site": np.repeat(list("abcde"), 4)})
    y = np.repeat([3.0, -2, 0, 5, -4], 4) + rng.normal(0, 2, 20)
    model = bt.BayesianMultilevelRegression(groups="site").fit(X, y)
    own = pd.Series(y).groupby(X["site"]).mean().sort_values(ascending=False) - y.mean()
    (forest,) = bt.plots.groups(model).axes
    assert [tick.get_text() for tick in forest.get_yticklabels()] == list(own.index)
    alone, pooled, _ = (
        labelled(bt.plots.pooling(model).axes[0], "groups").get_ydata().reshape(5, 3).T
    )
    np.testing.assert_allclose(alone, own, atol=0.02)
    np.testing.assert_array_equal(pooled, labelled(forest, "mean").get_xdata())
    assert (abs(pooled) < abs(alone)).all()


def test_zeros_and_words_stay_off_the_axis_of_densities(rng):
    y = np.resize(["a", "b"], 200)
    X = pd.DataFrame({"spent": rng.lognormal(size=200), "note": np.where(y == "a", "hi", "ho ho")})
    X.loc[:79, "spent"] = 0
    model = bt.NaiveBayes({"spent": "zero-inflated-lognormal", "note": "text"}).fit(X, y)
    (axes,) = bt.plots.class_densities(model, X, y).axes
    assert axes.get_xlabel() == "zeros, by class: 40%, 40%"
    bars = axes.patches[0].get_data()
    assert bars.values @ np.diff(bars.edges) == pytest.approx(0.6)


def test_a_class_that_was_never_fitted_is_named(two_classes):
    X, y = two_classes
    with pytest.raises(bt.InputError, match="y has 'lost'"):
        bt.plots.class_densities(bt.NaiveBayes().fit(X, y), X, np.where(y == "ill", "lost", y))


def test_counts_of_successes_are_plotted_as_their_trials():
    dose, deaths, trials = np.c_[-2.0:3], np.array([1, 4, 9, 15, 18]), 20
    model = bt.BayesianLogisticRegression().fit(dose, deaths, trials=trials)
    each = np.repeat(dose, trials, axis=0), (np.arange(trials)[::-1] < deaths[:, None]).ravel() * 1
    ours = bt.plots.calibration(model, dose, deaths, trials=trials)
    theirs = bt.plots.calibration(model, *each)
    assert_allclose(*(figure.axes[0].lines[1].get_xydata() for figure in (ours, theirs)))
    with pytest.raises(bt.InputError, match="fitted classes are"):
        bt.plots.calibration(model, dose, deaths)
    with pytest.raises(bt.InputError, match=r"from 0 to trials.*position 4"):
        bt.plots.confusion(model, dose, deaths, trials=16)
    with pytest.raises(TypeError, match="'exposure'"):
        bt.plots.confusion(model, dose, deaths, exposure=2)
