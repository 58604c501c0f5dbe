"""Fit generated rows on a local Dask cluster of worker processes.

python -m benchmarks.cluster [ROWS]
"""

import os
import pickle
import sys
from time import perf_counter

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import bayestwin as bt

COLUMNS, PARTITION = 20, 500_000


def main():
    n_rows = int(float(sys.argv[1])) if sys.argv[1:] else 10**8
    rng, coef = da.random.default_rng(0), np.linspace(-1, 1, COLUMNS)
    X = rng.random((n_rows, COLUMNS), chunks=(PARTITION, COLUMNS))
    y = X.map_blocks(np.dot, coef, drop_axis=1) + rng.standard_normal(n_rows, chunks=PARTITION)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=os.cpu_count(), **options) as cluster, Client(cluster):
        print(f"{n_rows:.0e} rows by {COLUMNS} columns, {len(cluster.workers)} workers\n")
        print("| Work | Time | Rows a second, a worker | Statistics of a partition |")
        print("|---|--:|--:|--:|")
        for work, run in {
            "Generating the rows alone": lambda X, y: y.sum().compute(),
            "Regression": lambda X, y: bt.BayesianLinearRegression().fit(X, y),
            "Gaussian naive Bayes": lambda X, y: bt.NaiveBayes().fit(X, y > 0),
        }.items():
            run(X[: 8 * PARTITION], y[: 8 * PARTITION])  # workers import and load their kernels
            start = perf_counter()
            result = run(X, y)
            elapsed = perf_counter() - start
            size = (
                f"{len(pickle.dumps(result.saved_state())) / 1e3:.0f} kB"
                if hasattr(result, "fit")
                else ""
            )
            rate = n_rows / elapsed / len(cluster.workers)
            print(f"| {work} | {elapsed:.1f} s | {rate:.2g} | {size} |", flush=True)
            if hasattr(result, "coef_"):
                errors = (result.coef_ - coef) / result.summary()["sd"].iloc[1:-1]
                assert np.abs(errors).max() < 5, "the fit missed the generating coefficients"


if __name__ == "__main__":
    main()
