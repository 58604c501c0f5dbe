"""The statistics of Gaussian columns."""

from dataclasses import dataclass, replace

import numpy as np

from bayestwin import limits
from bayestwin._typing import Floats
from bayestwin.errors import InputError
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.tables.table import Schema, Table


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianStatistics:
    """The moments of some columns. ``flat`` says that they came as one-dimensional input."""

    schema: Schema
    flat: bool
    moments: Moments

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return self.moments.count

    @classmethod
    def of(cls, table: Table, weights: Floats | None) -> "GaussianStatistics":
        """Summarise a table whose cells are all finite numbers."""
        limits.DENSE_COLUMNS.check(len(table.names))
        moments = Moments.of(table.parts(), weights)
        if not moments.finite:
            table.require_finite(missing="fill them or drop those rows")
            raise InputError("the squares of the values overflow; rescale the columns")
        return cls(schema=table.schema, flat=table.flat, moments=moments)

    def merge(self, other: "GaussianStatistics") -> "GaussianStatistics":
        """Return the statistics of both sets of rows."""
        order = self.schema.order_in(other.schema, "the first model")
        return replace(self, moments=self.moments.merge(other.moments.take(np.array(order))))
