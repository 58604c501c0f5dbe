"""Blocks of raw cells from a delimited text file."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import TextIO, cast

import numpy as np
import pyarrow as pa

from bayestwin.errors import InputError, Option, listing, warn
from bayestwin.tables.files.cells import (
    Block,
    Cells,
    Notes,
    Row,
    as_mask,
    length,
    matching,
    tidied,
    trimmed,
)
from bayestwin.tables.files.dialect import Dialect, detect_dialect
from bayestwin.tables.files.encoding import detect_encoding
from bayestwin.tables.files.header import SAMPLE_ROWS, find_header
from bayestwin.tables.files.numbers import Context
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.rows import data_rows, note_titles

BLOCK_CHARACTERS = 1 << 22
_SAMPLE_CHARACTERS = 1 << 17
_LONGEST_CELL = 1 << 17
_UNDECODED = "\ufdd0"  # no text holds this code point, so it can mark the bytes that do not decode
codecs.register_error(
    "bayestwin", lambda error: (_UNDECODED, cast("UnicodeDecodeError", error).end)
)


class DelimitedFile:
    """A text file whose encoding, dialect and header are found from its beginning."""

    def __init__(self, path: Path, options: ReadOptions, expected: Sequence[str]) -> None:
        self._path, self._options = path, options
        self._encoding = options.encoding or detect_encoding(path)
        self._inferred = None
        if options.encoding is None and not self._encoding.startswith("utf"):
            names = {"cp1252": "Windows-1252", "gb18030": "GBK"}
            self._inferred = names.get(self._encoding, self._encoding)
        lines = self._first_lines()
        quote = None if options.quote == "none" else options.quote
        delimiter = options.delimiter
        if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?\W*', lines[0])):  # Excel's hint
            delimiter, lines[0] = delimiter or declared[1], "\n"
        if delimiter:
            self._dialect = Dialect(delimiter, quote)
        else:
            below = max((options.header or 0) - 1, 0)
            self._dialect = detect_dialect("".join(lines[below:]), quote, expected)
        raw = self._dialect.rows("".join(lines))
        rows = tidied(raw)
        self._header_row = find_header(rows, expected, options.header)
        self._header_lines = sum(1 + "".join(row).count("\n") for row in raw[: self._header_row])
        self._titles = rows[: max(self._header_row - 1, 0)]
        body = [row for row in rows[self._header_row :] if any(row)]
        self.header = self._names(rows, body, lines[self._header_lines :])
        self._usual_width = mode(map(len, body or rows))
        self.context = Context(delimiter=self._dialect.delimiter, sample=body)
        if self._inferred:
            warn(
                f"{path} is not Unicode, and was read as {self._inferred}. If its letters come out "
                "wrong, set another ",
                Option("encoding"),
                "; ",
                Option("encoding", self._encoding),
                " confirms this one.",
            )

    def blocks(self, positions: Sequence[int], notes: Notes) -> Iterator[Block]:
        """Yield the data rows of the columns at these positions."""
        if self._inferred:
            notes.add(f"The text was decoded as {self._inferred}")
        if self._options.delimiter is None and self._dialect.delimiter == " ":
            notes.add("Columns were split at spaces")
        note_titles(self._titles, notes)
        return data_rows(self._raw_blocks(notes), self.header, positions, self._options, notes)

    def _open(self) -> TextIO:
        return self._path.open(encoding=self._encoding, errors="bayestwin")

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

    def _names(self, rows: Sequence[Row], body: Sequence[Row], lines: Sequence[str]) -> Row:
        if not self._header_row:
            return [""] * max(map(length, body))
        header = rows[self._header_row - 1]
        for position, name in enumerate(header):
            if _UNDECODED in name:
                raise self._undecoded(self._header_row, position)
        header = header[: length(header)]
        if self._dialect.delimiter == " " and header[0] == "#" and body:  # NumPy's savetxt
            return header[1:] if len(body[0]) < len(header) else header
        wider = len(body) > 1 and body[0][-1] and all(len(row) == len(header) + 1 for row in body)
        if wider and _are_row_labels([row[0] for row in body], header, lines[0]):
            return ["", *header]
        return header

    def _raw_blocks(self, notes: Notes) -> Iterator[Block]:
        size, row = self._path.stat().st_size, self._header_row + 1
        # Each column of a block has a fixed cost, so wide tables get longer blocks.
        characters = BLOCK_CHARACTERS * min(1 + len(self.header) // 500, 4)
        with self._open() as stream:
            if stream.read(1) != "\ufeff":
                stream.seek(0)
            for _ in range(self._header_lines):
                stream.readline()
            while text := stream.read(characters) + stream.readline():
                text = self._whole_rows(text, stream, row)
                columns = self._columns(text, row, notes)
                rows = row + np.arange(len(columns[0]))
                row += len(rows)
                for at, cells in enumerate(columns if _UNDECODED in text else ()):
                    if (found := self._unskipped(matching(cells, _UNDECODED), rows)).any():
                        raise self._undecoded(rows[found.argmax()], at)
                yield Block(columns, rows, min(stream.buffer.tell() / size, 1.0))

    def _whole_rows(self, text: str, rest: TextIO, first_row: int) -> str:
        """Return the text unpadded, reading on if it ends within a quoted cell."""
        while (at := self._dialect.stray_quote(whole := self._dialect.unpadded(text))) is not None:
            more = ""
            while len(whole) - at + len(more) < _LONGEST_CELL and (line := rest.readline()):
                more += line
                if whole[at] in line.replace(2 * whole[at], ""):
                    break
            if not more:
                row = first_row - 1 + len(self._dialect.rows(whole[:at] + "x"))
                raise InputError(
                    f"row {row} has a quote that does not enclose a whole cell; correct it, or "
                    "set ",
                    Option("quote", "none"),
                    " if quotes are ordinary characters in this file",
                )
            text += more
        return whole

    def _columns(self, text: str, first_row: int, notes: Notes) -> list[Cells]:
        """Return the text's columns at the header's width, if that loses and invents nothing."""
        width = len(self.header)
        groups = list(self._dialect.split(text, self._usual_width))
        faults = []
        for positions, columns in groups:
            if len(columns) == width:
                continue
            rows, filled = positions + first_row, np.zeros(len(positions), dtype=bool)
            for cells in columns[width:] or columns:
                filled |= as_mask(trimmed(cells).is_valid())
            unfit = self._unskipped(filled, rows)
            if len(columns) < width and self._options.short_rows == "pad":
                notes.count("Short rows were padded with missing cells", unfit.sum(), "row")
            elif unfit.any():
                at = int(unfit.argmax())
                faults.append((int(rows[at]), [cells[at].as_py() or "" for cells in columns]))
            columns += [pa.nulls(len(rows), pa.string())] * (width - len(columns))
        if faults:
            raise _misfit(*min(faults), width)
        if len(groups) == 1:
            return groups[0][1][:width]
        order = pa.array(np.argsort(np.concatenate([positions for positions, _ in groups])))
        return [
            pa.concat_arrays([each[at] for _, each in groups]).take(order) for at in range(width)
        ]

    def _unskipped(self, found: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return found & ~np.isin(rows, self._options.skip_rows)

    def _undecoded(self, row: int, position: int) -> InputError:
        return InputError(
            f"row {row}, column {position + 1} is not {self._encoding} text; set ",
            Option("encoding"),
            ", or save the whole file as UTF-8. If it is not a table, give CSV, TSV, text, Parquet "
            "or a workbook",
        )


def _are_row_labels(cells: Sequence[str], header: Row, line: str) -> bool:
    """Whether a column without a name is quoted as R quotes row names, or counts the rows."""
    if line.startswith('"') and not re.search(r'."[0-9.]+"', line):
        return len(set(cells)) == len(cells)
    counting = any(cells == [str(start + at) for at in range(len(cells))] for start in (0, 1))
    return counting and not re.search(r"[\s,;|]", "".join(header))  # which may join two names


def _misfit(row: int, cells: Row, width: int) -> InputError:
    if len(cells) > width:
        return InputError(
            f"row {row} has {length(cells)} cells ({listing(cells, 6)}), but the header names "
            f"{width}; quote cells that hold the delimiter, set ",
            Option("delimiter"),
            " or ",
            Option("header"),
            " if they were misjudged, or leave the row out with ",
            Option("skip_rows", [row]),
        )
    return InputError(
        f"row {row} has only {len(cells)} of {width} cells ({listing(cells, 6)}); set ",
        Option("short_rows", "pad"),
        " if its last cells are missing, or leave it out with ",
        Option("skip_rows", [row]),
    )
