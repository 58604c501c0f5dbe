"""Dask collections, as partitions of rows. Dask is imported only once one has been passed."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce, wraps
from itertools import batched
from typing import Any, cast

import numpy as np
import pandas as pd

from bayestwin.errors import InputError, warn
from bayestwin.tables.containers import as_pandas, check_pairing, index_of, is_reordered, library_of

_FAN_IN = 8


def is_partitioned(values: Any) -> bool:
    """Return whether this is a Dask collection."""
    return library_of(values) == "dask"


def _is_frame(values: Any) -> bool:
    return is_partitioned(values) and not hasattr(type(values), "chunks")


def _pieces(values: Any) -> list[Any]:
    # Simplifying narrows a read to the columns in use. Optimising would also join partitions.
    if _is_frame(values):
        values = values.simplify()
    elif values.ndim == 2:
        values = values.rechunk({1: -1})
    return list(np.ravel(values.to_delayed(optimize_graph=False)))


def _sorted_by_dask(values: Any) -> bool:
    """Return whether ``from_pandas`` put these rows in another order than it was given."""
    steps = values.expr.walk() if _is_frame(values) else ()
    return any(
        step.operand("sort") and not step.operand("frame").index.is_monotonic_increasing
        for step in steps
        if type(step).__name__ == "FromPandas"
    )


def _reordered(name: str, verb: str = "have") -> str:
    return (
        f"X and {name} {verb} their rows in different orders (dask.dataframe.from_pandas sorts by "
        "the index, unless given sort=False); take both from one Dask frame"
    )


def _is_shuffled(index: pd.Index | None) -> bool:
    return index is not None and not index.is_monotonic_increasing


def _sizes(values: Any) -> list[int]:
    from dask import compute, delayed

    if not _is_frame(values) and not np.isnan(values.shape[0]):
        return list(values.chunks[0])
    return list(compute(*map(delayed(len), _pieces(values.index if _is_frame(values) else values))))


def _cut_like(X: Any, values: Any, name: str) -> list[Any]:
    """Return a column's pieces, one for each partition of X."""
    if is_partitioned(values):
        if values.npartitions == X.npartitions and (_is_frame(values) or np.isnan(values.shape[0])):
            return _pieces(values)
        if _is_frame(values):
            raise InputError(
                f"X has {X.npartitions} partitions but {name} has {values.npartitions}; take both "
                "from one Dask frame"
            )
        if np.isnan(values.shape[0]):
            values = values.copy().compute_chunk_sizes()
    sizes, values = _sizes(X), values if is_partitioned(values) else as_pandas(values)
    if len(values) != sum(sizes):
        raise InputError(f"X has {sum(sizes)} rows but {name} has {len(values)}")
    if is_partitioned(values):
        return _pieces(values.rechunk({0: tuple(sizes)}))
    theirs = index_of(values)
    if _is_frame(X):
        ours = None if theirs is None else X.index.compute()
        same = ours is not None and ours.equals(theirs)
        if not same and (_sorted_by_dask(X) or is_reordered(ours, theirs)):
            raise InputError(_reordered(name))
    elif _is_shuffled(theirs) and any("frompandas" in str(key) for key in X.dask):
        warn(_reordered(name, "may have"), ".")  # an array no longer shows whether it was sorted
    rows = getattr(values, "iloc", values)
    return [rows[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _bundle(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _apply(
    function: Callable[..., Any], joined: dict[str, bool], bundle: Any, **columns: Any
) -> Any:
    """Call the function on a partition. ``joined`` says which columns must have X's own index."""
    X, *others = bundle
    for (name, strict), piece in zip(joined.items(), others, strict=True):
        if is_reordered(X.index, piece.index) or (strict and not X.index.equals(piece.index)):
            raise InputError(_reordered(name))
        if not X.index.equals(piece.index) and any(map(_is_shuffled, (X.index, piece.index))):
            warn(_reordered(name, "may have"), ".")
        columns[name] = piece
    return function(X, **columns)


def map_partitions(function: Callable[..., Any], X: Any, **columns: Any) -> list[Any]:
    """Return a delayed ``function(X, **columns)`` for each partition of X.

    A column has a value for each row, in memory or in Dask, or is one value for all.
    """
    import dask.dataframe as dd
    from dask import delayed

    each = {name: v for name, v in columns.items() if v is not None and not np.isscalar(v)}
    shared = {name: values for name, values in columns.items() if name not in each}
    joined: dict[str, bool] = {}
    if _is_frame(X):
        # Frames are simplified as one, or each would compute the partitions that they share.
        for name, values in each.items():
            if _is_frame(values) and values.npartitions == X.npartitions:
                joined[name] = _sorted_by_dask(X) != _sorted_by_dask(values)
        frames = [X, *map(each.pop, joined)]
        settings = {"align_dataframes": False, "enforce_metadata": False, "meta": (None, object)}
        bundles = _pieces(dd.map_partitions(_bundle, *frames, **settings))
    else:
        bundles = [(piece,) for piece in _pieces(X)]
    cut = {name: _cut_like(X, values, name) for name, values in each.items()}
    task = delayed(partial(_apply, partial(function, **shared), joined), pure=False)
    return [
        task(bundle, **{name: pieces[at] for name, pieces in cut.items()})
        for at, bundle in enumerate(bundles)
    ]


def _merged(*statistics: Any) -> Any:
    return reduce(lambda first, second: first.merge(second), statistics)


def _positionally(
    summarise: Callable[..., Any], X: Any, y: Any, sample_weight: Any, **rest: Any
) -> Any:
    return summarise(X, y, sample_weight, **rest)


def summarise_partitions[S](
    summarise: Callable[..., S], X: Any, y: Any, sample_weight: Any, **per_row: Any
) -> S:
    """Summarise each partition where it lies, and merge in a tree: only statistics travel."""
    from dask import delayed

    task = partial(_positionally, summarise)
    level = map_partitions(task, X, y=y, sample_weight=sample_weight, **per_row)
    while len(level) > 1:
        level = [delayed(_merged)(*group) for group in batched(level, _FAN_IN)]
    return level[0].compute()


def _predict(method: Any, estimator: Any, args: Any, rows: Any, /, **kwargs: Any) -> Any:
    return method(estimator, rows, *args, **kwargs)


def by_partition[F: Callable[..., Any]](method: F) -> F:
    """Let a method with a result for each row of ``X`` take a Dask collection, and stay lazy.

    Keywords that the estimator lists in ``per_row`` are cut where ``X`` is.
    """

    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_partitioned(X):
            if kwargs:
                check_pairing(X, **{name: kwargs[name] for name in self.per_row if name in kwargs})
            return method(self, X, *args, **kwargs)
        import dask.array as da
        import dask.dataframe as dd

        names = [name for name in self.per_row if kwargs.get(name) is not None]
        per_row = {name: kwargs.pop(name) for name in names}
        # The copy keeps this fit, if the estimator is fitted again before the result is computed.
        predict = partial(_predict, dispatch, copy(self), args, **kwargs)
        # Predicting for no rows checks the columns now, and shows the result's shape and type.
        no_rows = X._meta if _is_frame(X) else np.empty((0, *X.shape[1:]), X.dtype)  # noqa: SLF001
        blank = predict(no_rows, **dict.fromkeys(per_row, np.empty(0)))
        if isinstance(blank, tuple):
            raise InputError("for a Dask collection, ask for one result at a time")
        parts = map_partitions(predict, X, **per_row)
        if isinstance(blank, pd.DataFrame):
            return dd.from_delayed(parts, meta=blank, verify_meta=False)
        sizes = [np.nan] * len(parts) if _is_frame(X) else X.chunks[0]
        shapes = [(size, *blank.shape[1:]) for size in sizes]
        return da.concatenate(list(map(partial(da.from_delayed, dtype=blank.dtype), parts, shapes)))

    return cast("F", dispatch)
