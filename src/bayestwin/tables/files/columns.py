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
from bayestwin.tables.files.codes import doubtful_code, merged_spellings, sure_code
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

_WITH_UNIT = "^[(<>~]? ?[+-]?[0-9][0-9.,]* ?[^0-9]{0,6}$"  # 12 kg, <0.5, (3.20)
_PLAIN = "^-?(?:0|[1-9][0-9]{0,17})(?:[.,][0-9]+)?(?:e[+-][0-9]+)?$"
_INTEGER = "^(?:0|-?[1-9][0-9]{0,17})$"
_POINT_ZERO = (
    "^(?:0|-?[1-9][0-9]{0,17})[.,]0+$"  # as programs write integers in a column with holes
)
_LARGEST_EXACT = 2**53
_TEXT, _ZERO = pd.StringDtype(na_value=np.nan), pa.scalar("0")
_REMEMBERED = ("decimal", "missing", "not_missing", "letter_case", "percent")


class Column:
    """Converts the raw cells of one column. Call `decide` until it succeeds, then `convert`.

    Attributes
    ----------
    merged
        Two different cells, such as 1.1 and 1.10, that were taken for one number.
    """

    def __init__(
        self, name: str, options: ReadOptions, context: Context, notes: Notes, like: Reading
    ) -> None:
        options = _options_like(options, like)
        self._name, self._options, self._notes = name, options, notes
        self._typed, self._like = context.typed, like
        self._type: ColumnType | None = options.types.get(name) or like.get("type")
        given = {key: getattr(options, key) for key in _REMEMBERED}
        self._given = {key: value for key, value in given.items() if value and value != "refuse"}
        if self._type not in (None, "number"):
            self._given["type"] = self._type
        if self._type == "label" and context.typed:
            self._type = None
            del self._given["type"]
        self._declared = self._type is not None
        self._guessed = self._type is None and not context.typed
        self._numbers = NumberParser(name, options, context, notes, like)
        if verbatim := self._type == "verbatim":
            self._type = "text"
            if options.letter_case == "refuse":
                options = replace(options, letter_case="keep")
        self._levels = LevelCleaner(name, options, notes, typed=context.typed or verbatim)
        self._codes = self._integer_labels = self._numeric_labels = False
        self.merged: tuple[str, str] | None = None
        self._count_of_numbers = self._count_of_words = 0

    @property
    def reading(self) -> Reading:
        """How the cells so far were read."""
        sign = self._like.get("sign") if self._numbers.unit is None else self._numbers.unit
        if sign == "%" and "percent" in self._like:
            return {"sign": sign, "percent": self._like["percent"], **self._given}
        return {"sign": sign, **self._given} if sign else dict(self._given)

    def decide(self, cells: Cells) -> bool:
        """Settle the type by these cells if need be. False if they are all missing."""
        if self._type is None and self._typed:
            self._type = "number" if cells.type in (pa.int64(), pa.float64()) else "text"
        if self._type not in (None, "label"):
            return True
        if self._type is None and matching(cells, _PLAIN).all():
            self._type = "number"  # as the steps below would find, but they are slow on wide tables
            return True
        if not len(present := self._present(cells)):
            return False
        if self._type == "label":
            self._decide_labels(present)
        elif code := sure_code(present):
            self._type = self._given["type"] = "text"
            self._codes = True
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

    def _present(self, cells: Cells) -> Cells:
        """Return the distinct cells, trimmed, without those that would be missing among numbers."""
        distinct = trimmed(cells.unique())
        return nulled(distinct, missing_among_numbers(distinct, self._options)).drop_null()

    def _decide_labels(self, present: Cells) -> None:
        """Choose integers if that keeps all the distinct cells apart, and else text."""
        self._integer_labels = any(
            matching(present, each).all() for each in (_INTEGER, _POINT_ZERO)
        )
        if self._integer_labels:
            self._type = "number"
            return
        self._type = self._given["type"] = "text"
        numeric = is_number(without_units(present))
        self._numeric_labels = bool(numeric.all())
        if 0.5 <= numeric.mean() < 1:
            word = present[int(numeric.argmin())].as_py()
            self._notes.add(
                f"In column {quote(self._name)}, {quote(word)} is a label among numbers"
            )

    def convert(self, cells: Cells, rows: np.ndarray) -> Any:
        """Return numbers or text, with NaN for missing cells. No integer is rounded for that."""
        if self._integer_labels:
            return self._integers(cells, rows)
        if self._type == "text":
            if self._numeric_labels:
                cells = self._numbers.without_missing(cells)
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
        were_whole = self._numbers.whole
        numbers = self._numbers.parse(cells, rows)
        if self._guessed and were_whole:
            self._require_no_codes(cells, rows)
        if self._guessed and not self._numbers.whole:
            self.merged = self.merged or merged_spellings(cells)
        return self._as_array(numbers)

    def _integers(self, cells: Cells, rows: np.ndarray) -> Any:
        """Return labels as integers, or refuse one that is written as none."""
        cells = self._numbers.without_missing(cells)
        distinct = cells.unique().drop_null()
        bare = matching(distinct, _INTEGER)
        if not (fitting := bare | matching(distinct, _POINT_ZERO)).all():
            cell = distinct[int(fitting.argmin())]
            raise InputError(
                f"row {rows[pc.index(cells, cell).as_py()]}, column {quote(self._name)}: "
                f"{quote(cell.as_py())} follows many labels that were read as integers; set ",
                Option("types", {self._name: "text"}),
            )
        if not bare.all():
            cells = pc.replace_substring_regex(cells, "[.,]0+$", "")
        return self._as_array(cells.cast(pa.int64()))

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

    def _as_array(self, numbers: Cells) -> Any:
        for word in self._options.missing:  # -999 also stands for -999.0
            with suppress(ValueError):
                absent = pc.equal(numbers.cast(pa.float64(), safe=False), float(word))
                sentence = f"In column {quote(self._name)}, {quote(word)} was read as missing"
                self._notes.count(sentence, absent.true_count, "cell")
                numbers = nulled(numbers, absent)
        values = numbers.to_numpy(zero_copy_only=False)
        widened = numbers.type == pa.int64() and numbers.null_count
        if widened and (np.abs(values) >= _LARGEST_EXACT).any():
            return pd.Int64Dtype().__from_arrow__(numbers)
        return values

    def _require_no_codes(self, cells: Cells, rows: np.ndarray) -> None:
        """Refuse what may be a code, in a column that has so far been read as integers."""
        if "." in (cells[0].as_py() or ""):
            return
        cells = pc.ascii_trim_whitespace(cells)
        padded = pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, _ZERO)).true_count
        if self._numbers.whole and not padded:
            return
        present = self._present(cells)
        if code := sure_code(present) or doubtful_code(present):
            raise InputError(
                f"row {rows[pc.index(cells, code).as_py()]}, column {quote(self._name)}: "
                f"{quote(code)} looks like a code among numbers; set ",
                Option("types", {self._name: "text"}),
                " to keep it as it is written, or 'number'",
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
        self._given["type"] = "text"
        self._notes.add(
            f"Column {quote(self._name)} was read as text, though some cells are numbers"
        )


def _options_like(options: ReadOptions, like: Reading) -> ReadOptions:
    """Return the options, together with those that the column was read with before."""
    changes: dict[str, Any] = {
        key: [*getattr(options, key), *like[key]]
        for key in ("missing", "not_missing")
        if key in like
    }
    if "letter_case" in like and options.letter_case == "refuse":
        changes["letter_case"] = like["letter_case"]
    return replace(options, **changes) if changes else options
