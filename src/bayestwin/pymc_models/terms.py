"""The textbook models' design matrix, made without the encoder that the statistics use."""

from collections.abc import Container, Sequence

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.tables.labels import plain
from bayestwin.tables.table import Table


def named_terms(table: Table, names: Sequence[str], labelled: Container[int]) -> Floats:
    """Return what each coefficient's name says that it multiplies: ``height``, ``colour=red``.

    Were both twins given one encoding, a fault in it would pass every check.

    Parameters
    ----------
    table
        Complete rows, with the fitted columns.
    names
        The coefficients' names. A level that has none is a baseline.
    labelled
        The positions of the columns that hold labels.
    """
    terms, place = np.zeros((table.n_rows, len(names))), {name: at for at, name in enumerate(names)}
    for column, name in enumerate(table.names):
        if column not in labelled:
            terms[:, place[name]] = table.numbers(column)
            continue
        cells = table.series[column] if table.matrix is None else pd.Series(table.matrix[:, column])
        for level, rows in cells.groupby(cells.to_numpy(), sort=False).indices.items():
            if (at := place.get(f"{name}={plain(level)}")) is not None:
                terms[rows, at] = 1
    return terms
