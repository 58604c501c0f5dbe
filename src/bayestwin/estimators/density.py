"""What the estimators without a target share: columns, and the density of new rows."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal

from sklearn.utils import Tags

from bayestwin._support.typing import Floats
from bayestwin.decision.loss import average
from bayestwin.estimators.conjugate import ConjugateEstimator, Statistics
from bayestwin.tables.rows import scored_rows, weights_after_dropping
from bayestwin.tables.table import Table, as_table


class DensityEstimator[S: Statistics](ConjugateEstimator[S]):
    """A model of one column or of several. It takes one-dimensional input, and ignores ``y``."""

    # Under metadata routing, weights that are requested for the fit need not be for the score.
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": False}

    def __init__(self, prior: Any = "auto", *, missing: Literal["raise", "drop"] = "raise") -> None:
        self.prior = prior
        self.missing = missing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags

    @abstractmethod
    def statistics_of(self, table: Table, weights: Floats | None) -> Any:
        """Return the statistics of the rows that have a positive weight."""

    @abstractmethod
    def score_samples(self, X: Any) -> Floats:
        """Return the log predictive density of each new row."""

    def summarise(self, X: Any, y: Any, sample_weight: Any, earlier: S | None, **per_row: Any) -> S:
        """Return the statistics of a batch, without the rows that ``missing`` drops."""
        table = as_table(X, flat=True) if earlier is None else self.fitted_table(X, flat=True)
        weights, n_dropped = weights_after_dropping(
            table.require_columns(), None, sample_weight, self.missing
        )
        return replace(self.statistics_of(table, weights, **per_row), n_dropped=n_dropped)

    def new_rows(self, X: Any) -> Table:
        """View rows to score as a table with the fitted columns."""
        return self.fitted_table(X, flat=self.n_features_in_ == 1)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **per_row: Any) -> float:
        """Return the mean of `score_samples`, without any rows that ``missing`` drops."""
        per_row = self._given_per_row(X, per_row)
        densities, _, weights = scored_rows(
            self, self.score_samples, X, None, sample_weight, **per_row
        )
        return average(densities, weights)[0]
