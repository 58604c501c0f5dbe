"""Open a file of any supported format, and read it whole or in batches."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from bayestwin.errors import InputError, Option, listing, quote, unknown
from bayestwin.tables.files.cells import Block, Notes, Row, tidy
from bayestwin.tables.files.columns import Column
from bayestwin.tables.files.delimited import DelimitedFile
from bayestwin.tables.files.numbers import Context
from bayestwin.tables.files.options import ReadOptions, as_tuple
from bayestwin.tables.readings import Readings


class Source(Protocol):
    """A file of some format, seen as a header (empty where a column has no name) and blocks."""

    header: Row
    context: Context

    def blocks(self, positions: Sequence[int], notes: Notes) -> Iterator[Block]:
        """Yield the data rows of the columns at these positions, from the start, never none."""


class TableFile:
    """A file that is ready to be read in batches. Build one with `open_table`.

    It holds the file open only while `batches` runs.

    Attributes
    ----------
    columns
        The names of the columns that each batch has.
    progress
        The share of the file that the batches so far cover, from 0 to 1.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        columns: Sequence[str] | None,
        expected: Sequence[str],
        like: Readings | None = None,
    ) -> None:
        self._path, self._options, self._notes = path, options, Notes()
        self._like = {tidy(name): reading for name, reading in (like or {}).items()}
        with _naming(path):
            named = [*expected, *(columns or ()), *options.types]
            self._source = _source(path, options, named)
            header = self._source.header
            place = {name: at for at, name in enumerate(_distinct_names(header))}
            for name in (*(columns or ()), *options.types):
                if name not in place:
                    raise unknown("column", name, place)
            self._unnamed: list[str] = []
            self._index: list[str] = []
            if columns is None:
                if any(header):
                    self._unnamed = [name for name, at in place.items() if not header[at]]
                index = self._source.context.index
                self._index = [name for name in index if name in place and name not in named]
                left_out = {*self._unnamed, *self._index}
                columns = [name for name in place if name not in left_out]
            if not columns:
                raise InputError("there is no column to read; choose at least one")
            self.columns = tuple(dict.fromkeys(columns))
            if damaged := [name for name in self.columns if "\0" in name]:
                raise InputError(
                    f"the name {quote(damaged[0])} holds a NUL character; remove it, or check the "
                    "file's encoding"
                )
            self._positions = [place[name] for name in self.columns]
            if options.repeated_names == "refuse":
                _require_distinct(header, self._positions)
        self.progress = 0.0

    @property
    def notes(self) -> list[str]:
        """Sentences on what was done to the data so far; complete after the last batch."""
        return self._notes.sentences()

    def batches(self) -> Iterator[pd.DataFrame]:
        """Yield the rows from the start, a few megabytes at a time, indexed from 0 throughout.

        A column is numbers in every batch or text in every batch; a cell that contradicts this
        raises `InputError` when it is reached. Integers come as float64 in a batch where one is
        missing, and from the first fraction on.
        """
        self.progress, self._notes = 0.0, Notes()
        self._note_names()
        columns = [
            Column(name, self._options, self._source.context, self._notes, self._like.get(name, {}))
            for name in self.columns
        ]
        done = 0
        with _naming(self._path):
            for block in self._source.blocks(self._positions, self._notes):
                if not done:
                    self._decide_types(columns, block)
                values = {
                    name: column.convert(cells, block.rows)
                    for name, column, cells in zip(
                        self.columns, columns, block.columns, strict=True
                    )
                }
                self.progress = block.progress
                batch = pd.DataFrame(values, index=pd.RangeIndex(done, done + len(block.rows)))
                batch.attrs["readings"] = {
                    name: column.reading
                    for name, column in zip(self.columns, columns, strict=True)
                    if column.reading
                }
                if merged := {
                    name: column.merged
                    for name, column in zip(self.columns, columns, strict=True)
                    if column.merged
                }:
                    batch.attrs["merged"] = merged
                yield batch
                done += len(block.rows)
            if not done:
                raise InputError("there are column names but no rows; check the export")
        self.progress = 1.0

    def _decide_types(self, columns: Sequence[Column], first: Block) -> None:
        """Settle types by the first block, and look ahead for columns that are empty in it."""
        waiting = [at for at, column in enumerate(columns) if not column.decide(first.columns[at])]
        if not waiting:
            return
        for block in self._source.blocks(self._positions, Notes()):
            waiting = [at for at in waiting if not columns[at].decide(block.columns[at])]
            if not waiting:
                return
        for at in waiting:
            self._notes.add(f"Column {quote(self.columns[at])} has no values")

    def _note_names(self) -> None:
        if self._unnamed:
            self._notes.add(f"Columns without a name were left out: {listing(self._unnamed)}")
        if self._index:
            self._notes.add(f"The index that pandas stored was left out: {listing(self._index)}")
        for name, at in zip(self.columns, self._positions, strict=True):
            if self._source.header[at] not in ("", name):
                self._notes.add(f"Column {at + 1} repeats a name and was renamed {quote(name)}")


