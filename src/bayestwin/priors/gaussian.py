"""Priors for the location and variance of one Gaussian column."""

from dataclasses import dataclass

import numpy as np

from bayestwin.priors._fields import Record

NEGLIGIBLE_COUNT = 1e-3
"""How many rows the default priors are worth for a location."""

LEAST_SHARE = 1e-18
"""The least share of the total variance that they leave to noise. That is far above rounding."""


@dataclass(frozen=True, kw_only=True, eq=False)
class NormalInverseGamma(Record):
    """The conjugate prior for an unknown location and variance.

    ::

        variance ~ InverseGamma(variance_shape, variance_scale)
        location ~ Normal(mean, variance / mean_count)

    In the notation of Gelman et al., ``mean_count`` is κ₀, ``variance_shape`` is ν₀/2 and
    ``variance_scale`` is ν₀σ₀²/2.
    """

    mean: float
    mean_count: float
    variance_shape: float
    variance_scale: float

    def __post_init__(self) -> None:
        self._finite("mean")
        self._positive("mean_count", "variance_shape", "variance_scale")


@dataclass(frozen=True, kw_only=True, eq=False)
class KnownVariance(Record):
    """The conjugate prior for a location, when the rows' ``variance`` is known.

    ::

        location ~ Normal(mean, mean_variance)
    """

    mean: float
    mean_variance: float
    variance: float

    def __post_init__(self) -> None:
        self._finite("mean")
        self._positive("mean_variance", "variance")


def default_gaussian_prior(
    count: float, mean: float, scatter: float
) -> tuple[NormalInverseGamma, list[str]]:
    """Return the ``"auto"`` prior for one column, and notes on it.

    It is centred on the column's mean and adds one degree of freedom. Its scale makes up for that
    one and for the one spent on the mean, so the predictive has the classical scale.
    """
    variance, notes = scatter / (count - 1 if count > 1 else count), []
    if variance < np.finfo(float).tiny:
        variance, notes = 1.0, ["The data are constant, so the default prior assumes an sd of 1."]
    prior = NormalInverseGamma(
        mean=mean, mean_count=NEGLIGIBLE_COUNT, variance_shape=0.5, variance_scale=variance
    )
    return prior, notes
