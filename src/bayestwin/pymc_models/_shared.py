"""Pieces that several PyMC models use."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin._support.typing import Floats
from bayestwin.sufficient_statistics.moments import Moments


def observe(name: str, family: Any, values: Any, weights: Floats | None, **parameters: Any) -> None:
    """Add a likelihood: an observed variable or, for weighted rows, a weighted potential.

    ``family`` is a PyMC distribution class. ``dims`` may be among its ``parameters``.
    """
    if weights is None:
        # PyMC squeezes integers into 32 bits, but casts floats straight to the family's own type.
        wide = values.astype(float) if isinstance(values, np.ndarray) else values
        family(name, observed=wide, **parameters)
    else:
        parameters.pop("dims", None)
        pm.Potential(name, (weights * pm.logp(family.dist(**parameters), values)).sum())


def observe_moments(moments: Moments, intercept: Any, coef: Any, variance: Any) -> None:
    """Add a regression's likelihood, from the moments of its terms and, last, its target.

    The residuals' sum of squares is that of their mean, ``count`` times over, plus that about it.
    """
    root = moments.root()
    count = pm.Data("count", moments.count)
    height = intercept + (pm.Data("x_mean", moments.mean[:-1]) * coef).sum()
    gap = pm.Data("y_mean", moments.mean[-1]) - height
    about = pm.Data("y_root", root[:, -1]) - pt.dot(pm.Data("x_root", root[:, :-1]), coef)
    squares = count * gap**2 + (about**2).sum()
    volume = pm.Data("n_observations", moments.n_observations) * pt.log(2 * np.pi * variance)
    volume -= pm.Data("log_precision", moments.log_precision)
    pm.Potential("y", -0.5 * (squares / variance + volume))


def power_prior(name: str, power: Any) -> Any:
    """Add a positive variable with the improper density ``value**-power``."""
    value = pm.HalfFlat(name)
    pm.Potential(f"{name}_prior", -power * pt.log(value))
    return value
