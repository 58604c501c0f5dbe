"""PyTensor's operations in NumPy, on arrays with an extra last axis that runs over points.

With the points last, an index or an axis means what it means in the graph, and NumPy's inner loops
are long however small the model's own arrays are. An array that is the same at every point has
length 1 on that axis.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce, singledispatch
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor import scalar
from pytensor.compile.ops import TypeCastingOp
from pytensor.conditional.op import IfElse
from pytensor.raise_op import CheckAndRaise
from pytensor.sparse.math import Dot as SparseDot
from pytensor.sparse.math import StructuredDot
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.utils import import_func_from_string
from scipy import sparse, special

type Array = np.ndarray
type Function = Callable[..., Any]

_SMALL_MATRIX = 32  # past this order, a call of LAPACK for each point is faster
_THIN_MATRIX = 4


def working_dtype(variable: Any) -> str:
    """Return a variable's dtype, with single precision raised to double."""
    return "float64" if variable.dtype.startswith("float") else variable.dtype


@singledispatch
def in_numpy(op: Any, node: Any, examples: Sequence[Array], varies: Sequence[bool]) -> Any:
    """Return a function that computes a node at many points, or None if there is none.

    ``examples`` are the node's inputs at one point, and ``varies`` says which of them change.
    """
    return None


def _select(condition: Array, chosen: Array, other: Array) -> Array:
    """Return `np.where`, without the work where one side is taken throughout, as at a guard."""
    shape = np.broadcast(condition, chosen, other).shape
    if not (everywhere := condition.all()) and condition.any():
        return np.where(condition, chosen, other)
    taken = chosen if everywhere else other
    return taken if taken.shape == shape else np.broadcast_to(taken, shape)


def _softplus(x: Array) -> Array:
    return _select(x > 700, x, np.log1p(np.exp(x)))


# SciPy's expit and NumPy's logaddexp take an entry at a time, and are several times slower.
_ELEMENTWISE: dict[type, Function] = {
    scalar.Switch: _select,
    scalar.Second: lambda like, x: np.broadcast_to(x, np.broadcast(like, x).shape),
    scalar.Identity: np.asarray,
    scalar.Cast: np.asarray,
    scalar.Clip: lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    scalar.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    scalar.Softplus: _softplus,
    scalar.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    scalar.TriGamma: partial(special.polygamma, 1),
}


def _folded(function: Function, order: list[int], *arrays: Array) -> Array:
    return reduce(function, [arrays[at] for at in order])


def _elementwise(operation: Any) -> Any:
    if type(operation) in _ELEMENTWISE:
        return _ELEMENTWISE[type(operation)]
    named = getattr(operation, "nfunc_spec", None)
    return named and import_func_from_string(named[0])


@in_numpy.register(Elemwise)
@in_numpy.register(scalar.ScalarOp)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    operation, dtype = getattr(op, "scalar_op", op), working_dtype(node.outputs[0])
    if not (function := _elementwise(operation)):
        return None
    if isinstance(operation, scalar.Add | scalar.Mul) and len(examples) != 2:
        # Small operands are combined before they meet a large one.
        order = np.lexsort([[each.size for each in examples], varies]).tolist()
        function = partial(_folded, function, order)
    is_power = isinstance(operation, scalar.Pow) and dtype == "float64"
    if is_power and not varies[1] and examples[1].size == 1:
        # NumPy knows squares and roots only by a scalar exponent.
        return lambda base, power: base.astype(dtype, copy=False) ** power.item()
    first = int(isinstance(operation, scalar.Switch | scalar.Second | scalar.PolyGamma))
    if dtype == "float64" and any(each.dtype != dtype for each in examples[first:]):
        # The logarithm of an int8 would be a float16.
        return lambda *arrays: function(
            *arrays[:first], *(each.astype(dtype, copy=False) for each in arrays[first:])
        )
    return function if dtype == "float64" else lambda *arrays: np.asarray(function(*arrays), dtype)


@in_numpy.register(CAReduce)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if not (named := getattr(op.scalar_op, "nfunc_spec", None)):
        return None
    axes = tuple(range(node.inputs[0].ndim)) if op.axis is None else op.axis
    return partial(getattr(np, named[0]).reduce, axis=axes, dtype=working_dtype(node.outputs[0]))


