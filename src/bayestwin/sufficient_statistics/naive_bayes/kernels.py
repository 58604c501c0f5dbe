"""Compiled passes over large blocks of rows. Each has a NumPy counterpart in `summarise`."""

import numpy as np

from bayestwin._jit import kernel
from bayestwin._typing import Floats, Integers


@kernel()
def class_sums(
    values: Floats, classes: Integers, weights: Floats, n_classes: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return, by class and column, the weight, a rough mean, and two sums of deviations from it."""
    n_rows, n_columns = values.shape
    count, centre = np.zeros((n_classes, n_columns)), np.zeros((n_classes, n_columns))
    first, second = np.zeros((n_classes, n_columns)), np.zeros((n_classes, n_columns))
    for row in range(n_rows):
        own, weight = classes[row], weights[row]
        for column in range(n_columns):
            value = values[row, column]
            count[own, column] += weight if value == value else 0.0
            centre[own, column] += weight * value if value == value else 0.0
    for own in range(n_classes):
        for column in range(n_columns):
            if count[own, column] > 0:
                centre[own, column] /= count[own, column]
    for row in range(n_rows):
        own, weight = classes[row], weights[row]
        for column in range(n_columns):
            value = values[row, column]
            gap = value - centre[own, column] if value == value else 0.0
            first[own, column] += weight * gap
            second[own, column] += weight * gap * gap
    return count, centre, first, second


@kernel()
def count_small_levels(values: Floats, classes: Integers, weights: Floats, counts: Floats) -> bool:
    """Add to ``counts[class, column, value]``; give up at a value that is no such index."""
    for row in range(values.shape[0]):
        own, weight = counts[classes[row]], weights[row]
        for column in range(values.shape[1]):
            value = values[row, column]
            if 0 <= value < counts.shape[2] and int(value) == value:
                own[column, int(value)] += weight
            elif value == value:
                return False
    return True
