"""Numba kernels that are cached on disk.

Numba is imported by the first use of `kernel`, so keep kernels in modules of their own and import
those only for inputs large enough to repay it.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile a function with ``numba.njit(**options)``, free of the GIL and cached on disk."""
    import numba

    def compile_lazily(function: F) -> F:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no folder is writable: compile in every process
            compiled.enable_caching()
        return cast("F", compiled)

    return compile_lazily
