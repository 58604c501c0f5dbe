"""Pieces that several PyMC models use."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayestwin._typing import Floats


def observe(name: str, family: Any, values: Any, weights: Floats | None, **parameters: Any) -> None:
    """Add a likelihood: an observed variable or, for weighted rows, a weighted potential.

    ``family`` is a PyMC distribution class. ``dims`` may be among its ``parameters``.
    """
    if weights is None:
        family(name, observed=values, **parameters)
    else:
        parameters.pop("dims", None)
        pm.Potential(name, (weights * pm.logp(family.dist(**parameters), values)).sum())


def power_prior(name: str, power: Any) -> Any:
    """Add a positive variable with the improper density ``value**-power``."""
    value = pm.HalfFlat(name)
    pm.Potential(f"{name}_prior", -power * pt.log(value))
    return value
