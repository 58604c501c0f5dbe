import json
import pickle
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

import bayestwin as bt
from bayestwin.storage.archive import FORMAT_VERSION
from tests.families import FAMILIES, fitted
from tests.kept import FIXTURES, assert_same_answers

KEPT = sorted(FIXTURES.glob("format_*/*.btwin"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.btwin"


def rewrite(path, **changes):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["bayestwin.json"] = json.dumps(json.loads(entries["bayestwin.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_loaded_model_predicts_and_goes_on_learning(name, path):
    model, X, _ = fitted(name)
    bt.save(model, path)
    loaded = bt.load(path)
    assert loaded.get_params() == model.get_params()
    assert_frame_equal(loaded.summary().iloc[:, :2], model.summary().iloc[:, :2], check_exact=True)
    for method in {"predict", "predict_proba", "score_samples"} & set(dir(model)):
        np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    if hasattr(model, "partial_fit"):
        more = FAMILIES[name].rows(np.random.default_rng(1), 12)
        assert_frame_equal(loaded.partial_fit(*more).summary(), model.partial_fit(*more).summary())


@pytest.mark.parametrize("name", FAMILIES)
def test_the_file_does_not_grow_with_the_rows(name, path):
    sizes = []
    for n in (60, 3000):
        bt.save(fitted(name, n)[0], path)
        with zipfile.ZipFile(path) as archive:
            sizes.append(sum(entry.file_size for entry in archive.infolist()))
    assert sizes[1] < sizes[0] + 200


@pytest.mark.parametrize("file", KEPT, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_files_of_every_format_open_whole(file):
    expected = json.loads((file.parent / "expected.json").read_text())[file.stem]
    assert_same_answers(bt.load(file), expected)


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("format_*/twins/*.btwin")), ids=lambda file: file.stem
)
def test_twins_of_every_format_open_whole(file):
    expected = json.loads((file.parent / "expected.json").read_text())[file.stem]
    summary = bt.load(file).summary()
    assert list(summary.index) == list(expected)
    np.testing.assert_allclose(summary, list(expected.values()), rtol=1e-7)


def test_every_estimator_has_a_file_in_the_latest_format():
    kept = {type(bt.load(file)) for file in KEPT if file.parent == KEPT[-1].parent}
    assert kept == {type(family.estimator()) for family in FAMILIES.values()}


def test_a_new_process_predicts_from_reordered_columns_without_compiling(path):
    X = pd.DataFrame({"h": [1, 2, 5, 6], "colour": ["r", "r", "b", "r"]})
    model = bt.NaiveBayes().fit(X, [0, 0, 1, 1])
    bt.save(model, path)
    script = (
        "import sys, pandas as pd, bayestwin as bt\n"
        "X = pd.DataFrame({'colour': ['r', 'r', 'b', 'r'], 'h': [1, 2, 5, 6]})\n"
        "print(bt.load(sys.argv[1]).predict_proba(X).tolist())\n"
        "assert not {'numba', 'pymc', 'pytensor'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    assert json.loads(done.stdout) == model.predict_proba(X).tolist()


labels = st.text(max_size=6)


@given(
    st.lists(labels, min_size=2, max_size=2, unique=True), st.lists(labels, min_size=4, max_size=4)
)
def test_any_names_and_levels_survive(tmp_path_factory, names, levels):
    path = tmp_path_factory.mktemp("saved") / "model.btwin"
    X = pd.DataFrame({names[0]: [1.0, 2.5, 5.0, 6.0], names[1]: pd.Series(levels, dtype=object)})
    model = bt.NaiveBayes().fit(X, [names[0], names[0], names[1], names[1]])
    bt.save(model, path)
    assert_frame_equal(bt.load(path).summary(), model.summary(), check_exact=True)


def test_any_damage_is_refused_or_harmless(path):
    model = fitted("regression")[0]
    bt.save(model, path)
    whole, refused = path.read_bytes(), 0
    for position in range(0, len(whole), 7):
        path.write_bytes(whole[:position])
        with pytest.raises(bt.InputError, match=r"truncated|not a saved"):
            bt.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            assert bt.load(path).coef_.tolist() == model.coef_.tolist()
        except bt.InputError:
            refused += 1
    assert refused > len(whole) // 14


def nulled(value):
    """Yield a manifest with each of its parts, in turn, set to null."""
    for key in value if isinstance(value, dict) else range(len(value)):
        inner = nulled(value[key]) if isinstance(value[key], dict | list) else ()
        for changed in (None, *inner):
            yield (copy := value.copy(), copy.__setitem__(key, changed))[0]


@pytest.mark.parametrize(
    "name", ["gaussian", "poisson", "regression-labels", "naive-bayes", "logistic"]
)
def test_a_null_anywhere_is_refused_or_harmless(name, path):
    model, X, y = fitted(name)
    bt.save(model, path)
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("bayestwin.json"))
    for changed in nulled(manifest):
        rewrite(path, **changed)
        with suppress(bt.InputError):
            assert np.isfinite(bt.load(path).score(X, y))


def test_foreign_files_are_refused(path):
    with pytest.raises(bt.InputError, match="No such file"):
        bt.load(path)
    path.write_bytes(pickle.dumps(fitted("gaussian")[0]))
    with pytest.raises(bt.InputError, match="not a saved bayestwin model"):
        bt.load(path)
    with path.open("wb") as file:
        np.savez(file, a=np.ones(3))
    with pytest.raises(bt.InputError, match="zip file, but not"):
        bt.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "newer bayestwin"),
        ({"estimator": "compare"}, "newer bayestwin"),
        ({"state": {"record": "ridge_prior", "fields": {}}}, "damaged"),
        ({"arguments": {"colour": 1}}, "damaged"),
    ],
)
def test_only_known_formats_and_records_are_built(path, changes, message):
    bt.save(fitted("gaussian")[0], path)
    rewrite(path, **changes)
    with pytest.raises(bt.InputError, match=message):
        bt.load(path)


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    bt.save(fitted("gaussian")[0], path)
    before = path.read_bytes()

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bt.save(fitted("regression")[0], path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_only_fitted_estimators_are_saved(path):
    with pytest.raises(NotFittedError):
        bt.save(bt.NaiveBayes(), path)
    with pytest.raises(bt.InputError, match="own estimators"):
        bt.save("model.btwin", path)
