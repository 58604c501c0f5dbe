"""Arrays, sparse matrices and frames of any library, seen as named and typed columns."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from numbers import Real
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.errors import InputError, Message, Option, Row, listing, quote, unknown, warn
from bayestwin.tables.containers import as_array, as_pandas, as_series, check_pairing, index_of
from bayestwin.tables.labels import Labels
from bayestwin.tables.partitions import is_partitioned
from bayestwin.tables.readings import Readings, scale_conflict

type Kind = Literal["number", "boolean", "text", "category", "empty"]

FILL_OR_REMOVE = "fill them or drop those rows"
FILL_OR_DROP = Message("fill them, or pass ", Option("missing", "drop"), " to leave those rows out")

_ROWS_FOR_PRECISION = 64


class CellTypeError(InputError, TypeError):
    """A cell is neither a number nor a label."""


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The columns that a model was fitted on. Without names of their own they are x0, x1, ...

    ``readings`` says how named columns were read from a file. It is None if that is not known.
    """

    names: tuple[str, ...]
    named: bool
    readings: Readings | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.readings and any(None in each.values() for each in self.readings.values()):
            raise ValueError("a column's reading holds null")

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
            extra = sorted(place.keys() - self.names, key=place.__getitem__)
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
    index
        The labels of its rows, if it came with any.
    from_file
        Whether `read_table` or `open_table` made it.
    merged
        By column, two cells of the file, such as 1.1 and 1.10, that were read as one number.
    """

    schema: Schema
    n_rows: int
    matrix: Any = None
    series: tuple[Any, ...] = ()
    flat: bool = False
    index: Any = None
    from_file: bool = False
    merged: Mapping[str, tuple[str, str]] = field(default_factory=dict)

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
        return tuple(map(kind_of, self.series, (f"column {quote(name)}" for name in self.names)))

    def aligned(self, schema: Schema, model: str) -> "Table":
        """Return the table with the columns of ``schema``, which ``model`` was fitted on."""
        if self.from_file and (conflict := scale_conflict(schema.readings, self.schema.readings)):
            raise InputError(
                conflict, ". If you have converted it yourself, clear the frame's attrs"
            )
        if schema == self.schema:
            return self
        order = schema.order_in(self.schema, model)
        if schema.named and not self.schema.named and len(order) > 1:
            warn(
                f"X has no column names, so its columns are taken to be {listing(schema.names)} in "
                f"that order, as {model} was fitted; pass a frame to match them by name."
            )
        series = tuple(self.series[index] for index in order) if self.series else ()
        return replace(self, schema=schema, series=series, from_file=False)

    def require_columns(self) -> "Table":
        """Refuse a table without columns, which serves only a model with an intercept."""
        if not self.names:
            raise InputError(
                f"X has 0 feature(s) (shape=({self.n_rows}, 0)) while a minimum of 1 is required."
            )
        return self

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
            values = values.astype(object)
        return values.to_numpy(np.float32 if values.dtype == "Float32" else float, na_value=np.nan)

    def parts(self, columns: Sequence[int] | None = None) -> list[np.ndarray]:
        """Return numeric columns (by default all) as few arrays as can stand side by side."""
        every = range(len(self.names))
        if self.matrix is not None and (columns is None or list(columns) == list(every)):
            return [self.matrix]
        return [self.numbers(column) for column in (every if columns is None else columns)]

    def epsilons(self) -> tuple[float, ...]:
        """Return each column's machine epsilon if it was stored in less than float64, and else 0.

        A float32 column that was widened since, as one from a Parquet file is, shows by its values.
        """
        if self.matrix is not None:
            return tuple(_epsilons(self.matrix[:_ROWS_FOR_PRECISION]))
        return tuple(
            _epsilons(self.numbers(at)[:_ROWS_FOR_PRECISION, None])[0]
            if values.dtype.kind == "f"
            else 0.0
            for at, values in enumerate(self.series)
        )

    def labels(self, column: int) -> Labels:
        """Return a column of any kind as labels, unless different ones may have run together."""
        labels, name = self._labels(column), self.names[column]
        cells = self.merged.get(name)
        if cells and float(cells[0].replace(",", ".")) in labels.levels:
            raise InputError(
                f"column {quote(name)} holds labels, but {quote(cells[0])} and {quote(cells[1])} "
                "were read as one number; read the file with ",
                Option("types", {name: "text"}),
                " if they are two labels, or 'number' if they are one",
            )
        return labels

    def _labels(self, column: int) -> Labels:
        if self.sparse:
            return Labels.of(self.matrix[:, [column]].toarray()[:, 0])
        # As floats, identifiers of over 15 digits would run together.
        if self.matrix is None and (
            self.kinds[column] in ("text", "category", "boolean")
            or pd.api.types.infer_dtype(self.series[column]) == "integer"
        ):
            return Labels.of(self.series[column])
        numbers = self.numbers(column)
        if numbers.dtype == float and ((abs(numbers) >= 2**53) & (abs(numbers) <= 2**64)).any():
            raise InputError(
                f"the labels in {quote(self.names[column])} are floats of 16 digits or more, so "
                "rounding may have run different ones together; read them as text"
            )
        return Labels.of(numbers)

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


def _epsilons(rows: np.ndarray) -> list[float]:
    if rows.dtype.kind != "f" or rows.itemsize < 8:
        return [float(np.finfo(rows.dtype).eps) if rows.dtype.kind == "f" else 0.0] * rows.shape[1]
    with np.errstate(all="ignore"):
        single = (rows.astype(np.float32) == rows).all(axis=0)
        if not single.any():
            return [0.0] * len(single)
        single &= (rows * 256 % 1 > 0).any(axis=0)  # short binary fractions are exact in any type
    return np.where(single, float(np.finfo(np.float32).eps), 0.0).tolist()


def kind_of(values: Any, what: str) -> Kind:
    """Say what a series holds, or refuse it under the name ``what``."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    if values.dtype.kind == "b":
        return "boolean"
    if values.dtype.kind in "iuf":
        return "number"
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {what} must hold real numbers")
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if values.dtype.kind in "mM" or inferred in ("date", "datetime", "time", "timedelta", "period"):
        raise InputError(
            f"{what} holds dates or times; turn them into numbers, such as days "
            "since the first, or into a few labels, such as the month, or drop the column"
        )
    if inferred == "string":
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
            f"{what} holds {quote(odd[0])}; each cell of the argument must be a string or a number"
        )
    raise InputError(
        f"{what} mixes numbers with the text "
        f"{listing(dict.fromkeys(cell for cell in cells if isinstance(cell, str)), 3)}; mark "
        "missing cells with NaN, or make the whole column text"
    )


