"""Tell the copies of a row from rows that agree by chance.

A row that is held out must take its copies along, or they vouch for it. But in a table of a few
levels many rows agree by chance, and holding all of those out would make each look impossible.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.tables.table import Table

_MOST_MIXED = 0.1  # the share of repeated rows that may also occur in another class
_MOST_EXPECTED = 0.1  # the share of a row's repeats that its columns' frequencies may explain
_MOST_OF_CLASS = 0.25
_FEWEST_MULTIPLES = 20


@dataclass(frozen=True, eq=False)
class Copies:
    """For each row, a code shared with its equals, and the weight that leaves together with it."""

    codes: Integers
    sizes: Floats

    def units(self, weights: Floats) -> Integers:
        """Return, for each row, the position of the first of the rows that leave with it."""
        before = pd.Series(weights).groupby(self.codes).cumsum().to_numpy() - weights
        runs = np.floor(before / self.sizes + 1e-9)
        rows = pd.Series(np.arange(len(weights)))
        return rows.groupby([self.codes, runs]).transform("first").to_numpy()


def find_copies(table: Table, classes: Integers, weights: Floats) -> Copies:
    """Find the copies among rows of positive weight. A weight of k is k equal rows.

    Equal rows of one class are copies unless chance explains them: such rows recur in other classes
    too, or are as common as their columns' frequencies suggest, or make up much of their class.
    Where every row recurs a multiple of k times, k leave together in any case.
    """
    cells = _cell_hashes(table)
    patterns = pd.factorize(cells @ np.ones(cells.shape[1], np.uint64))[0]
    codes = pd.factorize(patterns * (int(classes.max()) + 1) + classes)[0]
    counts, first = np.bincount(codes, weights), np.unique(codes, return_index=True)[1]
    if counts.max() <= 1:
        return Copies(codes, counts[codes])
    multiples = (
        len(counts) >= _FEWEST_MULTIPLES and (counts % 1 == 0).all() and counts.max() < 2**53
    )
    least = np.gcd.reduce(counts.astype(np.int64)) if multiples else 1
    copied = ~_by_chance(cells[first], patterns[first], classes[first], counts / least)
    return Copies(codes, np.where(copied, counts, np.minimum(counts, least))[codes])


def _cell_hashes(table: Table) -> csr_array:
    """Return a hash of each cell's value and column. A sparse table's zeros have none."""
    if table.sparse:
        matrix = csr_array(table.matrix, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        values, columns, starts = pd.util.hash_array(matrix.data), matrix.indices, matrix.indptr
    else:
        width = len(table.names)
        if table.matrix is None:
            values = np.array([pd.factorize(each)[0] for each in table.series]).T.ravel()
        else:
            values = table.matrix.ravel() + 0.0  # which makes -0.0 equal to 0.0
        values, starts = pd.util.hash_array(values), width * np.arange(table.n_rows + 1)
        columns = np.tile(np.arange(width), table.n_rows)
    hashes = pd.util.hash_array(values + columns.astype(np.uint64))
    return csr_array((hashes, columns, starts), (table.n_rows, len(table.names)))


def _by_chance(cells: csr_array, patterns: Integers, classes: Integers, counts: Floats) -> Mask:
    """Mark the distinct rows that could well occur ``counts`` times by chance."""
    repeated = np.bincount(patterns, counts)[patterns] > 1
    mixed = np.bincount(patterns)[patterns] > 1
    if counts[repeated & mixed].sum() > _MOST_MIXED * counts[repeated].sum():
        return np.full(len(counts), True)
    rows = np.repeat(np.arange(len(counts)), np.diff(cells.indptr))
    shares = counts / np.bincount(classes, counts)[classes]
    values = pd.factorize(cells.data + classes[rows].astype(np.uint64))[0]
    log_frequencies = np.log(np.bincount(values, shares[rows]))[values]
    expected = np.exp(np.bincount(rows, log_frequencies, len(counts)))
    return mixed | (expected > _MOST_EXPECTED * shares) | (shares > _MOST_OF_CLASS)
