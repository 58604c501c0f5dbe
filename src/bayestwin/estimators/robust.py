"""Bayesian regression with Student-t noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self, override

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import RegressorMixin

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form import robust as exact
from bayestwin.closed_form import robust_checks
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate
from bayestwin.description import Description
from bayestwin.errors import InputError, warn
from bayestwin.estimators import marginal_means as means
from bayestwin.estimators.arguments import checked_flag, checked_prior, counted_values
from bayestwin.estimators.descriptions.nonconjugate import describe_robust
from bayestwin.estimators.linear import new_precisions, score
from bayestwin.estimators.nonconjugate import NonconjugateEstimator, RowDensities
from bayestwin.estimators.row_solution import RowlessState, RowSolution
from bayestwin.integration.stored import PosteriorDigest
from bayestwin.interface import goodness
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout, Parameter
from bayestwin.limits import Limit
from bayestwin.marginals import StudentT
from bayestwin.priors._fields import require_positive
from bayestwin.priors.regression_natural import NormalCoefficients
from bayestwin.priors.robust_default import default_robust_prior, resistant_lines
from bayestwin.priors.shrinkage import Robust
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted, dropped_note, weights_note
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_measurements
from bayestwin.target import Target

ROBUST_TERMS = Limit(
    1_000, "coefficients in a robust regression", "use fewer columns, or BayesianLinearRegression"
)
_NOISE_DRAWS = 32_000


@dataclass(frozen=True, kw_only=True, eq=False)
class RobustState(RowlessState):
    """A saved robust regression.

    ``term_root`` is the root of its terms' weighted covariance, and ``typical_precision`` the
    geometric mean of its rows' precision weights, or NaN if that is known only to be far from 1.
    ``term_means`` has the mean of every term, baselines included, if that is known.
    """

    dof: float | None
    term_root: Floats
    typical_precision: float
    term_means: Floats | None


def _parameters(labels: tuple[str, ...], dof: float | None, *, intercept: bool) -> Layout:
    first = [Parameter("intercept")] if intercept else []
    last = [Parameter("noise_dof")] if dof is None else []
    return Layout((*first, Parameter("coef", {"term": labels}), Parameter("noise_scale"), *last))


class BayesianRobustRegression(RegressorMixin, NonconjugateEstimator):
    """Linear regression with Student-t noise, which a few wild rows hardly move.

    ::

        y ~ StudentT(noise_dof, intercept + X @ coef, noise_scale)

    `fit` finds the exact mode, which `predict` uses. The rest of the posterior is integrated when
    it is first asked for. The likelihood has no sufficient statistics, so a fit keeps a copy of the
    rows; `bayestwin.save` leaves them out.

    Parameters
    ----------
    prior
        ``"auto"``, which is proper and weak; a `bayestwin.priors.NormalCoefficients` for some
        coefficients, the rest staying at that default; or a whole `bayestwin.priors.Robust`.
    noise_dof
        The degrees of freedom: fewer give heavier tails. By default they are learnt, from 1 up.
    fit_intercept, missing, unseen
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    coef_, intercept_
        The line at the mode: an array of shape (terms,), and a float.
    posterior_
        Of ``intercept``, ``coef[term]``, ``noise_scale`` and, unless it is given, ``noise_dof``.

    Notes
    -----
    A lattice integrates up to four parameters on a short table, and importance sampling the rest.

    Rows carry the line if they lie past the 99.9% ellipse of the bulk's columns, are 4.5 sds from
    the others' line, and move a coefficient by 3 sds and by a quarter of its size. A note names
    them, and the coefficient that the other rows give.

    The default prior refuses rows that mostly share one target, or one for each level: the scale
    would collapse to 0, with every other row an outlier. Rows that mostly lie exactly on a line are
    refused likewise if over a fifth do not. With fewer, the line is exact and those are outliers.

    References
    ----------
    Lange, Little and Taylor, "Robust statistical modeling using the t distribution", JASA 84, 1989.

    Examples
    --------
    >>> X = np.arange(10)[:, None]
    >>> y = [0.3, 2.1, 3.6, 40, 8.2, 10.5, 11.8, 13.7, 16.4, 17.9]
    >>> model = BayesianRobustRegression().fit(X, y)
    >>> model.coef_.round(1).tolist(), int(model.outlier_probability(X, y).idxmax())
    ([2.0], 3)
    """

    per_row = ("precision_weight",)
    saved_types = (RobustState, PosteriorDigest)
    score = score
    factors = means.factors
    marginal_means = means.marginal_means
    pairwise = means.pairwise

    def __init__(
        self,
        prior: Any = "auto",
        *,
        noise_dof: float | None = None,
        fit_intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        unseen: Unseen = "raise",
    ) -> None:
        self.prior = prior
        self.noise_dof = noise_dof
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.unseen = unseen

    # Fitting.

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, precision_weight: Any = None
    ) -> Self:
        """Find the posterior's mode.

        A ``sample_weight`` of k counts as k copies of a row. A ``precision_weight`` of w divides
        its noise scale by the root of w. A warning names any few rows that carry the line by
        their leverage.
        """
        intercept, dof = checked_flag(self.fit_intercept, "fit_intercept"), self.noise_dof
        prior = checked_prior(self.prior, ("auto",), NormalCoefficients, Robust)
        if dof is not None:
            require_positive(noise_dof=dof)
            dof = float(dof)
        whole = as_table(X)
        if not intercept:
            whole.require_columns()
        counted = Counted.of(whole, y, sample_weight, self.missing)
        table, targets = counted.table, as_measurements(counted.y, counted.table.n_rows)
        precisions = counted_values("precision_weight", precision_weight, whole, counted)
        statistics = RegressionStatistics.of(table, targets, counted.weights, None, precisions)
        statistics.require_range()
        design, count = statistics.design, statistics.count
        labels = design.labels(intercept=intercept)
        ROBUST_TERMS.check(len(labels))
        rows = exact.Rows(
            terms=design.matrix(table, intercept=intercept),
            targets=targets.copy(),
            copies=np.ones(table.n_rows) if counted.weights is None else counted.weights,
            precisions=precisions,
            moments=statistics.free(intercept=intercept),
            intercept=intercept,
        )
        notes = [*dropped_note(counted.n_dropped), *weights_note(count), *design.notes(count)]
        starts = resistant_lines(**vars(rows))
        record = prior
        if automatic := not isinstance(prior, Robust):
            robust_checks.require_scale(rows, starts[0].line(intercept=intercept), starts[0].scale)
            record, remarks = default_robust_prior(
                rows.moments, starts[0], labels, intercept=intercept
            )
            notes += [*remarks, DATA_DEPENDENT_EVIDENCE]
        expanded = record.expanded(labels, intercept=intercept)
        if isinstance(prior, NormalCoefficients):
            expanded = expanded.overlaid(prior, labels, intercept=intercept)
        layout = _parameters(labels, dof, intercept=intercept)
        density = exact.solve(rows, starts, expanded, dof, layout)
        if automatic:
            robust_checks.require_scale(rows, density.line, density.noise[0])
        if carried := robust_checks.leverage_note(density, counted.positions):
            warn(carried)
        notes += filter(None, [carried, robust_checks.rival_note(density)])
        state = RobustState(
            design=design,
            intercept=intercept,
            count=count,
            n_dropped=counted.n_dropped,
            prior=expanded,
            mode=density.map_point,
            curvature_root=density.curvature_root,
            notes=tuple(notes),
            dof=dof,
            term_root=rows.moments.root()[:-1, :-1] / np.sqrt(count - 1 if count > 1 else 1),
            typical_precision=rows.moments.typical_precision,
            term_means=statistics.moments.mean[:-1],
        )
        return self._become(state, density)

    def _become(self, state: RobustState, density: exact.RobustDensity) -> Self:
        solution = RowSolution(state, density, state.prior, list(state.notes))
        self.commit(state.design.schema, solution)
        self._draws = state.draws
        return self

    @override
    def saved_state(self) -> RobustState:
        return self.solution_.saved(self.draws_)

    @override
    def restore(self, state: RobustState, rows: exact.Rows | None = None) -> Self:
        labels = state.design.labels(intercept=state.intercept)
        density = exact.RobustDensity(
            layout=_parameters(labels, state.dof, intercept=state.intercept),
            map_point=state.mode,
            curvature_root=state.curvature_root,
            obstacle=state.obstacle,
            prior=state.prior,
            dof=state.dof,
            rows=rows,
        )
        return self._become(state, density)

    # Fitted state.

    @property
    def _fit(self) -> RobustState:
        return self.solution_.state

    @property
    def _design(self) -> Design:
        return self._fit.design

    @property
    def _term_means(self) -> Floats:
        if (found := self._fit.term_means) is None:
            raise InputError("this model was saved without its columns' means; fit it again")
        return found

    @property
    def n_samples_seen_(self) -> float:
        """The total weight of the rows learnt from."""
        return self._fit.count

    @property
    def n_dropped_(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return self._fit.n_dropped

    # Prediction.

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

        The arguments are those of `BayesianLasso.predict_interval`.
        """
        terms, tails = self._terms(X), tail_probabilities(level)[:, 0]
        typical = self._fit.typical_precision
        widths = new_precisions(precision_weight, len(terms), typical, noise=noise) ** -0.5
        points = self._points(draws, seed)
        errors = np.zeros((1, len(points)))
        if noise:
            # Evenly spaced quantiles, dealt out among the draws, vary less than random noise would.
            points = np.random.default_rng(0).permutation(points)
            _, scales, dofs = self._density.split(points)
            size = -(-_NOISE_DRAWS // len(points)) * len(points)
            ranks = np.arange(size).reshape(-1, len(points))
            errors = scales * special.stdtrit(dofs, (ranks + 0.5) / size)
        ends = np.empty((len(terms), 2))
        for block in blocks(len(terms), errors.size):
            values = self._lines(terms[block], points)[:, None] + widths[block, None, None] * errors
            ends[block] = np.quantile(values.reshape(-1, errors.size), tails, axis=1).T
        return ends

    def outlier_probability(
        self,
        X: Any,
        y: Any,
        threshold: float = 3.0,
        *,
        precision_weight: Any = None,
        draws: Any = None,
        seed: Seed = 0,
    ) -> pd.Series:
        """Return each row's probability of lying over ``threshold`` noise scales from the line.

        That is the outlier of Chaloner and Brant (Biometrika 75, 1988). The rows may be the fitted
        ones or new ones. The result has the index of ``X``, and is NaN for a row that ``missing``
        drops. ``draws`` and ``seed`` are as for `predict_interval`.
        """
        require_positive(threshold=threshold)
        table = self.fitted_table(X)
        counted, points = Counted.of(table, y, None, self._missing), self._points(draws, seed)
        noise = self._row_noise(table, counted, points, precision_weight)
        probabilities = np.full(table.n_rows, np.nan)
        for block in blocks(counted.table.n_rows, len(points)):
            residuals, scales = noise(block)
            probabilities[counted.positions[block]] = (abs(residuals) > threshold * scales).mean(1)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.Series(probabilities, index=index, name="outlier_probability")

    def fit_quality(
        self, level: float = 0.95, *, draws: Any = None, seed: Seed = 0
    ) -> pd.DataFrame:
        """Tabulate ``noise_sd`` and ``r_squared``, as for `BayesianLinearRegression`.

        Student-t noise may have no variance, so both describe the ordinary rows: ``noise_sd`` is
        half the width of the noise's central 68%.
        """
        lines, scales, dofs = self._density.split(self._points(draws, seed))
        sds = scales * special.stdtrit(dofs, special.ndtr(1.0))
        fitted = ((lines[:, self._layout().slices["coef"]] @ self._fit.term_root.T) ** 2).sum(1)
        table = goodness.fit_quality(1.0, fitted, sds**2, level)
        ends = np.quantile(sds, tail_probabilities(level)[:, 0])
        table.loc["noise_sd"] = [sds.mean(), sds.std(), *ends]
        table.attrs["notes"].append("Both describe the ordinary rows, and ignore the outliers.")
        return table

    def _row_noise(
        self, X: Any, counted: Counted, points: Floats, precision_weight: Any
    ) -> Callable[[slice], tuple[Floats, Floats]]:
        """Return a function from a block of rows to their residuals and scales: (row, point)."""
        terms, y = self._terms(counted.table), as_measurements(counted.y, counted.table.n_rows)
        widths = counted_values("precision_weight", precision_weight, X, counted) ** -0.5
        scales = self._density.split(points)[1]
        return lambda block: (
            y[block, None] - self._lines(terms[block], points),
            widths[block, None] * scales,
        )

    # Hooks.

    @override
    def _row_log_densities(
        self, X: Any, counted: Counted, points: Floats, precision_weight: Any = None
    ) -> RowDensities:
        noise = self._row_noise(X, counted, points, precision_weight)
        standard = StudentT(self._density.split(points)[2], 0.0, 1.0)

        def log_densities(block: slice) -> Floats:
            residuals, scales = noise(block)
            return standard.logpdf(residuals / scales) - np.log(scales)

        return log_densities

    @override
    def _mle(self) -> Estimate:
        return self.solution_.mle

    @override
    def _textbook(self, X: Any, y: Any, sample_weight: Any, precision_weight: Any = None) -> Target:
        from bayestwin.pymc_models.robust import textbook

        counted, fit, precisions = self.counted_rows(X, y, sample_weight), self._fit, None
        terms = self._textbook_terms(counted.table)
        targets = as_measurements(counted.y, len(terms))
        if precision_weight is not None:
            precisions = counted_values("precision_weight", precision_weight, X, counted)
        target = textbook(
            terms, targets, counted.weights, precisions, fit.prior, fit.dof, self._layout()
        )
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.robust import potential

        rows, fit = self._density.require_rows(), self._fit
        return potential(
            rows.terms,
            rows.targets,
            rows.copies,
            rows.precisions,
            fit.prior,
            fit.dof,
            self._layout(),
        )

    @override
    def _describe(self) -> Description:
        fit = self._fit
        return describe_robust(
            fit.prior, fit.dof, fit.design, intercept=fit.intercept, automatic=self._automatic
        )
