"""Priors for the lasso and for logistic regression."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayestwin.errors import InputError, listing
from bayestwin.priors._fields import Record, require_positive


@dataclass(frozen=True, kw_only=True, eq=False)
class _Shrinkage(Record):
    """Independent coefficients, and a flat or normal prior on the line's height at ``origin``."""

    intercept_variance: float | None = None
    origin: Any = 0.0

    def __post_init__(self) -> None:
        self._array("origin", (0, 1))
        if self.intercept_variance is not None:
            self._positive("intercept_variance")

    def expanded(self, labels: tuple[str, ...], *, intercept: bool) -> Self:
        """Return the record with an entry for each of these coefficients, if it fits them."""
        name, vectors = type(self).__name__, {}
        if self.intercept_variance is not None and not intercept:
            raise InputError(f"{name} has an intercept_variance, but fit_intercept is False")
        for field, value in vars(self).items():
            if field.startswith("intercept"):
                continue
            if np.ndim(value) and len(value) != len(labels):
                raise InputError(
                    f"{name}: {field} has {len(value)} entries, but the coefficients are the "
                    f"{len(labels)} of {listing(labels)}"
                )
            vectors[field] = np.full(len(labels), value, dtype=float)
        return replace(self, **vectors)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True, eq=False)
class Laplace(_Shrinkage):
    """The lasso's prior.

    ::

        coef ~ Laplace(0, coef_scale)
        intercept + origin @ coef ~ Normal(intercept_mean, intercept_variance)

    ``coef_scale`` and ``origin`` are vectors, or one number for all coefficients. Without an
    ``intercept_variance`` the intercept's prior is flat, as in scikit-learn's ``Lasso``, and
    `lasso_prior` gives the record that matches its penalty.
    """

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

        coef ~ Normal(0, coef_sd**2)
        intercept + origin @ coef ~ Normal(0, intercept_variance)

    ``coef_sd`` and ``origin`` are vectors, or one number for all columns. Without an
    ``intercept_variance`` the intercept's prior is flat, as in scikit-learn's
    ``LogisticRegression``, where ``coef_sd**2`` is ``C``, or ``1 / alpha``.
    """

    coef_sd: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._array("coef_sd", (0, 1), positive=True)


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
