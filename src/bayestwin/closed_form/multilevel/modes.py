"""The highest point of a function of log sds and correlations, which may lie on the boundary."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from bayestwin._support.typing import Floats

_STEP = 1e-3  # of finite differences, in sds


def highest(height: Callable[[Floats], Floats], start: Floats, sds: Floats, n_logs: int) -> Floats:
    """Maximise a batched function, of which the first ``n_logs`` arguments are logs of sds.

    An infinite entry in the result is an sd of 0, or a partial correlation of ±1.
    """
    sds = np.minimum(sds, 0.5)
    steps = _STEP * np.diag(sds)
    top = height(start[None])[0]

    def fall(scores: Floats) -> tuple[float, Floats]:
        x = start + sds * scores
        here, *beside = np.nan_to_num(top - height(np.vstack([x, x + steps, x - steps])), nan=1e100)
        return here, np.subtract(*np.reshape(beside, (2, -1))) / (2 * _STEP)

    found = optimize.minimize(fall, np.zeros(len(start)), jac=True, options={"gtol": 1e-7})
    scores, least = found.x, found.fun + 1e-8 + 1e-13 * abs(top)
    for at, score in enumerate(scores):
        scores[at] = -np.inf if at < n_logs else np.copysign(np.inf, start[at] + sds[at] * score)
        if not fall(scores)[0] <= least:
            scores[at] = score

    # Slopes keep their digits nearer to the peak than heights do.
    inside = np.isfinite(scores)

    def polished(values: Floats) -> Floats:
        result = scores.copy()
        result[inside] = values - 1
        return result

    if inside.any():
        root = optimize.root(
            lambda values: fall(polished(values))[1][inside],
            scores[inside] + 1,
            options={"eps": 1e-8, "xtol": 1e-10},
        )
        if fall(polished(root.x))[0] <= least:
            scores = polished(root.x)
    return start + sds * scores
