"""Numba kernels that are cached on disk.

Numba is imported by the first use of `kernel`, so keep kernels in modules of their own and import
those only for inputs large enough to repay it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any, cast


@cache
def forgiving_cache() -> Any:
    """Return a Numba cache class for which an unreadable or unwritable file is only a miss."""
    from numba.core.caching import FunctionCache, IndexDataCacheFile

    class FileForEachKey(IndexDataCacheFile):
        """Numba counts its files from 1, so two processes can give one name to different code."""

        def save(self, key: Any, data: Any) -> None:
            name = self._data_name(int.from_bytes(sha256(repr(key).encode()).digest()[:8]))
            self._save_data(name, data)
            self._save_index(self._load_index() | {key: name})

    class ForgivingCache(FunctionCache):
        def __init__(self, function: Any) -> None:
            super().__init__(function)
            stamp = self._impl.locator.get_source_stamp()
            self._cache_file = FileForEachKey(self._cache_path, self._impl.filename_base, stamp)

        def load_overload(self, sig: Any, target_context: Any) -> Any:
            try:
                return super().load_overload(sig, target_context)
            except Exception:  # a damaged pickle can raise anything
                with suppress(OSError):
                    self.flush()
                return None

        def save_overload(self, sig: Any, data: Any) -> None:
            with suppress(Exception):
                super().save_overload(sig, data)

    return ForgivingCache


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile a function with ``numba.njit(**options)``, free of the GIL and cached on disk."""
    import numba

    def compile_lazily(function: F) -> F:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no folder is writable: compile in every process
            compiled._cache = forgiving_cache()(function)  # noqa: SLF001
        return cast("F", compiled)

    return compile_lazily
