"""Naive Bayes with a learnt weight for each column."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Self, override

import numpy as np
import pandas as pd
from scipy import special

from bayestwin import limits
from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form.naive_bayes.leave_one_out import weight_groups
from bayestwin.closed_form.naive_bayes.weights import WeightProblem, weight_errors
from bayestwin.closed_form.solution import Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, Option
from bayestwin.estimators.naive_bayes import NaiveBayes, _Solution
from bayestwin.sufficient_statistics.naive_bayes.cells import row_blocks
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.sufficient_statistics.naive_bayes.sample import RowSample, WeightedStatistics
from bayestwin.sufficient_statistics.naive_bayes.weight_loss import Quadratic, WeightLoss
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import Table

_ESTIMATED = (
    "The weights of the columns are an estimate, and no part of the exact posterior: the twins are "
    "those of the columns' models."
)


class _WeightedSolution(_Solution):
    """A fit whose weights wait until they are read, so a stream of batches pays for them once."""

    @property
    def _statistics(self) -> WeightedStatistics:
        assert isinstance(self.posterior.statistics, WeightedStatistics)
        return self.posterior.statistics

    def _problem(self) -> WeightProblem:
        statistics = self._statistics
        return WeightProblem(self.posterior, self.prior, statistics.sample, statistics.saved_loss)

    @cached_property
    def weights(self) -> Floats:
        """Each column's weight."""
        if (saved := self._statistics.saved_weights) is None:
            return self._problem().weights
        return saved * (weight_groups(self.posterior) >= 0)

    @cached_property
    def loss(self) -> WeightLoss:
        """What all the rows so far say about the weights."""
        statistics = self._statistics
        return statistics.saved_loss if statistics.sample is None else self._problem().loss()


