"""Whole groups left out, from the command line."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt


@pytest.fixture
def plots(cli, rng):
    frame = pd.DataFrame({"plot": ["1.1", "1.10", "1.2", "2.1"] * 8, "x": rng.normal(size=32)})
    frame["y"] = rng.normal(frame["x"] + [0, 1, 0.5, -1] * 8)
    frame.to_csv("d.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("name", "model", "columns"),
    [
        ("multilevel --groups plot", bt.BayesianMultilevelRegression("plot"), ["plot", "x"]),
        ("regression", bt.BayesianLinearRegression(), ["x"]),
        ("robust", bt.BayesianRobustRegression(), ["x"]),
    ],
)
def test_fit_gives_each_groups_density(cli, plots, name, model, columns):
    X, y = plots[["plot", "x"]], plots["y"]
    expected = model.fit(X[columns], y).leave_one_out(X, y, by="plot")
    found = cli(f"fit {name} d.csv --target y --by plot --json").json
    table = pd.DataFrame(found["summaries"]["left_out"])
    assert found["columns"] == columns
    assert table["group"].tolist() == ["1.1", "1.10", "1.2", "2.1"]
    assert_allclose(table["log_density"], expected, atol=1e-3)


def test_two_columns_can_make_the_groups(cli, plots):
    plots.assign(half=[0] * 16 + [1] * 16).to_csv("d.csv", index=False)
    found = cli("fit regression d.csv --target y --by plot:half --json").json
    assert (found["columns"], len(found["summaries"]["left_out"])) == (["x"], 8)


def test_compare_prints_and_reports_them(cli, plots, tmp_path):
    ran = cli("compare regression d.csv --target y --by plot --seed 1 --out r --figures none")
    assert "'plot' holds the groups to leave out" in ran.out
    for text in (ran.out, (tmp_path / "r/report.html").read_text("utf-8")):
        assert "Groups left out whole" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("multilevel d.csv --target y --groups plot --by x", "unknown grouping 'x'"),
        ("regression d.csv --target y --by plots", "unknown column 'plots'"),
        ("regression d.csv --target y --by y", "'y' is named twice"),
        ("naive-bayes d.csv --target plot --by x", "has no leave_one_out"),
        ("formula d.csv --formula y~x --by plot", "use multilevel"),
    ],
)
def test_what_cannot_leave_is_refused(cli, plots, words, message):
    ran = cli(f"fit {words}")
    assert ran.status == 2
    assert message in " ".join(ran.err.split())
