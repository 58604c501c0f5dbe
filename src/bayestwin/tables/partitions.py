"""Dask collections, as partitions of rows. Dask is imported only once one has been passed."""

from collections.abc import Callable
from functools import partial, reduce, wraps
from itertools import batched
from typing import Any, cast

import numpy as np
import pandas as pd

from bayestwin.errors import InputError

_FAN_IN = 8


def is_partitioned(values: Any) -> bool:
    """Return whether this is a Dask collection."""
    return hasattr(type(values), "__dask_graph__")


def _whole_rows(values: Any) -> Any:
    return values.rechunk({1: -1}) if hasattr(values, "chunks") and values.ndim == 2 else values


def _pieces(values: Any) -> list[Any]:
    # Optimised apart, X and y would each compute the partitions that they share.
    return list(np.ravel(_whole_rows(values).to_delayed(optimize_graph=False)))


def _pieces_beside(X: Any, values: Any, what: str) -> list[Any]:
    """Cut a target or weights where X is cut."""
    if values is None or np.isscalar(values):
        return [values] * X.npartitions
    sizes_known = hasattr(X, "chunks") and not np.isnan(X.shape[0])
    if not is_partitioned(values):
        sizes = X.chunks[0] if sizes_known else X.map_partitions(len).compute()
        if len(values) != sum(sizes):
            raise InputError(f"X has {sum(sizes)} rows but {what} has {len(values)}")
        ends = np.cumsum(sizes)
        rows = getattr(values, "iloc", values)
        return [rows[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    if sizes_known and hasattr(values, "chunks") and values.shape[0] == X.shape[0]:
        values = values.rechunk({0: X.chunks[0]})
    if len(pieces := _pieces(values)) != X.npartitions:
        raise InputError(
            f"X has {X.npartitions} partitions but {what} has {len(pieces)}; take both from one "
            "Dask frame"
        )
    return pieces


def _merged(*statistics: Any) -> Any:
    return reduce(lambda first, second: first.merge(second), statistics)


def summarise_partitions[S](
    summarise: Callable[..., S], X: Any, y: Any, sample_weight: Any, **per_row: Any
) -> S:
    """Summarise each partition where it lies, and merge in a tree: only statistics travel."""
    from dask import delayed

    X = _whole_rows(X)
    targets, weights = _pieces_beside(X, y, "y"), _pieces_beside(X, sample_weight, "sample_weight")
    task = delayed(summarise, pure=False)
    others = {name: _pieces_beside(X, values, name) for name, values in per_row.items()}
    level = [
        task(*piece, **{name: pieces[at] for name, pieces in others.items()})
        for at, piece in enumerate(zip(_pieces(X), targets, weights, strict=True))
    ]
    while len(level) > 1:
        level = [delayed(_merged)(*group) for group in batched(level, _FAN_IN)]
    return level[0].compute()


def _predict(method: Any, estimator: Any, args: Any, kwargs: Any, rows: Any) -> Any:
    return method(estimator, rows, *args, **kwargs)


def by_partition[F: Callable[..., Any]](method: F) -> F:
    """Let a method with a result for each row of ``X`` take a Dask collection, and stay lazy."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_partitioned(X):
            return method(self, X, *args, **kwargs)
        import dask.array as da
        import dask.dataframe as dd
        from dask import delayed

        X, predict = _whole_rows(X), partial(_predict, dispatch, self, args, kwargs)
        is_array = hasattr(X, "chunks")
        # Predicting for no rows checks the columns now, and shows the result's shape and type.
        blank = predict(np.empty((0, *X.shape[1:]), X.dtype) if is_array else X._meta)
        if isinstance(blank, tuple):
            raise InputError("for a Dask collection, ask for one result at a time")
        parts = list(map(delayed(predict, pure=False), _pieces(X)))
        if isinstance(blank, pd.DataFrame):
            return dd.from_delayed(parts, meta=blank, verify_meta=False)
        sizes = X.chunks[0] if is_array else [np.nan] * len(parts)
        shapes = [(size, *blank.shape[1:]) for size in sizes]
        return da.concatenate(list(map(partial(da.from_delayed, dtype=blank.dtype), parts, shapes)))

    return cast("F", dispatch)
