"""A fitted model and its rows, for the plots that show data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows
from bayestwin.errors import InputError, listing, unknown
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface.presentable import DescribesColumns
from bayestwin.plots._canvas import NothingToPlotError
from bayestwin.tables.labels import plain, sorted_levels
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import take_rows

type Source = Comparison | TwinEstimator
type Columns = str | Sequence[str] | None

_MOST_ROWS = 3_000
_MOST_CELLS = 5_000_000
_NOT_QUANTITIES = ("categorical", "bernoulli", "multinomial", "text", "ignored")


def model_and_rows(source: Source, X: Any, y: Any, **per_row: Any) -> tuple[Any, Rows]:
    """Return the fitted estimator, and the rows given or else the comparison's own."""
    model = source.estimator if isinstance(source, Comparison) else source
    if strange := [name for name in per_row if name not in getattr(model, "per_row", ())]:
        raise TypeError(
            f"this plot takes no argument {listing(strange)} for {type(model).__name__}"
        )
    given = Rows(X, y, per_row={name: each for name, each in per_row.items() if each is not None})
    if given.per_row and X is None:
        raise InputError(f"{listing(given.per_row)} describes the rows of X; pass X and y too")
    if isinstance(source, TwinEstimator):
        check_is_fitted(source)
        return source, given
    if not isinstance(source, Comparison):
        raise InputError(
            "this plot takes the result of compare, or a fitted estimator with X and y, not "
            f"{type(source).__name__}"
        )
    return model, source.rows if X is None else given


@dataclass(frozen=True, kw_only=True, eq=False)
class Data:
    """Rows that the model can predict for, few enough to draw, with the fitted columns' names."""

    model: Any
    frame: pd.DataFrame
    target: pd.Series
    per_row: dict[str, Any]
    note: str

    @classmethod
    def of(cls, model: Any, rows: Rows) -> "Data":
        """Leave out the rows that the fit left out, and thin the rest at random."""
        if rows.X is None or rows.y is None:
            raise InputError("an estimator keeps no rows; pass X and y to plot them")
        table, targets = model.fitted_table(rows.X, sparse=True), as_table(rows.y, flat=True)
        if table.sparse:
            raise NothingToPlotError("this plot shows columns, which sparse input has too many of")
        if targets.n_rows != table.n_rows:
            raise InputError(f"X has {table.n_rows} rows but y has {targets.n_rows}")
        kept = np.flatnonzero(model.row_weights(table, rows.y, rows.sample_weight))
        total, most = len(kept), min(_MOST_ROWS, _MOST_CELLS // max(len(table.names), 1))
        if total > most:
            kept = np.sort(np.random.default_rng(0).choice(kept, most, replace=False))
        frame = pd.DataFrame(take_rows(table, kept)).set_axis(table.names, axis=1)
        frame = frame.reset_index(drop=True).infer_objects()
        name = targets.names[0] if targets.schema.named else "y"
        target = pd.Series(np.ravel(take_rows(rows.y, kept)), name=name).infer_objects()
        usable, notes = target.notna().to_numpy(), []
        if total > most:
            notes.append(f"A random {most:,} of {total:,} rows are shown.")
        if rows.sample_weight is not None:
            notes.append("Each row is drawn once, whatever its weight.")
        return cls(
            model=model,
            frame=frame[usable],
            target=target[usable],
            per_row={name: take_rows(each, kept[usable]) for name, each in rows.per_row.items()},
            note=" ".join(notes),
        )

    @cached_property
    def likelihoods(self) -> dict[str, str]:
        """Each column's likelihood, if the model has one for each."""
        return self.model.likelihoods_ if isinstance(self.model, DescribesColumns) else {}

    @cached_property
    def _labelled(self) -> set[str]:
        """The columns that the model does not read as quantities, whatever their type."""
        names = {name for name, each in self.likelihoods.items() if each in _NOT_QUANTITIES}
        return names | {self.frame.columns[at] for at in self.model.fitted_levels()}

    def is_numeric(self, column: str) -> bool:
        """Say whether the model reads the column as a quantity, and not as labels."""
        return self.frame[column].dtype.kind in "iuf" and column not in self._labelled

    def levels(self, column: str, most: int) -> list[Any]:
        """Return the column's commonest levels, in their declared order or else sorted."""
        cells = self.frame[column]
        counts = cells.value_counts()
        commonest = {plain(level): level for level in counts[counts > 0].index[:most]}
        declared = self.model.fitted_levels().get(self.frame.columns.get_loc(column), ())
        if isinstance(cells.dtype, pd.CategoricalDtype):
            declared = map(plain, cells.cat.categories)
        order = dict.fromkeys([*declared, *sorted_levels(commonest)])
        return [commonest[level] for level in order if level in commonest]

    def named(self, columns: str | Sequence[str]) -> list[str]:
        """Check the user's choice of columns."""
        names = [columns] if isinstance(columns, str) else [str(name) for name in columns]
        for name in names:
            if name not in self.frame:
                raise unknown("column", name, self.frame.columns)
        if not names:
            raise InputError("columns is empty; name some, or leave it out")
        return names

    @cached_property
    def _typical(self) -> dict[str, Any]:
        def typical(name: str) -> Any:
            if self.is_numeric(name):
                return self.frame[name].quantile(0.5, interpolation="lower")
            return next(iter(self.levels(name, 1)), None)

        return {name: typical(name) for name in self.frame}

    def varying(self, *changes: Mapping[str, Any], others_missing: bool = False) -> pd.DataFrame:
        """Return rows that are typical (median or commonest) but for the columns changed.

        Each mapping gives values, equally many for each of its columns, and makes so many rows.
        """
        sizes = [len(next(iter(change.values()), [None])) for change in changes]
        usual = dict.fromkeys(self.frame, np.nan) if others_missing else self._typical
        cells = {name: np.full(sum(sizes), value, dtype=object) for name, value in usual.items()}
        for change, end, size in zip(changes, np.cumsum(sizes), sizes, strict=True):
            for name, values in change.items():
                cells[name][end - size : end] = values
        frame = pd.DataFrame(cells).infer_objects()
        declared = self.frame.select_dtypes("category").dtypes
        return frame.astype(declared.to_dict()) if len(declared) else frame
