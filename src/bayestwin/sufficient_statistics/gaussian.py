"""The statistics of Gaussian columns."""

from dataclasses import dataclass, replace

from bayestwin import limits
from bayestwin._support.typing import Floats, Label
from bayestwin.errors import InputError
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.tables.labels import Labels, merged_levels
from bayestwin.tables.table import FILL_OR_DROP, Schema, Table


def _finite_moments(table: Table, weights: Floats | None) -> Moments:
    limits.DENSE_COLUMNS.check(len(table.names))
    moments = Moments.of(table.parts(), weights)
    if not moments.finite:
        table.require_finite(missing=FILL_OR_DROP, weights=weights)
        raise InputError("the squares of the values overflow; rescale the columns")
    return moments


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianStatistics:
    """The moments of some columns.

    ``flat`` says that they came as one-dimensional input, and ``n_dropped`` counts the rows that
    were left out for missing cells.
    """

    schema: Schema
    flat: bool
    moments: Moments
    n_dropped: int = 0

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return self.moments.count

    @classmethod
    def of(cls, table: Table, weights: Floats | None) -> "GaussianStatistics":
        """Summarise a table whose cells are all finite numbers."""
        return cls(schema=table.schema, flat=table.flat, moments=_finite_moments(table, weights))

    def merge(self, other: "GaussianStatistics") -> "GaussianStatistics":
        """Return the statistics of both sets of rows."""
        order = self.schema.order_in(other.schema, "the first model")
        moments = self.moments.merge(other.moments.take(order))
        return replace(self, moments=moments, n_dropped=self.n_dropped + other.n_dropped)


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassStatistics:
    """The moments of the columns within each class. Classes are sorted.

    ``n_dropped`` counts the rows that were left out for missing cells.
    """

    schema: Schema
    classes: tuple[Label, ...]
    groups: tuple[Moments, ...]
    n_dropped: int = 0

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return sum(group.count for group in self.groups)

    @classmethod
    def of(cls, table: Table, classes: Labels, weights: Floats | None) -> "ClassStatistics":
        """Summarise a table whose cells are all finite numbers."""
        limits.COUNT_CELLS.check(len(classes.levels) * len(table.names) ** 2)
        shares = 1.0 if weights is None else weights
        found = {
            label: _finite_moments(table, shares * (classes.codes == code))
            for code, label in enumerate(classes.levels)
        }
        kept = {label: each for label, each in found.items() if each.count or classes.declared}
        return cls(schema=table.schema, classes=tuple(kept), groups=tuple(kept.values()))

    def with_classes(self, classes: tuple[Label, ...]) -> "ClassStatistics":
        """Return the statistics with these classes too, empty if they are new."""
        known = dict(zip(self.classes, self.groups, strict=True))
        every = merged_levels(self.classes, classes, "the target y")
        empty = Moments.empty(len(self.schema.names))
        return replace(self, classes=every, groups=tuple(known.get(c, empty) for c in every))

    def merge(self, other: "ClassStatistics") -> "ClassStatistics":
        """Return the statistics of both sets of rows."""
        order = self.schema.order_in(other.schema, "the first model")
        ours, theirs = self.with_classes(other.classes), other.with_classes(self.classes)
        pairs = zip(ours.groups, theirs.groups, strict=True)
        groups = tuple(one.merge(two.take(order)) for one, two in pairs)
        return replace(ours, groups=groups, n_dropped=self.n_dropped + other.n_dropped)
