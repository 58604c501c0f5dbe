"""Which columns put rows into groups, and which coefficients vary between those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Label
from bayestwin.errors import InputError, Option, listing, quote
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import Schema, Table, refuse_cells

ONES = "(intercept)"


@dataclass(frozen=True)
class Grouping:
    """Groups of rows that agree in some ``columns``, and the columns whose ``slopes`` vary."""

    columns: tuple[str, ...]
    slopes: tuple[str, ...]

    @property
    def name(self) -> str:
        """Its name in tables: ``batch``, or ``batch:cask``."""
        return ":".join(self.columns)

    def labels(self, table: Table, remedy: str, weights: Floats | None = None) -> Labels:
        """Return each row's group. Only a row of weight zero may lack one."""
        columns = [table.labels(table.names.index(name)) for name in self.columns]
        counted = np.ones(table.n_rows, dtype=bool) if weights is None else weights > 0
        for name, labels in zip(self.columns, columns, strict=True):
            what = f"the grouping column {quote(name)}"
            refuse_cells((labels.codes < 0) & counted, what, "missing (NaN)", remedy)
            for end in sorted({np.inf, -np.inf}.intersection(labels.levels)):
                infinite = (labels.codes == labels.levels.index(end)) & counted
                refuse_cells(infinite, what, f"infinite ({end})", "give those rows a group")
        if len(columns) == 1:
            return columns[0]
        cells = pd.MultiIndex([each.levels for each in columns], [each.codes for each in columns])
        codes, found = cells.factorize()
        joined = [":".join(repr(x) if ":" in str(x) else str(x) for x in cell) for cell in found]
        labels = Labels.of(pd.Series(joined, dtype=object))
        return Labels(labels.codes[codes], labels.levels)


def read_groups(groups: Any, schema: Schema) -> tuple[Grouping, ...]:
    """Interpret an estimator's argument ``groups`` for a table with these columns."""

    def listed(keys: Any) -> list[Any]:
        return list(keys) if isinstance(keys, list | tuple | np.ndarray | pd.Index) else [keys]

    def names(keys: Any) -> tuple[str, ...]:
        if isinstance(keys, str) and keys not in schema.names:
            keys = keys.split(":")
        return tuple(schema.names[at] for found in schema.locate(listed(keys)) for at in found)

    keys = list(groups) if isinstance(groups, Mapping) else listed(groups)
    # As many keys as that are the groups themselves, which belong in X.
    if (
        groups is None
        or not 0 < len(keys) <= 2 * len(schema.names)
        or isinstance(groups, pd.Series)
    ):
        example = Option("groups", schema.names[-1])
        raise InputError("name the column of X that holds each row's group, as in ", example)
    slopes = groups.values() if isinstance(groups, Mapping) else [()] * len(keys)
    found = tuple(
        Grouping(names(key), names(listed(each))) for key, each in zip(keys, slopes, strict=True)
    )
    grouping_columns = {name for each in found for name in each.columns}
    if len({frozenset(each.columns) for each in found}) < len(found) or not all(
        each.columns for each in found
    ):
        raise InputError(Option("groups"), f" must name each grouping once, unlike {groups!r}")
    if both := [name for each in found for name in each.slopes if name in grouping_columns]:
        raise InputError(f"{listing(both)} cannot both hold groups and have a slope; copy it")
    return found


def combined_columns(groupings: Sequence[Grouping]) -> list[str]:
    """Return the columns of those groupings that have several."""
    return [name for each in groupings if len(each.columns) > 1 for name in each.columns]


def predictors(table: Table, groupings: Sequence[Grouping]) -> Table:
    """Return a column of ones, and then the columns that hold no groups."""
    taken = {name for each in groupings for name in each.columns}
    kept = [at for at, name in enumerate(table.names) if name not in taken]
    series = [
        table.series[at] if table.series else pd.Series(table.matrix[:, at], copy=False)
        for at in kept
    ]
    schema = Schema(names=(ONES, *(table.names[at] for at in kept)), named=table.schema.named)
    ones = pd.Series(np.broadcast_to(1.0, table.n_rows), copy=False)
    return Table(schema, table.n_rows, series=(ones, *series))


@dataclass(frozen=True, eq=False)
class Factor:
    """A grouping as fitted. Its effects run over its terms and, within each, over its groups.

    Attributes
    ----------
    terms
        The positions of the varying terms among the intercept, which always varies, and the
        coefficients.
    slopes
        The labels of all but the first of those.
    """

    name: str
    levels: tuple[Label, ...]
    terms: list[int]
    slopes: list[str]

    @property
    def size(self) -> int:
        """The number of effects."""
        return len(self.terms) * len(self.levels)

    @property
    def labels(self) -> list[str]:
        """A label for each varying term: ``Subject``, ``Days|Subject``."""
        return [self.name, *(f"{slope}|{self.name}" for slope in self.slopes)]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of varying terms, in the order of their correlations."""
        return list(combinations(range(len(self.terms)), 2))
