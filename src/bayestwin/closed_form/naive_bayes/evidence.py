"""Letting the evidence choose each column's likelihood and concentration.

This is empirical Bayes: the posterior that follows is exact given the choice.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.dirichlet import simplex_sums
from bayestwin.closed_form.gaussian import LOG_TWO_PI
from bayestwin.closed_form.naive_bayes.posterior import updated_gaussian
from bayestwin.errors import InputError, Option, listing
from bayestwin.priors.naive_bayes import default_gaussian_fields
from bayestwin.sufficient_statistics.naive_bayes.records import (
    GAUSSIAN,
    INFLATED_GAUSSIAN,
    INFLATED_LOGNORMAL,
    LOGNORMAL,
    NaiveBayesStatistics,
)
from bayestwin.sufficient_statistics.naive_bayes.sections import (
    BernoulliColumns,
    GaussianColumns,
    NumericColumns,
)

_LOG_ODDS_OF_LOGS = -1.0  # a priori, so that a near tie goes to the Gaussian
_CONCENTRATIONS = 2.0 ** np.arange(-4, 7)
_LOG_CONCENTRATION_SD = 1.5


def _gaussian_evidence(moments: GaussianColumns) -> Floats:
    """Return each column's log evidence under the default prior; -inf for a constant."""
    prior = default_gaussian_fields(moments.count, moments.mean, moments.scatter, *moments.pooled)

    def log_normaliser(of: dict[str, Floats]) -> Floats:
        shape = of["variance_shape"]
        of_variance = special.gammaln(shape) - shape * np.log(of["variance_scale"])
        return of_variance - np.log(of["mean_count"]) / 2

    gain = log_normaliser(updated_gaussian(prior, moments)) - log_normaliser(prior)
    found = (gain - moments.count * LOG_TWO_PI / 2).sum(axis=0)
    return np.where(np.isfinite(found), found, -np.inf)


def _best_likelihoods(numeric: NumericColumns, possible: Mask) -> Integers:
    """Return the code of the most probable likelihood for each column.

    A point mass at zero competes with a density through the column's resolution, which is taken
    to be its least nonzero magnitude, or its sd if that is less.
    """
    zeros, whole = numeric.zeros.sum(axis=0), numeric.whole
    resolution = np.minimum(1 / numeric.precision.max(axis=0), np.sqrt(whole.pooled[1]))
    of_zeros = special.betaln(1 + numeric.zeros, 1 + numeric.count).sum(axis=0)
    of_zeros = np.where(zeros > 0, of_zeros - zeros * np.log(resolution), -np.inf)
    jacobian = -(numeric.count * numeric.log_mean).sum(axis=0)
    of_logs = _gaussian_evidence(numeric.logs) + jacobian + _LOG_ODDS_OF_LOGS
    of_values = _gaussian_evidence(numeric.nonzero)
    evidence = np.array(
        [_gaussian_evidence(whole), of_logs, of_zeros + of_values, of_zeros + of_logs]
    )
    best = np.where(possible & ~np.isnan(evidence), evidence, -np.inf).argmax(axis=0)
    return np.where((zeros > 0) & (numeric.nonzero.pooled[1] == 0), INFLATED_GAUSSIAN, best)


@np.errstate(all="ignore")
def with_likelihoods(statistics: NaiveBayesStatistics, declared: Integers) -> NaiveBayesStatistics:
    """Turn the ``numeric`` columns into Gaussian and Bernoulli ones, as declared or by evidence.

    A zero-inflated column is both: whether a cell is zero, and its value if it is not. Where all
    those values are equal, as in an indicator, only the first part is left.
    """
    if not (numeric := statistics.numeric):
        return statistics
    signed, has_zeros = numeric.negative.any(axis=0), numeric.zeros.any(axis=0)
    always = np.ones_like(signed)
    possible = np.array([always, ~signed & ~has_zeros, always, ~signed])
    codes = declared[numeric.columns]
    fixed = (codes >= GAUSSIAN) & (codes <= INFLATED_LOGNORMAL)
    codes = np.where(fixed, codes, _best_likelihoods(numeric, possible))
    if len(faulty := numeric.columns[~possible[codes, np.arange(len(codes))]]):
        raise InputError(
            f"a log-normal cannot give the earlier rows of {listing(statistics.names(faulty))}; "
            "choose another with ",
            Option("likelihoods"),
        )
    codes[~numeric.count.any(axis=0)] = GAUSSIAN  # all zeros, which is a constant
    logged = np.isin(codes, (LOGNORMAL, INFLATED_LOGNORMAL))
    inflated = codes >= INFLATED_GAUSSIAN
    whole, logs, nonzero = (
        each.tables() for each in (numeric.whole, numeric.logs, numeric.nonzero)
    )
    tables = {
        name: np.select([logged, inflated], [logs[name], nonzero[name]], whole[name])
        for name in whole
    }
    values = GaussianColumns(columns=numeric.columns, **tables)
    zeros = BernoulliColumns(
        columns=numeric.columns, successes=numeric.count, failures=numeric.zeros
    )
    return replace(
        statistics,
        numeric=None,
        gaussian=statistics.gaussian.merge(values.only(~inflated | (values.pooled[1] != 0))),
        bernoulli=statistics.bernoulli.merge(zeros.only(inflated)),
        logged=tuple(numeric.columns[logged].tolist()),
        inflated=tuple(numeric.columns[inflated].tolist()),
    )


def _mean_concentrations(counts: Floats, sizes: Integers) -> Floats:
    """Return the posterior mean concentration of each run of cells, given counts by class.

    On few rows the most probable one is often far too small, which makes predictions too sure.
    """
    totals, seen = simplex_sums(counts, sizes), counts > 0
    owners = np.repeat(np.arange(len(sizes)), sizes)[np.nonzero(seen)[1]]
    counts, evidence = counts[seen], []
    for each in _CONCENTRATIONS:
        of_cells = np.bincount(owners, log_gamma_ratio(each, counts), len(sizes))
        of_totals = np.where(totals > 0, log_gamma_ratio(each * sizes, totals + (totals == 0)), 0)
        log_prior = -((np.log(each) / _LOG_CONCENTRATION_SD) ** 2) / 2
        evidence.append(of_cells - of_totals.sum(axis=0) + log_prior)
    return _CONCENTRATIONS @ special.softmax(evidence, axis=0)


def concentrations(statistics: NaiveBayesStatistics) -> Floats:
    """Return a concentration for each column of the schema. Those that take none have 1."""
    found, bernoulli = np.ones(len(statistics.schema.names)), statistics.bernoulli
    if labelled := statistics.categorical:
        counts = np.hstack([each.counts for each in labelled])
        sizes = np.array([len(each.levels) for each in labelled])
        found[[each.column for each in labelled]] = _mean_concentrations(counts, sizes)
    if bernoulli:
        pairs = np.dstack([bernoulli.successes, bernoulli.failures]).reshape(-1, 2 * len(bernoulli))
        found[bernoulli.columns] = _mean_concentrations(pairs, np.full(len(bernoulli), 2))
    return found
