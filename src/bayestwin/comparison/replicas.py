"""Real cells beside their simulated copies, sorted back into the user's columns.

A PyMC model may pool the cells of many columns in one observed variable, or spread one column over
several.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special
from scipy.linalg import orth

from bayestwin._support.typing import Floats, Integers, Label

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
    predictors
        Where the cells are a regression's targets, each numeric column's value at each.
    curves
        Orthonormal shapes, as columns with an entry for each cell, that `residuals` leaves out.
    """

    name: str
    values: Floats
    rows: Integers
    kind: Kind
    levels: Sequence[Label] = ()
    predictors: Mapping[str, Floats] = field(default_factory=dict)
    curves: Floats | None = None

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
        scaled = np.clip(scaled, -_FARTHEST, _FARTHEST)
        return scaled if self.curves is None else scaled - scaled @ self.curves @ self.curves.T

    @property
    def predictions_differ(self) -> bool:
        """Whether cells' centres differ by more than the noise of simulation."""
        centre, spread = self.prediction
        return bool(centre.var() > 8 * np.mean(spread**2) / len(self.values))

    def take(self, cells: Integers) -> "Replicas":
        """Return some of the cells."""
        return replace(
            self,
            values=self.values[:, cells],
            rows=self.rows[cells],
            predictors={name: each[cells] for name, each in self.predictors.items()},
            curves=None if self.curves is None else orth(self.curves[cells]),
        )


def split(
    variable: Replicas,
    columns: Integers,
    names: Sequence[str],
    levels: Mapping[int, Sequence[Label]],
) -> Iterator[Replicas]:
    """Yield each column's cells under its name. ``columns`` holds the column of each cell."""
    for column in np.unique(columns).tolist():
        own = replace(variable, name=names[column], levels=levels.get(column, ()))
        yield own.take(np.flatnonzero(columns == column))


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
