"""The changes of scale that ``audit --transform`` offers. A fixed list, so nothing is evaluated."""

from collections.abc import Callable
from typing import Any

# Each takes NumPy, which `--help` must not wait for, and an array of draws.
TRANSFORMS: dict[str, Callable[[Any, Any], Any]] = {
    "square": lambda np, sd: np.square(sd),
    "reciprocal": lambda np, precision: np.reciprocal(precision),
    "exp": lambda np, logarithm: np.exp(logarithm),
    "exp-square": lambda np, log_sd: np.exp(2 * log_sd),
    "expit": lambda np, log_odds: np.exp(-np.logaddexp(0, -log_odds)),
    "cholesky": lambda np, factor: factor @ factor.mT,
    "inverse": lambda np, precision_matrix: np.linalg.inv(precision_matrix),
}
