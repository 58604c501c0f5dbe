"""Every model variant that the contract suites run over. Adding one here enrols it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import bayestwin as bt


@dataclass(frozen=True)
class Family:
    """A way to build an estimator, and awkward rows for it.

    ``rows(rng, n)`` returns ``X`` (an array or a pandas object) and ``y`` (or None). Under a default
    prior, ``continuous`` names the columns of X whose units and origin must not matter.
    """

    estimator: Callable
    rows: Callable
    continuous: tuple = ()


def one_column(rng, n):
    return rng.normal(3.7, 1.9, n), None


FAMILIES = {
    "gaussian": Family(lambda: bt.BayesianGaussian(), one_column, continuous=(0,)),
    "gaussian-reference": Family(lambda: bt.BayesianGaussian("reference"), one_column),
    "gaussian-informative": Family(
        lambda: bt.BayesianGaussian(
            bt.priors.NormalInverseGamma(
                mean=0.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9
            )
        ),
        one_column,
    ),
    "gaussian-known-variance": Family(
        lambda: bt.BayesianGaussian(
            bt.priors.KnownVariance(mean=0.7, mean_variance=2.3, variance=3.1)
        ),
        one_column,
    ),
}


def fitted(name, n=30, seed=0):
    """Return a fitted estimator of the family, and its rows."""
    X, y = FAMILIES[name].rows(np.random.default_rng(seed), n)
    return FAMILIES[name].estimator().fit(X, y), X, y
