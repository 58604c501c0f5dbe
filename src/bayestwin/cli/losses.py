"""Losses from files and descriptions."""

from typing import Any

import pandas as pd

from bayestwin.decision.assessment import require_classifier
from bayestwin.decision.loss import loss_table
from bayestwin.errors import InputError, listing, unknown
from bayestwin.tables.files import read_table
from bayestwin.tables.files.spellings import MISSING_AMONG_TEXT


def read_loss(loss: Any, estimator: Any) -> pd.DataFrame:
    """Return the costs for a fitted classifier, with a row for each action.

    ``loss`` is ``"zero-one"``, the path of a file, or a dict of costs by action and then by class.
    """
    require_classifier(estimator)
    if isinstance(loss, dict):
        loss = _from_tables(loss, [str(label) for label in estimator.classes_])
    elif loss != "zero-one":
        loss = _from_file(loss)
    return loss_table(loss, estimator.classes_)


def _from_tables(loss: dict[str, Any], classes: list[str]) -> pd.DataFrame:
    for action, costs in loss.items():
        if not isinstance(costs, dict) or any(type(c) not in (int, float) for c in costs.values()):
            raise InputError(
                f"the loss of action {action!r} must be a table with a number for each of "
                f"{listing(classes)}, not {costs!r}"
            )
        for label in costs:
            if label not in classes:
                raise unknown(f"class in the loss of action {action!r}:", label, classes)
        if lacking := [label for label in classes if label not in costs]:
            raise InputError(f"the loss of action {action!r} needs a cost for {listing(lacking)}")
    return pd.DataFrame(list(loss.values()), index=list(loss), columns=classes)


def _from_file(path: str) -> pd.DataFrame:
    """Return the costs in a file whose first column, named or not, holds the actions."""
    verbatim: dict[str, Any] = {
        "letter_case": "keep",
        "not_missing": [word for word in MISSING_AMONG_TEXT if word],
    }
    first = "column_1"
    labels = read_table(path, header=0, columns=[first], types={first: "text"}, **verbatim)[first]
    corner, actions = labels.iloc[0], labels.iloc[1:]
    if actions.isna().any():
        raise InputError(f"{path}: each row needs the name of its action in the first column")
    named = [] if pd.isna(corner) else [corner]
    costs = read_table(path, header=1, types=dict.fromkeys(named, "text"), **verbatim)
    return costs.drop(columns=named).set_axis(actions.tolist())
