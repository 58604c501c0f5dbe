"""Estimation of proportions, for one column of successes or for several."""

from typing import Any, override

import numpy as np
from sklearn.utils import Tags

from bayestwin._support.typing import Floats
from bayestwin.closed_form import binomial
from bayestwin.closed_form.binomial import BinomialStatistics
from bayestwin.closed_form.solution import Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, Option, Row, quote
from bayestwin.estimators.arguments import checked_prior, positive_per_row
from bayestwin.estimators.density import DensityEstimator
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import ConfidenceLimits
from bayestwin.posterior import Posterior
from bayestwin.priors import Beta
from bayestwin.sufficient_statistics.poisson import count_rows
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.table import FILL_OR_DROP, FILL_OR_REMOVE, Table
from bayestwin.target import Target

_NAMED_PRIORS = {
    "auto": Beta(successes=1, failures=1),
    "reference": Beta(successes=0.5, failures=0.5),
}


class BayesianBinomial(DensityEstimator[BinomialStatistics]):
    """The probability of success, from cells of 0 and 1 or from successes of ``trials``.

    ::

        proportion ~ Beta
        x ~ Binomial(trials, proportion)

    One-dimensional input has the parameter ``proportion``. A table has an independent
    ``proportion[column]`` for each column. ``fit`` takes ``trials``, a whole number for each row
    or one for all, which is 1 by default.

    Parameters
    ----------
    prior
        ``"auto"`` (uniform), ``"reference"`` (Jeffreys's) or a `bayestwin.priors.Beta` record for
        every column. None depends on the data, so the evidence can give Bayes factors.
    missing
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    posterior_
        A Beta distribution for each column.
    log_evidence_
        The log marginal likelihood of the rows.

    Notes
    -----
    The predictive distribution is beta-binomial. The confidence interval of `intervals` is Clopper
    and Pearson's.

    Examples
    --------
    >>> model = BayesianBinomial().fit([3, 4], trials=[10, 8])
    >>> model.summary().loc["proportion", ["mle", "mean"]].round(3).tolist()
    [0.389, 0.4]
    """

    per_row = ("trials",)
    saved_types = (BinomialStatistics,)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.categorical = True
        return tags

    @override
    def statistics_of(
        self, table: Table, weights: Floats | None, trials: Any = None
    ) -> BinomialStatistics:
        successes, trials = _outcomes(table, trials, FILL_OR_DROP, weights)
        weights = np.ones(table.n_rows) if weights is None else weights
        return BinomialStatistics.of(successes, trials, weights, table.schema, flat=table.flat)

    @override
    def solve(self, statistics: BinomialStatistics) -> Solution[Any]:
        prior = checked_prior(self.prior, tuple(_NAMED_PRIORS), Beta)
        prior = _NAMED_PRIORS.get(prior, prior)
        coords = {} if statistics.flat else {"column": statistics.schema.names}
        before = binomial.distribution(prior, Layout((Parameter("proportion", coords),)))
        return Solution(
            posterior=binomial.update(before, statistics),
            prior=prior,
            log_evidence=binomial.log_evidence(before, statistics),
        )

    def _describe(self) -> Description:
        prior = self.prior_
        formulas = [
            "x ~ Binomial(trials, proportion)",
            f"proportion ~ Beta({prior.successes:g}, {prior.failures:g})",
        ]
        return Description("Binomial estimation", formulas)

    def _textbook(self, X: Any, y: Any, sample_weight: Any, trials: Any = None) -> Target:
        from bayestwin.pymc_models.binomial import textbook

        counted = self.counted_rows(X, None, sample_weight, flat=True)
        table, kept = self.fitted_table(X, flat=True), counted.positions
        weights = self.row_weights(table, None, sample_weight)
        successes, trials = _outcomes(table, trials, FILL_OR_DROP, weights)
        rows = successes[kept], trials[kept], counted.weights
        return textbook(*rows, self.prior_, self._layout()).for_rows(kept)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.binomial import collapsed

        seen = self.statistics_
        return collapsed(seen.successes, seen.failures, seen.log_ways, self.prior_, self._layout())

    def _mle(self) -> Estimate:
        seen = self.statistics_
        return Estimate(seen.successes / (seen.successes + seen.failures))

    def _log_likelihood(self, points: Floats) -> Floats:
        return binomial.log_likelihood(self.statistics_, points)

    def _prior_distribution(self) -> Posterior:
        return binomial.distribution(self.prior_, self._layout())

    def _confidence_distribution(self) -> ConfidenceLimits:
        return binomial.confidence_limits(self.statistics_.successes, self.statistics_.failures)

    def predict_interval(self, level: float = 0.95, *, trials: Any = None) -> Floats:
        """Return the interval that holds the successes in new ``trials``, at ``level`` or more.

        Its shape is (2,) for one-dimensional input, and (columns, 2) for a table. With a number of
        trials for each of some rows, it has those rows as a first axis.
        """
        sizes = _trials(trials, np.size(trials))
        ends = binomial.predictive_quantile(self.posterior_, sizes, tail_probabilities(level)[:, 0])
        ends = ends[:, 0] if self.statistics_.flat else ends
        return ends if np.ndim(trials) else ends[0]

    @by_partition
    def score_samples(self, X: Any, *, trials: Any = None) -> Floats:
        """Return the log predictive probability of each new row."""
        successes, trials = _outcomes(self.new_rows(X), trials, FILL_OR_REMOVE)
        a, b = self.posterior_.successes, self.posterior_.failures
        return binomial.log_predictive(a, b, successes, trials[:, None]).sum(axis=1)


def _trials(trials: Any, n_rows: int, weights: Floats | None = None) -> Floats:
    sizes = positive_per_row("trials", trials, n_rows, weights)
    if (broken := sizes != np.floor(sizes)).any():
        row = int(broken.argmax())
        raise InputError(f"trials must be whole numbers, but has {sizes[row]:g} ", Row(row))
    return sizes


def _outcomes(
    table: Table, trials: Any, missing: str, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the successes, of shape (rows, columns), and each row's trials."""
    successes, sizes = count_rows(table, missing, weights), _trials(trials, table.n_rows, weights)
    if (excess := successes > sizes[:, None]).any():
        row, column = np.argwhere(excess)[0]
        raise InputError(
            f"column {quote(table.names[column])} has {successes[row, column]:g} successes in "
            f"{sizes[row]:g} trials ",
            Row(int(row)),
            "; give each row's number of trials as ",
            Option("trials"),
        )
    return successes, sizes
