"""The means at a factor's levels, and their differences."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import bayestwin as bt

KINDS = {
    "linear": bt.BayesianLinearRegression,
    "without an intercept": partial(bt.BayesianLinearRegression, fit_intercept=False),
    "robust": partial(bt.BayesianRobustRegression, noise_dof=5),
    "multilevel": partial(bt.BayesianMultilevelRegression, "farm"),
}


def crops(n=60):
    rng = np.random.default_rng(2)
    soil = pd.Categorical(rng.choice(["sand", "clay"], n, p=[0.8, 0.2]), ["peat", "sand", "clay"])
    X = pd.DataFrame({"soil": soil, "rain": rng.normal(7, 2, n), "seed": rng.choice([*"aabc"], n)})
    X["farm"] = rng.choice([*"vwxyz"], n)
    y = X["rain"] + 3 * (X["soil"] == "clay") + 0.5 * (X["seed"] == "b") + rng.normal(size=n)
    return X, y


@pytest.mark.parametrize("kind", KINDS)
def test_they_are_those_of_draws_on_an_even_grid(kind, tmp_path):
    X, y = crops()
    X = X if kind == "multilevel" else X.drop(columns="farm")
    model = KINDS[kind]().fit(X, y)
    grid = pd.MultiIndex.from_product([[*"abc"], ["sand", "clay"]], names=["seed", "soil"])
    grid = grid.to_frame(index=False).assign(rain=X["rain"].mean(), farm="v")[list(X)]
    draws = model.posterior_.layout.unflatten(model.posterior_.sample(8000, 1))
    lines = (
        (model.design_matrix(grid) @ draws["coef"].T + draws.get("intercept", 0))
        .groupby(grid["seed"])
        .mean()
        .T
    )
    gaps = pd.DataFrame({f"{b} - {a}": lines[b] - lines[a] for a, b in ("ab", "ac", "bc")})
    means, pairs = model.marginal_means("seed", 0.8), model.pairwise("seed", 0.8)
    for table, values in ((means, lines), (pairs, gaps)):
        assert table.index.tolist() == values.columns.tolist()
        expected = np.transpose([values.mean(), values.std(), *values.quantile([0.1, 0.9]).values])
        assert_allclose((table.iloc[:, :4] - expected).div(table["sd"], axis=0), 0, atol=0.09)
    assert_allclose(pairs["probability_positive"], (gaps > 0).mean(), atol=0.025)
    assert model.marginal_means("soil").index.tolist() == ["sand", "clay"]
    bt.save(model, tmp_path / "crops.btwin")
    loaded = bt.load(tmp_path / "crops.btwin").marginal_means("seed", 0.8)
    assert_frame_equal(loaded, means, atol=3 * model.posterior_.error * means["sd"].max())


def test_under_the_reference_prior_they_are_the_classical_ones():
    X, y = crops()
    model = bt.BayesianLinearRegression("reference").fit(X[["soil"]].astype(str), y)
    test = stats.ttest_ind(y[X["soil"] == "sand"], y[X["soil"] == "clay"])
    row = model.pairwise("soil").loc["sand - clay"]
    assert_allclose(row[["lower", "upper"]], test.confidence_interval())
    assert_allclose(2 * row["probability_positive"], test.pvalue, rtol=1e-6)


def test_the_means_of_machines_are_those_of_emmeans(data):
    rows = pd.read_csv(data / "mixed/machines.csv")
    answers = json.loads((data / "mixed/answers.json").read_text("utf-8"))["machines"]
    theirs = answers.get("emmeans") or answers["ml"]["emmeans"]
    model = bt.BayesianMultilevelRegression("Worker/Machine")
    model.fit(rows[["Worker", "Machine"]], rows["score"])
    means, pairs = (pd.DataFrame(theirs[name]).T for name in ("means", "differences"))
    # The weak prior draws them together by less than 0.01 sd.
    assert_allclose(model.marginal_means("Machine")["mean"], means["estimate"], atol=0.02)
    assert_allclose(model.pairwise("Machine")["mean"], -pairs["estimate"], atol=0.02)


@pytest.mark.parametrize("method", ["marginal_means", "pairwise"])
@pytest.mark.parametrize(
    ("factor", "message"),
    [("sed", "did you mean 'seed'"), ("rain", "fitted as a number"), ("farm", "unknown factor")],
)
def test_only_a_factor_has_them(method, factor, message):
    with pytest.raises(bt.InputError, match=message):
        getattr(KINDS["multilevel"]().fit(*crops()), method)(factor)
