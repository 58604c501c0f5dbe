"""Small numerical routines that work on whole arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Mask


def ratio(top: Any, bottom: Floats) -> Floats:
    """Divide where the divisor is positive. Elsewhere the quantity does not exist, and is NaN."""
    return top / np.where(bottom > 0, bottom, np.nan)


def log_gamma_ratio(a: Any, step: Any) -> Floats:
    """Return ``log(Gamma(a + step) / Gamma(a))``, without cancellation where ``a`` is huge."""
    return special.gammaln(step) - special.betaln(a, step)


def bisect(too_low: Callable[[Floats], Mask], low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Narrow brackets to about 15 digits of their width. An end that was right stays as it is.

    SciPy's root finders drop entries as they converge, which vectors of marginals cannot follow.
    """
    for _ in range(48):
        middle = (low + high) / 2
        below = too_low(middle)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low, high
