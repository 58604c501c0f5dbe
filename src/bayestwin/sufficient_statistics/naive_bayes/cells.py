"""Numeric columns of a table, read a block of rows at a time so that no full copy is made."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayestwin._support.blocks import blocks
from bayestwin._support.threads import in_threads
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.errors import InputError, Option, Row, quote
from bayestwin.sufficient_statistics.naive_bayes.records import INFLATED_LOGNORMAL, LOGNORMAL
from bayestwin.tables.table import Table

KERNEL_CELLS = 1_000_000
"""From this many cells on, the kernels repay the import of Numba."""
SMALL_LEVELS = 64
"""The kernels take levels that are whole numbers below this."""

_BLOCK_CELLS = 200_000  # a block stays in the processor's cache
_MOST_JOBS = 8  # fixed, so that the number of threads changes no digit


def row_blocks(n_rows: int, width: float) -> list[slice]:
    """Cut rows, each of which takes ``width`` numbers to work on, into blocks."""
    return blocks(n_rows, width, _BLOCK_CELLS) if n_rows else []


def in_jobs[R](job: Callable[[list[slice]], R], spans: list[slice], state: int = 0) -> list[R]:
    """Share runs of blocks among threads. A job that keeps ``state`` numbers gets more blocks."""
    least = 4 + 4 * state // _BLOCK_CELLS
    step = max(-(-len(spans) // _MOST_JOBS), least)
    return in_threads(job, [spans[at : at + step] for at in range(0, len(spans) or 1, step)])


@dataclass(frozen=True, eq=False)
class Entries:
    """The cells of a block that are not zero, in the layout of a CSR matrix. NaN is among them."""

    values: Floats
    columns: Integers
    row_starts: Integers

    def repeated(self, by_row: np.ndarray) -> np.ndarray:
        """Give each entry the value of its row."""
        return np.repeat(by_row, np.diff(self.row_starts))

    def row_sums(self, by_entry: Floats) -> Floats:
        """Sum a last axis of entries by row."""
        sums = np.zeros((*by_entry.shape[:-1], len(self.row_starts) - 1))
        filled = np.flatnonzero(np.diff(self.row_starts))
        sums[..., filled] = np.add.reduceat(by_entry, self.row_starts[filled], axis=-1)
        return sums

    def only(self, kept: np.ndarray) -> "Entries":
        """Keep the entries that a mask marks."""
        at = np.flatnonzero(kept)
        return Entries(self.values[at], self.columns[at], np.searchsorted(at, self.row_starts))


@dataclass(frozen=True, eq=False)
class Cells:
    """Some numeric columns of a table, given as ascending positions."""

    table: Table
    columns: Integers

    @property
    def large(self) -> bool:
        """Whether there are enough cells for the kernels."""
        return self.table.n_rows * len(self.columns) >= KERNEL_CELLS

    @property
    def large_and_sparse(self) -> bool:
        """Whether these are all the columns of a sparse matrix large enough for the kernels."""
        whole = self.table.sparse and len(self.columns) == len(self.table.names)
        return whole and self.table.matrix.nnz >= KERNEL_CELLS

    def compressed(self, rows: slice) -> tuple[np.ndarray, Integers, Integers]:
        """Return a sparse table's values and their columns, and where some rows start in those."""
        matrix = self.table.matrix
        return matrix.data, matrix.indices, matrix.indptr[rows.start : rows.stop + 1]

    @property
    def entries_per_row(self) -> float:
        """About how many numbers `entries` handles for a row."""
        if not self.table.sparse:
            return len(self.columns)
        return 1 + self.table.matrix.nnz / max(self.table.n_rows, 1)

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """Each column of a dense table, whole and uncopied."""
        return [self.table.numbers(column) for column in self.columns.tolist()]

    def _submatrix(self, rows: slice | Integers) -> Any:
        block = self.table.matrix[rows]
        return block if len(self.columns) == block.shape[1] else block[:, self.columns]

    def dense(self, rows: slice | Integers) -> Floats:
        """Return some rows as floats, contiguous in C or in Fortran order."""
        if self.table.matrix is None:
            return np.array([part[rows] for part in self.parts], dtype=float).T
        block = self._submatrix(rows)
        values = np.asarray(block.toarray() if self.table.sparse else block, dtype=float)
        return values if values.flags.c_contiguous else np.asfortranarray(values)

    def entries(self, rows: slice) -> Entries:
        """Return the cells of some rows that are not zero."""
        if not self.table.sparse:
            values = self.dense(rows)
            at, columns = np.nonzero(values)
            starts = np.searchsorted(at, np.arange(len(values) + 1))
            return Entries(values[at, columns], columns, starts)
        block = self._submatrix(rows)  # a copy, so the caller's matrix stays as it is
        block.sum_duplicates()
        return Entries(block.data.astype(float, copy=False), block.indices, block.indptr)

    def refusal(self, column: int, row: int, value: float, *requirement: object) -> InputError:
        """Return the error for a cell, given the position of its column among these."""
        name = self.table.names[self.columns[column]]
        return InputError(f"column {quote(name)} has {value:g} ", Row(int(row)), "; ", *requirement)

    def require_in_support(
        self, values: Floats, rows: slice, least: Floats, likelihoods: Integers
    ) -> None:
        """Refuse a cell that its log-normal cannot give, knowing each column's least value."""
        negative = (least < 0) & np.isin(likelihoods, (LOGNORMAL, INFLATED_LOGNORMAL))
        if (faulty := negative | ((least == 0) & (likelihoods == LOGNORMAL))).any():
            column = int(faulty.argmax())
            raise self.refusal(
                column,
                rows.start + int(np.nanargmin(values[:, column])),
                least[column],
                "a log-normal is positive, so correct it, or name the column as ",
                "'evidence'" if negative[column] else "'zero-inflated-lognormal'",
                " in ",
                Option("likelihoods"),
            )

    def require_finite(self, values: Floats, rows: slice) -> None:
        """Refuse an infinite cell in a dense block."""
        if (infinite := np.isinf(values)).any():
            row, column = np.argwhere(infinite)[0]
            remedy = "replace infinite values with NaN, or drop those rows"
            raise self.refusal(column, rows.start + row, values[row, column], remedy)

    def counts(
        self,
        rows: slice,
        likelihood: str,
        weights: Floats | None = None,
        signed: Mask | None = None,
    ) -> tuple[Entries, Entries | None]:
        """Return the positive cells of some rows, and the missing cells if there are any.

        Rows of weight zero are passed over. Other cells that are no counts are refused, except
        that the ``signed`` columns give their magnitudes.
        """
        entries, missing = self.entries(rows), None
        if weights is not None and not weights[rows].all():
            entries = entries.only(entries.repeated(weights[rows] > 0))
        values = entries.values
        if signed is not None:
            values = np.where(signed[entries.columns], np.abs(values), values)
            entries = Entries(values, entries.columns, entries.row_starts)
        faulty = np.floor(values) < values if likelihood == "poisson" else np.False_
        if not (values.min(initial=1) > 0 and values.max(initial=1) < np.inf):
            faulty = faulty | (values < 0) | np.isinf(values)
            missing = entries.only(np.isnan(values))
        if faulty.any():
            at = int(faulty.argmax())
            row = rows.start + int(np.searchsorted(entries.row_starts, at, side="right")) - 1
            whole = ", whole" if likelihood == "poisson" else ""
            raise self.refusal(
                int(entries.columns[at]),
                row,
                values[at],
                f"a {likelihood} column holds finite{whole} counts, none negative, so correct it "
                "or choose another with ",
                Option("likelihoods"),
            )
        if missing is None:
            return entries, None
        return entries.only(values > 0), missing if len(missing.values) else None
