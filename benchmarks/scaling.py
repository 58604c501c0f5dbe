"""Time and peak memory at a usual size and at ten times that, along each axis. Linux only.

    python -m benchmarks.scaling [AXIS ...]

Each size runs in a process of its own, after a warm-up on a small table. Memory is the process's
peak during the call, with the imports and the data.
"""

import multiprocessing
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayestwin as bt

USUAL = {"rows": 20_000, "columns": 20, "classes": 3, "levels": 20, "draws": 1000}
WORKS = ("fit", "summary", "predict", "intervals", "explain", "compare")
MODELS = {"regression": bt.BayesianLinearRegression, "naive Bayes": bt.NaiveBayes}


def table(model, rows, columns, classes, levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(classes, size=rows)
    X = pd.DataFrame(rng.normal(0.2 * codes[:, None], size=(rows, columns))).add_prefix("x")
    y = X.sum(axis=1) + rng.normal(size=rows) if model == "regression" else codes
    return X.assign(town=rng.integers(levels, size=rows).astype(str)), y


def works(model, draws, **sizes):
    X, y = table(model, **sizes)
    fitted, some = MODELS[model]().fit(X, y), X[: len(X) // 100]
    yield "fit", lambda: MODELS[model]().fit(X, y)
    yield "summary", fitted.summary
    yield "predict", lambda: fitted.predict(X)
    if model == "regression":
        yield "intervals", lambda: fitted.predict_interval(X)
    else:
        yield "intervals", lambda: fitted.predict_proba_interval(some, draws=draws)
        yield "explain", lambda: fitted.explain(some)
    yield "compare", lambda: bt.compare(MODELS[model](), X, y, draws=draws, seed=1)


def measure(model, sizes):
    warnings.simplefilter("ignore", bt.BayestwinWarning)
    for _, work in works(model, 200, rows=500, columns=3, classes=3, levels=3):
        work()
    costs = {}
    for name, work in works(model, **sizes):
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        start = time.perf_counter()
        work()
        peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
        costs[name] = time.perf_counter() - start, int(peak) / 1e3
    return costs


def main():
    print(f"Usual: {USUAL}. Each cell is seconds / peak MB.\n")
    print(f"| Model | Ten times the | {' | '.join(WORKS)} |\n|---|---|{'--:|' * len(WORKS)}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for model in MODELS:
            for axis in (None, *(sys.argv[1:] or USUAL)):
                if (model, axis) == ("regression", "classes"):
                    continue
                sizes = USUAL | ({axis: 10 * USUAL[axis]} if axis else {})
                costs = pool.apply(measure, (model, sizes))
                cells = ["{:.2g} / {:.0f}".format(*costs[w]) if w in costs else "" for w in WORKS]
                print(f"| {model} | {axis or '(usual)'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