def open_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    expected: Sequence[str] = (),
    like: Readings | None = None,
    **options: Any,
) -> TableFile:
    """Open a file to read in batches, in bounded memory. The arguments are `read_table`'s.

    The result's ``batches()`` yields frames, ``progress`` is the share of the file that they have
    covered, and ``notes`` says what was done to the data. A column's first batch with values
    decides between numbers and text, and a later cell that contradicts it raises `InputError`.
    """

    def tidied(names: Sequence[str]) -> list[str]:
        return [tidy(str(name)) for name in as_tuple(names)]

    chosen = None if columns is None else tidied(columns)
    return TableFile(Path(path), ReadOptions.of(options), chosen, tidied(expected), like)


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    expected: Sequence[str] = (),
    like: Readings | None = None,
    **options: Any,
) -> pd.DataFrame:
    r"""Read a CSV, TSV, text, Parquet or workbook file, as people really save them.

    Parameters
    ----------
    path
        The file. Its content decides the format, not its suffix.
    columns
        The columns to read, in the order wanted. By default, all that have a name. Faults in the
        other columns do not matter.
    expected
        Names of columns that should be there. They settle an unclear header or sheet.
    like
        A fitted model's ``readings_``, which hold each column's currency or percent sign, its type
        where new cells might not show it, and the ``percent``, ``missing``, ``not_missing`` and
        ``letter_case`` that it was read with. The new columns are read in the same way.
    **options
        Any of the following, which are the fields of `ReadOptions`. Rows count from 1, titles and
        header included; in Parquet, row 1 is data.

        encoding
            A Python codec, for a file that is not Unicode and has too few words to tell which.
        delimiter
            One character, or ``"comma"``, ``"semicolon"``, ``"tab"`` or ``"space"``.
        quote
            ``'"'`` (the default), ``"'"``, or ``"none"`` for a file that leaves a quote open.
        decimal, thousands
            ``"."`` or ``","``, and for thousands also ``" "`` or ``"'"``. One is needed where
            neither its column nor the first rows explain ``1,234``, or ``1.234`` between
            semicolons.
        percent
            Whether ``12%`` is 12 (``"points"``, the default) or 0.12 (``"fraction"``).
        header
            The row of names, or 0 for none. It is needed if the first row looks like data, or two
            look like names.
        sheet
            A sheet's name, needed if several visible sheets have content.
        skip_rows
            The numbers of rows to leave out, such as units or a footnote.
        types
            By column: ``"number"``, ``"text"``, ``"label"`` (integers if every cell is written as
            one, as ``7`` or as ``7.0`` throughout, and otherwise text), ``"verbatim"`` (``NA`` and
            the like stay text) or ``"date"`` (ISO dates become days since 1970). A type is needed
            for a column with words in which half the cells or distinct values are numbers, and for
            a cell such as ``12E345``, which could be a code.
        missing, not_missing
            Further spellings of a missing cell, such as ``["ND", "-999"]``; and usual spellings
            that are real levels here, such as ``NA`` among codes like ``EU``.
        letter_case
            For levels that differ only in case: ``"refuse"`` (the default), ``"keep"``, or
            ``"lower"``, which lowers all text. The first 20,000 levels of a column are compared.
        repeated_names
            For columns that share a name: ``"refuse"`` (the default) or ``"number"``.
        repeated_header, totals
            For a header that recurs, and for summary rows: ``"refuse"`` (the default), ``"skip"``
            or ``"keep"``.
        short_rows
            For rows with too few cells: ``"refuse"`` (the default) or ``"pad"``.

    Returns
    -------
    DataFrame
        Columns of int64, correctly rounded float64 or str, with NaN for missing cells. Integers
        that floats would round are Int64 where one is missing, and an ordered dictionary of text
        in Parquet is categorical. ``attrs["notes"]`` lists what was done to the data, and
        ``attrs["readings"]`` is what a fit remembers of that.

    Raises
    ------
    InputError
        Where the file is faulty or can be read in two ways. The message names the row, the column
        and the option that settles it.

    Notes
    -----
    The encoding is what chardet finds in the first 200 kB: Unicode, or a Windows code page if
    chardet is confident or its choice reads as Windows-1252 does. A warning names a code page
    until ``encoding`` confirms it. Other files are refused.

    The delimiter is a tab, a semicolon, a comma, a bar, runs of spaces, or what Excel's ``sep=``
    line names; or the file has one column. Quotes follow RFC 4180. Titles and comments above the
    header, empty rows, trailing delimiters, padding and any line ends need no option, and a merged
    cell fills its rows. The delimiter and the header are judged from about 200 rows. In a table
    without numbers, only recurring cells tell names from data or from a title as wide as the
    table; if no cell recurs, the first such row is the header.

    Row labels are left out with a note. They are unnamed columns (``column_1``, ...), an index
    that pandas or Dask stored, and a first column beyond the header's width that counts the rows
    or has R's quotes.

    Numbers may have a decimal point or comma, and thousands marked by a comma, a point, a space or
    an apostrophe. One currency or percent sign throughout a column is dropped. Dates, booleans,
    bands (``0``, ``1``, ``2``, ``3+``) and codes stay text. Codes are digits with leading zeros
    (``007``, ``00E100``) or beyond int64.

    Empty cells and spreadsheet errors such as ``#DIV/0!`` are missing. Among numbers, so are
    ``NA``, ``N/A``, ``NaN``, ``null``, ``None``, ``nil``, ``missing``, ``?``, ``.``, ``-`` and the
    like, in any case. Among text, the spellings are exactly ``NA``, ``N/A``, ``n/a``, ``<NA>``,
    ``NaN``, ``nan``, ``NULL``, ``null``, ``\N`` and ``?``. In a file of one column, an empty line
    is a missing cell unless no value follows it. Parquet's declared types are believed, and only
    its nulls and NaN are missing.

    Summary rows are sought in text files and sheets, whichever columns are read. A row is one if:

    - it is labelled total, sum, all, mean, median, sd, se, variance, min, max or count (alone or as
      in "North total", and for totals and means also in other languages), and its numbers are that
      statistic of its group or of all rows. So the rating "Average" and the name "Max" are data;
    - it is labelled subtotal or grand total, and no two such rows are adjacent;
    - it stands at the end of the file, and is the only "Total" or has such a label and follows a
      summary;
    - it is the last row, and each of its numbers is its column's sum over five rows or more (three,
      if it has no label).
    """
    table = open_table(path, columns=columns, expected=expected, like=like, **options)
    frame = joined(list(table.batches()))
    frame.attrs["notes"] = table.notes
    return frame


