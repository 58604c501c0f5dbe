"""Improper priors, for Gaussian estimation and for regression."""

from dataclasses import dataclass

from bayestwin.priors._fields import Record


@dataclass(frozen=True, kw_only=True, eq=False)
class Improper(Record):
    """A prior that is flat in location or coefficients, with density ``variance**-variance_power``.

    Power 1 is the reference prior, which reproduces classical intervals. Power 0 is flat, so that
    the MAP is the MLE. Power 0.5 is flat in the standard deviation. For a covariance matrix, the
    determinant takes the place of the variance. An improper prior has no evidence.

    For one Gaussian column of n rows and power k, the variance's posterior has shape (n - 3)/2 + k,
    so it needs more than 3 - 2k rows, not all equal. Power 1.5 is Jeffreys's rule applied to the
    location and the variance at once, which spends no degree of freedom on the mean. In a
    regression with q coefficients, the intercept included, the shape is (n - q)/2 + k - 1.
    """

    variance_power: float

    def __post_init__(self) -> None:
        self._finite("variance_power")
