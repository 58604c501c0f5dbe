"""The choices that settle what a file leaves open."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, get_args, get_origin

from bayestwin.errors import InputError, unknown
from bayestwin.settings import check_choice
from bayestwin.tables.files.cells import tidy

type ColumnType = Literal["number", "text", "label", "verbatim", "date"]

_DELIMITER_WORDS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. None means that the file's own evidence decides.

    Rows are numbered from 1 as a spreadsheet shows them, titles and header included.

    Attributes
    ----------
    encoding
        The name of a Python codec, such as ``"cp1252"`` or ``"gbk"``.
    delimiter
        One character, or ``"comma"``, ``"semicolon"``, ``"tab"`` or ``"space"`` (any run of them).
    quote
        The character that encloses cells, or ``"none"``.
    decimal, thousands
        The marks in numbers. Giving a point or a comma for one implies the other.
    header
        The row that holds the names; 0 if there is none (columns are then ``column_1``, ...).
    sheet
        The name of a workbook's sheet.
    skip_rows
        Rows below the header to leave out.
    missing, not_missing
        Further spellings of a missing cell; usual spellings that are real levels here.
    types
        By column: ``"number"``; ``"text"``; ``"label"`` for integers if every cell is written as
        one, and else text; ``"verbatim"`` for text in which ``NA`` and the like stay text, and
        levels may differ only in case; or ``"date"`` for ISO dates and times, which become days
        since 1970.
    letter_case
        For levels that differ only in case: refuse them, keep them apart, or lower all text.
    repeated_names
        For columns of the same name: refuse them, or number them (``x``, ``x_2``).
    repeated_header, totals
        For a row that repeats the header, and for rows of totals, subtotals, means and the like.
    short_rows
        For rows with too few cells: refuse them, or pad them with missing cells.
    percent
        Whether ``12%`` is 12 (``"points"``, the default) or 0.12 (``"fraction"``, as in workbooks).
    """

    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    decimal: str | None = None
    thousands: str | None = None
    header: int | None = None
    sheet: str | None = None
    skip_rows: Sequence[int] = ()
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    letter_case: Literal["refuse", "keep", "lower"] = "refuse"
    repeated_names: Literal["refuse", "number"] = "refuse"
    repeated_header: Literal["refuse", "skip", "keep"] = "refuse"
    totals: Literal["refuse", "skip", "keep"] = "refuse"
    short_rows: Literal["refuse", "pad"] = "refuse"
    percent: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Build the record from a mapping, refusing an unknown key with the nearest right one."""
        known = [each.name for each in fields(cls)]
        for key in options:
            if key not in known:
                raise unknown("option", key, known)
        return cls(**options)

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if get_origin(each.type) is Literal and value not in get_args(each.type):
                raise unknown(f"value of {each.name}", value, get_args(each.type))
            if each.type == str | None and not isinstance(value, str | None):
                raise InputError(f"{each.name} must be text, not {value!r}")
        self._check_characters()
        self._check_rows()
        for name in ("missing", "not_missing"):
            self._set(name, tuple(tidy(str(word)) for word in as_tuple(getattr(self, name))))
        if not isinstance(self.types, Mapping):
            raise InputError(f"types must map columns to types, such as 'text', not {self.types!r}")
        for column, kind in self.types.items():
            check_choice(f"type for column {column!r}:", kind, ColumnType)
        self._set("types", {tidy(str(column)): kind for column, kind in self.types.items()})

    def _check_characters(self) -> None:
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                usual = ("utf-8", "utf-16", "cp1252", "gbk")
                raise unknown("encoding", self.encoding, usual) from None
        if self.delimiter is not None:
            self._set("delimiter", _DELIMITER_WORDS.get(self.delimiter, self.delimiter))
            if len(self.delimiter) != 1 or self.delimiter in ("\n", "\r", self.quote):
                raise unknown("delimiter", self.delimiter, [*_DELIMITER_WORDS, "|"])
        if self.quote not in ('"', "'", "none"):
            raise unknown("quote", self.quote, ('"', "'", "none"))
        if self.decimal not in (None, ".", ","):
            raise unknown("decimal mark", self.decimal, ".,")
        if self.thousands not in (None, ".", ",", " ", "'"):
            raise unknown("thousands mark", self.thousands, "., '")
        if self.percent not in (None, "points", "fraction"):
            raise unknown("value of percent", self.percent, ("points", "fraction"))
        if self.decimal is None:
            self._set("decimal", {".": ",", ",": "."}.get(self.thousands or ""))
        elif self.decimal == self.thousands:
            raise InputError(f"decimal and thousands are both {self.decimal!r}; change one")

    def _check_rows(self) -> None:
        self._set("skip_rows", as_tuple(self.skip_rows))
        if not all(type(row) is int and row >= 1 for row in self.skip_rows):
            raise InputError(f"skip_rows must be row numbers from 1, not {self.skip_rows!r}")
        if self.header is not None and not (type(self.header) is int and self.header >= 0):
            raise InputError(f"header must be a row number, or 0 for none, not {self.header!r}")

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Return several values as a tuple, and a lone string or number as a tuple of one."""
    return (values,) if isinstance(values, str | int | float) else tuple(values)
