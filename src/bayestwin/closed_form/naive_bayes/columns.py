"""Class-conditional distributions of Gaussian and categorical columns.

Parameters are tables with a row for each class, and so are scores: an array of classes by rows is
summed and normalised far faster than its transpose. A missing cell scores 0 in every class.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats, Integers, Label, Mask
from bayestwin.sufficient_statistics.naive_bayes.cells import (
    SMALL_LEVELS,
    Cells,
    in_jobs,
    row_blocks,
)
from bayestwin.tables.labels import plain, positions
from bayestwin.tables.table import Table

type Unseen = dict[str, set[Label]]
"""Values that the fit has no probability for, by column. Scoring adds to it."""

_LARGEST_LOOKUP = 10_000_000


@dataclass(frozen=True, eq=False)
class Conditional(ABC):
    """The distribution of some columns, given each class.

    ``weights``, if there are any, multiply each column's log density.
    """

    columns: Integers
    weights: Floats | None = field(default=None, kw_only=True)

    def _weighted(self, scores: Floats, at: Any = slice(None)) -> Floats:
        return scores if self.weights is None else scores * self.weights[at]

    @abstractmethod
    def add_scores(self, scores: Floats, table: Table, unseen: Unseen) -> None:
        """Add each row's log density, up to a term that is the same in every class."""

    @abstractmethod
    def terms(self, table: Table, rows: slice, unseen: Unseen) -> Floats:
        """Return the same scores before they are summed: classes by rows by terms."""

    def terms_by_weight(self, table: Table, rows: slice) -> tuple[Integers, Floats]:
        """Return `terms`, with a block's summed, and the column whose weight each would take."""
        return self.columns, self.terms(table, rows, {})

    def log_odds(
        self, table: Table, favoured: Integers, against: Integers, n_classes: int
    ) -> tuple[list[str], Floats]:
        """Return by row the `terms` of one class less another's, and names for the last of them.

        The others, which come first, belong to the ``columns``.
        """
        found = []
        for rows in row_blocks(table.n_rows, len(self.columns) * n_classes) or [slice(0, 0)]:
            terms, every = self.terms(table, rows, {}), np.arange(rows.stop - rows.start)
            found.append(terms[favoured[rows], every] - terms[against[rows], every])
        return [], np.concatenate(found)

    @abstractmethod
    def simulate(self, classes: Integers, rng: np.random.Generator) -> Any:
        """Draw a row for each of the classes: an array, a sparse matrix or a frame."""


def choose(probabilities: Floats, classes: Integers, rng: np.random.Generator) -> Integers:
    """Draw a column of a table of probabilities, from the row of each of the classes."""
    chosen = np.empty(len(classes), dtype=np.intp)
    for own in np.unique(classes):
        at = classes == own
        chosen[at] = rng.choice(probabilities.shape[1], at.sum(), p=probabilities[own])
    return chosen


