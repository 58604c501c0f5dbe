"""The moments of columns of numbers, by class."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.sufficient_statistics.naive_bayes.cells import (
    Cells,
    Entries,
    in_jobs,
    row_blocks,
)
from bayestwin.sufficient_statistics.naive_bayes.sections import (
    Columns,
    GaussianColumns,
    NumericColumns,
)

_ROUNDING = 1e-12  # a difference of sums that is this small a share of them is zero
_COLUMN_WORKSPACE = 6  # numbers a row, when columns are summed one at a time


@dataclass(frozen=True, eq=False)
class ClassRows:
    """The class and weight of each row, and the total weight of each class."""

    codes: Integers
    weights: Floats | None
    class_counts: Floats

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.class_counts)

    @property
    def none(self) -> Floats:
        """The table of no columns."""
        return np.zeros((self.n_classes, 0))

    def at(self, rows: slice) -> tuple[Integers, Floats]:
        """Return the classes and the weights of some rows."""
        codes = self.codes[rows].astype(np.intp)
        return codes, np.ones(len(codes)) if self.weights is None else self.weights[rows].copy()

    def weighted(self, rows: slice, entries: Entries, values: Floats) -> Floats:
        """Multiply the value of each entry by the weight of its row."""
        return values if self.weights is None else values * entries.repeated(self.weights[rows])

    def add(self, table: Floats, rows: slice, entries: Entries, values: Floats) -> None:
        """Add a weighted value for each entry to a table of classes by columns."""
        places = entries.repeated(self.codes[rows].astype(np.intp) * table.shape[1])
        places += entries.columns
        np.add.at(table.reshape(-1), places, self.weighted(rows, entries, values))

    def rest(self, part: Floats) -> Floats:
        """Return the weight of each class that is not in ``part``."""
        whole = self.class_counts[:, None]
        return np.where(whole - part > _ROUNDING * whole, whole - part, 0.0)


def class_sums(
    values: Floats, classes: Integers, weights: Floats, n_classes: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return, by class and column, the weight, a rough mean, and two sums of deviations from it."""
    n_columns = values.shape[1]
    places = (classes[:, None] * n_columns + np.arange(n_columns)).ravel()

    def by_class(cells: Floats) -> Floats:
        sums = np.bincount(places, cells.ravel(), n_classes * n_columns)
        return sums.reshape(n_classes, n_columns).astype(float, copy=False)

    missing = np.isnan(values)
    weight, values = np.where(missing, 0.0, weights[:, None]), np.where(missing, 0.0, values)
    count = by_class(weight)
    centre = by_class(weight * values) / np.where(count > 0, count, 1)
    gap = values - centre[classes]
    return count, centre, by_class(weight * gap), by_class(weight * gap * gap)


