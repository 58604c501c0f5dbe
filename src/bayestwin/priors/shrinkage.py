"""Priors for the lasso, and for logistic and robust regression."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError
from bayestwin.priors._fields import require_positive
from bayestwin.priors._labels import ByCoefficient
from bayestwin.priors.regression_natural import NormalCoefficients

DOF_SHAPE, DOF_RATE = 2.0, 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class _Shrinkage(ByCoefficient):
    """Independent coefficients."""

    def expanded(self, labels: tuple[str, ...], *, intercept: bool) -> Self:
        """Return the record with an entry for each of these coefficients, if it fits them."""
        self.require_fitting(labels, intercept=intercept)
        record = self.aligned(labels)
        vectors: dict[str, Any] = {
            name: np.full(len(labels), getattr(record, name), dtype=float) for name in self._vectors
        }
        return replace(record, **vectors)


@dataclass(frozen=True, kw_only=True, eq=False)
class Laplace(_Shrinkage):
    """The lasso's prior.

    ::

        coef ~ Laplace(0, coef_scale)
        intercept + origin @ coef ~ Normal(intercept_mean, intercept_variance)

    ``coef_scale`` and ``origin`` are vectors, dicts or series by coefficient, or one number for
    all. Without an ``intercept_variance`` the intercept's prior is flat, as in scikit-learn's
    ``Lasso``, and `lasso_prior` gives the record that matches its penalty.
    """

    _vectors = ("coef_scale", "origin")
    coef_scale: Any
    intercept_mean: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._array("coef_scale", (0, 1), positive=True)
        self._finite("intercept_mean")


@dataclass(frozen=True, kw_only=True, eq=False)
class Normal(_Shrinkage):
    """Logistic regression's prior.

    ::

        coef ~ Normal(coef_mean, coef_sd**2)
        intercept + origin @ coef ~ Normal(intercept_mean, intercept_variance)

    ``coef_mean``, ``coef_sd`` and ``origin`` are vectors, dicts or series by coefficient, or one
    number for all. Without an ``intercept_variance`` the intercept's prior is flat, as in
    scikit-learn's ``LogisticRegression``, where ``coef_sd**2`` is ``C``, or ``1 / alpha``.
    """

    _vectors = ("coef_sd", "coef_mean", "origin")
    coef_sd: Any
    coef_mean: Any = 0.0
    intercept_mean: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._array("coef_sd", (0, 1), positive=True)
        self._array("coef_mean", (0, 1))
        self._finite("intercept_mean")

    @property
    def sds(self) -> Floats:
        """The sd of the line's height, if it has one, and then of each coefficient."""
        height = [] if self.intercept_variance is None else np.sqrt(self.intercept_variance)
        return np.append(height, self.coef_sd)

    def overlaid(
        self, stated: NormalCoefficients, labels: tuple[str, ...], *, intercept: bool
    ) -> Self:
        """Return this expanded record with the stated means and sds in place of its own."""
        if not (isinstance(stated.rest, str) and stated.rest == "auto"):
            raise InputError("NormalCoefficients: rest must be 'auto' outside linear regression")
        positions, means, sds = stated.stated(labels, intercept=intercept)
        mean, sd, at = self.coef_mean.copy(), self.coef_sd.copy(), positions - intercept
        mean[at[at >= 0]], sd[at[at >= 0]] = means[at >= 0], sds[at >= 0]
        record = replace(self, coef_mean=mean, coef_sd=sd)
        if stated.intercept_sd is None:
            return record
        return replace(
            record,
            intercept_mean=means[0],
            intercept_variance=sds[0] ** 2,
            origin=np.zeros_like(sd),
        )

    def whitened(self, centre: Floats, *, intercept: bool) -> tuple[Floats, Floats]:
        """Return A and b such that ``A @ line - b`` is standard normal, or 0 where this is flat.

        The line is its height at ``centre``, if there is an intercept, and then its coefficients.
        """
        start, size = int(intercept), len(centre) + intercept
        root, scores = np.zeros((size, size)), np.zeros(size)
        root[start:, start:] = np.diag(1 / self.coef_sd)
        scores[start:] = self.coef_mean / self.coef_sd
        if self.intercept_variance is not None:
            root[0] = np.append(1, self.origin - centre) / np.sqrt(self.intercept_variance)
            scores[0] = self.intercept_mean / np.sqrt(self.intercept_variance)
        return root, scores


@dataclass(frozen=True, kw_only=True, eq=False)
class Robust(Normal):
    """Robust regression's prior: that of `Normal` on the line, and these on the noise.

    ::

        noise_scale ~ InverseGamma(1, scale_guess)
        noise_dof - 1 ~ Gamma(shape=2, rate=0.1)

    ``scale_guess`` is in the target's units. One that is too small does little harm.
    """

    scale_guess: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._positive("scale_guess")


def lasso_prior(penalty: float, *, noise_variance: float, n_rows: float) -> Laplace:
    """Return the prior whose MAP is scikit-learn's ``Lasso(alpha=penalty)``.

    Give `BayesianLasso` the same ``noise_variance``.
    """
    require_positive(penalty=penalty, noise_variance=noise_variance, n_rows=n_rows)
    return Laplace(coef_scale=noise_variance / (n_rows * penalty))


def lasso_penalty(prior: Laplace, *, noise_variance: float, n_rows: float) -> float:
    """Return the ``alpha`` at which scikit-learn's ``Lasso`` finds this prior's MAP."""
    require_positive(noise_variance=noise_variance, n_rows=n_rows)
    if not (
        isinstance(prior, Laplace)
        and isinstance(prior.coef_scale, float)
        and prior.intercept_variance is None
    ):
        raise InputError(
            "only a Laplace prior with one number as coef_scale and no intercept_variance amounts "
            "to a lasso penalty"
        )
    return noise_variance / (n_rows * prior.coef_scale)
