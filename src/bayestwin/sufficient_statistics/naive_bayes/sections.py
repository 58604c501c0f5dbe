"""The statistics of each kind of column. These fields are what a saved model holds.

Every table of numbers has a row for each class. ``columns`` are ascending positions in the schema.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.tables.labels import merged_levels, positions


def placed(table: Floats, rows: Integers, columns: Integers, shape: tuple[int, int]) -> Floats:
    """Return a table of zeros with the given one at those rows and columns."""
    larger = np.zeros(shape)
    larger[np.ix_(rows, columns)] = table
    return larger


@dataclass(frozen=True, kw_only=True, eq=False)
class Columns:
    """Statistics of some columns: tables of classes by columns, and totals that add up."""

    columns: Integers

    def __len__(self) -> int:
        return len(self.columns)

    def tables(self) -> dict[str, Any]:
        """Return the tables by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if np.ndim(value) == 2}

    def only(self, kept: np.ndarray) -> Self:
        """Keep the columns that a mask marks."""
        if kept.all():
            return self
        tables = {name: table[:, kept] for name, table in self.tables().items()}
        return replace(self, columns=self.columns[kept], **tables)

    def widened(self, classes: Integers, n_classes: int, columns: Integers) -> Self:
        """Move the classes to new positions, and make room for more classes and ``columns``."""
        places, shape = np.searchsorted(columns, self.columns), (n_classes, len(columns))
        tables: dict[str, Any] = {
            name: placed(table, classes, places, shape) for name, table in self.tables().items()
        }
        return replace(self, columns=columns, **tables)

    def merge(self, other: Self) -> Self:
        """Add statistics of the same classes, and of any columns."""
        if np.array_equal(self.columns, other.columns):
            return self.plus(other)
        columns = np.union1d(self.columns, other.columns)
        n_classes = len(next(iter(self.tables().values())))
        ours, theirs = (
            each.widened(np.arange(n_classes), n_classes, columns) for each in (self, other)
        )
        return ours.plus(theirs)

    def plus(self, other: Self) -> Self:
        """Add statistics of the same classes and columns."""
        names = [field.name for field in fields(self) if field.name != "columns"]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianColumns(Columns):
    """The weight, mean and sum of squared deviations of the cells that are not missing."""

    count: Floats
    mean: Floats
    scatter: Floats

    def plus(self, other: Self) -> Self:  # noqa: D102
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1)
        with np.errstate(over="ignore", invalid="ignore"):  # refused when the fit is solved
            gap = other.mean - self.mean
            scatter = self.scatter + other.scatter + (gap * self.count) * (gap * share)
            return replace(self, count=count, mean=self.mean + gap * share, scatter=scatter)

    @cached_property
    def pooled(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance over all classes. A constant has variance exactly 0."""
        share = self.count / self.count.sum(axis=0)
        origin = self.mean[self.count.argmax(axis=0), np.arange(len(self))]
        with np.errstate(over="ignore", invalid="ignore"):
            mean = origin + (share * (self.mean - origin)).sum(axis=0)
            between = (share * np.where(share > 0, self.mean - mean, 0) ** 2).sum(axis=0)
            return mean, self.scatter.sum(axis=0) / self.count.sum(axis=0) + between


@dataclass(frozen=True, kw_only=True, eq=False)
class BernoulliColumns(Columns):
    """The weights of the positive cells and of the zeros."""

    successes: Floats
    failures: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class PoissonColumns(Columns):
    """The weight and sum of the cells that are not missing, and the sum of all their log(x!)."""

    count: Floats
    total: Floats
    log_factorials: float


@dataclass(frozen=True, kw_only=True, eq=False)
class MultinomialBlock(Columns):
    """Each column's sum, the summed log multinomial coefficients, and the weight of holes."""

    total: Floats
    log_coefficients: float
    missing_cells: float


@dataclass(frozen=True, kw_only=True, eq=False)
class CategoricalColumn:
    """The weight of the cells of one column, by class and level."""

    column: int
    levels: tuple[Label, ...]
    counts: Floats

    def plus(self, other: Self, what: str) -> Self:
        """Add counts of the same classes, and of any levels. ``what`` names the column."""
        levels = merged_levels(self.levels, other.levels, what)
        limits.LEVELS.check(len(levels), what)
        limits.COUNT_CELLS.check(len(self.counts) * len(levels), what)
        counts = np.zeros((len(self.counts), len(levels)))
        for each in (self, other):
            counts[:, positions(each.levels, levels)] += each.counts
        return replace(self, levels=levels, counts=counts)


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
