"""How well a classifier predicts rows that it has not seen, and what its decisions cost."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayestwin.comparison.rows import Rows, already_warned
from bayestwin.decision.assessment import Decisions, assess
from bayestwin.decision.diagnostics import Diagnostics
from bayestwin.errors import InputError, Option, Row, listing
from bayestwin.estimators.arguments import positive_per_row
from bayestwin.interface.presentable import Diagnoses
from bayestwin.tables.targets import as_measurements

_MOST_TRIALS = 20_000


def by_trial(model: Any, rows: Rows) -> Rows:
    """Return rows that count successes as a row for each trial, or for a random part of them."""
    if "trials" not in rows.per_row:
        return rows
    weights = model.row_weights(rows.X, rows.y, rows.sample_weight)
    kept = weights > 0
    trials = positive_per_row("trials", rows.per_row["trials"], len(kept), weights) * kept
    successes = np.where(kept, as_measurements(rows.y, len(kept), weights), 0)
    counts = np.column_stack([trials - successes, successes])
    if (faulty := ((counts < 0) | (counts % 1 > 0)).any(axis=1)).any():
        raise InputError(
            "y must be a whole number from 0 to ", Option("trials"), ", but is not ",
            Row(int(faulty.argmax())),
        )  # fmt: skip
    ends = np.cumsum(counts, dtype=np.int64)
    total = int(ends[-1]) if len(ends) else 0
    chosen = np.random.default_rng(0).choice(total, min(total, _MOST_TRIALS), replace=False)
    positions, outcomes = np.divmod(np.searchsorted(ends, np.sort(chosen), side="right"), 2)
    return replace(rows.take(positions), y=outcomes, per_row={})


def diagnostics_on(model: Diagnoses, rows: Rows, seed: int) -> Diagnostics:
    """Cross-validate a classifier on these rows, or on their trials."""
    if rows.X is None:
        raise InputError("an estimator keeps no rows; pass X and y to cross-validate on")
    if (rows := by_trial(model, rows)).per_row:
        note = f"There are no held-out scores for rows that have {listing(rows.per_row)}."
        return Diagnostics(held_out=None, near_duplicates=(), notes=(note,))
    return model.diagnose(rows.X, rows.y, rows.sample_weight, seed)


@already_warned()
def assess_classifier(
    model: Any, rows: Rows, loss: pd.DataFrame | None, seed: int
) -> tuple[Diagnostics, Decisions | None]:
    """Return the diagnostics and, given a loss, the cost of the decisions on these rows."""
    diagnostics = diagnostics_on(model, rows, seed)
    if loss is None:
        return diagnostics, None
    some = rows.take(np.flatnonzero(model.row_weights(rows.X, rows.y, rows.sample_weight)))
    counted = some.X, some.y, some.sample_weight
    return diagnostics, assess(model, loss, counted, diagnostics.held_out, seed)
