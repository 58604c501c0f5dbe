"""Priors for the lasso and for logistic regression."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayestwin.errors import InputError
from bayestwin.priors._fields import require_positive
from bayestwin.priors._labels import ByCoefficient


@dataclass(frozen=True, kw_only=True, eq=False)
class _Shrinkage(ByCoefficient):
    """Independent coefficients."""

    def expanded(self, labels: tuple[str, ...], *, intercept: bool) -> Self:
        """Return the record with an entry for each of these coefficients, if it fits them."""
        self.require_fitting(labels, intercept=intercept)
        record = self._aligned(labels)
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
    """Independent normal coefficients, for logistic and robust regression.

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
