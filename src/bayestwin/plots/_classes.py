"""What the plots of classifiers share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import is_classifier

from bayestwin._support.typing import Integers
from bayestwin.comparison.result import Rows
from bayestwin.plots._canvas import COLOURS, DASHES, MARKERS, NothingToPlotError, label
from bayestwin.plots._data import Data, Source, model_and_rows

_BINS = 6


def classifier(source: Source, X: Any, y: Any) -> tuple[Any, Rows]:
    """Return the model and its rows, unless it is no classifier."""
    model, rows = model_and_rows(source, X, y)
    if not is_classifier(model):
        raise NothingToPlotError(f"this plot is for a classifier, not {type(model).__name__}")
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
    return classes, cut * (len(shown) < len(names))


def telling_columns(data: Data) -> list[str]:
    """Order the modelled columns by what each says of the class, less what chance would give."""
    classes, likelihoods = _codes(data), getattr(data.model, "likelihoods_", {})

    def information(name: str) -> float:
        column = data.frame[name]
        cells = np.ceil(column.rank(pct=True) * _BINS) if data.is_numeric(name) else column
        codes, levels = pd.factorize(cells)
        if len(levels) < 2:
            return -np.inf
        counts = np.zeros((len(levels), classes.max() + 1))
        np.add.at(counts, (codes[codes >= 0], classes[codes >= 0]), 1)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        return special.rel_entr(counts, expected).sum() - (counts[1:, 1:].size) / 2

    scores = {
        name: information(name)
        for name in data.frame
        if likelihoods.get(name) not in ("ignored", "multinomial")
    }
    return sorted((name for name in scores if scores[name] > -np.inf), key=lambda c: -scores[c])
