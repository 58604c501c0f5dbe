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


def _variance(prior: Laplace, known: float | None) -> Any:
    if known is not None:
        return pm.Data("noise_variance", known)
    shape = pm.Data("prior_variance_shape", prior.variance_shape)
    scale = pm.Data("prior_variance_scale", prior.variance_scale)
    return pm.InverseGamma("noise_variance", alpha=shape, beta=scale)


def _target(model: pm.Model, prior: Laplace, layout: Layout, mean: float, spread: float) -> Target:
    """Start from a level line through a target with this mean and variance.

    Much noise and few columns can be one mode, and little noise and many another. So an unknown
    noise variance also starts from far below its prior's scale.
    """
    shrunk, stated = _positions(prior, layout)

    def to_free(values: dict[str, Floats]) -> dict[str, Floats]:
        free = dict(values)
        if len(stated):
            coef = free.pop("coef")
            free |= {"coef_shrunk": coef[..., shrunk], "coef_stated": coef[..., stated]}
        return free

    level = {"intercept": np.array(mean), "coef": np.zeros(len(layout.coords["column"]))}
    starts = [{name: value for name, value in level.items() if name in layout.slices}]
    if "noise_variance" in layout.slices:
        assert prior.variance_scale is not None
        variances = spread + prior.variance_scale, prior.variance_scale / 100
        starts = [starts[0] | {"noise_variance": np.array(each)} for each in variances]
    return Target(
        model=model,
        layout=layout,
        starts=[to_free(start) for start in starts],
        kinked=("coef_shrunk" if len(stated) else "coef",),
        to_free=to_free,
    )


def textbook(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    prior: Laplace,
    noise_variance: float | None,
    layout: Layout,
    precisions: Floats | None = None,
) -> Target:
    """Return the model with stock distributions on the raw rows."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef = _parameters(prior, layout)
        mu = line(X, intercept, coef)
        sd = noise_sd(_variance(prior, noise_variance), precisions)
        observe("y", pm.Normal, y, weights, mu=mu, sigma=sd, dims="row")
    spread = y.var() * (1.0 if precisions is None else precisions.mean())
    return _target(model, prior, layout, y.mean(), spread)


def collapsed(
    moments: Moments, prior: Laplace, noise_variance: float | None, layout: Layout
) -> Target:
    """Return the same density from the moments of the terms and, last, the target."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef = _parameters(prior, layout)
        observe_moments(moments, intercept, coef, _variance(prior, noise_variance))
    spread = moments.scatter[-1, -1] / moments.n_observations
    return _target(model, prior, layout, moments.mean[-1], spread)
