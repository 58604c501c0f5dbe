"""One Gaussian column, in PyMC."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin._support.typing import Floats
from bayestwin.layout import Layout
from bayestwin.priors import Improper, KnownVariance, Mixture, NormalInverseGamma
from bayestwin.pymc_models._shared import observe, power_prior
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.target import Target

type Prior = NormalInverseGamma | KnownVariance | Improper | Mixture


def _parameters(prior: Prior, constant: Callable[[str, Any], Any]) -> tuple[Any, Any]:
    """Add the location and variance; ``constant`` turns a hyperparameter into a graph input."""
    if isinstance(prior, Mixture):
        return _mixed_parameters(prior, constant)
    given = {name: constant(f"prior_{name}", value) for name, value in vars(prior).items()}
    if isinstance(prior, Improper):
        return pm.Flat("location"), power_prior("variance", given["variance_power"])
    if isinstance(prior, KnownVariance):
        sd = pt.sqrt(given["mean_variance"])
        return pm.Normal("location", mu=given["mean"], sigma=sd), given["variance"]
    shape, scale = given["variance_shape"], given["variance_scale"]
    variance = pm.InverseGamma("variance", alpha=shape, beta=scale)
    sd = pt.sqrt(variance / given["mean_count"])
    return pm.Normal("location", mu=given["mean"], sigma=sd), variance


def _mixed_parameters(prior: Mixture, constant: Callable[[str, Any], Any]) -> tuple[Any, Any]:
    given = {
        name: constant(f"prior_{name}", np.array([getattr(c, name) for c in prior.components]))
        for name in vars(prior.components[0])
    }
    weights = constant("prior_weights", prior.weights / prior.weights.sum())
    if isinstance(prior.components[0], KnownVariance):
        variance, sd = given["variance"][0], pt.sqrt(given["mean_variance"])
    else:
        variances = pm.InverseGamma.dist(given["variance_shape"], given["variance_scale"])
        variance = pm.Mixture("variance", w=weights, comp_dists=variances)
        # The variance hints at the component, which the location then follows.
        weights = pt.special.softmax(pt.log(weights) + pm.logp(variances, variance), axis=-1)
        sd = pt.sqrt(variance / given["mean_count"])
    return pm.NormalMixture("location", w=weights, mu=given["mean"], sigma=sd), variance


def _target(model: pm.Model, layout: Layout, prior: Prior, mean: float, variance: float) -> Target:
    locations = [mean]
    if isinstance(prior, Mixture):  # every mode lies between the data and one of the opinions
        locations += [x for c in prior.components for x in np.linspace(c.mean, mean, 8)[:-1]]
    starts = [
        {"location": location, "variance": variance or 1.0} for location in dict.fromkeys(locations)
    ]
    scaled_by = {"location": "variance"} if "variance" in layout.slices else {}
    return Target(model=model, layout=layout, starts=starts, scaled_by=scaled_by)


def textbook(rows: Floats, weights: Floats | None, prior: Prior, layout: Layout) -> Target:
    """Return the model with stock distributions on the raw rows."""
    with pm.Model(model=None) as model:
        location, variance = _parameters(prior, lambda _, value: pt.constant(value, dtype=float))
        observe("x", pm.Normal, rows, weights, mu=location, sigma=pt.sqrt(variance))
    return _target(model, layout, prior, rows.mean(), rows.var())


def collapsed(moments: Moments, prior: Prior, layout: Layout) -> Target:
    """Return the same density from the statistics, at a cost that no number of rows changes."""
    mean, scatter = moments.mean[0], moments.scatter[0, 0]
    with pm.Model(model=None) as model:
        location, variance = _parameters(prior, pm.Data)
        count = pm.Data("count", moments.count)
        squares = pm.Data("scatter", scatter) + count * (pm.Data("mean", mean) - location) ** 2
        pm.Potential("x", -0.5 * (squares / variance + count * pt.log(2 * np.pi * variance)))
    return _target(model, layout, prior, mean, scatter / moments.count)
