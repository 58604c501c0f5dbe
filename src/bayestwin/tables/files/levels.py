"""Clean a column of text, and catch levels that may not be what they seem."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayestwin.errors import InputError, Option, listing, quote
from bayestwin.tables.files.cells import Cells, Notes, among, as_mask, nulled, tidy, trimmed
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.spellings import MISSING_AMONG_NUMBERS, MISSING_AMONG_TEXT

# A column with more levels than this is an identifier, and remembering it all would make memory
# grow with the file.
_MOST_REMEMBERED = 20_000


class LevelCleaner:
    """Cleans one column, block after block. The work is done on its distinct cells.

    Attributes
    ----------
    first_rows
        The row in which each level first stood, for as many levels as are remembered.
    """

    def __init__(self, name: str, options: ReadOptions, notes: Notes, *, typed: bool) -> None:
        self._name, self._options, self._notes = name, options, notes
        usual = () if typed else MISSING_AMONG_TEXT
        self._missing = [*(set(usual) - set(options.not_missing)), *options.missing]
        self._by_folded: dict[str, str] = {}
        self._by_look: dict[str, str] = {}
        self._alike = False
        self._row_of_na: int | None = None
        self.first_rows: dict[str, int] = {}

    def clean(self, cells: Cells, rows: np.ndarray) -> Cells:
        """Return the cells without padding, with composed accents, and null where missing."""
        encoded = cells.dictionary_encode()
        levels = trimmed(encoded.dictionary)
        if pc.string_is_ascii(levels).false_count:
            levels = pa.array([level and tidy(level) for level in levels.to_pylist()], pa.string())
        absent = among(levels, self._missing)
        for code in np.flatnonzero(as_mask(absent)):
            self._note_missing(levels[code].as_py(), as_mask(pc.equal(encoded.indices, code)), rows)
        levels = nulled(levels, absent)
        if self._options.letter_case == "lower":
            self._notes.add("Text was put in lower case")
            levels = pc.utf8_lower(levels)
        if len(self.first_rows) < _MOST_REMEMBERED:
            self._remember(levels[:_MOST_REMEMBERED], encoded.indices, rows)
        self._check_na()
        return levels.take(encoded.indices)

    def _note_missing(self, word: str, where: np.ndarray, rows: np.ndarray) -> None:
        sentence = f"In column {quote(self._name)}, {quote(word)} was read as missing"
        self._notes.count(sentence, where.sum(), "cell")
        if word == "NA" and word not in self._options.missing:
            self._row_of_na = self._row_of_na or rows[where.argmax()]

    def _remember(self, levels: Cells, codes: Cells, rows: np.ndarray) -> None:
        new = [
            (code, level)
            for code, level in enumerate(levels.to_pylist())
            if level is not None and level not in self.first_rows
        ]
        if not new:
            return
        # Codes are given in order of first appearance, so their running maximum is sorted.
        highest = np.maximum.accumulate(codes.fill_null(-1).to_numpy())
        starts = rows[np.searchsorted(highest, [code for code, _ in new])]
        for (_, level), row in zip(new, starts.tolist(), strict=True):
            self.first_rows.setdefault(level, row)
            self._check_level(level, row)

    def _check_level(self, level: str, row: int) -> None:
        if "\0" in level:
            raise InputError(
                f"row {row}, column {quote(self._name)}: {quote(level)} holds a NUL character; "
                "remove it, or check the file's encoding"
            )
        other = self._by_folded.setdefault(level.lower(), level)
        if other != level and self._options.letter_case == "refuse":
            raise InputError(
                f"row {row}, column {quote(self._name)}: {quote(level)} differs only in case from "
                f"{quote(other)} in row {self.first_rows[other]}; set ",
                Option("letter_case", "lower"),
                " if they are one level, or 'keep' if they are two",
            )
        look = " ".join(unicodedata.normalize("NFKC", level).rstrip(".。").split())
        if (other := self._by_look.setdefault(look, level)) != level and not self._alike:
            self._alike = True  # one example is enough
            self._notes.add(
                f"In column {quote(self._name)}, {quote(level)} and {quote(other)} are two levels"
            )
        if level.lower() in MISSING_AMONG_NUMBERS and level not in self._options.not_missing:
            self._notes.add(
                f"In column {quote(self._name)}, {quote(level)} is a level, not missing"
            )

    def _check_na(self) -> None:
        """Refuse NA among codes such as EU and DE, where it may be North America or Namibia."""
        if self._row_of_na is None:
            return
        levels = [level for level in self.first_rows if level not in ("YES", "NO", "OK")]
        codes = all(re.fullmatch("[A-Z]{2,5}", level) for level in levels)
        if codes and any(len(level) == 2 for level in levels):
            raise InputError(
                f"row {self._row_of_na}, column {quote(self._name)}: 'NA' could be missing, or a "
                f"code like {listing(levels, 3)}; set ",
                Option("missing", ["NA"]),
                " or ",
                Option("not_missing", ["NA"]),
            )
