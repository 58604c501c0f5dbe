"""Linear regression, in PyMC."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin._support.typing import Floats
from bayestwin.layout import Layout
from bayestwin.priors import (
    Improper,
    NormalCoefficients,
    RegressionKnownVariance,
    RegressionNormalInverseGamma,
)
from bayestwin.pymc_models._shared import observe, observe_moments, power_prior
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.target import Target

type Prior = RegressionNormalInverseGamma | RegressionKnownVariance | NormalCoefficients | Improper
type Constant = Callable[[str, Any], Any]
"""Turns a named hyperparameter into a graph input."""


def _parameters(prior: Prior, layout: Layout, constant: Constant) -> tuple[Any, Any, Any]:
    """Add the intercept, coefficients and noise variance."""
    has_intercept, labels = "intercept" in layout.slices, layout.coords["column"]
    natural, rest = (prior, prior.rest) if isinstance(prior, NormalCoefficients) else (None, prior)

    def given(name: str, shape: tuple[int, ...] = (), record: Any = rest) -> Any:
        return constant(f"prior_{name}", np.full(shape, getattr(record, name), dtype=float))

    if natural is not None:
        at, means, sds = natural.stated(labels, intercept=has_intercept)
        table = np.tile([[0.0], [0.0], [1.0]], has_intercept + len(labels))
        table[:, at] = np.ones(len(at)), means, sds
        names = ("is_stated", "stated_mean", "stated_sd")
        stated, stated_mean, stated_sd = map(constant, names, table[:, has_intercept:])

    if isinstance(rest, Improper):
        coef = pm.Flat("coef", dims="column")
        if natural is not None:
            logp = pm.logp(pm.Normal.dist(mu=stated_mean, sigma=stated_sd), coef)
            pm.Potential("coef_prior", (stated * logp).sum())
        variance = unit = power_prior("noise_variance", given("variance_power"))
    else:
        if isinstance(rest, RegressionKnownVariance):
            variance, unit = given("noise_variance"), 1.0
        else:
            shape, scale = given("variance_shape"), given("variance_scale")
            variance = pm.InverseGamma("noise_variance", alpha=shape, beta=scale)
            unit = variance if rest.scaled else 1.0
        mean = given("coef_mean", (len(labels),))
        if np.ndim(rest.coef_covariance) == 2:
            factor = constant("prior_coef_cholesky", np.linalg.cholesky(rest.coef_covariance))
            coef = pm.MvNormal("coef", mu=mean, chol=pt.sqrt(unit) * factor, dims="column")
        else:
            sd = pt.sqrt(unit * given("coef_covariance", (len(labels),)))
            if natural is not None:
                mean, sd = pt.where(stated, stated_mean, mean), pt.where(stated, stated_sd, sd)
            coef = pm.Normal("coef", mu=mean, sigma=sd, dims="column")

    if not has_intercept:
        return 0.0, coef, variance
    if natural is not None and natural.intercept_sd is not None:
        centre, sd = given("intercept_mean", (), natural), given("intercept_sd", (), natural)
    elif isinstance(rest, Improper) or rest.intercept_variance is None:
        return pm.Flat("intercept"), coef, variance
    else:
        centre = given("intercept_mean") - (given("origin", (len(labels),)) * coef).sum()
        sd = pt.sqrt(unit * given("intercept_variance"))
    return pm.Normal("intercept", mu=centre, sigma=sd), coef, variance


def _target(model: pm.Model, layout: Layout, mean: float, variance: float) -> Target:
    """Start from a level line through a target with this mean and variance."""
    start: dict[str, Any] = {
        "intercept": mean,
        "coef": np.zeros(len(layout.coords["column"])),
        "noise_variance": variance or 1.0,
    }
    scaled = [name for name in layout.slices if name != "noise_variance"]
    return Target(
        model=model,
        layout=layout,
        starts=[{name: start[name] for name in layout.slices}],
        scaled_by=dict.fromkeys(scaled, "noise_variance")
        if "noise_variance" in layout.slices
        else {},
    )


def line(terms: Floats, intercept: Any, coef: Any) -> Any:
    """Add the data ``X`` and the line's height ``mu``, along a new dimension ``row``.

    The dimension has no labels, so ``pm.set_data`` can change its length.
    """
    X = pm.Data("X", terms, dims=("row", "column"))
    return pm.Deterministic("mu", intercept + pt.dot(X, coef), dims="row")


def noise_sd(variance: Any, precisions: Floats | None) -> Any:
    """Return each row's noise sd, adding the data ``precision_weight`` if there are any."""
    if precisions is None:
        return pt.sqrt(variance)
    return pt.sqrt(variance / pm.Data("precision_weight", precisions, dims="row"))


def textbook(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    prior: Prior,
    layout: Layout,
    precisions: Floats | None = None,
) -> Target:
    """Return the model with stock distributions on the raw rows."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef, variance = _parameters(prior, layout, lambda _, value: value)
        mu, sigma = line(X, intercept, coef), noise_sd(variance, precisions)
        observe("y", pm.Normal, y, weights, mu=mu, sigma=sigma, dims="row")
    spread = y.var() * (1.0 if precisions is None else precisions.mean())
    return _target(model, layout, y.mean(), spread)


def collapsed(moments: Moments, prior: Prior, layout: Layout) -> Target:
    """Return the same density from the moments of the terms and, last, the target."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef, variance = _parameters(prior, layout, pm.Data)
        observe_moments(moments, intercept, coef, variance)
    spread = moments.scatter[-1, -1] / (moments.n_observations or 1)
    return _target(model, layout, moments.mean[-1], spread)
