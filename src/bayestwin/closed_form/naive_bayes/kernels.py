"""Compiled scoring of large blocks of rows. Each has a NumPy counterpart beside its caller."""

import numpy as np

from bayestwin._support.jit import kernel
from bayestwin._support.typing import Floats, Integers, Mask

_TILE = 128  # rows transposed at a time, so that the inner loops run over adjacent numbers
_RUN = 64  # factors multiplied before one logarithm is taken


@kernel(fastmath={"contract"})
def gaussian_scores(
    values: Floats,
    location: Floats,
    inverse_scale: Floats,
    log_normaliser: Floats,
    power: Floats,
    order: Integers,
) -> Floats:
    """Return the sum over columns of ``log_normaliser - power * log1p(t**2)``, by class and row.

    Here ``t = (value - location) * inverse_scale``. A power of 0 stands for the Normal's
    ``log_normaliser - t**2``. Columns of equal power, which ``order`` makes neighbours, share one
    logarithm. An overflow shows as a score that is not finite.
    """
    n_rows, n_columns = values.shape
    scores = np.empty((len(location), n_rows))
    tile = np.zeros((n_columns, _TILE))
    total, excess = np.empty(_TILE), np.empty(_TILE)
    for start in range(0, n_rows, _TILE):
        size = min(_TILE, n_rows - start)
        if values.flags.c_contiguous:
            for row in range(size):
                for column in range(n_columns):
                    tile[column, row] = values[start + row, column]
        else:
            for column in range(n_columns):
                for row in range(size):
                    tile[column, row] = values[start + row, column]
        for own in range(len(location)):
            total[:], excess[:] = 0.0, 0.0
            for step in range(n_columns):
                column = order[own, step]
                centre, factor = location[own, column], inverse_scale[own, column]
                top, exponent = log_normaliser[own, column], power[own, column]
                grow = 1.0 if exponent > 0 else 0.0
                for row in range(size):
                    value = tile[column, row]
                    t = (value - centre) * factor if value == value else 0.0
                    total[row] += top if value == value else 0.0
                    # The product of the (1 + t**2) is kept less 1, so small terms lose no digit.
                    excess[row] += t * t * (1.0 + grow * excess[row])
                last = step + 1 == n_columns or (step + 1) % _RUN == 0
                if last or power[own, order[own, step + 1]] != exponent:
                    for row in range(size):
                        total[row] -= exponent * np.log1p(excess[row]) if grow else excess[row]
                        excess[row] = 0.0
            for row in range(size):
                scores[own, start + row] = total[row]
    return scores


@kernel()
def level_scores(values: Floats, lookup: Floats, met: Mask) -> Floats:
    """Sum ``lookup[class, column, slot]`` over columns, and mark the slots in ``met``.

    A value is its own slot. The last slot is for NaN, and the one before for any other value.
    """
    n_rows, n_columns = values.shape
    n_classes, _, n_slots = lookup.shape
    scores = np.zeros((n_classes, n_rows))
    slots = np.empty(n_rows, dtype=np.uint8)
    for column in range(n_columns):
        for row in range(n_rows):
            value = values[row, column]
            if 0 <= value < n_slots - 2 and int(value) == value:
                slots[row] = int(value)
            else:
                slots[row] = n_slots - 2 if value == value else n_slots - 1
            met[column, slots[row]] = True
        for own in range(n_classes):
            table, total = lookup[own, column], scores[own]
            for row in range(n_rows):
                total[row] += table[slots[row]]
    return scores


@kernel(fastmath={"contract"})
def word_scores(values: Floats, columns: Integers, row_starts: Integers, logs: Floats) -> Floats:
    """Multiply rows of a CSR matrix by ``logs[word, class]``. A cell that is no count gives NaN."""
    scores = np.empty((logs.shape[1], len(row_starts) - 1))
    for row in range(scores.shape[1]):
        # Unsigned indices spare the test for negative ones.
        start, stop = np.uint64(row_starts[row]), np.uint64(row_starts[row + 1])
        negative = False
        for at in range(start, stop):
            negative |= values[at] < 0
        for own in range(len(scores)):
            total = np.nan if negative else 0.0
            for at in range(start, stop):
                total += values[at] * logs[np.uint64(columns[at]), own]
            scores[own, row] = total
    return scores
