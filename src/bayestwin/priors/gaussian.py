"""Priors for the location and variance of one Gaussian column."""

from dataclasses import dataclass

from bayestwin.priors._fields import Record

NEGLIGIBLE_COUNT = 1e-3
"""How many rows the default priors are worth for a location."""

LEAST_SHARE = 1e-18
"""The least share of the total variance that they leave to noise. That is far above rounding."""

FEW_ROWS = 16
"""Below this many rows, the Gaussian defaults are vaguer about the variance."""

VAGUE_SHAPE = 0.05
"""The shape of an inverse-gamma prior that adds next to no degrees of freedom."""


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
