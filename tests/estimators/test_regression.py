import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import cross_val_score

import bayestwin as bt
from tests.families import columns_and_labels, correlated_columns

Regression = bt.BayesianLinearRegression


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_rows", [20, 20_000])
def test_labels_become_the_indicators_that_pandas_makes(rng, intercept, n_rows):
    X, y = columns_and_labels(rng, n_rows)
    dummies = pd.get_dummies(X, prefix_sep="=", drop_first=intercept)
    model, plain = (Regression(fit_intercept=intercept).fit(rows, y) for rows in (X, dummies))
    assert_frame_equal(model.summary(), plain.summary())
    assert_allclose(model.predict_interval(X.iloc[3:5, ::-1]), plain.predict_interval(dummies[3:5]))


@pytest.mark.parametrize("prior", ["auto", "reference"])
def test_levels_may_first_appear_in_any_batch(rng, prior):
    X, y = columns_and_labels(rng, 20)
    streamed, merged = Regression(prior), Regression(prior).partial_fit(X[:0].astype(object), y[:0])
    for level in ("sand", "loam", "clay"):
        rows = X["soil"] == level
        streamed.partial_fit(X[rows], y[rows])
        merged = merged.merge(Regression(prior).partial_fit(X[rows].iloc[:, ::-1], y[rows]))
    for model in (streamed, merged):
        assert_frame_equal(model.summary(), Regression(prior).fit(X, y).summary(), rtol=1e-12)


def test_two_columns_of_labels_merge_whatever_each_batch_lacks(rng):
    X, y = columns_and_labels(rng, 40)
    X["farm"], weights = rng.choice(list("abcd"), 40), rng.uniform(0.1, 2, 40)
    model = Regression(fit_intercept=False)
    for rows in np.array_split(rng.permutation(40), 13):
        model.partial_fit(X.iloc[rows], y[rows], sample_weight=weights[rows])
    dummies = pd.get_dummies(X, prefix_sep="=").drop(columns="farm=a")
    expected = Regression(fit_intercept=False).fit(dummies, y, weights).summary()
    assert_frame_equal(model.summary(), expected, rtol=1e-12)


def test_a_level_of_no_weight_is_no_level(rng):
    X, y = columns_and_labels(rng, 20)
    kept = X["soil"] != "clay"
    model = Regression().fit(X, y, sample_weight=kept)
    assert_frame_equal(model.summary(), Regression().fit(X[kept], y[kept]).summary())
    with pytest.raises(bt.InputError, match=r"'soil' has 'clay'.*unseen='average'"):
        model.predict(X)


def test_an_unseen_level_can_get_the_average_of_the_fitted_ones(rng):
    X, y = columns_and_labels(rng, 20)
    model = Regression().fit(X, y).set_params(unseen="average")
    each = [model.predict(X.assign(soil=level)) for level in ("clay", "loam", "sand")]
    with pytest.warns(bt.BayestwinWarning, match="'peat', which the fit never saw"):
        assert_allclose(model.predict(X.assign(soil="peat")), np.mean(each, axis=0))
    X.loc[0, "soil"] = "peat"
    with pytest.warns(bt.BayestwinWarning, match="'peat'"):
        assert np.isfinite(cross_val_score(model, X, y, cv=2, error_score="raise")).all()


@pytest.mark.parametrize("prior", ["auto", "reference"])
def test_a_frame_without_columns_fits_an_intercept_alone(prior):
    X, y = pd.DataFrame(index=range(6)), [2.1, 3.9, 6.2, 7.8, 10.1, 12.2]
    model = Regression(prior).fit(X, y)
    assert_allclose([model.intercept_, *model.predict(X[:2])], 7.05)
    assert np.isfinite(model.leave_one_out(X, y)).all()
    assert model.fit_quality().loc["r_squared", "upper"] == 0
    if prior == "reference":
        assert_allclose(model.summary(), bt.BayesianGaussian(prior).fit(y).summary())
    with pytest.raises(bt.InputError, match="0 feature"):
        Regression(prior, fit_intercept=False).fit(X, y)


def test_a_declared_level_without_rows_is_predicted_widely(rng):
    X, y = columns_and_labels(rng, 20)
    X["soil"], kept = X["soil"].astype("category"), X["soil"] != "clay"
    model = Regression().fit(X[kept], y[kept])
    sd = model.predict(X, return_std=True)[1]
    assert sd[~kept].min() > 2 * sd[kept].max()
    assert "coef[soil=loam]" not in model.summary().index


def test_a_single_level_leaves_only_the_intercept():
    model = Regression("reference").fit(pd.DataFrame({"site": ["a"] * 3}), [1, 2, 6])
    assert_allclose(model.summary()["mle"], [3, 14 / 3])
    assert_allclose(model.predictive(pd.DataFrame({"site": ["a"]})).mean(), 3)


def test_a_column_cannot_change_from_numbers_to_labels(rng):
    X, y = columns_and_labels(rng, 20)
    model = Regression().fit(X, y)
    before = model.summary()
    with pytest.raises(bt.InputError, match="'rain' holds numbers in some rows and labels"):
        model.partial_fit(X.assign(rain="wet"), y)
    assert_frame_equal(model.summary(), before)


