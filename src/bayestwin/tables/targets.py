"""The columns that go with a table: its target and its weights."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from bayestwin import limits
from bayestwin._support.typing import Floats, Label
from bayestwin.errors import InputError, Message, Option, Row, quote, warn
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import (
    FILL_OR_DROP,
    FILL_OR_REMOVE,
    Table,
    as_table,
    kind_of,
    refuse_cells,
    require_finite,
)

_LARGEST_WEIGHT = 1e100  # its sums and squares are still far from overflowing


def as_column(values: Any, what: str, n_rows: int) -> tuple[Table, str]:
    """Return a one-column table of the right length, and how messages should refer to it."""
    if values is None:
        raise InputError("this model requires y to be passed, but the target y is None")
    if issparse(values) or np.isscalar(values):
        raise InputError(f"{what} must be a dense column with a value for each row")
    try:
        table = as_table(values, flat=True)
    except InputError as error:
        first, *rest = Message(error).parts
        raise InputError(str(first).replace("X ", f"{what} ", 1), *rest) from None
    if len(table.names) != 1:
        raise InputError(f"{what} must be one column, but has {len(table.names)}")
    if table.n_rows != n_rows:
        raise InputError(
            f"X has {n_rows} rows but {what} has {table.n_rows}; give one value for each row"
        )
    if table.schema.named:
        return table, f"{what} (column {quote(table.names[0])})"
    for series in table.series:
        kind_of(series, what)
    return table, what


def _target(y: Any, n_rows: int) -> tuple[Table, str]:
    table, what = as_column(y, "the target y", n_rows)
    if not table.flat and not table.schema.named:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    return table, what


def _floats(table: Table, what: str, missing: str, weights: Floats | None = None) -> Floats:
    if table.kinds[0] == "text":
        raise InputError(f"{what} must hold numbers, but holds text")
    values = table.numbers(0).astype(float, copy=False)
    require_finite(values, what, missing=missing, weights=weights)
    return values if weights is None else np.where(weights > 0, values, 0.0)


def as_measurements(y: Any, n_rows: int, weights: Floats | None = None) -> Floats:
    """Return a regression target as finite floats. Rows of weight zero get 0."""
    return _floats(*_target(y, n_rows), FILL_OR_DROP, weights)


def _stringified(categories: Any) -> str | None:
    """Name the type of the first category that is neither a number nor text."""
    odd = (each for each in categories.tolist() if not isinstance(each, str | Real | np.generic))
    return next((type(each).__name__ for each in odd), None)


def as_classes(
    y: Any, n_rows: int, weights: Floats | None = None, *, fitting: bool = True
) -> Labels:
    """Return a classification target as labels. Only a row of weight zero may lack one."""
    table, what = _target(y, n_rows)
    if table.kinds[0] == "number":
        require_finite(table.numbers(0), what, missing=FILL_OR_DROP, weights=weights)
    labels = table.labels(0)
    holes = labels.codes < 0
    if weights is not None and not weights.all():
        holes &= weights > 0
        labels = labels.among(weights > 0)
    refuse_cells(holes, what, "missing", FILL_OR_DROP)
    if fitting and labels.declared and (odd := _stringified(table.series[0].cat.categories)):
        warn(
            f"The classes are of type {odd}, so they become text, and predictions will not equal "
            "y; pass y.astype(str)."
        )
    fractions = [level for level in labels.levels if isinstance(level, float)]
    if fractions and not labels.declared:
        raise InputError(
            f"Unknown label type: continuous. {what} has values such as {fractions[0]}; use a "
            "regression, or make the classes text, as a file's are with ",
            Option("types", {table.names[0]: "text"}),
        )
    if len({isinstance(level, str) for level in labels.levels}) > 1:
        raise InputError(f"{what} mixes numbers with text; make the classes all text")
    limits.CLASSES.check(len(labels.levels), what)
    return labels


def listed_classes(classes: Any) -> tuple[Label, ...]:
    """Return the labels that the ``classes`` argument of ``partial_fit`` lists."""
    if np.isscalar(classes):
        raise InputError(f"classes must be a list of labels, not {classes!r}")
    listed = list(classes)
    return as_classes(listed, len(listed)).levels


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Return weights as finite floats, none negative. A weight of k counts as k copies."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _floats(*as_column(sample_weight, "sample_weight", n_rows), FILL_OR_REMOVE)
    if (negative := weights < 0).any():
        raise InputError(
            "sample_weight is negative ",
            Row(int(negative.argmax())),
            "; a weight counts copies of a row, so it must be 0 or more",
        )
    if weights.max(initial=0) > _LARGEST_WEIGHT:
        raise InputError(
            f"sample_weight is {weights.max():g} ",
            Row(int(weights.argmax())),
            ", which is too many copies of a row to count; scale the weights down",
        )
    return weights


def take_rows(values: Any, rows: np.ndarray) -> Any:
    """Return some rows of a table, a target or weights, in a form that they could have come in."""
    if values is None or np.isscalar(values):
        return values
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.iloc[rows]
    table = as_table(values, flat=True, sparse=True).take(rows)
    if table.matrix is not None:
        return table.matrix[:, 0] if table.flat else table.matrix
    frame = pd.DataFrame(dict(enumerate(table.series)), range(table.n_rows))
    frame.columns = table.names if table.schema.named else range(len(table.names))
    if table.flat:
        return frame.iloc[:, 0].rename(table.names[0] if table.schema.named else None)
    return frame
