"""Checks of the arguments that several estimators share."""

from collections.abc import Mapping
from dataclasses import fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from bayestwin._support.typing import Floats, Seed
from bayestwin.errors import InputError, Row, listing, unknown
from bayestwin.layout import Layout
from bayestwin.posterior import Density, Posterior
from bayestwin.priors._fields import Record
from bayestwin.tables.containers import check_pairing
from bayestwin.tables.rows import Counted
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_column


def checked_prior(prior: Any, names: tuple[str, ...], *records: type) -> Any:
    """Return a prior that is one of these names or records, and so is safe to compare with text."""
    if isinstance(prior, records) or (isinstance(prior, str) and prior in names):
        return prior
    *others, last = (record.__name__ for record in records)
    kinds = f"{', '.join(others)} or {last}" if others else last
    raise InputError(f"prior must be {listing(names)} or a {kinds} record, not {prior!r}")


def changed_prior(prior: Any, changes: Mapping[str, Any]) -> Record:
    """Return a copy of a prior record, with some fields changed."""
    if not isinstance(prior, Record):
        raise InputError(f"only a prior record has the field {listing(changes)}, not {prior!r}")
    known = [field.name for field in fields(prior)]
    for name in changes:
        if name not in known:
            raise unknown(f"field of {type(prior).__name__}:", name, known)
    return replace(prior, **changes)


def checked_flag(value: Any, name: str) -> bool:
    """Return an argument that must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_points(draws: Any, layout: Layout) -> Floats:
    """Return a tree of draws, values by name, or points, as points with their leading axes."""
    if hasattr(draws, "children"):
        draws = (draws["posterior"] if "posterior" in draws.children else draws).to_dataset()
    if not isinstance(draws, Mapping | np.ndarray):
        raise InputError(f"draws must be what sample() returns, not a {type(draws).__name__}")
    for dim, labels in layout.coords.items():
        found = getattr(draws, "coords", {}).get(dim)
        if found is not None and tuple(map(str, found.values)) != labels:
            raise InputError(
                f"the draws have {listing(map(str, found.values))} along {dim!r}, but this fit has "
                f"{listing(labels)}; sample this fit"
            )
    points = layout.flatten(draws)
    if not (points.size and np.isfinite(points).all()):
        raise InputError("the draws are empty, or not all finite; sample again")
    return points


def posterior_points(posterior: Density, draws: Any, seed: Seed) -> Floats:
    """Return the draws given, or if ``draws`` is a number so many exact ones, as rows of points."""
    layout = posterior.layout
    if not isinstance(draws, Integral):
        return as_points(draws, layout).reshape(-1, layout.size)
    if not isinstance(posterior, Posterior):
        raise InputError(
            "this needs the posterior, but fit found only its mode; call sample() first"
        )
    if draws < 1:
        raise InputError(f"draws must be a positive number or a tree of draws, not {draws!r}")
    return posterior.sample(int(draws), seed)


def positive_per_row(name: str, values: Any, n_rows: int, weights: Floats | None = None) -> Floats:
    """Return an argument that holds a positive number for each row, or one for all.

    None stands for 1, and so does whatever a row of weight zero holds.
    """
    if values is None or np.isscalar(values):
        values = np.full(n_rows, 1.0 if values is None else values)
    table, what = as_column(values, name, n_rows)
    numbers = table.numbers(0).astype(float)
    if weights is not None:
        numbers[weights == 0] = 1.0
    if (faulty := ~((numbers > 0) & (numbers < np.inf))).any():
        row = int(faulty.argmax())
        raise InputError(
            f"{what} must be positive and finite, but is {numbers[row]:g} ",
            Row(row),
            "; correct it, or drop that row",
        )
    return numbers


def counted_values(name: str, values: Any, X: Any, counted: Counted) -> Floats:
    """Return an argument with a positive number for each row of X, at the rows that count."""
    table = as_table(X, flat=True)
    check_pairing(table, **{name: values})
    counts = np.bincount(counted.positions, minlength=table.n_rows).astype(float)
    return positive_per_row(name, values, table.n_rows, counts)[counted.positions]
