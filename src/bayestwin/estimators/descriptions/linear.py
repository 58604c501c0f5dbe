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


def coefficient_lines(labels: Sequence[str], laws: Sequence[str]) -> list[str]:
    """Give each coefficient's prior a line under its label, as far as there is room."""
    if len(laws) > 1 and len(set(laws)) == 1:
        return [f"each coef ~ {laws[0]}"]
    lines = [f"coef[{label}] ~ {law}" for label, law in zip(labels, laws, strict=True)]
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


def describe_regression(
    prior: Any, design: Design, noise_sd: float, *, intercept: bool, automatic: bool, weighted: bool
) -> Description:
    """Describe a linear regression whose noise has about this sd."""
    labels, rest = design.labels(intercept=intercept), getattr(prior, "rest", prior)
    details = baselines(design, intercept=intercept)

    def normal(mean: float, variance: float) -> str:
        if isinstance(rest, RegressionKnownVariance):
            return f"Normal({mean:.6g}, sd {variance**0.5:.4g})"
        multiple = variance**0.5
        return f"Normal({mean:.6g}, sd {multiple:.4g} × noise_sd ≈ {multiple * noise_sd:.3g})"

    height, laws = "intercept", ["Flat"] * (1 + len(labels))
    if isinstance(rest, Improper):
        density = f"noise_variance^-{rest.variance_power:g}" if rest.variance_power else "1"
        noise = f"p(noise_variance) ∝ {density}"
    else:
        if isinstance(rest, RegressionKnownVariance):
            noise = f"noise_sd = {noise_sd:.6g}"
        else:
            shape, scale = rest.variance_shape, rest.variance_scale
            noise = f"noise_variance ~ InverseGamma(shape {shape:.6g}, scale {scale:.6g})"
            details.append(f"An sd after ≈ is that at the estimated noise sd, {noise_sd:.4g}.")
        if np.ndim(variances := rest.coef_covariance) == 2:
            variances = variances.diagonal()
            details.append("The coefficients' priors are correlated, as coef_covariance says.")
        laws[1:] = map(
            normal, np.full(len(labels), rest.coef_mean), np.full(len(labels), variances)
        )
        if rest.intercept_variance is not None:
            height = line_at(rest.origin, labels, automatic=automatic)
            laws[0] = normal(rest.intercept_mean, rest.intercept_variance)
    first = np.zeros(len(laws), dtype=bool)
    if isinstance(prior, NormalCoefficients):
        at, means, sds = prior.stated(labels, intercept=intercept)
        first[at := at + (not intercept)] = True
        for position, mean, sd in zip(at, means, sds, strict=True):
            laws[position] = f"Normal({mean:.6g}, sd {sd:.4g})"
    order = np.argsort(~first[1:], kind="stable")
    spread = "noise_sd / √precision_weight" if weighted else "noise_sd"
    formulas = [
        f"y ~ Normal({'intercept + ' if intercept else ''}x · coef, sd {spread})",
        *([f"{'intercept' if first[0] else height} ~ {laws[0]}"] if intercept else []),
        *coefficient_lines([labels[at] for at in order], [laws[at + 1] for at in order]),
        noise,
    ]
    if automatic:
        details.append(
            "The default prior is scaled by the columns' spreads and the residuals', and weighs at "
            "most one row."
        )
    return Description("Bayesian linear regression", formulas, details)
