"""Poisson rates, exactly. The posterior is Gamma, and the predictive negative binomial."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from bayestwin import marginals
from bayestwin._support.numerics import log_negative_binomial
from bayestwin._support.typing import Floats
from bayestwin.closed_form.gamma import GammaPosterior, log_normaliser
from bayestwin.errors import ImproperPosteriorError, Option, listing
from bayestwin.layout import Layout
from bayestwin.priors import Gamma, Improper
from bayestwin.sufficient_statistics.poisson import PoissonStatistics


def distribution(priors: Sequence[Gamma], layout: Layout) -> GammaPosterior:
    """Return the distribution that a prior for each column describes."""
    shape, rate = np.array([(prior.shape, prior.rate) for prior in priors]).T
    return GammaPosterior(layout=layout, shape=shape, rate=rate)


def update(prior: GammaPosterior, seen: PoissonStatistics) -> GammaPosterior:
    """Return the posterior, as the prior for further rows."""
    shape, rate = prior.shape + seen.total, prior.rate + seen.total_exposure
    return GammaPosterior(layout=prior.layout, shape=shape, rate=rate)


def update_improper(prior: Improper, seen: PoissonStatistics, layout: Layout) -> GammaPosterior:
    """Return the posterior under a power of the variance, which here is the rate itself."""
    shape = seen.total + 1 - prior.variance_power
    if scarce := [seen.schema.names[column] for column in np.flatnonzero(shape <= 0)]:
        raise ImproperPosteriorError(
            f"this improper prior needs counts that add up to more than "
            f"{prior.variance_power - 1:g}, but those of {listing(scarce)} do not; add rows, or "
            "use ",
            Option("prior", "auto"),
        )
    return GammaPosterior(layout=layout, shape=shape, rate=np.full(len(shape), seen.total_exposure))


def log_evidence(prior: GammaPosterior, seen: PoissonStatistics) -> float:
    """Return the log probability of the rows, with the rates integrated out."""
    posterior = update(prior, seen)
    gain = log_normaliser(posterior.shape, posterior.rate) - log_normaliser(prior.shape, prior.rate)
    return gain - seen.log_factorials


def log_likelihood(seen: PoissonStatistics, rates: Floats) -> Floats:
    """Return the log probability of the rows at the given rates, or NaN if one is negative."""
    terms = np.where(
        rates < 0, np.nan, special.xlogy(seen.total, rates) - seen.total_exposure * rates
    )
    return terms.sum(axis=-1) - seen.log_factorials


def log_predictive(posterior: GammaPosterior, rows: Floats, exposure: Floats) -> Floats:
    """Return the log probability of each new row, given its exposure."""
    rate = posterior.rate / exposure[:, None]
    return log_negative_binomial(rows, posterior.shape, rate).sum(axis=1)


def predictive_quantile(posterior: GammaPosterior, exposure: Floats, probability: Floats) -> Floats:
    """Return quantiles of the counts in new exposures, as (rows, columns, probability)."""
    from scipy.stats import nbinom  # slow to import

    share = posterior.rate / (posterior.rate + exposure[:, None])
    return nbinom.ppf(probability, posterior.shape[:, None], share[..., None])


def confidence_limits(total: Floats, exposure: Any) -> marginals.ConfidenceLimits:
    """Return Garwood's limits: the rates under which each total lies just in a Poisson tail."""
    return marginals.ConfidenceLimits(
        marginals.Gamma(total, exposure), marginals.Gamma(total + 1, exposure)
    )
