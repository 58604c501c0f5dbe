"""Split text into cells with Arrow's parser, and find the delimiter that does so consistently."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import multimode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayestwin.tables.files.cells import COLUMNS, Cells, Row, length, tidied
from bayestwin.tables.files.header import likely_header, looks_like_data, number_columns

# Rarer marks first: a file that splits evenly at both semicolons and commas has decimal commas.
_DELIMITERS = "\t;,| "
ONE_COLUMN = "\x1f"  # the ASCII unit separator, which splits nothing that people write


@dataclass(frozen=True)
class Dialect:
    """A delimiter (a space means any run of blanks) and a quote character, if any."""

    delimiter: str
    quote: str | None

    @property
    def _quoted(self) -> str:
        """The pattern of a quoted cell."""
        return f"(?:{self.quote}[^{self.quote}]*+{self.quote})++" if self.quote else "(?!)"

    @property
    def _inner(self) -> str:
        """The pattern of a character that does not end a cell."""
        return f"[^{re.escape(self.delimiter)}\\n]"

    def unpadded(self, text: str) -> str:
        """Remove the blanks around quoted cells, and those that align columns."""
        if self.delimiter == " ":
            text = text.replace("\t", " ")
            if (
                text[0] == " "
                or text[-1] == " "
                or any(gap in text for gap in ("  ", "\n ", " \n"))
            ):
                return re.sub(rf"(?m)((?<!\S){self._quoted})|^ +| +$|(?<= ) +", r"\1", text)
        elif self.quote and (f" {self.quote}" in text or f"{self.quote} " in text):
            return re.sub(f"(?<!{self._inner}) *+({self._quoted}) *+(?!{self._inner})", r"\1", text)
        return text

    def stray_quote(self, text: str) -> int | None:
        """Return the place of the first quote that opens a cell and does not enclose all of it.

        Arrow would take the rows that follow for part of that cell.
        """
        if self.quote is None or self.quote not in text:
            return None
        cell = f"(?<={self._inner}){self.quote}|{self._quoted}(?!{self._inner})"
        sound = re.match(f"(?:[^{self.quote}]*+(?:{cell}))*+[^{self.quote}]*+", text)
        return sound.end() if sound and sound.end() < len(text) else None

    def split(self, text: str, width: int = 1) -> Iterator[tuple[np.ndarray, list[Cells]]]:
        """Yield the rows of each width in `unpadded` text, as their positions and their columns.

        It is quickest where most rows have the ``width`` given. Empty cells are null.
        """
        others: dict[int, dict[int, str]] = defaultdict(dict)

        def set_aside(row: Any) -> str:
            others[row.actual_columns][row.number - 1] = row.text
            return "skip"

        columns = self._parse(text, width, set_aside)
        COLUMNS.check(max(others, default=0))
        taken = [position for rows in others.values() for position in rows]
        yield np.delete(np.arange(len(columns[0]) + len(taken)), taken), columns
        for size, rows in others.items():
            yield np.array(list(rows)), self._parse("\n".join(rows.values()) + "\n", size)

    def _parse(self, text: str, width: int, set_aside: Any = None) -> list[Cells]:
        delimiter = self.delimiter if self.delimiter.isascii() else ONE_COLUMN  # Arrow takes a byte
        encoded = text.replace(self.delimiter, delimiter).encode()
        names = [str(position) for position in range(width)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(encoded),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(encoded) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=self.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        columns = [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for column in table.columns
        ]
        if delimiter != self.delimiter:
            return [pc.replace_substring(cells, delimiter, self.delimiter) for cells in columns]
        return columns

    def rows(self, text: str) -> list[Row]:
        """Return a short text's rows, to judge by. Their faults are reported when they are read."""
        rows: dict[int, Row] = {}
        for positions, columns in self.split(self.unpadded(text.removesuffix("\n") + "\n")):
            cells = pa.concat_arrays(columns).fill_null("").to_pylist()
            rows |= {row: cells[at :: len(positions)] for at, row in enumerate(positions.tolist())}
        return [rows[position] for position in range(len(rows))]


def detect_dialect(text: str, quote: str | None, expected: Sequence[str]) -> Dialect:
    """Return the dialect under which fewest rows are at odds with a believable header."""
    scores = {
        dialect: score
        for delimiter in _DELIMITERS
        if delimiter in text
        and (score := _score(dialect := Dialect(delimiter, quote), text, expected))
    }
    # Spaces are found within cells of every kind of file, so they come last whatever their score.
    return max(
        scores,
        key=lambda dialect: (dialect.delimiter != " ", scores[dialect]),
        default=Dialect(ONE_COLUMN, quote),
    )


def _score(dialect: Dialect, text: str, expected: Sequence[str]) -> tuple[int, int] | None:
    """Return a rank by expected names, then by fewest irregular rows; None if it does not fit."""
    rows = tidied(dialect.rows(text))
    filled = [row for row in rows if any(row)]
    if not filled:
        return None
    width = max(multimode(map(len, filled)))
    index = likely_header(rows, expected)
    header, titled = rows[index], any(map(any, rows[:index]))
    if len(header) == 1 or (width == 1 and (titled or number_columns(rows[index + 1 :]))):
        return None  # one column, perhaps with the delimiter in its name
    if (
        titled
        and (
            looks_like_data(rows, index, expected)  # one column of "1,5" under its name
            or any(len(row) == 1 and row[0] in expected for row in rows[:index])
        )
    ):
        return None
    named = len(set(expected) & set(header))
    if dialect.delimiter == " " and not named:
        body = [row for row in rows[index + 1 :] if any(row)]
        even = all(len(row) == len(header) for row in body) and not titled
        whole_line = " ".join(header) in expected
        if width == 1 or whole_line or not (number_columns(body) or (even and width > 2)):
            return None
    uneven = sum(len(row) < length(header) or length(row) > len(header) for row in filled)
    # Under a wrong delimiter, quotes that should enclose cells are left within them.
    quoted = sum(dialect.quote in "".join(row) for row in filled) if dialect.quote else 0
    return named, -(uneven + quoted)