def joined(batches: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join consecutive batches. The last knows most of how they were read."""
    frame = pd.concat(batches)
    frame.attrs = batches[-1].attrs
    return frame


def _source(path: Path, options: ReadOptions, expected: Sequence[str]) -> Source:
    if not path.is_file():
        if path.exists():
            raise InputError("this is a folder or a pipe; give the path of a file")
        raise InputError("there is no such file; check the path")
    with path.open("rb") as stream:
        start = stream.read(8)
    # The readers of binary formats are imported only for files that need them.
    if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable():
        from bayestwin.tables.files.parquet import ParquetFile

        return ParquetFile(path, options)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from bayestwin.tables.files.workbook import WorkbookSheet

        return WorkbookSheet(path, options, expected)
    if start.startswith((b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise InputError("this file is compressed; unpack it first")
    return DelimitedFile(path, options, expected)


def _distinct_names(header: Row) -> list[str]:
    """Return a distinct name for each column: by position if it has none, numbered if repeated."""
    taken, names = set(header), dict[str, None]()
    for at, cell in enumerate(header):
        name = stem = cell or f"column_{at + 1}"
        count = 1
        while name in names or (name != cell and name in taken):
            count += 1
            name = f"{stem}_{count}"
        names[name] = None
    return list(names)


def _require_distinct(header: Row, positions: Sequence[int]) -> None:
    counts = Counter(header)
    for name in (header[at] for at in positions):
        if name and counts[name] > 1:
            places = [at + 1 for at, cell in enumerate(header) if cell == name]
            raise InputError(
                f"columns {listing(places)} of the header are all named {quote(name)}; rename "
                "them, or set ",
                Option("repeated_names", "number"),
            )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file's name before every message about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: ", error) from error.__cause__
    except UnicodeError as error:
        raise InputError(
            f"{path}: the text does not decode ({error}); set ", Option("encoding")
        ) from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the file") from error
