"""The rows of a comparison, with everything that belongs to each."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayestwin._support.typing import Integers
from bayestwin.errors import BayestwinWarning, Row, quote
from bayestwin.interface.pair import TwinPair
from bayestwin.tables.digest import digest
from bayestwin.tables.labels import plain
from bayestwin.tables.targets import take_rows
from bayestwin.target import Target


@contextmanager
def already_warned() -> Iterator[None]:
    """Read the fitted rows again, or a part of them, without repeating the fit's warnings."""
    with warnings.catch_warnings(action="ignore", category=BayestwinWarning):
        yield


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as the user gave them.

    Attributes
    ----------
    subsample
        Whether the model was fitted on more.
    positions
        Where each lies among all the rows, if not at its own position.
    from_file
        Whether they are a file's, whose data rows count from 1.
    per_row
        The other arguments of ``fit`` that have a value for each row, such as ``trials``.
    index
        Given ``positions``, each row's label among all the rows, if they had labels.
    """

    X: Any
    y: Any = None
    sample_weight: Any = None
    subsample: bool = False
    positions: Integers | None = None
    from_file: bool = False
    per_row: Mapping[str, Any] = field(default_factory=dict)
    index: pd.Index | None = None

    def take(self, chosen: Integers) -> "Rows":
        """Return a subsample, which still knows where its rows lie."""
        return replace(
            self,
            X=take_rows(self.X, chosen),
            y=take_rows(self.y, chosen),
            sample_weight=take_rows(self.sample_weight, chosen),
            subsample=True,
            positions=chosen if self.positions is None else self.positions[chosen],
            per_row={name: take_rows(values, chosen) for name, values in self.per_row.items()},
            index=None if (index := self.labels()) is None else index[chosen],
        )

    def place(self, row: int) -> str:
        """Say where the user finds one of these rows: by its index label, if it has one."""
        at = row if self.positions is None else self.positions[row]
        if self.from_file:
            return f"in data row {at + 1:,}"
        if (index := self.labels()) is None:
            return str(Row(at))
        label = index[row]
        label = tuple(map(plain, label)) if isinstance(label, tuple) else plain(label)
        return f"at index {quote(label)}"

    def labels(self) -> pd.Index | None:
        """Return the rows' labels in pandas, unless they only count the rows."""
        if self.positions is not None:
            return self.index
        for values in (self.X, self.y):
            labelled = isinstance(values, pd.DataFrame | pd.Series)
            if labelled and not values.index.equals(pd.RangeIndex(len(values))):
                return values.index
        return None

    def fit[E](self, estimator: E) -> E:
        """Return a clone of the estimator, fitted on these rows."""
        fresh = clone(estimator)
        return fresh.fit(self.X, self.y, sample_weight=self.sample_weight, **self.per_row)

    def textbook(self, pair: TwinPair) -> Target:
        """Return the textbook model on these rows."""
        return pair.textbook(self.X, self.y, self.sample_weight, **self.per_row)

    def digest(self) -> str:
        """Return a SHA-256 digest of every value."""
        named = (part for name in sorted(self.per_row) for part in (name, self.per_row[name]))
        return digest(self.X, self.y, self.sample_weight, *named)


def digest_of_groups(groups: Mapping[str, Any]) -> str:
    """Return a SHA-256 digest of the named arrays in some groups of an ArviZ tree."""
    found = hashlib.sha256()
    for group in groups.values():
        for name, values in sorted(group.data_vars.items()):
            found.update(f"{name} {values.shape}".encode() + np.asarray(values, float).tobytes())
    return found.hexdigest()
