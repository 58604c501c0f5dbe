"""Pairs of columns that say nearly the same thing once the class is known.

Naive Bayes counts the evidence of such a pair twice. Columns that go together only because both
follow the class do no harm, so everything here is measured within classes.

Each column becomes a few *features*: its ranks if it is numeric, else indicators of its levels.
These are centred in each class and made orthonormal. The association of two columns is the root
mean square of their canonical correlations, over the rows where both are present. That is a partial
form of Spearman's correlation for two numeric columns, of Cramér's V for two categorical ones, and
of the correlation ratio for one of each.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.tables.table import Table

THRESHOLD = 0.9
"""The least association at which two columns are called near-duplicates."""

_FALSE_ALARM_RATE = 0.01  # for all pairs together, so that few rows raise no alarm by chance
_MOST_ROWS = 5_000
_MOST_FEATURES = 1_000
_MOST_LEVELS = 20
_FEWEST_CELLS = 3  # that a level needs to get a feature; identifiers therefore get none


@dataclass(frozen=True)
class NearDuplicate:
    """Two columns and their association given the class, from 0 (none) to 1 (copies)."""

    first: str
    second: str
    association: float


def _indicators(codes: Integers, weights: Floats) -> Floats:
    counts = np.bincount(codes[codes >= 0], weights[codes >= 0])
    common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return (codes[:, None] == common[counts[common] >= _FEWEST_CELLS]).astype(float)


def _ranks(values: np.ndarray, weights: Floats) -> tuple[Floats, Mask]:
    codes, _ = pd.factorize(values, sort=True)
    present = codes >= 0
    counts = np.bincount(codes[present], weights[present])
    if counts.sum() - counts.max(initial=0) < _FEWEST_CELLS:
        return np.empty((len(values), 0)), present
    return (counts.cumsum() - counts / 2)[codes, None], present


def _features(table: Table, rows: Integers, weights: Floats) -> Iterator[tuple[int, Floats, Mask]]:
    """Yield each column's position, features and present cells; if sparse, the fullest first."""
    if table.sparse:
        matrix = table.matrix[rows].tocsc()
        matrix.sum_duplicates()
        filled = np.diff(matrix.indptr)
        for column in np.argsort(-filled, kind="stable")[: np.count_nonzero(filled)]:
            span = slice(*matrix.indptr[column : column + 2])
            values = np.zeros(len(rows))
            values[matrix.indices[span]] = matrix.data[span]
            yield int(column), *_ranks(values, weights)
        return
    for column, kind in enumerate(table.kinds):
        if kind in ("text", "category"):
            codes = table.labels(column).codes[rows]
            yield column, _indicators(codes, weights), codes >= 0
        else:
            yield column, *_ranks(table.numbers(column)[rows], weights)


def _within_classes(features: Floats, classes: Integers, weights: Floats) -> Floats:
    """Return an orthonormal basis of the weighted features, less their means in each class."""
    totals = np.maximum(np.bincount(classes, weights), np.finfo(float).tiny)
    means = np.column_stack([np.bincount(classes, weights * each) / totals for each in features.T])
    root = np.sqrt(weights)[:, None]
    basis, sizes, _ = np.linalg.svd(root * (features - means[classes]), full_matrices=False)
    return basis[:, sizes > 1e-8 * np.linalg.norm(root * features)]


def _associations(
    bases: list[Floats], present: Floats, classes: Integers, weights: Floats
) -> tuple[Floats, Floats]:
    """Return each pair's association, and the p-value under independence."""
    ranks = np.array([basis.shape[1] for basis in bases])
    starts, stacked = ranks.cumsum() - ranks, np.hstack(bases)
    squares = np.add.reduceat(np.add.reduceat((stacked.T @ stacked) ** 2, starts), starts, axis=1)
    # The share of each column's spread that lies in the rows where the other is present.
    shared = (np.add.reduceat(stacked**2, starts, axis=1) / ranks).T @ present
    squares /= np.maximum(shared * shared.T, 1e-12)
    spare = (present.T * weights) @ present - len(np.unique(classes))
    p_values = special.chdtrc(np.outer(ranks, ranks), np.maximum(spare, 0) * squares)
    return np.sqrt(np.minimum(squares / np.minimum.outer(ranks, ranks), 1)), p_values


def near_duplicates(
    table: Table, classes: Integers, weights: Floats, rng: np.random.Generator
) -> tuple[tuple[NearDuplicate, ...], list[str]]:
    """Return the near-duplicate pairs, strongest first, and notes on anything not searched.

    A pair needs an association of 0.9 or more. It must also be significant, at 1% for all pairs
    together, so a table of a few rows lists none. A column of labels counts by its 20 commonest
    levels. The search reads at most 5,000 rows, chosen at random, and about 1,000 columns and
    levels: the first of a dense table, or the fullest of a sparse one.
    """
    rows, notes = np.flatnonzero(weights), []
    if len(rows) > _MOST_ROWS:
        rows = np.sort(rng.choice(rows, _MOST_ROWS, replace=False))
    classes, weights = classes[rows], weights[rows]
    columns, bases, presence, n_features = [], [], [], 0
    for seen, (column, features, present) in enumerate(_features(table, rows, weights)):
        if n_features >= _MOST_FEATURES:
            notes.append(
                f"Only the {'fullest' if table.sparse else 'first'} {seen:,} of "
                f"{len(table.names):,} columns were searched for near-duplicates."
            )
            break
        n_features += max(features.shape[1], 1)
        if features.size and (basis := _within_classes(features, classes, weights * present)).size:
            columns.append(column)
            bases.append(basis)
            presence.append(present)
    if len(columns) < 2:
        return (), notes
    association, p_values = _associations(bases, np.array(presence, float).T, classes, weights)
    n_pairs = len(columns) * (len(columns) - 1) / 2
    flagged = np.triu((association >= THRESHOLD) & (p_values * n_pairs < _FALSE_ALARM_RATE), 1)
    pairs = []
    for one, other in np.argwhere(flagged):
        first, second = sorted((columns[one], columns[other]))
        strength = float(association[one, other])
        pairs.append(NearDuplicate(table.names[first], table.names[second], strength))
    return tuple(sorted(pairs, key=lambda pair: -pair.association)), notes
