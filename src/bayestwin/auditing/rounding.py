"""How much of a disagreement floating point alone can explain, measured and not assumed."""

from collections.abc import Callable

import numpy as np

from bayestwin._support.typing import Floats, Mask

EPSILON = float(np.finfo(float).eps)
COARSEST = 0.05  # rounding of this many sds could hide a real mistake, or pass for one


def whole(points: Floats) -> Mask:
    """Tell which components are whole numbers at every point: the discrete and the fixed ones."""
    return (points == np.rint(points)).all(axis=0)


def sensitivity(
    function: Callable[[Floats], Floats],
    points: Floats,
    rng: np.random.Generator,
    epsilon: float = EPSILON,
) -> Floats:
    """Return how far a function of points moves when they move by a few units in the last place.

    Points move towards zero, which keeps a probability or a variance inside its range.
    """
    steps = rng.integers(0, 4, (3, *points.shape)) * ~whole(points)
    with np.errstate(all="ignore"):
        here = function(points)
        nudged = np.array([function(points * (1 - epsilon * step)) for step in steps])
        return np.abs(nudged - here).max(axis=0)


def roughness(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """Return the rounding noise of a smooth function near each point.

    This is a second difference over steps too short for curvature to show, yet long enough to
    round every intermediate result afresh. Steps lead towards other points, so they stay inside
    any convex support.
    """
    noise = []
    with np.errstate(all="ignore"):
        here = function(points)
        for shift in (1, 2):
            step = 1e-6 * (np.roll(points, shift, axis=0) - points) * ~whole(points)
            noise.append(abs(here - 2 * function(points + step) + function(points + 2 * step)) / 2)
    return np.max(noise, axis=0)
