"""The linear models in words and formulas."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayestwin._support.typing import Label
from bayestwin.description import Description
from bayestwin.priors import (
    Improper,
    Laplace,
    Normal,
    RegressionKnownVariance,
    RegressionNormalInverseGamma,
)
from bayestwin.tables.design import Design


def _shown(value: Any) -> str:
    """Write a number or a short vector in full, and anything larger by its size."""
    if np.ndim(value) == 2:
        return f"[{len(value)} × {len(value)} matrix]"
    if len(distinct := np.unique(value)) == 1:
        return f"{distinct[0]:.6g}"
    if len(value) > 6:
        return f"[{len(value)} values from {value.min():.3g} to {value.max():.3g}]"
    return f"[{', '.join(f'{each:.6g}' for each in value)}]"


def _intercept_prior(prior: Any, unit: str = "") -> str:
    if prior is None or prior.intercept_variance is None:
        return "p(intercept) ∝ 1"
    height = f"intercept + {_shown(prior.origin)} · coef" if np.any(prior.origin) else "intercept"
    mean = getattr(prior, "intercept_mean", 0)
    return f"{height} ~ Normal({_shown(mean)}, {unit}{_shown(prior.intercept_variance)})"


def _likelihood(*, intercept: bool) -> str:
    return f"y ~ Normal({'intercept + ' * intercept}x · coef, noise_variance)"


def _baselines(design: Design, *, intercept: bool) -> list[str]:
    return [
        f"The coefficients of {name!r} are differences from its level {level!r}."
        for name, level in design.left_out(intercept=intercept)
    ]


def describe_regression(
    prior: RegressionNormalInverseGamma | RegressionKnownVariance | Improper,
    design: Design,
    *,
    intercept: bool,
    automatic: bool,
) -> Description:
    """Describe a conjugate regression."""
    formulas = [_likelihood(intercept=intercept)]
    if isinstance(prior, Improper):
        density = f"noise_variance^-{prior.variance_power:g}" if prior.variance_power else "1"
        formulas.append(f"p({'intercept, ' * intercept}coef, noise_variance) ∝ {density}")
    else:
        if isinstance(prior, RegressionKnownVariance):
            unit, noise = "", f"noise_variance = {_shown(prior.noise_variance)}"
        else:
            shape, scale = _shown(prior.variance_shape), _shown(prior.variance_scale)
            unit, noise = "noise_variance × ", f"noise_variance ~ InverseGamma({shape}, {scale})"
        coef = f"coef ~ Normal({_shown(prior.coef_mean)}, {unit}{_shown(prior.coef_covariance)})"
        formulas += [coef, *[_intercept_prior(prior, unit)] * intercept, noise]
    default = (
        "The default prior is scaled by the columns' spreads and the residuals', and weighs at "
        "most one row."
    )
    details = _baselines(design, intercept=intercept) + [default] * automatic
    return Description("Bayesian linear regression", formulas, details)


def describe_lasso(
    prior: Laplace, noise_variance: float, design: Design, *, intercept: bool, automatic: bool
) -> Description:
    """Describe a lasso."""
    formulas = [
        _likelihood(intercept=intercept),
        f"coef ~ Laplace(0, {_shown(prior.coef_scale)})",
        *[_intercept_prior(prior)] * intercept,
        f"noise_variance = {_shown(noise_variance)}",
    ]
    default = "The default prior has scale 1 for standardised columns and target."
    details = _baselines(design, intercept=intercept) + [default] * automatic
    return Description("Bayesian lasso", formulas, details)


def describe_logistic(
    prior: Normal | None,
    classes: Sequence[Label],
    design: Design,
    *,
    intercept: bool,
    automatic: bool,
) -> Description:
    """Describe a logistic regression. No ``prior`` is a flat one."""
    shift, details = "intercept + " * intercept, _baselines(design, intercept=intercept)
    if len(classes) == 2:
        likelihood = f"P(y = {classes[1]}) = logistic({shift}x · coef)"
    else:
        likelihood = f"y ~ Categorical(softmax({shift}coef · x))"
        details.append("Each column's coefficients add up to zero over the classes.")
    coef = f"coef ~ Normal(0, {_shown(prior.coef_sd**2)})" if prior else "p(coef) ∝ 1"
    details += ["The default prior has sd 2.5 for standardised columns."] * automatic
    formulas = [likelihood, coef, *[_intercept_prior(prior)] * intercept]
    return Description("Bayesian logistic regression", formulas, details)
