"""The statistics of naive Bayes, and how they merge. These fields are what a saved model holds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.errors import InputError, Option, quote
from bayestwin.layout import Layout, Parameter
from bayestwin.sufficient_statistics.naive_bayes.sections import (
    BernoulliColumns,
    CategoricalColumn,
    Columns,
    GaussianColumns,
    MultinomialBlock,
    NumericColumns,
    PoissonColumns,
    placed,
)
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn
from bayestwin.tables.labels import merged_levels, positions
from bayestwin.tables.table import Schema

LIKELIHOODS = (
    *("gaussian", "lognormal", "zero-inflated-gaussian", "zero-inflated-lognormal", "evidence"),
    *("categorical", "bernoulli", "poisson", "text", "multinomial"),
)
GAUSSIAN, LOGNORMAL, INFLATED_GAUSSIAN, INFLATED_LOGNORMAL, EVIDENCE = range(5)
CATEGORICAL, BERNOULLI, POISSON, TEXT, MULTINOMIAL = range(5, 10)
UNKNOWN = -1


@dataclass(frozen=True, kw_only=True, eq=False)
class NaiveBayesStatistics:
    """All that naive Bayes keeps of its rows.

    A column in which nothing has been seen yet is in no section, so its type is still open.

    Attributes
    ----------
    n_dropped
        The rows that were left out for having no class.
    unsuited
        The name and the fault of each column that looked wrong for its likelihood in every batch
        large enough to judge. None before there is such a batch.
    logged, inflated
        Solving moves ``numeric`` columns to the sections ``gaussian`` and ``bernoulli``. These
        are the ones that enter as logarithms, and those whose zeros are counted apart.
    """

    schema: Schema
    classes: tuple[Label, ...]
    class_counts: Floats
    gaussian: GaussianColumns
    categorical: tuple[CategoricalColumn, ...]
    bernoulli: BernoulliColumns
    poisson: PoissonColumns
    multinomial: tuple[MultinomialBlock, ...]
    n_dropped: int = 0
    numeric: NumericColumns | None = None
    text: tuple[TextColumn, ...] = ()
    unsuited: tuple[tuple[str, str], ...] | None = None
    logged: tuple[int, ...] = ()
    inflated: tuple[int, ...] = ()

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return float(self.class_counts.sum())

    @property
    def blocks(self) -> tuple[MultinomialBlock | TextColumn, ...]:
        """All that has word probabilities, in the order of that parameter."""
        return (*self.multinomial, *self.text)

    @property
    def has_no_columns(self) -> bool:
        """Whether there are several classes, and no column to tell them apart."""
        columns = self.gaussian, self.categorical, self.bernoulli, self.poisson, self.blocks
        return len(self.classes) > 1 and not (self.numeric or any(columns))

    def groups(self) -> Integers:
        """Return each column's likelihood, as a code. Multinomial block k has MULTINOMIAL + k."""
        groups = np.full(len(self.schema.names), UNKNOWN)
        groups[self.bernoulli.columns] = BERNOULLI
        groups[self.gaussian.columns] = GAUSSIAN
        for columns, step in ((self.logged, LOGNORMAL), (self.inflated, INFLATED_GAUSSIAN)):
            if columns:
                groups[np.intersect1d(columns, self.gaussian.columns)] += step
        if self.numeric:
            groups[self.numeric.columns] = EVIDENCE
        groups[[each.column for each in self.categorical]] = CATEGORICAL
        groups[[each.column for each in self.text]] = TEXT
        groups[self.poisson.columns] = POISSON
        for index, block in enumerate(self.multinomial):
            groups[block.columns] = MULTINOMIAL + index
        return groups

    def names(self, columns: Integers) -> tuple[str, ...]:
        """Return the names of the columns at some ascending positions."""
        every = self.schema.names
        return every if len(columns) == len(every) else tuple(every[at] for at in columns.tolist())

    def _labels(self, columns: Integers, marked: tuple[int, ...], form: str) -> tuple[str, ...]:
        names, among = self.names(columns), set(marked)
        pairs = zip(columns.tolist(), names, strict=True)
        return tuple(form.format(name) if column in among else name for column, name in pairs)

    def word_labels(self, block: MultinomialBlock | TextColumn) -> tuple[str, ...]:
        """Return a label for each word of a block."""
        if isinstance(block, MultinomialBlock):
            return self.names(block.columns)
        return tuple(f"{self.schema.names[block.column]}: {word}" for word in block.levels)

    @cached_property
    def layout(self) -> Layout:
        """The parameters of a model of all these columns."""
        levels = tuple(
            f"{self.schema.names[each.column]}, {level}"
            for each in self.categorical
            for level in each.levels
        )
        words = sum(map(self.word_labels, self.blocks), ())
        gaussian = self._labels(self.gaussian.columns, self.logged, "log({})")
        bernoulli = self._labels(self.bernoulli.columns, self.inflated, "{} != 0")
        by_class = {"class": tuple(map(str, self.classes))}
        tables = (
            ("location", "gaussian_column", gaussian),
            ("variance", "gaussian_column", gaussian),
            ("level_probability", "level", levels),
            ("success_probability", "bernoulli_column", bernoulli),
            ("rate", "poisson_column", self.names(self.poisson.columns)),
            ("word_probability", "word", words),
        )
        rest = [Parameter(name, by_class | {dim: labels}) for name, dim, labels in tables if labels]
        return Layout((Parameter("class_probability", by_class), *rest))

    def with_classes(self, classes: tuple[Label, ...]) -> Self:
        """Return the statistics with room for these classes too."""
        classes = merged_levels(self.classes, classes, "the target y")
        if classes == self.classes:
            return self
        limits.CLASSES.check(len(classes))
        rows, size = positions(self.classes, classes), len(classes)
        n_levels = sum(len(each.levels) for each in (*self.categorical, *self.text))
        limits.COUNT_CELLS.check(size * (len(self.schema.names) + n_levels))

        def longer(table: Floats) -> Floats:
            return placed(table, rows, np.arange(table.shape[1]), (size, table.shape[1]))

        def widened[T: Columns](section: T) -> T:
            return section.widened(rows, size, section.columns)

        return replace(
            self,
            classes=classes,
            class_counts=longer(self.class_counts[:, None])[:, 0],
            gaussian=widened(self.gaussian),
            categorical=tuple(replace(one, counts=longer(one.counts)) for one in self.categorical),
            bernoulli=widened(self.bernoulli),
            poisson=widened(self.poisson),
            multinomial=tuple(map(widened, self.multinomial)),
            numeric=self.numeric and widened(self.numeric),
            text=tuple(replace(one, counts=longer(one.counts)) for one in self.text),
        )

    def in_order_of(self, schema: Schema) -> Self:
        """Return the statistics with the columns numbered as in another schema."""
        if schema == self.schema:
            return self
        place = np.argsort(schema.order_in(self.schema, "NaiveBayes"))
        rows = np.arange(len(self.classes))

        def moved[T: Columns](section: T) -> T:
            columns = place[section.columns]
            return replace(section, columns=columns).widened(rows, len(rows), np.sort(columns))

        def each_moved[T: CategoricalColumn](columns: tuple[T, ...]) -> tuple[T, ...]:
            found = (replace(each, column=int(place[each.column])) for each in columns)
            return tuple(sorted(found, key=lambda each: each.column))

        return replace(
            self,
            schema=schema,
            gaussian=moved(self.gaussian),
            categorical=each_moved(self.categorical),
            numeric=self.numeric and moved(self.numeric),
            text=each_moved(self.text),
            bernoulli=moved(self.bernoulli),
            poisson=moved(self.poisson),
            multinomial=tuple(sorted(map(moved, self.multinomial), key=lambda b: b.columns[0])),
        )

    def _require_same_likelihoods(self, other: Self) -> None:
        ours, theirs = self.groups(), other.groups()
        known = (ours != UNKNOWN) & (theirs != UNKNOWN)
        if self.multinomial and other.multinomial:
            known |= np.maximum(ours, theirs) >= MULTINOMIAL
        if (differs := known & (ours != theirs)).any():
            at = int(differs.argmax())
            first, second = (
                f"in multinomial block {code - MULTINOMIAL + 1}"
                if code >= MULTINOMIAL
                else (*LIKELIHOODS, "empty")[code]
                for code in (ours[at], theirs[at])
            )
            raise InputError(
                f"column {quote(self.schema.names[at])} is {first} in one batch and {second} in "
                "another; give it one dtype, or name its likelihood with ",
                Option("likelihoods"),
            )

    def merge(self, other: Self) -> Self:
        """Return the statistics of both sets of rows, whatever their levels and column order."""
        theirs = other.in_order_of(self.schema).with_classes(self.classes)
        ours = self.with_classes(theirs.classes)
        self._require_same_likelihoods(theirs)

        def by_column[T: CategoricalColumn](*columns: T) -> tuple[T, ...]:
            found: dict[int, T] = {}
            for each in columns:
                what = f"column {quote(self.schema.names[each.column])}"
                earlier = found.get(each.column)
                found[each.column] = each if earlier is None else earlier.plus(each, what)
            return tuple(found[column] for column in sorted(found))

        blocks, numeric = ours.multinomial or theirs.multinomial, ours.numeric or theirs.numeric
        if ours.multinomial and theirs.multinomial:
            blocks = tuple(map(MultinomialBlock.merge, ours.multinomial, theirs.multinomial))
        if ours.numeric and theirs.numeric:
            numeric = ours.numeric.merge(theirs.numeric)
        judged = [set(each.unsuited) for each in (ours, theirs) if each.unsuited is not None]
        return replace(
            ours,
            class_counts=ours.class_counts + theirs.class_counts,
            gaussian=ours.gaussian.merge(theirs.gaussian),
            categorical=by_column(*ours.categorical, *theirs.categorical),
            bernoulli=ours.bernoulli.merge(theirs.bernoulli),
            poisson=ours.poisson.merge(theirs.poisson),
            multinomial=blocks,
            n_dropped=ours.n_dropped + theirs.n_dropped,
            numeric=numeric,
            text=by_column(*ours.text, *theirs.text),
            unsuited=tuple(sorted(set.intersection(*judged))) if judged else None,
        )
