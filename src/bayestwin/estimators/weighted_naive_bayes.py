"""Naive Bayes with a learnt weight for each column."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Self, override

import numpy as np
import pandas as pd
from scipy import special

from bayestwin import limits
from bayestwin._support.typing import Floats
from bayestwin.closed_form.naive_bayes.weights import learn_weights, weight_groups
from bayestwin.closed_form.solution import Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, Option
from bayestwin.estimators.naive_bayes import NaiveBayes, _Solution
from bayestwin.sufficient_statistics.naive_bayes.cells import row_blocks
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.sufficient_statistics.naive_bayes.sample import RowSample, WeightedStatistics
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import Table

_ESTIMATED = (
    "The weights of the columns are an estimate, and no part of the exact posterior: the twins are "
    "those of the columns' models, and intervals take the weights as known."
)


class _WeightedSolution(_Solution):
    @cached_property
    def weights(self) -> tuple[Floats, Floats]:
        """Each column's weight and the rows behind it. A stream of batches pays for them once."""
        statistics, used = self.posterior.statistics, weight_groups(self.posterior) >= 0
        assert isinstance(statistics, WeightedStatistics)
        weights, counts = statistics.saved_weights, statistics.saved_counts
        if statistics.sample is not None:
            learnt = learn_weights(self.posterior, self.prior, statistics.sample)
            weights, counts = statistics.blended(learnt, used * (statistics.count - counts.max()))
        return np.where(counts > 0, weights, 1.0) * used, counts


class WeightedNaiveBayes(NaiveBayes):
    """Naive Bayes whose probabilities stay calibrated where columns repeat each other's evidence.

    The evidence chooses each column's likelihood, as `NaiveBayes` does when asked. Then::

        log p(class | x) = log p(class) + sum(weight[j] * log p(x[j] | class)) + constant

    The weights, none negative, maximise the leave-one-out log probability of the classes of at
    most 4,000 rows, under a Normal prior around one exponent for all columns. A multinomial block
    or a column of text has one weight. They are an estimate, and no part of ``posterior_``.

    Parameters
    ----------
    likelihoods
        As for `NaiveBayes`, but numbers that it does not name are left to the evidence. So are the
        columns of a sparse matrix. Those that look like counts of words make a multinomial block.
    concentration, prior, class_prior, missing
        As for `NaiveBayes`.
    seed
        Of the sample of rows.

    Attributes
    ----------
    weights_ : pandas.Series
        The weight of each column.

    Notes
    -----
    The estimator, and so a pickle of it, holds the sample. `bayestwin.save` keeps only the weights.

    Examples
    --------
    >>> height = [1.0, 2.0, 4.0, 2.5, 3.0, 5.0, 6.0, 3.5]
    >>> model = WeightedNaiveBayes().fit({"a": height, "b": height}, [0] * 4 + [1] * 4)
    >>> bool((model.weights_ < 1).all())
    True
    """

    saved_types = (*NaiveBayes.saved_types, WeightedStatistics)
    assumes_independence = False
    _prediction_options = ("class_prior",)
    _by_evidence = True
    estimate, variance_ddof = "predictive", None

    def __init__(
        self,
        likelihoods: str | Mapping[Any, str] | None = None,
        *,
        concentration: float | Literal["evidence"] = "evidence",
        prior: Any = "auto",
        class_prior: Any = None,
        missing: Literal["raise", "drop"] = "raise",
        seed: int = 0,
    ) -> None:
        self.likelihoods = likelihoods
        self.concentration = concentration
        self.prior = prior
        self.class_prior = class_prior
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
        sample, none = None, np.zeros(len(table.names))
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
            saved_weights=none,
            saved_counts=none,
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
        """Return the statistics, with the weights in the place of the sample."""
        if not isinstance(solution := self._solution, _WeightedSolution):
            return self._statistics
        assert isinstance(self._statistics, WeightedStatistics)
        weights, counts = solution.weights
        return replace(self._statistics, sample=None, saved_weights=weights, saved_counts=counts)

    @override
    def _weights(self) -> Floats:
        solution = self.solution_
        assert isinstance(solution, _WeightedSolution)
        return solution.weights[0]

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
    def _averaged_logs(self, X: Any, draws: Any) -> Floats:
        """Average each column's density over the draws first, as the predictive does."""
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