@in_numpy.register(CumOp)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    accumulate = np.cumsum if op.mode == "add" else np.cumprod
    return partial(accumulate, axis=op.axis, dtype=working_dtype(node.outputs[0]))


@in_numpy.register(CheckAndRaise)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    """Let a failed check spoil its own point. One that fails at every point is left to raise."""
    if not any(varies[1:]) and all(examples[1:]):
        return lambda x, *_: x
    if isinstance(op, CheckParameterValue) or any(varies[1:]):
        spoilt = np.array(-np.inf if isinstance(op, CheckParameterValue) else np.nan)
        return lambda x, *checks: _select(reduce(np.logical_and, checks), x, spoilt)
    return None


@in_numpy.register(IfElse)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    alike = len(node.outputs) == 1 and examples[1].shape == examples[2].shape
    return _select if alike else None


# Operations that move entries about.


@in_numpy.register(TypeCastingOp)
@in_numpy.register(SpecifyShape)
@in_numpy.register(basic.TensorFromScalar)
@in_numpy.register(basic.ScalarFromTensor)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    return lambda x, *_: x


@in_numpy.register(DimShuffle)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    order = (*op.drop, *op.shuffle, op.input_ndim)
    index = (0,) * len(op.drop) + tuple(None if at == "x" else slice(None) for at in op.new_order)
    return lambda x: x.transpose(order)[index]


@in_numpy.register(Reshape)
@in_numpy.register(JoinDims)
@in_numpy.register(SplitDims)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if any(varies[1:]):
        return None
    reshaped: list[Any] = [None]
    op.perform(node, [each[..., 0] for each in examples], [reshaped])
    shape = reshaped[0].shape
    return lambda x, *_: x.reshape(*shape, x.shape[-1])


@in_numpy.register(basic.Alloc)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if any(varies[1:]):
        return None
    shape = [length.item() for length in examples[1:]]
    return lambda x, *_: np.broadcast_to(x, (*shape, x.shape[-1]))


@in_numpy.register(basic.ExtractDiag)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    return lambda x: x.diagonal(op.offset, op.axis1, op.axis2).swapaxes(-1, -2)


def _spread(x: Array, points: int) -> Array:
    return x if x.shape[-1] == points else np.broadcast_to(x, (*x.shape[:-1], points))


@in_numpy.register(basic.Join)
@in_numpy.register(basic.MakeVector)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    join = partial(np.concatenate, axis=op.axis) if isinstance(op, basic.Join) else np.array
    dtype = working_dtype(node.outputs[0])

    def joined(*arrays: Array) -> Array:
        points = max(each.shape[-1] for each in arrays)
        return join([_spread(each, points) for each in arrays], dtype=dtype)

    return joined if examples else None


@in_numpy.register(basic.Split)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if varies[1] or len(node.outputs) == 1:
        return None
    ends = examples[1].cumsum()
    places = [slice(end - size, end) for end, size in zip(ends, examples[1].flat, strict=True)]
    return lambda x, _: [x[(slice(None),) * op.axis + (place,)] for place in places]


def _index(op: Any, entries: Sequence[Array]) -> tuple[Any, ...]:
    return subtensor.unflatten_index_variables([at[..., 0][()] for at in entries], op.idx_list)


@in_numpy.register(subtensor.Subtensor)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if any(varies[1:]):
        return None
    index = _index(op, examples[1:])
    return lambda x, *_: x[index]


def _positions(x: Array, index: tuple[Any, ...]) -> Array:
    """Return the flat positions of the entries that an index picks."""
    return np.arange(x.size).reshape(x.shape[:-1])[index]


@in_numpy.register(subtensor.AdvancedSubtensor)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if any(varies[1:]):
        return None
    positions = _positions(examples[0], _index(op, examples[1:]))
    return lambda x, *_: x.reshape(-1, x.shape[-1]).take(positions, axis=0)


