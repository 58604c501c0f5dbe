"""The columns that a model uses as labels, whose cells must not be taken for quantities."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from bayestwin._support.typing import Label
from bayestwin.cli.booleans import BOOLEANS
from bayestwin.errors import InputError, Option, quote, warn
from bayestwin.tables.files.spellings import MISSING_AMONG_NUMBERS, marks_that_fit
from bayestwin.tables.labels import plain

_MOST_FRACTIONAL_CLASSES = 20
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(?:[.,]0+)?")


def slope_columns(groups: Any, available: Collection[str]) -> list[str]:
    """Return the columns whose slopes vary between ``groups``."""
    named = groups.values() if isinstance(groups, dict) else ()
    slopes = (name for each in named for name in (each if isinstance(each, list) else [each]))
    return [name for name in map(str, slopes) if name in available]


def types_of_likelihoods(likelihoods: Any, columns: Sequence[str]) -> dict[str, str]:
    """Return how to read the columns that ``likelihoods`` makes categorical or free text."""
    named = likelihoods if isinstance(likelihoods, dict) else dict.fromkeys(columns, likelihoods)
    # A message of "none" or "OK" is no level to be tidied.
    types = {"categorical": "label", "text": "verbatim"}
    found = ((name, types.get(str(named.get(name)))) for name in columns)
    return {name: kind for name, kind in found if kind}


def require_classes(target: pd.Series) -> None:
    """Refuse a target, read as labels, whose cells are decimals that seldom repeat."""
    if target.dtype != "str":
        return
    cells = target.dropna().unique()
    if len(cells) <= min(_MOST_FRACTIONAL_CLASSES, target.count() / 2):
        return
    fractions = [cell for cell in cells if re.search("[.,]", cell)]
    if fractions and all(map(marks_that_fit, cells)):
        raise InputError(
            f"the target {quote(target.name)} looks continuous, with {len(cells):,} values such as "
            f"{fractions[0]}; use a regression or, if they are classes, set ",
            Option("types", {target.name: "text"}),
        )


def as_fitted(cells: pd.Series, levels: Sequence[Label], *, by_value: bool) -> pd.Series:
    """Return a column of text with the fitted label in the place of each cell that spells one.

    ``2.0`` spells ``2``, and ``TRUE`` spells ``True``. Only ``by_value`` does ``1.10`` spell 1.1.
    """
    known, spelt = set(levels), {_spelling(str(level)): level for level in levels}
    if len(spelt) < len(known):  # the fit told such spellings apart
        spelt = {}
    values = {_value(str(level)): level for level in levels}
    numeric = None not in values

    def label(cell: str) -> Any:
        if cell in known or _spelling(cell) in spelt:
            return spelt.get(_spelling(cell), cell)
        if numeric and cell.lower() in MISSING_AMONG_NUMBERS:
            return None
        if (value := _value(cell)) is not None and value in values:
            if by_value:
                return values[value]
            warn(
                f"In column {quote(cells.name)}, {quote(cell)} is a new label, though it is the "
                f"same number as the fitted {quote(values[value])}."
            )
        return cell

    labels = {cell: label(cell) for cell in cells.dropna().unique()}
    if isinstance(levels[0], str) and all(cell == found for cell, found in labels.items()):
        return cells
    # Only a categorical may hold numbers beside text. One fitted level shows which were fitted.
    codes, categories = pd.Index([levels[0], *labels.values(), None], dtype=object).factorize()
    at = pd.Index(list(labels), dtype=object).get_indexer(cells.astype(object))
    return pd.Series(
        pd.Categorical.from_codes(codes[1:][at], categories), cells.index, name=cells.name
    )


def _spelling(cell: str) -> str:
    """Return one spelling for all the ways to write a whole number, or true, or false."""
    if whole := _WHOLE.fullmatch(cell):
        return whole[1]
    return cell.lower() if cell.lower() in BOOLEANS else cell


def _value(cell: str) -> Label | None:
    """Return the number that a cell is, with either decimal mark, or None."""
    with suppress(ValueError):
        return int(cell) if cell.isdecimal() else plain(float(cell.replace(",", ".")))
    return BOOLEANS.get(cell.lower())
