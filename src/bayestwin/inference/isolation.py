"""Keeps bayestwin's use of PyMC and PyTensor apart from the caller's, and from other threads'."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import pytensor
from pymc.model.core import MODEL_MANAGER

# PyTensor's flags are global, and a compiled function keeps its intermediate results in itself.
LOCK = RLock()


@contextmanager
def isolated() -> Iterator[None]:
    """Build, compile or run graphs in float64, one thread at a time, with no model open.

    NumPy mode would send composite operations to a C compiler, so that is turned off too.
    """
    with LOCK, pytensor.config.change_flags(cxx="", floatX="float64"):
        opened, MODEL_MANAGER.active_contexts = MODEL_MANAGER.active_contexts, []
        try:
            yield
        finally:
            MODEL_MANAGER.active_contexts = opened
