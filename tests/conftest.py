import gc
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
gc.set_threshold(50_000)  # Numba makes so many objects that collecting them slows each compilation
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", max_examples=1000, deadline=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is not part of the repository."""
    folder = os.environ.get("BAYESTWIN_REFERENCE_DATA")
    if not folder:
        pytest.skip("set BAYESTWIN_REFERENCE_DATA to the folder of reference data")
    return Path(folder)


@pytest.fixture
def rng():
    return np.random.default_rng(2026)
