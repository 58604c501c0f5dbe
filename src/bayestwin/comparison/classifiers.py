"""How well a classifier predicts rows that it has not seen, and what its decisions cost."""

from typing import Any

import numpy as np
import pandas as pd

from bayestwin.comparison.rows import Rows, already_warned
from bayestwin.decision.assessment import Decisions, assess
from bayestwin.decision.diagnostics import Diagnostics
from bayestwin.errors import InputError, listing
from bayestwin.interface.presentable import Diagnoses


def diagnostics_on(model: Diagnoses, rows: Rows, seed: int) -> Diagnostics:
    """Cross-validate a classifier on these rows, if each has one class."""
    if rows.X is None:
        raise InputError("an estimator keeps no rows; pass X and y to cross-validate on")
    if rows.per_row:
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
