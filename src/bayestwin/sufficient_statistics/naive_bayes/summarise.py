"""One pass from rows to the statistics of naive Bayes."""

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
    in_jobs,
    row_blocks,
)
from bayestwin.sufficient_statistics.naive_bayes.moments import (
    ClassRows,
    gaussian_columns,
    numeric_columns,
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
    MultinomialBlock,
    PoissonColumns,
)
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn, count_words
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import Table


def _small_levels(cells: Cells, rows: ClassRows) -> Floats | None:
    """Return counts by class, column and value, or None unless all values are small integers."""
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


def _levels(table: Table, column: int, rows: ClassRows) -> CategoricalColumn:
    labels, what = table.labels(column), f"column {quote(table.names[column])}"
    limits.LEVELS.check(len(labels.levels), what)
    limits.COUNT_CELLS.check(rows.n_classes * len(labels.levels), what)
    places = (labels.codes.astype(np.intp) + 1) * rows.n_classes + rows.codes
    shape = (len(labels.levels) + 1, rows.n_classes)  # the first row takes the missing cells
    counts = np.bincount(places, rows.weights, shape[0] * shape[1]).reshape(shape)[1:]
    found = CategoricalColumn(column=column, levels=labels.levels, counts=counts.T.astype(float))
    return found if labels.declared else _seen_levels(found)


def _categorical(cells: Cells, rows: ClassRows) -> tuple[CategoricalColumn, ...]:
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


def _counts(cells: Cells, rows: ClassRows, likelihood: str) -> _Counts:
    """Return the sums by class and column, touching only the cells that are not zero."""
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


def _bernoulli(cells: Cells, rows: ClassRows) -> BernoulliColumns:
    if len(cells.columns) == 0:
        return BernoulliColumns(columns=cells.columns, successes=rows.none, failures=rows.none)
    sums = _counts(cells, rows, "bernoulli")
    failures = rows.rest(sums.missing + sums.total)
    found = BernoulliColumns(columns=cells.columns, successes=sums.total, failures=failures)
    return found.only((sums.total + failures).any(axis=0))


def _poisson(cells: Cells, rows: ClassRows) -> PoissonColumns:
    if len(cells.columns) == 0:
        none = rows.none
        return PoissonColumns(columns=cells.columns, count=none, total=none, log_factorials=0.0)
    sums = _counts(cells, rows, "poisson")
    count = rows.rest(sums.missing)
    found = PoissonColumns(
        columns=cells.columns, count=count, total=sums.total, log_factorials=sums.log_factorials
    )
    return found.only(count.any(axis=0))


def _tidy_words(cells: Cells, rows: ClassRows) -> MultinomialBlock | None:
    """Return a large sparse matrix's sums, or None if some cell is not a plain count."""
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


def _multinomial(cells: Cells, rows: ClassRows) -> MultinomialBlock:
    if cells.large_and_sparse and (found := _tidy_words(cells, rows)) is not None:
        return found
    sums = _counts(cells, rows, "multinomial")
    return MultinomialBlock(
        columns=cells.columns,
        total=sums.total,
        log_coefficients=sums.log_length_factorials - sums.log_factorials,
        missing_cells=float(sums.missing.sum()),
    )


def _text(table: Table, column: int, rows: ClassRows, token_pattern: str | None) -> TextColumn:
    words, what = count_words(table, column, token_pattern), f"column {quote(table.names[column])}"
    limits.LEVELS.check(len(words.names), what)
    limits.COUNT_CELLS.check(rows.n_classes * len(words.names), what)
    block = _multinomial(Cells(words, np.arange(len(words.names))), rows)
    found = TextColumn(
        column=column,
        levels=words.names,
        counts=block.total,
        log_coefficients=block.log_coefficients,
        token_pattern=token_pattern,
    )
    return _seen_levels(found)


def summarise(
    table: Table, groups: Integers, y: Labels, weights: Floats | None, token_pattern: str | None
) -> NaiveBayesStatistics:
    """Return the statistics of a batch, whose columns have the likelihoods coded in ``groups``.

    A row of weight zero leaves no trace: not even its levels, unless they are declared.
    """
    classes, codes = y.levels, y.codes
    counts = np.bincount(codes, weights, len(classes))[: len(classes)].astype(float)
    if not counts.any():
        table, codes, weights = table.take(slice(0, 0)), codes[:0], None
    limits.COUNT_CELLS.check(len(classes) * len(table.names))
    rows = ClassRows(codes, weights, counts)

    def cells(group: int) -> Cells:
        return Cells(table, np.flatnonzero(groups == group))

    categorical = _categorical(cells(CATEGORICAL), rows)
    blocks = [_multinomial(cells(code), rows) for code in np.unique(groups[groups >= MULTINOMIAL])]
    numeric = Cells(table, np.flatnonzero((groups > GAUSSIAN) & (groups <= EVIDENCE)))
    text = [_text(table, column, rows, token_pattern) for column in cells(TEXT).columns.tolist()]
    return NaiveBayesStatistics(
        schema=table.schema,
        classes=classes,
        class_counts=counts,
        gaussian=gaussian_columns(cells(GAUSSIAN), rows),
        categorical=categorical,
        bernoulli=_bernoulli(cells(BERNOULLI), rows),
        poisson=_poisson(cells(POISSON), rows),
        multinomial=tuple(sorted(blocks, key=lambda block: block.columns[0])),
        numeric=numeric_columns(numeric, rows, groups),
        text=tuple(filter(len, text)),
    )
