"""The statistics of a linear regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin._typing import Floats
from bayestwin.errors import InputError
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.tables.design import FILL_OR_DROP, Design
from bayestwin.tables.table import Schema, Table

_SMALLEST_SCATTER = 1e-260  # below this, the low-order parts of the moments underflow


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionStatistics:
    """The moments of every term of the design and, last, of the target.

    ``n_dropped`` counts the rows that were left out for missing cells.
    """

    design: Design
    moments: Moments
    n_dropped: int = 0

    @property
    def schema(self) -> Schema:
        """The columns of the rows."""
        return self.design.schema

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return self.moments.count

    @classmethod
    def of(
        cls,
        table: Table,
        y: Floats,
        weights: Floats | None,
        *,
        earlier: Design | None = None,
        n_dropped: int = 0,
    ) -> "RegressionStatistics":
        """Summarise rows, of which those with positive weight must be complete and finite."""
        design = Design.of(table, weights, earlier)
        parts: list[Any] = [*design.parts(table), y]
        moments = Moments.of(parts, weights)
        if not moments.finite:
            design.require_finite(table, None if n_dropped else FILL_OR_DROP)
            raise InputError("the squares of the values overflow; rescale the columns or target")
        for index in np.flatnonzero(moments.scatter.diagonal() < _SMALLEST_SCATTER):
            if (
                moments.scatter[index, index]
                or 0 < abs(moments.mean[index]) < _SMALLEST_SCATTER**0.5
            ):
                raise InputError(
                    "the squares of the values underflow; rescale the columns or target"
                )
        return cls(design=design, moments=moments, n_dropped=n_dropped)

    def merge(self, other: "RegressionStatistics") -> "RegressionStatistics":
        """Return the statistics of both sets of rows, whatever their levels and column order."""
        design = self.design.merge(other.design)
        ours, theirs = (
            each.moments if each.design == design else each._take(design.positions_in(each.design))
            for each in (self, other)
        )
        return RegressionStatistics(
            design=design, moments=ours.merge(theirs), n_dropped=self.n_dropped + other.n_dropped
        )

    def free(self, *, intercept: bool) -> Moments:
        """Return the moments of the terms that get coefficients and, last, of the target."""
        if self.design.numeric:
            return self.moments
        return self._take(self.design.free(intercept=intercept))

    def _take(self, terms: list[int]) -> Moments:
        return self.moments.take([*terms, len(self.design.terms)])
