"""The linear models in words and formulas."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayestwin.description import Description
from bayestwin.priors import Improper, NormalCoefficients, RegressionKnownVariance
from bayestwin.tables.design import Design

_MOST_LINES = 12


def baselines(design: Design, *, intercept: bool) -> list[str]:
    """Say from which level each column of labels is measured."""
    return [
        f"The coefficients of {name!r} are differences from its level {level!r}."
        for name, level in design.left_out(intercept=intercept)
    ]


def coefficient_lines(labels: Sequence[str], priors: Sequence[str]) -> list[str]:
    """Give each coefficient's prior a line under its label, as far as there is room."""
    if len(priors) > 1 and len(set(priors)) == 1:
        return [f"each coef ~ {priors[0]}"]
    lines = [f"coef[{label}] ~ {prior}" for label, prior in zip(labels, priors, strict=True)]
    if len(lines) > _MOST_LINES + 1:
        lines[_MOST_LINES:] = [f"… and {len(lines) - _MOST_LINES:,} more, which prior_ holds"]
    return lines


def line_at(origin: Any, labels: Sequence[str], *, automatic: bool) -> str:
    """Name the quantity that the intercept's prior is on: the line's height at ``origin``."""
    if not np.any(origin):
        return "intercept"
    if automatic:
        return "the line at the columns' means"
    values = np.broadcast_to(origin, len(labels))
    cells = [f"{labels[at]} = {values[at]:.6g}" for at in np.flatnonzero(values).tolist()]
    if len(cells) > 4:
        return "the line at the prior's origin"
    return f"the line at {', '.join(cells)}" + (" and 0 elsewhere" if not values.all() else "")


def _normal(mean: float, variance: float, noise_sd: float | None = None) -> str:
    """Write a normal prior. Given a noise sd, its variance is in units of the noise variance."""
    sd = variance**0.5
    natural = "" if noise_sd is None else f" × noise_sd ≈ {sd * noise_sd:.3g}"
    return f"Normal({mean:.6g}, sd {sd:.4g}{natural})"


def _noise_prior(prior: Any) -> str:
    if isinstance(prior, Improper):
        density = f"noise_variance^-{prior.variance_power:g}" if prior.variance_power else "1"
        return f"p(noise_variance) ∝ {density}"
    if isinstance(prior, RegressionKnownVariance):
        return f"noise_sd = {prior.noise_variance**0.5:.6g}"
    shape, scale = prior.variance_shape, prior.variance_scale
    return f"noise_variance ~ InverseGamma(shape {shape:.6g}, scale {scale:.6g})"


def describe_regression(
    prior: Any, design: Design, noise_sd: float, *, intercept: bool, automatic: bool, weighted: bool
) -> Description:
    """Describe a linear regression whose noise has about this sd."""
    labels, rest = design.labels(intercept=intercept), getattr(prior, "rest", prior)
    details = baselines(design, intercept=intercept)
    on_intercept, on_coef = "intercept ~ Flat", dict.fromkeys(labels, "Flat")
    if not isinstance(rest, Improper):
        unit = noise_sd if getattr(rest, "scaled", False) else None
        if unit is not None:
            details.append(f"An sd after ≈ is that at the estimated noise sd, {noise_sd:.4g}.")
        if np.ndim(variances := rest.coef_covariance) == 2:
            variances = variances.diagonal()
            details.append("The coefficients' priors are correlated, as coef_covariance says.")
        moments = (np.full(len(labels), each) for each in (rest.coef_mean, variances))
        for label, mean, variance in zip(labels, *moments, strict=True):
            on_coef[label] = _normal(mean, variance, unit)
        if rest.intercept_variance is not None:
            height = _normal(rest.intercept_mean, rest.intercept_variance, unit)
            on_intercept = f"{line_at(rest.origin, labels, automatic=automatic)} ~ {height}"
    if isinstance(prior, NormalCoefficients):
        if prior.intercept_sd is not None:
            on_intercept = f"intercept ~ {_normal(prior.intercept_mean, prior.intercept_sd**2)}"
        stated = {
            labels[at - intercept]: _normal(mean, sd**2)
            for at, mean, sd in zip(*prior.stated(labels, intercept=intercept), strict=True)
            if at >= intercept
        }
        on_coef = stated | on_coef | stated  # they come first, since a long list is cut short
    spread = "noise_sd / √precision_weight" if weighted else "noise_sd"
    formulas = [f"y ~ Normal({'intercept + ' if intercept else ''}x · coef, sd {spread})"]
    if intercept:
        formulas.append(on_intercept)
    formulas += [*coefficient_lines([*on_coef], [*on_coef.values()]), _noise_prior(rest)]
    if automatic:
        details.append(
            "The default prior is scaled by the columns' spreads and the residuals', and weighs at "
            "most one row."
        )
    return Description("Bayesian linear regression", formulas, details)
