"""A saved twin keeps its answers, and neither its code nor its rows."""

import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt
from tests.model_twin import mixed, models


@pytest.fixture(scope="module")
def schools(tmp_path_factory):
    twin, path = bt.twin(models.eight_schools()), tmp_path_factory.mktemp("twin") / "schools.btwin"
    bt.save(twin, path)
    return twin, path


def reloaded(twin, folder):
    bt.save(twin, folder / "twin.btwin")
    return bt.load(folder / "twin.btwin")


def assert_same_answers(loaded, twin):
    before, after = twin.summary(0.9), loaded.summary(0.9)
    assert_allclose(after.div(before["sd"], axis=0), before.div(before["sd"], axis=0), atol=1e-3)
    assert list(after.index) == list(before.index)
    assert after.attrs == before.attrs
    for name in ("method", "error", "log_evidence", "log_integral", "gaussian"):
        assert getattr(loaded, name) == getattr(twin, name)


def test_a_loaded_twin_gives_the_answers_that_it_had(schools, tmp_path):
    twin, loaded = schools[0], bt.load(schools[1])
    assert_same_answers(loaded, twin)
    assert_same_answers(reloaded(loaded, tmp_path), twin)
    assert_same_answers(pickle.loads(pickle.dumps(loaded)), twin)
    for label in ("tau", "theta[0]"):
        at = twin.marginal(label).quantile([0.01, 0.3, 0.9])
        assert_allclose(loaded.marginal(label).pdf(at), twin.marginal(label).pdf(at), rtol=0.01)
    exact, pooled = (each.contrast({"theta[0]": 1, "theta[4]": -1}) for each in (twin, loaded))
    assert abs(pooled.mean() - exact.mean()) < 3 * pooled.error * exact.sd()


def test_its_draws_pass_the_live_twins_audit_and_it_audits_others(schools):
    twin, loaded = schools[0], bt.load(schools[1])
    ours, theirs = loaded.sample(seed=1), twin.sample(seed=1)["posterior"].to_dataset()
    assert ours["posterior"].to_dataset().coords.equals(theirs.coords)
    assert bt.audit(ours, twin)
    assert bt.audit(theirs, loaded)
    wrong = bt.audit(theirs.assign(tau=1.25 * theirs["tau"]), loaded)
    assert {finding.parameter for finding in wrong.findings} == {"tau"}


def test_a_hierarchical_bambi_model_is_kept(data, tmp_path):
    pytest.importorskip("bambi")
    twin = bt.twin(mixed.in_bambi(data, "cbpp")[0])
    loaded = reloaded(twin, tmp_path)
    assert_same_answers(loaded, twin)
    theirs, ours = (each.sample(seed=1)["posterior"].to_dataset() for each in (twin, loaded))
    assert {name: x.dims for name, x in ours.items()} == {n: x.dims for n, x in theirs.items()}
    assert ours.coords.equals(theirs.coords)
    assert bt.audit(theirs, loaded)


def test_what_would_give_the_rows_away_is_left_out(tmp_path):
    x, y = np.array([1.37, 2.11, -0.53]), np.array([0.71, 2.57, 0.23])
    coords = {"patient": ["Ames", "Bose", "Cole"], "day": pd.date_range("2020-01-01", periods=2)}
    with pm.Model(coords=coords) as model:
        fit = pm.Deterministic("fit", pm.Normal("slope") * x, dims="patient")
        pm.Deterministic("residual", y - fit)
        pm.Deterministic("twice", 2 * pm.Normal("daily", dims="day"), dims="day")
        pm.Deterministic("new", model["slope"] + pm.Normal.dist(0, 2))
        pm.Normal("y", fit, observed=y, dims="patient")
    twin = bt.twin(model)
    loaded = reloaded(twin, tmp_path)
    draws = loaded.sample(seed=1)
    assert set(draws["posterior"].data_vars) == {"slope", "daily", "twice", "new"}
    assert list(draws.children) == ["posterior"]
    assert "leaves out 'fit', 'residual'" in loaded.summary().attrs["notes"][-1]
    with zipfile.ZipFile(tmp_path / "twin.btwin") as archive:
        text = archive.read("bayestwin.json").decode()
    assert not [word for word in ("Ames", "1.37,", "2.57,") if word in text]
    assert draws["posterior"]["new"].std() == pytest.approx(twin.marginal("new").sd(), rel=0.05)
    assert bt.audit(twin.sample(seed=1), loaded)
    mode = {"slope": x @ y / (1 + x @ x), "daily": [0, 0], "twice": [0, 0]}
    assert bt.audit_map(mode | {"new": mode["slope"]}, loaded)
    assert bt.audit_map(mode | {"new": 0}, loaded).verdict == "fail"


def test_the_command_audits_against_it_without_pymc(schools, tmp_path):
    twin, path = schools
    twin.sample(seed=1).to_netcdf(tmp_path / "draws.nc")
    script = f"""
import atexit, runpy, sys
import bayestwin as bt
loaded = bt.load({str(path)!r})
loaded.summary(), loaded.sample()
atexit.register(lambda: print("imported:", {{"pymc", "pytensor"}} & set(sys.modules)))
sys.argv[1:] = ["audit", {str(path)!r}, {str(tmp_path / "draws.nc")!r}]
runpy.run_module("bayestwin", run_name="__main__")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "Verdict: pass" in run.stdout
    assert "imported: set()" in run.stdout


@pytest.mark.parametrize(
    "damage",
    [
        lambda manifest: manifest["state"]["fields"]["parameters"]["tuple"].pop(),
        lambda manifest: manifest["state"]["fields"].pop("digest"),
        lambda manifest: manifest["state"]["fields"].update(log_evidence=None),
        lambda manifest: manifest["state"].update(record="Graph"),
        lambda manifest: manifest.update(state=3),
    ],
)
def test_a_damaged_file_is_refused(schools, tmp_path, damage):
    with zipfile.ZipFile(schools[1]) as whole, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        damage(manifest := json.loads(whole.read("bayestwin.json")))
        bad.writestr("bayestwin.json", json.dumps(manifest))
        for name in whole.namelist()[1:]:
            bad.writestr(name, whole.read(name))
    with pytest.raises(bt.InputError, match="damaged"):
        bt.load(tmp_path / "bad")


def test_what_cannot_be_done_is_said(schools):
    twin, loaded = schools[0], bt.load(schools[1])
    with pytest.raises(bt.InputError, match=r"bayestwin\.save"):
        pickle.dumps(twin)
    for call in (
        lambda: loaded.sample(log_likelihood=True),
        lambda: loaded.posterior.logpdf(loaded.posterior.sample(1)),
        lambda: bt.compare(loaded),
    ):
        with pytest.raises(bt.InputError, match="needs the model"):
            call()
