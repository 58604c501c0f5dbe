"""Priors for the lasso and for logistic regression."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayestwin._typing import Floats
from bayestwin.errors import InputError, listing
from bayestwin.priors._fields import Record, require_positive
from bayestwin.priors.gaussian import NEGLIGIBLE_COUNT
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products
from bayestwin.sufficient_statistics.moments import Moments

_LOG_ODDS_PER_SD = 2.5  # this weighs 0.64 of a row whose two classes are equally likely
_LOG_ODDS_AT_CENTRE = 10.0  # the sd of the log odds at the columns' means
_LEAST_SHARE = 1e-18  # the floor of the noise variance, as a share of the target's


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


def _spreads(moments: Moments, *, intercept: bool) -> Floats:
    """Return each column's root mean square, about its mean if there is an intercept."""
    variances = moments.scatter.diagonal() / moments.count
    return np.sqrt(variances if intercept else variances + moments.mean**2)


def _per_sd(effect: float, spreads: Floats, labels: tuple[str, ...]) -> tuple[Floats, list[str]]:
    """Turn an effect of one sd of each column into a coefficient, and note the constant columns."""
    constant = listing(labels[index] for index in np.flatnonzero(spreads == 0))
    note = f"The rows do not vary in {constant}, so the default prior assumes a unit scale there."
    return effect / np.where(spreads > 0, spreads, 1), [note] if constant else []


def default_lasso_prior(
    moments: Moments, labels: tuple[str, ...], noise_variance: float, *, intercept: bool
) -> tuple[Laplace, list[str]]:
    """Return the prior of scale 1 for standardised terms and target (the last), and notes on it."""
    spreads = _spreads(moments, intercept=intercept)
    scale, notes = _per_sd(spreads[-1] or 1.0, spreads[:-1], labels)
    if not spreads[-1]:
        notes.append("The target is constant, so the default prior assumes a unit scale for it.")
    if not intercept:
        return Laplace(coef_scale=scale), notes
    prior = Laplace(
        coef_scale=scale,
        intercept_mean=moments.mean[-1],
        intercept_variance=noise_variance / NEGLIGIBLE_COUNT,
        origin=moments.mean[:-1],
    )
    return prior, notes


def default_logistic_prior(
    moments: Moments, labels: tuple[str, ...], *, intercept: bool
) -> tuple[Normal, list[str]]:
    """Return the prior of sd 2.5 for standardised terms, and notes on it."""
    sd, notes = _per_sd(_LOG_ODDS_PER_SD, _spreads(moments, intercept=intercept), labels)
    if not intercept:
        return Normal(coef_sd=sd), notes
    return Normal(coef_sd=sd, intercept_variance=_LOG_ODDS_AT_CENTRE**2, origin=moments.mean), notes


def default_noise_variance(moments: Moments, *, intercept: bool) -> tuple[float, str]:
    """Estimate the noise variance for the lasso to hold fixed, and say how."""
    fit = LeastSquares.of(cross_products(moments, centred=intercept))
    total = float(_spreads(moments, intercept=intercept)[-1] ** 2)
    spare = moments.count - fit.rank - intercept
    if not total:
        variance, source = 1.0, "as the target is constant"
    elif spare < 0.5:
        variance, source = total, "the target's whole variance, as no degrees of freedom are spare"
    elif fit.squares / spare < _LEAST_SHARE * total:
        variance, source = _LEAST_SHARE * total, "1e-18 of the target's, as the fit is exact"
    else:
        variance = fit.squares / spare
        source = f"estimated by least squares on {spare:g} degrees of freedom"
    return variance, (
        f"The noise variance is held at {variance:.4g}, {source}. The posterior ignores the error "
        "in that value."
    )