@pytest.mark.parametrize("column", ["rain", "soil", "yield"])
def test_missing_cells_are_refused_by_name_or_dropped_and_counted(rng, column):
    X, y = columns_and_labels(rng, 20)
    frame = X.assign(**{"yield": y})
    frame.loc[[0, 1, 7], column] = None
    X, y = frame[X.columns], frame["yield"]
    with pytest.raises(bt.InputError, match=f"'{column}'.* has 3 missing"):
        Regression().fit(X, y)
    model = Regression(missing="drop").partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:])
    complete = frame.dropna()
    assert_frame_equal(
        model.summary(), Regression().fit(complete[X.columns], complete["yield"]).summary()
    )
    assert (model.n_dropped_, model.n_samples_seen_) == (3, 17)
    assert "3 rows with missing cells were left out." in model.notes_
    assert list(model.leave_one_out(X, y).index) == list(complete.index)


@pytest.mark.parametrize(("cell", "fault"), [(np.inf, "infinite"), (np.nan, "missing")])
def test_bad_cells_are_named_in_prediction(rng, cell, fault):
    X, y = correlated_columns(rng, 9)
    model = Regression(missing="drop").fit(X, y)
    X[4, 1] = cell
    with pytest.raises(bt.InputError, match=f"'x1' has 1 {fault}"):
        model.predict_interval(X)


@pytest.mark.parametrize("unit", [1e-200, 1e-100, 1e100])
def test_extreme_units_are_named(rng, unit):
    X, y = correlated_columns(rng, 9)
    with pytest.raises(bt.InputError, match="'x1' are too large or too small"):
        Regression().fit(X * [1, unit, 1], y)


@pytest.mark.parametrize(("unit", "y_unit"), [(1e-55, 1e55), (1e55, 1e-55)])
@pytest.mark.parametrize("n_rows", [6, 9], ids=["integrated", "conjugate"])
def test_units_just_short_of_extreme_work(rng, unit, y_unit, n_rows):
    X, y = correlated_columns(rng, n_rows)
    table = Regression().fit(X * unit, y * y_unit).summary()
    assert_allclose(table[1:-1] * (unit / y_unit), Regression().fit(X, y).summary()[1:-1])


@pytest.mark.parametrize(
    "argument", [{"prior": "flat"}, {"missing": "skip"}, {"fit_intercept": "no"}]
)
def test_a_bad_argument_is_named(rng, argument):
    with pytest.raises(bt.InputError, match=next(iter(argument))):
        Regression(**argument).fit(*correlated_columns(rng, 9))


def test_an_identifier_column_is_refused_at_once():
    X = pd.DataFrame({"id": np.arange(6000).astype(str)})
    with pytest.raises(bt.InputError, match="'id' has 6,000 levels"):
        Regression().fit(X, np.ones(6000))


def test_dropping_every_row_is_explained(rng):
    X, y = columns_and_labels(rng, 9)
    with pytest.raises(bt.InputError, match="all 9 rows have a missing cell"):
        Regression(missing="drop").fit(X.assign(wind=None), y)


def test_weights_that_sum_to_one_get_a_note(rng):
    with pytest.warns(bt.BayestwinWarning, match="8 rows count as 1"):
        model = Regression().fit(*correlated_columns(rng, 8), sample_weight=1 / 8)
    assert any("add up to only 1" in note for note in model.notes_)


def test_no_rows_to_predict_for(rng):
    X, y = columns_and_labels(rng, 9)
    model = Regression().fit(X, y)
    assert model.predict(X[:0]).shape == (0,)
    assert model.predict_interval(X[:0]).shape == (0, 2)


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_large_input_is_fitted_and_predicted_without_a_copy(rng, kind):
    X = rng.random((100_000, 60), dtype=np.float32)
    y = X[:, 0] + rng.normal(size=len(X))
    rows, model = kind(X), Regression("reference")
    tracemalloc.start()
    residuals = y - model.fit(rows, y).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_allclose(residuals @ X, 0, atol=1e-8)


def test_the_description_labels_each_prior_and_gives_its_sd(rng):
    X, y = correlated_columns(rng, 20)
    model = Regression().fit(X, y)
    before = model.twin_pair().prior_distribution()
    noise_sd = model.posterior_.marginal("noise_variance").quantile(0.5) ** 0.5
    line = model.twin_pair().describe().formulas[3]
    assert line.startswith("coef[x1] ~ Normal(0, sd ")
    assert line.endswith(f"≈ {before.line.sd[2] * noise_sd:.3g})")
    prior = bt.priors.NormalCoefficients(coef_mean=0.3, coef_sd={"x17": 0.02}, intercept_sd=4)
    formulas = Regression(prior).fit(rng.normal(size=(20, 18)), y).twin_pair().describe().formulas
    assert formulas[1:3] == ["intercept ~ Normal(0, sd 4)", "coef[x17] ~ Normal(0.3, sd 0.02)"]
    assert formulas[-2].startswith("… and 6 more")
