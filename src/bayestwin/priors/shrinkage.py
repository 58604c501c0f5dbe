"""Priors for the lasso, and for logistic and robust regression."""

from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError, Model
from bayestwin.priors._fields import require_positive
from bayestwin.priors._labels import ByCoefficient
from bayestwin.priors.regression_natural import NormalCoefficients

DOF_SHAPE, DOF_RATE = 2.0, 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class _Shrinkage(ByCoefficient):
    """Independent coefficients."""

    intercept_mean: float = 0.0

    def expanded(self, labels: tuple[str, ...], *, intercept: bool) -> Self:
        """Return the record with an entry for each of these coefficients, if it fits them."""
        self.require_fitting(labels, intercept=intercept)
        record = self.aligned(labels)
        vectors: dict[str, Any] = {
            name: np.full(len(labels), getattr(record, name), dtype=float) for name in self._vectors
        }
        return replace(record, **vectors)

    def with_intercept_of(self, stated: NormalCoefficients) -> Self:
        """Return this expanded record with the intercept's prior, if one is stated."""
        if not (isinstance(stated.rest, str) and stated.rest == "auto"):
            raise InputError("NormalCoefficients: rest must be 'auto' outside linear regression")
        if stated.intercept_sd is None:
            return self
        mean, variance, origin = stated.intercept_mean, stated.intercept_sd**2, 0 * self.origin
        return replace(self, intercept_mean=mean, intercept_variance=variance, origin=origin)


def _stated_coefficients(
    stated: NormalCoefficients, labels: tuple[str, ...], *, intercept: bool
) -> tuple[Integers, Floats, Floats]:
    """Return the positions among the labels, the means and the sds of the stated coefficients."""
    positions, means, sds = stated.stated(labels, intercept=intercept)
    kept = positions >= intercept
    return positions[kept] - intercept, means[kept], sds[kept]


@dataclass(frozen=True, kw_only=True, eq=False)
class Laplace(_Shrinkage):
    """The lasso's prior.

    ::

        coef ~ Laplace(0, coef_scale)
        intercept + origin @ coef ~ Normal(intercept_mean, intercept_variance)
        noise_variance ~ InverseGamma(variance_shape, variance_scale)

    ``coef_scale`` and ``origin`` are vectors, dicts or series by coefficient, or one number for
    all. Without an ``intercept_variance`` the intercept's prior is flat, as in scikit-learn's
    ``Lasso``, and `lasso_prior` gives the record that matches its penalty. The coefficients that
    ``normal`` names have that `NormalCoefficients` prior instead, and are never set to zero.
    Without a ``variance_shape`` and ``variance_scale`` the noise variance has a weak default prior,
    built from the rows. A known noise variance needs neither, and ignores both.
    """

    _vectors = ("coef_scale", "origin")
    coef_scale: Any
    normal: NormalCoefficients | None = None
    variance_shape: float | None = None
    variance_scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._array("coef_scale", (0, 1), positive=True)
        self._finite("intercept_mean")
        if not isinstance(self.normal, NormalCoefficients | None):
            raise self._refuse("normal", "a NormalCoefficients record")
        if self.variance_shape is not None or self.variance_scale is not None:
            self._positive("variance_shape", "variance_scale")

    @override
    def expanded(self, labels: tuple[str, ...], *, intercept: bool) -> Self:
        record = super().expanded(labels, intercept=intercept)
        if self.normal is None:
            return record
        if len(_stated_coefficients(self.normal, labels, intercept=intercept)[0]) == len(labels):
            raise InputError(
                "every coefficient has a normal prior, which leaves the lasso none to shrink; use ",
                Model("BayesianLinearRegression"),
            )
        return record.with_intercept_of(self.normal)

    def normal_part(self, labels: tuple[str, ...]) -> tuple[Integers, Floats, Floats]:
        """Return the positions, means and sds of the coefficients that have a normal prior."""
        if self.normal is None:
            return np.arange(0), np.empty(0), np.empty(0)
        return _stated_coefficients(self.normal, labels, intercept=True)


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
        at, means, sds = _stated_coefficients(stated, labels, intercept=intercept)
        mean, sd = self.coef_mean.copy(), self.coef_sd.copy()
        mean[at], sd[at] = means, sds
        return replace(self, coef_mean=mean, coef_sd=sd).with_intercept_of(stated)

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
        and prior.normal is None
    ):
        raise InputError(
            "only a Laplace prior with one number as coef_scale and no intercept_variance or "
            "normal amounts to a lasso penalty"
        )
    return noise_variance / (n_rows * prior.coef_scale)
