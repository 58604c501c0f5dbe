"""Hands nutpie a compiled log density as a C callback, so that no Python runs while it samples.

nutpie's own PyMC route links a fresh callback to the density in every process, which takes ten
seconds, and its route through Python spends most of a run on the interpreter lock. This callback
finds the density and its arguments in a table of addresses instead. It depends only on their
types, so it is small and Numba can keep it on disk.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from nutpie.compile_pymc import CompiledPyMCModel

from bayestwin._support.jit import forgiving_cache
from bayestwin._support.typing import Floats

_DOUBLES = types.CPointer(types.float64)
_RESULT = types.Tuple((types.Array(types.float64, 0, "C"), types.Array(types.float64, 1, "A")))
_RECOVERABLE = 3  # nutpie treats this status as a divergence


@intrinsic(prefer_literal=True)
def _call_from_table(_: Any, table: Any, kinds: Any, z: Any) -> Any:
    """Call the function at ``table[0]`` on the arrays that the table lists, and then ``z``.

    The table gives each array's address and shape; ``kinds`` gives each one's dtype and rank.
    Return whether the function raised, and otherwise its result.
    """
    described = (kind.split(":") for kind in kinds.literal_value.split())
    arrays = [
        types.Array(numba.from_dtype(np.dtype(dtype)), int(ndim), "C") for dtype, ndim in described
    ]
    packed = types.Tuple([*arrays, z])  # PyTensor's functions take *args

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        entries = builder.bitcast(values[0], cgutils.intp_t.as_pointer())
        positions = iter(range(1 + sum(1 + array.ndim for array in arrays)))

        def read() -> Any:
            return builder.load(builder.gep(entries, [cgutils.intp_t(next(positions))]))

        function_type = context.call_conv.get_function_type(_RESULT, [packed])
        function, views = builder.inttoptr(read(), function_type.as_pointer()), []
        for array in arrays:
            view = context.make_array(array)(context, builder)
            data = builder.inttoptr(read(), view.data.type)
            shape = [read() for _ in range(array.ndim)]
            strides = [cgutils.intp_t(context.get_abi_sizeof(view.data.type.pointee))]
            for length in reversed(shape):
                strides.insert(0, builder.mul(strides[0], length))
            populate_array(view, data, shape, strides[1:], itemsize=strides[-1], meminfo=None)
            views.append(view._getvalue())
        arguments = context.make_tuple(builder, packed, [*views, values[2]])
        status, result = context.call_conv.call_function(
            builder, function, _RESULT, [packed], [arguments]
        )
        outcome = types.Tuple((types.boolean, _RESULT))
        return context.make_tuple(builder, outcome, [status.is_error, result])

    return types.Tuple((types.boolean, _RESULT))(table, kinds, z), generate


def _c_function(function: Callable[..., int], *arguments: Any) -> Any:
    compiled = CFunc(function, (arguments, types.int64), locals={}, options={})
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        compiled._cache = forgiving_cache()(function)
    compiled.compile()
    return compiled


@cache
def _density_callback(kinds: str) -> Any:
    def callback(size: Any, z: Any, gradient: Any, height: Any, table: Any) -> int:
        raised, (value, slopes) = _call_from_table(table, kinds, numba.carray(z, size))
        if raised:
            return _RECOVERABLE
        height[0] = total = value.item()
        for index in range(size):
            gradient[index] = slopes[index]
            total += slopes[index]
        return 0 if np.isfinite(total) else _RECOVERABLE

    return _c_function(callback, types.int64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)


@cache
def _copy_callback() -> Any:
    def callback(size: Any, _: Any, z: Any, kept: Any, table: Any) -> int:
        for index in range(size):
            kept[index] = z[index]
        return 0

    return _c_function(callback, types.int64, types.int64, _DOUBLES, _DOUBLES, types.voidptr)


def nutpie_model(
    density: Any, arguments: Sequence[np.ndarray], size: int, start: Callable[[int], Floats]
) -> Any:
    """Return a nutpie model of one variable ``z``, from Numba's ``density(*arguments, z)``."""
    given = list(map(numba.typeof, [*arguments, np.zeros(size)]))
    compiled = next(each for (key,), each in density.overloads.items() if list(key) == given)
    assert [each.ndim for each in compiled.signature.return_type] == [0, 1]
    table = [compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)]
    for array in arguments:
        table += [array.ctypes.data, *array.shape]
    kinds = " ".join(f"{array.dtype}:{array.ndim}" for array in arguments)
    return CompiledPyMCModel(
        compiled_logp_func=_density_callback(kinds),
        compiled_expand_func=_copy_callback(),
        initial_point_func=start,
        user_data=np.array(table, dtype=np.intp),
        # These two keep alive what the table points at.
        logp_func=density,
        shared_data=dict(enumerate(arguments)),
        shared_var_keys={},
        expand_func=None,
        n_expanded=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        dims={},
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
    )
