"""`bayestwin convert` on the pickles of each release, and on what is no such pickle."""

import gzip
import json
import pickle
import sys
import types
from collections import OrderedDict
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import bayestwin as bt
from bayestwin.cli import main
from bayestwin.storage.pickled import Placeholder, plain, unpickled
from tests.families import FAMILIES, fitted
from tests.kept import FIXTURES, assert_same_answers

PICKLES = sorted(file for file in FIXTURES.glob("release_*/*") if file.suffix != ".json")
LATEST = FIXTURES / "release_0_3"
EXPECTED = json.loads((LATEST / "expected.json").read_text())


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    """Convert some bytes in an empty folder. Return the status, the output and the messages."""
    monkeypatch.chdir(tmp_path)

    def run(content, new="new.btwin"):
        Path("old.pkl").write_bytes(content)
        return main(["convert", "old.pkl", new]), *capsys.readouterr()

    return run


@pytest.fixture
def old(monkeypatch):
    """Return a function that gives one of a release's estimators, as an object to pickle anew."""
    held = unpickled((LATEST / "estimators.pickle").read_bytes())
    kept = {"_fitted_with", "_statistics", "unseen"}

    def stand_in(value):
        if isinstance(value, dict):
            return {key: stand_in(item) for key, item in value.items()}
        if not isinstance(value, Placeholder) or not value.module.startswith("bayestwin"):
            return plain(value)
        name = f"{value.module}.of_an_old_release"
        monkeypatch.setitem(sys.modules, name, sys.modules.get(name) or types.ModuleType(name))
        kind = type(value.name, (), {"__module__": name})
        made = vars(sys.modules[name]).setdefault(value.name, kind)()
        if "_solution" in (state := value.state):
            state = {key: state[key] for key in kept & state.keys()} | {"_solution": None}
        vars(made).update(stand_in({key: state[key] for key in state.keys() - {"terms"}}))
        return made

    return lambda name: stand_in(held[name])


@pytest.mark.parametrize("file", PICKLES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_every_released_pickle_gives_model_files_with_its_answers(file, convert):
    status, out, err = convert(file.read_bytes())
    assert (status, err) == (0, "")
    expected = json.loads((file.parent / "expected.json").read_text())
    names = list(unpickled(file.read_bytes()))
    assert [Path(line) for line in out.splitlines()] == [Path(f"new/{n}.btwin") for n in names]
    for name in names:
        model = bt.load(f"new/{name}.btwin")
        assert_same_answers(model, expected[name], integrated_anew=True)
        if name in FAMILIES and hasattr(model, "partial_fit"):
            model.partial_fit(*FAMILIES[name].rows(np.random.default_rng(1), 12))
            assert model.n_samples_seen_ == 42
    if "labelled-prior" in names:  # of these, set after the fit, only the first was in force
        model = bt.load("new/labelled-prior.btwin")
        assert (model.unseen, model.fit_intercept) == ("average", True)


def by_joblib(value, **options):
    joblib.dump(value, "dumped", **options)
    return Path("dumped").read_bytes()


@pytest.mark.parametrize(
    "dump",
    [
        *(lambda value, protocol=each: pickle.dumps(value, protocol) for each in (2, 3, 4, 5)),
        lambda value: gzip.compress(pickle.dumps(value)),
        by_joblib,
        lambda value: by_joblib(value, compress=True),
    ],
    ids=["2", "3", "4", "5", "gzip", "joblib", "joblib-compressed"],
)
def test_one_estimator_gives_one_file(dump, convert, old):
    assert convert(dump(old("regression-labels"))) == (0, "new.btwin\n", "")
    assert_same_answers(bt.load("new.btwin"), EXPECTED["regression-labels"])


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


@pytest.mark.parametrize("dump", [pickle.dumps, by_joblib])
def test_other_entries_of_a_dict_are_named_and_never_run(dump, convert, old):
    rows = pd.DataFrame({"day": pd.date_range("2020", periods=2), "note": [Touches(), "a"]})
    held = OrderedDict({"../up": old("gaussian"), 7: old("poisson"), "rows": rows, "x": Touches()})
    status, _, err = convert(dump(held), "models")
    assert (status, "'rows'" in err, "'x'" in err) == (0, True, True)
    assert {path.name for path in Path("models").iterdir()} == {".._up.btwin", "7.btwin"}
    assert not Path("touched").exists()


def test_what_a_model_needs_beyond_the_list_is_refused_and_never_run(convert, old):
    model = old("gaussian")
    model._fitted_with["prior"] = Touches()
    status, _, err = convert(pickle.dumps(model))
    assert (status, "pathlib" in err) == (2, True)
    assert not Path("touched").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda old: b"", "not a pickle"),
        (lambda old: b"x,y\n1,2\n", "not a pickle"),
        (lambda old: pickle.dumps(old("gaussian"))[:-30], "truncated"),
        (lambda old: (FIXTURES / "format_1/poisson.btwin").read_bytes(), "needs no converting"),
        (lambda old: pickle.dumps([old("gaussian")]), "holds a list"),
        (lambda old: pickle.dumps({"a": 1}), "holds a dict"),
        (lambda old: pickle.dumps(make_pipeline(bt.NaiveBayes())), "sklearn.pipeline.Pipeline"),
        (lambda old: pickle.dumps(bt.NaiveBayes()), "never fitted"),
        (lambda old: pickle.dumps(fitted("gaussian")[0]), f"from version {bt.__version__}"),
        (lambda old: pickle.dumps(dict.fromkeys("aA", old("gaussian"))), "would share the file"),
    ],
)
def test_anything_else_is_refused_with_its_cause(content, message, convert, old):
    status, out, err = convert(content(old))
    assert (status, out) == (2, "")
    assert message in err
    assert list(Path().iterdir()) == [Path("old.pkl")]


def test_the_pickle_is_never_written_over(convert, old):
    status, _, err = convert(content := pickle.dumps(old("gaussian")), "old.pkl")
    assert (status, "would destroy an input" in err) == (2, True)
    assert Path("old.pkl").read_bytes() == content


@pytest.mark.parametrize("file", PICKLES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_an_old_pickle_does_not_open_directly(file):
    with pytest.raises((bt.InputError, ImportError, AttributeError)):
        joblib.load(file)


@pytest.mark.parametrize(("stamp", "remedy"), [(None, "bayestwin convert"), ("0.0", "version 0.0")])
def test_an_estimator_refuses_the_state_of_another_version(stamp, remedy):
    state = fitted("gaussian")[0].__getstate__()
    del state["_bayestwin_version"]
    with pytest.raises(bt.InputError, match=remedy):
        bt.BayesianGaussian().__setstate__(state | ({"_bayestwin_version": stamp} if stamp else {}))
