"""Rows become a few for each *cell*: each combination of groups that occurs."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse import csr_array

from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.errors import InputError, Option, quote
from bayestwin.sufficient_statistics.gram import gather
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.multilevel.groupings import (
    ONES,
    ROW,
    Factor,
    Grouping,
    combined_columns,
    predictors,
)
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design
from bayestwin.tables.labels import Labels, merged_levels, sorted_levels
from bayestwin.tables.table import FILL_OR_DROP, Schema, Table

_FAR = 3.0  # sds of a column


def split(rows: Floats, codes: Integers, size: int, leading: list[int]) -> tuple[Floats, Floats]:
    """Rotate rows into one for each group and leading column, and a triangle for the rest.

    This is modified Gram-Schmidt in every group at once. The cross products of all the rows stay
    as they were, and so do each group's with its leading columns. ``rows`` may be overwritten.
    """
    roots, columns = np.zeros((size, len(leading), rows.shape[1])), np.ascontiguousarray(rows.T)
    for at, leader in enumerate(leading):
        lengths = np.sqrt(np.bincount(codes, columns[leader] ** 2, size))
        unit = columns[leader] / np.where(lengths > 0, lengths, 1).take(codes)
        roots[:, at, leader], columns[leader] = lengths, 0
        for place in set(range(len(columns))) - set(leading[: at + 1]):
            roots[:, at, place] = shares = np.bincount(codes, unit * columns[place], size)
            columns[place] -= unit * shares.take(codes)
    return roots, linalg.qr(columns.T, overwrite_a=True, mode="raw", check_finite=False)[1]


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledFit:
    """What sets the scale of default priors and of starting values.

    ``spreads`` are the sds of the terms and the target, and ``units`` has 1 where they are 0.
    ``length`` is that of the coefficients in those units. ``redundant`` counts the terms that
    others determine.
    """

    spreads: Floats
    units: Floats
    length: float
    residual_sd: float
    redundant: int
    exact: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class MultilevelStatistics:
    """Rows of unit precision that have the same likelihood as the data, but for a constant.

    Their columns are the terms of ``pooled``, the intercept's first, and then the target. All but
    the first are measured from their means.

    Attributes
    ----------
    pooled
        The moments of the rows, whatever their groups and precisions.
    levels
        Each grouping's sorted labels.
    column_levels
        The sorted labels of each of the `combined_columns`.
    cells, sizes
        Each cell's group in each grouping, of shape (cells, groupings), and its count of rows.
    roots
        Each cell's rows, of shape (cells, varying terms, columns).
    within
        The rows on which no group's effect bears.
    log_precision
        The sum of the logs of the rows' precisions.
    known_noise
        Whether the precisions came from standard errors, and so need no noise variance.
    row_effects
        Whether each row has an effect beside its known noise, and so is a cell of its own.
    """

    schema: Schema
    groupings: tuple[Grouping, ...]
    pooled: RegressionStatistics
    levels: tuple[tuple[Label, ...], ...]
    column_levels: tuple[tuple[Label, ...], ...]
    cells: Integers
    sizes: Floats
    roots: Floats
    within: Floats
    log_precision: float
    known_noise: bool
    row_effects: bool
    n_dropped: int = 0

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return self.pooled.count

    @classmethod
    def of(
        cls,
        table: Table,
        y: Floats,
        weights: Floats | None,
        precisions: Floats | None,
        *,
        groupings: tuple[Grouping, ...],
        main_effects: Container[str],
        known_noise: bool,
        row_effects: bool,
        earlier: Design | None,
    ) -> "MultilevelStatistics":
        """Summarise rows, of which those with positive weight must be complete and finite."""
        found = [each.labels(table, FILL_OR_DROP, weights) for each in groupings]
        others = predictors(table, groupings, main_effects)
        pooled = RegressionStatistics.of(others, y, weights, earlier)
        kept = slice(None) if weights is None else weights > 0
        copies, log_precision = None if weights is None else weights[kept], 0.0
        rows = np.empty((len(y[kept]), len(pooled.moments.mean)), order="F")
        gather([*pooled.design.parts(others), y], kept, rows)
        rows[:, 1:] -= pooled.moments.mean[1:]
        if copies is not None:
            rows *= np.sqrt(copies)[:, None]
        if precisions is not None:
            rows *= np.sqrt(precisions[kept])[:, None]
            logs = np.log(precisions[kept])
            log_precision = float(logs.sum() if copies is None else copies @ logs)
        varying = None if row_effects else _varying(pooled.design, groupings)
        groups = [Labels(each.codes[kept], each.levels) for each in found]
        return cls(
            schema=table.schema,
            groupings=groupings,
            pooled=pooled,
            column_levels=tuple(
                table.labels(table.names.index(name)).levels for name in combined_columns(groupings)
            ),
            log_precision=log_precision,
            known_noise=known_noise,
            row_effects=row_effects,
            **by_cell(rows, copies, groups, varying),
        )

    def merge(self, other: "MultilevelStatistics") -> "MultilevelStatistics":
        """Return the statistics of both sets of rows, whatever their groups and column order."""
        alias = [other.schema.names[at] for at in self.schema.order_in(other.schema, "the first")]
        ours = dict(zip(alias, self.schema.names, strict=True)).__getitem__
        if self.groupings != tuple(
            Grouping(tuple(map(ours, each.columns)), tuple(map(ours, each.slopes)))
            for each in other.groupings
        ):
            raise InputError(Option("groups"), " has changed since the first batch; fit afresh")
        if self.known_noise != other.known_noise and self.count and other.count:
            raise InputError("give ", Option("standard_error"), " for every batch, or for none")
        if self.row_effects != other.row_effects and self.count and other.count:
            raise InputError(
                Option("row_effects"), " has changed since the first batch; fit afresh"
            )
        # A column has no main effect if either side found that it has too many levels.
        both = set(self.main_effects).intersection(map(ours, other.main_effects))
        first = self.with_main_effects(both)
        second = other.with_main_effects([name for name in alias if ours(name) in both])
        pooled, blocks, copies = first.pooled.merge(second.pooled), [], []
        for each in (first, second):
            where = np.array([*pooled.design.positions_in(each.pooled.design), -2])
            block = np.pad(each.rows, ((0, 0), (0, 1)))[:, where]  # -1 is a term that it lacks
            shift = np.append(each.pooled.moments.mean, 0)[where] - pooled.moments.mean
            block[:, 1:] += block[:, :1] * shift[1:]
            blocks.append(block)
            depth = each.roots.shape[1]
            copies += [np.repeat(each.sizes / depth, depth), np.zeros(len(each.within))]
        groups = []
        for at, grouping in enumerate(self.groupings):
            what = f"the grouping column {quote(grouping.name)}"
            levels = merged_levels(self.levels[at], other.levels[at], what)
            codes = [Labels(each.codes[:, at], each.levels[at]) for each in (self, other)]
            groups.append(Labels(np.concatenate([each.recode(levels) for each in codes]), levels))
        row_effects = self.row_effects if self.count else other.row_effects
        varying = None if row_effects else _varying(pooled.design, self.groupings)
        return replace(
            self,
            pooled=pooled,
            row_effects=row_effects,
            column_levels=tuple(map(sorted_levels, self.column_levels, other.column_levels)),
            log_precision=self.log_precision + other.log_precision,
            known_noise=self.known_noise if self.count else other.known_noise,
            n_dropped=self.n_dropped + other.n_dropped,
            **by_cell(np.vstack(blocks), np.concatenate(copies), groups, varying),
        )

    @property
    def varying(self) -> list[int] | None:
        """The columns of `rows` that vary between groups, or None if every row is a cell."""
        return None if self.row_effects else _varying(self.pooled.design, self.groupings)

    @property
    def main_effects(self) -> list[str]:
        """The grouping columns that also have terms in the design."""
        combined = combined_columns(self.groupings)
        return [name for name in self.pooled.design.schema.names if name in combined]

    def with_main_effects(
        self, names: Container[str], *, all_levels: bool = True
    ) -> "MultilevelStatistics":
        """Return the statistics without the terms of any other of the `main_effects`.

        Unless ``all_levels`` are wanted, the levels that have no rows go too.
        """
        design, held = self.pooled.design, self.main_effects
        if not held:
            return self
        shares = zip(design.terms, self.pooled.moments.mean, strict=False)
        absent = {term for term, share in shares if term[0] in held and abs(share) < 1e-13}
        kept = [
            at for at, name in enumerate(design.schema.names) if name in names or name not in held
        ]
        levels = [
            own if all_levels or not own else tuple(x for x in own if (name, x) not in absent)
            for name, own in zip(design.schema.names, design.levels, strict=True)
        ]

        def chosen(values: Any) -> tuple[Any, ...]:
            return tuple(values[at] for at in kept) if values else ()

        smaller = replace(
            design,
            schema=replace(design.schema, names=chosen(design.schema.names)),
            levels=chosen(levels),
            baselines=chosen(design.baselines),
            epsilons=chosen(design.epsilons),
        )
        terms = [design.terms.index(term) for term in smaller.terms]
        return replace(
            self,
            pooled=replace(self.pooled, design=smaller, moments=self.pooled.take(terms)),
            roots=self.roots[..., [*terms, -1]],
            within=self.within[:, [*terms, -1]],
        )

    @property
    def rows(self) -> Floats:
        """The cells' rows, and then those within cells."""
        return np.vstack([self.roots.reshape(-1, self.roots.shape[-1]), self.within])

    @property
    def codes(self) -> Integers:
        """The groups of each of the `rows`. For those within cells, any group will do."""
        own = np.repeat(self.cells, self.roots.shape[1], axis=0)
        return np.vstack([own, np.repeat(self.cells[:1], len(self.within), axis=0)])

    @cached_property
    def columns(self) -> list[int]:
        """The columns of `rows` that the model uses: all but the baselines."""
        return [*self.pooled.design.free(intercept=True), -1]

    @property
    def centre(self) -> Floats:
        """What has been taken from each of those `columns`."""
        return np.append(0.0, self.pooled.moments.mean[self.columns[1:]])

    @property
    def uncentred(self) -> Floats:
        """Those columns of the `rows`, measured from zero."""
        rows = self.rows[:, self.columns]
        return rows + rows[:, :1] * self.centre

    @property
    def precision(self) -> float:
        """The geometric mean of the rows' precisions."""
        return float(np.exp(self.log_precision / self.count))

    @cached_property
    def pooled_fit(self) -> PooledFit:
        """The least-squares fit that ignores the groups and the precisions."""
        moments = self.pooled.free(intercept=True)
        sd = moments.spreads(centred=True)
        fit = LeastSquares.resolved(moments.take(list(range(1, len(sd)))), centred=True)
        units = np.where(sd > 0, sd, 1.0)
        coef = fit.shortest_coef(units[1:-1])
        return PooledFit(
            spreads=sd,
            units=units,
            length=float(np.linalg.norm(coef)),
            residual_sd=float(np.sqrt(fit.squares / self.count)),
            redundant=len(coef) - fit.rank,
            exact=not fit.squares and self.count > fit.rank + 1.5,
        )

    def rough_sds(self, noise_sd: float) -> tuple[float, Floats]:
        """Return a noise sd and group sds to start from, given a noise sd or else 0."""
        fit, unit = self.pooled_fit, self.precision**-0.5
        spread = fit.residual_sd or fit.units[-1]
        noise_sd = 1.0 if self.known_noise else noise_sd or spread / unit
        terms = [term for factor in self.all_factors for term in factor.terms]
        noise, total = (noise_sd * unit) ** 2, fit.residual_sd**2
        share = max((total - noise) / len(terms), total / 4, noise / 4)
        return noise_sd, np.sqrt(share) / fit.units[terms]

    @property
    def coef_labels(self) -> tuple[str, ...]:
        """The label of each coefficient."""
        return self.pooled.design.labels(intercept=True)[1:]

    def spread_out(self, terms: Floats, codes: Integers) -> csr_array:
        """Return what rows of terms multiply: the intercept, the coefficients and every effect.

        ``codes`` holds each row's group in each grouping, or -1 for one that was not fitted.
        """
        values, start = [terms], terms.shape[1]
        places = [np.broadcast_to(np.arange(start), terms.shape)]
        for factor, own in zip(self.factors, codes.T[:, :, None], strict=True):
            values.append(terms[:, factor.terms] * (own >= 0))
            places.append(
                start + np.maximum(own, 0) + np.arange(0, factor.size, len(factor.levels))
            )
            start += factor.size
        entries = np.hstack(values)
        ends = entries.shape[1] * np.arange(len(terms) + 1)
        return csr_array((entries.ravel(), np.hstack(places).ravel(), ends), (len(terms), start))

    @cached_property
    def factors(self) -> list[Factor]:
        """The groupings, with their levels and their varying terms."""
        sources = [self.pooled.design.terms[at][0] for at in self.columns[:-1]]
        factors = []
        for each, levels in zip(self.groupings, self.levels, strict=True):
            terms = [at for name in each.slopes for at, own in enumerate(sources) if own == name]
            slopes = [self.coef_labels[at - 1] for at in terms]
            factors.append(Factor(each.name, levels, [0, *terms], slopes))
        return factors

    def far_slopes(self, origin: Callable[[list[str]], Floats]) -> list[str]:
        """Return the varying slopes whose columns lie far from the ``origin`` of their labels."""
        return [
            label
            for each in self.factors
            for label, term, at in zip(
                each.labels[1:], each.terms[1:], origin(each.labels[1:]), strict=True
            )
            if abs(self.centre[term] - at) > _FAR * self.pooled_fit.units[term]
        ]

    @property
    def all_factors(self) -> list[Factor]:
        """The `factors` and, if they have an sd, the rows, whose effects are not parameters."""
        rows = [Factor(ROW, range(round(self.count)), [0], [])] if self.row_effects else []
        return self.factors + rows

    @property
    def all_cells(self) -> Integers:
        """Each cell's group in each of `all_factors`."""
        rows = [np.arange(len(self.cells))] if self.row_effects else []
        return np.column_stack([self.cells, *rows])

    @property
    def row_precisions(self) -> Floats:
        """The precision of each cell's one row, where there are `row_effects`."""
        return self.roots[:, 0, 0] ** 2 / self.sizes


