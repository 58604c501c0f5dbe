"""The Bayesian lasso."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy import special
from sklearn.base import RegressorMixin

from bayestwin._typing import Floats, Seed
from bayestwin.closed_form import lasso as exact
from bayestwin.closed_form.quadrature import MOST_PARAMETERS, Quadrature
from bayestwin.closed_form.regression_classical import Classical
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.estimators.arguments import checked_flag, checked_prior
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.nonconjugate import (
    NonconjugateEstimator,
    baseline_sentences,
    intercept_formula,
    shown,
)
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Marginals
from bayestwin.priors import Laplace
from bayestwin.priors._fields import require_positive
from bayestwin.priors.shrinkage_default import default_lasso_prior, default_noise_variance
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.summaries import tail_probabilities
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted, dropped_note, weights_after_dropping
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_measurements
from bayestwin.target import Target

_ROWS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True, eq=False)
class LassoState:
    """What a saved lasso holds besides its arguments."""

    statistics: RegressionStatistics
    draws: Floats | None


class BayesianLasso(
    RegressorMixin, NonconjugateEstimator, ConjugateEstimator[RegressionStatistics]
):
    """Linear regression with a Laplace prior, whose MAP is the lasso.

    ::

        coef ~ Laplace(0, coef_scale)
        y ~ Normal(intercept + X @ coef, noise_variance)

    `fit` finds the exact mode, zeros included. The posterior itself gives zero no special weight:
    `sample` draws from it, and for up to two parameters ``posterior_`` is known by quadrature.
    The prior is not conjugate, but the rows have sufficient statistics, so fits can be merged.

    Parameters
    ----------
    prior
        A `bayestwin.priors.Laplace` record, or ``"auto"`` for scale 1 on standardised columns and
        target, which is weak and so makes few zeros, and a wide normal on the line's height at
        the columns' means.
    noise_variance
        Its known value. By default it is estimated by least squares first, then held fixed.
    fit_intercept, missing
        As for `BayesianLinearRegression`.

    Examples
    --------
    >>> model = BayesianLasso(Laplace(coef_scale=0.2), noise_variance=1, fit_intercept=False)
    >>> model.fit([[1], [1], [-1], [-1]], [1, 1, -1, -1]).summary().iloc[0, :3].round(3).to_dict()
    {'mle': 1.0, 'map': 0.0, 'mean': 0.238}
    """

    def __init__(
        self,
        prior: Any = "auto",
        *,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
    ) -> None:
        self.prior = prior
        self.noise_variance = noise_variance
        self.fit_intercept = fit_intercept
        self.missing = missing

    # Fitting.

    def _summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: RegressionStatistics | None
    ) -> RegressionStatistics:
        table = as_table(X) if earlier is None else self._rows(X)
        weights, n_dropped = weights_after_dropping(table, y, sample_weight, self.missing)
        targets = as_measurements(y, table.n_rows, weights)
        design = None if earlier is None else earlier.design
        return RegressionStatistics.of(table, targets, weights, earlier=design, n_dropped=n_dropped)

    def _solve(self, statistics: RegressionStatistics) -> Solution[Any]:
        intercept = checked_flag(self.fit_intercept, "fit_intercept")
        prior = checked_prior(self.prior, ("auto",), Laplace)
        statistics.require_range()
        moments = statistics.free(intercept=intercept)
        labels = statistics.design.labels(intercept=intercept)
        notes = dropped_note(statistics.n_dropped)
        if self.noise_variance is None:
            noise, remark = default_noise_variance(moments, intercept=intercept)
            notes.append(remark)
        else:
            require_positive(noise_variance=self.noise_variance)
            noise = float(self.noise_variance)
        small = len(labels) + intercept <= MOST_PARAMETERS
        if prior == "auto":
            prior, remarks = default_lasso_prior(moments, labels, noise, intercept=intercept)
            notes += remarks + [DATA_DEPENDENT_EVIDENCE] * small
        likelihood = Classical(
            moments=moments, labels=labels, intercept=intercept, noise_variance=noise
        )
        parameters = [Parameter("intercept")] * intercept + [Parameter("coef", {"column": labels})]
        density = exact.solve(
            likelihood, prior.expanded(labels, intercept=intercept), Layout(tuple(parameters))
        )
        posterior = Quadrature(density, kinked=("coef",)) if small else density
        return Solution(posterior=posterior, prior=prior, log_evidence=np.nan, notes=notes)

    def _adopt(self, statistics: RegressionStatistics, *, final: bool) -> Self:
        super()._adopt(statistics, final=final)
        self._draws = None
        return self

    def _state(self) -> LassoState:
        return LassoState(draws=self.draws_, statistics=self._statistics)

    def _restore(self, state: LassoState) -> Self:
        self._adopt(state.statistics, final=False)
        self._draws = state.draws
        return self

    # Fitted state.

    @property
    def coef_(self) -> Floats:
        """The coefficients at the mode, in the order of `summary`. Zeros are exact."""
        return self._density.peak[self._layout().slices["coef"]].copy()

    @property
    def intercept_(self) -> float:
        """The intercept at the mode, or 0 if there is none."""
        return float(self._density.peak[0]) if self._intercept else 0.0

    @property
    def noise_variance_(self) -> float:
        """The noise variance in force, given or estimated."""
        variance = self._density.likelihood.noise_variance
        assert variance is not None
        return variance

    @property
    def n_dropped_(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        self._require_fit()
        return self._statistics.n_dropped

    # Prediction.

    @by_partition
    def predict(self, X: Any) -> Floats:
        """Return the height of the line at the mode, for each row."""
        table, coef = self._rows(X), self.coef_
        blocks = self._statistics.design.blocks(table, intercept=self._intercept)
        return np.concatenate([block @ coef for block in blocks]) + self.intercept_

    @by_partition
    def predict_interval(
        self, X: Any, level: float = 0.95, *, noise: bool = True, draws: Any = None, seed: Seed = 0
    ) -> Floats:
        """Return the ends of each row's central predictive interval, with shape (rows, 2).

        The ends are Monte Carlo estimates. Past two parameters, `sample` must have run.

        Parameters
        ----------
        noise
            Whether to predict a new observation. Otherwise, predict the line's height.
        draws, seed
            What `sample` returned, or how many exact draws to make from ``seed``. By default, the
            draws that `sample` kept.
        """
        table, tails = self._rows(X), tail_probabilities(level)
        terms = self._statistics.design.matrix(table, intercept=self._intercept)
        values = self._layout().unflatten(self._points(draws, seed))
        ends = np.empty((len(terms), 2))
        for start in range(0, len(terms), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            heights = terms[block] @ values["coef"].T + values.get("intercept", 0.0)
            if noise:
                ends[block] = _blurred_quantiles(heights, self.noise_variance_**0.5, tails).T
            else:
                ends[block] = np.quantile(heights, tails[:, 0], axis=1).T
        return ends

    # Hooks.

    def _mle(self) -> Estimate:
        return self._density.likelihood.mle()

    def _log_likelihood(self, points: Floats) -> Floats:
        return self._density.likelihood.log_likelihood(points)

    def _confidence_distribution(self) -> Marginals | None:
        likelihood = self._density.likelihood
        if self._arguments["noise_variance"] is not None:
            return likelihood.confidence_distribution()
        pivots = replace(likelihood, noise_variance=None).confidence_distribution()
        return None if pivots is None else pivots.take(np.arange(self._layout().size))

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        from bayestwin.pymc_models.lasso import textbook

        rows = Counted.of(self._rows(X), y, sample_weight, self.missing)
        target = textbook(
            self._statistics.design.matrix(rows.table, intercept=self._intercept),
            as_measurements(rows.y, rows.table.n_rows),
            rows.weights,
            self._density.prior,
            self.noise_variance_,
            self._layout(),
        )
        return replace(target, rows={"y": rows.positions}) if rows.renumbered else target

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.lasso import collapsed

        moments = self._statistics.free(intercept=self._intercept)
        return collapsed(moments, self._density.prior, self.noise_variance_, self._layout())

    def _describe(self) -> Description:
        prior = self._density.prior
        formulas = [
            f"y ~ Normal({'intercept + ' * self._intercept}x · coef, noise_variance)",
            f"coef ~ Laplace(0, {shown(prior.coef_scale)})",
            *[intercept_formula(prior)] * self._intercept,
            f"noise_variance = {self.noise_variance_:.6g}",
        ]
        details = baseline_sentences(self._statistics.design, intercept=self._intercept)
        if self._automatic:
            details.append("The default prior has scale 1 for standardised columns and target.")
        return Description("Bayesian lasso", formulas, details)


def _blurred_quantiles(heights: Floats, sd: float, tails: Floats) -> Floats:
    """Return quantiles of each row's equal mixture of normals, centred on its ``heights``."""
    shift = sd * special.ndtri(tails)
    low, high = heights.min(axis=1) + shift, heights.max(axis=1) + shift
    for _ in range(16):  # by then the bracket is far narrower than the Monte Carlo error
        middle = (low + high) / 2
        short = special.ndtr((middle[..., None] - heights) / sd).mean(axis=-1) < tails
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return (low + high) / 2
