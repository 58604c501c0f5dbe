"""Turn a column of text into numbers, in whichever way they were written."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayestwin.errors import InputError, Message, Option, quote
from bayestwin.tables.files import spellings
from bayestwin.tables.files.cells import (
    Cells,
    Notes,
    Row,
    among,
    as_mask,
    matching,
    nulled,
    trimmed,
)
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.readings import Reading

_UNIT = f"[{spellings.UNITS}]"
_POINT = pc.MatchSubstringOptions(".")
_GAP = f"[{spellings.SPACES}]?"


@dataclass(frozen=True, kw_only=True)
class Context:
    """What the rest of a file says about a column's cells.

    Attributes
    ----------
    delimiter
        None where the format stores numbers as numbers.
    sample
        The cells written as text in the first rows, from all columns.
    typed
        Whether the format declares each column's type and marks its missing cells itself.
    index
        The columns that the file declares to be row labels.
    """

    delimiter: str | None = None
    sample: Sequence[Row] = ()
    typed: bool = False
    index: Sequence[str] = ()

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the sample shows beyond doubt."""
        return spellings.proven_marks(chain.from_iterable(self.sample))


class NumberParser:
    """Parses one column, block after block, and holds it to one decimal mark and one unit.

    Attributes
    ----------
    whole
        Whether every number so far was written as an integer that fits 64 bits.
    unit
        The currency or percent sign of its cells: empty for none, and None until one has a value.
    """

    def __init__(
        self, name: str, options: ReadOptions, context: Context, notes: Notes, like: Reading
    ) -> None:
        self._name, self._options, self._context, self._notes = name, options, context, notes
        self._decimal, self._fitted_decimal = options.decimal, like.get("decimal")
        self._fractions = (options.percent or like.get("percent")) == "fraction"
        self.unit: str | None = None
        self._absent = set(options.missing)  # and the spellings met so far, which are quick to find
        self.whole = True

    def parse(self, cells: Cells, rows: np.ndarray) -> Cells:
        """Return int64 or correctly rounded float64 numbers, with nulls for missing cells."""
        if self._absent:
            cells = self._without(cells, among(cells, list(self._absent)))
        numbers = self._parse_plain(cells)
        if numbers is None:
            cells = self.without_missing(cells)
            numbers = self._parse_plain(cells)
        if numbers is None:
            numbers = self._parse_written(cells, rows)
        if self.unit == "%" and self._fractions:
            return pc.divide(numbers.cast(pa.float64(), safe=False), 100)
        return numbers

    def without_missing(self, cells: Cells) -> Cells:
        """Return trimmed cells, with nulls for the spellings of a missing number."""
        cells = trimmed(cells)
        return self._without(cells, missing_among_numbers(cells, self._options))

    def _without(self, cells: Cells, absent: Cells) -> Cells:
        for found in pc.value_counts(cells.filter(absent)).to_pylist():
            self._absent.add(found["values"])
            sentence = f"In column {quote(self._name)}, {found['values']!r} was read as missing"
            self._notes.count(sentence, found["counts"], "cell")
        return nulled(cells, absent)

    def _parse_plain(self, cells: Cells) -> Cells | None:
        """Return the numbers if all are written as a program would write them. This is fast."""
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), pa.int64())
        if self.unit:
            return None
        dotted = self._decimal != "." and pc.match_substring(cells, options=_POINT).true_count
        if self._decimal == ",":
            if dotted:
                return None
            cells = pc.replace_substring(cells, ",", ".")
        if (numbers := _cast(cells, pa.float64())) is None or pc.is_nan(numbers).true_count:
            return None
        if dotted:
            if not _proves_point(cells):
                return None
            self._decimal, self.whole = ".", False
        self.unit = ""
        return self._narrowed(cells, numbers)

    def _narrowed(self, cells: Cells, numbers: Cells) -> Cells:
        if self.whole and (integers := _cast(pc.ascii_ltrim(cells, "+"), pa.int64())) is not None:
            return integers
        self.whole = False
        return numbers

    def _parse_written(self, cells: Cells, rows: np.ndarray) -> Cells:
        bare = without_units(cells)
        self._require(is_number(bare), cells, rows, "is not a number")
        self._check_unit(cells, rows)
        self._decimal = self._decimal or self._find_decimal(bare, rows)
        decimal = self._decimal or "."
        fits = matching(bare, spellings.number_pattern(decimal, self._options.thousands))
        self._require(
            fits, cells, rows, Message("is not a number with ", Option("decimal", decimal))
        )
        marks = f"[{spellings.group_marks(decimal, self._options.thousands)}]"
        if matching(bare, marks).any():
            self._notes.add(f"In column {quote(self._name)}, thousands separators were removed")
            bare = pc.replace_substring_regex(bare, marks, "")
        if decimal == "," and pc.match_substring(bare, ",").true_count:
            self._notes.add(
                f"In column {quote(self._name)}, the comma was read as the decimal mark"
            )
            bare = pc.replace_substring(bare, ",", ".")
        return self._narrowed(bare, bare.cast(pa.float64()))

    def _require(self, fine: np.ndarray, cells: Cells, rows: np.ndarray, fault: str) -> None:
        stray = as_mask(cells.is_valid()) & ~fine
        if stray.any():
            at = int(stray.argmax())
            raise stray_cell(self._name, cells[at].as_py(), rows[at], fault)

    def _check_unit(self, cells: Cells, rows: np.ndarray) -> None:
        if not self.unit and not matching(cells, _UNIT).any():
            self.unit = ""
            return
        units = pc.replace_substring_regex(cells, f"[^{spellings.UNITS}]+", "")
        if self.unit is None:
            self.unit = units.drop_null()[0].as_py()
        same = as_mask(pc.equal(units, self.unit))
        self._require(same, cells, rows, "differs in its unit from the cells above")
        done = f"the sign {self.unit!r} was removed"
        if self.unit == "%":
            done += f", and 10% counts as {0.1 if self._fractions else 10}"
        self._notes.add(f"In column {quote(self._name)}, {done}")

    def _find_decimal(self, bare: Cells, rows: np.ndarray) -> str | None:
        """Return the decimal mark: by the column's own cells if they tell, else by the file's."""
        marked = matching(bare, "[.,]")
        if not marked.any():
            return None
        unclear = matching(bare, spellings.TWO_READINGS)
        clear = marked & ~unclear
        point = clear & matching(bare, spellings.number_pattern("."))
        comma, dotted = clear & ~point, as_mask(pc.match_substring(bare, "."))
        delimiter = self._context.delimiter
        if point.any() and point.sum() >= comma.sum():
            # In a workbook the points come from real numbers, and say nothing about its text.
            if delimiter is not None or not (unclear := unclear & ~dotted).any():
                return "."
        elif comma.any():
            # One mistyped comma must not multiply a column of 1.234 by a thousand.
            doubtful = (unclear & dotted).sum()
            shown = delimiter is not None and (comma & dotted).any()  # as in 1.234,5
            if not doubtful or shown or (delimiter == ";" and comma.sum() >= doubtful):
                return ","
        elif (mark := self._decimal_by_context(dotted[unclear])) and (
            delimiter is None or self._fitted_decimal in (None, mark)
        ):
            return mark
        at = int(unclear.argmax())
        cell = bare[at].as_py()
        raise InputError(
            f"row {rows[at]}, column {quote(self._name)}: {quote(cell)} could mean "
            f"{cell[:-4]}{cell[-3:]} or {cell[:-4]}.{cell[-3:]}; set ",
            Option("decimal", "."),
            " or ",
            Option("decimal", ","),
        )

    def _decimal_by_context(self, dotted: np.ndarray) -> str | None:
        """Return the decimal mark of a column like 1,234 if the rest of the file tells it."""
        delimiter, marks = self._context.delimiter, self._context.marks
        if not dotted.any():
            return next(iter(marks)) if len(marks) == 1 else None
        if not dotted.all():
            return None
        if delimiter is None:
            return None if "," in marks else "."
        if marks == {"."} or (delimiter == "," and marks != {","}):
            return "."
        if delimiter == ";":
            return "," if marks == {","} else None
        if marks:
            return None
        self._notes.add(f"In column {quote(self._name)}, the point was read as the decimal mark")
        return "."


