"""Priors for the lasso and for logistic regression. Under both, the intercept's prior is flat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin._typing import Floats
from bayestwin.errors import InputError, listing
from bayestwin.priors._fields import Record
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products
from bayestwin.sufficient_statistics.moments import Moments

_LOG_ODDS_PER_SD = 2.5  # this weighs 0.64 of a row whose two classes are equally likely
_LEAST_SHARE = 1e-18  # the floor of the noise variance, as a share of the target's


@dataclass(frozen=True, kw_only=True, eq=False)
class Laplace(Record):
    """The lasso's prior: independent densities proportional to ``exp(-abs(coef) / coef_scale)``.

    ``coef_scale`` is a vector, or one number for all coefficients. `laplace_scale` gives the one
    that matches a penalty of scikit-learn's ``Lasso``.
    """

    coef_scale: Any

    def __post_init__(self) -> None:
        self._array("coef_scale", (0, 1), positive=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class Normal(Record):
    """Logistic regression's prior: independent normal coefficients, centred on zero.

    ``coef_sd`` is a vector, or one number for all columns. In scikit-learn's
    ``LogisticRegression``, its square is ``C``, or ``1 / alpha``.
    """

    coef_sd: Any

    def __post_init__(self) -> None:
        self._array("coef_sd", (0, 1), positive=True)


def widths(prior: Laplace | Normal, labels: tuple[str, ...]) -> Floats:
    """Return the record's scale or sd for each of these coefficients."""
    ((field, value),) = vars(prior).items()
    if np.ndim(value) and len(value) != len(labels):
        raise InputError(
            f"{type(prior).__name__}: {field} has {len(value)} entries, but the coefficients are "
            f"the {len(labels)} of {listing(labels)}"
        )
    return np.full(len(labels), value, dtype=float)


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
    moments: Moments, labels: tuple[str, ...], *, intercept: bool
) -> tuple[Laplace, list[str]]:
    """Return the prior of scale 1 for standardised terms and target (the last), and notes on it."""
    spreads = _spreads(moments, intercept=intercept)
    scale, notes = _per_sd(spreads[-1] or 1.0, spreads[:-1], labels)
    if not spreads[-1]:
        notes.append("The target is constant, so the default prior assumes a unit scale for it.")
    return Laplace(coef_scale=scale), notes


def default_logistic_prior(
    moments: Moments, labels: tuple[str, ...], *, intercept: bool
) -> tuple[Normal, list[str]]:
    """Return the prior of sd 2.5 for standardised terms, and notes on it."""
    sd, notes = _per_sd(_LOG_ODDS_PER_SD, _spreads(moments, intercept=intercept), labels)
    return Normal(coef_sd=sd), notes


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
