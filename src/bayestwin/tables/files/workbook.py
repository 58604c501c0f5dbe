"""Blocks of raw cells from a sheet of a workbook. Formulas give their stored values."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from bayestwin.errors import InputError, Option, listing, unknown
from bayestwin.tables.files.cells import Block, Notes, Row, tidy
from bayestwin.tables.files.header import SAMPLE_ROWS, find_header
from bayestwin.tables.files.numbers import Context
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.rows import data_rows, note_titles


class WorkbookSheet:
    """One sheet, held in memory. Its cells become text, and are then judged as a CSV's are."""

    def __init__(self, path: Path, options: ReadOptions, expected: Sequence[str]) -> None:
        self._options = options
        try:
            # Given a stream, calamine goes by the content and not by the suffix.
            with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
                sheet = _choose_sheet(book, options.sheet, expected)
                self._sheet = sheet.name if len(book.sheet_names) > 1 else None
        except CalamineError as error:
            raise InputError(
                f"this is not a workbook that can be read ({error}); save it again as xlsx or CSV, "
                "without a password"
            ) from error
        self._merged = [last[0] + 1 for _, last in sheet.merged_cell_ranges or ()]
        margin = sheet.start[1] if sheet.start else 0
        values = sheet.to_python(skip_empty_area=False) if sheet.start else []
        decimal = options.decimal or "."
        self._rows = [[_as_text(cell, decimal) for cell in row[margin:]] for row in values]
        first = self._rows[: (options.header or 0) + SAMPLE_ROWS]
        sample = [[tidy(cell) for cell in row] for row in first]
        self._header_row = find_header(sample, expected, options.header)
        self._titles = sample[: max(self._header_row - 1, 0)]
        self.header: Row = (
            sample[self._header_row - 1] if self._header_row else [""] * len(first[0])
        )
        body = values[self._header_row : len(first)]
        written = [[tidy(cell) for cell in row if isinstance(cell, str)] for row in body]
        self.context = Context(sample=written)

    def blocks(self, positions: Sequence[int], notes: Notes) -> Iterator[Block]:
        """Yield the data rows of the columns at these positions."""
        if self._sheet is not None:
            notes.add(f"The table is the sheet {self._sheet!r}")
        note_titles(self._titles, notes)
        if any(row > self._header_row for row in self._merged):
            notes.add("Of merged cells, the first holds the value and the others are missing")
        body = self._rows[self._header_row :]
        blocks = [Block.of(body, self._header_row + 1, 1.0)] if body else []
        return data_rows(blocks, self.header, positions, self._options, notes)


def _choose_sheet(
    book: CalamineWorkbook, name: str | None, expected: Sequence[str]
) -> CalamineSheet:
    """Return the named sheet, or the only one with content, or the only one with those names."""
    if name is not None:
        if name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        return book.get_sheet_by_name(name)
    shown = (each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
    filled = [sheet for each in shown if (sheet := book.get_sheet_by_name(each.name)).start]
    if len(filled) <= 1:
        return filled[0] if filled else book.get_sheet_by_index(0)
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
