"""Small numerical routines that work on whole arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Mask


def ratio(top: Any, bottom: Floats) -> Floats:
    """Divide where the divisor is positive. Elsewhere the quantity does not exist, and is NaN."""
    return top / np.where(bottom > 0, bottom, np.nan)


def log_gamma_ratio(a: Any, step: Any) -> Floats:
    """Return ``log(Gamma(a + step) / Gamma(a))``, without cancellation where ``a`` is huge."""
    return special.gammaln(step) - special.betaln(a, step)


def bisect(
    too_low: Callable[[Floats], Mask], low: Floats, high: Floats, steps: int = 48
) -> tuple[Floats, Floats]:
    """Narrow brackets, by default to 15 digits of their width. An end that was right stays put.

    SciPy's root finders drop entries as they converge, which vectors of marginals cannot follow.
    """
    for _ in range(steps):
        middle = (low + high) / 2
        below = too_low(middle)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low, high


def log_poisson(count: Any, mean: Any) -> Floats:
    """Return the Poisson log probability, with all its digits at any size of count.

    It is split as in Loader (2000), "Fast and accurate computation of binomial probabilities": a
    deviance, and what Stirling's formula leaves of the log factorial.
    """
    gap, large = count - mean, np.maximum(count, 100.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        near = special.xlog1py(count, gap / mean) - gap
    deviance = np.where(np.abs(gap) < mean / 2, near, special.kl_div(count, mean))
    series = np.log(2 * np.pi * large) / 2 + (1 - 1 / (30 * large**2)) / (12 * large)
    direct = special.gammaln(count + 1) - special.xlogy(count, count) + count
    return -deviance - np.where(count < 100, direct, series)


def log_binomial(successes: Any, failures: Any, odds: Any) -> Floats:
    """Return the binomial log probability, as precisely. The counts need not be whole."""
    trials = successes + failures
    parts = log_poisson(successes, trials * odds / (1 + odds))
    return parts + log_poisson(failures, trials / (1 + odds)) - log_poisson(trials, trials)


def log_negative_binomial(count: Any, shape: Any, rate: Any) -> Floats:
    """Return the log probability of a Poisson count whose mean is Gamma(shape, rate)."""
    return log_binomial(shape, count, rate) - np.log1p(count / shape)
