"""Priors whose vectors and matrices may come with labels, and are then matched by them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayestwin.errors import InputError, listing, warn
from bayestwin.priors._fields import Record


def _bare(labels: Iterable[Any]) -> tuple[str, ...]:
    """Read the rows of a summary, such as ``coef[age]``, as their columns."""
    return tuple(re.sub(r"^(?:coef|location)\[(.*)\]$", r"\1", str(label)) for label in labels)


def _order(found: Sequence[str], wanted: Sequence[str], what: str) -> list[int] | None:
    """Return where each wanted label was found, or warn that positions have to serve."""
    if sorted(found) == sorted(wanted) and len(set(found)) == len(found):
        return [found.index(label) for label in wanted]
    if len(found) == len(wanted):  # other lengths are refused later
        warn(f"{what} has the labels {listing(found)}, not {listing(wanted)}; it is read in order.")
    return None


@dataclass(frozen=True, kw_only=True, eq=False)
class ByColumn(Record):
    """A prior with an entry for each column or coefficient.

    Attributes
    ----------
    labels
        The order of the entries. It is taken from the first field that is a dict, a series or a
        frame. Without labels, the entries follow the columns.
    """

    _vectors: ClassVar[tuple[str, ...]]
    labels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.labels is not None:
            if isinstance(self.labels, str) or not isinstance(self.labels, Iterable):
                raise self._refuse("labels", "a list of names")
            object.__setattr__(self, "labels", _bare(self.labels))
        for name in self._vectors:
            if type(value := getattr(self, name)) in (float, np.ndarray):
                continue
            value = pd.Series(value) if isinstance(value, Mapping) else value
            if isinstance(value, pd.Series | pd.DataFrame):
                object.__setattr__(self, name, self._in_own_order(name, value))

    def _in_own_order(self, name: str, value: Any) -> Any:
        for axis, index in enumerate(value.axes):
            if index.dtype.kind in "iu":  # these number the entries, and name nothing
                continue
            if self.labels is None:
                object.__setattr__(self, "labels", _bare(index))
            elif order := _order(_bare(index), self.labels, f"{type(self).__name__}: {name}"):
                value = value.take(order, axis=axis)
        return value

    def require_columns(self, names: Sequence[str]) -> None:
        """Refuse data with another number of columns."""
        for field in (*self._vectors, "labels"):
            if np.ndim(value := getattr(self, field)) and len(value) != len(names):
                raise InputError(
                    f"{type(self).__name__}: {field} has {len(value)} entries, "
                    + self._misfit(names, len(value))
                )

    def _aligned(self, names: Sequence[str]) -> Self:
        """Return the record with its entries in the order of these columns, if it fits them."""
        self.require_columns(names)
        if self.labels is None or not (order := _order(self.labels, _bare(names), "The prior")):
            return self
        arrays = {name: each for name in self._vectors if np.ndim(each := getattr(self, name))}
        moved = {name: array[np.ix_(*[order] * array.ndim)] for name, array in arrays.items()}
        return replace(self, labels=tuple(names), **moved)

    def _misfit(self, labels: Sequence[str], size: int) -> str:
        return f"but the coefficients are the {len(labels)} of {listing(labels)}"


@dataclass(frozen=True, kw_only=True, eq=False)
class ByCoefficient(ByColumn):
    """A prior on coefficients, and a flat or normal one on the line's height at ``origin``."""

    intercept_variance: float | None = None
    origin: Any = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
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
