"""Blocks of raw cells from a delimited text file."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayestwin.errors import InputError, Option, listing
from bayestwin.tables.files.cells import Block, Notes, Row, length
from bayestwin.tables.files.dialect import Dialect, detect_dialect
from bayestwin.tables.files.encoding import detect_encoding
from bayestwin.tables.files.header import SAMPLE_ROWS, find_header
from bayestwin.tables.files.numbers import Context
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.rows import data_rows, note_titles

BLOCK_CHARACTERS = 1 << 22
_SAMPLE_CHARACTERS = 1 << 17
_UNDECODED = re.compile("[\udc80-\udcff]")


class DelimitedFile:
    """A text file whose encoding, dialect and header are found from its beginning.

    Arrow parses each block of regular lines. A block that is not regular goes through Python's
    `csv`, which is slower but can mend a row or say what is wrong with it.
    """

    def __init__(self, path: Path, options: ReadOptions, expected: Sequence[str]) -> None:
        self._path, self._options = path, options
        self._encoding = options.encoding or detect_encoding(path, expected)
        lines = self._first_lines()
        quote = None if options.quote == "none" else options.quote
        delimiter = options.delimiter
        if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?\W*', lines[0])):  # Excel's hint
            delimiter, lines[0] = delimiter or declared[1], "\n"
        if delimiter:
            self._dialect = Dialect(delimiter, quote)
        else:
            below = max((options.header or 0) - 1, 0)
            self._dialect = detect_dialect(lines[below:], quote, expected)
        rows = self._dialect.sample(lines)
        self._header_row = find_header(rows, expected, options.header)
        self._titles = rows[: max(self._header_row - 1, 0)]
        body = [row for row in rows[self._header_row :] if any(row)]
        self.header = self._names(rows, body)
        self.context = Context(delimiter=self._dialect.delimiter, sample=body)

    def blocks(self, positions: Sequence[int], notes: Notes) -> Iterator[Block]:
        """Yield the data rows of the columns at these positions."""
        if self._options.encoding is None and not self._encoding.startswith("utf"):
            name = {"cp1252": "Windows-1252", "gb18030": "GBK"}.get(self._encoding, self._encoding)
            notes.add(f"The text was decoded as {name}")
        if self._options.delimiter is None and self._dialect.delimiter == " ":
            notes.add("Columns were split at spaces")
        note_titles(self._titles, notes)
        return data_rows(self._raw_blocks(notes), self.header, positions, self._options, notes)

    def _open(self) -> TextIO:
        # Bytes that do not decode are carried along, so that their row can be named.
        return self._path.open(encoding=self._encoding, errors="surrogateescape")

    def _first_lines(self) -> list[str]:
        least, size = (self._options.header or 0) + 20, 0
        lines: list[str] = []
        with self._open() as stream:
            for line in islice(stream, least + SAMPLE_ROWS):
                lines.append(line if lines else line.removeprefix("\ufeff"))
                size += len(line)
                if size > _SAMPLE_CHARACTERS and len(lines) >= least:
                    break
        return lines

    def _names(self, rows: Sequence[Row], body: Sequence[Row]) -> Row:
        if not self._header_row:
            return [""] * max(map(length, body))
        header = rows[self._header_row - 1]
        self._require_decoded(header, self._header_row)
        header = header[: length(header)]
        if self._dialect.delimiter == " " and header[0] == "#" and body:  # NumPy's savetxt
            return header[1:] if len(body[0]) < len(header) else header
        # R's write.table gives its column of row numbers no cell in the header.
        if self._dialect.delimiter in " \t" and len(body) > 1:
            numbered = all(len(row) == len(header) + 1 and row[0].isdigit() for row in body)
            if numbered and len({row[0] for row in body}) == len(body) and body[0][-1]:
                return ["", *header]
        return header

    def _raw_blocks(self, notes: Notes) -> Iterator[Block]:
        size = self._path.stat().st_size
        # Each column of a block has a fixed cost, so wide tables get longer blocks.
        characters = BLOCK_CHARACTERS * min(1 + len(self.header) // 500, 4)
        with self._open() as stream:
            if stream.read(1) != "\ufeff":
                stream.seek(0)
            for _ in islice(self._dialect.split(stream, strict=False), self._header_row):
                pass
            row = self._header_row + 1
            while text := stream.read(characters) + stream.readline():
                progress = min(stream.buffer.tell() / size, 1.0)
                if columns := self._parse_regular(text):
                    block = Block(columns, np.arange(row, row + len(columns[0])), progress)
                else:
                    block = Block.of(self._parse_irregular(text, stream, row, notes), row, progress)
                row += len(block.rows)
                yield block

    def _parse_regular(self, text: str) -> list[pa.Array] | None:
        if not self._dialect.is_plain(text):
            return None
        width = len(self.header)
        trailing = self._dialect.delimiter + "\n"
        if self._dialect.quote is None or self._dialect.quote not in text:
            first = text[: text.find("\n") + 1]
            if first.endswith(trailing) and first.count(trailing[0]) == width:
                # Only a delimiter too many can go: where there was none, the row comes up short.
                text = text.replace(trailing, "\n")
        names = [str(position) for position in range(width)]
        try:
            encoded = text.encode()
            table = pyarrow.csv.read_csv(
                pa.BufferReader(encoded),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(encoded) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._dialect.delimiter,
                    quote_char=self._dialect.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except (UnicodeEncodeError, pa.ArrowInvalid):
            return None
        return [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for column in table.columns
        ]

    def _parse_irregular(
        self, text: str, rest: Iterator[str], first_row: int, notes: Notes
    ) -> list[Row]:
        """Split row by row, reading on into ``rest`` if the text ends within a quoted cell."""
        lines, rows = io.StringIO(text), list[Row]()
        damaged = bool(_UNDECODED.search(text))
        try:
            for cells in self._dialect.split(chain(lines, rest)):
                row = first_row + len(rows)
                if damaged or lines.tell() == len(text):
                    self._require_decoded(cells, row)
                fits = len(cells) == len(self.header) and not damaged
                rows.append(cells if fits else self._fitted(cells, row, notes))
                if lines.tell() == len(text):
                    break
        except csv.Error:
            raise InputError(
                f"row {first_row + len(rows)} has a quote that does not enclose a whole cell; "
                "correct it, or set ",
                Option("quote", "none"),
                " if quotes are ordinary characters in this file",
            ) from None
        return rows

    def _fitted(self, cells: Row, row: int, notes: Notes) -> Row:
        """Return a row at the header's width, if that loses and invents nothing."""
        width, filled = len(self.header), length(cells)
        if row in self._options.skip_rows or not filled:
            return [""] * width
        if filled > width:
            raise InputError(
                f"row {row} has {filled} cells ({listing(cells, 6)}), but the header names "
                f"{width}; quote cells that hold the delimiter, set ",
                Option("delimiter"),
                " or ",
                Option("header"),
                " if they were misjudged, or leave the row out with ",
                Option("skip_rows", [row]),
            )
        if len(cells) < width:
            if self._options.short_rows == "refuse":
                raise InputError(
                    f"row {row} has only {len(cells)} of {width} cells ({listing(cells, 6)}); set ",
                    Option("short_rows", "pad"),
                    " if its last cells are missing, or leave it out with ",
                    Option("skip_rows", [row]),
                )
            notes.count("Short rows were padded with missing cells", 1, "row")
        return cells[:width] + [""] * (width - len(cells))

    def _require_decoded(self, cells: Row, row: int) -> None:
        for position, cell in enumerate(cells):
            if _UNDECODED.search(cell) and row not in self._options.skip_rows:
                raise InputError(
                    f"row {row}, column {position + 1} is not {self._encoding} text; set ",
                    Option("encoding"),
                    ", or save the whole file as UTF-8",
                )
