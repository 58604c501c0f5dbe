"""Which rows count: those of positive weight that were not dropped for a missing cell."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError, Message, Option, unknown, warn
from bayestwin.tables.containers import check_pairing
from bayestwin.tables.partitions import is_partitioned, map_partitions
from bayestwin.tables.table import FILL_OR_DROP, Table, require_finite
from bayestwin.tables.targets import as_column, as_weights, take_rows

# Fractional weights are often meant, as shares of rows. Those whose mean is further than this
# factor from 1 make the posterior much too narrow or too wide, unless they are counts.
_MEAN_WEIGHT_FACTOR = 3
_WEIGHTS_ARE_COUNTS = Message(
    "a weight counts copies of a row. If the weights are only relative, scale them to a mean of 1; "
    "if they are inverse variances, a regression takes them as ",
    Option("precision_weight"),
    ".",
)


def weights_after_dropping(
    table: Table, y: Any, sample_weight: Any, missing: str, *, only_target: bool = False
) -> tuple[Floats | None, int]:
    """Return weights that are zero for the rows that ``missing`` drops, and how many those are.

    Every fit passes through here, so this also warns of mispaired rows and of unlikely weights.
    """
    if missing not in ("raise", "drop"):
        raise unknown("value of missing", missing, ("raise", "drop"))
    weights = as_weights(sample_weight, table.n_rows)
    check_pairing(table, y=y, sample_weight=sample_weight)
    if weights is not None:
        _check_counts(weights)
    if missing == "raise":
        return weights, 0
    needed = [] if only_target else [table]
    needed += [] if y is None else [as_column(y, "the target y", table.n_rows)[0]]
    holes = np.zeros(table.n_rows, dtype=bool)
    for source in needed:
        for values in source.series if source.matrix is None else source.matrix.T:
            holes |= np.asarray(pd.isna(values))
    if not holes.any():
        return weights, 0
    weights = np.ones(table.n_rows) if weights is None else weights
    return np.where(holes, 0.0, weights), int(np.count_nonzero(weights[holes]))


def _check_counts(weights: Floats) -> None:
    n_rows, total = np.count_nonzero(weights), weights.sum()
    usual = n_rows / _MEAN_WEIGHT_FACTOR <= total <= n_rows * _MEAN_WEIGHT_FACTOR
    if n_rows > 1 and (not usual or abs(total - 1) < 1e-6) and (weights != np.rint(weights)).any():
        warn(f"These {n_rows:,} rows count as {_total(total)}, since ", _WEIGHTS_ARE_COUNTS)


def _total(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def weights_note(count: float) -> list[str]:
    """Return the sentence that reports a total weight that is no whole number, if it is none."""
    if abs(count - round(count)) < 1e-6:
        return []
    return [Message(f"The rows count as {_total(count)}, since ", _WEIGHTS_ARE_COUNTS)]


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


def scored_rows(
    model: Any,
    answer: Callable[..., np.ndarray],
    X: Any,
    y: Any,
    sample_weight: Any,
    **per_row: Any,
) -> tuple[np.ndarray, pd.Series | None, Floats]:
    """Return ``answer(X)``, y and the weights, without the rows that the model drops.

    X may be a Dask collection, of which only these three columns come into memory.
    """
    task = partial(_scored, model, answer)
    if is_partitioned(X):
        from dask import compute

        parts = compute(*map_partitions(task, X, y=y, sample_weight=sample_weight, **per_row))
    else:
        parts = (task(X, y, sample_weight, **per_row),)
    if not (parts := [part for part in parts if part is not None]):
        raise InputError("there are no rows to score, or every row has a missing cell")
    answers, targets, weights = zip(*parts, strict=True)
    return (
        np.concatenate(answers),
        None if y is None else pd.concat(targets, ignore_index=True),
        np.concatenate(weights),
    )


def _scored(model: Any, answer: Any, X: Any, y: Any, sample_weight: Any, **per_row: Any) -> Any:
    complete = model.row_weights(X, y) > 0
    check_pairing(X, sample_weight=sample_weight, **per_row)
    if not complete.any():
        return None
    weights = as_weights(1 if sample_weight is None else sample_weight, len(complete))
    if y is not None:
        target = as_column(y, "the target y", len(complete))[0]
        y = (target.series[0] if target.series else pd.Series(target.numbers(0)))[complete]
    if not complete.all():
        kept = np.flatnonzero(complete)
        X, weights = take_rows(X, kept), take_rows(weights, kept)
        per_row = {name: take_rows(values, kept) for name, values in per_row.items()}
    return answer(X, **per_row), y, weights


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
