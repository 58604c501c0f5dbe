"""The lasso, in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin._support.typing import Floats, Integers
from bayestwin.layout import Layout
from bayestwin.priors import Laplace
from bayestwin.pymc_models._shared import observe, observe_moments
from bayestwin.pymc_models.logistic import normal_intercept
from bayestwin.pymc_models.regression import line, noise_sd
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.target import Target


def _positions(prior: Laplace, layout: Layout) -> tuple[Integers, Integers]:
    """Return the positions of the coefficients with a Laplace prior, and with a normal one."""
    labels = layout.coords["column"]
    stated = prior.normal_part(labels)[0]
    return np.delete(np.arange(len(labels)), stated), stated


def _parameters(prior: Laplace, layout: Layout) -> tuple[Any, Any]:
    shrunk, stated = _positions(prior, layout)
    scale = pm.Data("prior_coef_scale", prior.coef_scale[shrunk])
    if len(stated):
        _, means, sds = prior.normal_part(layout.coords["column"])
        mean, sd = pm.Data("prior_stated_mean", means), pm.Data("prior_stated_sd", sds)
        parts = [pm.Laplace("coef_shrunk", mu=0.0, b=scale), pm.Normal("coef_stated", mean, sd)]
        order = pm.Data("coef_order", np.argsort(np.append(shrunk, stated)))
        coef = pm.Deterministic("coef", pt.concatenate(parts)[order], dims="column")
    else:
        coef = pm.Laplace("coef", mu=0.0, b=scale, dims="column")
    if "intercept" not in layout.slices:
        return 0.0, coef
    return normal_intercept("intercept", prior, coef, None), coef


def _target(model: pm.Model, prior: Laplace, layout: Layout, mean: float) -> Target:
    shrunk, stated = _positions(prior, layout)

    def to_free(values: dict[str, Floats]) -> dict[str, Floats]:
        free = dict(values)
        if len(stated):
            coef = free.pop("coef")
            free |= {"coef_shrunk": coef[..., shrunk], "coef_stated": coef[..., stated]}
        return free

    level = {"intercept": np.array(mean), "coef": np.zeros(len(layout.coords["column"]))}
    start = to_free({name: level[name] for name in layout.slices})
    kinked = ("coef_shrunk" if len(stated) else "coef",)
    return Target(model=model, layout=layout, starts=[start], kinked=kinked, to_free=to_free)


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
    return _target(model, prior, layout, y.mean())


def collapsed(moments: Moments, prior: Laplace, noise_variance: float, layout: Layout) -> Target:
    """Return the same density from the moments of the terms and, last, the target."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef = _parameters(prior, layout)
        observe_moments(moments, intercept, coef, pm.Data("noise_variance", noise_variance))
    return _target(model, prior, layout, moments.mean[-1])
