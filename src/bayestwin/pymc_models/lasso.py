"""The lasso, in PyMC."""

from typing import Any

import numpy as np
import pymc as pm

from bayestwin._support.typing import Floats
from bayestwin.layout import Layout
from bayestwin.priors import Laplace
from bayestwin.pymc_models._shared import observe, observe_moments
from bayestwin.pymc_models.regression import line, noise_sd
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.target import Target


def _parameters(prior: Laplace, layout: Layout) -> tuple[Any, Any]:
    scale = pm.Data("prior_coef_scale", prior.coef_scale)
    coef = pm.Laplace("coef", mu=0.0, b=scale, dims="column")
    if "intercept" not in layout.slices:
        return 0.0, coef
    if prior.intercept_variance is None:
        return pm.Flat("intercept"), coef
    rise = (pm.Data("prior_origin", prior.origin) * coef).sum()
    mean = pm.Data("prior_intercept_mean", prior.intercept_mean) - rise
    sd = pm.Data("prior_intercept_sd", np.sqrt(prior.intercept_variance))
    return pm.Normal("intercept", mu=mean, sigma=sd), coef


def _target(model: pm.Model, layout: Layout, mean: float) -> Target:
    level = {"intercept": np.array(mean), "coef": np.zeros(len(layout.coords["column"]))}
    start = {name: level[name] for name in layout.slices}
    return Target(model=model, layout=layout, starts=[start], kinked=("coef",))


def textbook(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    prior: Laplace,
    noise_variance: float,
    layout: Layout,
    precisions: Floats | None = None,
) -> Target:
    """Return the model with stock distributions on the raw rows."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef = _parameters(prior, layout)
        mu = line(X, intercept, coef)
        sd = noise_sd(pm.Data("noise_variance", noise_variance), precisions)
        observe("y", pm.Normal, y, weights, mu=mu, sigma=sd, dims="row")
    return _target(model, layout, y.mean())


def collapsed(moments: Moments, prior: Laplace, noise_variance: float, layout: Layout) -> Target:
    """Return the same density from the moments of the terms and, last, the target."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef = _parameters(prior, layout)
        observe_moments(moments, intercept, coef, pm.Data("noise_variance", noise_variance))
    return _target(model, layout, moments.mean[-1])
