"""A table as the design matrix of a linear model: numbers as they are, labels as indicators."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.errors import InputError, Option, Row, listing, quote, warn
from bayestwin.settings import check_choice
from bayestwin.tables.labels import IDENTIFIER_LEVELS, note_on_numbers_as_text, sorted_levels
from bayestwin.tables.table import FILL_OR_DROP, FILL_OR_REMOVE, Schema, Table, refuse_cells

_BLOCK_CELLS = 2**17

type Term = tuple[str, Label | None]
type Unseen = Literal["raise", "average"]


@dataclass(frozen=True, eq=False)
class Indicators:
    """A matrix of zeros and ones whose rows are made on demand.

    A row of code -1 is all zeros or, if ``averaged``, the average of the rows of all levels.
    """

    codes: Integers
    size: int
    averaged: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """Rows by levels."""
        return len(self.codes), self.size

    def __getitem__(self, rows: Any) -> np.ndarray:
        codes = self.codes[rows]
        ones = codes == np.arange(self.size)[:, None]
        return (np.where(codes < 0, 1 / self.size, ones) if self.averaged else ones).T


@dataclass(frozen=True, kw_only=True)
class Design:
    """How columns become *terms*: one for a numeric column, one for each level of the others.

    Statistics are kept for every term, so that batches with different levels can merge. Only the
    *free* terms get coefficients: the baseline levels are left out.

    Attributes
    ----------
    levels
        Each column's levels, in declared order or else sorted, or None if it is numeric.
    baselines
        Each column's first level that has rows, or None.
    empty
        Whether there were no rows, in which case the columns' types are only provisional.
    epsilons
        Each column's machine epsilon if it was stored in less than float64, and else 0. It is
        empty if none was.
    """

    schema: Schema
    levels: tuple[tuple[Label, ...] | None, ...]
    baselines: tuple[Label | None, ...]
    empty: bool = False
    epsilons: tuple[float, ...] = ()

    @classmethod
    def of(cls, table: Table, weights: Floats | None, earlier: "Design | None" = None) -> "Design":
        """Find the levels among rows of positive weight. Those of a categorical dtype all count.

        A column that held labels in the ``earlier`` batches is read as labels again.
        """
        counted = slice(None) if weights is None else weights > 0
        size = len(table.names)
        levels: list[tuple[Label, ...] | None] = [None] * size
        baselines: list[Label | None] = [None] * size
        for column, kind in enumerate(table.kinds):
            if kind in ("text", "category") or (earlier and earlier.levels[column]):
                labels = table.labels(column)
                holes = (labels.codes < 0) & (weights is None or weights > 0)
                refuse_cells(holes, f"column {quote(table.names[column])}", "missing", FILL_OR_DROP)
                codes = labels.codes[counted]
                seen = tuple(labels.levels[code] for code in np.flatnonzero(np.bincount(codes)))
                levels[column] = ordered = labels.declared or seen
                baselines[column] = _first(ordered, set(seen))
        empty = not table.n_rows or (weights is not None and not weights.any())
        epsilons = table.epsilons()
        design = cls(
            schema=table.schema,
            levels=tuple(levels),
            baselines=tuple(baselines),
            empty=empty,
            epsilons=epsilons if any(epsilons) else (),
        )
        return design.checked()

    def checked(self) -> "Design":
        """Return the design, unless it has too many terms or two of one name."""
        sizes, where = [1 if levels is None else len(levels) for levels in self.levels], ""
        if (most := max(sizes, default=0)) > 1:
            where = f"column {quote(self.schema.names[sizes.index(most)])} has {most:,} levels"
        limits.DENSE_COLUMNS.check(sum(sizes), where)
        if not self.numeric:
            counts = Counter(map(_label, self.terms))
            if repeated := [label for label, count in counts.items() if count > 1]:
                raise InputError(f"more than one term is called {listing(repeated)}; rename one")
        return self

    def merge(self, other: "Design") -> "Design":
        """Return the design of both sets of rows, with the columns in this one's order."""
        order = self.schema.order_in(other.schema, "the first model")
        levels: list[tuple[Label, ...] | None] = []
        baselines: list[Label | None] = []
        for here, there in enumerate(order):
            ours, theirs = self.levels[here], other.levels[there]
            if ours is not None and theirs is not None:
                levels.append(_union(ours, theirs))
            elif ours is theirs or self.empty or other.empty:
                levels.append(theirs if self.empty else ours)
            else:
                raise InputError(
                    f"column {quote(self.schema.names[here])} holds numbers in some rows and "
                    "labels in others; give it one type throughout"
                )
            firsts = {self.baselines[here], other.baselines[there]}
            baselines.append(_first(levels[-1] or (), firsts))
        epsilons = self.epsilons
        if other.epsilons:
            epsilons = tuple(np.maximum(np.take(other.epsilons, order), epsilons or 0).tolist())
        return Design(
            schema=self.schema,
            levels=tuple(levels),
            baselines=tuple(baselines),
            empty=self.empty and other.empty,
            epsilons=epsilons,
        ).checked()

    @property
    def numeric(self) -> bool:
        """Whether the terms are just the columns."""
        return self.levels.count(None) == len(self.levels)

    @cached_property
    def terms(self) -> list[Term]:
        """Each term's column and, for an indicator, its level."""
        return [
            (name, level)
            for name, levels in zip(self.schema.names, self.levels, strict=True)
            for level in ((None,) if levels is None else levels)
        ]

    def positions_in(self, other: "Design") -> list[int]:
        """Return where each term lies among another design's terms, or -1 if it is not there."""
        order = self.schema.order_in(other.schema, "the first model")
        alias = dict(zip(self.schema.names, (other.schema.names[at] for at in order), strict=True))
        place = {term: index for index, term in enumerate(other.terms)}
        return [place.get((alias[name], level), -1) for name, level in self.terms]

    def left_out(self, *, intercept: bool) -> list[Term]:
        """Return the baselines. Without an intercept, the first column of labels has none."""
        pairs = zip(self.schema.names, self.baselines, strict=True)
        baselines: list[Term] = [(name, level) for name, level in pairs if level is not None]
        return baselines if intercept else baselines[1:]

    def free(self, *, intercept: bool) -> list[int]:
        """Return the positions of the terms that get coefficients."""
        left_out = set(self.left_out(intercept=intercept))
        return [index for index, term in enumerate(self.terms) if term not in left_out]

    def term_epsilons(self, *, intercept: bool) -> Floats:
        """Return the `epsilons` of the free terms."""
        by_name = dict(zip(self.schema.names, self.epsilons, strict=False))
        return np.array(
            [by_name.get(self.terms[at][0], 0.0) for at in self.free(intercept=intercept)]
        )

    def labels(self, *, intercept: bool) -> tuple[str, ...]:
        """Return the free terms' labels, such as ``height`` or ``colour=red``."""
        if self.numeric:
            return self.schema.names
        return tuple(_label(self.terms[index]) for index in self.free(intercept=intercept))

    def parts(self, table: Table, *, baselines: bool = True) -> Sequence[Any]:
        """Return all the terms as arrays that stand side by side, unchecked and uncopied.

        Without ``baselines``, those terms are columns of zeros.
        """
        if self.numeric:
            return table.parts()
        parts: list[Any] = []
        for column, (levels, baseline) in enumerate(zip(self.levels, self.baselines, strict=True)):
            if levels is None:
                parts.append(table.numbers(column))
                continue
            codes = table.labels(column).recode(levels)
            if not baselines and baseline is not None:
                codes = np.where(codes == levels.index(baseline), -1, codes)
            parts.append(Indicators(codes, len(levels)))
        return parts

    def notes(self, count: float) -> list[str]:
        """Point out the columns that are unlikely to be meant as labels, in so many rows."""
        pairs = zip(self.schema.names, self.levels, strict=True)
        columns = [(name, levels) for name, levels in pairs if levels]
        return note_on_numbers_as_text(columns) + [
            f"Column {quote(name)} has {len(levels):,} levels in {count:,.0f} rows, and each gets "
            "a coefficient; drop it if it is an identifier or a date."
            for name, levels in columns
            if len(levels) >= max(IDENTIFIER_LEVELS, count / 2)
        ]

    def baseline_groups(self) -> list[tuple[int, slice]]:
        """Return each baseline's position among the terms, with the span of its column's terms."""
        groups, start = [], 0
        for levels, baseline in zip(self.levels, self.baselines, strict=True):
            stop = start + (1 if levels is None else len(levels))
            if levels and baseline is not None:
                groups.append((start + levels.index(baseline), slice(start, stop)))
            start = stop
        return groups

    def require_finite(self, table: Table, missing: str, weights: Floats | None = None) -> None:
        """Refuse infinite and missing cells, giving ``missing`` as the remedy for the latter."""
        numeric = [column for column, levels in enumerate(self.levels) if levels is None]
        table.require_finite(numeric, missing=missing, weights=weights)

    def blocks(
        self, table: Table, *, intercept: bool, unseen: Unseen = "raise"
    ) -> Iterator[Floats]:
        """Yield the free terms of a table with the fitted columns, some rows at a time.

        Missing and infinite cells are refused. So is a level that was not fitted, unless ``unseen``
        is ``"average"``: it then has an equal share in each level of its column.
        """
        check_choice("unseen", unseen, Unseen)
        parts = list(self.parts(table)) or [np.empty((table.n_rows, 0))]
        free: Any = slice(None)
        if not self.numeric:
            free = self.free(intercept=intercept)
            for column, part in enumerate(parts):
                if isinstance(part, Indicators) and (part.codes < 0).any():
                    self._report_unseen(table, column, unseen)
                    parts[column] = replace(part, averaged=True)
        step = _BLOCK_CELLS // max(len(self.terms), 1)
        for start in range(0, max(table.n_rows, 1), step):
            pieces = [part[start : start + step] for part in parts]
            block = pieces[0] if pieces[0].ndim == 2 and len(pieces) == 1 else _stack(pieces)
            block = block[:, free].astype(float, copy=False)
            if not np.isfinite(block).all():
                self.require_finite(table, FILL_OR_REMOVE)
            yield block

    def matrix(self, table: Table, *, intercept: bool, unseen: Unseen = "raise") -> Floats:
        """Return the `blocks` as one array."""
        return np.concatenate(list(self.blocks(table, intercept=intercept, unseen=unseen)))

    def _report_unseen(self, table: Table, column: int, unseen: Unseen) -> None:
        name, labels = quote(table.names[column]), table.labels(column)
        refuse_cells(labels.codes < 0, f"column {name}", "missing", FILL_OR_REMOVE)
        known = self.levels[column] or ()
        new = labels.recode(known) < 0
        found = listing(labels.levels[code] for code in np.unique(labels.codes[new]))
        if unseen == "raise" or not known:
            raise InputError(
                f"column {name} has {found}, but was fitted on {listing(known)}. The first is ",
                Row(int(new.argmax())),
                "; correct it, or set ",
                Option("unseen", "average"),
                " to give such rows the average of the fitted levels",
            )
        warn(
            f"Column {name} has {found}, which the fit never saw. Those rows get the average of "
            "the fitted levels, and their intervals leave out how much a new level may differ."
        )


def _first(levels: Sequence[Label], present: Container[Label | None]) -> Label | None:
    return next((level for level in levels if level in present), None)


def _union(ours: tuple[Label, ...], theirs: tuple[Label, ...]) -> tuple[Label, ...]:
    """Return the levels of both, in a declared order if one of them has them all."""
    both = sorted_levels(ours, theirs)
    return next((each for each in (ours, theirs) if len(each) == len(both)), both)


def _stack(pieces: Sequence[np.ndarray]) -> np.ndarray:
    return np.vstack([piece.T for piece in pieces]).T


def _label(term: Term) -> str:
    name, level = term
    return name if level is None else f"{name}={level}"
