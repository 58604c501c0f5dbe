"""Arrays, sparse matrices and frames of any library, seen as named and typed columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.errors import InputError, Message, Option, Row, listing, quote, unknown
from bayestwin.tables.labels import Labels
from bayestwin.tables.partitions import is_partitioned

type Kind = Literal["number", "boolean", "text", "category", "empty"]

FILL_OR_REMOVE = "fill them or drop those rows"
FILL_OR_DROP = Message("fill them, or pass ", Option("missing", "drop"), " to leave those rows out")


class CellTypeError(InputError, TypeError):
    """A cell is neither a number nor a label."""


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The columns that a model was fitted on. Without names of their own they are x0, x1, ..."""

    names: tuple[str, ...]
    named: bool

    def order_in(self, other: "Schema", model: str) -> list[int]:
        """Return where each column lies in another table: by name if both have names."""
        if not (self.named and other.named):
            if len(other.names) != len(self.names):
                raise InputError(
                    f"X has {len(other.names)} features, but {model} is expecting "
                    f"{len(self.names)} features as input"
                )
            return list(range(len(self.names)))
        place = {name: index for index, name in enumerate(other.names)}
        if missing := [name for name in self.names if name not in place]:
            raise InputError(
                f"the table lacks {listing(missing)}, which {model} was fitted on; "
                f"it has {listing(other.names)}"
            )
        if len(place) > len(self.names):
            extra = [name for name in other.names if name not in set(self.names)]
            raise InputError(f"{model} was not fitted on {listing(extra)}; drop these columns")
        return [place[name] for name in self.names]

    def locate(self, keys: Iterable[Any]) -> list[list[int]]:
        """Return the positions for each key: a column's name or number, or a tuple of those."""
        place = {name: index for index, name in enumerate(self.names)}
        taken: set[int] = set()

        def position(column: Any) -> int:
            if str(column) in place:
                found = place[str(column)]
            elif isinstance(column, int | np.integer) and 0 <= column < len(place):
                found = int(column)
            else:
                raise unknown("column", column, self.names)
            if found in taken:
                raise InputError(f"column {quote(self.names[found])} is named twice; name it once")
            taken.add(found)
            return found

        return [[*map(position, key if isinstance(key, tuple | range) else [key])] for key in keys]


