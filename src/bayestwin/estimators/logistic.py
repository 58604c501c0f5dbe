"""Bayesian logistic regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self, override

import numpy as np

from bayestwin import limits
from bayestwin._support.typing import Floats, Label, Seed
from bayestwin.closed_form import logistic as exact
from bayestwin.closed_form.quadrature import MOST_PARAMETERS, Quadrature
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import ImproperPosteriorError, InputError, listing
from bayestwin.estimators.arguments import checked_flag, checked_prior
from bayestwin.estimators.classifier import SCORES_AT_ONCE, BayesClassifierMixin
from bayestwin.estimators.descriptions.linear import describe_logistic
from bayestwin.estimators.nonconjugate import NonconjugateEstimator
from bayestwin.interface.pair import TwinPair
from bayestwin.layout import Layout, Parameter
from bayestwin.priors import Improper, Normal
from bayestwin.priors.shrinkage_default import default_logistic_prior
from bayestwin.tables.design import Design
from bayestwin.tables.labels import label_array
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted, dropped_note
from bayestwin.tables.table import FILL_OR_DROP, as_table
from bayestwin.tables.targets import as_classes
from bayestwin.target import Target

if TYPE_CHECKING:
    from bayestwin.decision.diagnostics import Diagnostics

_MOST_QUADRATURE_ROWS = 20_000  # each node of the quadrature costs a pass over the rows


@dataclass(frozen=True, kw_only=True, eq=False)
class LogisticState:
    """What a saved logistic regression holds besides its arguments: everything but the rows.

    ``prior`` is expanded, or None if flat. ``mle`` is None until it is first asked for.
    """

    design: Design
    classes: tuple[Label, ...]
    intercept: bool
    count: float
    n_dropped: int
    prior: Normal | None
    mode: Floats
    curvature_root: Floats
    notes: tuple[str, ...]
    mle: Floats | None = None
    mle_notes: tuple[str, ...] = ()
    draws: Floats | None = None


def _parameters(classes: tuple[Label, ...], labels: tuple[str, ...], *, intercept: bool) -> Layout:
    each = {"class": tuple(map(str, classes))} if len(classes) > 2 else {}
    coef = Parameter("coef", {**each, "column": labels})
    return Layout((Parameter("intercept", each), coef) if intercept else (coef,))


class BayesianLogisticRegression(BayesClassifierMixin, NonconjugateEstimator):
    """Logistic regression with a normal prior, for two classes or more.

    ::

        coef ~ Normal(0, coef_sd**2)
        y ~ Categorical(softmax(intercept + coef @ x))

    With two classes, the parameters give the log odds of the second. With more, each class has its
    own, and they add up to zero over the classes.

    `fit` finds the exact mode, which predictions use by default. `sample` draws from the posterior,
    and for up to two parameters ``posterior_`` is known by quadrature. The likelihood has no
    sufficient statistics, so a fit keeps a copy of the rows; `bayestwin.save` leaves them out.

    Parameters
    ----------
    prior
        A `bayestwin.priors.Normal` record; ``"auto"``, for sd 2.5 on standardised columns and sd
        10 on the log odds at their means; or ``"reference"``, which is flat: the MAP is the MLE.
    fit_intercept, missing
        As for `BayesianLinearRegression`.

    Examples
    --------
    >>> model = BayesianLogisticRegression().fit([[1], [2], [5], [6]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[3.5]]).round(6).tolist()
    [[0.5, 0.5]]
    """

    saved_types = (LogisticState,)

    _fit: LogisticState

    def __init__(
        self,
        prior: Any = "auto",
        *,
        fit_intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
    ) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.missing = missing

    # Fitting.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the posterior's mode. A weight of k counts as k copies of a row."""
        intercept = checked_flag(self.fit_intercept, "fit_intercept")
        counted = Counted.of(as_table(X), y, sample_weight, self.missing)
        table, target = counted.table, as_classes(counted.y, counted.table.n_rows)
        classes = tuple(target.levels[code] for code in np.unique(target.codes))
        if len(classes) < 2:
            raise ImproperPosteriorError(
                f"the rows have only one class, {classes[0]!r}; logistic regression needs two"
            )
        notes = dropped_note(counted.n_dropped)
        if empty := [level for level in target.levels if level not in classes]:
            notes.append(f"The classes {listing(empty)} have no rows, and were left out.")
        design = Design.of(table, counted.weights)
        design.require_finite(table, FILL_OR_DROP)
        labels = design.labels(intercept=intercept)
        limits.LOGISTIC_PARAMETERS.check((len(classes) - 1) * (len(labels) + intercept))
        rows = exact.Rows(
            terms=design.matrix(table, intercept=intercept),
            codes=target.recode(classes),
            weights=np.ones(table.n_rows) if counted.weights is None else counted.weights,
            n_classes=len(classes),
            intercept=intercept,
        )
        if not rows.moments.finite:
            raise InputError("the squares of the values overflow; rescale the columns")
        notes += design.notes(rows.moments.count)
        prior, remarks = self._expanded_prior(rows, labels)
        layout = _parameters(classes, labels, intercept=intercept)
        remarks += [DATA_DEPENDENT_EVIDENCE] * (
            self.prior == "auto" and layout.size <= MOST_PARAMETERS
        )
        mode, curvature_root = exact.find_mode(rows, prior, layout)
        state = LogisticState(
            design=design,
            classes=classes,
            intercept=intercept,
            count=rows.moments.count,
            n_dropped=counted.n_dropped,
            prior=prior,
            mode=mode,
            curvature_root=curvature_root,
            notes=(*notes, *remarks),
        )
        return self.restore(state, rows)

    def _expanded_prior(
        self, rows: exact.Rows, labels: tuple[str, ...]
    ) -> tuple[Normal | None, list[str]]:
        prior = checked_prior(self.prior, ("auto", "reference"), Improper, Normal)
        notes: list[str] = []
        if prior == "auto":
            terms = rows.moments.take(np.arange(len(labels)))
            prior, notes = default_logistic_prior(terms, labels, intercept=rows.intercept)
        if not isinstance(prior, Normal):
            return None, notes
        return prior.expanded(labels, intercept=rows.intercept), notes

    @override
    def saved_state(self) -> LogisticState:
        mle = self._mle()
        return replace(self._fit, mle=mle.point, mle_notes=tuple(mle.notes), draws=self.draws_)

    @override
    def restore(self, state: LogisticState, rows: exact.Rows | None = None) -> Self:
        labels = state.design.labels(intercept=state.intercept)
        density = exact.LogisticDensity(
            layout=_parameters(state.classes, labels, intercept=state.intercept),
            peak=state.mode,
            curvature_root=state.curvature_root,
            prior=state.prior,
            rows=rows,
        )
        posterior: Any = density
        notes = list(state.notes)
        if len(state.classes) == 2:
            first, second = state.classes
            notes.append(f"The parameters give the log odds of {second!r} against {first!r}.")
        if rows is not None and density.layout.size <= MOST_PARAMETERS:
            if len(rows.codes) <= _MOST_QUADRATURE_ROWS:
                posterior = Quadrature(density)
            else:
                notes.append(f"Past {_MOST_QUADRATURE_ROWS:,} rows there is no quadrature.")
        prior = self.prior
        if not isinstance(prior, Normal):
            prior = state.prior or Improper(variance_power=0)
        solution = Solution(posterior=posterior, prior=prior, log_evidence=np.nan, notes=notes)
        self.commit(state.design.schema, solution)
        self._fit, self._draws = state, state.draws
        return self

    # Fitted state.

    @property
    def _design(self) -> Design:
        return self._fit.design

    @property
    def _weight_matrix(self) -> Floats:
        return exact.weight_matrices(self._layout(), self._density.mode())

    @property
    def classes_(self) -> np.ndarray:
        """The classes that had rows, sorted."""
        self._require_fit()
        return label_array(self._fit.classes)

    @property
    def coef_(self) -> Floats:
        """The coefficients at the mode: a row for each class, or one row for two classes."""
        return self._weight_matrix[int(self._intercept) :].T

    @property
    def intercept_(self) -> Floats:
        """The intercept at the mode for each row of `coef_`, or zeros if there is none."""
        return self._weight_matrix[0] if self._intercept else np.zeros(len(self.coef_))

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

    # Prediction.

    def _scores_by_draw(self, X: Any, points: Floats) -> Iterator[Floats]:
        matrices, start = exact.weight_matrices(self._layout(), points), int(self._intercept)
        intercepts = matrices[:, :1] if start else 0.0
        step = max(SCORES_AT_ONCE // (len(points) * len(self.classes_)), 1)
        for block in self._term_blocks(X):
            for at in range(0, max(len(block), 1), step):
                scores = block[at : at + step] @ matrices[:, start:] + intercepts
                yield exact.log_probabilities(scores)

    @by_partition
    def predict_log_proba(self, X: Any, *, draws: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, without underflow."""
        if draws is None:
            return np.concatenate(
                [logs[0] for logs in self._scores_by_draw(X, self._density.peak[None])]
            )
        return self._averaged_logs(X, draws)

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
        )

    def _mle(self) -> Estimate:
        rows = self._density.rows
        if self._fit.mle is None:
            assert rows is not None
            found = exact.mle(rows, self._layout())
            self._fit = replace(self._fit, mle=found.point, mle_notes=tuple(found.notes))
        return Estimate(np.array(self._fit.mle), list(self._fit.mle_notes))

    def _log_likelihood(self, points: Floats) -> Floats:
        return self._density.log_likelihood(points)

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        from bayestwin.pymc_models.logistic import textbook

        counted = self.counted_rows(X, y, sample_weight)
        terms, codes = (
            self._terms(counted.table),
            self.class_codes(counted.y, counted.table.n_rows),
        )
        target = textbook(terms, codes, counted.weights, self._fit.prior, self._layout())
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.logistic import cross_entropy

        # Sampling from the rows that were kept, weights and all, cannot be of another posterior.
        rows = self._density.require_rows()
        return cross_entropy(rows.terms, rows.codes, rows.weights, self._fit.prior, self._layout())

    def diagnose(self, X: Any, y: Any, sample_weight: Any, seed: Seed) -> "Diagnostics":
        """Cross-validate with the levels declared, so that every fold knows them all."""
        table = self.fitted_table(X)
        if not self._design.numeric:
            counted = self.row_weights(table, y, sample_weight) > 0
            series = [
                values.where(counted).astype("category") if kind == "text" else values
                for values, kind in zip(table.series, table.kinds, strict=True)
            ]
            table = replace(table, series=tuple(series))
        return super().diagnose(table, y, sample_weight, seed)

    def _describe(self) -> Description:
        prior, classes, design = self._fit.prior, self._fit.classes, self._design
        return describe_logistic(
            prior, classes, design, intercept=self._intercept, automatic=self._automatic
        )
