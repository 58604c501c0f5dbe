import json
import runpy
import shutil
import sys
import zipfile
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayestwin as bt
from bayestwin.cli import main
from bayestwin.cli.analysis import Analysis
from bayestwin.cli.formulas import build_model

ROOT = Path(__file__).parents[2]
FALLS = ROOT / "models" / "data" / "simulated-falls.csv"
PLOTS = ["1.1", "1.10", "2", "007", "7", "exit()"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The folder, rows and JSON of a small logistic regression that was saved as model.btwin."""
    folder, rng = tmp_path_factory.mktemp("formula"), np.random.default_rng(3)
    dose = rng.uniform(0, 4, 50).round(2)
    cured = np.where(rng.random(50) < special.expit(dose - 2), "yes", "no")
    rows = pd.DataFrame({"dose (mg/l)": dose, "cured": cured, "unread": "exit()"})
    rows.loc[4, "dose (mg/l)"] = np.nan
    rows.to_csv(folder / "trial.csv", index=False, sep=";", decimal=",")
    words = "fit formula trial.csv --family bernoulli --option missing=drop --save model.btwin"
    prior = '{common={distribution="Normal",mu=0,sigma=2}}'
    more = ["--json", "--formula", "cured ~ `dose (mg/l)`", "--prior", prior]
    with chdir(folder), redirect_stdout(out := StringIO()):
        assert main([*words.split(), *more]) == 0
    return folder, rows.dropna(), json.loads(out.getvalue())


@pytest.fixture(scope="module")
def grid(fitted):
    """That posterior on a grid: the intercept at a dose of 0, the slope, and their weights."""
    dose, cured = fitted[1]["dose (mg/l)"].to_numpy(), fitted[1]["cured"].to_numpy() == "yes"
    centred, slope = np.meshgrid(np.linspace(-3, 3, 201), np.linspace(-2, 4, 401))
    linear = centred[..., None] + slope[..., None] * (dose - dose.mean())
    log = special.log_expit(np.where(cured, linear, -linear)).sum(axis=-1)
    weights = special.softmax(log - (centred / 1.5) ** 2 / 2 - (slope / 2) ** 2 / 2)
    return centred - slope * dose.mean(), slope, weights


def test_a_fit_gives_the_odds_ratio_of_a_grid(fitted, grid):
    record, (_, slope, weights) = fitted[2], grid
    (ratio,) = record["summaries"]["ratios"]
    assert np.log(ratio["ratio"]) == pytest.approx((slope * weights).sum(), abs=0.005)
    below = weights.sum(axis=1).cumsum()
    ends = np.interp([0.025, 0.975], below, slope[:, 0] + 0.0075)
    np.testing.assert_allclose(np.log([ratio["lower"], ratio["upper"]]), ends, atol=0.005)
    assert (record["rows"], record["family"], record["link"]) == (49, "bernoulli", "logit")
    assert "Rows that lack 'dose (mg/l)' were left out (1 in all)." in record["notes"]


def test_a_saved_fit_predicts_as_the_grid_does(cli, write, fitted, grid):
    intercept, slope, weights = grid
    new = write("new.csv", "id;dose (mg/l)\na;0,5\nb;\nc;3,5\n")
    found = cli("predict --keep id", fitted[0] / "model.btwin", new).csv.set_index("id")
    expected = [(special.expit(intercept + slope * dose) * weights).sum() for dose in (0.5, 3.5)]
    np.testing.assert_allclose(found.loc[["a", "c"], "probability[yes]"], expected, atol=0.005)
    assert list(found["prediction"].fillna("")) == ["no", "", "yes"]


def test_a_saved_fit_opens_without_bambi_or_pymc(process, fitted):
    code = (
        "import sys, bayestwin; print(len(bayestwin.load(sys.argv[-1]).summary()), "
        "{'bambi', 'formulae', 'pymc'} & set(sys.modules))"
    )
    assert process("", fitted[0] / "model.btwin", python=["-c", code]).out == "2 set()\n"


def edited(folder, old, new):
    with (
        zipfile.ZipFile(folder / "model.btwin") as source,
        zipfile.ZipFile("edited.btwin", "w") as copy,
    ):
        assert old in source.read("bayestwin.json")
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, content.replace(old, new) if name.endswith("json") else content)
    return "edited.btwin"


def test_the_formula_in_a_file_is_only_text(cli, write, fitted):
    new = write("new.csv", "dose (mg/l)\n1\n")
    path = edited(fitted[0], b"cured ~ `dose (mg/l)`", b"cured ~ no_such_function(1)")
    assert cli("predict", path, new).out == cli("predict", fitted[0] / "model.btwin", new).out != ""


def test_a_file_with_an_unknown_operation_is_damaged(cli, write, fitted):
    path = edited(fitted[0], b'"operation": "column"', b'"operation": "print"')
    assert "is damaged" in cli("predict", path, write("new.csv", "dose (mg/l)\n1\n")).refusal


def test_without_bambi_the_message_names_the_extra(cli, write, fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "bambi", None)
    assert "bayestwin[formula]" in cli("fit formula any.csv --formula y~x").refusal
    new = write("new.csv", "dose (mg/l)\n1\n")
    assert "bayestwin[formula]" in cli("predict", fitted[0] / "model.btwin", new).refusal


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_groups_keep_their_text(tmp_path, rng, kind):
    rows = pd.DataFrame({"y": rng.normal(size=18), "plot": PLOTS * 3})
    save = {"csv": rows.to_csv, "xlsx": rows.to_excel, "parquet": rows.to_parquet}[kind]
    save(tmp_path / f"a.{kind}", index=False)
    keys = {"model": "formula", "data": f"a.{kind}", "formula": "y ~ (1|plot)"}
    analysis = Analysis.of(keys, tmp_path)
    built, _ = build_model(analysis.formula, analysis.data, analysis.read)
    assert built.model.backend.model.coords["plot__factor_dim"] == tuple(sorted(PLOTS))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit formula a.csv", "give one like --formula 'y ~ x + (1|group)'"),
        ("fit formula a.csv --formula y~x --target y", "the formula names the columns"),
        ("fit regression a.csv --formula y~x", "--formula is for the model formula"),
        ("fit formula a.csv --formula y~np", "unknown column 'np'"),
        ("fit formula a.csv --formula y~x", "in data row 1; fill them, or pass --option missing"),
        ("fit formula a.csv --formula y~log(x) --option missing=drop", "number in data row 3"),
        ("compare formula a.csv --formula y~x --option tolerance=2", "between 0 and 1"),
    ],
)
def test_bad_input_is_named(cli, write, words, message):
    write("a.csv", "y,x\n1,\n2,3\n4,0\n3,1\n")
    assert message in cli(words).refusal


def test_the_demo_reports_rate_ratios_groups_and_a_check_of_counts(cli):
    ran = cli("run --json --out out --figures brief", ROOT / "models" / "formula.toml")
    (result,) = ran.json["results"]
    assert result["verdict"] == "pass"
    lights, age = result["summaries"]["ratios"]
    assert lights["lower"] < 0.7 < lights["upper"] < 1
    assert age["lower"] < 1.5**0.1 < age["upper"]
    groups = pd.DataFrame(result["summaries"]["groups"]).set_index("group")
    totals = pd.read_csv(FALLS).groupby("ward").sum(numeric_only=True)
    assert groups["mean"].corr(np.log(totals["falls"] / totals["bed_days"])) > 0.8
    assert result["predictive_check"]["warnings"] == []

    page = Path("out/formula/report.md").read_text("utf-8")
    for expected in ("simulated data", "Rate ratios", "groups.png", "predictive.png"):
        assert expected in page
    assert cli("audit out/formula/model.btwin out/formula/draws.nc").status == 0
    found = cli("predict out/formula/model.btwin", FALLS).csv
    assert found["prediction"].sum() == pytest.approx(totals["falls"].sum(), rel=0.01)


def test_an_intercept_alone_predicts_for_rows_of_any_columns(cli, write):
    write("a.csv", "y\n3\n5\n2\n6\n")
    assert cli("fit formula a.csv --formula y~1 --family poisson --save a.btwin").status == 0
    log_rate = np.linspace(-2, 4, 601)
    weights = special.softmax(16 * log_rate - 4 * np.exp(log_rate) - (log_rate / 2.5) ** 2 / 2)
    found = cli("predict a.btwin", write("new.csv", "name\n7\nash\n")).csv
    assert list(found["prediction"]) == pytest.approx([weights @ np.exp(log_rate)] * 2, abs=0.05)


def test_a_model_with_no_twin_is_still_sampled_and_checked(cli, rng, monkeypatch):
    def refuse(*_, **__):
        raise bt.InputError("it is too hard")

    monkeypatch.setattr("bayestwin.comparison.formula.twin", refuse)
    x = rng.normal(size=80)
    counts = rng.poisson(np.exp(2 + 0.3 * x) * rng.gamma(1.5, 1 / 1.5, 80))
    pd.DataFrame({"x": x, "y": counts}).to_csv("a.csv", index=False)
    words = "compare formula a.csv --formula y~x --family poisson --seed 1 --json --out out"
    ran = cli(words, "--figures", "brief", "--save", "a.btwin")
    assert (ran.status, ran.json["verdict"]) == (3, "inconclusive")
    assert [each["parameter"] for each in ran.json["summaries"]["ratios"]] == ["x"]
    (warning,) = ran.json["predictive_check"]["warnings"]
    assert "overdispersion" in warning
    assert "--family negativebinomial" in warning
    assert "no model to save" in ran.err
    assert Path("out/report.html").exists()
    assert not list(Path().rglob("*.btwin"))


def test_the_demos_data_are_what_their_script_makes(tmp_path):
    runpy.run_path(shutil.copy(FALLS.with_name("simulate_falls.py"), tmp_path))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / FALLS.name), pd.read_csv(FALLS))
