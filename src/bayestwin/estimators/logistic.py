"""Bayesian logistic regression."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, override

import numpy as np

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin._support.numerics import log_binomial
from bayestwin._support.typing import Floats, Label, Seed
from bayestwin.closed_form import logistic as exact
from bayestwin.closed_form.solution import Estimate
from bayestwin.description import Description
from bayestwin.errors import ImproperPosteriorError, InputError, Option, Row, listing, quote
from bayestwin.estimators.arguments import checked_flag, counted_values
from bayestwin.estimators.classifier import SCORES_AT_ONCE, BayesClassifierMixin
from bayestwin.estimators.descriptions.nonconjugate import describe_logistic
from bayestwin.estimators.linear import by_term
from bayestwin.estimators.logistic_solution import LogisticSolution, LogisticState, solve
from bayestwin.estimators.nonconjugate import NonconjugateEstimator, RowDensities
from bayestwin.integration.stored import PosteriorDigest
from bayestwin.layout import Layout, Parameter
from bayestwin.priors import Improper, Normal
from bayestwin.settings import check_choice
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.labels import label_array
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import Counted, dropped_note, weights_note
from bayestwin.tables.table import FILL_OR_DROP, as_table
from bayestwin.tables.targets import as_classes, as_measurements
from bayestwin.target import Target

if TYPE_CHECKING:
    from bayestwin.decision.diagnostics import Diagnostics

type Estimated = Literal["predictive", "map"]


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


class BayesianLogisticRegression(BayesClassifierMixin, NonconjugateEstimator):
    """Logistic regression with a normal prior, for two classes or more.

    ::

        coef ~ Normal(coef_mean, coef_sd**2)
        y ~ Categorical(softmax(intercept + coef @ x))

    With two classes, the parameters give the log odds of the second. With more, each class has its
    own, and they add up to zero over the classes.

    `fit` finds the exact mode. The rest of the posterior, over which predictions average, is
    integrated when it is first needed. The likelihood has no sufficient statistics, so a fit keeps
    a copy of the rows; `bayestwin.save` leaves them out.

    Parameters
    ----------
    prior
        ``"auto"``, for sd 2.5 on standardised columns and sd 10 on the log odds at their means,
        widened where that would overrule the rows; a `bayestwin.priors.NormalCoefficients` for some
        coefficients, the rest staying at that default; a whole `bayestwin.priors.Normal`; or
        ``"reference"``, which is flat: the MAP is the MLE.
    estimate
        ``"predictive"`` averages the class probabilities over the posterior. ``"map"`` plugs in the
        mode, as scikit-learn does, which is overconfident on few rows. It takes effect at once.
    fit_intercept, missing, unseen
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    classes_
        The classes that had rows, sorted.
    coef_, intercept_
        The mode, of shapes (classes, terms) and (classes,), or with one row for two classes.

    Notes
    -----
    A prior mean needs two classes. Each part of the default prior weighs less than one row.

    A lattice integrates up to four parameters on a short table, and importance sampling the rest.
    Memory does not grow with rows times draws, and a long table, whose posterior is nearly normal,
    needs only a few hundred passes over its rows.

    The first prediction makes a pool of draws, which is kept. With up to four parameters, or a
    nearly normal posterior, the pool has 2,048 to 8,192 draws of the integral, and a probability's
    standard error is at most 0.005, or 0.01 on a long table. Any other posterior gets 4,096 draws
    of Hamiltonian Monte Carlo, or as few as 512 on a long table, and the bounds are 0.015 and 0.04.
    They are for a row whose class the posterior leaves wide open; most rows err far less. The
    chains are refused unless a quarter of their draws are effective. They never judge a sampler,
    and give the summary only where there is no integral.

    A row whose log odds are well determined is averaged over only 32 points, which have the pool's
    mean and covariance. Other rows take more, until this moves a probability by no more than about
    0.002.

    Separation is judged in floating point: the likelihood rises until its curvature is lost in
    rounding. One cell a billion sds from the rest of its column can look the same.

    Examples
    --------
    >>> hours, passed = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> model = BayesianLogisticRegression().fit(hours, passed)
    >>> model.predict_proba([[10]]).round(2).tolist()
    [[0.04, 0.96]]
    >>> model.set_params(estimate="map").predict_proba([[10]]).round(4).tolist()
    [[0.0024, 0.9976]]
    """

    per_row = ("trials",)
    saved_types = (LogisticState, PosteriorDigest)
    _prediction_options = ("estimate", "unseen")

    def __init__(
        self,
        prior: Any = "auto",
        *,
        estimate: Estimated = "predictive",
        fit_intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        unseen: Unseen = "raise",
    ) -> None:
        self.prior = prior
        self.estimate = estimate
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.unseen = unseen

    # Fitting.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, trials: Any = None) -> Self:
        """Find the posterior's mode. A weight of k counts as k copies of a row.

        Given ``trials``, a whole number for each row or one for all, ``y`` counts the successes.
        The classes are then 0 for a failure and 1 for a success.
        """
        check_choice("estimate", self.estimate, Estimated)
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
        density, remarks = solve(
            rows, self.prior, _parameters(classes, labels, intercept=intercept)
        )
        state = LogisticState(
            design=design,
            classes=classes,
            of_trials=trials is not None,
            intercept=intercept,
            count=count,
            n_dropped=counted.n_dropped,
            prior=density.prior,
            mode=density.map_point,
            curvature_root=density.curvature_root,
            notes=(*notes, *remarks),
        )
        return self.restore(state, rows)

    @override
    def saved_state(self) -> LogisticState:
        return self.solution_.saved(self.draws_)

    @override
    def restore(self, state: LogisticState, rows: exact.Rows | None = None) -> Self:
        labels = state.design.labels(intercept=state.intercept)
        density = exact.LogisticDensity(
            layout=_parameters(state.classes, labels, intercept=state.intercept),
            map_point=state.mode,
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
        self.commit(state.design.schema, LogisticSolution(state, density, prior, notes))
        self._draws = state.draws
        return self

    # Fitted state.

    @property
    def _fit(self) -> LogisticState:
        return self.solution_.state

    @property
    def _design(self) -> Design:
        return self._fit.design

    @property
    def n_samples_seen_(self) -> float:
        """The total weight of the rows learnt from."""
        return self._fit.count

    @property
    def n_dropped_(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return self._fit.n_dropped

    @property
    def _weight_matrix(self) -> Floats:
        return exact.weight_matrices(self._layout(), self._density.mode())

    @property
    def classes_(self) -> np.ndarray:
        """The classes that had rows, sorted."""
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
        check_choice("estimate", self.estimate, Estimated)
        if draws is not None:
            return self._averaged_logs(X, draws)
        if self.estimate == "map":
            parts = self._scores_by_draw(X, self._density.map_point[None])
            return np.concatenate([logs[0] for logs in parts])
        if (predictive := self.solution_.predictive) is None:
            raise InputError(
                "this model was saved without a posterior to average over; fit it again, pass ",
                Option("draws"),
                ", or set ",
                Option("estimate", "map"),
            )
        ones = int(self._intercept)
        designs = (np.hstack([np.ones((len(each), ones)), each]) for each in self._term_blocks(X))
        return np.concatenate([predictive.log_probabilities(design) for design in designs])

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
    def _stand_in_draws(self) -> Floats | None:
        return self.solution_.chains if self._draws is None else self._draws

    @override
    def _row_log_densities(
        self, X: Any, counted: Counted, points: Floats, trials: Any = None
    ) -> RowDensities:
        terms, start = self._terms(counted.table), int(self._intercept)
        matrices = exact.weight_matrices(self._layout(), points)
        if trials is not None:
            successes, sizes = (each[:, None] for each in _outcomes(X, counted, trials))
            return lambda block: log_binomial(
                successes[block],
                (sizes - successes)[block],
                np.exp(np.clip(self._lines(terms[block], points), -700, 700)),
            )
        codes = self.class_codes(counted.y, len(terms))

        def log_densities(block: slice) -> Floats:
            scores = terms[block] @ matrices[:, start:] + matrices[:, :start].sum(1, keepdims=True)
            return exact.log_probabilities(scores)[:, range(scores.shape[1]), codes[block]].T

        return log_densities

    @override
    def _mle(self) -> Estimate:
        return self.solution_.mle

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
