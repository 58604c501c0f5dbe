"""Calls a model's compiled gradient on many vectors, with no Python between the calls.

A call from Python costs more than a small model's gradient. The loop finds the function by its
address, so it is compiled once for all models.
"""

from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from bayestwin._support.jit import kernel
from bayestwin._support.typing import Floats, Integers

_UNINTERRUPTED = 0.1  # seconds, after which Ctrl-C is heard


@intrinsic
def _call(_: Any, address: Any, vector: Any, weight: Any) -> Any:
    packed = types.Tuple([vector, weight])  # PyTensor's functions take *args
    returned = types.UniTuple(types.Array(types.float64, 1, "A"), 1)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        calls = context.call_conv
        kind = calls.get_function_type(returned, [packed]).as_pointer()
        arguments = [context.make_tuple(builder, packed, values[1:])]
        status, result = calls.call_function(
            builder, builder.inttoptr(values[0], kind), returned, [packed], arguments
        )
        with builder.if_then(status.is_error):
            calls.return_status_propagate(builder, status)
        return result

    return returned(address, vector, weight), generate


@kernel()
def _loop(address: int, vectors: Floats, weight: Floats, results: Floats, span: Integers) -> None:
    """Fill the rows from ``span[0]`` to ``span[1]``. After an error, the first is past its row."""
    for row in range(span[0], span[1]):
        span[0] = row + 1
        result = _call(address, vectors[row], weight)[0]
        for column in range(results.shape[1]):
            results[row, column] = result[column]


class Rowwise:
    """Applies a function from `compile_graph`, of a vector and a scalar, that returns one vector.

    A row at which the arithmetic fails gives NaN.
    """

    def __init__(self, function: Any, width: int) -> None:
        (compiled,) = function.overloads.values()
        self._function, self._width = function, width  # the first keeps the address alive
        self._address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self._stride = 1

    def __call__(self, vectors: Floats, weight: float) -> Floats:
        """Return a row of results for each vector."""
        vectors, span = np.require(vectors, float, ["C", "W"]), np.zeros(2, dtype=int)
        results = np.full((len(vectors), self._width), np.nan)
        while (first := span[0]) < len(vectors):
            span[1], start = min(first + self._stride, len(vectors)), perf_counter()
            with suppress(np.linalg.LinAlgError, ArithmeticError):
                _loop(self._address, vectors, np.array(weight), results, span)
            self._stride = 1 + int((span[0] - first) * _UNINTERRUPTED / (perf_counter() - start))
        return results
