"""Thousands of components are audited a block at a time, so that memory stays near the draws'."""

from collections.abc import Iterator

import numpy as np

from bayestwin._support.typing import Floats

_VALUES = 500_000


def blocks(count: int, values_each: int) -> Iterator[slice]:
    """Cut ``count`` items of so many values each into runs of a few megabytes."""
    step = max(_VALUES // max(values_each, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def series_blocks(points: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of the components of (chain, draw, component), as (component, chain, draw)."""
    for block in blocks(points.shape[-1], points[..., 0].size):
        yield block, np.ascontiguousarray(np.moveaxis(points[..., block], -1, 0))
