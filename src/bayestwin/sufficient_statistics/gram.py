"""Cross products of shifted rows, a block at a time, so that the input is never copied whole.

Both routines return the weighted sums of products of ``[1, row - shift]``.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import starmap
from operator import add
from typing import Any, Protocol

import numpy as np

from bayestwin._support.threads import in_threads
from bayestwin._support.typing import Floats
from bayestwin.sufficient_statistics.extended import Extended, cross, exact_sum

_EXACT_ROWS = 2047  # longer blocks would shorten the slices that `cross` multiplies exactly
_FLOAT_ROWS = 8192  # rounding errors grow with a block's length
_BLOCKS_IN_A_JOB = 32

type Block = tuple[Floats, Floats | None]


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
        columns = start if block.ndim == 1 else slice(start, start + block.shape[1])
        out[:, columns] = block
        start += 1 if block.ndim == 1 else block.shape[1]
    return out


def _blocks(parts: Sequence[Part], weights: Floats | None, rows: range) -> Iterator[Block]:
    """Yield blocks of ``[1, row]`` in one reused buffer, with their weights, none of them 0."""
    by_row = any(
        isinstance(part, np.ndarray) and part.ndim == 2 and part.strides[0] > 8 * part.strides[1]
        for part in parts
    )
    size = (min(rows.step, rows.stop - rows.start), 1 + width(parts))
    buffer = np.empty(size, order="C" if by_row else "F")
    for start in rows:
        span = slice(start, min(start + rows.step, rows.stop))
        block = buffer[: span.stop - start]
        block[:, 0] = 1
        gather(parts, span, block[:, 1:])
        if weights is None:
            yield block, None
        elif (kept := weights[span] != 0).all():
            yield block, weights[span, None]
        else:
            yield block[kept], weights[span][kept, None]


def _summed(
    parts: Sequence[Part],
    weights: Floats | None,
    add_up: Callable[[Iterator[Block]], Extended],
    *,
    cells: int,
    most_rows: int,
    threads: bool,
) -> Extended:
    """Add up blocks of about so many cells, in jobs whose bounds do not depend on the threads."""
    n_rows, size = parts[0].shape[0], 1 + width(parts)
    step = min(max(cells // size, 2 * size), most_rows)
    stride = step * _BLOCKS_IN_A_JOB

    def job(start: int) -> Extended:
        rows = range(start, min(start + stride, n_rows), step)
        with np.errstate(all="ignore"):
            return add_up(_blocks(parts, weights, rows))

    starts = range(0, n_rows, stride)
    return reduce(add, in_threads(job, starts) if threads else map(job, starts))


def exact_gram(parts: Sequence[Part], weights: Floats | None, shift: Floats) -> Extended:
    """Return the cross products to about 28 digits."""
    offset = np.concatenate([[0.0], -shift])

    def products(block: Floats, weight: Floats | None) -> Extended:
        centred = exact_sum(block, offset)
        return cross(centred) if weight is None else cross(centred * weight, centred)

    def add_up(blocks: Iterator[Block]) -> Extended:
        return reduce(add, starmap(products, blocks))

    return _summed(parts, weights, add_up, cells=16_000, most_rows=_EXACT_ROWS, threads=False)


def float_gram(parts: Sequence[Part], weights: Floats | None, shift: Floats) -> Extended:
    """Return the cross products to about 15 digits, several times faster."""
    offset = np.concatenate([[0.0], shift])

    def add_up(blocks: Iterator[Block]) -> Extended:
        total, tiled = np.zeros((len(offset), len(offset))), np.empty(0)
        for block, weight in blocks:
            if len(tiled) < len(block):  # subtracting equal shapes is twice as fast as broadcasting
                tiled = np.full_like(block, offset)
            block -= tiled[: len(block)]
            if weight is not None:
                block *= np.sqrt(weight)
            total += block.T @ block
        return Extended(total)

    # BLAS gives a narrow product one thread, so share out the rows instead, unless copying many
    # separate columns would have the threads queue for the interpreter.
    threads = len(shift) < 63 and len(parts) <= 8
    gram = _summed(parts, weights, add_up, cells=50_000, most_rows=_FLOAT_ROWS, threads=threads)
    if weights is not None:  # squared roots would make whole counts fractional
        gram[0, 0] = Extended(weights.sum())
    return gram
