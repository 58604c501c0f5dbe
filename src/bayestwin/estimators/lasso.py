"""The Bayesian lasso."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, override

import numpy as np

from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form import lasso as exact
from bayestwin.closed_form.quadrature import MOST_PARAMETERS, Quadrature
from bayestwin.closed_form.regression_classical import Classical
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.estimators.arguments import checked_flag, checked_prior
from bayestwin.estimators.descriptions.linear import describe_lasso
from bayestwin.estimators.linear import LinearRegressor, ShrinkagePath
from bayestwin.estimators.nonconjugate import NonconjugateEstimator
from bayestwin.interface.pair import TwinPair
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Marginals
from bayestwin.priors import Laplace
from bayestwin.priors._fields import require_positive
from bayestwin.priors.shrinkage_default import default_lasso_prior, default_noise_variance
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.partitions import by_partition
from bayestwin.target import Target

_ROWS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True, eq=False)
class LassoState:
    """What a saved lasso holds besides its arguments."""

    statistics: RegressionStatistics
    draws: Floats | None


class BayesianLasso(NonconjugateEstimator, LinearRegressor):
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

    saved_types = (LassoState, RegressionStatistics)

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

    @override
    def solve(self, statistics: RegressionStatistics) -> Solution[Any]:
        intercept = checked_flag(self.fit_intercept, "fit_intercept")
        prior = checked_prior(self.prior, ("auto",), Laplace)
        statistics.require_range()
        moments = statistics.free(intercept=intercept)
        labels = statistics.design.labels(intercept=intercept)
        notes = statistics.design.notes(statistics.count)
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

    @override
    def saved_state(self) -> LassoState:
        return LassoState(draws=self.draws_, statistics=self._statistics)

    @override
    def restore(self, state: LassoState) -> Self:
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

    # Prediction.

    @by_partition
    def predict(self, X: Any) -> Floats:
        """Return the height of the line at the mode, for each row."""
        return self._predictions(X)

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
        terms, tails = self._terms(X), tail_probabilities(level)
        values = self._layout().unflatten(self._points(draws, seed))
        ends = np.empty((len(terms), 2))
        for start in range(0, len(terms), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            heights = terms[block] @ values["coef"].T + values.get("intercept", 0.0)
            if noise:
                ends[block] = exact.noisy_quantiles(heights, self.noise_variance_**0.5, tails).T
            else:
                ends[block] = np.quantile(heights, tails[:, 0], axis=1).T
        return ends

    # Hooks.

    def twin_pair(self) -> TwinPair:
        """Return the record of this fit's two twins."""
        return TwinPair(
            layout=self._layout(),
            solution=self.solution_,
            describe=self._describe,
            textbook=self._textbook,
            collapsed=self._collapsed,
            mle=self._mle,
            log_likelihood=self._log_likelihood,
            confidence_distribution=self._confidence_distribution,
        )

    def _mle(self) -> Estimate:
        return self._density.likelihood.mle()

    def _log_likelihood(self, points: Floats) -> Floats:
        return self._density.likelihood.log_likelihood(points)

    def _confidence_distribution(self) -> Marginals | None:
        likelihood = self._density.likelihood
        if self.fitted_params_["noise_variance"] is not None:
            return likelihood.confidence_distribution()
        pivots = replace(likelihood, noise_variance=None).confidence_distribution()
        return None if pivots is None else pivots.take(np.arange(self._layout().size))

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        from bayestwin.pymc_models.lasso import textbook

        terms, targets, counted = self._counted_terms(X, y, sample_weight)
        prior, variance = self._density.prior, self.noise_variance_
        target = textbook(terms, targets, counted.weights, prior, variance, self._layout())
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.lasso import collapsed

        return collapsed(self._moments, self._density.prior, self.noise_variance_, self._layout())

    @override
    def shrinkage_path(self) -> ShrinkagePath:
        multiples, coef = exact.path(self._density)
        return ShrinkagePath(kind="lasso", penalties=multiples, coef=coef, marked=1.0)

    def _describe(self) -> Description:
        prior, variance, design = self._density.prior, self.noise_variance_, self._design
        return describe_lasso(
            prior, variance, design, intercept=self._intercept, automatic=self._automatic
        )
