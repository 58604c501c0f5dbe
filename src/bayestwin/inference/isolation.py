"""Keeps bayestwin's use of PyMC and PyTensor apart from the caller's, and from other threads'."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock, current_thread, main_thread
from types import FrameType
from typing import Any

import pytensor
from pymc.model.core import MODEL_MANAGER

# PyTensor's flags are global, and a compiled function keeps its intermediate results in itself.
LOCK = RLock()


class _Interrupt(BaseException):
    """Ctrl-C, under a name that PyMC does not catch."""


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make Ctrl-C end in `KeyboardInterrupt`, which PyMC would answer with a shortened result."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or current_thread() is not main_thread():
        yield
        return
    interrupted = False

    def disguised(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        try:
            handler(number, frame)
        except KeyboardInterrupt:
            interrupted = True
            raise _Interrupt from None

    signal.signal(signal.SIGINT, disguised)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupted:  # even if LLVM's callbacks lost the exception
            raise KeyboardInterrupt from None


def strict_arithmetic() -> Any:
    """Return a context in which to compile, without fast math, a density that will be sampled.

    With it, code loaded from the cache rounds differently from code just compiled. NUTS magnifies
    that, so one seed would give other draws in a later process.
    """
    return pytensor.config.change_flags(numba__fastmath=False)


@contextmanager
def isolated() -> Iterator[None]:
    """Build, compile or run graphs in float64, one thread at a time, with no model open.

    NumPy mode would send composite operations to a C compiler, so that is turned off too.
    """
    with _interruptible(), LOCK, pytensor.config.change_flags(cxx="", floatX="float64"):
        opened, MODEL_MANAGER.active_contexts = MODEL_MANAGER.active_contexts, []
        try:
            yield
        finally:
            MODEL_MANAGER.active_contexts = opened
