"""What the linear models share: columns that become terms, and a line through them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, override

import numpy as np
from sklearn.base import RegressorMixin

from bayestwin._support.typing import Floats, Label
from bayestwin.estimators.base import TwinEstimator
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design
from bayestwin.tables.rows import Counted, weights_after_dropping
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_measurements


class LinearModel(TwinEstimator):
    """An estimator with a coefficient for each term of a `Design`, and perhaps an intercept."""

    @property
    @abstractmethod
    def _design(self) -> Design: ...

    @property
    def _intercept(self) -> bool:
        return self._layout().parameters[0].name == "intercept"

    @property
    def coef_names_(self) -> np.ndarray:
        """The label of each coefficient: a column's name, or ``column=level`` for an indicator."""
        return np.array(self._layout().coords["column"], dtype=object)

    @override
    def fitted_levels(self) -> dict[int, Sequence[Label]]:
        return {at: levels for at, levels in enumerate(self._design.levels) if levels}

    def _term_blocks(self, X: Any) -> Iterator[Floats]:
        """Yield the terms that have coefficients, some rows at a time."""
        table = self.fitted_table(X)
        return self._design.blocks(table, intercept=self._intercept)

    def _terms(self, X: Any) -> Floats:
        table = self.fitted_table(X)
        return self._design.matrix(table, intercept=self._intercept)


@dataclass(frozen=True, kw_only=True, eq=False)
class ShrinkagePath:
    """The coefficients, a row for each of some growing penalties.

    A ridge penalty is absolute, and ``marked`` is that of greatest evidence. A lasso penalty is a
    multiple of the fitted one, which is ``marked``.
    """

    kind: Literal["ridge", "lasso"]
    penalties: Floats
    coef: Floats
    marked: float


class LinearRegressor(RegressorMixin, LinearModel, ConjugateEstimator[RegressionStatistics]):
    """A line with Gaussian noise, which needs only the moments of the terms and the target."""

    @abstractmethod
    def shrinkage_path(self) -> ShrinkagePath | None:
        """Return the path from next to no penalty to a crushing one, if anything can shrink."""

    @override
    def summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: RegressionStatistics | None
    ) -> RegressionStatistics:
        table = as_table(X) if earlier is None else self.fitted_table(X)
        weights, n_dropped = weights_after_dropping(table, y, sample_weight, self.missing)
        targets = as_measurements(y, table.n_rows, weights)
        design = None if earlier is None else earlier.design
        return replace(
            RegressionStatistics.of(table, targets, weights, design), n_dropped=n_dropped
        )

    @property
    def _design(self) -> Design:
        return self._statistics.design

    @property
    def _moments(self) -> Moments:
        return self._statistics.free(intercept=self._intercept)

    @property
    def _term_spreads(self) -> Floats:
        """Each term's root mean square, about its mean if there is an intercept."""
        return self._moments.spreads(centred=self._intercept)[:-1]

    def _predictions(self, X: Any) -> Floats:
        """Return the height of the fitted line at each row."""
        blocks, coef = self._term_blocks(X), self.coef_
        return np.concatenate([block @ coef for block in blocks]) + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict`, without any rows that ``missing`` drops."""
        return super().score(*self._scorable(X, y, sample_weight))

    def _counted_terms(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, Floats, Counted]:
        """Return the terms and targets of the rows that count, and which those are."""
        counted = self.counted_rows(X, y, sample_weight)
        return self._terms(counted.table), as_measurements(counted.y, counted.table.n_rows), counted