@dataclass(frozen=True, eq=False)
class Gaussian(Conditional):
    """Normal columns or, given ``dof``, Student-t columns.

    Masks mark those that are of the cells' logarithms, whose scores leave out the Jacobian, and
    those that skip zeros.
    """

    location: Floats
    scale: Floats
    dof: Floats | None = None
    logged: Mask | None = None
    inflated: Mask | None = None

    def values(self, cells: Cells, rows: slice, unseen: Unseen) -> Floats:
        """Return some rows on the scale of the distributions, with NaN for the cells to skip."""
        values = cells.dense(rows)
        if self.inflated is not None:
            values = np.where(self.inflated & (values == 0), np.nan, values)
        if self.logged is None:
            return values
        if (outside := self.logged & (values <= 0)).any():
            cells.require_finite(values, rows)
            for at in np.flatnonzero(outside.any(axis=0)):
                name = cells.table.names[self.columns[at]]
                unseen.setdefault(name, set()).add(plain(np.nanmin(values[:, at])))
            values = np.where(outside, np.nan, values)
        return np.log(values, out=values.copy(), where=self.logged)

    @cached_property
    def _shape(self) -> tuple[Floats, Floats, Floats]:
        """The inverse scale, log normaliser and power that `kernels.gaussian_scores` takes."""
        if self.dof is None:
            inverse_scale = 1 / (np.sqrt(2) * self.scale)
            log_normaliser = self._weighted(np.log(inverse_scale / np.sqrt(np.pi)))
            return (
                inverse_scale * np.sqrt(self._weighted(np.ones(1))),
                log_normaliser,
                np.zeros_like(inverse_scale),
            )
        inverse_scale = 1 / (np.sqrt(self.dof) * self.scale)
        log_normaliser = log_gamma_ratio(self.dof / 2, 0.5) + np.log(inverse_scale / np.sqrt(np.pi))
        power = self._weighted((self.dof + 1) / 2)
        return np.where(power > 0, inverse_scale, 0.0), self._weighted(log_normaliser), power

    @np.errstate(over="ignore", divide="ignore", invalid="ignore")
    def _log_densities(self, cells: Cells, rows: slice, unseen: Unseen) -> Floats:
        values = self.values(cells, rows, unseen)
        inverse_scale, log_normaliser, power = (each[:, None] for each in self._shape)
        gap = values - self.location[:, None]
        fall = (gap * inverse_scale) ** 2
        if self.dof is not None:
            fall = power * np.log1p(fall)
        if np.isfinite(fall).all():
            return log_normaliser - fall
        cells.require_finite(values, rows)
        if self.dof is not None:  # t**2 may overflow where its logarithm is ordinary
            far = 2 * power * (np.log(np.abs(gap)) + np.log(inverse_scale))
            fall = np.where(np.isinf(fall), far, fall)
        return np.where(np.isnan(values), 0.0, log_normaliser - fall)

    def terms(self, table: Table, rows: slice, unseen: Unseen) -> Floats:  # noqa: D102
        return self._log_densities(Cells(table, self.columns), rows, unseen)

    def add_scores(self, scores: Floats, table: Table, unseen: Unseen) -> None:  # noqa: D102
        cells = Cells(table, self.columns)

        def plainly(rows: slice) -> None:
            for part in row_blocks(rows.stop - rows.start, self.location.size):
                at = slice(rows.start + part.start, rows.start + part.stop)
                scores[:, at] += self._log_densities(cells, at, unseen).sum(axis=-1)

        if not cells.large:
            return plainly(slice(0, table.n_rows))
        from bayestwin.closed_form.naive_bayes.kernels import gaussian_scores

        parameters = [np.array(each, order="C") for each in (self.location, *self._shape)]
        order = np.argsort(parameters[-1], axis=1, kind="stable")
        location, inverse_scale, log_normaliser, power = parameters

        def job(blocks: list[slice]) -> None:
            for rows in blocks:
                values = self.values(cells, rows, unseen)
                found = gaussian_scores(
                    values, location, inverse_scale, log_normaliser, power, order
                )
                if np.isfinite(found).all():
                    scores[:, rows] += found
                else:
                    plainly(rows)

        in_jobs(job, row_blocks(table.n_rows, len(self.columns) + len(scores)))
        return None

    def simulate(self, classes: Integers, rng: np.random.Generator) -> Floats:  # noqa: D102
        shape = (len(classes), len(self.columns))
        noise = rng.normal(size=shape) if self.dof is None else rng.standard_t(self.dof[classes])
        values = self.location[classes] + self.scale[classes] * noise
        if self.logged is not None:  # the exponential of a Student-t can leave the range of floats
            values[:, self.logged] = np.exp(values[:, self.logged].clip(-700, 700))
        return values


