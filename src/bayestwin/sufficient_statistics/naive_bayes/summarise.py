"""One pass from rows to the statistics of naive Bayes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import special

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import quote
from bayestwin.sufficient_statistics.naive_bayes.cells import (
    SMALL_LEVELS,
    Cells,
    Entries,
    in_jobs,
    row_blocks,
)
from bayestwin.sufficient_statistics.naive_bayes.records import (
    BERNOULLI,
    CATEGORICAL,
    EVIDENCE,
    GAUSSIAN,
    MULTINOMIAL,
    POISSON,
    TEXT,
    NaiveBayesStatistics,
)
from bayestwin.sufficient_statistics.naive_bayes.sections import (
    BernoulliColumns,
    CategoricalColumn,
    Columns,
    GaussianColumns,
    MultinomialBlock,
    NumericColumns,
    PoissonColumns,
)
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn, count_words
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import Table

_ROUNDING = 1e-12  # a difference of sums that is this small a share of them is zero
_COLUMN_WORKSPACE = 6  # numbers a row, when columns are summed one at a time


@dataclass(frozen=True, eq=False)
class _Rows:
    """The class and weight of each row, and the total weight of each class."""

    codes: Integers
    weights: Floats | None
    class_counts: Floats

    @property
    def n_classes(self) -> int:
        return len(self.class_counts)

    @property
    def none(self) -> Floats:
        """The table of no columns."""
        return np.zeros((self.n_classes, 0))

    def at(self, rows: slice) -> tuple[Integers, Floats]:
        codes = self.codes[rows].astype(np.intp)
        return codes, np.ones(len(codes)) if self.weights is None else self.weights[rows].copy()

    def weighted(self, rows: slice, entries: Entries, values: Floats) -> Floats:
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


def _counted_cells(cells: Cells, rows: _Rows, block: slice) -> Floats:
    """Return a block of cells, which are NaN in rows of weight zero."""
    values = np.ascontiguousarray(cells.dense(block))
    if rows.weights is None or rows.weights[block].all():
        return values
    return np.where(rows.weights[block, None] > 0, values, np.nan)


def _sums_by_row(
    cells: Cells, rows: _Rows, block: slice, values: Floats | None = None
) -> Iterable[Floats]:
    """Return the `class_sums` of a block of cells, or of ``values`` made from them."""
    sums = class_sums
    if cells.large:
        from bayestwin.sufficient_statistics.naive_bayes import kernels

        sums = kernels.class_sums
    values = _counted_cells(cells, rows, block) if values is None else values
    return sums(values, *rows.at(block), rows.n_classes)


def _sums_by_column(cells: Cells, rows: _Rows, block: slice) -> Iterable[Floats]:
    """Return the `class_sums` of a large frame, whose rows would take longer to gather."""
    from bayestwin.sufficient_statistics.naive_bayes.kernels import column_sums

    codes, weights = rows.at(block)
    order = np.argsort(codes.astype(np.min_scalar_type(rows.n_classes)), kind="stable")
    order = order[weights[order] > 0]
    ends, shares = np.bincount(codes[order], minlength=rows.n_classes).cumsum(), weights[order]
    columns = (np.ascontiguousarray(part[block], dtype=float) for part in cells.parts)
    return np.stack([column_sums(each, order, ends, shares) for each in columns], axis=-1)


def _moments(
    cells: Cells, rows: _Rows, block: slice, sums: Iterable[Floats]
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


def _gaussian(cells: Cells, rows: _Rows) -> GaussianColumns:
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


def _numeric(cells: Cells, rows: _Rows, groups: Integers) -> NumericColumns | None:
    if len(cells.columns) == 0 or cells.table.n_rows == 0:
        return None
    shape, declared = (rows.n_classes, len(cells.columns)), groups[cells.columns]

    @np.errstate(over="ignore", invalid="ignore")
    def of_block(block: slice) -> NumericColumns:
        def moments(values: Floats) -> tuple[Floats, Floats, Floats]:
            values = np.ascontiguousarray(values)
            return _moments(cells, rows, block, _sums_by_row(cells, rows, block, values))

        values = _counted_cells(cells, rows, block)
        zeros, log_mean, log_scatter = np.zeros((3, *shape))
        least = np.fmin.reduce(values, axis=0)
        if (least <= 0).any():
            cells.require_in_support(values, block, least, declared)
        if (signed := least < 0).any() or not least.all():
            if (zero := values == 0).any():
                zeros = moments(np.where(zero, 0.0, np.nan))[0]
                values = np.where(zero, np.nan, values)
            least = np.fmin.reduce(np.abs(values), axis=0)
        count, mean, scatter = moments(values)
        logs = np.log(values[:, ~signed] if signed.any() else values)
        _, log_mean[:, ~signed], log_scatter[:, ~signed] = moments(logs)
        return NumericColumns(
            columns=cells.columns,
            count=count,
            mean=mean,
            scatter=scatter,
            log_mean=log_mean,
            log_scatter=log_scatter,
            zeros=zeros,
            negative=np.broadcast_to(1.0 * signed, shape),
            precision=np.broadcast_to(np.fmax(1 / least, 0), shape),
        )

    total = _over_blocks(
        of_block, row_blocks(cells.table.n_rows, shape[1]), 8 * int(np.prod(shape))
    )
    return total.only((total.count + total.zeros).any(axis=0)) or None


def _small_levels(cells: Cells, rows: _Rows) -> Floats | None:
    """Count by class, column and value in one pass, if all values are small whole numbers."""
    shape = (rows.n_classes, len(cells.columns), SMALL_LEVELS)
    numeric = all(cells.table.kinds[column] == "number" for column in cells.columns)
    if not (cells.large and numeric and rows.n_classes * SMALL_LEVELS < cells.table.n_rows):
        return None
    from bayestwin.sufficient_statistics.naive_bayes.kernels import count_small_levels

    def job(blocks: list[slice]) -> Floats | None:
        counts = np.zeros(shape)
        small = (count_small_levels(cells.dense(each), *rows.at(each), counts) for each in blocks)
        return counts if all(small) else None

    parts = in_jobs(job, row_blocks(cells.table.n_rows, shape[1]), int(np.prod(shape)))
    counted = [part for part in parts if part is not None]
    return reduce(np.add, counted) if len(counted) == len(parts) else None


def _seen_levels[T: CategoricalColumn](column: T) -> T:
    if (seen := column.counts.any(axis=0)).all():
        return column
    levels = tuple(column.levels[at] for at in np.flatnonzero(seen))
    return replace(column, levels=levels, counts=column.counts[:, seen])


def _levels(table: Table, column: int, rows: _Rows) -> CategoricalColumn:
    labels, what = table.labels(column), f"column {quote(table.names[column])}"
    limits.LEVELS.check(len(labels.levels), what)
    limits.COUNT_CELLS.check(rows.n_classes * len(labels.levels), what)
    places = (labels.codes.astype(np.intp) + 1) * rows.n_classes + rows.codes
    shape = (len(labels.levels) + 1, rows.n_classes)  # the first row takes the missing cells
    counts = np.bincount(places, rows.weights, shape[0] * shape[1]).reshape(shape)[1:]
    found = CategoricalColumn(column=column, levels=labels.levels, counts=counts.T.astype(float))
    return found if labels.declared else _seen_levels(found)


def _categorical(cells: Cells, rows: _Rows) -> tuple[CategoricalColumn, ...]:
    columns = cells.columns.tolist()
    if (counts := _small_levels(cells, rows)) is None:
        found = [_levels(cells.table, column, rows) for column in columns]
    else:
        levels = tuple(range(SMALL_LEVELS))
        found = [
            _seen_levels(CategoricalColumn(column=column, levels=levels, counts=counts[:, at]))
            for at, column in enumerate(columns)
        ]
    return tuple(column for column in found if column.levels)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Counts(Columns):
    total: Floats
    missing: Floats
    log_factorials: float
    log_length_factorials: float


def _counts(cells: Cells, rows: _Rows, likelihood: str) -> _Counts:
    """Sum counts by class and column, touching only the cells that are not zero."""
    shape = (rows.n_classes, len(cells.columns))

    def job(blocks: list[slice]) -> _Counts:
        # Pages of zeros take no memory until they are written to, and holes are rare.
        total, missing, of_cells, of_lengths = np.zeros(shape), np.zeros(shape), 0.0, 0.0
        for block in blocks:
            entries, holes = cells.counts(block, likelihood, rows.weights)
            if holes is not None:
                rows.add(missing, block, holes, np.ones(len(holes.values)))
            if likelihood == "bernoulli":
                rows.add(total, block, entries, np.ones(len(entries.values)))
                continue
            rows.add(total, block, entries, entries.values)
            several = entries.only(entries.values != 1)
            of_cells += rows.weighted(block, several, special.gammaln(several.values + 1)).sum()
            if likelihood == "multinomial":
                lengths = entries.row_sums(entries.values)
                of_lengths += (rows.at(block)[1] * special.gammaln(lengths + 1)).sum()
        return _Counts(
            columns=cells.columns,
            total=total,
            missing=missing,
            log_factorials=float(of_cells),
            log_length_factorials=float(of_lengths),
        )

    blocks = row_blocks(cells.table.n_rows, cells.entries_per_row)
    return reduce(_Counts.plus, in_jobs(job, blocks, 2 * shape[0] * shape[1]))


def _bernoulli(cells: Cells, rows: _Rows) -> BernoulliColumns:
    if len(cells.columns) == 0:
        return BernoulliColumns(columns=cells.columns, successes=rows.none, failures=rows.none)
    sums = _counts(cells, rows, "bernoulli")
    failures = rows.rest(sums.missing + sums.total)
    found = BernoulliColumns(columns=cells.columns, successes=sums.total, failures=failures)
    return found.only((sums.total + failures).any(axis=0))


def _poisson(cells: Cells, rows: _Rows) -> PoissonColumns:
    if len(cells.columns) == 0:
        none = rows.none
        return PoissonColumns(columns=cells.columns, count=none, total=none, log_factorials=0.0)
    sums = _counts(cells, rows, "poisson")
    count = rows.rest(sums.missing)
    found = PoissonColumns(
        columns=cells.columns, count=count, total=sums.total, log_factorials=sums.log_factorials
    )
    return found.only(count.any(axis=0))


def _tidy_words(cells: Cells, rows: _Rows) -> MultinomialBlock | None:
    """Sum a large sparse matrix where it lies, unless some cell needs a closer look."""
    from bayestwin.sufficient_statistics.naive_bayes.kernels import count_words

    shape = (rows.n_classes, len(cells.columns))

    def job(blocks: list[slice]) -> MultinomialBlock:
        total = np.zeros(shape)
        logs = sum(count_words(*cells.compressed(each), *rows.at(each), total) for each in blocks)
        return MultinomialBlock(
            columns=cells.columns, total=total, log_coefficients=logs, missing_cells=0.0
        )

    blocks = row_blocks(cells.table.n_rows, cells.entries_per_row)
    found = reduce(MultinomialBlock.plus, in_jobs(job, blocks, shape[0] * shape[1]))
    return None if np.isnan(found.log_coefficients) else found


def _multinomial(cells: Cells, rows: _Rows) -> MultinomialBlock:
    if cells.large_and_sparse and (found := _tidy_words(cells, rows)) is not None:
        return found
    sums = _counts(cells, rows, "multinomial")
    return MultinomialBlock(
        columns=cells.columns,
        total=sums.total,
        log_coefficients=sums.log_length_factorials - sums.log_factorials,
        missing_cells=float(sums.missing.sum()),
    )


def _text(table: Table, column: int, rows: _Rows) -> TextColumn:
    words, what = count_words(table, column), f"column {quote(table.names[column])}"
    limits.LEVELS.check(len(words.names), what)
    limits.COUNT_CELLS.check(rows.n_classes * len(words.names), what)
    block = _multinomial(Cells(words, np.arange(len(words.names))), rows)
    found = TextColumn(
        column=column,
        levels=words.names,
        counts=block.total,
        log_coefficients=block.log_coefficients,
    )
    return _seen_levels(found)


def summarise(
    table: Table, groups: Integers, y: Labels, weights: Floats | None
) -> NaiveBayesStatistics:
    """Return the statistics of a batch, whose columns have the likelihoods coded in ``groups``.

    A row of weight zero leaves no trace: not even its levels, unless they are declared.
    """
    classes, codes = y.levels, y.codes
    counts = np.bincount(codes, weights, len(classes))[: len(classes)].astype(float)
    if not counts.any():
        table, codes, weights = table.take(slice(0, 0)), codes[:0], None
    limits.COUNT_CELLS.check(len(classes) * len(table.names))
    rows = _Rows(codes, weights, counts)

    def cells(group: int) -> Cells:
        return Cells(table, np.flatnonzero(groups == group))

    categorical = _categorical(cells(CATEGORICAL), rows)
    blocks = [_multinomial(cells(code), rows) for code in np.unique(groups[groups >= MULTINOMIAL])]
    numeric = Cells(table, np.flatnonzero((groups > GAUSSIAN) & (groups <= EVIDENCE)))
    text = [_text(table, column, rows) for column in cells(TEXT).columns.tolist()]
    return NaiveBayesStatistics(
        schema=table.schema,
        classes=classes,
        class_counts=counts,
        gaussian=_gaussian(cells(GAUSSIAN), rows),
        categorical=categorical,
        bernoulli=_bernoulli(cells(BERNOULLI), rows),
        poisson=_poisson(cells(POISSON), rows),
        multinomial=tuple(sorted(blocks, key=lambda block: block.columns[0])),
        numeric=_numeric(numeric, rows, groups),
        text=tuple(filter(len, text)),
    )
