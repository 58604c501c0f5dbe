"""Write CSV in which text stays text when a spreadsheet opens it."""

from numbers import Real
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayestwin.tables.files.cells import Cells

_FORMULA_START = "^([\t\r]|[\\s\xa0]*[=+@＝＋－＠-])"


def write_csv(frame: pd.DataFrame, stream: TextIO, *, header: bool = True) -> None:
    """Write a frame without its index; pass ``header=False`` for each batch after the first.

    Text is quoted, and gets an apostrophe in front where a spreadsheet would take it for a
    formula. Numbers are written bare, with the digits that restore them exactly. Missing cells
    are empty. Open a file for this with ``newline=""``.
    """
    names = _defused(pa.array([str(name) for name in frame.columns], pa.string())).to_pylist()
    table = pa.table([_cells(values) for _, values in frame.items()], names=names)
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=header))
    stream.write(sink.getvalue().to_pybytes().decode())


def _cells(values: pd.Series) -> Cells:
    if values.dtype.kind in "iuf":
        return pa.array(values, from_pandas=True)
    if values.dtype == "str":
        return _defused(pa.array(values, from_pandas=True))
    values = values.astype(object)
    text = pa.array(values.astype("str"), from_pandas=True)
    numeric = [isinstance(cell, Real) for cell in values]
    return pc.if_else(pa.array(numeric, pa.bool_()), text, _defused(text))


def _defused(text: Cells) -> Cells:
    return pc.replace_substring_regex(text, _FORMULA_START, r"'\1", max_replacements=1)
