"""What a look at the cells says of a column: that it is a word, or does not suit its likelihood."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.errors import Message, Model, Option, listing
from bayestwin.sufficient_statistics.naive_bayes.cells import Cells
from bayestwin.sufficient_statistics.naive_bayes.records import (
    GAUSSIAN,
    MULTINOMIAL,
    NaiveBayesStatistics,
)
from bayestwin.tables.table import Table

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 10, 500, 100_000
_NEARLY_ALL = 0.9
_SKEWNESS = 3  # an exponential has 2
_REPEATS = 20  # hardly a word comes this often, on average, in the texts that have it
_VOCABULARY, _REPEATED_WORDS = 500, 10

_FAULTS = {
    "measurement": "The sparse matrix is read as counts of words, but looks like indicators beside "
    "measurements in {}",
    "binary": "A Gaussian does not suit the zeros and ones of {}",
    "zeros": "A Gaussian does not suit the mostly zero values of {}",
    "skewed": "A Gaussian does not suit the very skewed values of {}",
}


def _sums(matrix: Any, by_entry: np.ndarray) -> Floats:
    return np.bincount(matrix.indices, by_entry, matrix.shape[1])


def _filled(matrix: Any) -> Mask:
    """Mark the columns of a CSR matrix that are nearly never 0 or 1."""
    other = _sums(matrix, (matrix.data != 0) & (matrix.data != 1))
    return other >= max(_NEARLY_ALL * matrix.shape[0], _FEWEST_ROWS)


def words(cells: Cells) -> Mask:
    """Mark those of some numeric columns that make up a vocabulary, if any do.

    That takes hundreds of columns of nearly all zeros or, in a sparse matrix, ten that are mostly
    zero and have whole counts above 1. A word is never negative, large, or nearly always there.
    """
    table, wide = cells.table, len(cells.columns) > _VOCABULARY
    some = slice(0, table.n_rows, table.n_rows // _MOST_ROWS + 1)
    if not (table.sparse or (wide and np.mean(cells.dense(some) > 0) < 1 - _NEARLY_ALL)):
        return np.full(len(cells.columns), False)
    found = cells.entries(slice(0, table.n_rows))
    values, shape = found.values, (table.n_rows, len(cells.columns))
    matrix = csr_array((values, found.columns, found.row_starts), shape)
    used, total = _sums(matrix, values > 0), _sums(matrix, np.fmax(values, 0))
    large = (used >= _FEWEST_ROWS) & (total > _REPEATS * used)
    possible = ~large & ~_filled(matrix) & (_sums(matrix, values < 0) == 0)
    repeated = (total > used) & (2 * used < table.n_rows) & (_sums(matrix, values % 1 > 0) == 0)
    return possible & (wide or (possible & repeated).sum() >= _REPEATED_WORDS)


@np.errstate(all="ignore")
def _gaussian_faults(values: Floats) -> dict[str, Mask]:
    present = values == values
    count, zeros, ones = (mask.sum(axis=0) for mask in (present, values == 0, values == 1))
    judged = count >= _FEWEST_ROWS
    binary = judged & (zeros + ones == count) & (zeros > 0) & (ones > 0)
    mostly_zero = judged & ~binary & (2 * zeros > count) & (zeros < count)
    values = np.where(present, values, 0)
    gaps = np.where(present, values - values.sum(axis=0) / count, 0)
    squares = gaps * gaps
    skewness = (squares * gaps).sum(axis=0) / squares.sum(axis=0) ** 1.5 * np.sqrt(count)
    skewed = (skewness > _SKEWNESS) & (values >= 0).all(axis=0) & ~binary & ~mostly_zero
    return {"binary": binary, "zeros": mostly_zero, "skewed": skewed}


def unsuited(
    table: Table, groups: Integers, weights: Floats | None
) -> tuple[tuple[str, str], ...] | None:
    """Return the name and the fault of each such column, or None if the rows are too few."""
    rows: Any = range(table.n_rows) if weights is None else np.flatnonzero(weights)
    if len(rows) < _FEWEST_ROWS:
        return None
    gaussian = Cells(table, np.flatnonzero(groups == GAUSSIAN))
    most = min(max(_MOST_CELLS // (len(gaussian.columns) or 1), 2 * _FEWEST_ROWS), _MOST_ROWS)
    rows, found = np.array(rows[:: -(-len(rows) // most)]), {}
    if len(gaussian.columns):
        faults = _gaussian_faults(gaussian.dense(rows))
        found = {fault: gaussian.columns[marked] for fault, marked in faults.items()}
    if table.sparse and (counted := groups >= MULTINOMIAL).any():
        matrix = table.matrix[rows]
        filled = _filled(matrix) & counted
        rest = matrix.data[(counted & ~filled)[matrix.indices] & (matrix.data != 0)]
        if len(rest) and np.mean(rest == 1) >= _NEARLY_ALL:
            found["measurement"] = np.flatnonzero(filled)
    return tuple(sorted((table.names[at], fault) for fault in found for at in found[fault]))


def unsuited_notes(statistics: NaiveBayesStatistics) -> dict[str, Message]:
    """Return a sentence, with the remedy, for each kind of fault that was found."""
    found = set(statistics.unsuited or ())
    return {
        fault: Message(
            text.format(listing(names)),
            ". Set ",
            Option("likelihoods", "evidence"),
            ", or use ",
            Model("WeightedNaiveBayes"),
            ".",
        )
        for fault, text in _FAULTS.items()
        if found and (names := [name for name in statistics.schema.names if (name, fault) in found])
    }
