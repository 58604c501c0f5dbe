"""Logistic regression, in PyMC.

With more than two classes, adding the same to every class's score changes no probability. So the
free variables are orthonormal contrasts, and the named ones add up to zero over the classes.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import null_space

from bayestwin._support.typing import Floats, Integers
from bayestwin.layout import Layout
from bayestwin.priors import Laplace, Normal
from bayestwin.pymc_models._shared import observe
from bayestwin.target import Target


def normal_coefficients(name: str, prior: Normal | None, dims: Any) -> Any:
    """Add the coefficients, for an expanded prior, or None for a flat one."""
    if prior is None:
        return pm.Flat(name, dims=dims)
    mean = pm.Data("prior_coef_mean", np.full_like(prior.coef_sd, prior.coef_mean))
    return pm.Normal(name, mu=mean, sigma=pm.Data("prior_coef_sd", prior.coef_sd), dims=dims)


def normal_intercept(name: str, prior: Laplace | Normal | None, coef: Any, dims: Any) -> Any:
    """Add the intercept, given the coefficients."""
    if prior is None or prior.intercept_variance is None:
        return pm.Flat(name, dims=dims)
    rise = (pm.Data("prior_origin", prior.origin) * coef).sum(axis=-1)
    mean = pm.Data("prior_intercept_mean", prior.intercept_mean) - rise
    sd = pm.Data("prior_intercept_sd", np.sqrt(prior.intercept_variance))
    return pm.Normal(name, mu=mean, sigma=sd, dims=dims)


def _two_classes(X: Floats, prior: Normal | None, layout: Layout) -> tuple[Target, Any]:
    with pm.Model(coords=layout.coords, model=None) as model:
        coef = normal_coefficients("coef", prior, "column")
        log_odds = pt.dot(pm.Data("X", X, dims=("row", "column")), coef)
        if "intercept" in layout.slices:
            log_odds = normal_intercept("intercept", prior, coef, None) + log_odds
    start = layout.unflatten(np.zeros(layout.size))
    return Target(model=model, layout=layout, starts=[start]), log_odds


def _many_classes(X: Floats, prior: Normal | None, layout: Layout) -> tuple[Target, Any]:
    basis = null_space(np.ones((1, len(layout.coords["class"]))))
    with pm.Model(coords={**layout.coords, "contrast": range(basis.shape[1])}, model=None) as model:
        contrasts = pm.Data("contrasts", basis)
        free = normal_coefficients("coef_contrast", prior, ("contrast", "column"))
        coef = pm.Deterministic("coef", pt.dot(contrasts, free), dims=("class", "column"))
        scores = pt.dot(pm.Data("X", X, dims=("row", "column")), coef.T)
        if "intercept" in layout.slices:
            level = normal_intercept("intercept_contrast", prior, free, "contrast")
            scores = pm.Deterministic("intercept", pt.dot(contrasts, level), dims="class") + scores

    def to_free(values: dict[str, Floats]) -> dict[str, Floats]:
        return {
            f"{name}_contrast": basis.T @ value if name == "coef" else value @ basis
            for name, value in values.items()
        }

    start = to_free(layout.unflatten(np.zeros(layout.size)))
    return Target(model=model, layout=layout, starts=[start], to_free=to_free), scores


def _scores(X: Floats, prior: Normal | None, layout: Layout) -> tuple[Target, Any]:
    """Return a target that lacks only its likelihood, and the rows' log odds or class scores."""
    return (_many_classes if "class" in layout.coords else _two_classes)(X, prior, layout)


def textbook(
    X: Floats,
    y: Integers | Floats,
    weights: Floats | None,
    prior: Normal | None,
    layout: Layout,
    trials: Floats | None = None,
) -> Target:
    """Return the model with stock distributions on the raw rows. No ``prior`` is a flat one.

    ``y`` holds the positions of the classes or, with ``trials``, the successes.
    """
    target, scores = _scores(X, prior, layout)
    with target.model:
        mu = pm.Deterministic("mu", scores, dims=("row", "class")[: scores.ndim])
        family, given = pm.Bernoulli if scores.ndim == 1 else pm.Categorical, {}
        if trials is not None:
            family = pm.Binomial
            given["n"] = pm.Data("trials", trials, dims="row").astype("int64")
        observe("y", family, y.astype(np.int64), weights, logit_p=mu, dims="row", **given)
    return target


def cross_entropy(
    X: Floats,
    codes: Integers,
    weights: Floats,
    prior: Normal | None,
    layout: Layout,
    log_ways: float = 0.0,
) -> Target:
    """Return the same density as a weighted cross-entropy, which compiles once for all data.

    There are no sufficient statistics to collapse to, so a draw costs a pass over the rows.
    """
    target, scores = _scores(X, prior, layout)
    with target.model:
        if scores.ndim == 1:
            log_losses = pt.softplus(pm.Data("signs", 1 - 2.0 * codes) * scores)
        else:
            own = pm.Data("own", np.eye(len(layout.coords["class"]))[codes])
            log_losses = -(own * pt.special.log_softmax(scores, axis=1)).sum(axis=1)
        total = (pm.Data("weights", weights) * log_losses).sum()
        pm.Potential("y", pm.Data("log_ways", log_ways) - total)
    return target
