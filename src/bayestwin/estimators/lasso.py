"""The Bayesian lasso."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, override

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form import lasso as exact
from bayestwin.closed_form.known_mode import LazySolution
from bayestwin.closed_form.regression_classical import Classical
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate
from bayestwin.description import Description
from bayestwin.errors import InputError, Model
from bayestwin.estimators.arguments import checked_flag, checked_prior, counted_values
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.descriptions.nonconjugate import describe_lasso
from bayestwin.estimators.gaussian_noise import fit_quality, row_precisions, summarise
from bayestwin.estimators.linear import ShrinkagePath, new_precisions, score
from bayestwin.estimators.nonconjugate import NonconjugateEstimator, RowDensities
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.marginals import Marginals, Mixture, Normal
from bayestwin.priors import Laplace, NormalCoefficients
from bayestwin.priors._fields import require_positive
from bayestwin.priors.shrinkage_default import default_lasso_prior, default_noise, widening_note
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted
from bayestwin.tables.targets import as_measurements
from bayestwin.target import Target


@dataclass(frozen=True, kw_only=True, eq=False)
class LassoState:
    """What a saved lasso holds besides its arguments.

    ``draws`` are the latest of ``sample``. ``obstacle`` says why the posterior of these statistics
    is not to be integrated, if it is not.
    """

    statistics: RegressionStatistics
    draws: Floats | None
    obstacle: str


class BayesianLasso(
    RegressorMixin, NonconjugateEstimator, ConjugateEstimator[RegressionStatistics]
):
    """Linear regression with a Laplace prior, whose MAP is the lasso.

    ::

        coef ~ Laplace(0, coef_scale)
        noise_variance ~ InverseGamma(variance_shape, variance_scale), or known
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
        Its known value. By default it is a parameter, and is integrated with the rest.
    fit_intercept, missing, unseen
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    coef_, intercept_
        The line at the mode: an array of shape (terms,) whose zeros are exact, and a float.
    noise_variance_
        The known noise variance, or else its estimate by least squares.

    Notes
    -----
    The mode is joint: ``coef_`` is the lasso at the noise variance in the ``map`` column of
    `summary`. A strong prior can make two modes, a steep line with little noise and a flat one with
    much. ``coef_`` is then the higher, and the posterior weighs both. Where collinear columns can
    trade places, the mode is not unique: ``coef_`` holds one of the modes, and ``map`` is NaN for
    the columns involved.

    The posterior is integrated as a scale mixture of normals, which has no kink. A lattice serves
    up to four shrunk coefficients, or three and the noise variance, and importance sampling serves
    the rest. A draw costs the same at any number of rows.

    References
    ----------
    Tibshirani, "Regression shrinkage and selection via the lasso", JRSS B 58, 1996.

    Examples
    --------
    >>> model = BayesianLasso(Laplace(coef_scale=0.2), noise_variance=1, fit_intercept=False)
    >>> model.fit([[1], [1], [-1], [-1]], [1, 1, -1, -1]).summary().iloc[0, :3].round(3).to_dict()
    {'mle': 1.0, 'map': 0.0, 'mean': 0.238}
    """

    per_row = ("precision_weight",)
    saved_types = (LassoState, RegressionStatistics)
    summarise = summarise
    score = score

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
    def solve(self, statistics: RegressionStatistics) -> LazySolution:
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
        guess = default_noise(moments, fit, intercept=intercept)
        if (known := self.noise_variance) is not None:
            require_positive(noise_variance=known)
            known = float(known)
        noise = known or guess.variance
        if automatic := not isinstance(prior, Laplace):
            stated = None if prior == "auto" else prior
            prior, remarks = default_lasso_prior(moments, labels, noise, intercept=intercept)
            prior = prior if stated is None else replace(prior, normal=stated)
            notes += remarks
        if guessed := known is None and prior.variance_shape is None:
            prior = replace(prior, variance_shape=guess.shape, variance_scale=guess.scale)
            notes += guess.notes

        def density_under(prior: Laplace, variance: float | None) -> exact.LassoDensity:
            likelihood = Classical(
                moments=moments, labels=labels, intercept=intercept, noise_variance=variance
            )
            return exact.solve(likelihood, prior.expanded(labels, intercept=intercept), fit)

        if automatic:
            narrow = prior.coef_scale
            scales = exact.unshrunk(density_under(prior, noise), fit).widened(narrow)
            if scales is not None:
                notes.append(widening_note(labels, scales > narrow))
                prior = replace(prior, coef_scale=scales)
        density = density_under(prior, known)
        proper = density.prior.intercept_variance is not None or not intercept
        if automatic or (proper and guessed):
            notes.append(DATA_DEPENDENT_EVIDENCE)
        return LazySolution(density, prior, notes, proper=proper)

    @override
    def _adopt(self, statistics: RegressionStatistics, *, final: bool) -> Self:
        super()._adopt(statistics, final=final)
        self._draws = None
        return self

    @override
    def saved_state(self) -> LassoState:
        draws, solution = self.draws_, self._solution
        obstacle = solution.density.obstacle if isinstance(solution, LazySolution) else ""
        return LassoState(statistics=self._statistics, draws=draws, obstacle=obstacle)

    @override
    def restore(self, state: LassoState) -> Self:
        self._adopt(state.statistics, final=False)
        if state.obstacle:
            self.commit(self._schema, self.solution_.with_obstacle(state.obstacle))
        self._draws = state.draws
        return self

    # Fitted state.

    @property
    def noise_variance_(self) -> float:
        """The known noise variance, or else its estimate by least squares."""
        if (known := self._density.likelihood.noise_variance) is not None:
            return known
        fit = LeastSquares.resolved(self._moments, centred=self._intercept)
        return default_noise(self._moments, fit, intercept=self._intercept).variance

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

        The arguments are those of `BayesianLinearRegression.fit_quality`.
        """
        points, known = self._points(draws, seed), self._density.likelihood.noise_variance
        return fit_quality(self.posterior_, points, self._moments, known, level)

    # Prediction.

    def _noise_variances(self, points: Floats) -> Floats:
        known = self._density.likelihood.noise_variance
        return points[:, -1] if known is None else np.full(len(points), known)

    @by_partition
    def predict(self, X: Any) -> Floats:
        """Return the height of the line at the mode, with shape (rows,)."""
        return self._predictions(X)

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
        points, ends = self._points(draws, seed), np.empty((len(terms), 2))
        shares, variances = np.full(len(points), 1 / len(points)), self._noise_variances(points)
        for block in blocks(len(terms), len(points)):
            heights = self._lines(terms[block], points)
            if noise:
                fields = heights.T, np.sqrt(variances[:, None] / precisions[block])
                ends[block] = Mixture.of(shares, Normal, fields).quantile(tails).T
            else:
                ends[block] = np.quantile(heights, tails[:, 0], axis=1).T
        return ends

    # Hooks.

    @override
    def _mle(self) -> Estimate:
        return self._density.likelihood.mle()

    @override
    def _confidence_distribution(self) -> Marginals | None:
        return self._density.likelihood.confidence_distribution()

    @override
    def _row_log_densities(
        self, X: Any, counted: Counted, points: Floats, precision_weight: Any = None
    ) -> RowDensities:
        terms, y = self._terms(counted.table), as_measurements(counted.y, counted.table.n_rows)
        precisions = counted_values("precision_weight", precision_weight, X, counted)

        def log_densities(block: slice) -> Floats:
            variances = self._noise_variances(points) / precisions[block, None]
            squares = (y[block, None] - self._lines(terms[block], points)) ** 2
            return -(squares / variances + np.log(2 * np.pi * variances)) / 2

        return log_densities

    @override
    def _textbook(self, X: Any, y: Any, sample_weight: Any, precision_weight: Any = None) -> Target:
        from bayestwin.pymc_models.lasso import textbook

        terms, targets, counted = self._counted_terms(X, y, sample_weight)
        prior, variance = self._density.prior, self._density.likelihood.noise_variance
        precisions, layout = row_precisions(precision_weight, X, counted), self._layout()
        target = textbook(terms, targets, counted.weights, prior, variance, layout, precisions)
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.lasso import collapsed

        prior, variance = self._density.prior, self._density.likelihood.noise_variance
        return collapsed(self._moments, prior, variance, self._layout())

    def shrinkage_path(self) -> ShrinkagePath:
        """Return the lasso path from next to no penalty to a crushing one."""
        multiples, coef = exact.path(self._density)
        return ShrinkagePath(kind="lasso", penalties=multiples, coef=coef, marked=1.0)

    @override
    def _describe(self) -> Description:
        prior, variance = self._density.prior, self._density.likelihood.noise_variance
        return describe_lasso(
            prior, variance, self._design, intercept=self._intercept, automatic=self._automatic
        )