@dataclass(frozen=True, eq=False)
class Table:
    """Rows to learn from or to predict for. Build one with `as_table`.

    Numbers are not copied. Methods take columns by position.

    Attributes
    ----------
    matrix
        The whole table, where it came as one numeric array or a sparse matrix (then CSR).
    series
        Otherwise, a pandas series for each column.
    flat
        Whether it came as a single one-dimensional column.
    """

    schema: Schema
    n_rows: int
    matrix: Any = None
    series: tuple[Any, ...] = ()
    flat: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns."""
        return self.schema.names

    @property
    def sparse(self) -> bool:
        """Whether `matrix` is sparse."""
        return bool(issparse(self.matrix))

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        """What each column holds. A column of objects that are all missing is ``"empty"``."""
        if self.matrix is not None:
            return ("boolean" if self.matrix.dtype == bool else "number",) * len(self.names)
        return tuple(map(_kind, self.series, self.names))

    def aligned(self, schema: Schema, model: str) -> "Table":
        """Return the table with the columns of ``schema``, which ``model`` was fitted on."""
        if schema == self.schema:
            return self
        order = schema.order_in(self.schema, model)
        series = tuple(self.series[index] for index in order) if self.series else ()
        return Table(schema, self.n_rows, self.matrix, series, self.flat)

    def take(self, rows: Integers | slice) -> "Table":
        """Return the rows at some positions."""
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        matrix = None if self.matrix is None else self.matrix[rows]
        series = tuple(values.iloc[rows].reset_index(drop=True) for values in self.series)
        return Table(self.schema, n_rows, matrix, series, self.flat)

    def numbers(self, column: int) -> np.ndarray:
        """Return a dense column in its own numeric dtype, with NaN for missing cells."""
        if self.matrix is not None:
            return self.matrix[:, column]
        values = self.series[column]
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            return values.to_numpy()
        if self.kinds[column] in ("text", "category"):
            present = values.dropna()
            if words := [cell for cell in present.unique() if isinstance(cell, str)]:
                raise InputError(
                    f"column {quote(self.names[column])} must hold numbers, but has the text "
                    f"{listing(words, 3)}; convert or drop the column"
                )
        return values.astype(object if self.kinds[column] == "category" else values.dtype).to_numpy(
            dtype=float, na_value=np.nan
        )

    def parts(self, columns: Sequence[int] | None = None) -> list[np.ndarray]:
        """Return numeric columns (by default all) as few arrays as can stand side by side."""
        every = range(len(self.names))
        if self.matrix is not None and (columns is None or list(columns) == list(every)):
            return [self.matrix]
        return [self.numbers(column) for column in (every if columns is None else columns)]

    def labels(self, column: int) -> Labels:
        """Return a column of any kind as labels."""
        if self.sparse:
            return Labels.of(self.matrix[:, [column]].toarray()[:, 0])
        if self.matrix is None and self.kinds[column] in ("text", "category", "boolean"):
            return Labels.of(self.series[column])
        return Labels.of(self.numbers(column))

    def require_finite(
        self,
        columns: Sequence[int] | None = None,
        *,
        missing: str | None = None,
        weights: Floats | None = None,
    ) -> None:
        """Refuse infinite cells, and missing ones too if ``missing`` gives the remedy for them.

        Rows of weight zero are exempt. This reads every cell: where speed counts, call it only
        after a result is not finite.
        """
        for column in range(len(self.names)) if columns is None else columns:
            values = self.numbers(column)
            require_finite(
                values, f"column {quote(self.names[column])}", missing=missing, weights=weights
            )


def require_finite(
    values: np.ndarray, what: str, *, missing: str | None, weights: Floats | None = None
) -> None:
    """Refuse infinite values, and NaN too if ``missing`` gives the remedy, in rows that count."""
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return
    if weights is not None:
        values = np.where(weights > 0, values, 0)
    faults = [(np.isinf(values), "infinite (inf)", "correct the values or drop those rows")]
    if missing is not None:
        faults.append((np.isnan(values), "missing (NaN)", missing))
    for found, fault, remedy in faults:
        refuse_cells(found, what, fault, remedy)


def refuse_cells(found: Mask, what: str, fault: str, remedy: str) -> None:
    """Raise `InputError` if any cell is ``found``, saying how many are and where the first is."""
    if count := int(found.sum()):
        cells = f"{count} {fault} cell{'s' if count > 1 else ''}"
        raise InputError(f"{what} has {cells}, the first ", Row(int(found.argmax())), "; ", remedy)


def _kind(values: Any, name: str) -> Kind:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    if values.dtype.kind == "b":
        return "boolean"
    if values.dtype.kind in "iuf":
        return "number"
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {quote(name)} must hold real numbers")
    if values.dtype.kind in "mM":
        raise InputError(
            f"column {quote(name)} holds dates or times; turn them into numbers, such as days "
            "since the first, or into a few labels, such as the month, or drop the column"
        )
    if pd.api.types.infer_dtype(values, skipna=True) == "string":
        return "text"
    cells = values.dropna().tolist()
    types = {type(cell) for cell in cells}
    if not types:
        return "empty"
    for kind, allowed in (("boolean", bool | np.bool_), ("number", Real | Decimal), ("text", str)):
        if all(issubclass(each, allowed) for each in types):
            return kind  # type: ignore[return-value]
    if odd := [cell for cell in cells if not isinstance(cell, str | Real | Decimal | np.bool_)]:
        raise CellTypeError(
            f"column {quote(name)} holds {quote(odd[0])}; each cell of the argument must be a "
            "string or a number"
        )
    raise InputError(
        f"column {quote(name)} mixes numbers with the text "
        f"{listing(dict.fromkeys(cell for cell in cells if isinstance(cell, str)), 3)}; mark "
        "missing cells with NaN, or make the whole column text"
    )


def from_narwhals(values: Any) -> Any:
    """Turn a Polars or Arrow column into a pandas series, or a frame into a dict of them."""
    import narwhals.stable.v2 as nw

    def convert(series: Any) -> Any:
        if series.dtype == nw.Categorical:  # unlike an Enum's, these levels are not declared
            series = series.cast(nw.String)
        if series.dtype.is_integer() or series.dtype.is_float():
            return pd.Series(series.to_numpy(), name=series.name or None, copy=False)
        return series.to_pandas()

    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError("a lazy frame has no rows yet; call collect() on it")
    if isinstance(wrapped, nw.DataFrame):
        return {series.name: convert(series) for series in wrapped.iter_columns()}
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


@lru_cache(maxsize=8)
def _unnamed(n_columns: int) -> Schema:
    return Schema(names=tuple(f"x{index}" for index in range(n_columns)), named=False)


def _from_series(names: Sequence[Any], series: Sequence[Any], *, flat: bool = False) -> Table:
    schema = Schema(names=tuple(map(str, names)), named=True)
    if list(names) in ([None], list(range(len(names)))):
        schema = _unnamed(len(names))
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise InputError(f"more than one column is called {listing(repeated)}; rename them")
    lengths = {len(values) for values in series}
    if len(lengths) > 1:
        raise InputError(f"the columns of X differ in length: {listing(sorted(lengths))}")
    return Table(schema, max(lengths, default=0), series=tuple(series), flat=flat)


def _convert(X: Any) -> Table:
    if is_partitioned(X):
        raise InputError(
            "only fit and prediction by the estimators that can merge take a Dask collection as X; "
            "call compute() on it, or on a sample of it"
        )
    if issparse(X):
        if X.ndim != 2 or X.dtype.kind == "c":
            raise InputError("sparse input must be a two-dimensional matrix of real numbers")
        return Table(_unnamed(X.shape[1]), X.shape[0], csr_array(X))
    if not isinstance(X, np.ndarray | list | tuple | dict | pd.DataFrame | pd.Series):
        X = from_narwhals(X)
    if isinstance(X, pd.Series):
        return _from_series([X.name], [X], flat=True)
    if isinstance(X, pd.DataFrame):
        return _from_series(list(X.columns), [values for _, values in X.items()])
    if isinstance(X, dict):
        return _from_series(list(X), [pd.Series(values, copy=False) for values in X.values()])
    array = as_array(X, "X")
    if array.ndim not in (1, 2):
        raise InputError(f"X must be a table of rows and columns, but has shape {array.shape}")
    matrix = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind in "biuf":
        return Table(_unnamed(matrix.shape[1]), len(matrix), matrix, flat=array.ndim == 1)
    series = [pd.Series(values, dtype=values.dtype) for values in matrix.T]
    return _from_series(range(len(series)), series, flat=array.ndim == 1)


def as_table(X: Any, *, flat: bool = False, sparse: bool = False) -> Table:
    """View the user's ``X`` as a `Table`, which may have no rows.

    Parameters
    ----------
    flat
        Accept a one-dimensional array as a single column.
    sparse
        Accept a SciPy sparse matrix.
    """
    table = X if isinstance(X, Table) else _convert(X)
    if not table.names:
        raise InputError(
            f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required."
        )
    if table.flat and not flat:
        raise InputError(
            "X must be a table, but is one-dimensional. Reshape your data: X.reshape(-1, 1) for "
            "one column, or X.reshape(1, -1) for one row"
        )
    if table.sparse and not sparse:
        raise CellTypeError(
            "this model does not take sparse input; pass X.toarray(), or give a pipeline's "
            "encoder sparse_output=False"
        )
    return table
