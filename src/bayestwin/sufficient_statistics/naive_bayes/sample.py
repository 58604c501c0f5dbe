"""A bounded, mergeable sample of rows, from which the weights of columns are learnt.

Each class has a priority sample (Duffield, Lund and Thorup, 2007): the rows whose uniform random
number, divided by their weight, is least. A rare class therefore keeps all its rows.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.sufficient_statistics.naive_bayes.weight_loss import WeightLoss
from bayestwin.tables.copies import find_copies
from bayestwin.tables.labels import Labels, positions
from bayestwin.tables.table import Schema, Table

MOST_ROWS = 4_000
"""The rows of a sample, which are shared equally among the classes."""


def _stacked(first: Table, second: Table) -> Table:
    n_rows, tables = first.n_rows + second.n_rows, (first, second)
    if first.matrix is not None and second.matrix is not None:
        if first.sparse or second.sparse:
            matrix = sparse.vstack([sparse.csr_array(each.matrix) for each in tables], format="csr")
        else:
            matrix = np.vstack([first.matrix, second.matrix])
        return Table(first.schema, n_rows, matrix)

    def columns(table: Table) -> tuple[pd.Series, ...]:
        dense = table.matrix.toarray() if table.sparse else table.matrix
        return table.series or tuple(map(pd.Series, dense.T))

    pairs = zip(*map(columns, tables), strict=True)
    return Table(first.schema, n_rows, series=tuple(pd.concat(p, ignore_index=True) for p in pairs))


def _least(keys: Floats, codes: Integers, n_classes: int) -> Integers:
    """Return, in order, the positions of each class's quota of least finite keys."""
    quota, sizes = max(MOST_ROWS // max(n_classes, 1), 1), np.bincount(codes, minlength=n_classes)
    order = np.argsort(codes.astype(np.min_scalar_type(n_classes)), kind="stable")
    chosen = [
        rows if len(rows) <= quota else rows[np.argpartition(keys[rows], quota)[:quota]]
        for rows in np.split(order, np.cumsum(sizes)[:-1])
    ]
    kept = np.sort(np.concatenate(chosen))
    return kept[np.isfinite(keys[kept])]


@dataclass(frozen=True, eq=False)
class RowSample:
    """Some rows, with the class, the weight and the random key of each.

    ``totals`` holds the weight, by class, of all the rows that they were drawn from.
    """

    table: Table
    labels: tuple[Label, ...]
    weights: Floats
    keys: Floats
    totals: Mapping[Label, float]

    @classmethod
    def of(cls, table: Table, y: Labels, weights: Floats | None, numbers: Floats) -> Self:
        """Sample a batch, given a uniform random number for each row."""
        with np.errstate(divide="ignore", invalid="ignore"):
            keys = numbers if weights is None else numbers / weights
        kept = _least(keys, y.codes, len(y.levels))
        labels = tuple(y.levels[code] for code in y.codes[kept].tolist())
        own = np.ones(len(kept)) if weights is None else weights[kept]
        totals = np.bincount(y.codes, weights, len(y.levels)).tolist()
        return cls(
            table.take(kept), labels, own, keys[kept], dict(zip(y.levels, totals, strict=True))
        )

    def take(self, rows: Integers) -> "RowSample":
        """Return the rows at some positions."""
        labels = tuple(self.labels[at] for at in rows.tolist())
        return RowSample(
            self.table.take(rows), labels, self.weights[rows], self.keys[rows], self.totals
        )

    def aligned(self, schema: Schema) -> "RowSample":
        """Return the sample with the columns of a schema that its statistics can merge with."""
        order = schema.order_in(self.table.schema, "WeightedNaiveBayes")
        series = tuple(self.table.series[at] for at in order) if self.table.series else ()
        return replace(self, table=replace(self.table, schema=schema, series=series))

    def plus(self, other: "RowSample", classes: tuple[Label, ...]) -> "RowSample":
        """Return the sample of both sets of rows, which have the same columns."""
        both = RowSample(
            _stacked(self.table, other.table),
            self.labels + other.labels,
            np.append(self.weights, other.weights),
            np.append(self.keys, other.keys),
            Counter(self.totals) + Counter(other.totals),
        )
        return both.take(_least(both.keys, positions(both.labels, classes), len(classes)))

    def importance_and_copies(self) -> tuple[Floats, Floats]:
        """Return how much each row counts, and the weight of the rows that are copies of it.

        The classes get their true shares, and the sum is the number of independent rows.
        """
        codes, totals = positions(self.labels, list(self.totals)), np.array([*self.totals.values()])
        rate = np.bincount(codes, self.weights)[codes] / totals[codes]
        threshold = np.zeros(len(totals))
        np.maximum.at(threshold, codes, self.keys)
        thinned = rate < 1 - 1e-9
        stands_for = np.maximum(self.weights, np.where(thinned, 1 / threshold[codes], 0))
        stands_for *= totals[codes] / np.bincount(codes, stands_for)[codes]
        importance = stands_for / np.exp(np.log(stands_for / self.weights).mean())
        copies = find_copies(self.table, codes, self.weights).sizes
        importance /= np.average(np.maximum(copies, 1), weights=self.weights)
        if thinned.any():  # then the sample shows only some of a row's copies
            # Two standard errors are added, since any copy left behind would vouch for the row.
            seen = np.maximum(copies / self.weights - 1, 0)
            unseen = seen * (1 - rate) + 2 * np.sqrt(seen * np.maximum(1 - rate, 0))
            copies += self.weights * unseen / rate
            alone = thinned & (copies == self.weights)
            usual = pd.Series(copies / self.weights).groupby(codes).transform("median").to_numpy()
            copies[alone] *= np.maximum(usual[alone], 1)
        return importance, copies


@dataclass(frozen=True, kw_only=True, eq=False)
class WeightedStatistics(NaiveBayesStatistics):
    """The statistics of naive Bayes, and what the weights of its columns come from.

    Attributes
    ----------
    sample, n_offered
        A sample of the rows, which no saved file holds, and how many it was drawn from.
    saved_loss
        What the rows whose sample has been dropped said about the weights.
    saved_weights
        The weights that those rows gave, until other rows join them.
    """

    sample: RowSample | None
    n_offered: int
    saved_loss: WeightLoss
    saved_weights: Floats | None

    def in_order_of(self, schema: Schema) -> Self:  # noqa: D102
        if schema == self.schema:
            return self
        order = schema.order_in(self.schema, "WeightedNaiveBayes")
        loss, weights = self.saved_loss, self.saved_weights
        return replace(
            super().in_order_of(schema),
            sample=self.sample and self.sample.aligned(schema),
            saved_loss=replace(loss, of_weights=loss.of_weights.take(order)),
            saved_weights=None if weights is None else weights[order],
        )

    def merge(self, other: Self) -> Self:  # noqa: D102
        other = other.in_order_of(self.schema)
        merged, sample = super().merge(other), self.sample or other.sample
        if self.sample and other.sample:
            sample = self.sample.plus(other.sample, merged.classes)
        learnt = [each.saved_weights for each in (self, other) if each.count]
        return replace(
            merged,
            sample=sample,
            n_offered=self.n_offered + other.n_offered,
            saved_loss=self.saved_loss.plus(other.saved_loss),
            saved_weights=learnt[0] if len(learnt) == 1 else None,
        )
