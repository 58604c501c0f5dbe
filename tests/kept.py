"""The answers that are kept beside each stored model, and the writing of a new format's fixture.

`python -m tests.kept` writes `tests/fixtures/format_N/` for the current format, once.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayestwin as bt
from tests.families import FAMILIES, fitted

FIXTURES = Path(__file__).parent / "fixtures"
PREDICTIONS = ("predict", "predict_proba", "score_samples")


def answers(model, X):
    """Return, as JSON would hold them, a model's summary and its predictions for a few rows."""
    summary, rows = model.summary(), X[:5]
    found = {
        "labels": list(summary.index),
        "summary": summary.to_numpy().tolist(),
        "n_dropped": model.n_dropped_,
        "rows": rows.to_dict("list") if isinstance(rows, pd.DataFrame) else rows.tolist(),
    }
    if error := getattr(model.posterior_, "error", 0):
        found["error"] = float(error)
    for method in PREDICTIONS:
        if hasattr(model, method):
            found[method] = np.asarray(getattr(model, method)(rows)).tolist()
    return found


def assert_same_answers(model, expected, *, integrated_anew=False):
    """``integrated_anew`` says that the model comes from a pickle, which held no integral."""
    assert model.n_dropped_ == expected.get("n_dropped", 0)
    summary, table = model.summary(), np.array(expected["summary"], float)
    assert list(summary.index) == expected["labels"]
    # A posterior that is integrated on opening may move by the error that it stated, in sds.
    moves = np.full(6, 2 * expected.get("error", 0.0))
    error = getattr(model.posterior_, "error", 0.0)
    sampled = error > 1e-3 and (integrated_anew or hasattr(model, "statistics_"))
    if sampled:  # and so not the same twice
        moves[2:] += error
    if sampled or any(label.startswith("group_corr") for label in summary.index):
        moves[4:] += 0.02  # as the manual put the ends' error, which `error` once left out
    sds = np.where(np.isfinite(table[:, 3]), table[:, 3], (table[:, 5] - table[:, 4]) / 4)
    same = np.isclose(summary, table, 1e-7, np.nan_to_num(sds)[:, None] * moves, equal_nan=True)
    if integrated_anew and "noise_dof" in summary.index:  # whose moments were wrongly NaN
        same[-1, 2:4] |= np.isnan(table[-1, 2:4])
    assert same.all(), summary - table
    for method in expected.keys() & PREDICTIONS:
        rows = expected["rows"]
        found = getattr(model, method)(pd.DataFrame(rows) if isinstance(rows, dict) else rows)
        if np.asarray(found).dtype.kind == "f":
            np.testing.assert_allclose(found, expected[method], rtol=1e-7, atol=1e-12)
        else:
            assert list(found) == expected[method]


def write_answers(path, by_name):
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in by_name.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_format(folder):
    """Save a fit of each family into a new folder, with the answers that it has when loaded."""
    folder.mkdir()
    expected = {}
    for name in FAMILIES:
        model, X, _ = fitted(name, 40)
        bt.save(model, path := folder / f"{name}.btwin")
        expected[name] = answers(bt.load(path), X)
    write_answers(folder / "expected.json", expected)
    write_twins(folder / "twins")


def write_twins(folder):
    """Save a twin by each method, and a formula's, with their summaries when loaded."""
    from tests.model_twin import models, small

    folder.mkdir()
    bt.save(bt.twin(models.eight_schools()), folder / "quadrature.btwin")
    bt.save(bt.twin(small.EIGHT.model(centred=True)), folder / "leaves.btwin")
    rows = FIXTURES.parent.parent / "models" / "data" / "simulated-falls.csv"
    command = ["fit", "formula", rows, "--formula", "falls ~ night_lights + (1|ward)"]
    command += ["--family", "poisson", "--save", folder / "formula.btwin"]
    subprocess.run([sys.executable, "-m", "bayestwin", *command], check=True)
    tables = {path.stem: bt.load(path).summary() for path in sorted(folder.glob("*.btwin"))}
    write_answers(
        folder / "expected.json", {k: each.T.to_dict("list") for k, each in tables.items()}
    )


if __name__ == "__main__":
    from bayestwin.storage.migrations import FORMAT_VERSION

    write_format(FIXTURES / f"format_{FORMAT_VERSION}")