def _varying(design: Design, groupings: tuple[Grouping, ...]) -> list[int]:
    names = {ONES, *(name for each in groupings for name in each.slopes)}
    return [at for at, (name, _) in enumerate(design.terms) if name in names]


def by_cell(
    rows: Floats, copies: Floats | None, groups: list[Labels], varying: list[int] | None
) -> Any:
    """Return the fields that stand for these rows. Groups without rows are forgotten.

    Without the positions of the ``varying`` terms, each row is kept as a cell of its own.
    """
    cell, cells, levels = np.zeros(0, np.intp), np.zeros((1, 0), np.intp), []
    for each in groups:
        codes = each.codes.astype(np.intp)
        seen = np.bincount(codes, minlength=len(each.levels)) > 0
        levels.append(tuple(compress(each.levels, seen.tolist())))
        size, codes = max(len(levels[-1]), 1), codes if seen.all() else (seen.cumsum() - 1)[codes]
        if len(levels) == 1:
            cell, keys = codes, np.arange(len(levels[0]))
        else:
            cell, keys = pd.factorize(cell * size + codes, sort=True)
        cells = np.column_stack([cells[keys // size], keys % size])
    if varying is None:
        cells, cell = cells[cell], np.arange(len(rows))
        roots, within = np.ascontiguousarray(rows)[:, None], np.zeros((0, rows.shape[1]))
    else:
        roots, within = split(rows, cell, len(cells), varying)
    sizes = np.bincount(cell, copies, len(cells)).astype(float)
    return {
        "levels": tuple(levels),
        "cells": cells,
        "sizes": sizes,
        "roots": roots,
        "within": within,
    }
