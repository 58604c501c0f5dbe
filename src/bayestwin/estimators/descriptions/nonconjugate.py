"""The lasso, logistic and robust regression in words and formulas."""

from collections.abc import Sequence

import numpy as np

from bayestwin._support.typing import Label
from bayestwin.description import Description
from bayestwin.estimators.descriptions.linear import baselines, coefficient_lines, line_at
from bayestwin.priors.shrinkage import DOF_RATE, DOF_SHAPE, Laplace, Normal, Robust
from bayestwin.tables.design import Design

_WIDENED = ", widened where that would overrule the rows."


def _line(intercept: bool) -> str:
    return "intercept + x · coef" if intercept else "x · coef"


def _line_prior(
    prior: Laplace | Normal, design: Design, intercept: bool, at_means: bool
) -> list[str]:
    """Write the prior of the line's height, and then of each coefficient, as a mean and an sd."""
    labels = design.labels(intercept=intercept)
    if isinstance(prior, Laplace):
        laws = [f"Laplace(0, sd {np.sqrt(2) * scale:.4g})" for scale in prior.coef_scale]
        normals = prior.normal_part(labels)
    else:
        laws = [""] * len(labels)
        normals = np.arange(len(labels)), np.full(len(labels), prior.coef_mean), prior.coef_sd
    for at, mean, sd in zip(*normals, strict=True):
        laws[at] = f"Normal({mean:.6g}, sd {sd:.4g})"
    lines = coefficient_lines(labels, laws)
    if not intercept:
        return lines
    if prior.intercept_variance is None:
        return ["intercept ~ Flat", *lines]
    height, sd = line_at(prior.origin, labels, automatic=at_means), prior.intercept_variance**0.5
    return [f"{height} ~ Normal({prior.intercept_mean:.6g}, sd {sd:.4g})", *lines]


def describe_lasso(
    prior: Laplace,
    noise_variance: float | None,
    design: Design,
    *,
    intercept: bool,
    automatic: bool,
) -> Description:
    """Describe a lasso, given its expanded prior and any known noise variance."""
    if noise_variance is None:
        shape, scale = prior.variance_shape, prior.variance_scale
        noise = f"noise_variance ~ InverseGamma(shape {shape:.6g}, scale {scale:.6g})"
    else:
        noise = f"noise_sd = {np.sqrt(noise_variance):.6g}"
    formulas = [
        f"y ~ Normal({_line(intercept)}, sd noise_sd)",
        *_line_prior(prior, design, intercept, automatic),
        noise,
    ]
    details = baselines(design, intercept=intercept)
    if automatic:
        details.append(f"The default prior has scale 1 on standardised columns and y{_WIDENED}")
    return Description("Bayesian lasso", formulas, details)


def describe_logistic(
    prior: Normal | None,
    classes: Sequence[Label],
    design: Design,
    *,
    intercept: bool,
    automatic: bool,
    of_trials: bool,
) -> Description:
    """Describe a logistic regression, given its expanded prior, or None for a flat one."""
    details = baselines(design, intercept=intercept)
    if automatic:
        details.append(f"The default prior has sd 2.5 on standardised columns{_WIDENED}")
    if of_trials:
        likelihood = f"y ~ Binomial(trials, logistic({_line(intercept)}))"
    elif len(classes) == 2:
        likelihood = f"P(y = {classes[1]}) = logistic({_line(intercept)})"
    else:
        likelihood = f"y ~ Categorical(softmax({_line(intercept)}))"
        details.append(
            "Each column's coefficients add up to zero over the classes. The sds are those before "
            "that constraint."
        )
    lines = ["intercept, coef ~ Flat" if intercept else "coef ~ Flat"]
    if prior is not None:
        lines = _line_prior(prior, design, intercept, automatic)
    return Description("Bayesian logistic regression", [likelihood, *lines], details)


def describe_robust(
    prior: Robust, dof: float | None, design: Design, *, intercept: bool, automatic: bool
) -> Description:
    """Describe a robust regression, given its expanded prior and any fixed degrees of freedom."""
    mean, sd = 1 + DOF_SHAPE / DOF_RATE, np.sqrt(DOF_SHAPE) / DOF_RATE
    learnt = f"~ 1 + Gamma(shape {DOF_SHAPE:g}, rate {DOF_RATE:g}): mean {mean:g}, sd {sd:.3g}"
    formulas = [
        f"y ~ StudentT(noise_dof, {_line(intercept)}, noise_scale)",
        *_line_prior(prior, design, intercept, at_means=False),
        f"noise_scale ~ InverseGamma(1, {prior.scale_guess:.4g}): median "
        f"{prior.scale_guess / np.log(2):.4g}",
        f"noise_dof {learnt if dof is None else f'= {dof:g}'}",
    ]
    details = baselines(design, intercept=intercept)
    if automatic:
        details.append("The default prior is wide, and scaled by a fit that outliers hardly move.")
    return Description("Bayesian robust regression", formulas, details)
