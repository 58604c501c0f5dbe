"""Columns of labels, held as integer codes into sorted levels."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Integers, Label, Mask
from bayestwin.errors import InputError, Message, Option, listing

IDENTIFIER_LEVELS = 10
"""Fewer distinct labels than this may be a small sample, and are never called an identifier."""

_SHORT = 1000  # rows

DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ](?:\d\d){1,2}"
    r"|\d{4}-(?:0\d|1[0-2])|[A-Za-z]{3,9} \d\d?, \d{4})(?:[T ]\d\d?:\d\d.*)?"
)
_WRITTEN = {
    "date": DATE,
    "number": re.compile(r" *[$€£¥₹]? ?[+-]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)? ?[$€£¥₹%]? *"),
    "unit": re.compile(r" *[+-]?[0-9][0-9.,]* ?([^0-9 ]{1,6}) *"),
}


def plain(value: Any) -> Label:
    """Return a label as a built-in value. 2.0 becomes 2, since holes turn integers to floats."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float) else str(value)


def sorted_levels(*groups: Iterable[Label]) -> tuple[Label, ...]:
    """Return the distinct labels of the groups, in an order that does not depend on theirs."""
    distinct = set[Any]().union(*groups)
    texts = {label for label in distinct if isinstance(label, str)}
    return (*sorted(distinct - texts), *sorted(texts))


def merged_levels(
    first: tuple[Label, ...], second: tuple[Label, ...], what: str
) -> tuple[Label, ...]:
    """Return the labels of both, unless one has text and the other numbers: 1 is not "1"."""
    if first == second:
        return first
    if first and second and isinstance(first[-1], str) != isinstance(second[-1], str):
        raise InputError(
            f"{what} has {listing(first, 3)} in one batch and {listing(second, 3)} in another; "
            "make it text in both, or numbers in both"
        )
    return sorted_levels(first, second)


def label_array(labels: Sequence[Label]) -> np.ndarray:
    """Return labels as an array. Text is held as objects, which NumPy never cuts short."""
    return np.array(labels, dtype=object if labels and isinstance(labels[0], str) else None)


def matching_order(found: Sequence[Label], classes: Sequence[Label]) -> list[int] | None:
    """Return where each class lies among the labels found, or None if they are not the classes."""
    # A CSV header or a TOML key is text even where the classes are numbers, or TRUE and FALSE.
    keys: list[Callable[[Label], Label]] = [plain, str]
    if {str(label).lower() for label in classes} == {"false", "true"}:
        keys.append(lambda label: str(label).lower())
    for key in keys:
        place = {key(label): index for index, label in enumerate(found)}
        if len(place) == len(found) == len(classes) and place.keys() == set(map(key, classes)):
            return [place[key(label)] for label in classes]
    return None


def positions(labels: Iterable[Label], levels: Sequence[Label]) -> Integers:
    """Return the position of each label among the levels, or -1 where it is not one of them."""
    place = {level: index for index, level in enumerate(levels)}
    return np.array([place.get(label, -1) for label in labels], dtype=np.intp)


def _are_small_counts(values: Any) -> bool:
    """Say whether a long column holds only integers between 0 and its length."""
    long = len(values) >= _SHORT and isinstance(values.dtype, np.dtypes.Int64DType)
    return long and bool(np.asarray(values).min() >= 0 and np.asarray(values).max() < len(values))


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of labels.

    Attributes
    ----------
    codes
        Each cell's position in ``levels``, or -1 for a missing cell.
    levels
        The distinct labels, sorted.
    declared
        The levels of a categorical dtype, in its order. They count even if no cell has them.
    """

    codes: Integers
    levels: tuple[Label, ...]
    declared: tuple[Label, ...] = ()

    @classmethod
    def of(cls, values: Any) -> "Labels":
        """Encode a one-dimensional array or a pandas series."""
        declared = isinstance(values.dtype, pd.CategoricalDtype)
        if _are_small_counts(values):  # which need neither hashing nor sorting
            seen = np.bincount(values := np.asarray(values)) > 0
            ranks = (seen.cumsum() - 1).astype(np.min_scalar_type(-len(seen) - 1))
            return cls(ranks.take(values), tuple(np.flatnonzero(seen).tolist()))
        if declared:
            codes, found = values.cat.codes.to_numpy(), values.cat.categories
        elif isinstance(values, np.ndarray) and values.dtype.kind in "biu" and len(values) < _SHORT:
            found, codes = np.unique(values, return_inverse=True)  # pandas has a high fixed cost
        else:
            codes, found = pd.factorize(values, size_hint=_SHORT)  # the default is all the rows
        whole = found.dtype == np.int64  # their list is plain already
        labels = tuple(found.tolist() if whole else map(plain, found.tolist()))
        levels = sorted_levels(labels)
        return cls(cls(codes, labels).recode(levels), levels, labels if declared else ())

    def among(self, counted: Mask) -> "Labels":
        """Forget the labels of the rows that do not count, which get code 0."""
        seen = np.unique(self.codes[counted & (self.codes >= 0)])
        levels = self.levels if self.declared else tuple(self.levels[code] for code in seen)
        return Labels(np.where(counted, self.recode(levels), 0), levels, self.declared)

    def recode(self, levels: Sequence[Label]) -> Integers:
        """Return codes into other levels; -1 marks a missing cell or a label not among them."""
        if tuple(levels) == self.levels:
            return self.codes
        lookup = np.append(positions(self.levels, levels), -1)
        return lookup.astype(np.min_scalar_type(-len(levels) - 1))[self.codes]


def note_on_numbers_as_text(columns: Iterable[tuple[str, Sequence[Label]]]) -> list[str]:
    """Name the columns whose levels are mostly numbers or dates as text, given the levels."""
    found: dict[str, list[str]] = {kind: [] for kind in _WRITTEN}
    for name, levels in columns:
        some = levels[:: len(levels) // 50 + 1]
        for kind, pattern in _WRITTEN.items():
            matches = (pattern.fullmatch(level) for level in some if isinstance(level, str))
            units = Counter(match.groups() for match in matches if match)
            if 2 * max(units.values(), default=0) > max(len(some), 2 if kind == "unit" else 0):
                found[kind].append(name)
                break
    notes: list[str] = []
    for kind, fault, remedy in (
        ("date", "Dates stored as text", "To make them numbers of days, convert them"),
        ("number", "Numbers stored as text", "If they are quantities, convert them"),
        ("unit", "Numbers with a unit", "If they are quantities, take the unit out of the cells"),
    ):
        if names := found[kind]:
            option = (
                ()
                if kind == "unit"
                else (", or read them with ", Option("types", {names[0]: kind}))
            )
            notes.append(
                Message(f"{fault} count as labels in {listing(names)}. {remedy}", *option, ".")
            )
    return notes
