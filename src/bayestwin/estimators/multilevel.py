"""Multilevel regression, and meta-analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, override

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from bayestwin._support.typing import Floats, Integers, Label, Seed
from bayestwin.closed_form.multilevel import fit as exact
from bayestwin.closed_form.multilevel.integrand import MultilevelIntegrand
from bayestwin.closed_form.multilevel.leave_out import FittedRows, leave_out
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import ImproperPosteriorError, InputError, Option, unknown
from bayestwin.estimators import marginal_means as means
from bayestwin.estimators import multilevel_results as results
from bayestwin.estimators.arguments import checked_flag, checked_prior, positive_per_row
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.descriptions.multilevel import describe_multilevel
from bayestwin.estimators.linear import LinearModel, by_term, new_precisions, score
from bayestwin.integration import with_remedy
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.marginals import Marginals
from bayestwin.priors.multilevel import Multilevel, completed
from bayestwin.priors.regression_natural import NormalCoefficients
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import (
    Grouping,
    combined_columns,
    label_columns,
    read_groups,
    with_dates_as_text,
)
from bayestwin.sufficient_statistics.multilevel.main_effects import (
    candidates,
    term_blocks,
    with_chosen_main_effects,
)
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import weights_after_dropping
from bayestwin.tables.table import Table, as_table
from bayestwin.tables.targets import as_measurements
from bayestwin.target import Target


def _remedy(statistics: MultilevelStatistics, arrangement: Arrangement) -> str:
    """Return the advice for a posterior that could not be integrated."""
    spread = statistics.pooled_fit.spreads[-1] * statistics.precision**0.5
    if 0 < arrangement.noise_sd < 1e-4 * spread and not statistics.known_noise:
        return (
            "the noise sd is under 1e-4 of the target's, which rounding swamps beside these "
            "groups; keep it larger, with an InverseGammaVariance prior for noise_sd"
        )
    return "centre the columns whose slopes vary, let fewer vary, or give the sds narrower priors"


def _precisions(
    n_rows: int, weights: Floats | None, standard_error: Any = None, precision_weight: Any = None
) -> Floats:
    if standard_error is None:
        return positive_per_row("precision_weight", precision_weight, n_rows, weights)
    if precision_weight is not None:
        both = Option("standard_error"), " or ", Option("precision_weight")
        raise InputError("give ", *both, ", not both; only the second leaves the noise sd unknown")
    return positive_per_row("standard_error", standard_error, n_rows, weights) ** -2.0


class BayesianMultilevelRegression(
    RegressorMixin, LinearModel, ConjugateEstimator[MultilevelStatistics]
):
    """Linear regression whose intercept, and any slopes, vary between groups of rows.

    ::

        effect[group] ~ Normal(0, a covariance with group_sd and group_correlation)
        y ~ Normal(intercept + X @ coef + effect[group] @ [1, varying columns], noise_variance)

    `fit` takes a ``precision_weight`` or a ``standard_error`` for each row. The latter replaces the
    noise variance, which makes the model a meta-analysis. Coefficients and effects are integrated
    by algebra and the rest numerically, to within ``posterior_.error`` posterior sds.

    Parameters
    ----------
    groups
        The column of ``X`` that holds each row's group; a list of such columns, nested or crossed;
        or a dict from each to the columns whose slopes vary too. ``"batch:cask"`` stands for each
        combination of two columns, and ``"batch/cask"`` for ``["batch", "batch:cask"]``. All other
        columns get coefficients.
    main_effects
        Which of the columns that are named only inside ``a:b`` get coefficients too, as labels: a
        list of them, True for all or False for none. ``"auto"`` takes each that could be a
        treatment. It leaves out one whose labels name the groups themselves and, with a note, one
        whose labels number over 100, or over ten and half the groups, or are collinear with other
        columns. In new rows, a new label there gets the fitted ones' average, with a warning.
    row_effects
        Whether rows with a ``standard_error`` get an sd of their own, ``group_sd[(row)]``, where
        every grouping has a group of several rows.
    prior
        ``"auto"``, which is proper and weak, or a `Multilevel` or `NormalCoefficients` record from
        `bayestwin.priors`.
    correlated
        Whether a group's intercept and slopes may be correlated.
    confounded
        What `fit_quality` does if the groups cannot be told from the noise: ``"raise"``, or
        ``"prior"`` to let the prior share out the variance between them.
    missing, unseen
        As for `BayesianLinearRegression`. A group that was never fitted is always a new group.

    Attributes
    ----------
    intercept_, coef_, coef_names_
        The population's posterior means, and the coefficients' labels.

    Notes
    -----
    A new group that differs from a fitted one only in case or spaces is warned of. A fit whose
    groups cannot be told from the noise still predicts, but has no ``mle`` or ``map``.

    Stated priors and uncorrelated slopes can create distant modes, so those fits climb from more
    starts, and weigh the modes that they find. A large design has time for fewer starts.

    References
    ----------
    Bates, Mächler, Bolker and Walker, "Fitting linear mixed-effects models using lme4", Journal of
    Statistical Software 67, 2015.

    Examples
    --------
    >>> schools = pd.DataFrame({"school": list("ABCDEFGH")})
    >>> gain, error = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    >>> model = BayesianMultilevelRegression("school").fit(schools, gain, standard_error=error)
    >>> model.predict(schools).round().tolist()
    [11.0, 8.0, 6.0, 8.0, 5.0, 6.0, 11.0, 8.0]
    """

    per_row = ("standard_error", "precision_weight")
    saved_types = (MultilevelStatistics, Grouping, RegressionStatistics)
    _prediction_options = ("unseen", "confounded")
    score = score
    factors = means.factors
    marginal_means = means.marginal_means
    pairwise = means.pairwise

    def __init__(
        self,
        groups: Any = None,
        *,
        prior: Any = "auto",
        correlated: bool = True,
        main_effects: Any = "auto",
        row_effects: bool = True,
        confounded: results.Confounded = "raise",
        missing: Literal["raise", "drop"] = "raise",
        unseen: Unseen = "raise",
    ) -> None:
        self.groups = groups
        self.prior = prior
        self.correlated = correlated
        self.main_effects = main_effects
        self.row_effects = row_effects
        self.confounded = confounded
        self.missing = missing
        self.unseen = unseen

    # Fitting.

    @override
    def summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: Any, **per_row: Any
    ) -> MultilevelStatistics:
        table = as_table(X) if earlier is None else self.fitted_table(X)
        table.require_columns()
        table = with_dates_as_text(table, groupings := read_groups(self.groups, table.schema))
        weights, n_dropped = weights_after_dropping(table, y, sample_weight, self.missing)
        names = candidates(self.main_effects, table, groupings, weights)
        if earlier is not None:
            earlier = earlier.with_main_effects(names)
            names = earlier.main_effects
        known_noise = per_row.get("standard_error") is not None
        statistics = MultilevelStatistics.of(
            table,
            as_measurements(y, table.n_rows, weights),
            weights,
            _precisions(table.n_rows, weights, **per_row) if per_row else None,
            groupings=groupings,
            main_effects=names,
            known_noise=known_noise,
            row_effects=checked_flag(self.row_effects, "row_effects") and known_noise,
            earlier=None if earlier is None else earlier.pooled.design,
        )
        return replace(statistics, n_dropped=n_dropped)

    @override
    def solve(self, statistics: MultilevelStatistics) -> Solution[Any]:
        correlated = checked_flag(self.correlated, "correlated")
        prior = checked_prior(self.prior, ("auto",), Multilevel, NormalCoefficients)
        automatic = isinstance(prior, str)
        if not isinstance(prior, Multilevel):
            prior = Multilevel(coefficients=None if automatic else prior)
        statistics.pooled.require_range()
        statistics, notes = with_chosen_main_effects(self.main_effects, statistics)
        # A grouping whose groups are single rows gives those rows their effects already.
        largest = min(np.bincount(own, statistics.sizes).max() for own in statistics.cells.T)
        statistics = replace(statistics, row_effects=statistics.row_effects and bool(largest > 1.5))
        exact.check_size(statistics, correlated=correlated)
        arrangement = Arrangement.of(statistics)
        prior, stated, more = completed(prior, statistics, arrangement, correlated=correlated)
        # As with an improper posterior, more rows may mend it.
        with with_remedy(_remedy(statistics, arrangement), ImproperPosteriorError):
            posterior = exact.update(
                prior, statistics, arrangement, correlated=correlated, automatic=automatic
            )
        notes += more + statistics.with_main_effects(()).pooled.design.notes(statistics.count)
        notes += results.design_notes(statistics, prior, correlated=correlated)
        if not stated:
            notes.append(DATA_DEPENDENT_EVIDENCE)
        evidence = posterior.log_integral
        return Solution(posterior=posterior, prior=prior, log_evidence=evidence, notes=notes)

    # Fitted state.

    @property
    def _model(self) -> MultilevelIntegrand:
        return self.posterior_.integrand

    @property
    def _modelled(self) -> MultilevelStatistics:
        """The statistics, with only the main effects and row effects that the model has."""
        return self._model.statistics

    @property
    def _design(self) -> Design:
        return self._modelled.pooled.design

    @property
    def _term_means(self) -> Floats:
        return self._modelled.pooled.moments.mean[:-1]

    @property
    def _line(self) -> Floats:
        """The posterior means of the intercept and the coefficients."""
        nodes = self.posterior_.nodes
        return nodes.moments(nodes.means, nodes.variances)[0]

    @property
    def coef_names_(self) -> np.ndarray:
        """The label of each coefficient: a column's name, or ``column=level`` for an indicator."""
        return super().coef_names_[1:]

    @property
    @by_term
    def coef_(self) -> Floats:
        """The posterior means of the coefficients."""
        return self._line[1:]

    @property
    def intercept_(self) -> float:
        """The posterior mean of the intercept."""
        return float(self._line[0])

    def label_columns(self, names: Sequence[str]) -> list[str]:
        """Return those of a table's columns that ``groups`` reads as labels."""
        return label_columns(self.groups, names)

    @override
    def fitted_levels(self) -> dict[int, Sequence[Label]]:
        statistics, design = self.statistics_, self.statistics_.pooled.design
        found = dict(zip(design.schema.names, design.levels, strict=True))
        found.update(
            zip(combined_columns(statistics.groupings), statistics.column_levels, strict=True)
        )
        for grouping, levels in zip(statistics.groupings, statistics.levels, strict=True):
            if len(grouping.columns) == 1:
                found[grouping.name] = levels
        names = enumerate(statistics.schema.names)
        return {at: own for at, name in names if (own := found.get(name))}

    @override
    def fitted_table(self, X: Any, *, flat: bool = False, sparse: bool = False) -> Table:
        table = super().fitted_table(X, flat=flat, sparse=sparse)
        return with_dates_as_text(table, self._statistics.groupings)

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate how each group departs from the population's intercept and slopes.

        The index is ``grouping``, ``term`` and ``group``. Beside the posterior ``mean``, ``sd``,
        ``lower`` and ``upper`` stand the ``unpooled`` estimate from the group's own ``rows``, net
        of all other terms, or NaN where they do not determine it.
        """
        return results.group_effects(self._model, self.posterior_, level)

    def fit_quality(
        self, level: float = 0.95, *, draws: Any = None, seed: Seed = 0
    ) -> pd.DataFrame:
        """Tabulate the posterior of ``noise_sd``, of two kinds of R², and of each grouping's ICC.

        ``r_squared`` counts the group effects as fitted. The others are shares of a new row's
        variance in new groups: ``marginal_r_squared`` is the coefficients' share (Nakagawa and
        Schielzeth, 2013), and ``icc[...]`` a grouping's share of what they leave.

        The arguments are those of `BayesianLinearRegression.fit_quality`. With standard errors,
        ``noise_sd`` is their multiple, and so 1.
        """
        results.require_distinct_noise(self._model, self.confounded)
        return results.fit_quality(self._model, self.posterior_, self._points(draws, seed), level)

    # Prediction.

    def _term_blocks(self, X: Any) -> Iterator[Floats]:
        return term_blocks(self._modelled, self.fitted_table(X), self.unseen)

    def _rows(self, X: Any) -> tuple[Floats, Integers]:
        """Return rows' terms, the intercept's first, and their groups, with -1 for a new one."""
        table, fitted = self.fitted_table(X), self._modelled
        pairs = zip(fitted.groupings, fitted.levels, strict=True)
        codes = np.column_stack([each.codes(table, levels) for each, levels in pairs])
        return np.column_stack([np.ones(table.n_rows), self._terms(table)]), codes

    @by_partition
    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        standard_error: Any = None,
        precision_weight: Any = None,
    ) -> Any:
        """Return the predictive means and, if asked, the sds of new observations.

        A new group gets the population's line.
        """
        if return_std:
            given = {"standard_error": standard_error, "precision_weight": precision_weight}
            distribution = self.predictive(X, **given)
            return distribution.mean(), np.nan_to_num(distribution.sd(), nan=np.inf)
        field = self.posterior_.marginals.mean()[self._model.latent]
        return self._modelled.spread_out(*self._rows(X)) @ field

    def predictive(
        self,
        X: Any,
        *,
        noise: bool = True,
        standard_error: Any = None,
        precision_weight: Any = None,
    ) -> Marginals:
        """Return each row's predictive distribution, which for a new group allows for its effects.

        The result has ``mean()``, ``sd()``, ``logpdf(y)``, ``cdf(y)`` and ``quantile(p)``.

        Parameters
        ----------
        noise
            Whether to predict a new observation. Otherwise, predict its group's line.
        standard_error, precision_weight
            The new rows' own, of the kind that was fitted. Without a ``standard_error``, a
            meta-analysis predicts a study's true effect.
        """
        fitted, (terms, codes) = self._modelled, self._rows(X)
        self._require_same_noise(precision_weight if fitted.known_noise else standard_error)
        if fitted.row_effects:  # a new row's own effect is that of a new group
            codes = np.column_stack([codes, np.full(len(codes), -1 if noise else 0)])
        if fitted.known_noise:
            noise = noise and standard_error is not None
            precisions = _precisions(len(terms), None, standard_error)
        else:
            precisions = new_precisions(precision_weight, len(terms), fitted.precision, noise=noise)
        multiples = (1.0 if noise else 0.0) / precisions
        return exact.predictive(self._model, self.posterior_.nodes, terms, codes, multiples)

    def _require_same_noise(self, unexpected: Any) -> None:
        if unexpected is not None:
            how = "with" if self._statistics.known_noise else "without"
            raise InputError(f"this was fitted {how} ", Option("standard_error"), "; do the same")

    @by_partition
    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        noise: bool = True,
        standard_error: Any = None,
        precision_weight: Any = None,
    ) -> Floats:
        """Return the ends of each row's central `predictive` interval, with shape (rows, 2)."""
        tails = tail_probabilities(level)
        given = {"standard_error": standard_error, "precision_weight": precision_weight}
        return self.predictive(X, noise=noise, **given).quantile(tails).T

    def leave_one_out(
        self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None, **per_row: Any
    ) -> pd.Series:
        """Return each target's log predictive density given the other rows, by row position.

        Pass the rows that were fitted. One row leaves at a time, or one copy of a counted row. The
        prior stays fixed, even if it is ``"auto"``.

        Parameters
        ----------
        by
            The name of a grouping. Each of its groups then leaves whole, and the result has the
            joint log density of each group's rows, by its label.
        """
        fitted, per_row = self._modelled, self._given_per_row(X, per_row)
        names = [each.name for each in fitted.factors]
        if by is not None and not (isinstance(by, str) and by in names):
            raise unknown("grouping", by, names)
        if not self._was_fitted_on(X, y, sample_weight, per_row):
            raise InputError(
                "leave_one_out needs the rows and weights that were fitted; for other rows, use "
                "predictive(X).logpdf(y)"
            )
        counted = self.counted_rows(X, y, sample_weight)
        kept, (terms, codes) = counted.positions, self._rows(counted.table)
        precisions = self._counted_precisions(X, kept, per_row)
        values = np.column_stack([terms, as_measurements(counted.y, len(kept))]) - fitted.centre
        copies = np.ones(len(kept)) if counted.weights is None else counted.weights
        rows = FittedRows(values * np.sqrt(precisions)[:, None], codes, precisions, copies)
        at = None if by is None else names.index(by)
        index = pd.Index(kept, name="row") if at is None else pd.Index(fitted.levels[at], name=by)
        densities = leave_out(self._model, self.posterior_.nodes, rows, at)
        return pd.Series(densities, index=index, name="log_density")

    def _counted_precisions(self, X: Any, kept: Integers, per_row: dict[str, Any]) -> Floats:
        counts = np.bincount(kept, minlength=self.fitted_table(X).n_rows).astype(float)
        return _precisions(len(counts), counts, **per_row)[kept]

    # The twins.

    def pymc_data(self, X: Any, **per_row: Any) -> dict[str, np.ndarray]:
        """Return what ``pm.set_data`` needs to put new rows of fitted groups into `pymc_model`."""
        data = {"groups": self._fitted_groups(X)} | super().pymc_data(X, **per_row)
        return {name: each for name, each in data.items() if each.shape[1:] != (0,)}

    def _fitted_groups(self, X: Any) -> Integers:
        if ((codes := self._rows(X)[1]) < 0).any():
            raise InputError(
                "these rows have groups that were not fitted, for which the PyMC model has no "
                "effects; fit them, or use predictive(X)"
            )
        return codes

    def _describe(self) -> Description:
        correlated = self.fitted_params_["correlated"]
        return describe_multilevel(
            self.prior_, self._modelled, correlated=correlated, automatic=self._automatic
        )

    def _mle(self) -> Estimate:
        return self._model.mle

    def _log_likelihood(self, points: Floats) -> Floats:
        return self._model.log_likelihood(points)

    def _textbook(self, X: Any, y: Any, sample_weight: Any, **per_row: Any) -> Target:
        from bayestwin.pymc_models.multilevel import textbook

        statistics, counted = self._modelled, self.counted_rows(X, y, sample_weight)
        if statistics.known_noise != (per_row.get("standard_error") is not None):
            self._require_same_noise(per_row)
        self._fitted_groups(counted.table)
        precisions = self._counted_precisions(X, counted.positions, per_row) if per_row else None
        targets = as_measurements(counted.y, counted.table.n_rows)
        rows = counted.table, targets, counted.weights, precisions
        return textbook(*rows, self.prior_, statistics, self._layout()).for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.multilevel import collapsed

        return collapsed(self.prior_, self._modelled, self._layout())
