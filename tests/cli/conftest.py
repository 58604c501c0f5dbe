import io
import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayestwin as bt
from bayestwin.auditing import Audit, Check
from bayestwin.cli import main


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def csv(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.DataFrame(self.json["table"]).set_index("parameter").astype(float)

    @property
    def refusal(self):
        """The one message of a command that met bad input."""
        assert (self.status, self.out) == (2, ""), self.err
        (message,) = (line for line in self.err.splitlines() if not line.startswith("Running"))
        assert message.startswith("error: ")
        return message


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. A first argument is split at spaces."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        status = main([*words.split(), *map(str, more)])
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def process(tmp_path, monkeypatch):
    """Like `cli`, in a process of its own."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more, python=()):
        command = [sys.executable, *python, "-m", "bayestwin", *words.split(), *map(str, more)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def trees(tmp_path, rng):
    """A table with numbers, labels, two targets and weights, saved as trees.csv."""
    kind = rng.choice(["ash", "elm", "oak"], 90, p=[0.5, 0.3, 0.2])
    frame = pd.DataFrame(
        {
            "girth": rng.normal(3.1, 0.7, 90) + (kind == "oak"),
            "age": rng.normal(40, 9, 90) - 12 * (kind == "elm"),
            "soil": rng.choice(["clay", "loam", "sand"], 90),
            "kind": kind,
            "copies": rng.integers(0, 4, 90),
        }
    )
    frame["height"] = 4 * frame["girth"] + 0.1 * frame["age"] + rng.normal(0, 1.3, 90)
    frame.to_csv(tmp_path / "trees.csv", index=False)
    return frame


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a file of 90 rows arrive in several pieces, as a large one does."""
    monkeypatch.setattr("bayestwin.tables.files.delimited.BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr("bayestwin.tables.files.parquet.BLOCK_CELLS", 60)
    monkeypatch.setattr("bayestwin.cli.sources.CHUNK_BYTES", 1)


@pytest.fixture(scope="session")
def prepared():
    return bt.compare(bt.BayesianGaussian(), np.linspace(1, 4, 12) ** 0.5, seed=1)


@pytest.fixture
def twin(monkeypatch, prepared):
    """Answer comparisons with a prepared result: the `verdicts` in turn, then passes."""

    class Twin:
        def __init__(self):
            self.verdicts, self.calls = [], []

        def __call__(self, fitted, rows, settings, **options):
            self.calls.append({"fitted": fitted, "rows": rows, "settings": settings, **options})
            check = Check("draws", self.verdicts.pop(0) if self.verdicts else "pass", ["Prepared."])
            table = prepared.table.copy()
            table.attrs["notes"] = list(options["notes"])
            audit = Audit((check,), prepared.audit.table)
            return replace(prepared, audit=audit, table=table, seed=options["seed"])

    monkeypatch.setattr("bayestwin.comparison.twins.compare_fitted", stand_in := Twin())
    return stand_in


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return Path(name)

    return write
