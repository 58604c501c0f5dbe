"""What a classifier's decisions cost under a loss: in theory, and on real rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from bayestwin._support.formatting import rounded
from bayestwin._support.typing import Seed
from bayestwin.decision.loss import average
from bayestwin.errors import InputError, Option
from bayestwin.tables.labels import plain, positions

if TYPE_CHECKING:
    from bayestwin.decision.held_out import HeldOut


@dataclass(frozen=True, kw_only=True, eq=False)
class Decisions:
    """The cost of the actions of least risk.

    Attributes
    ----------
    loss
        A row for each action, and a column for each class.
    table
        The ``estimate``, its ``standard_error`` and the number of ``rows`` behind it, for the
        ``bayes_risk``, the ``realised_loss`` on the fitted rows and, if rows could be held out,
        the ``held_out_loss``.
    actions
        How many of the fitted rows get each action.
    """

    loss: pd.DataFrame
    table: pd.DataFrame
    actions: pd.Series

    @property
    def notes(self) -> list[str]:
        """The same in sentences."""
        figures = {
            name: f"{rounded(estimate, error, digits=2)} ± {rounded(error, error, digits=2)}"
            for name, estimate, error, _ in self.table.itertuples()
        }
        counts = ", ".join(f"{action!r} for {count:,}" for action, count in self.actions.items())
        notes = [
            f"Under the loss, the decisions on {self.actions.sum():,} fitted rows are {counts}.",
            f"Bayes risk: {figures['bayes_risk']} a row, if the model is right. "
            + " ".join(self.table.attrs["notes"]),
            f"Realised loss: {figures['realised_loss']} a row. The model has seen these rows, "
            "which may flatter it.",
        ]
        if "held_out_loss" in figures:
            notes.append(f"Realised loss on held-out rows: {figures['held_out_loss']} a row.")
        return notes


def require_classifier(model: object) -> None:
    """Refuse to go on with a loss for a model that decides nothing."""
    if not is_classifier(model):
        raise InputError(
            "a ",
            Option("loss"),
            f" is for a classifier, which {type(model).__name__} is not; leave it out",
        )


def assess(
    model: Any,
    costs: pd.DataFrame,
    rows: tuple[Any, Any, Any],
    held_out: "HeldOut | None",
    seed: Seed,
) -> Decisions:
    """Cost the decisions on ``rows``, which are ``X``, ``y`` and their weights."""
    X, y, weights = rows
    table = model.bayes_risk(costs, X, y, sample_weight=weights, seed=seed)
    if held_out is not None:
        matrix = costs.to_numpy()[:, positions(held_out.classes, [*map(plain, costs.columns)])]
        chosen = np.argmin(held_out.probabilities @ matrix.T, axis=1)
        table.loc["held_out_loss"] = average(matrix[chosen, held_out.truth], held_out.weights)
    taken = pd.Series(model.decide(X, costs)).value_counts().reindex(costs.index, fill_value=0)
    return Decisions(loss=costs, table=table, actions=taken)
