"""Multilevel regression, and meta-analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Literal, override

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Integers, Label, Seed
from bayestwin.closed_form.multilevel import fit as exact
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Solution
from bayestwin.errors import ImproperPosteriorError, InputError, Option, listing, quote
from bayestwin.estimators.arguments import checked_flag, checked_prior, positive_per_row
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.descriptions.multilevel import describe_multilevel
from bayestwin.estimators.linear import LinearMean, by_term, new_precisions
from bayestwin.integration import with_remedy
from bayestwin.interface import goodness
from bayestwin.interface.pair import TwinPair
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.marginals import Marginals
from bayestwin.priors.multilevel import Multilevel, completed
from bayestwin.priors.regression_natural import NormalCoefficients
from bayestwin.sufficient_statistics.multilevel.blocks import Blocks
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import (
    Grouping,
    combined_columns,
    predictors,
    read_groups,
)
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import weights_after_dropping
from bayestwin.tables.table import FILL_OR_REMOVE, as_table
from bayestwin.tables.targets import as_measurements
from bayestwin.target import Target

_REMEDY = "centre the columns whose slopes vary, let fewer vary, or give the sds narrower priors"


def _precisions(
    n_rows: int, weights: Floats | None, standard_error: Any = None, precision_weight: Any = None
) -> Floats:
    if standard_error is None:
        return positive_per_row("precision_weight", precision_weight, n_rows, weights)
    if precision_weight is not None:
        both = Option("standard_error"), " or ", Option("precision_weight")
        raise InputError("give ", *both, ", not both; only the second leaves the noise sd unknown")
    return positive_per_row("standard_error", standard_error, n_rows, weights) ** -2.0


class BayesianMultilevelRegression(LinearMean, ConjugateEstimator[MultilevelStatistics]):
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
        combination of two columns. All other columns get coefficients.
    prior
        ``"auto"``, which is proper and weak, or a `Multilevel` or `NormalCoefficients` record from
        `bayestwin.priors`.
    correlated
        Whether a group's intercept and slopes may be correlated.
    missing, unseen
        As for `BayesianLinearRegression`. A group that was never fitted is always a new group.

    Attributes
    ----------
    intercept_, coef_, coef_names_
        The population's posterior means, and the coefficients' labels.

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
    _prediction_options = ("unseen",)

    def __init__(
        self,
        groups: Any = None,
        *,
        prior: Any = "auto",
        correlated: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        unseen: Unseen = "raise",
    ) -> None:
        self.groups = groups
        self.prior = prior
        self.correlated = correlated
        self.missing = missing
        self.unseen = unseen

    # Fitting.

    @override
    def summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: Any, **per_row: Any
    ) -> MultilevelStatistics:
        table = as_table(X) if earlier is None else self.fitted_table(X)
        table.require_columns()
        weights, n_dropped = weights_after_dropping(table, y, sample_weight, self.missing)
        statistics = MultilevelStatistics.of(
            table,
            as_measurements(y, table.n_rows, weights),
            weights,
            _precisions(table.n_rows, weights, **per_row) if per_row else None,
            groupings=read_groups(self.groups, table.schema),
            known_noise=per_row.get("standard_error") is not None,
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
        blocks = Blocks.of(statistics)
        prior, stated, notes = completed(prior, statistics, blocks, correlated=correlated)
        # As with an improper posterior, more rows may mend it.
        with with_remedy(_REMEDY, ImproperPosteriorError):
            posterior = exact.update(
                prior, statistics, blocks, correlated=correlated, automatic=automatic
            )
        notes += statistics.pooled.design.notes(statistics.count)
        notes += [
            f"{quote(each.name)} has so few groups that its sd rests mostly on the prior."
            for each in statistics.factors
            if len(each.levels) < 3
        ]
        if not stated:
            notes.append(DATA_DEPENDENT_EVIDENCE)
        evidence = posterior.rule.log_integral
        return Solution(posterior=posterior, prior=prior, log_evidence=evidence, notes=notes)

    # Fitted state.

    @property
    def _design(self) -> Design:
        return self.statistics_.pooled.design

    @property
    def coef_names_(self) -> np.ndarray:
        """The label of each coefficient: a column's name, or ``column=level`` for an indicator."""
        return super().coef_names_[1:]

    @property
    @by_term
    def coef_(self) -> Floats:
        """The posterior means of the coefficients."""
        return self.posterior_.fixed.mean()[1:].copy()

    @property
    def intercept_(self) -> float:
        """The posterior mean of the intercept."""
        return float(self.posterior_.fixed.mean()[0])

    @override
    def fitted_levels(self) -> dict[int, Sequence[Label]]:
        statistics = self.statistics_
        found = dict(zip(self._design.schema.names, self._design.levels, strict=True))
        found.update(
            zip(combined_columns(statistics.groupings), statistics.column_levels, strict=True)
        )
        for grouping, levels in zip(statistics.groupings, statistics.levels, strict=True):
            if len(grouping.columns) == 1:
                found[grouping.name] = levels
        names = enumerate(statistics.schema.names)
        return {at: own for at, name in names if (own := found.get(name))}

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate how each group departs from the population's intercept and slopes.

        The index is ``grouping``, ``term`` and ``group``. Beside the posterior ``mean``, ``sd``,
        ``lower`` and ``upper`` stand the ``unpooled`` estimate from the group's own ``rows``, net
        of all other terms, or NaN where they do not determine it.
        """
        tails, effects = tail_probabilities(level), self.posterior_.effects
        statistics, counts = self._statistics, []
        keys: list[tuple[Any, ...]] = []
        for factor, cells in zip(statistics.factors, statistics.cells.T, strict=True):
            keys += product([factor.name], ["intercept", *factor.slopes], factor.levels)
            counts += [np.bincount(cells, statistics.sizes)] * len(factor.terms)
        lower, upper = effects.quantile(tails)
        columns = {"mean": effects.mean(), "sd": effects.sd(), "lower": lower, "upper": upper}
        columns["unpooled"] = exact.unpooled(statistics, self.posterior_.linear_means)
        index = pd.MultiIndex.from_tuples(keys, names=["grouping", "term", "group"])
        return pd.DataFrame(columns | {"rows": np.concatenate(counts)}, index=index)

    def fit_quality(
        self, level: float = 0.95, *, draws: Any = None, seed: Seed = 0
    ) -> pd.DataFrame:
        """Tabulate the posterior of ``noise_sd`` and of ``r_squared``, group effects included.

        The arguments are those of `BayesianLinearRegression.fit_quality`. With standard errors,
        ``noise_sd`` is their multiple, and so 1.
        """
        points, posterior, statistics = self._points(draws, seed), self.posterior_, self._statistics
        squares = exact.fitted_squares(statistics, points[:, posterior.linear])
        noise: Any = 1.0
        variances = np.ones(len(points))
        if not statistics.known_noise:
            noise = posterior.marginal("noise_variance")
            variances = posterior.layout.unflatten(points)["noise_variance"]
        return goodness.fit_quality(noise, squares / max(statistics.count - 1, 1), variances, level)

    # Prediction.

    def _term_blocks(self, X: Any) -> Iterator[Floats]:
        table = predictors(self.fitted_table(X), self._statistics.groupings)
        blocks = self._design.blocks(table, intercept=True, unseen=self.unseen)
        return (block[:, 1:] for block in blocks)

    def _rows(self, X: Any) -> tuple[Floats, Integers]:
        """Return rows' terms, the intercept's first, and their groups, with -1 for a new one."""
        table, codes = self.fitted_table(X), []
        for each, levels in zip(self._statistics.groupings, self._statistics.levels, strict=True):
            labels = each.labels(table, FILL_OR_REMOVE)
            if labels.levels and isinstance(labels.levels[0], str) != isinstance(levels[0], str):
                raise InputError(
                    f"{quote(each.name)} holds {listing(labels.levels, 3)}, but was fitted on "
                    f"{listing(levels, 3)}; make it text in both, or numbers in both"
                )
            codes.append(labels.recode(levels).astype(np.intp))
        return np.column_stack([np.ones(table.n_rows), self._terms(table)]), np.column_stack(codes)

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
        means = self.posterior_.linear_means
        return self._statistics.spread_out(*self._rows(X)) @ means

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
        posterior, (terms, codes), fitted = self.posterior_, self._rows(X), self._statistics
        self._require_same_noise(precision_weight if fitted.known_noise else standard_error)
        if fitted.known_noise:
            noise = noise and standard_error is not None
            precisions = _precisions(len(terms), None, standard_error)
        else:
            precisions = new_precisions(precision_weight, len(terms), fitted.precision, noise=noise)
        return posterior.predictive(terms, codes, (1.0 if noise else 0.0) / precisions)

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

    def leave_one_out(self, X: Any, y: Any, sample_weight: Any = None, **per_row: Any) -> pd.Series:
        """Return each target's log predictive density given the other rows, by row position.

        Pass the rows that were fitted. One row leaves at a time and not its group, or one copy of
        a counted row. The prior stays fixed, even if it is ``"auto"``.
        """
        if not self._was_fitted_on(X, y, sample_weight, per_row := self._given_per_row(X, per_row)):
            raise InputError(
                "leave_one_out needs the rows and weights that were fitted; for other rows, use "
                "predictive(X).logpdf(y)"
            )
        counted = self.counted_rows(X, y, sample_weight)
        kept, design = counted.positions, self._statistics.spread_out(*self._rows(counted.table))
        precisions = self._counted_precisions(X, kept, per_row)
        densities = exact.leave_one_out(
            self.posterior_, design, as_measurements(counted.y, len(kept)), precisions
        )
        return pd.Series(densities, index=pd.Index(kept, name="row"), name="log_density")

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

    def twin_pair(self) -> TwinPair:
        """Return the record of this fit's two twins."""
        posterior = self.posterior_
        return TwinPair(
            layout=posterior.layout,
            solution=self.solution_,
            describe=partial(
                describe_multilevel,
                self.prior_,
                self._statistics,
                correlated=self.fitted_params_["correlated"],
                automatic=self._automatic,
            ),
            textbook=self._textbook,
            collapsed=self._collapsed,
            mle=lambda: posterior.mle,
            log_likelihood=posterior.log_likelihood,
        )

    def _textbook(self, X: Any, y: Any, sample_weight: Any, **per_row: Any) -> Target:
        from bayestwin.pymc_models.multilevel import textbook

        statistics, counted = self._statistics, self.counted_rows(X, y, sample_weight)
        if statistics.known_noise != (per_row.get("standard_error") is not None):
            self._require_same_noise(per_row)
        self._fitted_groups(counted.table)
        precisions = self._counted_precisions(X, counted.positions, per_row) if per_row else None
        targets = as_measurements(counted.y, counted.table.n_rows)
        rows = counted.table, targets, counted.weights, precisions
        return textbook(*rows, self.prior_, statistics, self._layout()).for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.multilevel import collapsed

        return collapsed(self.prior_, self._statistics, self._layout())
