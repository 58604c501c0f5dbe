"""Cross products of shifted rows, a block at a time, so that the input is never copied whole.

Both routines return the weighted sums of products of ``[1, row - shift]``.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from bayestwin._typing import Floats
from bayestwin.sufficient_statistics.extended import Extended, cross, exact_sum

_BLOCK_CELLS = 2**15
_MOST_ROWS = 2047  # longer blocks would shorten the slices that `cross` multiplies exactly
_BLOCKS_IN_FLOATS = 64


class Part(Protocol):
    """A column or a matrix of real numbers, or anything that makes their rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows and, for a matrix, of columns."""

    def __getitem__(self, rows: Any, /) -> Any: ...


def width(parts: Sequence[Part]) -> int:
    """Return the number of columns."""
    return sum(part.shape[1] if len(part.shape) == 2 else 1 for part in parts)


def gather(parts: Sequence[Part], rows: Any, out: Floats) -> Floats:
    """Copy some rows of the parts side by side into ``out``."""
    start = 0
    for part in parts:
        block = part[rows]
        if block.ndim == 1:
            out[:, start] = block
            start += 1
        else:
            out[:, start : start + block.shape[1]] = block
            start += block.shape[1]
    return out


def _blocks(
    parts: Sequence[Part], weights: Floats | None, order: Any
) -> Iterator[tuple[Floats, Floats | None]]:
    """Yield blocks of ``[1, row]`` in one reused buffer, with their weights, none of them 0."""
    n_rows, size = parts[0].shape[0], 1 + width(parts)
    step = min(max(_BLOCK_CELLS // size, 2 * size), _MOST_ROWS, n_rows)
    buffer = np.empty((step, size), order=order)
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        block = buffer[: min(step, n_rows - start)]
        block[:, 0] = 1
        gather(parts, rows, block[:, 1:])
        if weights is None:
            yield block, None
        elif (kept := weights[rows] != 0).all():
            yield block, weights[rows, None]
        else:
            yield block[kept], weights[rows][kept, None]


def exact_gram(parts: Sequence[Part], weights: Floats | None, shift: Floats) -> Extended:
    """Return the cross products to about 28 digits."""
    offset = np.concatenate([[0.0], -shift])
    total = None
    for block, weight in _blocks(parts, weights, "F"):
        centred = exact_sum(block, offset)
        gram = cross(centred) if weight is None else cross(centred * weight, centred)
        total = gram if total is None else total + gram
    assert total is not None
    return total if weights is None else (total + total.T).scaled(0.5)


def float_gram(parts: Sequence[Part], weights: Floats | None, shift: Floats) -> Extended:
    """Return the cross products to about 15 digits, several times faster."""
    offset = np.concatenate([[0.0], shift])
    running = np.zeros((len(offset), len(offset)))
    total = Extended(running.copy())
    order = "C" if any(len(part.shape) == 2 and part.shape[1] > 4 for part in parts) else "F"
    for index, (block, weight) in enumerate(_blocks(parts, weights, order), start=1):
        block -= offset
        if weight is not None:
            block *= np.sqrt(weight)
        running += block.T @ block
        if index % _BLOCKS_IN_FLOATS == 0:
            total += running
            running[:] = 0
    total += running
    if weights is not None:  # squared roots would make whole counts fractional
        total[0, 0] = Extended(weights.sum())
    return total
