"""Losses from files and descriptions, and what the decisions under them cost."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from bayestwin.decision.loss import average, loss_table
from bayestwin.errors import InputError, listing, unknown
from bayestwin.estimators.classifier import BayesClassifierMixin
from bayestwin.report.formatting import rounded
from bayestwin.tables.files import read_table
from bayestwin.tables.files.spellings import MISSING_AMONG_TEXT
from bayestwin.tables.labels import plain, positions

if TYPE_CHECKING:
    from bayestwin.decision.held_out import HeldOut


def read_loss(loss: Any, estimator: object) -> pd.DataFrame:
    """Return the costs for a fitted classifier, with a row for each action.

    ``loss`` is ``"zero-one"``, the path of a file, or a dict of costs by action and then by class.
    """
    if not isinstance(estimator, BayesClassifierMixin):
        raise InputError(
            f"a loss is for a classifier, which {type(estimator).__name__} is not; leave it out"
        )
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
    """Read a table whose first column, which need have no name, holds the actions."""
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


def assess(
    estimator: Any, costs: pd.DataFrame, X: pd.DataFrame, y: Any, weights: Any, seed: int
) -> tuple[dict[str, Any], list[str]]:
    """Return the Bayes risk and the realised loss on fitted rows, as a record and in words."""
    if getattr(estimator, "missing", None) == "drop":
        complete = X.notna().all(axis=1) & y.notna()
        X, y, weights = (None if each is None else each[complete] for each in (X, y, weights))
    table = estimator.bayes_risk(costs, X, y, sample_weight=weights, seed=seed)
    taken = pd.Series(estimator.decide(X, costs)).value_counts().reindex(costs.index, fill_value=0)

    counts = ", ".join(f"{action!r} for {count:,}" for action, count in taken.items())
    sentences = [
        f"Under the loss, the decisions on {len(X):,} fitted rows are {counts}.",
        f"Bayes risk: {_figure(table.loc['bayes_risk'])} a row, if the model is right. "
        + " ".join(table.attrs["notes"]),
        f"Realised loss: {_figure(table.loc['realised_loss'])} a row. The model has seen "
        "these rows, which may flatter it.",
    ]
    actions = {str(action): count for action, count in taken.items()}
    return {**table.to_dict("index"), "actions": actions}, sentences


def assess_held_out(held_out: "HeldOut", costs: pd.DataFrame) -> tuple[dict[str, float], str]:
    """Return the realised loss on rows that each came from a fit without them."""
    matrix = costs.to_numpy()[:, positions(held_out.classes, [*map(plain, costs.columns)])]
    paid = matrix[(held_out.probabilities @ matrix.T).argmin(axis=1), held_out.truth]
    keys = "estimate", "standard_error", "rows"
    record = dict(zip(keys, average(paid, held_out.weights), strict=True))
    return record, f"Realised loss on held-out rows: {_figure(record)} a row."


def _figure(record: Any) -> str:
    estimate, error = record["estimate"], record["standard_error"]
    return f"{rounded(estimate, error, digits=2)} ± {rounded(error, error, digits=2)}"
