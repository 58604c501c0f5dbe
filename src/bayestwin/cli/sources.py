"""``DATA``, which is a file or an example, as chunks of rows that fit in memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from bayestwin.errors import InputError, Message, Model, Option, Part, Row, listing, unknown
from bayestwin.tables.examples import load_example
from bayestwin.tables.files import ReadOptions, TableFile, joined, open_table
from bayestwin.tables.labels import plain
from bayestwin.tables.readings import Readings

EXAMPLE = "example:"
CHUNK_BYTES = 8_000_000


class Example:
    """An example table, with the face of a `TableFile`."""

    progress = 1.0

    def __init__(self, name: str, columns: Sequence[str] | None, read: Mapping[str, Any]) -> None:
        frame, self.target = load_example(name)
        self.notes = [f"The data are the example {name!r}: {frame.attrs['credit']}."]
        if others := [key for key in read if key != "types"]:
            raise InputError(f"an example is no file, so {listing(others)} cannot apply to it")
        types = ReadOptions.of(read).types
        for column in (*(columns or ()), *types):
            if column not in frame:
                raise unknown("column", column, frame)
        for column, kind in types.items():
            if kind == "date":
                raise InputError(f"column {column!r} of this example holds no dates")
            if kind == "label":
                continue  # its types are declared, as a Parquet file's are
            if kind != "number":
                frame[column] = frame[column].map(lambda cell: str(plain(cell)), "ignore")
            elif frame[column].dtype == "str":
                raise InputError(f"column {column!r} of this example holds text, not numbers")
        self.columns = tuple(dict.fromkeys(columns or frame))
        self._frame = frame[list(self.columns)]

    def batches(self) -> Iterator[pd.DataFrame]:
        """Yield all the rows at once."""
        yield self._frame


type Source = Example | TableFile


def open_source(
    data: str,
    read: Mapping[str, Any],
    *,
    columns: Sequence[str] | None = None,
    expected: Sequence[str] = (),
    like: Readings | None = None,
) -> Source:
    """Open ``DATA``. The arguments are those of `open_table`."""
    if data.startswith(EXAMPLE):
        return Example(data.removeprefix(EXAMPLE), columns, read)
    return open_table(data, columns=columns, expected=expected, like=like, **read)


def chunks(source: Source) -> Iterator[pd.DataFrame]:
    """Join a source's batches, so that a file of ordinary size comes in one piece."""
    waiting, size = [], 0
    for batch in source.batches():
        waiting.append(batch)
        size += batch.memory_usage().sum()
        if size >= CHUNK_BYTES:
            yield joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield joined(waiting)


@contextmanager
def locating(chunk: pd.DataFrame, *, whole: bool = False) -> Iterator[None]:
    """Make an estimator's message count the file's data rows from 1, not a chunk's from 0.

    Unless the chunk is the ``whole`` of what is fitted, the message also says which rows it holds.
    """
    try:
        yield
    except InputError as error:

        def in_the_file(part: Option | Row | Model) -> Part:
            if isinstance(part, Row):
                return f"in data row {chunk.index[part.position] + 1:,}"
            return part

        message = Message(error).worded(in_the_file)
        if error.row is not None and chunk.index[0] > 0 and not whole:
            first, last = chunk.index[[0, -1]] + 1
            message = Message(f"among data rows {first:,} to {last:,}, ", message)
        raise InputError(message) from error
