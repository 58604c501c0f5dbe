"""Runs an operation that has no batched form at one point after another.

As in `operations`, the last axis of an array runs over points. Values that are not arrays, or whose
shapes differ between points, are held in an array of objects.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from pytensor.scalar import ScalarType
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan
from pytensor.tensor.extra_ops import Unique
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import TensorType
from pytensor.xtensor.type import XTensorType

from bayestwin.inference.ancestry import ancestry, digest
from bayestwin.inference.machine_code import compile_graph
from bayestwin.inference.operations import Array, working_dtype

_ONE_AT_A_TIME = Lock()  # an operation's own code may keep state


def _is_array(variable: Any) -> bool:
    return type(variable.type) in (TensorType, ScalarType, XTensorType)


def stacked(variable: Any, values: Sequence[Any], *, ragged: bool = False) -> Array:
    """Return a variable's values at some points as one array."""
    if ragged or not _is_array(variable):
        return np.fromiter(values, object, len(values))
    if len(values) == 1:
        return np.asarray(values[0], working_dtype(variable))[..., None]
    return np.moveaxis(np.array(values, working_dtype(variable)), 0, -1).copy()


def dense(values: Array) -> Array:
    """Return an array of numbers, for one of objects whose shapes turned out alike."""
    return np.stack(list(values), axis=-1) if values.dtype == object else values


def reads_ragged(node: Any, examples: Sequence[Array]) -> bool:
    """Say whether the shape of any input may differ between points."""
    inputs = zip(node.inputs, examples, strict=True)
    return any(_is_array(each) and example.dtype == object for each, example in inputs)


class PointByPoint:
    """A node as a function of its inputs at many points. Where its arithmetic fails, it is NaN.

    It runs the operation's own Python code. Only an inner loop is worth compiling.
    """

    def __init__(self, node: Any, examples: Sequence[Array], varies: Sequence[bool]) -> None:
        self._node, op = node, node.op
        # A shape may change where it follows a varying mask or count.
        counts = (each.dtype.kind in "biu" for each, on in zip(examples, varies, strict=True) if on)
        ragged = any(counts) or isinstance(op, Unique) or reads_ragged(node, examples)
        self._ragged = [
            ragged and any(varies) and None in getattr(each.type, "shape", ())
            for each in node.outputs
        ]
        self._compiled = isinstance(getattr(op, "scalar_op", op), Scan | ScalarLoop)
        self._perform = _compiled(node) if self._compiled else _in_python(node)
        self._failure: list[Array] = []

    def _by_point(self, variable: Any, values: Array) -> list[Any]:
        """Return an input's value at each point, as the operation expects it."""
        if isinstance(variable.type, RandomType):  # generators, or seeds for them
            return [np.random.default_rng(int(x) if isinstance(x, float) else x) for x in values]
        if values.dtype == object:
            return list(values)
        dtype = variable.dtype if self._compiled else values.dtype
        rows = np.array(np.moveaxis(values, -1, 0), dtype, order="C")
        scalars = isinstance(variable.type, ScalarType)
        return list(rows) if scalars else [rows[at, ...] for at in range(len(rows))]

    def _at_point(self, *inputs: Any) -> Sequence[Any]:
        try:
            outputs = self._perform(*inputs)
        except (np.linalg.LinAlgError, ArithmeticError):
            if not self._failure:
                raise
            return self._failure
        self._failure = self._failure or [np.full(np.shape(each), np.nan) for each in outputs]
        return outputs

    def __call__(self, *arrays: Array) -> Any:
        """Return the node's output, or a list if it has several."""
        inputs = list(map(self._by_point, self._node.inputs, arrays))
        count = max(map(len, inputs), default=0)
        with _ONE_AT_A_TIME:
            points = zip(*(each * (count // len(each)) for each in inputs), strict=True)
            rows = [self._at_point(*point) for point in (points if inputs else [()])]
        columns = zip(self._node.outputs, zip(*rows, strict=True), self._ragged, strict=True)
        results = [stacked(each, values, ragged=ragged) for each, values, ragged in columns]
        return results if len(results) > 1 else results[0]


def _in_python(node: Any) -> Callable[..., Any]:
    node.op.prepare_node(node, None, None, "py")

    def perform(*inputs: Any) -> list[Any]:
        outputs: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, list(inputs), outputs)
        return [each[0] for each in outputs]

    return perform


def _compiled(node: Any) -> Callable[..., Any]:
    constants = digest(ancestry(getattr(node.op, "inner_outputs", ())))
    return _compiled_once(node.op, tuple(each.type for each in node.inputs), constants)


@lru_cache(maxsize=16)
def _compiled_once(op: Any, types: tuple[Any, ...], _constants: bytes) -> Callable[..., Any]:
    """Compile an operation for all the graphs that share it and its constants' values."""
    inputs = [each() for each in types]
    return compile_graph(inputs, op(*inputs, return_list=True))
