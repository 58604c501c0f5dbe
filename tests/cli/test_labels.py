"""A column that is used as labels keeps its text, in every command."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt

PLOTS = ["1.1", "1.10", "1.2", "2.1"]


@pytest.fixture
def plots(cli, rng):
    frame = pd.DataFrame({"plot": PLOTS * 6, "site": [7] * 12 + [10] * 12})
    frame["y"] = rng.normal([0, 9, 3, 5] * 6).round(2)
    frame["kind"] = ["a", "b", "a", "a"] * 6
    frame.to_csv("d.csv", index=False)
    return frame


def levels(name, path="m"):
    model = bt.load(path)
    return list(model.fitted_levels()[list(model.feature_names_in_).index(name)])


def test_groups_in_fit_and_predict(cli, plots, write):
    assert cli("fit multilevel d.csv --target y -c plot --groups plot --save m").status == 0
    assert levels("plot") == PLOTS
    expected = bt.BayesianMultilevelRegression("plot").fit(plots[["plot"]], plots["y"])
    ran = cli("predict m --keep plot --json", write("new.csv", "plot\n1.10\n1.1\n1.20\n"))
    found = pd.DataFrame(ran.json["predictions"])
    assert found["plot"].tolist() == ["1.10", "1.1", "1.20"]
    assert_allclose(found["prediction"], expected.predict(found[["plot"]]))
    assert "'1.20' is a new label" in ran.err


@pytest.mark.parametrize("groups", ["site:plot", "site/plot"])
def test_columns_named_inside_a_grouping(cli, plots, groups):
    assert (
        cli(f"fit multilevel d.csv --target y --drop kind --groups {groups} --save m").status == 0
    )
    assert (levels("plot"), levels("site")) == (PLOTS, [7, 10])
    expected = bt.BayesianMultilevelRegression(groups).fit(X := plots[["plot", "site"]], plots["y"])
    assert_allclose(cli("predict m d.csv").csv["prediction"], expected.predict(X))


def test_dates_are_groups_and_a_near_miss_is_told(cli, plots, write):
    days = pd.to_datetime(["2024-01-30", "2024-01-31", "2024-02-01", "2024-02-02"] * 6)
    plots.assign(day=days).to_csv("d.csv", index=False)
    model = bt.BayesianMultilevelRegression("day").fit(X := pd.DataFrame({"day": days}), plots["y"])
    bt.save(model, "python")
    cli("fit multilevel d.csv --target y -c day --groups day --save m")
    for saved in ("python", "m"):
        assert_allclose(cli(f"predict {saved} d.csv").csv["prediction"], model.predict(X))
    cli("fit multilevel d.csv --target y -c kind --groups kind --save m")
    assert "'A', which the fit never saw" in cli("predict m", write("new.csv", "kind\nA\n")).err


@pytest.mark.parametrize("likelihood", ["plot=categorical", "categorical"])
def test_categorical_columns(cli, plots, likelihood):
    cli(f"fit naive-bayes d.csv --target kind -c plot --likelihood {likelihood} --save m")
    assert levels("plot") == PLOTS
    assert cli("predict m d.csv").csv["prediction"].tolist() == plots["kind"].tolist()


@pytest.mark.parametrize("model", ["naive-bayes", "gaussian-bayes", "weighted-naive-bayes"])
def test_classes(cli, plots, model):
    cli(f"fit {model} d.csv --target plot -c y --save m")
    assert bt.load("m").classes_.tolist() == PLOTS
    cli(f"fit {model} d.csv --target site -c y --save m")
    assert bt.load("m").classes_.tolist() == [7, 10]
    assert "--types y=text" in cli(f"fit {model} d.csv --target y -c site").refusal


def test_compare_and_run(cli, plots, twin, write):
    cli("compare naive-bayes d.csv --target plot -c y")
    keys = 'model = "naive-bayes"\ndata = "d.csv"\ntarget = "plot"\ncolumns = ["y"]\n'
    cli("run", write("a.toml", keys))
    assert [call["fitted"].classes_.tolist() for call in twin.calls] == [PLOTS, PLOTS]


@pytest.mark.parametrize("flags", ["", "--types site=text"])
@pytest.mark.parametrize("fitted_in", ["python", "the command"])
def test_a_word_among_numbered_groups_is_a_new_group(cli, plots, write, fitted_in, flags):
    plots.assign(site=[1, 2, 3, 4] * 6).to_csv("d.csv", index=False)
    frame = pd.read_csv("d.csv")
    model = bt.BayesianMultilevelRegression("site").fit(frame[["site"]], frame["y"])
    bt.save(model, "m")
    if fitted_in == "the command":
        cli("fit multilevel d.csv --target y -c site --groups site --save m")
    found = cli(f"predict m {flags}", write("new.csv", "site\n2\nnew\n3.0\n")).csv
    assert_allclose(found["prediction"], model.predict(pd.DataFrame({"site": [2, 99, 3]})))
    alone = cli(f"predict m {flags}", write("new.csv", "site\nnew\n")).csv
    assert_allclose(alone, found[1:2])


def test_labels_that_were_fitted_as_numbers_are_matched_by_value(cli, write):
    X = pd.DataFrame({"dose": [0.5, 0.5, 1.0, 1.0]})
    bt.save(bt.NaiveBayes("categorical").fit(X, list("aabb")), "m")
    found = cli("predict m", write("new.csv", "dose\n0.50\n1.00\n")).csv
    assert_allclose(found["probability[a]"], [3 / 4, 1 / 4])
