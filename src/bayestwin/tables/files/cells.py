"""Raw cells on their way from a file to a frame, and the record of what was done to them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayestwin.limits import Limit

type Cells = Any  # a pyarrow.Array, which has no type stubs
type Row = list[str]

COLUMNS = Limit(100_000, "cells in a row", "check the file's line ends, or keep fewer columns")
_FEW_CELLS = 64  # Arrow compiles a pattern at each call, which takes longer than matching these

# Besides white space: the NULs of fixed-width exports, the DOS end-of-file mark, and the
# invisible characters that pasting and joining files leave behind.
_PADDING = " \t\r\n\v\f\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
_EMPTY = pa.scalar("")


@dataclass(frozen=True)
class Block:
    """Consecutive rows, by column, with their numbers in the file and the share of it read."""

    columns: Sequence[Cells]
    rows: np.ndarray
    progress: float

    def without(self, unwanted: np.ndarray) -> "Block":
        """Return the block less the rows that a boolean mask marks."""
        if not unwanted.any():
            return self
        keep = pa.array(~unwanted)
        columns = [column.filter(keep) for column in self.columns]
        return Block(columns, self.rows[~unwanted], self.progress)


class Notes:
    """Sentences on what was done to the data. Counts add up over blocks."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, sentence: str) -> None:
        """Record a sentence once, however often it is given."""
        self._counts[sentence, ""] = 0

    def count(self, sentence: str, count: int | np.integer, unit: str) -> None:
        """Record that a sentence applies to ``count`` more rows or cells."""
        if count:
            self._counts[sentence, unit] += int(count)

    def sentences(self) -> list[str]:
        """Return the notes in the order in which they arose."""
        return [
            f"{sentence} ({count:,} {unit}{'s' if count > 1 else ''})." if unit else f"{sentence}."
            for (sentence, unit), count in self._counts.items()
        ]


def tidy(text: str) -> str:
    """Strip padding, compose accents and unbind spaces, so that what looks equal is equal."""
    return unicodedata.normalize("NFC", text.strip(_PADDING)).replace("\xa0", " ")


def tidied(rows: Sequence[Row]) -> list[Row]:
    """Return the rows with each cell made `tidy`."""
    return [row if _is_tidy("".join(row)) else [*map(tidy, row)] for row in rows]


def _is_tidy(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def length(row: Row) -> int:
    """Count a row's cells up to the last that is not empty."""
    return next((at + 1 for at in reversed(range(len(row))) if tidy(row[at])), 0)


def trimmed(cells: Cells) -> Cells:
    """Strip the padding from text cells; those with nothing left become null."""
    cells = pc.utf8_trim(cells, _PADDING)
    return nulled(cells, pc.equal(cells, _EMPTY))


def nulled(cells: Cells, where: Cells) -> Cells:
    """Return the cells with nulls where an Arrow mask is true."""
    return pc.if_else(where, None, cells) if where.true_count else cells


def among(cells: Cells, words: Sequence[str]) -> Cells:
    """Return the Arrow mask of the cells that are one of the words."""
    return pc.is_in(cells, options=_lookup(tuple(words)))


@lru_cache(maxsize=32)
def _lookup(words: tuple[str, ...]) -> Any:
    return pc.SetLookupOptions(pa.array(words, pa.string()))


def matching(cells: Cells, pattern: str) -> np.ndarray:
    """Mark the cells in which a regular expression is found."""
    if len(cells) > _FEW_CELLS:
        return as_mask(pc.match_substring_regex(cells, pattern))
    search = re.compile(pattern, re.ASCII).search
    return np.array([bool(cell and search(cell)) for cell in cells.to_pylist()], dtype=bool)


def as_mask(truths: Cells) -> np.ndarray:
    """Turn an Arrow mask into a NumPy one, with null as false."""
    return (truths.fill_null(False) if truths.null_count else truths).to_numpy(zero_copy_only=False)
