"""What some models can do. Code downstream asks these, and never a model's class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

if TYPE_CHECKING:
    from bayestwin.interface.pair import TwinPair


@runtime_checkable
class HasTwins(Protocol):
    """Any fitted model: an estimator, or the twin of a user's own PyMC model."""

    def twin_pair(self) -> "TwinPair":
        """Return the record of both twins."""


@runtime_checkable
class Streams(Protocol):
    """A model that learns in batches, and so never needs all its rows at once."""

    def partial_fit(self, X: Any, y: Any = None, *args: Any, **kwargs: Any) -> Self:
        """Learn from more rows."""

    def merge(self, other: Self) -> Self:
        """Return a new model that has learnt from the rows of both."""


@runtime_checkable
class GivesIntervals(Protocol):
    """A model that says where a new observation should lie.

    If some of its fits cannot, they say so by a false ``has_intervals_``.
    """

    def predict_interval(self, *args: Any, **kwargs: Any) -> Any:
        """Return the ends of predictive intervals, on the last axis."""


@runtime_checkable
class Explains(Protocol):
    """A classifier that shares out each prediction among the columns."""

    def explain(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Return each column's contribution."""


@runtime_checkable
class HasGroups(Protocol):
    """It puts rows into groups by some columns, whose cells a reader must keep as labels."""

    def label_columns(self, names: Sequence[str]) -> list[str]:
        """Return those of a table's columns that hold the groups."""
