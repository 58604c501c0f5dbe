"""Priors for a linear regression, and the ridge penalty that they amount to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from bayestwin.errors import InputError
from bayestwin.priors._fields import require_positive
from bayestwin.priors._labels import ByCoefficient, Labelled, in_order, labels_of


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianCoefficients(ByCoefficient):
    """The fields that both conjugate regression priors share."""

    _vectors = ("coef_mean", "coef_covariance", "origin")
    coef_covariance: Any
    coef_mean: Any = 0.0
    intercept_mean: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        covariance = self._array("coef_covariance", (0, 1, 2))
        if np.ndim(covariance) == 2:
            self._positive_definite("coef_covariance")
        elif np.less_equal(covariance, 0).any():
            raise self._refuse("coef_covariance", "positive")
        self._array("coef_mean", (0, 1))
        self._finite("intercept_mean")

    @classmethod
    def from_joint(cls, *, mean: Any, covariance: Any, **noise: float) -> Self:
        """Build the record from a joint mean and covariance matrix, with the intercept first.

        ``noise`` holds the record's remaining fields.
        """
        joint = cls(coef_mean=mean, coef_covariance=covariance, **noise)
        matrix = joint.coef_covariance
        if np.ndim(matrix) != 2 or np.shape(joint.coef_mean) not in ((), (len(matrix),)):
            raise InputError("from_joint needs a covariance matrix, and a mean of the same size")
        centre = (
            joint.coef_mean if np.ndim(joint.coef_mean) else np.full(len(matrix), joint.coef_mean)
        )
        if labels := labels_of(centre) or labels_of(matrix):
            order = sorted(labels, key=lambda label: label != "intercept")
            both = (Labelled.of(each, labels_of(each) or labels) for each in (centre, matrix))
            centre, matrix = (in_order(each, order, "from_joint: covariance") for each in both)
            labels = tuple(order[1:])
        origin = -np.linalg.solve(matrix[1:, 1:], matrix[1:, 0])
        labelled = partial(Labelled.of, labels=labels, binding=isinstance(mean, Mapping))
        return cls(
            coef_mean=labelled(centre[1:]),
            coef_covariance=labelled(matrix[1:, 1:]),
            intercept_mean=centre[0] + origin @ centre[1:],
            intercept_variance=matrix[0, 0] + origin @ matrix[1:, 0],
            origin=labelled(origin),
            **noise,
        )

    def _misfit(self, labels: Sequence[str], size: int) -> str:
        hint = f"; if it includes the intercept, use {type(self).__name__}.from_joint"
        return super()._misfit(labels, size) + (hint if size == len(labels) + 1 else "")


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionNormalInverseGamma(GaussianCoefficients):
    """The conjugate prior for a regression whose noise variance is unknown.

    ::

        noise_variance ~ InverseGamma(variance_shape, variance_scale)
        coef ~ Normal(coef_mean, noise_variance * coef_covariance)
        intercept + origin @ coef ~ Normal(intercept_mean, noise_variance * intercept_variance)

    ``coef_covariance`` is a matrix, its diagonal, or one variance for all. ``coef_mean`` and
    ``origin`` are vectors, or one number for all. A dict, a series or a frame is matched to the
    coefficients by label. Without an ``intercept_variance`` the intercept's prior is flat, as in
    ridge regression, and there is no evidence.

    Unless ``scaled``, the two normal priors lack the factor ``noise_variance``. That prior is not
    conjugate, so its posterior is integrated, and it takes no covariance matrix.

    The intercept's prior describes the line's height at the row ``origin``, which is 0 by default.
    For one covariance matrix over the intercept and the coefficients, use `from_joint`.
    """

    variance_shape: float
    variance_scale: float
    scaled: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._positive("variance_shape", "variance_scale")
        if not isinstance(self.scaled, bool):
            raise self._refuse("scaled", "True or False")
        if not self.scaled and np.ndim(self.coef_covariance) == 2:
            raise self._refuse("coef_covariance", "variances, where the prior is not scaled")


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionKnownVariance(GaussianCoefficients):
    """The conjugate prior for a regression whose ``noise_variance`` is known.

    ::

        coef ~ Normal(coef_mean, coef_covariance)
        intercept + origin @ coef ~ Normal(intercept_mean, intercept_variance)

    The fields take the same forms as those of `RegressionNormalInverseGamma`.
    """

    noise_variance: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._positive("noise_variance")


def ridge_prior(penalty: float, *, noise_variance: float) -> RegressionKnownVariance:
    """Return the prior whose MAP is scikit-learn's ``Ridge(alpha=penalty)``."""
    require_positive(penalty=penalty, noise_variance=noise_variance)
    return RegressionKnownVariance(
        coef_covariance=noise_variance / penalty, noise_variance=noise_variance
    )


def ridge_penalty(prior: RegressionNormalInverseGamma | RegressionKnownVariance) -> float:
    """Return the ``alpha`` at which scikit-learn's ``Ridge`` finds this prior's MAP."""
    if not (
        isinstance(prior, GaussianCoefficients)
        and isinstance(prior.coef_covariance, float)
        and not np.any(prior.coef_mean)
        and prior.intercept_variance is None
        and getattr(prior, "scaled", True)
    ):
        raise InputError(
            "only a conjugate prior with coef_mean 0, one number as coef_covariance and no "
            "intercept_variance amounts to a ridge penalty"
        )
    return getattr(prior, "noise_variance", 1.0) / prior.coef_covariance
