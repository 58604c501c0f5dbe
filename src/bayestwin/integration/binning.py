"""The inner loop of a `Tally`, which NumPy runs several times more slowly."""

import numpy as np

from bayestwin._support.jit import kernel
from bayestwin._support.typing import Floats, Integers


@kernel()
def add(knots: Floats, values: Floats, weights: Floats, rows: Integers, sums: Floats) -> None:
    """Add each row of values, with its one of the rows of weights, to its row of sums.

    Those are the absolute, first and second moments about the middle knot, and then the weights up
    to the first knot, between each two, and past the last. The knots are one fewer than 64.
    """
    for entry in range(len(values)):
        own, origin = knots[entry], knots[entry, 31]
        absolute = first = second = 0.0
        for at in range(values.shape[1]):
            value, weight = values[entry, at], weights[rows[entry], at]
            if weight > 0 and np.isfinite(value):
                place = np.uint8(0)
                for step in (32, 16, 8, 4, 2, 1):
                    place += step * (own[np.uint8(place + step - 1)] < value)
                sums[entry, 3 + place] += weight
                absolute += weight * abs(value - origin)
                first += weight * (value - origin)
                second += weight * (value - origin) ** 2
        sums[entry, 0] += absolute
        sums[entry, 1] += first
        sums[entry, 2] += second
