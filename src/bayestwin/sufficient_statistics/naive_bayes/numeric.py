"""The statistics of columns that may be skewed, or mostly zero."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.sufficient_statistics.naive_bayes.records import Columns, GaussianColumns


@dataclass(frozen=True, kw_only=True, eq=False)
class NumericColumns(Columns):
    """What the Gaussian, the log-normal and their zero-inflated forms need between them.

    Attributes
    ----------
    count, mean, scatter
        As in `GaussianColumns`, of the cells that are not zero.
    log_mean, log_scatter
        The same of their logarithms. They mean nothing in a column with a negative cell.
    zeros
        The weight of the zeros.
    negative, precision
        Whether the column has a negative cell, and the reciprocal of its least nonzero magnitude.
        Only their greatest value over the classes counts.
    """

    count: Floats
    mean: Floats
    scatter: Floats
    log_mean: Floats
    log_scatter: Floats
    zeros: Floats
    negative: Floats
    precision: Floats

    @property
    def nonzero(self) -> GaussianColumns:
        """The moments of the cells that are not zero."""
        return GaussianColumns(
            columns=self.columns, count=self.count, mean=self.mean, scatter=self.scatter
        )

    @property
    def logs(self) -> GaussianColumns:
        """The moments of their logarithms."""
        return replace(self.nonzero, mean=self.log_mean, scatter=self.log_scatter)

    @property
    def whole(self) -> GaussianColumns:
        """The moments of all the cells."""
        none = np.zeros_like(self.zeros)
        return self.nonzero.plus(replace(self.nonzero, count=self.zeros, mean=none, scatter=none))

    def plus(self, other: Self) -> Self:  # noqa: D102
        nonzero, logs = self.nonzero.plus(other.nonzero), self.logs.plus(other.logs)
        return replace(
            self,
            **nonzero.tables(),
            log_mean=logs.mean,
            log_scatter=logs.scatter,
            zeros=self.zeros + other.zeros,
            negative=np.maximum(self.negative, other.negative),
            precision=np.maximum(self.precision, other.precision),
        )
