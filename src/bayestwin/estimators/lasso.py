"""The Bayesian lasso."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, override

import numpy as np

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form import lasso as exact
from bayestwin.closed_form.regression_classical import Classical
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, Model
from bayestwin.estimators.arguments import checked_flag, checked_prior, counted_values
from bayestwin.estimators.descriptions.nonconjugate import describe_lasso
from bayestwin.estimators.linear import LinearRegressor, ShrinkagePath, new_precisions
from bayestwin.estimators.nonconjugate import LeftOut, NonconjugateRegressor
from bayestwin.interface.pair import TwinPair
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Marginals, Normal
from bayestwin.priors import Laplace, NormalCoefficients
from bayestwin.priors._fields import require_positive
from bayestwin.priors.shrinkage_default import (
    default_lasso_prior,
    default_noise_variance,
    widening_note,
)
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Unseen
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted, dropped_note, weights_note
from bayestwin.tables.targets import as_measurements
from bayestwin.target import Target


@dataclass(frozen=True, kw_only=True, eq=False)
class LassoState:
    """What a saved lasso holds besides its arguments.

    Files of formats 1 and 2 lack ``legacy``, and so keep the answers that they had: their
    default prior is never widened, and past two parameters their summary comes from the draws.
    """

    statistics: RegressionStatistics
    draws: Floats | None
    legacy: bool = True


class BayesianLasso(NonconjugateRegressor, LinearRegressor):
    """Linear regression with a Laplace prior, whose MAP is the lasso.

    ::

        coef ~ Laplace(0, coef_scale)
        y ~ Normal(intercept + X @ coef, noise_variance)

    `fit` finds the exact mode, zeros included. The posterior itself gives zero no special weight,
    and is integrated when it is first asked for. The prior is not conjugate, but the rows have
    sufficient statistics, so fits can be merged.

    Parameters
    ----------
    prior
        A `bayestwin.priors.Laplace` record, or ``"auto"`` for scale 1 on standardised columns and
        target, widened where that would overrule the rows, and a wide normal on the line's height
        at the columns' means. That is weak, so it makes few zeros. A
        `bayestwin.priors.NormalCoefficients` gives some coefficients a normal prior instead.
    noise_variance
        Its known value. By default it is estimated by least squares first, then held fixed.
    fit_intercept, missing, unseen
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    coef_, intercept_
        The line at the mode: an array of shape (terms,) whose zeros are exact, and a float.
    noise_variance_
        The noise variance in force.

    References
    ----------
    Tibshirani, "Regression shrinkage and selection via the lasso", JRSS B 58, 1996.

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
        unseen: Unseen = "raise",
    ) -> None:
        self.prior = prior
        self.noise_variance = noise_variance
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.unseen = unseen

    # Fitting.

    @override
    def solve(self, statistics: RegressionStatistics, *, widen: bool = True) -> Solution[Any]:
        intercept = checked_flag(self.fit_intercept, "fit_intercept")
        prior = checked_prior(self.prior, ("auto",), Laplace, NormalCoefficients)
        statistics.require_range()
        moments = statistics.free(intercept=intercept)
        labels = statistics.design.labels(intercept=intercept)
        if not labels:
            raise InputError(
                "the lasso has no column to shrink; for an intercept alone, use ",
                Model("BayesianLinearRegression"),
            )
        notes = statistics.design.notes(statistics.count)
        fit = LeastSquares.resolved(moments, centred=intercept)
        if self.noise_variance is None:
            noise, remark = default_noise_variance(moments, fit, intercept=intercept)
            notes.append(remark)
        else:
            require_positive(noise_variance=self.noise_variance)
            noise = float(self.noise_variance)
        if automatic := not isinstance(prior, Laplace):
            stated = None if prior == "auto" else prior
            prior, remarks = default_lasso_prior(moments, labels, noise, intercept=intercept)
            prior = prior if stated is None else replace(prior, normal=stated)
            notes += remarks
        proper = prior.intercept_variance is not None or not intercept
        if automatic or (proper and self.noise_variance is None):
            notes.append(DATA_DEPENDENT_EVIDENCE)
        likelihood = Classical(
            moments=moments, labels=labels, intercept=intercept, noise_variance=noise
        )
        coef = Parameter("coef", {"column": labels})
        layout = Layout((Parameter("intercept"), coef) if intercept else (coef,))

        def density_under(prior: Laplace) -> exact.LassoDensity:
            return exact.solve(likelihood, prior.expanded(labels, intercept=intercept), layout, fit)

        density, narrow = density_under(prior), prior.coef_scale
        scales = exact.unshrunk(density, fit).widened(narrow) if automatic and widen else None
        if scales is not None:
            notes.append(widening_note(labels, scales > narrow))
            density = density_under(prior := replace(prior, coef_scale=scales))
        return Solution(posterior=density, prior=prior, log_evidence=np.nan, notes=notes)

    def _adopt(self, statistics: RegressionStatistics, *, final: bool) -> Self:
        super()._adopt(statistics, final=final)
        self._draws, self._legacy = None, False
        return self

    @property
    def _keeps_old_summary(self) -> bool:
        return self._legacy

    @override
    def saved_state(self) -> LassoState:
        return LassoState(draws=self.draws_, statistics=self._statistics, legacy=self._legacy)

    @override
    def restore(self, state: LassoState) -> Self:
        statistics = state.statistics
        self._adopt(statistics, final=False)
        if state.legacy and isinstance(self._solution, Solution):
            solution = self.solve(statistics, widen=False)
            solution.notes[:0] = dropped_note(statistics.n_dropped) + weights_note(statistics.count)
            self.commit(statistics.schema, solution)
        self._draws, self._legacy = state.draws, state.legacy
        return self

    # Fitted state.

    @property
    def noise_variance_(self) -> float:
        """The noise variance in force, given or estimated."""
        variance = self._density.likelihood.noise_variance
        assert variance is not None
        return variance

    # Prediction.

    @by_partition
    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        noise: bool = True,
        precision_weight: Any = None,
        draws: Any = None,
        seed: Seed = 0,
    ) -> Floats:
        """Return Monte Carlo estimates of each row's central interval, with shape (rows, 2).

        Parameters
        ----------
        noise
            Whether to predict a new observation. Otherwise, predict the line's height.
        precision_weight
            Of each new row, as in `fit`.
        draws, seed
            What `sample` returned, or how many independent draws to make from ``seed``. By default,
            the draws that `sample` kept, or else 4,000 independent ones.
        """
        terms, tails = self._terms(X), tail_probabilities(level)
        typical = self._statistics.moments.typical_precision
        precisions = new_precisions(precision_weight, len(terms), typical, noise=noise)
        points, sds = self._points(draws, seed), np.sqrt(self.noise_variance_ / precisions)
        ends = np.empty((len(terms), 2))
        for block in blocks(len(terms), len(points)):
            heights = self._lines(terms[block], points)
            if noise:
                ends[block] = exact.noisy_quantiles(heights, sds[block], tails).T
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

    def _left_out_variances(
        self, terms: Floats, y: Floats, precisions: Floats, weights: Floats | None
    ) -> Floats:
        """Return the noise variance that a fit without each row would hold."""
        held, likelihood = np.full(len(y), self.noise_variance_), self._density.likelihood
        if self.fitted_params_["noise_variance"] is not None:
            return held
        copies = 1.0 if weights is None else np.minimum(weights, 1)
        deleted = likelihood.deleted_variances(terms, y, precisions, copies)
        estimated = np.isclose(likelihood.residual_sd**2, held, atol=0) & np.isfinite(deleted)
        return np.where(estimated, deleted, held)

    @override
    def _row_log_densities(
        self, X: Any, counted: Counted, points: Floats, precision_weight: Any = None
    ) -> LeftOut:
        terms, y = self._terms(counted.table), as_measurements(counted.y, counted.table.n_rows)
        precisions = counted_values("precision_weight", precision_weight, X, counted)
        variances = self._left_out_variances(terms, y, precisions, counted.weights)
        rows, whole = Normal(y, np.sqrt(variances / precisions)), self._log_likelihood(points)
        powers = self.noise_variance_ / variances - 1
        return lambda block: (
            rows.take(np.arange(len(y))[block]).logpdf(self._lines(terms[block], points).T).T,
            powers[block, None] * (whole - whole.max()),
        )

    def _textbook(self, X: Any, y: Any, sample_weight: Any, precision_weight: Any = None) -> Target:
        from bayestwin.pymc_models.lasso import textbook

        terms, targets, counted = self._counted_terms(X, y, sample_weight)
        prior, variance = self._density.prior, self.noise_variance_
        precisions, layout = self._row_precisions(precision_weight, X, counted), self._layout()
        target = textbook(terms, targets, counted.weights, prior, variance, layout, precisions)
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
