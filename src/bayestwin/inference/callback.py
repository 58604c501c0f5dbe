"""Hands nutpie a compiled log density as a C callback, so that no Python runs while it samples.

nutpie's own PyMC route links a fresh callback to the density in every process, which takes ten
seconds, and its route through Python spends most of a run on the interpreter lock. This callback
finds the density and its arguments in a table of addresses instead. It depends only on their
types, so it is small and Numba can keep it on disk.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from itertools import count
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from nutpie.compile_pymc import CompiledPyMCModel

from bayestwin._support.typing import Floats
from bayestwin.inference.flat_model import LogDensity
from bayestwin.inference.whitening import Whitening

_DOUBLES = types.CPointer(types.float64)
_FUNCTION = 4  # its place in the table, after the arrays of the whitening
_RECOVERABLE = 3  # nutpie treats this status as a divergence


def _kinds(arrays: Sequence[np.ndarray]) -> str:
    """Return the arrays' dtypes and ranks as text, which Numba can key its cache on."""
    return " ".join(f"{array.dtype}:{array.ndim}" for array in arrays)


def _array_types(kinds: Any) -> list[Any]:
    """Return Numba's types for the text from `_kinds`."""
    described = (kind.split(":") for kind in kinds.literal_value.split())
    return [
        types.Array(numba.from_dtype(np.dtype(each)), int(ndim), "C") for each, ndim in described
    ]


@intrinsic(prefer_literal=True)
def _call_from_table(_: Any, table: Any, free: Any, fixed: Any, u: Any, gradient: Any) -> Any:
    """Call the function that the table names. Return its value, NaN if it raises, and its gradient.

    The table goes on to give each argument's address and shape; for a free variable, the address
    is its offset in ``u`` and in ``gradient``. ``free`` and ``fixed`` give dtypes and ranks.
    """
    variables = _array_types(free)
    arrays = [*variables, *_array_types(fixed)]
    packed = types.Tuple(arrays)  # PyTensor's functions take *args
    returned = types.Tuple([types.Array(types.float64, 0, "C"), *variables])

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        entries = builder.bitcast(values[0], cgutils.intp_t.as_pointer())
        positions = count(_FUNCTION)
        start = context.make_array(u)(context, builder, values[3]).data

        def read() -> Any:
            return builder.load(builder.gep(entries, [cgutils.intp_t(next(positions))]))

        function_type = context.call_conv.get_function_type(returned, [packed])
        function, places = builder.inttoptr(read(), function_type.as_pointer()), []
        views: list[Any] = []
        for array in arrays:
            view = context.make_array(array)(context, builder)
            address, shape = read(), [read() for _ in range(array.ndim)]
            strides = [cgutils.intp_t(context.get_abi_sizeof(view.data.type.pointee))]
            for length in reversed(shape):
                strides.insert(0, builder.mul(strides[0], length))
            if len(views) < len(variables):
                data = builder.gep(start, [address])
                places.append((builder.gep(values[4], [address]), shape, strides[1:]))
            else:
                data = builder.inttoptr(address, view.data.type)
            populate_array(view, data, shape, strides[1:], itemsize=strides[-1], meminfo=None)
            views.append(view._getvalue())  # noqa: SLF001
        arguments = context.make_tuple(builder, packed, views)
        status, result = context.call_conv.call_function(
            builder, function, returned, [packed], [arguments]
        )
        value = cgutils.alloca_once_value(builder, context.get_constant(types.float64, np.nan))
        with builder.if_then(builder.not_(status.is_error)):
            total, *slopes = (
                context.make_array(kind)(context, builder, each)
                for kind, each in zip(returned, cgutils.unpack_tuple(builder, result), strict=True)
            )
            builder.store(builder.load(total.data), value)
            for slope, (data, shape, strides) in zip(slopes, places, strict=True):
                theirs = cgutils.unpack_tuple(builder, slope.strides)
                with cgutils.loop_nest(builder, shape, cgutils.intp_t) as at:
                    source, target = (
                        cgutils.get_item_pointer2(context, builder, base, shape, steps, "A", at)
                        for base, steps in [(slope.data, theirs), (data, strides)]
                    )
                    builder.store(builder.load(source), target)
            context.nrt.decref(builder, returned, result)
        return builder.load(value)

    return types.float64(table, free, fixed, u, gradient), generate


