"""What the lasso, logistic and robust regression share: an exact mode, and a lazy posterior."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, override

import numpy as np
import pandas as pd
from scipy import special

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers, Seed
from bayestwin.errors import BayestwinWarning, InputError, Message, Row, quote
from bayestwin.estimators.arguments import as_points, posterior_points
from bayestwin.estimators.linear import LinearModel, by_term
from bayestwin.estimators.regression_groups import coded_groups, without_grouping
from bayestwin.integration import IntegratedPosterior
from bayestwin.integration.weights import WORST_K, pareto_k
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout
from bayestwin.posterior import Posterior
from bayestwin.tables.rows import Counted

if TYPE_CHECKING:
    from xarray import DataTree

_DEFAULT_DRAWS = 4000
_WORST_GROUP_K = 0.4
_MOST_REFITS = 50
_NO_WEIGHT = 1e-12  # a row that weighs this says nothing, but its level and class stay in the fit

type RowDensities = Callable[[slice], Floats]
"""Maps a block of rows to their log densities, as (row, point)."""


class NonconjugateEstimator(LinearModel):
    """A linear model whose `fit` finds only the mode, and commits a `LazySolution`.

    Where the integral cannot be trusted, the posterior is known through the draws of `sample`.
    """

    _prediction_options: ClassVar[tuple[str, ...]] = ("unseen",)
    _draws: Floats | None

    @property
    @override
    def solution_(self) -> Any:
        return super().solution_

    @property
    def _density(self) -> Any:
        """The unnormalised posterior. Reading it integrates nothing."""
        return self.solution_.density

    @override
    def _layout(self) -> Layout:
        return self._density.layout

    def _log_likelihood(self, points: Floats) -> Floats:
        return self._density.log_likelihood(points)

    @property
    @by_term
    def coef_(self) -> Floats:
        """The coefficients at the mode, in the order of `summary`."""
        return self._density.map_point[self._layout().slices["coef"]].copy()

    @property
    def intercept_(self) -> Any:
        """The intercept at the mode, or 0 if there is none."""
        return float(self._density.map_point[0]) if self._intercept else 0.0

    @property
    def draws_(self) -> Floats | None:
        """The latest draws of `sample` as (chain, draw, row of `summary`); None after a fit."""
        self._require_fit()
        return None if self._draws is None else self._draws.copy()

    @property
    def has_intervals_(self) -> bool:
        """Whether there is a whole posterior, or else draws, to give intervals."""
        known = self.draws_ is not None or isinstance(self.posterior_, Posterior)
        return known or self._stand_in_draws() is not None

    @property
    def log_evidence_(self) -> float:
        """The log evidence. NaN if the posterior is not integrated, or if any prior is flat."""
        return self.solution_.log_evidence

    @override
    def keep_draws(self, draws: "DataTree") -> None:
        self._draws = as_points(draws, self._layout())

    def _stand_in_draws(self) -> Floats | None:
        """Return the draws to use in place of the posterior's own, if there are any."""
        return self._draws

    @override
    def _points(self, draws: Any = None, seed: Seed = 0) -> Floats:
        """Return as rows the draws asked for, or else those kept, or else independent ones."""
        self._require_fit()
        if draws is None and (draws := self._stand_in_draws()) is None:
            draws = _DEFAULT_DRAWS
        source = self.solution_.drawable if np.isscalar(draws) else self._density
        if np.isscalar(draws) and not isinstance(source, Posterior):
            raise InputError(f"{source.obstacle} This needs its draws, so call sample() first")
        return posterior_points(source, draws, seed)

    def _lines(self, terms: Floats, points: Floats) -> Floats:
        """Return the line's height as (row, point), where there is only one line."""
        values = self._layout().unflatten(points)
        return terms @ values["coef"].T + values.get("intercept", 0.0)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each parameter's MLE, MAP, posterior mean, sd and equal-tailed interval.

        The last three are integrals. Where those cannot be trusted, they come from draws, and are
        NaN while there are none. ``.attrs["notes"]`` says which.
        """
        table = super().summary(level)
        if isinstance(posterior := self.posterior_, IntegratedPosterior):
            method, error = posterior.method, self.solution_.error
            table.attrs["notes"].append(
                f"Means, sds and intervals come from {method}, good to about {error:.1g} sd."
            )
        if isinstance(posterior, Posterior) or not self.has_intervals_:
            return table
        points = self._points()
        table["mean"], table["sd"] = points.mean(axis=0), points.std(axis=0)
        table["lower"], table["upper"] = np.quantile(
            points, tail_probabilities(level)[:, 0], axis=0
        )
        table.attrs["notes"][-1] = (  # in place of the note that these are missing
            f"The mean, sd and interval are estimates from {len(points):,} draws."
        )
        return table

    # Leaving rows out.

    def _refitted(
        self, X: Any, y: Any, weights: Any, per_row: dict[str, Any], **changes: Any
    ) -> Self:
        """Return another fit with these arguments changed, and without repeating any warning."""
        again = type(self)(**self.fitted_params_ | changes)
        with warnings.catch_warnings(action="ignore", category=BayestwinWarning):
            return again.fit(self.fitted_table(X), y, weights, **per_row)

    @override
    def _was_fitted_on(self, X: Any, y: Any, sample_weight: Any, per_row: dict[str, Any]) -> bool:
        """Say whether a fit on these rows has this fit's mode and spread, which files keep too."""
        self.fitted_table(X)  # for its refusal of other columns
        try:
            again = self._refitted(X, y, sample_weight, per_row)
        except InputError:
            return False
        ours, theirs = self._density, again.solution_.density
        if theirs.layout.labels != ours.layout.labels:
            return False
        gaps = np.abs(theirs.map_point - ours.map_point) - 1e-12 * np.abs(ours.map_point)
        spread = ours.spread()
        return bool((gaps < 1e-4 * spread).all()) and np.allclose(theirs.spread(), spread, 1e-4, 0)

    @abstractmethod
    def _row_log_densities(self, X: Any, counted: Counted, points: Floats) -> RowDensities:
        """Return the `RowDensities` of the counted rows. Per-row arguments come as keywords."""

    def _left_out(
        self, leaving: Floats, X: Any, y: Any, weights: Floats, per_row: dict[str, Any]
    ) -> float:
        """Return the log evidence that so many copies of each row add, or NaN if it is unknown.

        It is minus infinity if the posterior is improper without them.
        """
        if (weights < leaving).any() or not isinstance(self.posterior_, IntegratedPosterior):
            return np.nan
        weights = np.where(leaving > 0, np.maximum(weights - leaving, _NO_WEIGHT), weights)
        try:
            without = self._refitted(X, y, weights, per_row, prior=self.prior_).solution_
        except InputError:
            return np.nan
        # Under a flat prior, only the vanishing weights hold a parameter that spreads so far.
        growth = without.density.spread() / self._density.spread()
        if np.isnan(self.log_evidence_) and growth.max() > _NO_WEIGHT**-0.5 / 100:
            return -np.inf
        return self.posterior_.log_integral - getattr(without.posterior, "log_integral", np.nan)

    def leave_one_out(
        self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None, **per_row: Any
    ) -> pd.Series:
        """Return each target's log predictive density given the other rows, by row position.

        Pass the rows that were fitted. One copy of a counted row leaves, and the prior stays fixed.
        The estimates come from truncated importance sampling (Ionides, JCGS 17, 2008) on a few
        thousand draws. For up to 50 rows that move the fit too far for that, the posterior is
        integrated again without the row; ``.attrs["notes"]`` names any others.

        ``by`` names a column of ``X`` that holds groups, and need not have been fitted. Each group
        then leaves whole, and the result has the joint log density of its rows, by its label.
        """
        per_row = self._given_per_row(X, per_row)
        if by is not None:
            X, groups = without_grouping(
                X, by, self._design.schema, self.row_weights, y, sample_weight
            )
        if not self._was_fitted_on(X, y, sample_weight, per_row):
            raise InputError("leave_one_out needs the rows and weights that were fitted")
        counted, points = self.counted_rows(X, y, sample_weight), self._points()
        log_densities = self._row_log_densities(X, counted, points, **per_row)
        rows, weights = counted.positions, self.row_weights(X, y, sample_weight)
        if by is None:
            sets: Integers = np.arange(len(rows))
            index, leaving = pd.Index(rows, name="row"), np.ones(len(rows))
            shares = np.minimum(weights[rows], 1)
        else:
            sets, index = coded_groups(groups.iloc[rows])
            leaving, shares = weights[rows], np.ones(len(index))
            log_densities = _summed(log_densities, sets, leaving, len(points))

        def named(label: Any) -> tuple[str, Any]:
            return ("row ", Row(label)) if by is None else ("group ", quote(label))

        estimates, shapes = _reweighted(log_densities, shares, len(points))
        # A whole group moves the fit more than a row does, so its estimate is trusted less.
        worst = WORST_K if by is None else _WORST_GROUP_K
        for at in np.argsort(-shapes)[: min(np.sum(shapes > worst), _MOST_REFITS)]:
            left = np.bincount(rows, leaving * (sets == at), len(weights))
            if np.isfinite(exact := self._left_out(left, X, y, weights, per_row)):
                estimates[at], shapes[at] = exact, 0
            elif exact == -np.inf:
                remark = " the posterior is improper; use a more informative prior"
                raise InputError("without the ", *named(index.tolist()[at]), remark)
        series = pd.Series(estimates, index=index, name="log_density")
        series.attrs["notes"] = [f"Leave-one-out is estimated from {len(points):,} draws."]
        if unreliable := index[shapes > WORST_K].tolist():
            more = f", like {len(unreliable) - 1:,} more," if len(unreliable) > 1 else ""
            remark = f"{more} moves the fit too far for that (Pareto k is over {WORST_K})"
            series.attrs["notes"].append(
                Message("The ", *named(unreliable[0]), remark, ", so its score may be too high.")
            )
        return series


def _summed(
    log_densities: RowDensities, groups: Integers, copies: Floats, n_points: int
) -> RowDensities:
    """Return the like function for groups, whose log densities are those of all their rows."""
    limits.SAMPLED_VALUES.check(n_points * (n_groups := groups.max() + 1))
    sums = np.zeros((n_groups, n_points))
    for block in blocks(len(groups), n_points):
        np.add.at(sums, groups[block], copies[block, None] * log_densities(block))
    return sums.__getitem__


def _reweighted(
    log_densities: RowDensities, shares: Floats, n_points: int
) -> tuple[Floats, Floats]:
    """Return each row's log mean density once a share of it has left, and the ratios' Pareto k."""
    estimates, shapes = np.empty(len(shares)), np.zeros(len(shares))
    for block in blocks(len(shares), n_points):
        logs = log_densities(block)
        ratios = special.softmax(-shares[block, None] * logs, axis=1)
        for at in np.flatnonzero(ratios.max(axis=1) > 10 / n_points):
            shapes[block][at] = pareto_k(ratios[at])
        ratios = np.minimum(ratios, n_points**-0.5)
        estimates[block] = special.logsumexp(logs, 1, ratios) - np.log(ratios.sum(axis=1))
    return estimates, shapes