@lru_cache(maxsize=8)
def _unnamed(n_columns: int) -> Schema:
    return Schema(names=tuple(f"x{index}" for index in range(n_columns)), named=False)


def _from_series(
    names: Sequence[Any],
    columns: Iterable[Any],
    index: Any = None,
    attrs: Mapping[Any, Any] | None = None,
    *,
    flat: bool = False,
) -> Table:
    readings, merged = ((attrs or {}).get(key) for key in ("readings", "merged"))
    own = {name: readings[name] for name in names if name in readings} if readings else {}
    schema = Schema(names=tuple(map(str, names)), named=True, readings=own)
    if names and list(names) in ([None], list(range(len(names)))):
        schema = _unnamed(len(names))
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise InputError(f"more than one column is called {listing(repeated)}; rename them")
    series = tuple(map(as_series, columns))
    lengths = {len(values) for values in series} or {0 if index is None else len(index)}
    if len(lengths) > 1:
        raise InputError(f"the columns of X differ in length: {listing(sorted(lengths))}")
    return Table(
        schema, lengths.pop(), None, series, flat, index, readings is not None, merged or {}
    )


def _convert(X: Any) -> Table:
    if type(X) is np.ndarray and not X.dtype.names:  # the checks below would slow a single row
        return _from_array(X)
    if isinstance(X, str) and "~" in X and not X.startswith("~/"):
        raise InputError(
            f"X must be a table, but {quote(X)} is a formula; pass the columns as X and the target "
            "as y, or build bambi.Model(formula, data) and give that to bayestwin.twin"
        )
    if isinstance(X, str | PathLike):
        raise InputError(f"X must be a table, not {quote(X)}; open a file with read_table")
    if is_partitioned(X):
        raise InputError(
            "X is a Dask collection, which only the estimators that can merge take, to fit, "
            "predict and score; call compute() on it, or on a sample of it"
        )
    if issparse(X):
        if X.ndim != 2 or X.dtype.kind == "c":
            raise InputError("sparse input must be a two-dimensional matrix of real numbers")
        return Table(_unnamed(X.shape[1]), X.shape[0], csr_array(X))
    index, X = index_of(X), as_pandas(X)
    if isinstance(X, pd.Series):
        return _from_series([X.name], [X], index, X.attrs, flat=True)
    if isinstance(X, pd.DataFrame):
        index = X.index if X.columns.empty else index
        bare = pd.DataFrame(X, copy=False) if X.attrs else X  # or each column copies the attrs
        columns = [values for _, values in bare.items()]
        return _from_series(list(X.columns), columns, index, X.attrs)
    if isinstance(X, dict):
        check_pairing(None, **{f"column {quote(name)}": values for name, values in X.items()})
        index = next((each.index for each in X.values() if isinstance(each, pd.Series)), None)
        return _from_series(list(X), X.values(), index).require_columns()
    return _from_array(X)


def _from_array(X: Any) -> Table:
    array = as_array(X, "X")
    if array.ndim not in (1, 2):
        raise InputError(f"X must be a table of rows and columns, but has shape {array.shape}")
    matrix = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind in "biuf":
        return Table(_unnamed(matrix.shape[1]), len(matrix), matrix, flat=array.ndim == 1)
    series = [pd.Series(values, dtype=values.dtype) for values in matrix.T]
    return _from_series(range(len(series)), series, flat=array.ndim == 1)


def as_table(X: Any, *, flat: bool = False, sparse: bool = False) -> Table:
    """View the user's ``X`` as a `Table`, which may have no rows or, from a frame, no columns.

    Parameters
    ----------
    flat
        Accept a one-dimensional array as a single column.
    sparse
        Accept a SciPy sparse matrix.
    """
    table = X if isinstance(X, Table) else _convert(X)
    if not table.schema.named:
        table.require_columns()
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