def split_zeros(
    values: Floats, classes: Integers, weights: Floats, n_classes: int
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Take the zeros out of a block of cells.

    Returns the cells with NaN for zero; the cells with 1 for any that is not positive, which keeps
    their logarithms quick; the weight of the zeros by class and column; and each column's least
    value and least nonzero magnitude.
    """
    nonzero = np.where(values == 0, np.nan, values)
    zeros = class_sums(np.where(values == 0, 0.0, np.nan), classes, weights, n_classes)[0]
    least, smallest = (np.fmin.reduce(each, initial=np.inf) for each in (values, np.abs(nonzero)))
    return nonzero, np.where(values > 0, values, 1.0), zeros, least, smallest


def _counted_cells(cells: Cells, rows: ClassRows, block: slice) -> Floats:
    """Return a block of cells, which are NaN in rows of weight zero."""
    values = np.ascontiguousarray(cells.dense(block))
    if rows.weights is None or rows.weights[block].all():
        return values
    return np.where(rows.weights[block, None] > 0, values, np.nan)


def _sums_by_row(
    cells: Cells, rows: ClassRows, block: slice, values: Floats | None = None
) -> Iterable[Floats]:
    """Return the `class_sums` of a block of cells, or of ``values`` made from them."""
    sums = class_sums
    if cells.large:
        from bayestwin.sufficient_statistics.naive_bayes import kernels

        sums = kernels.class_sums
    values = _counted_cells(cells, rows, block) if values is None else values
    return sums(values, *rows.at(block), rows.n_classes)


def _sums_by_column(cells: Cells, rows: ClassRows, block: slice) -> Iterable[Floats]:
    """Return the `class_sums` of a large frame, whose rows would take longer to gather."""
    from bayestwin.sufficient_statistics.naive_bayes.kernels import column_sums

    codes, weights = rows.at(block)
    order = np.argsort(codes.astype(np.min_scalar_type(rows.n_classes)), kind="stable")
    order = order[weights[order] > 0]
    ends, shares = np.bincount(codes[order], minlength=rows.n_classes).cumsum(), weights[order]
    columns = (np.ascontiguousarray(part[block], dtype=float) for part in cells.parts)
    return np.stack([column_sums(each, order, ends, shares) for each in columns], axis=-1)


def _moments(
    cells: Cells, rows: ClassRows, block: slice, sums: Iterable[Floats]
) -> tuple[Floats, Floats, Floats]:
    """Turn `class_sums` into the weight, the mean and the scatter."""
    count, centre, first, second = sums
    if not np.isfinite(second).all():
        cells.require_finite(_counted_cells(cells, rows, block), block)
    # The deviations correct the rough mean, so that equal values give exactly no scatter.
    shift = first / np.where(count > 0, count, 1)
    scatter = second - shift * first
    scatter[scatter < _ROUNDING * second] = 0
    return count, centre + shift, scatter


def _over_blocks[T: Columns](of_block: Callable[[slice], T], blocks: list[slice], state: int) -> T:
    def job(some: list[slice]) -> T:
        return reduce(lambda total, each: total.plus(each), map(of_block, some))

    return reduce(lambda total, each: total.plus(each), in_jobs(job, blocks, state))


def gaussian_columns(cells: Cells, rows: ClassRows) -> GaussianColumns:
    """Return the moments of those columns that have any cells."""
    if len(cells.columns) == 0 or cells.table.n_rows == 0:
        none = rows.none
        return GaussianColumns(columns=cells.columns[:0], count=none, mean=none, scatter=none)
    sums: Callable[..., Iterable[Floats]] = _sums_by_row
    width = len(cells.columns)
    if cells.large and cells.table.matrix is None:
        sums, width = _sums_by_column, _COLUMN_WORKSPACE

    @np.errstate(over="ignore", invalid="ignore")
    def moments(block: slice) -> GaussianColumns:
        count, mean, scatter = _moments(cells, rows, block, sums(cells, rows, block))
        return GaussianColumns(columns=cells.columns, count=count, mean=mean, scatter=scatter)

    blocks = row_blocks(cells.table.n_rows, width)
    total = _over_blocks(moments, blocks, 3 * rows.n_classes * len(cells.columns))
    return total.only(total.count.any(axis=0))


def numeric_columns(cells: Cells, rows: ClassRows, groups: Integers) -> NumericColumns | None:
    """Return the same for columns that may be skewed or mostly zero, as ``groups`` codes them."""
    if len(cells.columns) == 0 or cells.table.n_rows == 0:
        return None
    shape, declared, split = (
        (rows.n_classes, len(cells.columns)),
        groups[cells.columns],
        split_zeros,
    )
    if cells.large:
        from bayestwin.sufficient_statistics.naive_bayes import kernels

        split = kernels.split_zeros

    @np.errstate(over="ignore", invalid="ignore")
    def of_block(block: slice) -> NumericColumns:
        def moments(values: Floats) -> tuple[Floats, Floats, Floats]:
            return _moments(cells, rows, block, _sums_by_row(cells, rows, block, values))

        values = _counted_cells(cells, rows, block)
        nonzero, logs, zeros, least, smallest = split(values, *rows.at(block), rows.n_classes)
        cells.require_in_support(values, block, least, declared)
        count, mean, scatter = moments(nonzero)
        log_mean = log_scatter = np.zeros(shape)
        if not (signed := least < 0).all():
            np.log(logs, out=logs)
            logs += np.multiply(nonzero, 0, out=nonzero)  # NaN where a cell is missing or zero
            _, log_mean, log_scatter = moments(logs)
        return NumericColumns(
            columns=cells.columns,
            count=count,
            mean=mean,
            scatter=scatter,
            log_mean=log_mean,
            log_scatter=log_scatter,
            zeros=zeros,
            negative=np.broadcast_to(1.0 * signed, shape),
            precision=np.broadcast_to(1 / smallest, shape),
        )

    blocks = row_blocks(cells.table.n_rows, len(cells.columns))
    total = _over_blocks(of_block, blocks, 8 * rows.n_classes * len(cells.columns))
    return total.only((total.count + total.zeros).any(axis=0)) or None
