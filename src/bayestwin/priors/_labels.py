"""Priors whose vectors and matrices may come with labels, and are then matched by them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, listing, warn
from bayestwin.priors._fields import Record


def _bare(label: object) -> str:
    """Read a row of a summary, such as ``coef[age]``, as its column."""
    return re.sub(r"^(?:coef|location)\[(.*)\]$", r"\1", str(label))


class Labelled(np.ndarray):
    """A read-only vector or matrix that knows its entries' labels. Arrays made from it do not.

    The labels stay with the numbers, and not with their record, so that replacing a field replaces
    both. ``binding`` says that they were a dict's keys, whose order means nothing.
    """

    labels: tuple[str, ...] | None = None
    binding: bool = False

    @classmethod
    def of(cls, values: Any, labels: Sequence[Any] | None, binding: bool = False) -> Any:
        """Return a copy of the values, as a plain array if there are no labels."""
        if labels is None:
            return np.array(values)
        labelled = np.array(values).view(cls)
        labelled.labels, labelled.binding = tuple(map(_bare, labels)), binding
        labelled.flags.writeable = False
        return labelled

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        if self.labels is None or self.ndim != 1:
            return repr(np.asarray(self))
        return repr(dict(zip(self.labels, self.tolist(), strict=True)))

    def __reduce__(self) -> Any:
        return Labelled.of, (np.asarray(self), self.labels, self.binding)

    def __deepcopy__(self, memo: Any) -> Any:
        return Labelled.of(self, self.labels, self.binding)


def labels_of(value: Any) -> tuple[str, ...] | None:
    """Return the labels of a record's field, if it has any."""
    return value.labels if isinstance(value, Labelled) else None


def in_order(value: Floats, names: Sequence[str], what: str) -> Floats:
    """Return a field as a plain array that follows the names: by label if it can, else as it is."""
    if not isinstance(value, Labelled) or value.labels is None:
        return np.asarray(value)
    found, wanted = value.labels, [*map(_bare, names)]
    if sorted(found) == sorted(wanted) and len(set(found)) == len(found):
        order = [found.index(label) for label in wanted]
        return np.asarray(value)[np.ix_(*[order] * value.ndim)]
    mismatch = f"{what} has the labels {listing(found)}, not {listing(wanted)}"
    if value.binding:
        raise InputError(f"{mismatch}; give it just those keys")
    if wanted != [f"x{at}" for at in range(len(wanted))]:  # or there are no names to match
        warn(f"{mismatch}, so it is read by position.")
    return np.asarray(value)


def _unwrapped(value: Any) -> tuple[Any, Sequence[Any] | None, bool]:
    """Return a field as it was given, its labels, and whether they are binding."""
    if isinstance(value, Labelled):
        return value, value.labels, value.binding
    if isinstance(value, Mapping):
        return list(value.values()), list(value), True
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value, None, False
    named = [axis for axis in value.axes if not isinstance(axis, pd.RangeIndex)]
    if (
        len(named) == 2
        and value.index.is_unique
        and sorted(map(str, named[0])) == sorted(map(str, named[1]))
    ):
        value = value.set_axis(value.columns.map(str), axis=1)[value.index.map(str)]
    return value, named[0] if named else None, False


@dataclass(frozen=True, kw_only=True, eq=False)
class ByColumn(Record):
    """A prior whose ``_vectors`` have an entry for each column or coefficient."""

    _vectors: ClassVar[tuple[str, ...]]

    def __eq__(self, other: object) -> bool:
        pairs = (
            {labels_of(getattr(each, name)) for each in (self, other)} for name in self._vectors
        )
        return super().__eq__(other) and all(len(pair - {None}) < 2 for pair in pairs)

    __hash__ = Record.__hash__

    def _array(self, name: str, ndims: tuple[int, ...], *, positive: bool = False) -> Any:
        if name not in self._vectors or type(getattr(self, name)) in (float, np.ndarray):
            return super()._array(name, ndims, positive=positive)
        values, labels, binding = _unwrapped(getattr(self, name))
        object.__setattr__(self, name, values)
        array = super()._array(name, ndims, positive=positive)
        if labels is not None:
            object.__setattr__(self, name, Labelled.of(array, labels, binding))
        return array

    def require_columns(self, names: Sequence[str]) -> None:
        """Refuse data with another number of columns."""
        for field in self._vectors:
            if np.ndim(value := getattr(self, field)) and len(value) != len(names):
                raise InputError(
                    f"{type(self).__name__}: {field} has {len(value)} entries, "
                    + self._misfit(names, len(value))
                )

    def aligned(self, names: Sequence[str]) -> Self:
        """Return the record with plain arrays in the order of these columns, which it must fit."""
        moved: dict[str, Any] = {
            name: in_order(value, names, f"{type(self).__name__}: {name}")
            for name in self._vectors
            if isinstance(value := getattr(self, name), Labelled)
        }
        return replace(self, **moved) if moved else self

    def _misfit(self, labels: Sequence[str], size: int) -> str:
        return f"but the coefficients are the {len(labels)} of {listing(labels)}"


@dataclass(frozen=True, kw_only=True, eq=False)
class ByCoefficient(ByColumn):
    """A prior on coefficients, and a flat or normal one on the line's height at ``origin``."""

    intercept_variance: float | None = None
    origin: Any = 0.0

    def __post_init__(self) -> None:
        self._array("origin", (0, 1))
        if self.intercept_variance is not None:
            self._positive("intercept_variance")

    def require_fitting(self, labels: tuple[str, ...], *, intercept: bool) -> None:
        """Refuse a record that does not fit a model with these coefficients."""
        if self.intercept_variance is not None and not intercept:
            raise InputError(
                f"{type(self).__name__} has an intercept_variance, but fit_intercept is False"
            )
        self.require_columns(labels)
