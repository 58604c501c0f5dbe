"""The statistics of naive Bayes, and how they merge. These fields are what a saved model holds.

Every table of numbers has a row for each class. ``columns`` are ascending positions in the schema.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.errors import InputError, Option, quote
from bayestwin.layout import Layout, Parameter
from bayestwin.tables.labels import merged_levels, positions
from bayestwin.tables.table import Schema

if TYPE_CHECKING:
    from bayestwin.sufficient_statistics.naive_bayes.numeric import NumericColumns
    from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn

LIKELIHOODS = (
    *("gaussian", "lognormal", "zero-inflated-gaussian", "zero-inflated-lognormal", "evidence"),
    *("categorical", "bernoulli", "poisson", "text", "multinomial"),
)
GAUSSIAN, LOGNORMAL, INFLATED_GAUSSIAN, INFLATED_LOGNORMAL, EVIDENCE = range(5)
CATEGORICAL, BERNOULLI, POISSON, TEXT, MULTINOMIAL = range(5, 10)
UNKNOWN = -1


def _placed(table: Floats, rows: Integers, columns: Integers, shape: tuple[int, int]) -> Floats:
    """Return a table of zeros with the given one at those rows and columns."""
    larger = np.zeros(shape)
    larger[np.ix_(rows, columns)] = table
    return larger


@dataclass(frozen=True, kw_only=True, eq=False)
class Columns:
    """Statistics of some columns: tables of classes by columns, and scalars that add up."""

    columns: Integers

    def __len__(self) -> int:
        return len(self.columns)

    def tables(self) -> dict[str, Any]:
        """Return the tables by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if np.ndim(value) == 2}

    def only(self, kept: np.ndarray) -> Self:
        """Keep the columns that a mask marks."""
        if kept.all():
            return self
        tables = {name: table[:, kept] for name, table in self.tables().items()}
        return replace(self, columns=self.columns[kept], **tables)

    def widened(self, classes: Integers, n_classes: int, columns: Integers) -> Self:
        """Move the classes to new positions, and make room for more classes and ``columns``."""
        places, shape = np.searchsorted(columns, self.columns), (n_classes, len(columns))
        tables: dict[str, Any] = {
            name: _placed(table, classes, places, shape) for name, table in self.tables().items()
        }
        return replace(self, columns=columns, **tables)

    def merge(self, other: Self) -> Self:
        """Add statistics of the same classes, and of any columns."""
        if np.array_equal(self.columns, other.columns):
            return self.plus(other)
        columns = np.union1d(self.columns, other.columns)
        n_classes = len(next(iter(self.tables().values())))
        ours, theirs = (
            each.widened(np.arange(n_classes), n_classes, columns) for each in (self, other)
        )
        return ours.plus(theirs)

    def plus(self, other: Self) -> Self:
        """Add statistics of the same classes and columns."""
        names = [field.name for field in fields(self) if field.name != "columns"]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianColumns(Columns):
    """The weight, mean and sum of squared deviations of the cells that are not missing."""

    count: Floats
    mean: Floats
    scatter: Floats

    def plus(self, other: Self) -> Self:  # noqa: D102
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1)
        with np.errstate(over="ignore", invalid="ignore"):  # refused when the fit is solved
            gap = other.mean - self.mean
            scatter = self.scatter + other.scatter + (gap * self.count) * (gap * share)
            return replace(self, count=count, mean=self.mean + gap * share, scatter=scatter)

    @cached_property
    def pooled(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance over all classes. A constant has variance exactly 0."""
        share = self.count / self.count.sum(axis=0)
        origin = self.mean[self.count.argmax(axis=0), np.arange(len(self))]
        with np.errstate(over="ignore", invalid="ignore"):
            mean = origin + (share * (self.mean - origin)).sum(axis=0)
            between = (share * np.where(share > 0, self.mean - mean, 0) ** 2).sum(axis=0)
            return mean, self.scatter.sum(axis=0) / self.count.sum(axis=0) + between


@dataclass(frozen=True, kw_only=True, eq=False)
class BernoulliColumns(Columns):
    """The weights of the positive cells and of the zeros."""

    successes: Floats
    failures: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class PoissonColumns(Columns):
    """The weight and sum of the cells that are not missing, and the sum of all their log(x!)."""

    count: Floats
    total: Floats
    log_factorials: float


@dataclass(frozen=True, kw_only=True, eq=False)
class MultinomialBlock(Columns):
    """Each column's sum, the summed log multinomial coefficients, and the weight of holes."""

    total: Floats
    log_coefficients: float
    missing_cells: float


@dataclass(frozen=True, kw_only=True, eq=False)
class CategoricalColumn:
    """The weight of the cells of one column, by class and level."""

    column: int
    levels: tuple[Label, ...]
    counts: Floats

    def plus(self, other: Self, what: str) -> Self:
        """Add counts of the same classes, and of any levels. ``what`` names the column."""
        levels = merged_levels(self.levels, other.levels, what)
        limits.LEVELS.check(len(levels), what)
        limits.COUNT_CELLS.check(len(self.counts) * len(levels), what)
        counts = np.zeros((len(self.counts), len(levels)))
        for each in (self, other):
            counts[:, positions(each.levels, levels)] += each.counts
        return replace(self, levels=levels, counts=counts)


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
    numeric: "NumericColumns | None" = None
    text: "tuple[TextColumn, ...]" = ()
    unsuited: tuple[tuple[str, str], ...] | None = None
    logged: tuple[int, ...] = ()
    inflated: tuple[int, ...] = ()

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return float(self.class_counts.sum())

    @property
    def blocks(self) -> "tuple[MultinomialBlock | TextColumn, ...]":
        """All that has word probabilities, in the order of that parameter."""
        return (*self.multinomial, *self.text)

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

    def word_labels(self, block: "MultinomialBlock | TextColumn") -> tuple[str, ...]:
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
            return _placed(table, rows, np.arange(table.shape[1]), (size, table.shape[1]))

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
