"""The highest point of a function of log sds and correlations, which may lie on the boundary."""

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.integration.peaks import differences
from bayestwin.integration.rule import Batched

_MULTIPLES = 2.0 ** np.arange(-16, 10)[:, None]  # of a step, which a line search tries
_LONGEST = 1.0  # step, in a log
_ITERATIONS = 500


def _ascend(height: Batched, x: Floats, basis: Floats) -> tuple[Floats, float]:
    """Use Newton's method along the columns of a basis, which are about an sd long."""
    spacing = 0.01
    for iteration in range(_ITERATIONS):
        (value,), (slope,), (hessian,) = differences(height, x[None], basis[None], spacing)
        if not np.isfinite(hessian).all():
            break
        curvature, axes = np.linalg.eigh(-hessian)
        scores = slope @ axes / np.maximum(abs(curvature), 1e-5)
        step, length = basis @ axes @ scores, abs(scores).max()
        rounding = 1e-15 * abs(value) + 1e-12
        spacing = max(1e-3, 100 * np.sqrt(rounding))
        if not iteration and length < 0.1 and curvature[0] > 0.2:  # too near to go astray
            x = x + step
            continue
        if length < spacing:  # slopes keep their digits nearer than heights
            return x + step, value
        trials = x + np.minimum(_MULTIPLES, _LONGEST / abs(step).max()) * step
        heights = np.nan_to_num(height(trials), nan=-np.inf)
        if not heights.max() > value + rounding:
            break
        x, value = trials[heights.argmax()], heights.max()
    return x, value


def highest(height: Batched, start: Floats, sds: Floats, n_logs: int) -> Floats:
    """Maximise a function, of which the first ``n_logs`` arguments are logs of sds.

    An infinite entry in the result is an sd of 0, or a partial correlation of ±1.
    """
    basis = np.diag(np.minimum(sds, 0.5))
    x, top = _ascend(height, start, basis)
    walls = np.where(np.arange(len(x)) < n_logs, -np.inf, np.copysign(np.inf, x))
    while np.isfinite(x).any():
        trials = np.where(np.eye(len(x), dtype=bool), walls, x)[np.isfinite(x)]
        level = height(trials) >= top - 1e-8 - 1e-13 * abs(top)
        if not level.any():
            break
        x = trials[level.argmax()]
    if np.isinf(x).any() and np.isfinite(x).any():
        x = _ascend(height, x, basis[:, np.isfinite(x)])[0]
    return x
