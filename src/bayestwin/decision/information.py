"""How much a column, on its own, tells about the class."""

import numpy as np
import pandas as pd
from scipy import special

from bayestwin._support.typing import Integers

_BINS = 6


def information(column: pd.Series, classes: Integers, *, numeric: bool) -> float:
    """Return the mutual information in nats, less what chance would give; NaN for a constant.

    A numeric column is cut into six bins of equal size. Missing cells are passed over.
    """
    codes, levels = pd.factorize(np.ceil(column.rank(pct=True) * _BINS) if numeric else column)
    if len(levels) < 2:
        return np.nan
    counts = np.zeros((len(levels), classes.max() + 1))
    np.add.at(counts, (codes[codes >= 0], classes[codes >= 0]), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(special.rel_entr(counts, expected).sum() - counts[1:, 1:].size / 2) / len(classes)
