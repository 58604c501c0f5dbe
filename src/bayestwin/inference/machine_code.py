"""Compiles a graph with Numba, sparing it the steps that are slow to compile and gain nothing."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import get_mode
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.math import Dot


class _MatrixVector(Op):
    """``matrix @ vector`` or, if ``transposed``, ``vector @ matrix``.

    PyTensor's general product takes a second to compile for each memory layout. These loops take
    a tenth of that and, being limited by memory, run about as fast.
    """

    __props__ = ("transposed",)

    def __init__(self, *, transposed: bool) -> None:
        self.transposed = transposed

    def make_node(self, matrix: Any, vector: Any) -> Apply[Any]:
        length = matrix.type.shape[self.transposed]
        return Apply(self, [matrix, vector], [pt.dvector(shape=(length,))])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        matrix, vector = inputs
        outputs[0][0] = vector @ matrix if self.transposed else matrix @ vector

    def infer_shape(self, node: Any, shapes: Any) -> Any:
        return [(shapes[0][self.transposed],)]


@register_funcify_default_op_cache_key(_MatrixVector)
def _loops(op: _MatrixVector, **_: Any) -> Any:
    def matrix_vector(matrix: Any, vector: Any) -> Any:
        rows, columns = matrix.shape
        if len(vector) != columns:
            raise ValueError("shape mismatch")
        product = np.empty(rows)
        for row in range(rows):
            total = 0.0
            for column in range(columns):
                total += matrix[row, column] * vector[column]
            product[row] = total
        return product

    def vector_matrix(matrix: Any, vector: Any) -> Any:
        rows, columns = matrix.shape
        if len(vector) != rows:
            raise ValueError("shape mismatch")
        product = np.empty(columns)
        for column in range(columns):
            product[column] = 0.0
        for row in range(rows):
            factor = vector[row]
            for column in range(columns):
                product[column] += factor * matrix[row, column]
        return product

    version = 1  # of the code above, which the cache on disk does not read
    return numba_njit(vector_matrix if op.transposed else matrix_vector), version


@node_rewriter([Dot])
def _use_loops(_: Any, node: Any) -> Any:
    left, right = node.inputs
    if {left.dtype, right.dtype} != {"float64"}:
        return None
    if right.broadcastable[1]:
        matrix, vector, transposed = left, right.squeeze(1), False
    elif left.broadcastable[0]:
        matrix, vector, transposed = right, left.squeeze(0), True
    else:
        return None
    new_axis = 0 if transposed else 1
    if matrix.owner and getattr(matrix.owner.op, "is_matrix_transpose", False):
        matrix, transposed = matrix.owner.inputs[0], not transposed
    return [pt.expand_dims(_MatrixVector(transposed=transposed)(matrix, vector), new_axis)]


def compile_graph(
    inputs: Sequence[Any], outputs: Sequence[Any], arguments: Sequence[Any] | None = None
) -> Callable[..., Any]:
    """Return the bare Numba function. It is compiled, or loaded, now if ``arguments`` are given."""
    outputs = rewrite_graph(
        outputs, include=("canonicalize",), custom_rewrite=in2out(_use_loops), clone=True
    )
    # The assertions repeat checks of shape that each operation makes for itself.
    mode = get_mode("NUMBA").including("local_remove_all_assert")
    with warnings.catch_warnings():  # an expression of many scalars stays unfused, harmlessly
        warnings.filterwarnings("ignore", "Loop fusion failed")
        function = pm.compile(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
    if arguments is not None:
        function(*arguments)
    return function
