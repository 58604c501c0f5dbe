"""The lifting of plain records. `test_storage.py` opens the stored files of each format."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import bayestwin as bt
from bayestwin.interface import registry
from bayestwin.storage import migrations
from bayestwin.storage.archive import built
from bayestwin.storage.records import PlainModel, PlainRecord
from tests.kept import FIXTURES, assert_same_answers
from tests.test_storage import rewrite


def test_records_are_found_at_any_depth_and_inner_ones_first():
    prior, inner = PlainRecord("A", {}), PlainRecord("A", {"x": np.ones(2)})
    state = PlainRecord("B", {"parts": ({"key": [inner]}, PlainRecord("C", {}))})
    assert PlainModel("M", {"prior": prior}, state).records("A", "B") == [prior, inner, state]


@pytest.mark.parametrize(("version", "expected"), [(1, [3, 4]), (2, [3, 4]), (3, [4]), (4, [])])
def test_only_later_steps_run(version, expected, monkeypatch):
    ran = []
    monkeypatch.setattr(
        migrations, "_STEPS", {to: [lambda _, to=to: ran.append(to)] for to in (3, 4)}
    )
    migrations.migrate(PlainModel("M", {}, None), version)
    assert ran == expected


def test_another_packages_record_passes_unchanged_though_it_has_one_of_our_names():
    @dataclasses.dataclass(frozen=True)
    class PoissonStatistics:
        schema: object

    class Theirs:
        saved_types = (PoissonStatistics,)

    schema = PlainRecord("Schema", {"names": ("a",), "named": True})
    plain = PlainModel("Theirs", {"rate": 2}, PlainRecord("PoissonStatistics", {"schema": schema}))
    arguments, state = built(Theirs, plain, 1)
    assert (arguments, type(state), state.schema.names) == ({"rate": 2}, PoissonStatistics, ("a",))


@pytest.mark.parametrize("name", ["logistic", "lasso", "naive-bayes", "regression"])
def test_a_subclass_keeps_its_old_answers_as_its_parent_does(name, tmp_path, monkeypatch):
    parent = bt.load(old := FIXTURES / f"format_2/{name}.btwin")
    entries = registry._entries() | {"mine": type("Mine", (type(parent),), {"__module__": "mine"})}
    monkeypatch.setattr(registry, "_entries", lambda: entries)
    rewrite(path := shutil.copy(old, tmp_path), estimator="Mine")
    model = bt.load(path)
    assert (type(model).__name__, model.get_params()) == ("Mine", parent.get_params())
    assert_same_answers(model, json.loads((old.parent / "expected.json").read_text())[name])
