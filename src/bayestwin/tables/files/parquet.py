"""Blocks of cells from a Parquet file, whose declared types are believed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayestwin.errors import InputError, quote
from bayestwin.tables.containers import index_columns
from bayestwin.tables.files.cells import Block, Cells, Notes, nulled, tidy
from bayestwin.tables.files.numbers import Context
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.rows import without_skipped

BLOCK_CELLS = 1 << 20
_UNNAMED = ("__index_level_", "__null_dask_index__")  # how an index without a name is stored


class ParquetFile:
    """A Parquet file, read a few pages at a time however large its row groups are."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        with self._open() as file:
            self._names, index = file.schema_arrow.names, index_columns(file.schema_arrow)
        self.header = ["" if name.startswith(_UNNAMED) else tidy(name) for name in self._names]
        self.context = Context(typed=True, index=[*map(tidy, index)])

    def blocks(self, positions: Sequence[int], notes: Notes) -> Iterator[Block]:
        """Yield the columns at these positions as int64, float64 or text. Rows count from 1."""
        names = [self._names[at] for at in positions]
        # Columns are fetched by name, and a name may stand for several.
        places = defaultdict(list)
        for at, name in enumerate(self._names):
            places[name].append(at)
        repeats = [places[self._names[at]].index(at) for at in positions]
        size = max(min(BLOCK_CELLS // len(names), 1 << 17), 1)
        with self._open() as file:
            done, total = 0, file.metadata.num_rows
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                find = batch.schema.get_all_field_indices
                columns = [
                    _plain(batch.column(find(name)[repeat]), name)
                    for name, repeat in zip(names, repeats, strict=True)
                ]
                rows = np.arange(done + 1, done + 1 + len(batch))
                done += len(batch)
                block = without_skipped(Block(columns, rows, done / total), self._options, notes)
                if len(block.rows):
                    yield block

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with (
                pa.OSFile(str(self._path)) as stream,
                pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False) as file,
            ):
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"this Parquet file is damaged or cut short ({error}); write it again"
            ) from error


def _plain(cells: Cells, name: str) -> Cells:
    if pa.types.is_dictionary(cells.type):
        if cells.type.ordered and cells.type.value_type in (pa.string(), pa.large_string()):
            return cells.cast(pa.dictionary(pa.int32(), pa.string(), ordered=True))
        cells = cells.dictionary_decode()
    kind = cells.type
    try:
        if pa.types.is_decimal(kind):  # by way of text, which rounds correctly
            return cells.cast(pa.string()).cast(pa.float64())
        if pa.types.is_floating(kind) or pa.types.is_null(kind):
            cells = cells.cast(pa.float64())
            return nulled(cells, pc.is_nan(cells))
        if pa.types.is_boolean(kind):
            return pc.if_else(cells, "True", "False")
        return cells.cast(pa.int64() if pa.types.is_integer(kind) else pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"column {quote(name)} holds {kind} values that fit neither int64, float64 nor text; "
            "convert it, or choose the other columns"
        ) from None
