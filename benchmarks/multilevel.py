"""Multilevel regression beside statsmodels' MixedLM, Bambi and `bt.twin`.

    python -m benchmarks.multilevel speed            # on an otherwise idle machine
    python -m benchmarks.multilevel coverage [400]   # so many simulated studies of each design
    python -m benchmarks.multilevel twin             # needs BAYESTWIN_REFERENCE_DATA

`fit` integrates the posterior, and `summary` adds the MLE, the MAP and every group's interval.
"""

import logging
import os
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import bayestwin as bt
from benchmarks.speed import duration, race


def summarised(groups, X, y):
    return bt.BayesianMultilevelRegression(groups).fit(X, y).summary()


def mixed_lm(X, y, **options):
    from statsmodels.regression.mixed_linear_model import MixedLM

    formula = "y ~ " + " + ".join(X.columns.drop("group"))
    with warnings.catch_warnings(action="ignore"):
        return MixedLM.from_formula(formula, X.assign(y=y), groups="group", **options).fit()


def random_intercepts(n_rows, n_groups):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["group"] = rng.integers(0, n_groups, n_rows)
    return X, X["a"] + rng.normal(size=n_groups)[X["group"]] + rng.normal(size=n_rows)


def sleep_study():
    """Return the published rows or, without them, rows drawn from lme4's fit to those."""
    if folder := os.environ.get("BAYESTWIN_REFERENCE_DATA"):
        return "sleepstudy", pd.read_csv(Path(folder, "multilevel/sleepstudy.csv"))
    rng, (subject, days) = np.random.default_rng(0), np.divmod(np.arange(180), 10)
    heights, slopes = rng.normal([251, 10.5], [24.7, 5.9], (18, 2))[subject].T
    reaction = rng.normal(heights + slopes * days, 25.6)
    rows = pd.DataFrame({"Reaction": reaction, "Days": days, "Subject": subject})
    return "Simulated sleepstudy", rows


def large():
    X, y = random_intercepts(2_000_000, 100_000)
    summarised("group", X[:100], y[:100])
    start = perf_counter()
    summarised("group", X, y)
    unit = 1 if sys.platform == "darwin" else 1024
    return perf_counter() - start, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def speed():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        seconds, peak = fresh.submit(large).result()
    print(f"2e6 rows in 100,000 groups: {duration(seconds)}, {peak / 1e6:.0f} MB at the peak\n")

    import bambi

    logging.getLogger("pymc").setLevel(logging.ERROR)
    X, y = random_intercepts(100_000, 2_000)
    name, rows = sleep_study()

    def with_bambi():
        model = bambi.Model("Reaction ~ Days + (Days | Subject)", rows, categorical="Subject")
        model.fit(chains=4, random_seed=1, progressbar=False)

    print("| Work | bayestwin | Peer | Peer's | Times faster |\n|---|--:|---|--:|--:|")
    for *cells, ratio in (
        *race(
            "Random intercept, 1e5 rows in 2,000 groups: fit and summary",
            lambda: summarised("group", X, y),
            {"MixedLM": lambda: mixed_lm(X, y)},
        ),
        *race(
            "The same: fit alone",
            lambda: bt.BayesianMultilevelRegression("group").fit(X, y),
            {"MixedLM": lambda: mixed_lm(X, y)},
        ),
        *race(
            f"{name}, correlated slopes",
            lambda: summarised({"Subject": "Days"}, rows[["Days", "Subject"]], rows.Reaction),
            {"Bambi's second fit": with_bambi},
            repeat=1,
        ),
    ):
        print(f"| {' | '.join(cells)} | {ratio:.1f} |")


def covered(rng, n_groups, slopes):
    """Say whether each library's 90% interval holds the true 0.5, or NaN if it has none."""
    group = np.repeat(np.arange(n_groups), 10)
    x = rng.normal(size=len(group)) if slopes else rng.normal(size=n_groups)[group]
    heights, gains = rng.normal(size=(2, n_groups))[:, group]
    y = rng.normal(heights + (0.5 + gains if slopes else 0.5) * x)
    X = pd.DataFrame({"x": x, "group": group})
    model = bt.BayesianMultilevelRegression({"group": ["x"] if slopes else []}).fit(X, y)
    ours = model.contrast({"coef[x]": 1}).interval(0.9)
    try:
        theirs = mixed_lm(X, y, re_formula="~x" if slopes else "~1").conf_int(0.1).loc["x"]
    except np.linalg.LinAlgError:
        theirs = np.nan, np.nan
    return [np.nan if np.isnan(low) else low < 0.5 < high for low, high in (ours, theirs)]


def coverage(studies=400):
    print("| Coefficient | Groups | bayestwin | MixedLM | MixedLM fails |\n|---|--:|--:|--:|--:|")
    for slopes, name in enumerate(["Of a column that is constant in a group", "A varying slope"]):
        for n_groups in (5, 30):
            rng = np.random.default_rng([slopes, n_groups])
            ours, theirs = np.array([covered(rng, n_groups, slopes) for _ in range(studies)]).T
            shares = f"{ours.mean():.1%} | {np.nanmean(theirs):.1%} | {np.isnan(theirs).sum()}"
            print(f"| {name} | {n_groups} | {shares} |", flush=True)


def twin():
    from tests.multilevel.published import STUDIES, gap_to_twin

    print("| Study | Greatest gap in a mean or an sd, in sds |\n|---|--:|")
    for name in STUDIES:
        gap = gap_to_twin(Path(os.environ["BAYESTWIN_REFERENCE_DATA"]), name)
        print(f"| {name} | {gap:.1e} |", flush=True)


if __name__ == "__main__":
    mode, *sizes = sys.argv[1:] or ["speed"]
    {"speed": speed, "coverage": coverage, "twin": twin}[mode](*map(int, sizes))
