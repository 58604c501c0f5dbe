"""Regression with Student-t noise, in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval

from bayestwin._support.typing import Floats
from bayestwin.layout import Layout
from bayestwin.priors.shrinkage import DOF_RATE, DOF_SHAPE, Robust
from bayestwin.pymc_models._shared import observe
from bayestwin.pymc_models.logistic import normal_coefficients, normal_intercept
from bayestwin.target import Target


def _parameters(prior: Robust, dof: float | None, layout: Layout) -> tuple[Any, Any, Any, Any]:
    """Add the intercept, the coefficients, the noise scale and the degrees of freedom."""
    coef = normal_coefficients("coef", prior, "term")
    intercept = 0.0
    if "intercept" in layout.slices:
        intercept = normal_intercept("intercept", prior, coef, None)
    guess = pm.Data("prior_scale_guess", prior.scale_guess)
    # This is the log too, but inference takes those of PyMC's own `log` to be unrelated.
    positive = {"default_transform": Interval(lower=0.0, upper=None)}
    scale = pm.InverseGamma("noise_scale", alpha=1.0, beta=guess, **positive)
    if dof is not None:
        return intercept, coef, scale, pm.Data("noise_dof", float(dof))
    excess = pm.Gamma("noise_dof_excess", alpha=DOF_SHAPE, beta=DOF_RATE, **positive)
    return intercept, coef, scale, pm.Deterministic("noise_dof", 1 + excess)


def _to_free(values: dict[str, Floats]) -> dict[str, Floats]:
    free = dict(values)
    if "noise_dof" in free:
        free["noise_dof_excess"] = free.pop("noise_dof") - 1
    return free


def _target(model: pm.Model, layout: Layout, X: Floats, y: Floats, prior: Robust) -> Target:
    """Start from least squares on all rows, on those of central x, and on those of central y."""
    first = int("intercept" in layout.slices)
    centre = np.median(X, axis=0) * first
    gaps = np.abs(X - centre)
    units = np.where(gaps.any(axis=0), gaps.mean(axis=0), 1)
    design = np.column_stack([np.ones((len(y), first)), (X - centre) / units])
    starts = []
    for distance in (0 * y, (gaps / units).max(axis=1, initial=0), np.abs(y - np.median(y))):
        kept = distance <= np.quantile(distance, 0.6)
        line = np.linalg.lstsq(design[kept], y[kept])[0]
        coef = line[first:] / units
        start = {
            "intercept": line[:first].sum() - centre @ coef,
            "coef": coef,
            "noise_scale": max(np.median(np.abs(y - design @ line)), prior.scale_guess),
            "noise_dof": 4.0,
        }
        starts.append(_to_free({name: np.asarray(start[name]) for name in layout.slices}))
    return Target(model=model, layout=layout, starts=starts, to_free=_to_free)


def textbook(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    precisions: Floats | None,
    prior: Robust,
    dof: float | None,
    layout: Layout,
) -> Target:
    """Return the model with stock distributions on the raw rows."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef, scale, nu = _parameters(prior, dof, layout)
        terms = pm.Data("X", X, dims=("row", "term"))
        mu = pm.Deterministic("mu", intercept + pt.dot(terms, coef), dims="row")
        if precisions is not None:
            scale = scale / pt.sqrt(pm.Data("precision_weight", precisions, dims="row"))
        observe("y", pm.StudentT, y, weights, nu=nu, mu=mu, sigma=scale, dims="row")
    return _target(model, layout, X, y, prior)


def potential(
    X: Floats,
    y: Floats,
    weights: Floats,
    precisions: Floats,
    prior: Robust,
    dof: float | None,
    layout: Layout,
) -> Target:
    """Return the same density as one weighted sum, which compiles once for all data."""
    with pm.Model(coords=layout.coords, model=None) as model:
        intercept, coef, scale, nu = _parameters(prior, dof, layout)
        residuals = pm.Data("targets", y) - intercept - pt.dot(pm.Data("X", X), coef)
        squares = pm.Data("precisions", precisions) * (residuals / scale) ** 2 / nu
        falls = (pm.Data("weights", weights) * pt.log1p(squares)).sum()
        # The dot product keeps these scalars apart. There are more than PyTensor can fuse.
        gammas = pt.gammaln((nu + np.array([1.0, 0.0])) / 2) @ np.array([1.0, -1.0])
        peak = gammas - pt.log(np.pi * nu) / 2 - pt.log(scale)
        volume = pm.Data("log_precision", weights @ np.log(precisions)) / 2
        pm.Potential("y", pm.Data("count", weights.sum()) * peak + volume - (nu + 1) / 2 * falls)
    return _target(model, layout, X, y, prior)
