"""The containers of other libraries, as the pandas objects that those libraries would give."""

from typing import Any

import numpy as np
import pandas as pd

from bayestwin.errors import InputError, warn


def library_of(values: Any) -> str:
    """Return the name of the package that a container comes from, without importing any."""
    return type(values).__module__.partition(".")[0]


def as_pandas(values: Any) -> Any:
    """Turn a labelled container into a frame, a series or a dict of columns. Pass on any other."""
    if isinstance(values, np.ndarray) and values.dtype.names:
        return {name: values[name] for name in values.dtype.names}
    if isinstance(values, np.ndarray | list | tuple | dict | pd.DataFrame | pd.Series):
        return values
    if library_of(values) == "xarray":
        return values.to_pandas() if 1 <= len(values.dims) <= 2 else values
    if library_of(values) == "pyarrow" and hasattr(values, "column_names"):
        index = index_columns(values.schema)
        kept = [at for at, name in enumerate(values.column_names) if name not in index]
        frame = pd.DataFrame(
            {at: _from_arrow(values.column(at)) for at in kept}, range(len(values)), copy=False
        )
        return frame.set_axis([values.column_names[at] for at in kept], axis=1)
    if library_of(values) == "pyarrow" and hasattr(values, "null_count"):
        return _from_arrow(values)
    return _from_narwhals(values)


def index_columns(schema: Any) -> list[str]:
    """Return the columns of an Arrow schema in which pandas or Dask stored a frame's index."""
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in stored if isinstance(name, str)]


def as_series(values: Any) -> pd.Series:
    """Return a column as a series, in a dtype for which pandas has all its methods."""
    series = values if isinstance(values, pd.Series) else pd.Series(as_pandas(values), copy=False)
    if isinstance(series.dtype, pd.ArrowDtype):
        return _from_arrow(series.array.__arrow_array__()).set_axis(series.index)
    return series


def _from_arrow(column: Any) -> pd.Series:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        column = column.cast(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    if pa.types.is_dictionary(kind) and not kind.ordered:  # its levels are in order of appearance
        column = column.cast(column.type.value_type)
    series = column.to_pandas()
    if pa.types.is_integer(kind) and _rounded(series):
        return pd.Series(column.to_pylist(), dtype=object)
    return series


def _rounded(integers: pd.Series) -> bool:
    """Return whether holes turned integers into floats that are too large to hold them."""
    return integers.dtype == float and bool(integers.abs().max() >= 2**53)


def _from_narwhals(values: Any) -> Any:
    import narwhals.stable.v2 as nw

    def convert(series: Any) -> pd.Series:
        if series.dtype == nw.Categorical:  # unlike an Enum's, these levels are not declared
            series = series.cast(nw.String)
        if series.dtype in (nw.Int128, nw.UInt128):  # which neither NumPy nor Arrow has
            return pd.Series(series.to_list(), name=series.name or None)
        if series.dtype.is_integer() or series.dtype.is_float():
            numbers = pd.Series(series.to_numpy(), name=series.name or None, copy=False)
            if series.dtype.is_integer() and _rounded(numbers):
                return pd.Series(series.to_list(), name=numbers.name, dtype=object)
            return numbers
        return series.to_pandas()

    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError("a lazy frame has no rows yet; call collect() on it")
    if isinstance(wrapped, nw.DataFrame):
        columns = {series.name: convert(series) for series in wrapped.iter_columns()}
        return columns or pd.DataFrame(index=range(len(wrapped)))
    return convert(wrapped) if isinstance(wrapped, nw.Series) else values


def as_array(values: Any, what: str) -> np.ndarray:
    """Convert to an array, keeping numbers as numbers where they stand beside text."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"the rows of {what} differ in length") from error
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {what} must hold real numbers")
    return np.asarray(values, dtype=object) if array.dtype.kind in "UST" else array


def index_of(values: Any) -> pd.Index | None:
    """Return the labels of a container's rows, if it has any."""
    if library_of(values) == "xarray" and values.dims:
        return values.indexes.get(next(iter(values.dims)))
    if library_of(values) == "pyarrow" and hasattr(values, "column_names"):
        stored = [name for name in index_columns(values.schema) if name in values.column_names]
        if (values.schema.pandas_metadata or {}).get("index_columns"):  # a range has no column
            return values.select(stored).to_pandas().index
    index = getattr(values, "index", None)
    return index if isinstance(index, pd.Index) else None


def check_pairing(X: Any, **columns: Any) -> None:
    """Warn where the indexes of X and of the columns beside it show their rows to be mispaired."""
    first, name = index_of(X), "X"
    for other, values in columns.items():
        if first is None:
            first, name = index_of(values), other
        elif is_reordered(first, index_of(values)):
            warn(
                f"The indexes of {name} and {other} hold the same labels in different orders, and "
                "rows are paired by position. To pair them by label, reindex one by the other; if "
                "the positions are right, give one as an array."
            )


def is_reordered(first: pd.Index | None, second: pd.Index | None) -> bool:
    """Return whether two indexes hold the same labels in different orders."""
    if first is None or second is None or first.equals(second):
        return False
    alike = len(first) == len(second) and first.nlevels == second.nlevels
    return alike and bool(first.isin(second).all() and second.isin(first).all())
