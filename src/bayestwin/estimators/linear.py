"""What the linear models share: columns that become terms, and a line through them."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Literal, override

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from bayestwin._support.typing import Floats, Label, Seed
from bayestwin.errors import InputError, Option, listing, warn
from bayestwin.estimators.arguments import counted_values, positive_per_row
from bayestwin.estimators.base import TwinEstimator
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.interface import goodness
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.rows import Counted, scored_rows, weights_after_dropping
from bayestwin.tables.table import Table, as_table
from bayestwin.tables.targets import as_measurements


def far_from_one(typical: float) -> bool:
    """Say whether rows of precision weight 1 are unlike fitted rows of this typical weight."""
    return not 1 / 4 <= typical <= 4


def new_precisions(precision_weight: Any, n_rows: int, typical: float, *, noise: bool) -> Floats:
    """Return the precision weights of rows to predict for, which are 1 by default.

    If the ``noise`` counts, warn where 1 is far from the fitted weights' ``typical`` value.
    """
    if precision_weight is not None:
        return positive_per_row("precision_weight", precision_weight, n_rows)
    if noise and far_from_one(typical):
        warn(
            "These rows are taken to have a precision weight of 1, but the fitted rows' is about "
            f"{typical:.3g}, which makes the noise sd {typical**0.5:.3g} times theirs; give ",
            Option("precision_weight"),
            ".",
        )
    return np.ones(n_rows)


def by_term[M: LinearModel](coef: Callable[[M], Floats]) -> Callable[[M], Floats]:
    """Guard a ``coef_`` from scikit-learn's selectors, unless it has one entry for each column.

    ``RFE`` and ``SelectFromModel`` take that for granted, and no tag or hook can tell them
    otherwise. Only the calling module shows that one of them is reading.
    """

    @wraps(coef)
    def guarded(model: M) -> Floats:
        values, frame = coef(model), inspect.currentframe()
        reader = frame.f_back.f_globals.get("__name__", "") if frame and frame.f_back else ""
        if reader.startswith("sklearn.feature_selection") and (
            values.shape[-1] != model.n_features_in_
            or any(len(levels) > 2 for levels in model.fitted_levels().values())
        ):
            raise InputError(
                "this selector needs one coefficient for each column, but they are those of "
                f"{listing(model.coef_names_)}; select among the columns of design_matrix(X)"
            )
        return values

    return guarded


class LinearModel(TwinEstimator):
    """An estimator with a coefficient for each term of a `Design`, and perhaps an intercept."""

    unseen: Unseen = "raise"
    """The default for subclasses that lack the argument, and for pickles from before it."""

    @property
    @abstractmethod
    def _design(self) -> Design: ...

    @property
    def _intercept(self) -> bool:
        return self._layout().parameters[0].name == "intercept"

    @property
    def coef_names_(self) -> np.ndarray:
        """The label of each coefficient: a column's name, or ``column=level`` for an indicator."""
        return np.array(self._design.labels(intercept=self._intercept), dtype=object)

    @override
    def fitted_levels(self) -> dict[int, Sequence[Label]]:
        return {at: levels for at, levels in enumerate(self._design.levels) if levels}

    def _term_blocks(self, X: Any) -> Iterator[Floats]:
        """Yield the terms that have coefficients, some rows at a time."""
        table = self.fitted_table(X)
        return self._design.blocks(table, intercept=self._intercept, unseen=self.unseen)

    def _terms(self, X: Any) -> Floats:
        return np.concatenate(list(self._term_blocks(X)))

    def _textbook_terms(self, table: Table) -> Floats:
        """Return `_terms` by the textbook models' own encoder."""
        from bayestwin.pymc_models.terms import named_terms

        self._design.matrix(table, intercept=self._intercept)  # for its refusals
        return named_terms(table, self.coef_names_.tolist(), self.fitted_levels())

    def design_matrix(self, X: Any) -> pd.DataFrame:
        """Return what each coefficient multiplies in these rows, with shape (rows, terms)."""
        return pd.DataFrame(self._terms(X), columns=self.coef_names_)

    def pymc_data(self, X: Any, **per_row: Any) -> dict[str, np.ndarray]:
        """Return what ``pm.set_data`` needs to put new rows into `pymc_model`.

        Give the new rows' values of any ``precision_weight``, ``standard_error`` or ``trials``
        that the model was built with.
        """
        terms, given = self._terms(X), self._given_per_row(X, per_row)
        data = {name: positive_per_row(name, each, len(terms)) for name, each in given.items()}
        return {"X": terms, **data}

    def prior_influence(self) -> pd.DataFrame:
        """Tabulate how far the prior moves the intercept and each coefficient.

        The ``shift`` is the MAP less the MLE, and ``shift_in_sds`` divides it by the posterior sd.
        Both are NaN where the rows alone do not determine the estimate.
        """
        return goodness.prior_influence(self.summary())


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


