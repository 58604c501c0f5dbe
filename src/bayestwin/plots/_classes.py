"""What the plots of classifiers share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin._support.typing import Integers
from bayestwin.comparison.classifiers import by_trial
from bayestwin.comparison.rows import Rows
from bayestwin.decision.information import information
from bayestwin.errors import listing
from bayestwin.interface.presentable import Diagnoses
from bayestwin.plots._canvas import COLOURS, DASHES, MARKERS, NothingToPlotError, label
from bayestwin.plots._data import Data, Source, model_and_rows


def classifier(source: Source, X: Any, y: Any, **per_row: Any) -> tuple[Any, Rows]:
    """Return the model and its rows, a class for each, unless it is no classifier."""
    model, rows = model_and_rows(source, X, y, **per_row)
    is_classifier = isinstance(model, Diagnoses)
    if not is_classifier:
        raise NothingToPlotError(f"this plot is for a classifier, not {type(model).__name__}")
    if (rows := by_trial(model, rows)).per_row:
        raise NothingToPlotError(
            f"this plot needs a class for each row, not {listing(rows.per_row)}"
        )
    if "trials" in model.per_row and X is not None and y is not None:
        # Counts of successes, given without their trials, would pass for classes.
        kept = np.flatnonzero(model.row_weights(rows.X, rows.y))
        model.class_codes(rows.take(kept).y, len(kept))
    return model, rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Class:
    """A class as a plot shows it. ``members`` marks its rows."""

    position: int
    name: str
    members: np.ndarray
    colour: str
    dashes: Any
    marker: str


def _codes(data: Data) -> Integers:
    return data.model.class_codes(data.target, len(data.target))


def commonest_classes(data: Data) -> tuple[list[Class], str]:
    """Return as many classes as have a colour of their own, and a note if there are more."""
    codes, names = _codes(data), data.model.classes_
    sizes = np.bincount(codes, minlength=len(names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[: len(COLOURS)])
    classes = [
        Class(
            position=int(at),
            name=label(names[at], 30, 1),
            members=codes == at,
            colour=COLOURS[turn],
            dashes=DASHES[turn % len(DASHES)],
            marker=MARKERS[turn],
        )
        for turn, at in enumerate(shown)
    ]
    cut = f"The commonest {len(shown)} of {len(names):,} classes."
    return classes, cut if len(shown) < len(names) else ""


def telling_columns(data: Data) -> list[str]:
    """Order the modelled columns by what each says of the class, less what chance would give."""
    classes = _codes(data)
    scores = {
        name: information(data.frame[name], classes, numeric=data.is_numeric(name))
        for name in data.frame
        if data.likelihoods.get(name) not in ("ignored", "multinomial", "text")
    }
    return sorted((name for name in scores if np.isfinite(scores[name])), key=lambda c: -scores[c])
