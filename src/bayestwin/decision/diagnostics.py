"""Checks of a classifier against its data. The twins can agree on a model that predicts badly."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin._support.typing import Seed
from bayestwin.decision.duplicates import NearDuplicate, near_duplicates
from bayestwin.decision.held_out import HeldOut, cross_validate
from bayestwin.decision.loss import average
from bayestwin.errors import Message, Model
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_classes, as_weights

_PAIRS_NAMED = 5
_WEIGH_COLUMNS = Message(
    " Try ", Model("WeightedNaiveBayes"), ", which discounts evidence that columns share."
)
_RECALIBRATE = " Use fewer columns or a stronger prior, or scikit-learn's CalibratedClassifierCV."


@dataclass(frozen=True, kw_only=True, eq=False)
class Diagnostics:
    """What the data say about a classifier. None of it bears on the verdict.

    Attributes
    ----------
    held_out
        Cross-validated predictions and their scores; None where a note says why not.
    near_duplicates
        Pairs of columns whose evidence the model counts twice, strongest first.
    notes
        The findings, as sentences.
    """

    held_out: HeldOut | None
    near_duplicates: tuple[NearDuplicate, ...]
    notes: tuple[str, ...]


def _held_out_notes(scores: HeldOut, *, independent: bool) -> list[str]:
    notes = [
        f"On held-out rows ({scores.n_folds} folds), accuracy is {scores.accuracy:.1%} and log "
        f"loss {scores.log_loss:.3g}, against {scores.baseline_log_loss:.3g} from the class "
        "frequencies alone."
    ]
    if np.isinf(scores.log_loss):
        notes.append("The log loss is infinite because a true class was given probability 0.")
    correct = scores.log_probabilities.argmax(axis=1) == scores.truth
    gap, error, _ = average(scores.probabilities.max(axis=1) - correct, scores.weights)
    if gap > max(3 * error, 0.01):
        overconfident = (
            f"The probabilities are overconfident: the predicted class gets {scores.confidence:.1%}"
            f" on average, but is right in {scores.accuracy:.1%} of held-out rows."
        )
        notes.append(Message(overconfident, _WEIGH_COLUMNS if independent else _RECALIBRATE))
    return notes


def _duplicate_note(pairs: tuple[NearDuplicate, ...]) -> str:
    named = "; ".join(
        f"{pair.first!r} and {pair.second!r} ({pair.association:.2f})"
        for pair in pairs[:_PAIRS_NAMED]
    )
    rest = f"; and {len(pairs) - _PAIRS_NAMED:,} more" if len(pairs) > _PAIRS_NAMED else ""
    return (
        "These columns are near-duplicates within classes, so their evidence counts twice "
        f"(association, from 0 to 1): {named}{rest}. Drop one of each pair."
    )


def diagnose(
    model: Any, X: Any, y: Any, sample_weight: Any, seed: Seed, *, duplicates: bool
) -> Diagnostics:
    """Cross-validate clones of ``model`` and, if asked, look for near-duplicate columns."""
    rng = np.random.default_rng(seed)
    table = as_table(X, flat=True, sparse=True)
    weights = as_weights(sample_weight, table.n_rows)
    weights = np.ones(table.n_rows) if weights is None else weights
    labels = as_classes(y, table.n_rows, weights)
    held_out, notes = cross_validate(model, X, y, labels, weights, rng)
    if held_out is not None:
        notes = _held_out_notes(held_out, independent=duplicates) + notes
    pairs: tuple[NearDuplicate, ...] = ()
    if duplicates:
        pairs, unsearched = near_duplicates(table, labels.codes, weights, rng)
        notes += ([_duplicate_note(pairs)] if pairs else []) + unsearched
    return Diagnostics(held_out=held_out, near_duplicates=pairs, notes=tuple(notes))