def level_scores(values: Floats, lookup: Floats, met: Mask) -> Floats:
    """Do in NumPy what `kernels.level_scores` does."""
    small = (values >= 0) & (values < SMALL_LEVELS) & (np.floor(values) == values)
    slots = np.where(small, values, SMALL_LEVELS + np.isnan(values)).astype(np.intp)
    columns = np.arange(values.shape[1])
    met[columns, slots] = True
    return lookup[:, columns, slots].sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Categorical(Conditional):
    """Categorical columns. An unseen level is left out, like a missing cell."""

    levels: list[tuple[Label, ...]]
    probabilities: list[Floats]

    @cached_property
    def _logs(self) -> list[Floats]:
        """Log probabilities, and a last column of zeros for the code -1."""
        with np.errstate(divide="ignore"):
            logs = [np.column_stack([np.log(p), np.zeros(len(p))]) for p in self.probabilities]
        return [self._weighted(each, at) for at, each in enumerate(logs)]

    @cached_property
    def _lookup(self) -> tuple[Floats, Mask] | None:
        """Log probabilities by slot, and the known slots, if levels are small whole numbers."""
        shape = (len(self.probabilities[0]), len(self.columns), SMALL_LEVELS + 2)
        small = set(range(SMALL_LEVELS))
        if np.prod(shape) > _LARGEST_LOOKUP or not all(map(small.issuperset, self.levels)):
            return None
        lookup, known = np.zeros(shape), np.zeros(shape[1:], dtype=bool)
        for index, levels in enumerate(self.levels):
            slots = [*map(int, levels), -1]
            lookup[:, index, slots], known[index, slots] = self._logs[index], True
        return lookup, known

    def codes(self, table: Table, index: int, unseen: Unseen) -> Integers:
        """Return the position among the levels, or -1, of each cell of one of these columns."""
        column = int(self.columns[index])
        labels = table.labels(column)
        codes = labels.recode(self.levels[index])
        if labels.levels != self.levels[index]:
            new = np.flatnonzero(positions(labels.levels, self.levels[index]) < 0)
            for code in new[np.isin(new, labels.codes)].tolist() if len(new) else ():
                unseen.setdefault(table.names[column], set()).add(labels.levels[code])
        return codes

    def terms(self, table: Table, rows: slice, unseen: Unseen) -> Floats:  # noqa: D102
        part = table.take(rows)
        found = [logs[:, self.codes(part, at, unseen)] for at, logs in enumerate(self._logs)]
        return np.stack(found, axis=-1)

    def log_odds(  # noqa: D102
        self, table: Table, favoured: Integers, against: Integers, n_classes: int
    ) -> tuple[list[str], Floats]:
        terms = np.empty((len(self.columns), table.n_rows))
        for at, logs in enumerate(self._logs):
            codes = self.codes(table, at, {})
            terms[at] = logs[favoured, codes] - logs[against, codes]
        return [], terms.T

    def add_scores(self, scores: Floats, table: Table, unseen: Unseen) -> None:  # noqa: D102
        numeric = all(table.kinds[column] == "number" for column in self.columns.tolist())
        if not numeric or self._lookup is None:
            for index, logs in enumerate(self._logs):
                codes = self.codes(table, index, unseen)
                for rows in row_blocks(table.n_rows, len(scores)):
                    scores[:, rows] += logs.take(codes[rows], axis=1)
            return
        cells, (lookup, known) = Cells(table, self.columns), self._lookup
        score, width = level_scores, len(self.columns) * len(scores)
        if cells.large:
            from bayestwin.closed_form.naive_bayes import kernels

            score, width = kernels.level_scores, 2 * len(self.columns) + len(scores)

        def job(blocks: list[slice]) -> Mask:
            met = np.zeros_like(known)
            for rows in blocks:
                scores[:, rows] += score(cells.dense(rows), lookup, met)
            return met

        met = np.any(in_jobs(job, row_blocks(table.n_rows, width)), axis=0)
        for index in np.flatnonzero((met & ~known).any(axis=1)).tolist():
            self.codes(table, index, unseen)

    def simulate(self, classes: Integers, rng: np.random.Generator) -> pd.DataFrame:  # noqa: D102
        drawn = (
            pd.Categorical.from_codes(choose(p, classes, rng), pd.Index(levels, dtype=object))
            for levels, p in zip(self.levels, self.probabilities, strict=True)
        )
        return pd.DataFrame(dict(enumerate(drawn)))
