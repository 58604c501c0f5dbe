"""Poisson rates, in PyMC."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin._support.typing import Floats
from bayestwin.layout import Layout
from bayestwin.priors import Gamma, Improper
from bayestwin.pymc_models._shared import observe
from bayestwin.sufficient_statistics.poisson import PoissonStatistics
from bayestwin.target import Target

type Prior = Sequence[Gamma] | Improper


def _rate(prior: Prior, layout: Layout, constant: Callable[[str, Any], Any]) -> Any:
    """Add the rates; ``constant`` turns a hyperparameter into a graph input."""
    size, dims = layout.parameters[0].shape, layout.dims["rate"] or None
    if isinstance(prior, Improper):
        rate = pm.HalfFlat("rate", dims=dims)
        power = constant("prior_variance_power", prior.variance_power)
        pm.Potential("rate_prior", -power * pt.log(rate).sum())
        return rate
    alpha = constant("prior_shape", np.reshape([each.shape for each in prior], size))
    beta = constant("prior_rate", np.reshape([each.rate for each in prior], size))
    return pm.Gamma("rate", alpha=alpha, beta=beta, dims=dims)


def _target(model: pm.Model, layout: Layout, total: Floats, count: float) -> Target:
    start = {"rate": (total + 0.5) / count}  # off the boundary, even if every count is 0
    return Target(model=model, layout=layout, starts=[start], separable=True)


def textbook(
    rows: Floats,
    weights: Floats | None,
    prior: Prior,
    layout: Layout,
    exposure: Floats | None = None,
) -> Target:
    """Return the model with stock distributions on the raw rows."""
    counts = rows.astype(np.int64).reshape(-1, *layout.parameters[0].shape)
    with pm.Model(coords=layout.coords, model=None) as model:
        rate = _rate(prior, layout, lambda _, value: pt.constant(value, dtype=float))
        down = (-1, *(1 for _ in counts.shape[1:]))  # whether or not there are columns
        copies = None if weights is None else weights.reshape(down)
        mu = rate if exposure is None else rate * pm.Data("exposure", exposure.reshape(down))
        observe("x", pm.Poisson, counts, copies, mu=mu)
    total_exposure = len(counts) if exposure is None else exposure.sum()
    return _target(model, layout, counts.sum(axis=0, dtype=float), total_exposure)


def collapsed(seen: PoissonStatistics, prior: Prior, layout: Layout) -> Target:
    """Return the same density from the statistics, at a cost that no number of rows changes."""
    total, exposure = seen.total.reshape(layout.parameters[0].shape), seen.total_exposure
    with pm.Model(coords=layout.coords, model=None) as model:
        rate = _rate(prior, layout, pm.Data)
        terms = pm.Data("total", total) * pt.log(rate) - pm.Data("count", exposure) * rate
        pm.Potential("x", terms.sum() - pm.Data("log_factorials", seen.log_factorials))
    return _target(model, layout, total, exposure)
