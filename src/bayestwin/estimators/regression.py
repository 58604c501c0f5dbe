"""Bayesian linear regression."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast, override

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form import regression as exact
from bayestwin.closed_form.regression_classical import Classical
from bayestwin.closed_form.ridge import RidgePath
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate
from bayestwin.description import Description
from bayestwin.errors import InputError, Message, Option, Row
from bayestwin.estimators import marginal_means as means
from bayestwin.estimators.arguments import checked_flag, checked_prior
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.descriptions.linear import describe_regression
from bayestwin.estimators.gaussian_noise import fit_quality, row_precisions, summarise
from bayestwin.estimators.linear import (
    LinearModel,
    ShrinkagePath,
    by_term,
    new_precisions,
    score,
)
from bayestwin.estimators.regression_groups import group_log_densities, without_grouping
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Marginals, Normal, StudentT
from bayestwin.posterior import Posterior
from bayestwin.priors import (
    Improper,
    NormalCoefficients,
    RegressionKnownVariance,
    RegressionNormalInverseGamma,
)
from bayestwin.priors.regression_default import prior_in_force
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.sufficient_statistics.regression import RegressionStatistics, regression_moments
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.targets import as_measurements
from bayestwin.target import Target

_GAUSSIAN_PRIORS = (RegressionNormalInverseGamma, RegressionKnownVariance)
_PRECISION_NOTE = Message(
    "noise_variance is that of a row of precision weight 1; for intervals, give the new rows' ",
    Option("precision_weight"),
    ".",
)


def _is_automatic(prior: Any) -> bool:
    """Say whether any of a prior is built from the rows."""
    return bool(getattr(prior, "rest", prior) == "auto")


def _update(prior: Any, moments: Moments, layout: Layout) -> exact.RegressionSolution:
    if not isinstance(prior, NormalCoefficients) and getattr(prior, "scaled", True):
        return exact.update(prior, moments, layout)
    from bayestwin.closed_form import regression_natural

    return regression_natural.update(prior, moments, layout)


class BayesianLinearRegression(
    RegressorMixin, LinearModel, ConjugateEstimator[RegressionStatistics]
):
    """Linear regression with Gaussian noise, and its exact posterior.

    ::

        y ~ Normal(intercept + X @ coef, noise_variance / precision_weight)

    `fit` takes a ``precision_weight`` for each row, which is 1 by default. A ``sample_weight``
    instead counts copies of a row.

    Text and categorical columns become indicators, with the first level as the baseline: in
    declared order for a categorical dtype, and in sorted order for text. A level without rows is
    never the baseline. Without an intercept, the first such column keeps all its levels.

    Parameters
    ----------
    prior
        ``"auto"``, which is proper and weak; ``"reference"``, which reproduces the classical
        intervals; or a record from `bayestwin.priors`: `NormalCoefficients`, in natural units,
        `RegressionNormalInverseGamma`, `RegressionKnownVariance` or `Improper`.
    fit_intercept
        Whether the line has an intercept.
    missing
        Whether to refuse rows that have a missing cell, or to drop them and count them in
        ``n_dropped_``. Rows to predict for must be complete either way.
    unseen
        Whether to refuse to predict for a level that was not fitted, or to warn and give it the
        ``"average"`` of the fitted levels.
    widen_prior
        Whether few rows get a vaguer default prior, under which intervals still cover.

    Attributes
    ----------
    coef_, coef_names_
        The coefficients' posterior means and their labels, with shape (terms,).
    intercept_
        The intercept's posterior mean, or 0.
    posterior_, prior_, log_evidence_, notes_
        The exact posterior, the prior in force, the log marginal likelihood, and remarks.

    Notes
    -----
    Unusual tables are treated as follows.

    - Levels may first appear in any batch. One that a categorical dtype declares, but that has no
      rows, takes its coefficient from the prior.
    - Text that is mostly numbers, or that has a level for every second row, becomes indicators like
      any other. A note says that it is probably a quantity, an identifier or a date.
    - A frame without columns fits an intercept alone.
    - Constant or collinear columns, and more columns than rows, are accepted under a proper prior,
      and the MLE is NaN where it is not unique. An improper prior is refused, with the columns
      named.
    - An exact fit under an improper prior has no posterior. ``coef_`` and `predict` keep the
      least-squares line.
    - Under a proper conjugate record, `partial_fit` on an empty table gives the prior's
      predictions.
    - ``RFE`` and ``SelectFromModel`` are refused on columns of labels. Select among the columns of
      `design_matrix` instead.

    Cross products are held in double-double arithmetic, with about 28 digits. A table of more than
    65,536 cells is first summed in floats, which keeps about twelve. It is summed again, which
    takes several times as long, only if some column or the target has a variance inflation factor
    above 10,000. A column counts as collinear when those before it leave less than 1e-12 of its sd,
    or less than the rounding of a float32 or float16 input. Nothing but the prior is added to a
    diagonal.

    References
    ----------
    Gelman et al., *Bayesian Data Analysis*, third edition, chapter 14.

    Examples
    --------
    >>> X, y = [[100], [101], [102], [103], [104]], [1, 3, 2, 5, 4]
    >>> model = BayesianLinearRegression(prior="reference").fit(X, y)
    >>> model.predict_interval([[102]]).round(2).tolist()
    [[-0.82, 6.82]]
    """

    per_row = ("precision_weight",)
    saved_types = (RegressionStatistics,)
    _prediction_options = ("unseen",)
    summarise = summarise
    score = score
    factors = means.factors
    marginal_means = means.marginal_means
    pairwise = means.pairwise

    def __init__(
        self,
        prior: Any = "auto",
        *,
        fit_intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        unseen: Unseen = "raise",
        widen_prior: bool = True,
    ) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.unseen = unseen
        self.widen_prior = widen_prior

    # Fitting.

    def _solvable_without_rows(self, statistics: RegressionStatistics) -> bool:
        conjugate = isinstance(self.prior, _GAUSSIAN_PRIORS) and getattr(self.prior, "scaled", True)
        if not (conjugate and statistics.design.numeric):
            return False
        return not self.fit_intercept or self.prior.intercept_variance is not None

    @override
    def solve(self, statistics: RegressionStatistics) -> exact.RegressionSolution:
        intercept = checked_flag(self.fit_intercept, "fit_intercept")
        prior = checked_prior(
            self.prior, ("auto", "reference"), *_GAUSSIAN_PRIORS, NormalCoefficients, Improper
        )
        statistics.require_range()
        moments = statistics.free(intercept=intercept)
        labels = statistics.design.labels(intercept=intercept)
        prior, remarks = prior_in_force(
            prior,
            moments,
            labels,
            intercept=intercept,
            widen=checked_flag(self.widen_prior, "widen_prior"),
        )
        notes = statistics.design.notes(statistics.count) + remarks
        if _is_automatic(self.prior):
            notes.append(DATA_DEPENDENT_EVIDENCE)
        if moments.copies is not None:
            notes.append(_PRECISION_NOTE)
        parameters = [Parameter("intercept")] if intercept else []
        parameters.append(Parameter("coef", {"column": labels}))
        if not isinstance(prior, RegressionKnownVariance):
            parameters.append(Parameter("noise_variance"))
        solution = _update(prior, moments, Layout(tuple(parameters)))
        solution.notes[:0] = notes
        return solution

    # Fitted state.

    @property
    def _fit(self) -> exact.RegressionSolution:
        return cast("exact.RegressionSolution", self.solution_)

    @property
    def _predictor(self) -> exact.Predictor:
        return self._fit.predictor or self.posterior_

    @property
    def _classical(self) -> Classical:
        labels = self._layout().coords["column"]
        if not self._statistics.count:
            raise InputError("there are no rows yet, and so there is no likelihood")
        return Classical(
            moments=self._moments,
            labels=labels,
            intercept=self._intercept,
            noise_variance=self._known_variance,
        )

    @property
    @by_term
    def coef_(self) -> Floats:
        """The posterior means of the coefficients, in the order of `summary`."""
        return self._fit.line.coef.copy()

    @property
    def intercept_(self) -> float:
        """The posterior mean of the intercept, or 0 if there is none."""
        return self._fit.line.intercept

    @property
    def _known_variance(self) -> Any:
        """The noise variance, or None if it is a parameter."""
        return getattr(self.prior_, "noise_variance", None)

    @property
    def _design(self) -> Design:
        return self._statistics.design

    @property
    def _term_means(self) -> Floats:
        return self._statistics.moments.mean[:-1]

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
        points = self._points(draws, seed)
        return fit_quality(self.posterior_, points, self._moments, self._known_variance, level)

    # Prediction.

    @by_partition
    def predict(self, X: Any, return_std: bool = False, *, precision_weight: Any = None) -> Any:
        """Return the predictive means and, if asked, the sds of new observations.

        Each has shape (rows,). The sds allow for the new rows' ``precision_weight``.
        """
        means = self._predictions(X)
        if not return_std:
            return means
        sds = self.predictive(X, precision_weight=precision_weight).sd()
        return means, np.nan_to_num(sds, nan=np.inf, posinf=np.inf)

    def predictive(self, X: Any, *, noise: bool = True, precision_weight: Any = None) -> Marginals:
        """Return each row's predictive distribution: Student-t, or normal if the noise is known.

        Under `NormalCoefficients`, or the default prior of few rows, it is a mixture of normals.
        The result has ``mean()``, ``sd()``, ``logpdf(y)``, ``cdf(y)`` and ``quantile(p)``.
        Their arguments have an entry for each row. A column, such as ``[[0.05], [0.95]]``, gives
        several quantiles of each row.

        Parameters
        ----------
        noise
            Whether to predict a new observation. Otherwise, predict the line's height.
        precision_weight
            Each new row's, or one for all. By default it is 1, with a warning if the geometric
            mean of the fitted rows' weights is under 1/4 or over 4.
        """
        table = self.fitted_table(X)
        precisions = new_precisions(
            precision_weight, table.n_rows, self._statistics.moments.typical_precision, noise=noise
        )
        return self._predictor.at(self._term_blocks(table), (1.0 if noise else 0.0) / precisions)

    @by_partition
    def predict_interval(
        self, X: Any, level: float = 0.95, *, noise: bool = True, precision_weight: Any = None
    ) -> Floats:
        """Return the ends of each row's central `predictive` interval, with shape (rows, 2)."""
        tails = tail_probabilities(level)
        distribution = self.predictive(X, noise=noise, precision_weight=precision_weight)
        if not (isinstance(distribution, StudentT | Normal) and len(distribution)):
            return distribution.quantile(tails).T
        # Rows differ only in location and scale, so one row's quantiles serve them all.
        standard = replace(distribution.take([0]), location=0.0, scale=1.0).quantile(tails)
        return (distribution.location + distribution.scale * standard).T

    def leave_one_out(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        by: Any = None,
        precision_weight: Any = None,
    ) -> pd.Series:
        """Return each target's exact log predictive density given the other rows.

        Pass the rows that were fitted. The prior stays fixed, even if it is ``"auto"``. The result
        is indexed by row position, and its sum is the quantity that ArviZ's LOO estimates. Of a
        row that ``sample_weight`` counts several times one copy leaves, so weight that sum too.

        ``by`` names a column of ``X`` that holds groups, and need not have been fitted. Each group
        then leaves whole, and the result has the joint log density of its rows, by its label.
        """
        if by is not None:
            X, groups = without_grouping(
                X, by, self._statistics.schema, self.row_weights, y, sample_weight
            )
        counted = self.counted_rows(X, y, sample_weight)
        weights, kept = counted.weights, counted.positions
        rows, targets = self._terms(counted.table), as_measurements(counted.y, len(kept))
        precisions = row_precisions(precision_weight, X, counted)
        given, fitted = regression_moments([rows], targets, weights, precisions), self._moments
        spread = np.sqrt(fitted.scatter.diagonal())
        if not (
            np.isclose(given.count, fitted.count, rtol=1e-9, atol=0)
            and np.isclose(given.n_observations, fitted.n_observations, rtol=1e-9, atol=0)
            and np.allclose(given.mean, fitted.mean, rtol=1e-12, atol=1e-8 * spread)
            and np.allclose(given.scatter, fitted.scatter, atol=1e-8 * np.outer(spread, spread))
        ):
            raise InputError(
                "leave_one_out needs the rows and weights that were fitted; for other rows, use "
                "predictive(X).logpdf(y)"
            )
        if by is not None:
            refit = partial(_update, self.prior_, layout=self._layout())
            fitted_rows = rows, targets, weights, precisions
            return group_log_densities(
                self.posterior_, refit, *fitted_rows, groups.iloc[kept], self._known_variance
            )
        ones = np.ones(len(kept))
        leaving = ones if weights is None else np.minimum(weights, 1)
        densities = self._predictor.leave_one_out(
            rows, targets, leaving, ones if precisions is None else precisions
        )
        if (essential := np.isnan(densities)).any():
            raise InputError(
                "without the row ",
                Row(int(kept[essential.argmax()])),
                " the posterior is improper, or too nearly so to compute; use a more informative "
                "prior",
            )
        return pd.Series(densities, index=pd.Index(kept, name="row"), name="log_density")

    # Least squares and ridge.

    def least_squares(self) -> pd.DataFrame:
        """Tabulate the classical estimates and standard errors, which owe nothing to the prior.

        ``.attrs`` holds the ``residual_sd``, its degrees of freedom ``dof``, and ``notes``.
        """
        classical = self._classical
        estimates = classical.estimates()
        table = pd.DataFrame(
            {"estimate": estimates.point, "standard_error": classical.standard_errors()},
            index=pd.Index(self._layout().labels[: len(estimates.point)], name="parameter"),
        )
        notes = (
            [] if classical.dof > 0 else ["No degrees of freedom are left to estimate the noise."]
        )
        table.attrs.update(
            residual_sd=classical.residual_sd, dof=classical.dof, notes=estimates.notes + notes
        )
        return table

    def _ridge(self) -> RidgePath:
        moments = self._classical.moments
        return RidgePath.of(moments, intercept=self._intercept, noise_variance=self._known_variance)

    def ridge_path(self, penalties: ArrayLike) -> pd.DataFrame:
        """Tabulate ridge estimates, ``effective_dof`` and ``log_evidence``, a row a penalty.

        A penalty is the ``alpha`` of scikit-learn's ``Ridge``. Of the fitted prior, only a known
        noise variance is used. The evidence compares penalties, not models.

        The evidence takes the intercept as flat, and integrates an unknown noise variance out under
        the reference prior. The whole path comes from one singular value decomposition of the
        statistics.
        """
        values = np.atleast_1d(penalties)
        numeric = values.ndim == 1 and values.dtype.kind in "iuf"
        if not (numeric and (values > 0).all()):
            raise InputError(f"penalties must be positive numbers, not {penalties!r}")
        path, values = self._ridge(), values.astype(float)
        estimates = path.estimates(values)
        labels = self._layout().labels[: estimates.shape[1]]
        table = pd.DataFrame(estimates, index=pd.Index(values, name="penalty"), columns=labels)
        return table.assign(
            effective_dof=path.effective_dof(values), log_evidence=path.log_evidence(values)
        )

    def best_ridge_penalty(self) -> float:
        """Return the penalty of greatest evidence along the `ridge_path`.

        It is infinite if the evidence favours no coefficients at all, and 0 if it favours fitting
        the rows exactly.
        """
        return self._ridge().best_penalty()

    # Hooks.

    def shrinkage_path(self) -> ShrinkagePath | None:
        """Return the ridge path from next to no penalty to a crushing one, if any can shrink."""
        path = self._ridge()
        if not len(sizes := path.singular_values):
            return None
        penalties = np.geomspace(sizes.min() ** 2 / 100, sizes.max() ** 2 * 100, 120)
        coef = path.estimates(penalties)[:, self._layout().slices["coef"]]
        return ShrinkagePath(
            kind="ridge", penalties=penalties, coef=coef, marked=path.best_penalty()
        )

    def _layout(self) -> Layout:
        return self._fit.layout

    def _mle(self) -> Estimate:
        if not self.n_samples_seen_:
            return Estimate(np.full(self._layout().size, np.nan), ["There are no rows yet."])
        return self._classical.mle()

    def _log_likelihood(self, points: Floats) -> Floats:
        return self._classical.log_likelihood(points)

    def _confidence_distribution(self) -> Marginals | None:
        return self._classical.confidence_distribution() if self.n_samples_seen_ else None

    def _prior_distribution(self) -> Posterior | None:
        if np.isnan(self.log_evidence_):
            return None
        no_rows = Moments.empty(len(self.coef_) + 1)
        return _update(self.prior_, no_rows, self._layout()).posterior

    def _textbook(self, X: Any, y: Any, sample_weight: Any, precision_weight: Any = None) -> Target:
        from bayestwin.pymc_models.regression import textbook

        rows, targets, counted = self._counted_terms(X, y, sample_weight)
        precisions = row_precisions(precision_weight, X, counted)
        target = textbook(rows, targets, counted.weights, self.prior_, self._layout(), precisions)
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.regression import collapsed

        return collapsed(self._moments, self.prior_, self._layout())

    def _describe(self) -> Description:
        posterior, automatic = self.solution_.posterior, _is_automatic(self.fitted_params_["prior"])
        noise = self._known_variance or (
            np.nan if posterior is None else posterior.marginal("noise_variance").quantile(0.5)
        )
        return describe_regression(
            self.prior_,
            self._design,
            noise**0.5,
            intercept=self._intercept,
            automatic=automatic,
            weighted=self._statistics.moments.copies is not None,
        )