def stray_cell(name: str, cell: str, row: int, fault: str) -> InputError:
    """Return the error for a cell that does not belong in a column of numbers."""
    short = quote(cell) == repr(cell)
    return InputError(
        f"row {row}, column {quote(name)}: {quote(cell)} ",
        fault,
        "; correct it, or set ",
        Option("missing", [cell] if short else ...),
        " if it marks a missing value, ",
        Option("types", {name: "text"}),
        " if the column holds labels, or ",
        Option("skip_rows", [int(row)]),
        " if the row is not data",
    )


def missing_among_numbers(cells: Cells, options: ReadOptions) -> Cells:
    """Return the Arrow mask of trimmed cells that would be missing in a column of numbers."""
    usual = among(pc.ascii_lower(cells), spellings.MISSING_AMONG_NUMBERS)
    if options.not_missing:
        usual = pc.and_not(usual, among(cells, options.not_missing))
    return pc.or_(usual, among(cells, options.missing)) if options.missing else usual


def without_units(cells: Cells) -> Cells:
    """Return trimmed cells in ASCII digits and signs, without a currency or percent sign."""
    if pc.string_is_ascii(cells).false_count:
        cells = pc.replace_substring_regex(cells, "^[−–]", "-")
        # Only wide digits are normalised: the same step would turn 10² into 102.
        wide = pc.match_substring_regex(cells, "^[０-９．，＋－0-9.,+-]+$")
        cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
    if matching(cells, _UNIT).any():
        cells = pc.replace_substring_regex(cells, f"^([+-]?){_UNIT}{_GAP}|{_GAP}{_UNIT}$", r"\1")
    return cells


def is_number(bare: Cells) -> np.ndarray:
    """Mark the `without_units` cells that are numbers under either decimal mark."""
    return matching(bare, "|".join(map(spellings.number_pattern, ".,")))


def _proves_point(cells: Cells) -> bool:
    return any(
        (matching(some, r"\.") & ~matching(some, spellings.TWO_READINGS)).any()
        for some in (cells[:1], cells)
    )


def _cast(cells: Cells, kind: pa.DataType) -> Cells | None:
    """Return the cells as another type, or None if some do not fit it."""
    with suppress(pa.ArrowInvalid):
        if len(cells) > 32:  # a cast goes on to the end after a failure, and slowly
            cells[:32].cast(kind)
        return cells.cast(kind)
    return None