def _c_function(function: Callable[..., int], *arguments: Any) -> Any:
    # Sums may be reordered, but NaN and infinity must survive.
    options = {"fastmath": {"reassoc", "contract"}}
    compiled = CFunc(function, (arguments, types.int64), locals={}, options=options)
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        compiled.enable_caching()
    compiled.compile()
    return compiled


@cache
def _density_callback(free: str, fixed: str, *, dense: bool) -> Any:
    """Return a C function that computes `Whitening.pull_back` of the density in its table."""

    def callback(size: Any, z: Any, gradient: Any, log_density: Any, table: Any) -> int:
        centre, matrix, scaled_by, power = table[0], table[1], table[2], table[3]
        u, shift, stretch = np.empty(size), np.empty(size), np.empty(size)
        for i in range(size):
            if dense:
                product = 0.0
                for j in range(size):
                    product += matrix[i * size + j] * z[j]
                shift[i] = product
            else:
                shift[i] = matrix[i] * z[i]
        log_volume = 0.0
        for i in range(size):
            log_stretch = power[i] * shift[int(scaled_by[i])]
            log_volume += log_stretch
            stretch[i] = np.exp(log_stretch)
            u[i] = centre[i] + shift[i] * stretch[i]
        log_density[0] = log_volume + _call_from_table(table, free, fixed, u, gradient)

        slope = u  # along the shift; the point itself is no longer needed
        for i in range(size):
            slope[i] = gradient[i] * stretch[i]
        for i in range(size):
            slope[int(scaled_by[i])] += power[i] * (gradient[i] * stretch[i] * shift[i] + 1)
            gradient[i] = 0.0
        total = log_density[0]
        for i in range(size):
            factor = slope[i]
            total += factor
            if dense:
                for j in range(size):
                    gradient[j] += factor * matrix[i * size + j]
            else:
                gradient[i] = factor * matrix[i]
        return 0 if np.isfinite(total) else _RECOVERABLE

    # Numba numbers the cached variants of one name, so two processes could give theirs one file.
    callback.__qualname__ += sha256(f"{free};{fixed};{dense}".encode()).hexdigest()[:16]
    table = types.CPointer(_DOUBLES)
    return _c_function(callback, types.int64, _DOUBLES, _DOUBLES, _DOUBLES, table)


@cache
def _copy_callback() -> Any:
    """Return the C function with which nutpie records a draw: unchanged."""

    def callback(size: Any, _: Any, z: Any, kept: Any, table: Any) -> int:
        for index in range(size):
            kept[index] = z[index]
        return 0

    return _c_function(callback, types.int64, types.int64, _DOUBLES, _DOUBLES, types.voidptr)


def nutpie_model(density: LogDensity, whitening: Whitening, start: Callable[[int], Floats]) -> Any:
    """Return a nutpie model of one variable ``z``, which ``whitening`` maps to the density's."""
    size = len(whitening.centre)
    free = density.packing.split(np.zeros(size))
    given = list(map(numba.typeof, [*free, *density.fixed]))
    overloads = density.function.overloads  # type: ignore[attr-defined]
    compiled = next(each for (key,), each in overloads.items() if list(key) == given)
    returned = [(each.dtype, each.ndim) for each in compiled.signature.return_type]
    assert returned == [(types.float64, ndim) for ndim in (0, *(each.ndim for each in free))]

    arrays = [np.ascontiguousarray(each, dtype=float) for each in whitening.arrays]
    table = [array.ctypes.data for array in arrays]
    table.append(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    for where, array in zip(density.packing.slices, free, strict=True):
        table += [where.start, *array.shape]
    for array in density.fixed:
        table += [array.ctypes.data, *array.shape]
    dense = whitening.matrix.ndim == 2
    return CompiledPyMCModel(
        compiled_logp_func=_density_callback(_kinds(free), _kinds(density.fixed), dense=dense),
        compiled_expand_func=_copy_callback(),
        initial_point_func=start,
        user_data=np.array(table, dtype=np.intp),
        # These two keep alive what the table points at.
        logp_func=density,
        shared_data=dict(enumerate(arrays)),
        shared_var_keys={},
        expand_func=None,
        n_expanded=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        dims={},
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
    )
