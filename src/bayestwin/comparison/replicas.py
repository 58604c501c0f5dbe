"""Real cells beside their simulated copies, sorted back into the user's columns.

A PyMC model may pool the cells of many columns in one observed variable, or spread one column over
several. Cells keep their order within a row, so their values show where they came from, and no
knowledge of the model is needed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.tables.table import Table

type Kind = Literal["measurement", "count", "label"]

_FARTHEST = 1e6  # in sds; so that powers of draws from very heavy tails stay finite


@dataclass(frozen=True, kw_only=True, eq=False)
class Replicas:
    """Some cells of the data, and copies of them drawn from the posterior predictive.

    Attributes
    ----------
    values
        A row for each data set, the real one first, and a column for each cell.
    rows
        The row of each cell, among the rows that were checked.
    levels
        For labels, what the values 0, 1, ... stand for, if that is known.
    """

    name: str
    values: Floats
    rows: Integers
    kind: Kind
    levels: Sequence[Label] = ()

    @cached_property
    def prediction(self) -> tuple[Floats, Floats]:
        """The centre and spread of each cell: from quantiles, if the tails may be heavy.

        The real value counts like any copy, so that it is on a par with them.
        """
        if self.kind != "measurement":
            return self.values.mean(axis=0), self.values.std(axis=0)
        lower, centre, upper = np.quantile(self.values, special.ndtr([-1, 0, 1]), axis=0)
        return centre, (upper - lower) / 2

    @cached_property
    def residuals(self) -> Floats:
        """`values` less their predictions, in predictive sds."""
        centre, spread = self.prediction
        scaled = (self.values - centre) / np.where(spread > 0, spread, np.inf)
        return np.clip(scaled, -_FARTHEST, _FARTHEST)

    @property
    def predictions_differ(self) -> bool:
        """Whether cells' centres differ by more than the noise of simulation."""
        centre, spread = self.prediction
        return bool(centre.var() > 8 * np.mean(spread**2) / len(self.values))

    def take(self, cells: Integers) -> "Replicas":
        """Return some of the cells."""
        return replace(self, values=self.values[:, cells], rows=self.rows[cells])


def _readings(table: Table, column: int, kind: Kind) -> tuple[Floats, Sequence[Label]] | None:
    """Return a column as a variable of this kind would hold it, and its levels."""
    if kind == "label":
        labels = table.labels(column)
        return np.where(labels.codes < 0, np.nan, labels.codes), labels.levels
    return (table.numbers(column), ()) if table.kinds[column] == "number" else None


def split(variable: Replicas, table: Table, chosen: Integers) -> Iterator[Replicas]:
    """Yield the cells of each column of the table under its name, and then any others.

    ``chosen`` gives the position in the table of each row that was checked.
    """
    order = np.argsort(variable.rows, kind="stable")
    rows, following, counts = np.unique(variable.rows[order], return_index=True, return_counts=True)
    ends, left = following + counts, np.full(len(order), True)
    for column, name in enumerate(table.names):
        if not left.any() or (reading := _readings(table, column, variable.kind)) is None:
            continue
        values = reading[0][chosen[rows]].astype(float)
        present = ~np.isnan(values)
        if not present.any() or (following == ends)[present].any():
            continue
        cells = order[following[present]]
        if np.array_equal(variable.values[0, cells], values[present]):
            known = table.schema.named or not table.flat
            own = replace(variable, name=name if known else variable.name, levels=reading[1])
            yield own.take(cells)
            following[present] += 1
            left[cells] = False
    if left.any():
        yield variable.take(np.flatnonzero(left))


def joined(pieces: Sequence[Replicas]) -> list[Replicas]:
    """Put together the pieces of each column."""
    groups: dict[tuple[str, Kind], list[Replicas]] = defaultdict(list)
    for piece in pieces:
        groups[piece.name, piece.kind].append(piece)
    return [
        replace(
            group[0],
            values=np.hstack([piece.values for piece in group]),
            rows=np.hstack([piece.rows for piece in group]),
        )
        for group in groups.values()
    ]
