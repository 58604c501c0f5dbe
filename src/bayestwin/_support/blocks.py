"""Long work is done a block at a time, so that its working arrays stay small."""

from collections.abc import Callable
from typing import Any

import numpy as np

_BUDGET = 2**18


def blocks(count: int, width: float = 1, budget: int = _BUDGET) -> list[slice]:
    """Cut ``count`` items, each of which takes ``width`` values, into runs of ``budget`` values.

    No items make one empty run, from which a result gets its shape.

    >>> blocks(5, width=10, budget=25)
    [slice(0, 2, None), slice(2, 4, None), slice(4, 5, None)]
    """
    step = max(int(budget // max(width, 1)), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count or 1, step)]


def blockwise(
    function: Callable[..., np.ndarray], width: float, *arrays: Any, budget: int = _BUDGET
) -> np.ndarray:
    """Apply a function to `blocks` of the arrays' rows, and join the results."""
    runs = blocks(len(arrays[0]), width, budget)
    results = [function(*(each[at] for each in arrays)) for at in runs]
    return results[0] if len(results) == 1 else np.concatenate(results)
