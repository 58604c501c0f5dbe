"""What the lasso, logistic and robust regression share: an exact mode, and a lazy posterior."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, override

import numpy as np
import pandas as pd
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form.known_mode import (
    DEFAULT_DRAWS,
    MOST_PARAMETERS,
    KnownMode,
    OfRows,
    PosteriorDigest,
    Stored,
    quick_to_draw,
)
from bayestwin.closed_form.solution import Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, Message, Row
from bayestwin.estimators.arguments import as_points, posterior_points
from bayestwin.estimators.linear import LinearMean, LinearModel, by_term
from bayestwin.integration.importance import pareto_k
from bayestwin.interface.pair import TwinPair
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout
from bayestwin.posterior import Posterior
from bayestwin.tables.design import Design
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted
from bayestwin.target import Target

if TYPE_CHECKING:
    from xarray import DataTree

_WORST_K = 0.7

type LeftOut = Callable[[slice], tuple[Floats, Floats | float]]
"""Maps a block of rows to their log densities, as (row, point), and to any further change in the
log posterior when each row leaves."""


class _Deferred(Solution[Any]):
    """A solution whose density is integrated when its posterior or evidence is first read."""

    def __init__(self, solution: Solution[Any], *, proper: bool) -> None:
        known = {"prior": solution.prior, "notes": solution.notes}
        vars(self).update(known, _committed=solution.posterior, _proper=proper)

    @cached_property
    def posterior(self) -> Any:
        committed = vars(self)["_committed"]
        return committed.integrated if isinstance(committed, KnownMode) else committed

    @cached_property
    def log_evidence(self) -> float:
        known = vars(self)["_proper"] and isinstance(self.posterior, Posterior)
        return self.posterior.log_integral if known else np.nan


class NonconjugateEstimator(LinearModel):
    """A linear model whose `fit` finds only the mode. The rest is integrated when it is asked for.

    Where the integral cannot be trusted, the posterior is known through the draws of `sample`.
    """

    _prediction_options = ("unseen",)
    _draws: Floats | None
    _legacy = True
    """Whether the fit is from a release that integrated no more than two parameters."""

    @property
    def _keeps_old_summary(self) -> bool:
        return self._legacy and self._draws is not None

    @property
    def _density(self) -> Any:
        """The unnormalised posterior. Reading it integrates nothing."""
        committed = super().solution_.posterior
        return getattr(committed, "density", committed)

    def _layout(self) -> Layout:
        return self._density.layout

    @property
    @override
    def solution_(self) -> Solution[Any]:
        solution, prior = super().solution_, self._density.prior
        if self._keeps_old_summary and self._layout().size > MOST_PARAMETERS:
            return solution
        flat = prior is None or (self._intercept and prior.intercept_variance is None)
        return _Deferred(solution, proper=not flat)

    @property
    def draws_(self) -> Floats | None:
        """The latest draws of `sample` as (chain, draw, row of `summary`); None after a fit."""
        self._require_fit()
        return None if self._draws is None else self._draws.copy()

    @property
    def has_intervals_(self) -> bool:
        """Whether there is a whole posterior, or else draws, to give intervals."""
        return self.draws_ is not None or isinstance(self.posterior_, Posterior)

    @property
    def log_evidence_(self) -> float:
        """The log evidence. NaN if the posterior is not integrated, or if any prior is flat."""
        return self.solution_.log_evidence

    @override
    def keep_draws(self, draws: "DataTree") -> None:
        self._draws = as_points(draws, self._layout())

    def _points(self, draws: Any = None, seed: Seed = 0) -> Floats:
        """Return as rows the draws asked for, or else those kept, or else independent ones."""
        if draws is None:
            draws = DEFAULT_DRAWS if self.draws_ is None else self._draws
        source = self.posterior_ if np.isscalar(draws) else self._density
        if np.isscalar(draws) and not isinstance(source, Posterior) and source.obstacle:
            raise InputError(f"{source.obstacle} This needs its draws, so call sample() first")
        return posterior_points(quick_to_draw(source), draws, seed)

    def _lines(self, terms: Floats, points: Floats) -> Floats:
        """Return the line's height as (row, point), where there is only one line."""
        values = self._layout().unflatten(points)
        return terms @ values["coef"].T + values.get("intercept", 0.0)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each parameter's MLE, MAP, posterior mean, sd and equal-tailed interval.

        The last three are integrals. Where those cannot be trusted, they come from the draws of
        `sample`, and are NaN until it has run. ``.attrs["notes"]`` says which.
        """
        table = super().summary(level)
        if isinstance(self.posterior_, Posterior) or self._draws is None:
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

    @abstractmethod
    def _row_log_densities(self, X: Any, counted: Counted, points: Floats) -> LeftOut:
        """Return the `LeftOut` of the counted rows. Per-row arguments come as keywords."""

    def leave_one_out(self, X: Any, y: Any, sample_weight: Any = None, **per_row: Any) -> pd.Series:
        """Return each target's log predictive density given the other rows, by row position.

        Pass the rows that were fitted. One copy of a counted row leaves, and the prior stays fixed.
        The estimates come from truncated importance sampling (Ionides, JCGS 17, 2008) on a few
        thousand draws, and ``.attrs["notes"]`` names any rows for which it is unreliable.
        """
        per_row = self._given_per_row(X, per_row)
        if not self._was_fitted_on(X, y, sample_weight, per_row):
            raise InputError("leave_one_out needs the rows and weights that were fitted")
        counted, points = self.counted_rows(X, y, sample_weight), self._points()
        log_densities = self._row_log_densities(X, counted, points, **per_row)
        rows = counted.positions
        shares = np.ones(len(rows)) if counted.weights is None else np.minimum(counted.weights, 1)
        estimates, unreliable = np.empty(len(rows)), []
        for block in blocks(len(rows), len(points)):
            logs, tilts = log_densities(block)
            ratios = special.softmax(tilts - shares[block, None] * logs, axis=1)
            for at in np.flatnonzero(ratios.max(axis=1) > 10 / len(points)):
                if pareto_k(ratios[at]) > _WORST_K:
                    unreliable.append(int(rows[block][at]))
            ratios = np.minimum(ratios, len(points) ** -0.5)
            estimates[block] = special.logsumexp(logs, 1, ratios) - np.log(ratios.sum(axis=1))
        series = pd.Series(estimates, index=pd.Index(rows, name="row"), name="log_density")
        series.attrs["notes"] = [f"Leave-one-out is estimated from {len(points):,} draws."]
        if unreliable:
            more = f", like {len(unreliable) - 1:,} more," if len(unreliable) > 1 else ""
            remark = f"{more} moves the fit too far for that (Pareto k is over {_WORST_K})"
            series.attrs["notes"].append(
                Message("The row ", Row(unreliable[0]), remark, ", so its score may be too high.")
            )
        return series


class NonconjugateRegressor(NonconjugateEstimator, LinearMean):
    """One that predicts a number, from the line at its mode."""

    @property
    @by_term
    def coef_(self) -> Floats:
        """The coefficients at the mode, in the order of `summary`."""
        return self._density.peak[self._layout().slices["coef"]].copy()

    @property
    def intercept_(self) -> float:
        """The intercept at the mode, or 0 if there is none."""
        return float(self._density.peak[0]) if self._intercept else 0.0

    @by_partition
    def predict(self, X: Any) -> Floats:
        """Return the height of the line at the mode, with shape (rows,)."""
        return self._predictions(X)


@dataclass(frozen=True, kw_only=True, eq=False)
class RowlessState:
    """What a saved `RowKeepingEstimator` holds besides its arguments: everything but the rows.

    ``prior`` is expanded, or None if flat. ``mle`` is None until it is first asked for.
    """

    design: Design
    intercept: bool
    count: float
    n_dropped: int
    prior: Any
    mode: Floats
    curvature_root: Floats
    notes: tuple[str, ...]
    mle: Floats | None = None
    mle_notes: tuple[str, ...] = ()
    draws: Floats | None = None
    digest: PosteriorDigest | None = None
    obstacle: str = ""


class RowKeepingEstimator[S: RowlessState](NonconjugateEstimator):
    """A model without sufficient statistics. A fit keeps its rows, and a saved file does not."""

    _fit: S

    @abstractmethod
    def _find_mle(self) -> Estimate: ...

    @abstractmethod
    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target: ...

    @abstractmethod
    def _collapsed(self) -> Target:
        """Return the model on the kept rows, weights and all: it cannot be of another posterior."""

    @abstractmethod
    def _describe(self) -> Description: ...

    @override
    def twin_pair(self) -> TwinPair:
        return TwinPair(
            layout=self._layout(),
            solution=self.solution_,
            describe=self._describe,
            textbook=self._textbook,
            collapsed=self._collapsed,
            mle=self._mle,
            log_likelihood=self._density.log_likelihood,
        )

    def _become(self, state: S, posterior: Any, prior: Any, notes: list[str]) -> Self:
        """Become the fit of this state. Without rows, the ``posterior`` is what was stored."""
        if state.digest is not None:
            posterior = Stored(posterior, state.digest)
        elif isinstance(posterior, OfRows) and posterior.rows is None and not state.obstacle:
            posterior = replace(posterior, obstacle="The posterior was saved as its mode alone.")
        solution = Solution(posterior=posterior, prior=prior, log_evidence=np.nan, notes=notes)
        self.commit(state.design.schema, solution)
        self._fit, self._draws, self._legacy = state, state.draws, False
        return self

    @override
    def saved_state(self) -> S:
        mle, posterior = self._mle(), self.posterior_
        return replace(
            self._fit,
            mle=mle.point,
            mle_notes=tuple(mle.notes),
            draws=self.draws_,
            digest=PosteriorDigest.of(posterior),
            obstacle=getattr(posterior, "obstacle", ""),
        )

    def _mle(self) -> Estimate:
        if self._fit.mle is None:
            found = self._find_mle()
            self._fit = replace(self._fit, mle=found.point, mle_notes=tuple(found.notes))
        return Estimate(np.array(self._fit.mle), list(self._fit.mle_notes))

    @property
    def _design(self) -> Design:
        return self._fit.design

    @property
    def n_samples_seen_(self) -> float:
        """The total weight of the rows learnt from."""
        self._require_fit()
        return self._fit.count

    @property
    def n_dropped_(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        self._require_fit()
        return self._fit.n_dropped
