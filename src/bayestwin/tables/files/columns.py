"""Decide whether a column holds numbers or text, and hold every later block to that."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayestwin.errors import InputError, Option, quote
from bayestwin.tables.files.cells import Cells, Notes, as_mask, matching, nulled, trimmed
from bayestwin.tables.files.levels import LevelCleaner
from bayestwin.tables.files.numbers import (
    Context,
    NumberParser,
    is_number,
    missing_among_numbers,
    stray_cell,
    without_units,
)
from bayestwin.tables.files.options import ColumnType, ReadOptions
from bayestwin.tables.readings import Reading

# Digits that name something and would not survive as a number: 007, or an account number.
_CODE = "^(?:0[0-9]+|[0-9]{20,})$"
_WITH_UNIT = "^[(<>~]? ?[+-]?[0-9][0-9.,]* ?[^0-9]{0,6}$"  # 12 kg, <0.5, (3.20)
_PLAIN = "^-?(?:0|[1-9][0-9]{0,17})(?:[.,][0-9]+)?(?:e[+-][0-9]+)?$"
_LARGEST_EXACT = 2**53
_TEXT, _ZERO = pd.StringDtype(na_value=np.nan), pa.scalar("0")
_REMEMBERED = ("decimal", "missing", "not_missing", "letter_case", "percent")


class Column:
    """Converts the raw cells of one column. Call `decide` until it succeeds, then `convert`."""

    def __init__(
        self, name: str, options: ReadOptions, context: Context, notes: Notes, like: Reading
    ) -> None:
        options = _options_like(options, like)
        self._name, self._options, self._notes = name, options, notes
        self._typed, self._like = context.typed, like
        self._type: ColumnType | None = options.types.get(name) or like.get("type")
        given = {key: getattr(options, key) for key in _REMEMBERED}
        self._given = {key: value for key, value in given.items() if value and value != "refuse"}
        if self._type in ("date", "verbatim"):
            self._given["type"] = self._type
        self._declared = self._type is not None
        self._guessed = self._type is None and not context.typed
        self._numbers = NumberParser(name, options, context, notes, like)
        if verbatim := self._type == "verbatim":
            self._type = "text"
            if options.letter_case == "refuse":
                options = replace(options, letter_case="keep")
        self._levels = LevelCleaner(name, options, notes, typed=context.typed or verbatim)
        self._codes = False
        self._count_of_numbers = self._count_of_words = 0

    @property
    def reading(self) -> Reading:
        """How the cells so far were read."""
        sign = self._like.get("sign") if self._numbers.unit is None else self._numbers.unit
        if sign == "%" and "percent" in self._like:
            return {"sign": sign, "percent": self._like["percent"], **self._given}
        return {"sign": sign, **self._given} if sign else self._given

    def decide(self, cells: Cells) -> bool:
        """Settle the type by these cells if need be. False if they are all missing."""
        if self._type is None and self._typed:
            self._type = "number" if cells.type in (pa.int64(), pa.float64()) else "text"
        if self._type is not None:
            return True
        if matching(cells, _PLAIN).all():
            self._type = "number"  # as the steps below would find, but they are slow on wide tables
            return True
        present = trimmed(cells.unique())
        present = nulled(present, missing_among_numbers(present, self._options)).drop_null()
        if not len(present):
            return False
        if matching(present, "^[0-9]+$").all() and matching(present, _CODE).any():
            self._type, self._codes = "text", True
            code = present[int(matching(present, _CODE).argmax())].as_py()
            self._notes.add(
                f"Column {quote(self._name)} was read as text, to keep codes like {quote(code)}"
            )
        else:
            self._type = "number" if is_number(without_units(present)).mean() >= 0.5 else "text"
            if self._type == "text" and (with_unit := matching(present, _WITH_UNIT)).mean() > 0.5:
                cell = present[int(with_unit.argmax())].as_py()
                self._notes.add(
                    f"Column {quote(self._name)} is text, as {quote(cell)} is no plain number"
                )
        return True

    def convert(self, cells: Cells, rows: np.ndarray) -> Any:
        """Return int64 or float64 numbers, or text, with NaN for missing cells."""
        if self._type == "text":
            text = self._levels.clean(cells.cast(pa.string()), rows)
            if self._guessed and not self._codes:
                self._require_mostly_words(text)
            if pa.types.is_dictionary(cells.type) and not self._declared:
                return self._ordered(text, cells.dictionary)
            return pd.array(text, _TEXT)
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if self._type == "date":
            return self._days(trimmed(cells.cast(pa.string())), rows)
        if cells.type != pa.string():
            if cells.null_count < len(cells):
                self._numbers.unit = ""
            return self._as_array(cells)
        numbers = self._numbers.parse(cells, rows)
        if self._guessed and self._numbers.whole:
            self._require_no_codes(cells, rows)
        return self._as_array(numbers)

    def _ordered(self, text: Cells, declared: Cells) -> pd.Categorical:
        """Return cleaned text as a categorical, whose levels have the order that the file gives."""
        cleaner = LevelCleaner(self._name, self._options, Notes(), typed=True)
        levels = cleaner.clean(declared, np.zeros(len(declared), dtype=int)).unique().drop_null()
        return pd.Categorical(pd.array(text, _TEXT), levels.to_pylist(), ordered=True)

    def _days(self, cells: Cells, rows: np.ndarray) -> np.ndarray:
        text = nulled(cells, missing_among_numbers(cells, self._options)).to_pandas()
        times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        if (stray := (times.isna() & text.notna()).to_numpy()).any():
            at = int(stray.argmax())
            raise stray_cell(self._name, text[at], rows[at], "is not a date such as 2024-01-31")
        return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy()

    def _as_array(self, numbers: Cells) -> np.ndarray:
        for word in self._options.missing:  # -999 also stands for -999.0
            with suppress(ValueError):
                absent = pc.equal(numbers.cast(pa.float64(), safe=False), float(word))
                sentence = f"In column {quote(self._name)}, {quote(word)} was read as missing"
                self._notes.count(sentence, absent.true_count, "cell")
                numbers = nulled(numbers, absent)
        values = numbers.to_numpy(zero_copy_only=False)
        widened = numbers.type == pa.int64() and numbers.null_count
        if widened and (np.abs(values) >= _LARGEST_EXACT).any():
            self._notes.add(f"In column {quote(self._name)}, integers were rounded to 16 digits")
        return values

    def _require_no_codes(self, cells: Cells, rows: np.ndarray) -> None:
        """Refuse a code that turns up after rows were handed on as numbers."""
        cells = pc.ascii_trim_whitespace(cells)
        suspects = pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, _ZERO))
        if suspects.true_count and (codes := matching(cells, _CODE)).any():
            at = int(codes.argmax())
            raise InputError(
                f"row {rows[at]}, column {quote(self._name)}: {quote(cells[at].as_py())} looks "
                "like a code among numbers; set ",
                Option("types", {self._name: "text"}),
                " to keep its zeros, or 'number'",
            )

    def _require_mostly_words(self, text: Cells) -> None:
        """Refuse a column of text in which numbers are at least half of the cells or levels."""
        found = pc.value_counts(text.drop_null())
        numeric = is_number(without_units(found.field("values")))
        counts = found.field("counts").to_numpy()
        self._count_of_numbers += counts[numeric].sum()
        self._count_of_words += counts[~numeric].sum()
        if not numeric.any():
            return
        levels = pa.array(self._levels.first_rows, pa.string())
        words = ~is_number(without_units(levels)) & ~as_mask(
            missing_among_numbers(levels, self._options)
        )
        if words.any() and (self._count_of_numbers >= self._count_of_words or words.mean() <= 0.5):
            word = levels[int(words.argmax())].as_py()
            raise stray_cell(self._name, word, self._levels.first_rows[word], "is not a number")
        self._notes.add(
            f"Column {quote(self._name)} was read as text, though some cells are numbers"
        )


def _options_like(options: ReadOptions, like: Reading) -> ReadOptions:
    """Add the options that a column was read with before."""
    changes: dict[str, Any] = {
        key: [*getattr(options, key), *like[key]]
        for key in ("missing", "not_missing")
        if key in like
    }
    if "letter_case" in like and options.letter_case == "refuse":
        changes["letter_case"] = like["letter_case"]
    return replace(options, **changes) if changes else options
