"""Which rows count: those of positive weight that were not dropped for a missing cell."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError, unknown
from bayestwin.tables.table import FILL_OR_DROP, Table, require_finite
from bayestwin.tables.targets import as_column, as_weights, take_rows


def weights_after_dropping(
    table: Table, y: Any, sample_weight: Any, missing: str, *, only_target: bool = False
) -> tuple[Floats | None, int]:
    """Return weights that are zero for the rows that ``missing`` drops, and how many those are."""
    if missing not in ("raise", "drop"):
        raise unknown("value of missing", missing, ("raise", "drop"))
    weights = as_weights(sample_weight, table.n_rows)
    if missing == "raise":
        return weights, 0
    needed = [] if only_target else [table]
    needed += [] if y is None else [as_column(y, "the target y", table.n_rows)[0]]
    holes = np.zeros(table.n_rows, dtype=bool)
    for source in needed:
        for values in source.series or source.matrix.T:
            holes |= np.asarray(pd.isna(values))
    if not holes.any():
        return weights, 0
    weights = np.ones(table.n_rows) if weights is None else weights
    return np.where(holes, 0.0, weights), int(np.count_nonzero(weights[holes]))


def dropped_note(count: int) -> list[str]:
    """Return the sentence that reports dropped rows, if there are any."""
    rows = (
        "1 row with a missing cell was" if count == 1 else f"{count:,} rows with missing cells were"
    )
    return [f"{rows} left out."] if count else []


def no_rows(n_dropped: int = 0) -> str:
    """Say why there is nothing to learn from."""
    if n_dropped:
        return (
            f"all {n_dropped:,} rows have a missing cell, so none is left to learn from; fill or "
            "drop the columns with the most holes"
        )
    return "there are no rows to learn from (0 samples, or every sample weight is zero)"


@dataclass(frozen=True, eq=False)
class Counted:
    """The rows that count, their positions among those given, and how many had missing cells."""

    table: Table
    y: Any
    weights: Floats | None
    positions: Integers
    n_dropped: int

    @classmethod
    def of(cls, table: Table, y: Any, sample_weight: Any, missing: str) -> "Counted":
        """Leave out rows of weight zero and those that ``missing`` drops. Some must remain."""
        weights, n_dropped = weights_after_dropping(table, y, sample_weight, missing)
        kept = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        if not len(kept):
            raise InputError(no_rows(n_dropped))
        if len(kept) < table.n_rows:
            # Faults are sought before the cut, so that messages give the user's positions.
            numeric = [column for column, kind in enumerate(table.kinds) if kind == "number"]
            table.require_finite(numeric, missing=FILL_OR_DROP, weights=weights)
            if y is not None:
                target, what = as_column(y, "the target y", table.n_rows)
                if target.kinds == ("number",):
                    require_finite(target.numbers(0), what, missing=FILL_OR_DROP, weights=weights)
            table, y = table.take(kept), take_rows(y, kept)
        weights = None if weights is None or sample_weight is None else weights[kept]
        return cls(table, y, weights, kept, n_dropped)


def finite_rows(table: Table, missing: str, weights: Floats | None = None) -> Floats:
    """Return the table as one finite matrix, with zeros in the rows of weight zero.

    ``missing`` is the remedy to give for a missing cell.
    """
    rows = np.column_stack(table.parts()).astype(float, copy=False)
    if weights is not None:
        rows[weights == 0] = 0
    if not np.isfinite(rows).all():
        table.require_finite(missing=missing, weights=weights)
    return rows
