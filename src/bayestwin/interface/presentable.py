"""What a model can offer to comparisons, plots and reports, beyond its `TwinPair`.

Each protocol is optional. A model that meets one gets the sections and plots that read it.
"""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from bayestwin._support.typing import Seed

if TYPE_CHECKING:
    import pandas as pd

    from bayestwin.decision.diagnostics import Diagnostics
    from bayestwin.estimators.linear import ShrinkagePath


@runtime_checkable
class Diagnoses(Protocol):
    """A classifier that can be scored on rows held out from its fit."""

    def diagnose(self, X: Any, y: Any, sample_weight: Any, seed: Seed) -> "Diagnostics":
        """Cross-validate clones on these rows."""


@runtime_checkable
class PoolsGroups(Protocol):
    """A model whose groups of rows have effects of their own, pulled towards each other."""

    def group_effects(self, level: float = 0.95) -> "pd.DataFrame":
        """Return a row for each effect, indexed by grouping column, term and group.

        The columns are ``mean``, ``lower`` and ``upper`` of the departure from the population,
        ``unpooled`` for that from the group's own rows alone (or NaN), and their count ``rows``.
        Among the model's parameters, the effects are ``group_effect``.
        """


@runtime_checkable
class Shrinks(Protocol):
    """A regression whose prior acts as a penalty on its coefficients."""

    coef_names_: Any
    term_spreads_: Any

    def shrinkage_path(self) -> "ShrinkagePath | None":
        """Return the coefficients as the penalty grows, if any can shrink."""


@runtime_checkable
class DescribesColumns(Protocol):
    """A classifier with a distribution for each column in each class."""

    likelihoods_: dict[str, str]

    def class_conditional(self, column: Any) -> "pd.DataFrame":
        """Return the column's density or probability, by value (rows) and class (columns)."""


@runtime_checkable
class MeasuresFit(Protocol):
    """A regression that says how closely it follows its rows."""

    def fit_quality(self, level: float = 0.95) -> "pd.DataFrame":
        """Return a row for each measure, with its ``mean``, ``sd``, ``lower`` and ``upper``."""


@runtime_checkable
class ComparesLevels(Protocol):
    """A regression that gives the mean at each level of a factor, and their differences."""

    def factors(self) -> dict[str, list[Any]]:
        """Return each factor's levels."""

    def marginal_means(self, factor: str, level: float = 0.95) -> "pd.DataFrame":
        """Return a row for each level, with its ``mean``, ``sd``, ``lower`` and ``upper``."""

    def pairwise(self, factor: str, level: float = 0.95) -> "pd.DataFrame":
        """Return those columns and ``probability_positive``, for each pair of levels."""


@runtime_checkable
class WeighsColumns(Protocol):
    """A classifier that discounts the evidence that its columns share."""

    weights_: "pd.Series"


@runtime_checkable
class RanksColumns(Protocol):
    """A classifier that says how much each column tells about the class."""

    def rank_columns(self) -> "pd.DataFrame":
        """Return each column's ``information`` in nats and any ``weight``, most telling first."""
