"""Proportions, exactly (Gelman et al., Bayesian Data Analysis, section 2.4).

The posterior is Beta, and the predictive beta-binomial.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayestwin import marginals
from bayestwin._support.numerics import log_binomial
from bayestwin._support.typing import Floats
from bayestwin.closed_form.dirichlet import BetaPosterior
from bayestwin.layout import Layout
from bayestwin.limits import Limit
from bayestwin.priors import Beta
from bayestwin.tables.table import Schema

PREDICTED_TRIALS = Limit(
    10_000_000, "trials to predict for", "use the interval of the proportion, from summary()"
)


@dataclass(frozen=True, kw_only=True, eq=False)
class BinomialStatistics:
    """All that a binomial likelihood needs of some columns.

    Attributes
    ----------
    flat
        Whether they came as one-dimensional input.
    count, successes, failures
        The total weight of the rows, and each column's weighted sums.
    log_ways
        The weighted sum of the log binomial coefficients: the likelihood's constant.
    n_dropped
        The number of rows that were left out for missing cells.
    """

    schema: Schema
    flat: bool
    count: float
    successes: Floats
    failures: Floats
    log_ways: float
    n_dropped: int = 0

    @classmethod
    def of(
        cls, successes: Floats, trials: Floats, weights: Floats, schema: Schema, *, flat: bool
    ) -> "BinomialStatistics":
        """Summarise successes of shape (rows, columns), given each row's trials and weight."""
        failures = trials[:, None] - successes
        ways = -special.betaln(successes + 1, failures + 1) - np.log1p(trials[:, None])
        return cls(
            schema=schema,
            flat=flat,
            count=float(weights.sum()),
            successes=weights @ successes,
            failures=weights @ failures,
            log_ways=float((weights @ ways).sum()),
        )

    def merge(self, other: "BinomialStatistics") -> "BinomialStatistics":
        """Return the statistics of both sets of rows."""
        order = self.schema.order_in(other.schema, "the first model")
        return replace(
            self,
            count=self.count + other.count,
            successes=self.successes + other.successes[order],
            failures=self.failures + other.failures[order],
            log_ways=self.log_ways + other.log_ways,
            n_dropped=self.n_dropped + other.n_dropped,
        )


def distribution(prior: Beta, layout: Layout) -> BetaPosterior:
    """Return the distribution that gives each column this prior."""
    successes, failures = np.outer([prior.successes, prior.failures], np.ones(layout.size))
    return BetaPosterior(layout=layout, successes=successes, failures=failures)


def update(prior: BetaPosterior, seen: BinomialStatistics) -> BetaPosterior:
    """Return the posterior, as the prior for further rows."""
    successes, failures = prior.successes + seen.successes, prior.failures + seen.failures
    return replace(prior, successes=successes, failures=failures)


def log_evidence(prior: BetaPosterior, seen: BinomialStatistics) -> float:
    """Return the log probability of the rows, with the proportions integrated out."""
    after, before = (special.betaln(p.successes, p.failures) for p in (update(prior, seen), prior))
    return float((after - before).sum()) + seen.log_ways


def log_likelihood(seen: BinomialStatistics, proportions: Floats) -> Floats:
    """Return the log probability of the rows at the given proportions, or NaN outside [0, 1]."""
    terms = special.xlogy(seen.successes, proportions)
    terms += special.xlog1py(seen.failures, -proportions)
    return np.where(abs(proportions - 0.5) > 0.5, np.nan, terms).sum(axis=-1) + seen.log_ways


def log_predictive(a: Floats, b: Floats, successes: Floats, trials: Floats) -> Floats:
    """Return beta-binomial log probabilities, by Bayes' rule at the updated mean."""
    failures = trials - successes
    odds = (a + successes) / (b + failures)

    def log_beta(a: Floats, b: Floats) -> Floats:
        return log_binomial(a, b, odds) + np.log(a * b / (a + b))

    after = log_beta(a + successes, b + failures)
    return log_binomial(successes, failures, odds) + log_beta(a, b) - after


def predictive_quantile(posterior: BetaPosterior, trials: Floats, probability: Floats) -> Floats:
    """Return quantiles of the successes in so many new trials, as (rows, columns, probability)."""
    sizes, rows = np.unique(trials, return_inverse=True)
    PREDICTED_TRIALS.check(int(sizes.max(initial=0)))
    ends = np.empty((len(sizes), posterior.layout.size, len(probability)))
    for row, column in np.ndindex(ends.shape[:2]):
        a, b, size = posterior.successes[column], posterior.failures[column], sizes[row].item()
        below = np.exp(
            log_predictive(a, b, np.arange(size, dtype=float), np.array(float(size)))
        ).cumsum()
        ends[row, column] = np.searchsorted(below, probability)
    return ends[rows]


def confidence_limits(successes: Floats, failures: Floats) -> marginals.ConfidenceLimits:
    """Return Clopper and Pearson's limits, under which the successes lie just in a tail."""
    lower, upper = marginals.Beta(successes, failures + 1), marginals.Beta(successes + 1, failures)
    return marginals.ConfidenceLimits(lower, upper)