@in_numpy.register(subtensor.IncSubtensor)
@in_numpy.register(subtensor.AdvancedIncSubtensor)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if any(varies[2:]):
        return None
    index = _index(op, examples[2:])

    def updated(x: Array, y: Array, *_: Array) -> Array:
        result = np.empty((*x.shape[:-1], max(x.shape[-1], y.shape[-1])), x.dtype)
        result[...] = x
        result[index] = y if op.set_instead_of_inc else result[index] + y
        return result

    if op.set_instead_of_inc or getattr(op, "ignore_duplicates", True):
        return updated
    positions = _positions(examples[0], index)
    ones = np.ones(positions.size, examples[0].dtype)
    places = positions.ravel(), np.arange(positions.size)
    totals = sparse.csr_array((ones, places), shape=(examples[0].size, positions.size))

    def accumulated(x: Array, y: Array, *_: Array) -> Array:
        points = y.shape[-1]
        y = np.broadcast_to(y, (*positions.shape, points)).reshape(-1, points)
        return x + (totals @ y).reshape(*x.shape[:-1], points)

    return accumulated


# Linear algebra. Matrices may have leading axes, as in a `Blockwise`.


@in_numpy.register(Blockwise)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    stacked = isinstance(op.core_op, Dot | Cholesky | SolveTriangular | CholeskySolve)
    return in_numpy(op.core_op, node, examples, varies) if stacked else None


def _by_one_matrix(matrix: Any, x: Array) -> Array:
    """Return a dense or sparse matrix times ``x``, in one product for all points."""
    return np.asarray(matrix @ x.reshape(len(x), x[:1].size)).reshape(matrix.shape[0], *x.shape[1:])


@in_numpy.register(Dot)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    left, right = examples
    if left.ndim == 3 and right.size and not varies[0]:
        return lambda left, right: _by_one_matrix(left[..., 0], right)
    if left.ndim == 3 and not varies[1]:
        return lambda left, right: right[..., 0].T @ left
    if min(*left.shape[-3:-1], right.shape[-2]) <= _THIN_MATRIX:
        return partial(np.einsum, "...ijm,...jkm->...ikm")
    return partial(np.matmul, axes=[(-3, -2)] * 3)


@in_numpy.register(SparseDot)
@in_numpy.register(StructuredDot)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    left, right = examples
    if varies[0] or left.dtype != object or right.dtype == object:
        return None
    return lambda left, right: _by_one_matrix(left[0], right)


def _transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-2, -3)


def _cholesky(matrices: Array) -> Array:
    """Return lower Cholesky factors, with NaN for a matrix that is not positive definite."""
    root = np.zeros(matrices.shape)
    for j in range(matrices.shape[-2]):
        known = np.einsum("...ikm,...km->...im", root[..., j:, :j, :], root[..., j, :j, :])
        column = matrices[..., j:, j, :] - known
        root[..., j:, j, :] = column / np.sqrt(column[..., :1, :])
    return _select(np.isnan(root[..., -1:, -1:, :]), np.array(np.nan), root)


def _substituted(matrices: Array, right: Array, *, lower: bool) -> Array:
    """Return the solutions of triangular systems whose right sides are matrices."""
    solved = np.empty(np.broadcast(matrices[..., :1, :], right).shape)
    order = range(matrices.shape[-2])
    for i in order if lower else reversed(order):
        done = slice(i) if lower else slice(i + 1, None)
        known = np.einsum("...jm,...jkm->...km", matrices[..., i, done, :], solved[..., done, :, :])
        solved[..., i, :, :] = (right[..., i, :, :] - known) / matrices[..., i, i, None, :]
    return solved


@in_numpy.register(Cholesky)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if not 0 < examples[0].shape[-2] <= _SMALL_MATRIX:
        return None
    return _cholesky if op.lower else lambda x: _transposed(_cholesky(_transposed(x)))


@in_numpy.register(SolveTriangular)
@in_numpy.register(CholeskySolve)
def _(op: Any, node: Any, examples: Any, varies: Any) -> Any:
    if examples[0].shape[-2] > _SMALL_MATRIX or getattr(op, "unit_diagonal", False):
        return None

    def solved(matrices: Array, right: Array) -> Array:
        if isinstance(op, SolveTriangular):
            return _substituted(matrices, right, lower=op.lower)
        root = matrices if op.lower else _transposed(matrices)
        return _substituted(_transposed(root), _substituted(root, right, lower=True), lower=False)

    return solved if op.b_ndim == 2 else lambda a, b: solved(a, b[..., None, :])[..., 0, :]
