"""A fitted linear regression in words and formulas."""

from typing import Any

import numpy as np

from bayestwin.description import Description
from bayestwin.priors import Improper, RegressionKnownVariance, RegressionNormalInverseGamma
from bayestwin.tables.design import Design

type Prior = RegressionNormalInverseGamma | RegressionKnownVariance | Improper


def _shown(value: Any) -> str:
    """Write a number or a short vector in full, and anything larger by its size."""
    if np.ndim(value) == 0:
        return f"{value:.6g}"
    if np.ndim(value) == 2:
        return f"[{len(value)} × {len(value)} matrix]"
    if len(value) > 6:
        return f"[{len(value)} values from {value.min():.3g} to {value.max():.3g}]"
    return f"[{', '.join(f'{each:.6g}' for each in value)}]"


def _prior_formulas(prior: Prior, *, intercept: bool) -> list[str]:
    if isinstance(prior, Improper):
        density = f"noise_variance^-{prior.variance_power:g}" if prior.variance_power else "1"
        return [f"p({'intercept, ' * intercept}coef, noise_variance) ∝ {density}"]
    if isinstance(prior, RegressionKnownVariance):
        unit, noise = "", f"noise_variance = {_shown(prior.noise_variance)}"
    else:
        shape, scale = _shown(prior.variance_shape), _shown(prior.variance_scale)
        unit, noise = "noise_variance × ", f"noise_variance ~ InverseGamma({shape}, {scale})"
    formulas = [f"coef ~ Normal({_shown(prior.coef_mean)}, {unit}{_shown(prior.coef_covariance)})"]
    if prior.intercept_variance is not None:
        height = (
            f"intercept + {_shown(prior.origin)} · coef" if np.any(prior.origin) else "intercept"
        )
        mean, variance = _shown(prior.intercept_mean), _shown(prior.intercept_variance)
        formulas.append(f"{height} ~ Normal({mean}, {unit}{variance})")
    elif intercept:
        formulas.append("p(intercept) ∝ 1")
    return [*formulas, noise]


def describe(prior: Prior, design: Design, *, intercept: bool, automatic: bool) -> Description:
    """Describe a regression under this prior; ``automatic`` says that it is the default."""
    likelihood = f"y ~ Normal({'intercept + ' * intercept}x · coef, noise_variance)"
    details = [
        f"The coefficients of {name!r} are differences from its level {level!r}."
        for name, level in design.left_out(intercept=intercept)
    ]
    if automatic:
        details.append(
            "The default prior is scaled by the columns' spreads and the residuals', and weighs at "
            "most one row."
        )
    formulas = [likelihood, *_prior_formulas(prior, intercept=intercept)]
    return Description("Bayesian linear regression", formulas, details)
