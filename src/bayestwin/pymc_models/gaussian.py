"""One Gaussian column, in PyMC."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin._typing import Floats
from bayestwin.layout import Layout
from bayestwin.priors import Improper, KnownVariance, NormalInverseGamma
from bayestwin.pymc_models._shared import observe, power_prior
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.target import Target

type Prior = NormalInverseGamma | KnownVariance | Improper


def _parameters(prior: Prior, constant: Callable[[str, Any], Any]) -> tuple[Any, Any]:
    """Add the location and variance; ``constant`` turns a hyperparameter into a graph input."""
    given = {
        name: constant(f"prior_{name}", np.float64(each)) for name, each in vars(prior).items()
    }
    if isinstance(prior, Improper):
        return pm.Flat("location"), power_prior("variance", given["variance_power"])
    if isinstance(prior, KnownVariance):
        sd = pt.sqrt(given["mean_variance"])
        return pm.Normal("location", mu=given["mean"], sigma=sd), given["variance"]
    variance = pm.InverseGamma(
        "variance", alpha=given["variance_shape"], beta=given["variance_scale"]
    )
    sd = pt.sqrt(variance / given["mean_count"])
    return pm.Normal("location", mu=given["mean"], sigma=sd), variance


def _target(model: pm.Model, layout: Layout, mean: float, variance: float) -> Target:
    if "variance" not in layout.slices:
        return Target(model=model, layout=layout, starts=[{"location": mean}])
    start = {"location": mean, "variance": variance or 1.0}
    return Target(model=model, layout=layout, starts=[start], scaled_by={"location": "variance"})


def textbook(rows: Floats, weights: Floats | None, prior: Prior, layout: Layout) -> Target:
    """Return the model with stock distributions on the raw rows."""
    with pm.Model() as model:
        location, variance = _parameters(prior, lambda _, value: value)
        observe("x", pm.Normal, rows, weights, mu=location, sigma=pt.sqrt(variance))
    return _target(model, layout, rows.mean(), rows.var())


def collapsed(moments: Moments, prior: Prior, layout: Layout) -> Target:
    """Return the same density from the statistics, at a cost that no number of rows changes."""
    with pm.Model() as model:
        location, variance = _parameters(prior, pm.Data)
        count = pm.Data("count", moments.count)
        gap = pm.Data("mean", moments.mean[0]) - location
        squares = pm.Data("scatter", moments.scatter[0, 0]) + count * gap**2
        pm.Potential("x", -0.5 * (squares / variance + count * pt.log(2 * np.pi * variance)))
    return _target(model, layout, moments.mean[0], moments.scatter[0, 0] / moments.count)