class LinearMean(RegressorMixin, LinearModel):
    """A model that predicts a number: its line's height, from ``intercept_`` and ``coef_``."""

    def _predictions(self, X: Any) -> Floats:
        """Return the height of the fitted line at each row."""
        blocks, coef = self._term_blocks(X), self.coef_
        return np.concatenate([block @ coef for block in blocks]) + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict`, without any rows that ``missing`` drops."""
        predictions, y, weights = scored_rows(self, self.predict, X, y, sample_weight)
        from sklearn.metrics import r2_score

        return r2_score(as_measurements(y, len(predictions)), predictions, sample_weight=weights)


class LinearRegressor(LinearMean, ConjugateEstimator[RegressionStatistics]):
    """A line with Gaussian noise, which needs only the moments of the terms and the target."""

    per_row = ("precision_weight",)

    @abstractmethod
    def shrinkage_path(self) -> ShrinkagePath | None:
        """Return the path from next to no penalty to a crushing one, if anything can shrink."""

    @override
    def summarise(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        earlier: RegressionStatistics | None,
        precision_weight: Any = None,
    ) -> RegressionStatistics:
        table = as_table(X) if earlier is None else self.fitted_table(X)
        if not self.fit_intercept:
            table.require_columns()
        weights, n_dropped = weights_after_dropping(table, y, sample_weight, self.missing)
        targets = as_measurements(y, table.n_rows, weights)
        design = None if earlier is None else earlier.design
        precisions = None
        if precision_weight is not None:
            precisions = positive_per_row(
                "precision_weight", precision_weight, len(targets), weights
            )
        statistics = RegressionStatistics.of(table, targets, weights, design, precisions)
        return replace(statistics, n_dropped=n_dropped) if n_dropped else statistics

    @property
    def _design(self) -> Design:
        return self._statistics.design

    @property
    def _moments(self) -> Moments:
        return self._statistics.free(intercept=self._intercept)

    @property
    def term_spreads_(self) -> Floats:
        """Each term's root mean square, about its mean if there is an intercept."""
        return self._moments.spreads(centred=self._intercept)[:-1]

    def fit_quality(
        self, level: float = 0.95, *, draws: Any = None, seed: Seed = 0
    ) -> pd.DataFrame:
        """Tabulate the posterior mean, sd and interval of ``noise_sd`` and of ``r_squared``.

        Bayesian R² is the variance of the fitted values over that plus the noise variance. It is
        estimated from ``draws``: what `sample` returned, or how many to make from ``seed``.
        Under precision weights the first variance is weighted, and the noise sd is at weight 1.
        """
        values, moments = self._layout().unflatten(self._points(draws, seed)), self._moments
        squares = ((values["coef"] @ moments.root()[:-1, :-1].T) ** 2).sum(axis=1)
        if "noise_variance" in values:
            noise, variances = self.posterior_.marginal("noise_variance"), values["noise_variance"]
        else:
            noise = variances = self._known_variance
        return goodness.fit_quality(
            noise, squares / max(moments.n_observations - 1, 1), variances, level
        )

    @property
    def _known_variance(self) -> Any:
        """The noise variance, or None if it is a parameter."""
        return getattr(self, "noise_variance_", getattr(self.prior_, "noise_variance", None))

    def _row_precisions(self, precision_weight: Any, X: Any, counted: Counted) -> Floats | None:
        """Return the precision weights of the rows that count, if there are any."""
        if precision_weight is None:
            return None
        return counted_values("precision_weight", precision_weight, X, counted)

    def _counted_terms(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, Floats, Counted]:
        """Return the textbook's terms and targets of the rows that count, and which those are."""
        counted = self.counted_rows(X, y, sample_weight)
        targets = as_measurements(counted.y, counted.table.n_rows)
        return self._textbook_terms(counted.table), targets, counted
