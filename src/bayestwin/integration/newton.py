"""Newton's method, damped, for functions whose derivatives the caller has."""

from collections.abc import Callable

import numpy as np

from bayestwin._support.typing import Floats, Integers, Mask

_NEAR = 1e-6  # a gain so small that rounding may hide it, and the full step is safe
_MOST_HALVINGS = 30


def uphill(gradient: Floats, curvature: Floats) -> Floats:
    """Return Newton's step, for minus a Hessian with any leading axes.

    Where the function is not concave, the size of the curvature still gives a way uphill.
    """
    units = np.sqrt(np.abs(np.diagonal(curvature, 0, -2, -1))) + 1e-100
    values, vectors = np.linalg.eigh(curvature / units[..., None] / units[..., None, :])
    return np.matvec(vectors, np.vecmat(gradient / units, vectors) / (abs(values) + 1e-14)) / units


def newton(
    height: Callable[[Floats, Integers], Floats],
    step: Callable[[Floats, Integers], tuple[Floats, Floats]],
    starts: Floats,
    *,
    tolerance: float = 1e-20,
    most_steps: int = 200,
) -> tuple[Floats, Floats, Mask]:
    """Climb from each row of ``starts``. Return the ends, their heights, and which have settled.

    Parameters
    ----------
    height, step
        Each takes some rows of points, and the positions of their starts. ``step`` returns the
        moves, and their gains: gradient times move. A gain of NaN gives a climb up.
    tolerance
        A climb has settled after a move whose gain is less, or as small as rounding lets it be.
    """
    x, going = np.array(starts, dtype=float), np.arange(len(starts))
    heights, previous = np.array(height(x, going)), np.full(len(x), np.inf)
    settled, going = np.zeros(len(x), dtype=bool), going[np.isfinite(heights)]
    for _ in range(most_steps):
        if not len(going):
            break
        moves, gains = step(x[going], going)
        near = gains < max(_NEAR, tolerance)
        settled[going] = (gains < tolerance) | (near & (gains > previous[going] / 4))
        previous[going] = np.where(near, gains, np.inf)
        trying = np.flatnonzero(np.isfinite(gains))
        for halvings in range(_MOST_HALVINGS):
            if not len(trying):
                break
            rows = going[trying]
            trials = x[rows] + moves[trying] / 2**halvings
            reached = height(trials, rows)
            taken = (reached >= heights[rows]) | (near[trying] & np.isfinite(reached))
            x[rows[taken]], heights[rows[taken]] = trials[taken], reached[taken]
            trying = trying[~taken]
        stuck = ~np.isfinite(gains) | np.isin(np.arange(len(going)), trying)
        going = going[~(settled[going] | stuck)]
    return x, heights, settled
