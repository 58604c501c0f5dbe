"""Work shared among as many threads as the user allows."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any


@cache
def _pools() -> Any:
    """Find the loaded thread pools, which takes milliseconds. Their limits are read afresh."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def thread_count() -> int:
    """Return how many threads the CPU affinity, the environment and threadpoolctl allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    limits += [pool["num_threads"] for pool in _pools().info()]
    settings = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
    limits += [int(setting) for setting in settings if setting.isdigit()]
    return max(1, min(limits))


def in_threads[T, R](function: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
    """Map a function over jobs, in order. Cut jobs by size, so that threads change no digit."""
    jobs = list(jobs)
    threads = min(len(jobs), thread_count()) if len(jobs) > 1 else 1
    if threads == 1:
        return [function(job) for job in jobs]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, jobs))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C may come while jobs are still being queued
