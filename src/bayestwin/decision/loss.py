"""Conditional risk and the decision of least risk, from any classifier's probabilities."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Label
from bayestwin.errors import InputError, listing
from bayestwin.tables.labels import matching_order, plain
from bayestwin.tables.table import as_table

_SUM_TOLERANCE = 1e-4  # admits probabilities held in single precision or printed to five places


def _distinct(labels: Iterable[Any], what: str) -> list[Label]:
    index = pd.Index([plain(label) for label in labels], dtype=object)
    if index.has_duplicates:
        repeated = listing(index[index.duplicated()].unique())
        raise InputError(f"{what} must have distinct labels, but {repeated} comes more than once")
    return list(index)


def loss_table(loss: Any, classes: Iterable[Any]) -> pd.DataFrame:
    """Validate a loss, and return it as floats with its columns in the order of ``classes``."""
    labels = _distinct(classes, "the classes")
    if isinstance(loss, str) and loss == "zero-one":
        return pd.DataFrame(1 - np.eye(len(labels)), index=labels, columns=labels)
    if not isinstance(loss, pd.DataFrame):
        raise InputError(
            "loss must be 'zero-one' or a pandas DataFrame, whose labels say which way to read it: "
            f"pd.DataFrame(costs, index=actions, columns=[{listing(labels)}])"
        )
    actions, found = _distinct(loss.index, "the loss's rows"), _distinct(loss, "the loss's columns")
    if not actions:
        raise InputError("the loss has no rows; give it one for each action")
    if (order := matching_order(found, labels)) is None:
        lacking = [label for label in labels if label not in found]
        extra = [label for label in found if label not in labels]
        wrong = {"lacks": lacking, "also has": extra}
        faults = [f"it {verb} {listing(names)}" for verb, names in wrong.items() if names]
        transposed = matching_order(actions, labels) is not None
        raise InputError(
            f"the loss must have a column for each true class ({listing(labels)}) and a row for "
            f"each action, but {' and '.join(faults)}"
            + ("; if its rows are the true classes, transpose the table" if transposed else "")
        )
    costs = (
        loss.iloc[:, order].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    )
    if not np.isfinite(costs).all():
        row, column = np.argwhere(~np.isfinite(costs))[0]
        raise InputError(
            f"the loss of action {actions[row]!r} when the class is {labels[column]!r} must be a "
            f"finite number, not {plain(loss.iloc[row, order[column]])!r}"
        )
    return pd.DataFrame(costs, index=loss.index, columns=labels)


def _probabilities(probabilities: Any, classes: Any) -> tuple[Floats, Sequence[Any], Any]:
    """Return a matrix of probabilities, the class of each column, and the rows' index if any."""
    if isinstance(probabilities, dict) and all(map(np.isscalar, probabilities.values())):
        probabilities = pd.Series(probabilities)
    if isinstance(probabilities, pd.Series):
        probabilities = probabilities.to_frame().T
    framed = isinstance(probabilities, pd.DataFrame)
    table = as_table(probabilities, flat=True)
    matrix = np.column_stack(table.parts()).astype(float, copy=False)
    matrix = matrix.T if table.flat else matrix
    own = list(probabilities.columns) if framed else list(table.names)
    if classes is None:
        if not (framed or table.schema.named):
            raise InputError(
                "these probabilities have no labels; say which class each column is for, as in "
                "classes=model.classes_"
            )
        classes = own
    elif table.schema.named:
        raise InputError("these probabilities are labelled by their columns; leave classes out")
    if len(classes) != matrix.shape[1]:
        raise InputError(
            f"there are {matrix.shape[1]} probabilities a row but {len(classes)} classes"
        )
    valid = (matrix >= 0).all(axis=1) & (np.abs(matrix.sum(axis=1) - 1) <= _SUM_TOLERANCE)
    if not valid.all():
        row = valid.argmin()
        raise InputError(
            f"each row of probabilities must be 0 or more and add up to 1, but row {row} is "
            f"{listing(matrix[row].tolist())}; pass the result of predict_proba, or normalise it"
        )
    return matrix, classes, probabilities.index if framed else None


def risk(probabilities: Any, loss: Any, *, classes: Any = None) -> pd.DataFrame:
    """Return each action's conditional risk: its loss, averaged over the class probabilities.

    Parameters
    ----------
    probabilities
        A frame with a column for each class; a series or a dict for a single row; or an array,
        such as any classifier's ``predict_proba`` gives, together with ``classes``.
    loss
        A DataFrame with a row for each action and a column for each true class, read by label.
        Actions need not be classes. ``"zero-one"`` charges 1 for each wrong class.
    classes
        The class of each column of an unlabelled array.

    Returns
    -------
    pandas.DataFrame
        A row for each row of ``probabilities`` and a column for each action.

    Notes
    -----
    A loss whose columns are not exactly the classes is refused, and so is a bare array, which does
    not say which way to read it. The column ``"1"``, as a CSV header gives it, serves the class
    ``1``.

    Examples
    --------
    >>> loss = pd.DataFrame({"ill": [1, 20], "well": [1, 0]}, index=["treat", "wait"])
    >>> risk({"ill": 0.1, "well": 0.9}, loss).iloc[0].to_dict()
    {'treat': 1.0, 'wait': 2.0}
    """
    matrix, labels, index = _probabilities(probabilities, classes)
    costs = loss_table(loss, labels)
    return pd.DataFrame(matrix @ costs.to_numpy().T, index=index, columns=costs.index)


def decide(probabilities: Any, loss: Any, *, classes: Any = None) -> np.ndarray:
    """Return the action of least `risk` for each row. Of equal risks, the first action wins."""
    risks = risk(probabilities, loss, classes=classes)
    return risks.columns.to_numpy()[risks.to_numpy().argmin(axis=1)]


def average(values: Floats, weights: Floats | None = None) -> tuple[float, float, float]:
    """Return a mean, its standard error (NaN for a single row) and the number of rows.

    A weight of k counts as k rows.
    """
    count = len(values) if weights is None else float(weights.sum())
    if count == 0:
        raise InputError("there are no rows to average over (0 rows, or every weight is zero)")
    mean = float(np.average(values, weights=weights))
    variance = np.average((values - mean) ** 2, weights=weights)
    return mean, float(np.sqrt(variance / (count - 1))) if count > 1 else np.nan, float(count)
