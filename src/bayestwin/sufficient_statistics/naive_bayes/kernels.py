"""Compiled passes over large blocks of rows, each with a NumPy counterpart beside its caller."""

import math

import numpy as np

from bayestwin._support.jit import kernel
from bayestwin._support.typing import Floats, Integers

_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(256)])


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
def split_zeros(
    values: Floats, classes: Integers, weights: Floats, n_classes: int
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Do in one pass what `moments.split_zeros` does."""
    n_rows, n_columns = values.shape
    nonzero, positive = np.empty_like(values), np.empty_like(values)
    zeros = np.zeros((n_classes, n_columns))
    least, smallest = np.full(n_columns, np.inf), np.full(n_columns, np.inf)
    for row in range(n_rows):
        own, weight = classes[row], weights[row]
        for at in range(n_columns):
            value = values[row, at]
            nonzero[row, at] = other = np.nan if value == 0 else value
            positive[row, at] = value if value > 0 else 1.0
            zeros[own, at] += weight if value == 0 else 0.0
            least[at] = value if value < least[at] else least[at]
            smallest[at] = abs(other) if abs(other) < smallest[at] else smallest[at]
    return nonzero, positive, zeros, least, smallest


@kernel(fastmath={"reassoc"})
def column_sums(values: Floats, order: Integers, ends: Integers, weights: Floats) -> Floats:
    """Return the four rows of `class_sums` for one column.

    ``order`` lists the rows class by class, ``ends`` says where each class ends in that list, and
    ``weights`` follows it. Every sum then runs over adjacent numbers.
    """
    sums, cells = np.zeros((4, len(ends))), np.empty(len(order))
    for at in range(len(order)):
        cells[at] = values[np.uint64(order[at])]
    for own in range(len(ends)):
        run = range(np.uint64(ends[own - 1] if own else 0), np.uint64(ends[own]))
        count = total = first = second = 0.0
        for at in run:
            count += weights[at] if cells[at] == cells[at] else 0.0
            total += weights[at] * cells[at] if cells[at] == cells[at] else 0.0
        centre = total / count if count > 0 else 0.0
        for at in run:
            gap = cells[at] - centre if cells[at] == cells[at] else 0.0
            first += weights[at] * gap
            second += weights[at] * gap * gap
        sums[0, own], sums[1, own], sums[2, own], sums[3, own] = count, centre, first, second
    return sums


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


@kernel()
def count_words(
    values: Floats,
    columns: Integers,
    row_starts: Integers,
    classes: Integers,
    weights: Floats,
    total: Floats,
) -> float:
    """Add rows of a CSR matrix to ``total[class, word]``, and return their log coefficients.

    Give up, returning NaN, at a cell that is missing, negative, infinite or stored twice.
    """
    last_row = np.full(total.shape[1], -1, dtype=np.int32)
    log_coefficients = 0.0
    for row in range(len(classes)):
        length, log_factorials, previous, ascending = 0.0, 0.0, -1, True
        for at in range(row_starts[row], row_starts[row + 1]):
            value, column = np.float64(values[at]), columns[at]
            if 0 <= value < len(_LOG_FACTORIALS) and int(value) == value:
                log_factorials += _LOG_FACTORIALS[int(value)]
            elif 0 < value < np.inf:
                log_factorials += math.lgamma(value + 1)
            else:
                return np.nan
            length += value
            previous, ascending = column, ascending and column > previous
        if not ascending:
            for at in range(row_starts[row], row_starts[row + 1]):
                if last_row[columns[at]] == row:
                    return np.nan
                last_row[columns[at]] = row
        log_coefficients += weights[row] * (math.lgamma(length + 1) - log_factorials)
    for row in range(len(classes)):  # in a loop of their own, the scattered additions overlap
        own, weight = classes[row], weights[row]
        for at in range(np.uint64(row_starts[row]), np.uint64(row_starts[row + 1])):
            total[own, np.uint64(columns[at])] += weight * values[at]
    return log_coefficients
