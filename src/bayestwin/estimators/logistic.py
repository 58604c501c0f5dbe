"""Bayesian logistic regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self, override

import numpy as np

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin._support.numerics import log_binomial
from bayestwin._support.typing import Floats, Label, Seed
from bayestwin.closed_form import logistic as exact
from bayestwin.closed_form.known_mode import PosteriorDigest
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate
from bayestwin.description import Description
from bayestwin.errors import ImproperPosteriorError, InputError, Option, Row, listing, quote
from bayestwin.estimators.arguments import checked_flag, checked_prior, counted_values
from bayestwin.estimators.classifier import SCORES_AT_ONCE, BayesClassifierMixin
from bayestwin.estimators.descriptions.nonconjugate import describe_logistic
from bayestwin.estimators.linear import by_term
from bayestwin.estimators.nonconjugate import LeftOut, RowKeepingEstimator, RowlessState
from bayestwin.layout import Layout, Parameter
from bayestwin.priors import Improper, Normal
from bayestwin.priors.regression_natural import NormalCoefficients
from bayestwin.priors.shrinkage_default import default_logistic_prior, widening_note
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.labels import label_array
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted, dropped_note, weights_note
from bayestwin.tables.table import FILL_OR_DROP, as_table
from bayestwin.tables.targets import as_classes, as_measurements
from bayestwin.target import Target

if TYPE_CHECKING:
    from bayestwin.decision.diagnostics import Diagnostics

_MOST_WIDENINGS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class LogisticState(RowlessState):
    """A saved logistic regression. ``of_trials`` says that its target counted successes."""

    classes: tuple[Label, ...]
    of_trials: bool = False


def _outcomes(X: Any, counted: Counted, trials: Any) -> tuple[Floats, Floats]:
    """Return the successes and the trials of the rows that count."""
    successes = as_measurements(counted.y, counted.table.n_rows)
    sizes = counted_values("trials", trials, X, counted)
    if (faulty := (successes % 1 + sizes % 1 > 0) | (successes < 0) | (successes > sizes)).any():
        at = int(faulty.argmax())
        raise InputError(
            f"y has {successes[at]:g} successes in {sizes[at]:g} trials ",
            Row(int(counted.positions[at])),
            "; with ",
            Option("trials"),
            ", both must be whole numbers, and y from 0 to the trials",
        )
    return successes, sizes


def _parameters(classes: tuple[Label, ...], labels: tuple[str, ...], *, intercept: bool) -> Layout:
    each = {"class": tuple(map(str, classes))} if len(classes) > 2 else {}
    coef = Parameter("coef", {**each, "column": labels})
    return Layout((Parameter("intercept", each), coef) if intercept else (coef,))


class BayesianLogisticRegression(BayesClassifierMixin, RowKeepingEstimator[LogisticState]):
    """Logistic regression with a normal prior, for two classes or more.

    ::

        coef ~ Normal(coef_mean, coef_sd**2)
        y ~ Categorical(softmax(intercept + coef @ x))

    With two classes, the parameters give the log odds of the second. With more, each class has its
    own, and they add up to zero over the classes.

    `fit` finds the exact mode, which predictions use by default. The rest of the posterior is
    integrated when it is first asked for. The likelihood has no sufficient statistics, so a fit
    keeps a copy of the rows; `bayestwin.save` leaves them out.

    Parameters
    ----------
    prior
        ``"auto"``, for sd 2.5 on standardised columns and sd 10 on the log odds at their means,
        widened where that would overrule the rows; a `bayestwin.priors.NormalCoefficients` for some
        coefficients, the rest staying at that default; a whole `bayestwin.priors.Normal`; or
        ``"reference"``, which is flat: the MAP is the MLE.
    fit_intercept, missing, unseen
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    classes_
        The classes that had rows, sorted.
    coef_, intercept_
        The mode, of shapes (classes, terms) and (classes,), or with one row for two classes.

    Examples
    --------
    >>> model = BayesianLogisticRegression().fit([[1], [2], [5], [6]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[3.5]]).round(6).tolist()
    [[0.5, 0.5]]
    """

    per_row = ("trials",)
    saved_types = (LogisticState, PosteriorDigest)

    def __init__(
        self,
        prior: Any = "auto",
        *,
        fit_intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        unseen: Unseen = "raise",
    ) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.unseen = unseen

    # Fitting.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, trials: Any = None) -> Self:
        """Find the posterior's mode. A weight of k counts as k copies of a row.

        Given ``trials``, a whole number for each row or one for all, ``y`` counts the successes.
        The classes are then 0 for a failure and 1 for a success.
        """
        intercept, whole = checked_flag(self.fit_intercept, "fit_intercept"), as_table(X)
        if not intercept:
            whole.require_columns()
        counted = Counted.of(whole, y, sample_weight, self.missing)
        table, notes = counted.table, dropped_note(counted.n_dropped)
        weights = np.ones(table.n_rows) if counted.weights is None else counted.weights
        classes: tuple[Label, ...] = (0, 1)
        if trials is None:
            target = as_classes(counted.y, table.n_rows)
            classes = tuple(target.levels[code] for code in np.unique(target.codes))
            if len(classes) < 2:
                raise ImproperPosteriorError(
                    f"the rows have only one class, {quote(classes[0])}; logistic regression "
                    "needs two"
                )
            if empty := [level for level in target.levels if level not in classes]:
                notes.append(f"The classes {listing(empty)} have no rows, and were left out.")
        design = Design.of(table, counted.weights)
        design.require_finite(table, FILL_OR_DROP)
        labels = design.labels(intercept=intercept)
        limits.LOGISTIC_PARAMETERS.check((len(classes) - 1) * (len(labels) + intercept))
        terms = design.matrix(table, intercept=intercept)
        if trials is None:
            rows = exact.Rows(
                terms=terms,
                codes=target.recode(classes),
                weights=weights,
                n_classes=len(classes),
                intercept=intercept,
            )
        else:
            outcomes = _outcomes(whole, counted, trials)
            rows = exact.Rows.of_trials(terms, *outcomes, weights, intercept=intercept)
        if design.epsilons:
            rows = replace(rows, epsilons=np.append(design.term_epsilons(intercept=intercept), 0))
        if not rows.moments.finite:
            raise InputError("the squares of the values overflow; rescale the columns")
        count = rows.moments.count if trials is None else float(weights.sum())
        notes += [*weights_note(count), *design.notes(rows.moments.count)]
        density, remarks = self._solve(rows, _parameters(classes, labels, intercept=intercept))
        state = LogisticState(
            design=design,
            classes=classes,
            of_trials=trials is not None,
            intercept=intercept,
            count=count,
            n_dropped=counted.n_dropped,
            prior=density.prior,
            mode=density.peak,
            curvature_root=density.curvature_root,
            notes=(*notes, *remarks),
        )
        return self.restore(state, rows)

    def _solve(self, rows: exact.Rows, layout: Layout) -> tuple[exact.LogisticDensity, list[str]]:
        """Work out the prior and find the mode. Return the density, and notes on the prior."""
        given = checked_prior(
            self.prior, ("auto", "reference"), Improper, NormalCoefficients, Normal
        )
        labels, intercept = layout.coords["column"], rows.intercept
        means = getattr(given, "coef_mean", 0.0), getattr(given, "intercept_mean", 0.0)
        if rows.n_classes > 2 and any(map(np.any, means)):
            raise InputError(
                f"a prior mean is one of log odds, so it needs two classes, not {rows.n_classes}"
            )
        if isinstance(given, Normal):
            return exact.solve(rows, given.expanded(labels, intercept=intercept), layout), []
        if isinstance(given, Improper) or given == "reference":
            return exact.solve(rows, None, layout), []

        terms = rows.moments.take(np.arange(len(labels)))
        default, notes = default_logistic_prior(terms, labels, intercept=intercept)
        prior = default = default.expanded(labels, intercept=intercept)
        free = np.ones(len(labels) + intercept, dtype=bool)
        if isinstance(given, NormalCoefficients):
            prior = default = default.overlaid(given, labels, intercept=intercept)
            free[given.stated(labels, intercept=intercept)[0]] = False
        density = exact.solve(rows, prior, layout)
        for _ in range(_MOST_WIDENINGS):
            if (unshrunk := exact.unshrunk(density)) is None:
                break
            if (sds := replace(unshrunk, sizes=unshrunk.sizes * free).widened(prior.sds)) is None:
                break
            variance = sds[0] ** 2 if intercept else None
            prior = replace(prior, coef_sd=sds[intercept:], intercept_variance=variance)
            density = exact.solve(rows, prior, layout)
        if prior is not default:
            names = ("intercept", *labels) if intercept else labels
            notes.append(widening_note(names, prior.sds > default.sds))
        return density, [*notes, DATA_DEPENDENT_EVIDENCE] if free.any() else []

    @override
    def restore(self, state: LogisticState, rows: exact.Rows | None = None) -> Self:
        labels = state.design.labels(intercept=state.intercept)
        density = exact.LogisticDensity(
            layout=_parameters(state.classes, labels, intercept=state.intercept),
            peak=state.mode,
            curvature_root=state.curvature_root,
            obstacle=state.obstacle,
            prior=state.prior,
            rows=rows,
        )
        notes, prior = list(state.notes), self.prior
        if len(state.classes) == 2 and not state.of_trials:
            first, second = map(quote, state.classes)
            notes.append(f"The parameters give the log odds of {second} against {first}.")
        if not isinstance(prior, Normal):
            prior = state.prior or Improper(variance_power=0)
        return self._become(state, density, prior, notes)

    # Fitted state.

    @property
    def _weight_matrix(self) -> Floats:
        return exact.weight_matrices(self._layout(), self._density.mode())

    @property
    def classes_(self) -> np.ndarray:
        """The classes that had rows, sorted."""
        self._require_fit()
        return label_array(self._fit.classes)

    @property
    @by_term
    def coef_(self) -> Floats:
        """The coefficients at the mode: a row for each class, or one row for two classes."""
        return self._weight_matrix[int(self._intercept) :].T

    @property
    def intercept_(self) -> Floats:
        """The intercept at the mode for each row of `coef_`, or zeros if there is none."""
        return self._weight_matrix[0] if self._intercept else np.zeros(len(self.coef_))

    # Prediction.

    def _scores_by_draw(self, X: Any, points: Floats) -> Iterator[Floats]:
        matrices, start = exact.weight_matrices(self._layout(), points), int(self._intercept)
        intercepts = matrices[:, :1] if start else 0.0
        for terms in self._term_blocks(X):
            for at in blocks(len(terms), len(points) * len(self.classes_), SCORES_AT_ONCE):
                yield exact.log_probabilities(terms[at] @ matrices[:, start:] + intercepts)

    @by_partition
    def predict_log_proba(self, X: Any, *, draws: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, without underflow."""
        if draws is None:
            return np.concatenate(
                [logs[0] for logs in self._scores_by_draw(X, self._density.peak[None])]
            )
        return self._averaged_logs(X, draws)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, trials: Any = None) -> float:
        """Return the accuracy of `predict`: over the rows or, if ``y`` counts successes, trials."""
        if trials is None:
            return super().score(X, y, sample_weight)
        if len(self.classes_) > 2:
            raise InputError(Option("trials"), " are for a fit of two classes")
        table = self.fitted_table(X)
        counted = Counted.of(table, y, sample_weight, self._missing)
        successes, sizes = _outcomes(
            table, counted, self._given_per_row(X, {"trials": trials})["trials"]
        )
        right = np.where(self._best(counted.table), successes, sizes - successes)
        return float(np.divide(*np.average([right, sizes], axis=1, weights=counted.weights)))

    # Hooks.

    @override
    def _row_log_densities(
        self, X: Any, counted: Counted, points: Floats, trials: Any = None
    ) -> LeftOut:
        terms, start = self._terms(counted.table), int(self._intercept)
        matrices = exact.weight_matrices(self._layout(), points)
        if trials is not None:
            successes, sizes = (each[:, None] for each in _outcomes(X, counted, trials))
            return lambda block: (
                log_binomial(
                    successes[block],
                    (sizes - successes)[block],
                    np.exp(np.clip(self._lines(terms[block], points), -700, 700)),
                ),
                0.0,
            )
        codes = self.class_codes(counted.y, len(terms))

        def log_densities(block: slice) -> tuple[Floats, float]:
            scores = terms[block] @ matrices[:, start:] + matrices[:, :start].sum(1, keepdims=True)
            return exact.log_probabilities(scores)[:, range(scores.shape[1]), codes[block]].T, 0.0

        return log_densities

    @override
    def _find_mle(self) -> Estimate:
        return exact.mle(self._density.require_rows(), self._layout())

    @override
    def _textbook(self, X: Any, y: Any, sample_weight: Any, trials: Any = None) -> Target:
        from bayestwin.pymc_models.logistic import textbook

        counted, layout = self.counted_rows(X, y, sample_weight), self._layout()
        terms = self._textbook_terms(counted.table)
        if trials is not None and self._fit.of_trials:
            y, trials = _outcomes(X, counted, trials)
        elif trials is None and not self._fit.of_trials:
            y = self.class_codes(counted.y, len(terms))
        else:
            raise InputError(
                "pass ", Option("trials"), " if it was fitted with them, and only then"
            )
        target = textbook(terms, y, counted.weights, self._fit.prior, layout, trials)
        return target.for_rows(counted.positions)

    @override
    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.logistic import cross_entropy

        rows, prior, layout = self._density.require_rows(), self._fit.prior, self._layout()
        return cross_entropy(rows.terms, rows.codes, rows.weights, prior, layout, rows.log_ways)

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

    @override
    def _describe(self) -> Description:
        fit = self._fit
        return describe_logistic(
            fit.prior,
            fit.classes,
            fit.design,
            intercept=fit.intercept,
            automatic=self._automatic,
            of_trials=fit.of_trials,
        )
