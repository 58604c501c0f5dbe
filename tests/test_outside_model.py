"""A model from an installed package gets everything that a built-in one does."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder
from numpy.testing import assert_allclose

import bayestwin as bt
from bayestwin.cli import main
from bayestwin.extend import check_model
from bayestwin.interface import registry

WAITS = pd.Series(np.random.default_rng(0).exponential(2.3, 30), name="wait")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which the package's wheel is unpacked, entry points and all."""
    folder = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(Path(__file__).parent / "outside")).build(
        directory=str(folder), versions=["standard"]
    )
    shutil.unpack_archive(wheel, folder, "zip")
    return folder


@pytest.fixture(autouse=True)
def fresh_registry():
    registry._entries.cache_clear()
    yield
    registry._entries.cache_clear()


@pytest.fixture
def package(site, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    return import_module("waiting_times")


def test_it_keeps_the_rules(package):
    check_model(package.BayesianExponential(package.Pace(events=2.6, time=0.7)), WAITS)


def test_the_public_check_names_the_rule_that_is_broken(package, monkeypatch):
    monkeypatch.setattr(package.Waits, "merge", lambda self, other: other)
    with pytest.raises(AssertionError, match="check_batches"):
        check_model(package.BayesianExponential(), WAITS)


def test_it_compares_plots_reports_and_runs_from_the_command_line(package, capsys):
    WAITS.to_csv("waits.csv", index=False)
    prior = '{record="Pace", events=2.6, time=0.7}'
    words = "compare exponential waits.csv --seed 1 --out report --figures brief --json --prior"
    assert main([*words.split(), prior]) == 0
    (row,) = json.loads(capsys.readouterr().out)["table"]
    assert_allclose(row["exact_mean"], 32.6 / (0.7 + WAITS.sum()))
    page = Path("report/report.html").read_text("utf-8")
    assert "Waiting times" in page
    assert "<img" in page
    assert main(["predict", "report/model.btwin", "waits.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[0].strip('"') == "log_density"


def test_a_new_process_loads_it_only_where_it_is_installed(package, site):
    bt.save(package.BayesianExponential().fit(WAITS), "waits.btwin")
    script = "import sys, bayestwin; sys.path += sys.argv[1:]\n"
    script += "print(bayestwin.load('waits.btwin').n_samples_seen_)"
    found, lacking = (
        subprocess.run([sys.executable, "-c", script, *path], capture_output=True, text=True)
        for path in ([site], [])
    )
    assert found.stdout == "30.0\n"
    assert "'BayesianExponential', which is not registered here" in lacking.stderr


def test_a_subclass_saves_once_it_is_registered(tmp_path):
    class Arrivals(bt.BayesianPoisson):
        pass

    model, path = Arrivals().fit([3, 0, 4]), tmp_path / "arrivals.btwin"
    with pytest.raises(bt.InputError, match=r"bayestwin\.register"):
        bt.save(model, path)
    for taken in (("poisson", Arrivals), ("counts", bt.BayesianPoisson), ("counts", dict)):
        with pytest.raises(bt.InputError):
            bt.register(*taken)
    bt.register("arrivals", Arrivals)
    bt.save(model, path)
    assert type(bt.load(path)) is Arrivals
