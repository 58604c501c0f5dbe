"""Programs written against a release keep working, and the estimators that they pickled open."""

import json
import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import bayestwin as bt
from bayestwin._support.moved import MOVED
from tests.families import FAMILIES, fitted
from tests.interface import interface

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("release_*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def accepts_the_same_calls(old, new):
    """Old parameters keep their places, kinds and defaults, and new ones have defaults."""

    def positional(parameters):
        return [each for each in parameters if each[1] == "POSITIONAL_OR_KEYWORD"]

    required = {each[0] for each in old if each[2] is None}  # giving one a default breaks no call
    new = [[name, kind, None if name in required else default] for name, kind, default in new]
    return (
        positional(new)[: len(positional(old))] == positional(old)
        and all(each in new for each in old)
        and all(each in old or each[2] is not None or each[1].startswith("VAR_") for each in new)
    )


@pytest.mark.parametrize(
    "new",
    [
        [],
        [["level", "KEYWORD_ONLY", "0.95"]],
        [["level", "POSITIONAL_OR_KEYWORD", "0.9"]],
        [["X", "POSITIONAL_OR_KEYWORD", "None"], ["level", "POSITIONAL_OR_KEYWORD", "0.95"]],
        [["level", "POSITIONAL_OR_KEYWORD", "0.95"], ["seed", "KEYWORD_ONLY", None]],
    ],
    ids=["removed", "keyword-only", "other default", "displaced", "newly required"],
)
def test_a_broken_signature_is_noticed(new):
    assert not accepts_the_same_calls([["level", "POSITIONAL_OR_KEYWORD", "0.95"]], new)


@each_release
def test_names_arguments_and_flags_remain(release):
    old, new = json.loads((release / "interface.json").read_text()), interface()
    assert old["names"].keys() - new["names"].keys() == set()
    changed = [
        name
        for name, parameters in old["names"].items()
        if not accepts_the_same_calls(parameters, new["names"][name])
    ]
    assert changed == []
    for command, flags in old["flags"].items():
        assert set(flags) <= set(new["flags"][command])


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_a_moved_module_still_imports_by_its_released_name(old, new):
    assert import_module(old) is import_module(new)


@each_release
def test_pickled_estimators_predict_and_go_on_learning(release, tmp_path):
    for name, old in pickle.loads((release / "estimators.pickle").read_bytes()).items():
        new, X, y = fitted(name)
        assert clone(old).get_params() == new.get_params()
        assert old.score(X, y) == pytest.approx(new.score(X, y))
        assert old.pymc_model(X, y).named_vars.keys() == new.pymc_model(X, y).named_vars.keys()
        bt.save(old, tmp_path / "model.btwin")
        if hasattr(old, "partial_fit"):
            more = FAMILIES[name].rows(np.random.default_rng(1), 12)
            old, new = old.merge(new).partial_fit(*more), new.merge(new).partial_fit(*more)
        assert_frame_equal(old.summary(), new.summary())