class WeightedNaiveBayes(NaiveBayes):
    """Naive Bayes whose probabilities stay calibrated where columns repeat each other's evidence.

    The evidence chooses each column's likelihood, as `NaiveBayes` does when asked. Then::

        log p(class | x) = log p(class) + sum(weight[j] * log p(x[j] | class)) + constant

    The weights, none negative, maximise the leave-one-out log probability of the classes of at
    most 4,000 rows, under a Normal prior around one exponent for all columns. A row's copies are
    left out with it. A multinomial block or a column of text has one weight. The weights are an
    estimate, and no part of ``posterior_``.

    Parameters
    ----------
    likelihoods
        As for `NaiveBayes`, but numbers that it does not name are left to the evidence. So are the
        columns of a sparse matrix. Those that look like counts of words make a multinomial block.
    concentration, prior, class_prior, token_pattern, missing
        As for `NaiveBayes`.
    fixed_weights
        Whether `predict_proba_interval` takes the weights as known, and the columns' errors as
        independent. Its intervals are then too narrow.
    seed
        Of the sample of rows.

    Attributes
    ----------
    weights_ : pandas.Series
        The weight of each column.

    Notes
    -----
    The estimator, and so a pickle of it, holds the sample. `bayestwin.save` keeps no row: only
    the weights, and their log loss to second order, from which a loaded model goes on learning.

    The prior of the weights has sd 0.25. Leaving a row out is algebra, so nothing is refitted. The
    statistics come from every row, and only the weights from the sample.

    A row is left out with its whole weight and its copies, since they would vouch for it. Equal
    rows are not taken for copies where chance explains them, as in a table of a few levels: they
    recur in other classes too, or are about as common as their columns' frequencies suggest, or
    make up over a quarter of their class. If 20 or more distinct rows each recur a multiple of k
    times, k leave together.

    `predict_proba_interval` counts the weights' error by Laplace's approximation. It gives a column
    of weight w below 1 the variance w, not w², since its errors are shared with the columns that it
    repeats. The terms of `explain` still add up exactly.

    Examples
    --------
    >>> height = [1.0, 2.0, 4.0, 2.5, 3.0, 5.0, 6.0, 3.5]
    >>> model = WeightedNaiveBayes().fit({"a": height, "b": height}, [0] * 4 + [1] * 4)
    >>> bool((model.weights_ < 1).all())
    True
    """

    saved_types = (*NaiveBayes.saved_types, WeightedStatistics, WeightLoss, Quadratic)
    assumes_independence = False
    _prediction_options = ("class_prior", "fixed_weights")
    _by_evidence = True
    estimate, variance_ddof = "predictive", None

    def __init__(
        self,
        likelihoods: str | Mapping[Any, str] | None = None,
        *,
        concentration: float | Literal["evidence"] = "evidence",
        prior: Any = "auto",
        class_prior: Any = None,
        token_pattern: str | None = None,
        fixed_weights: bool = False,
        missing: Literal["raise", "drop"] = "raise",
        seed: int = 0,
    ) -> None:
        self.likelihoods = likelihoods
        self.concentration = concentration
        self.prior = prior
        self.class_prior = class_prior
        self.token_pattern = token_pattern
        self.fixed_weights = fixed_weights
        self.missing = missing
        self.seed = seed

    @override
    def _completed(
        self,
        found: Any,
        table: Table,
        y: Labels,
        weights: Floats | None,
        earlier: Any,
    ) -> WeightedStatistics:
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(
                Option("seed"), f" must be a whole number, 0 or more, not {self.seed!r}"
            )
        sample = None
        if found.count:
            # A batch takes up the stream where the last left it, so batches give one fit's sample.
            stream = np.random.PCG64(self.seed).advance(earlier.n_offered if earlier else 0)
            sample = RowSample.of(
                table, y, weights, np.random.Generator(stream).random(table.n_rows)
            )
        return WeightedStatistics(
            **{field.name: getattr(found, field.name) for field in fields(found)},
            sample=sample,
            n_offered=table.n_rows,
            saved_loss=WeightLoss.zero(len(table.names)),
            saved_weights=None,
        )

    @override
    def solve(self, statistics: NaiveBayesStatistics) -> Solution[Any]:
        plain = super().solve(statistics)
        n_weights = weight_groups(plain.posterior).max() + 1
        limits.WEIGHTED_CELLS.check(len(statistics.classes) * n_weights)
        notes = [*plain.notes, _ESTIMATED]
        return _WeightedSolution(posterior=plain.posterior, prior=plain.prior, notes=notes)

    def _adopt(self, statistics: NaiveBayesStatistics, *, final: bool) -> Self:
        super()._adopt(statistics, final=final)
        if final:
            self._weights()
        return self

    @override
    def saved_state(self) -> Any:
        """Return the statistics, with the weights and their loss in the place of the sample."""
        if not isinstance(solution := self._solution, _WeightedSolution):
            return self._statistics
        assert isinstance(self._statistics, WeightedStatistics)
        return replace(
            self._statistics, sample=None, saved_loss=solution.loss, saved_weights=solution.weights
        )

    @property
    def _weighted(self) -> _WeightedSolution:
        assert isinstance(self.solution_, _WeightedSolution)
        return self.solution_

    @override
    def _weights(self) -> Floats:
        return self._weighted.weights

    @property
    def weights_(self) -> pd.Series:
        """The weight of each column. It is 0 for one that is left out, or that adds nothing."""
        weights = self._weights()
        return pd.Series(weights, pd.Index(self._schema.names, name="column"), name="weight")

    @override
    def _describe(self) -> Description:
        plain, weights = super()._describe(), self.weights_
        groups, first = np.unique(weight_groups(self.posterior_), return_index=True)
        shown = weights.iloc[first[groups >= 0]].nlargest(20)
        listed = ", ".join(f"{name!r} {weight:.2f}" for name, weight in shown.items())
        formula = "p(class | row) ∝ class_probability × ∏ p(x | class) ^ weight"
        details = [f"The greatest weights are {listed}."] if listed else []
        return Description(
            "Weighted naive Bayes", [*plain.formulas, formula], [*plain.details, *details]
        )

    @override
    def simulate(self, n_rows: int, rng: np.random.Generator) -> None:  # type: ignore[override]
        """Return None: weighted densities make no distribution of rows."""

    @override
    def _draw_weights(self) -> Floats:
        """Return the factor of each column's error. Evidence of weight w has variance w, not w²."""
        weights = self._weights()
        return weights if self.fixed_weights else np.maximum(weights, np.sqrt(weights))

    @override
    def _drawn_scores(self, X: Any, draws: Any, seed: Seed) -> Iterator[Floats]:
        """Yield the scores at each draw of the parameters and of the weights."""
        groups, parts = weight_groups(self.posterior_), super()._drawn_scores(X, draws, seed)
        if self.fixed_weights or groups.max() < 0:
            yield from parts
            return
        table, errors, done = self.fitted_table(X, sparse=True), None, 0
        conditionals = self._predictive().weighted(None).conditionals
        excess = self._draw_weights() - self._weights()
        for scores in parts:
            size, n_rows, _ = scores.shape
            if errors is None:
                rng = np.random.default_rng(seed).spawn(1)[0]
                errors = weight_errors(self._weighted.loss, groups, self._weights(), size, rng)
            for each in conditionals if n_rows else ():
                columns, terms = each.terms_by_weight(table, slice(done, done + n_rows))
                changes = errors[:, groups[columns]] - excess[columns]
                scores = scores + np.tensordot(changes, terms.T, 1)
            done += n_rows
            yield scores

    @override
    def _averaged_logs(self, X: Any, draws: Any) -> Floats:
        """Return log class probabilities, with each column's density averaged over the draws."""
        table, points = self._checked_table(X), self._points(draws)
        joint, weights = self._plugged_in(points), self._weights()
        scores = joint.class_probability.reshape(len(points), -1).mean(axis=0)
        scores = np.repeat(special.xlogy(1, scores)[:, None], table.n_rows, axis=1)
        for each in joint.conditionals:
            for rows in row_blocks(
                table.n_rows, len(joint.class_probability) * len(each.columns) / 20
            ):
                columns, terms = each.terms_by_weight(table, rows)
                terms = special.logsumexp(terms.reshape(len(points), -1, *terms.shape[1:]), axis=0)
                scores[:, rows] += terms @ weights[columns]
        return special.log_softmax(scores.T, axis=1)
