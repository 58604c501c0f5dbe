"""Blocks of raw cells from a sheet of a workbook. Formulas give their stored values."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from bayestwin.errors import InputError, Option, listing, quote, unknown
from bayestwin.tables.files.cells import Block, Notes, Row, tidied, tidy
from bayestwin.tables.files.header import SAMPLE_ROWS, find_header
from bayestwin.tables.files.numbers import Context
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.rows import data_rows, note_titles

_LARGEST_SPARSE_AREA = 1_000_000
_FILLED_CELL = rb'<c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)><[vif]'


class WorkbookSheet:
    """One sheet, held in memory. Its cells become text, and are then judged as a CSV's are."""

    def __init__(self, path: Path, options: ReadOptions, expected: Sequence[str]) -> None:
        self._options = options
        try:
            # Given a stream, calamine goes by the content and not by the suffix.
            with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
                sheet = _choose_sheet(book, path, options.sheet, expected)
                self._sheet = sheet.name if len(book.sheet_names) > 1 else None
        except CalamineError as error:
            raise InputError(
                f"this is not a workbook that can be read ({error}); save it again as xlsx or CSV, "
                "without a password"
            ) from error
        margin = sheet.start[1] if sheet.start else 0
        values = sheet.to_python(skip_empty_area=False) if sheet.start else []
        self._decimal = options.decimal or "."
        self._values = [row[margin:] for row in values] if margin else values
        first = self._values[: (options.header or 0) + SAMPLE_ROWS]
        sample = tidied([[_as_text(cell, self._decimal) for cell in row] for row in first])
        self._header_row = find_header(sample, expected, options.header)
        self._titles = sample[: max(self._header_row - 1, 0)]
        self.header: Row = (
            sample[self._header_row - 1] if self._header_row else [""] * len(first[0])
        )
        body = first[self._header_row :]
        self.context = Context(
            sample=[[tidy(c) for c in row if isinstance(c, str)] for row in body]
        )
        self._merged = False
        for (top, left), (bottom, _) in _merged_ranges(sheet):
            if self._header_row <= top < len(values) and 0 <= left - margin < len(self.header):
                self._merged = True
                for row in self._values[top + 1 : bottom + 1]:
                    row[left - margin] = self._values[top][left - margin]

    def blocks(self, positions: Sequence[int], notes: Notes) -> Iterator[Block]:
        """Yield the data rows of the columns at these positions."""
        if self._sheet is not None:
            notes.add(f"The table is the sheet {self._sheet!r}")
        note_titles(self._titles, notes)
        if self._merged:
            notes.add("A merged cell's value was given to each of its rows, in its first column")
        body, width = self._values[self._header_row :], len(self.header)
        kept = [at for at, row in enumerate(body) if width == 1 or row.count("") < width]
        notes.count("Empty rows were left out", len(body) - len(kept), "row")
        columns = [
            pa.array([_as_text(cell, self._decimal) or None for cell in cells], pa.string())
            for cells in zip(*(body[at] for at in kept), strict=True)
        ]
        blocks = [Block(columns, np.array(kept) + self._header_row + 1, 1.0)] if kept else []
        return data_rows(blocks, self.header, positions, self._options, notes)


def _load(book: CalamineWorkbook, path: Path, name: str) -> CalamineSheet:
    """Return a sheet, unless a stray cell makes it vast: calamine would hold every empty cell."""
    unlike_xlsx = (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError, zlib.error)
    with suppress(*unlike_xlsx), zipfile.ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        keys = next(sheet.attrib.values() for sheet in sheets if sheet.get("name") == name)
        parts = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        part = next(each.attrib["Target"] for each in parts if each.get("Id") in keys)
        entry = archive.getinfo(part[1:] if part.startswith("/") else f"xl/{part}")
        most = max(_LARGEST_SPARSE_AREA, entry.file_size)  # a cell that is there takes some bytes
        with archive.open(entry) as stream:
            start = stream.read(4096)
            # The declared corner is quick to find, but counts cells that only have a format.
            corner = re.findall(rb'<dimension ref="\w+:([A-Z]+)([0-9]+)"', start)
            if not corner or _stray_cell(corner, most):
                cells = re.findall(_FILLED_CELL, start + stream.read())
                if cells and (far := _stray_cell(cells, most)):
                    raise InputError(
                        f"the sheet {quote(name)} is nearly empty, but reaches as far as cell "
                        f"{far}; clear the stray cells"
                    )
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # an OpenDocument sheet
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merged_ranges(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Return the corners of each merged cell. calamine finds none in an OpenDocument sheet."""
    with suppress(MergedCellsNotSupported):
        return sheet.merged_cell_ranges or []
    return []


def _stray_cell(cells: Sequence[tuple[bytes, bytes]], most: int) -> str | None:
    """Name the furthest of some cells, given row by row, if they span more than ``most`` cells."""
    right = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
    width = reduce(lambda total, letter: 26 * total + letter - ord("A") + 1, right[0], 0)
    height = int(cells[-1][1])
    if width * height <= most:
        return None
    return b"".join(right if width > height else cells[-1]).decode()


def _choose_sheet(
    book: CalamineWorkbook, path: Path, name: str | None, expected: Sequence[str]
) -> CalamineSheet:
    """Return the named sheet, or the only one with content, or the only one with those names."""
    if name is not None:
        if name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        return _load(book, path, name)
    shown = (each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
    filled = [sheet for each in shown if (sheet := _load(book, path, each.name)).start]
    if len(filled) <= 1:
        return filled[0] if filled else _load(book, path, book.sheet_names[0])
    fitting = [
        sheet
        for sheet in filled
        if any(
            set(expected) <= {tidy(_as_text(cell, ".")) for cell in row}
            for row in sheet.to_python(nrows=SAMPLE_ROWS)
        )
    ]
    if len(fitting) == 1:
        return fitting[0]
    names = [sheet.name for sheet in fitting or filled]
    raise InputError(
        f"the sheets {listing(names)} could each be meant; choose one, as in ",
        Option("sheet", names[0]),
    )


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()  # as the sheet shows it, and as it exports it to CSV
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)
