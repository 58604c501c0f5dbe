"""Which columns put rows into groups, and which coefficients vary between those."""

import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.errors import InputError, Option, listing, quote, warn
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import FILL_OR_REMOVE, Schema, Table, refuse_cells

ONES = "(intercept)"
ROW = "(row)"
MOST_LEVELS = 100
"""A grouping column with more labels than this is taken for an identifier."""

_TIMES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")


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

    def codes(self, table: Table, levels: Sequence[Label]) -> Integers:
        """Return each row's position among the fitted groups, or -1 for a new group."""
        labels = self.labels(table, FILL_OR_REMOVE)
        if labels.levels and isinstance(labels.levels[0], str) != isinstance(levels[0], str):
            raise InputError(
                f"{quote(self.name)} holds {listing(labels.levels, 3)}, but was fitted on "
                f"{listing(levels, 3)}; make it text in both, or numbers in both"
            )
        codes = labels.recode(levels).astype(np.intp)
        new = [labels.levels[code] for code in np.unique(labels.codes[codes < 0])]
        if new and isinstance(new[0], str):
            fitted = {_folded(level): level for level in levels}
            if alike := [label for label in new if _folded(label) in fitted]:
                meant = listing((fitted[_folded(label)] for label in alike), 3)
                warn(
                    f"Column {quote(self.name)} has {listing(alike, 3)}, which the fit never saw, "
                    f"though it saw {meant}. Those rows count as a new group; correct them if "
                    "they are not."
                )
        return codes


def _folded(label: Label) -> str:
    """Return a label without its case, spaces, invisible characters or time of midnight."""
    text = unicodedata.normalize("NFKC", str(label)).casefold().replace(" 00:00:00", "")
    return "".join(filter(str.isprintable, text.replace(" ", "")))


def _listed(keys: Any) -> list[Any]:
    return list(keys) if isinstance(keys, list | tuple | np.ndarray | pd.Index) else [keys]


def _expanded(key: Any, names: Container[str]) -> list[list[Any]]:
    """Return the columns of each grouping in one key: ``a/b`` gives ``[a]`` and ``[a, b]``."""
    if not isinstance(key, str) or key in names:
        return [_listed(key)]
    if all(part in names for part in key.split(":")):
        return [key.split(":")]
    found: list[list[Any]] = [[]]
    for part in key.split("/"):
        found.append(found[-1] + ([part] if part in names else part.split(":")))
    return found[1:]


def label_columns(groups: Any, names: Sequence[str]) -> list[str]:
    """Return those of a table's columns that the argument ``groups`` reads as labels."""
    keys = list(groups) if isinstance(groups, Mapping) else _listed(groups)
    named = (column for key in keys for each in _expanded(key, names) for column in each)
    return [name for name in dict.fromkeys(map(str, named)) if name in names]


def read_groups(groups: Any, schema: Schema) -> tuple[Grouping, ...]:
    """Interpret an estimator's argument ``groups`` for a table with these columns."""

    def names(keys: list[Any]) -> tuple[str, ...]:
        return tuple(schema.names[at] for found in schema.locate(keys) for at in found)

    keys = list(groups) if isinstance(groups, Mapping) else _listed(groups)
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
        Grouping(names(columns), names(_listed(each)))
        for key, each in zip(keys, slopes, strict=True)
        for columns in _expanded(key, schema.names)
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


def inner_columns(groupings: Sequence[Grouping]) -> list[str]:
    """Return the columns that are named only inside ``a:b``, and never as a grouping alone."""
    alone = {each.name for each in groupings if len(each.columns) == 1}
    return [name for name in dict.fromkeys(combined_columns(groupings)) if name not in alone]


def with_dates_as_text(table: Table, groupings: Iterable[Grouping]) -> Table:
    """Return the table with any dates and times in its grouping columns written as in ISO 8601."""

    def written(time: Any) -> str:
        return str(time).partition(" 00:00:00")[0] if _is_midnight(time) else str(time)

    series, named = list(table.series), {name for each in groupings for name in each.columns}
    for at, values in enumerate(table.series):
        if table.names[at] in named and pd.api.types.infer_dtype(values, skipna=True) in _TIMES:
            codes, times = pd.factorize(values)
            series[at] = pd.Series(np.array([*map(written, times), None], dtype=object)[codes])
    changed = any(ours is not theirs for ours, theirs in zip(series, table.series, strict=True))
    return replace(table, series=tuple(series)) if changed else table


def _is_midnight(time: Any) -> bool:
    return isinstance(time, datetime) and time.time() == datetime.min.time()


def predictors(table: Table, groupings: Sequence[Grouping], main_effects: Container[str]) -> Table:
    """Return a column of ones, and then the columns that get coefficients.

    Those are the columns that hold no groups and, as labels, the ``main_effects``.
    """
    if ONES in table.names:
        raise InputError(f"the name {ONES!r} is kept for the intercept; rename that column")
    taken = {name for each in groupings for name in each.columns}
    columns = {ONES: pd.Series(np.broadcast_to(1.0, table.n_rows), copy=False)}
    for at, name in enumerate(table.names):
        values = table.series[at] if table.series else pd.Series(table.matrix[:, at], copy=False)
        if name not in taken:
            columns[name] = values
        elif name in main_effects:
            labels = values if table.kinds[at] == "text" else values.astype("category")
            many = table.kinds[at] != "text" and len(labels.cat.categories) > MOST_LEVELS
            columns[name] = labels.cat.remove_unused_categories() if many else labels
    schema = Schema(names=tuple(columns), named=table.schema.named)
    return Table(schema, table.n_rows, series=tuple(columns.values()))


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
    levels: Sequence[Label]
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
