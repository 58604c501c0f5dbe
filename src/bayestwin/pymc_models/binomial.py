"""Proportions, in PyMC."""

import pymc as pm

from bayestwin._support.typing import Floats
from bayestwin.layout import Layout
from bayestwin.priors import Beta
from bayestwin.pymc_models._shared import observe
from bayestwin.target import Target


def textbook(
    successes: Floats, trials: Floats, weights: Floats | None, prior: Beta, layout: Layout
) -> Target:
    """Return the model with stock distributions on successes of shape (rows, columns)."""
    shape, dims = layout.parameters[0].shape, layout.dims["proportion"] or None
    successes = successes.reshape(-1, *shape)
    trials = trials.reshape(-1, *(1 for _ in shape))
    copies = None if weights is None else weights.reshape(trials.shape)
    with pm.Model(coords=layout.coords, model=None) as model:
        a, b = (
            pm.Data("prior_successes", prior.successes),
            pm.Data("prior_failures", prior.failures),
        )
        proportion = pm.Beta("proportion", alpha=a, beta=b, dims=dims)
        n = pm.Data("trials", trials.astype("int64"))
        observe("x", pm.Binomial, successes, copies, n=n, p=proportion)
    start = {"proportion": (successes.sum(axis=0) + 0.5) / (trials.sum() + 1)}
    return Target(model=model, layout=layout, starts=[start], separable=True)


def collapsed(
    successes: Floats, failures: Floats, log_ways: float, prior: Beta, layout: Layout
) -> Target:
    """Return the same density from each column's sums, at a cost that no number of rows changes."""
    shape, dims = layout.parameters[0].shape, layout.dims["proportion"] or None
    successes, failures = successes.reshape(shape), failures.reshape(shape)
    with pm.Model(coords=layout.coords, model=None) as model:
        a, b = (
            pm.Data("prior_successes", prior.successes),
            pm.Data("prior_failures", prior.failures),
        )
        proportion = pm.Beta("proportion", alpha=a, beta=b, dims=dims)
        terms = pm.Data("successes", successes) * pm.math.log(proportion)
        terms += pm.Data("failures", failures) * pm.math.log(1 - proportion)
        pm.Potential("x", terms.sum() + pm.Data("log_ways", log_ways))
    start = {"proportion": (successes + 0.5) / (successes + failures + 1)}
    return Target(model=model, layout=layout, starts=[start], separable=True)
