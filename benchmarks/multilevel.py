"""Multilevel regression beside statsmodels' MixedLM, lme4, Bambi and `bt.twin`.

    python -m benchmarks.multilevel speed            # on an otherwise idle machine
    python -m benchmarks.multilevel coverage [400]   # so many simulated studies of each design
    python -m benchmarks.multilevel twin             # needs BAYESTWIN_REFERENCE_DATA
    python -m benchmarks.multilevel lme4             # needs that too, and races R's lme4 if it can
    python -m benchmarks.multilevel growth           # crossed designs of more rows, and more groups

`fit` integrates the posterior, and `summary` adds the MLE, the MAP and every group's interval.
"""

import logging
import os
import resource
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter, process_time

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


def _timed(groups, X, y, **arguments):
    """Return the CPU seconds of a fit and its summary, its error, and the peak memory in MB."""
    import scipy.stats  # noqa: F401 - as R's time leaves out loading lme4

    summarised("group", *random_intercepts(100, 10))
    start, model = process_time(), bt.BayesianMultilevelRegression(groups, **arguments)
    model.fit(X, y).summary()
    unit = 1e-6 if sys.platform == "darwin" else 1024e-6
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return process_time() - start, model.posterior_.error, peak


def timed(*rows, **arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_timed, *rows, **arguments).result()


def lmer_seconds(formula, table):
    """Return the CPU seconds of lmer's ML fit, after a small one has warmed it up, or NaN."""
    script = (
        "suppressMessages(library(lme4)); d <- read.csv(file('stdin'));"
        "m <- lmer(Reaction ~ (1 | Subject), sleepstudy);"
        f"cat(sum(system.time(lmer({formula}, d, REML = FALSE))[1:2]))"
    )
    if not shutil.which("Rscript"):
        return np.nan
    command, rows = ["Rscript", "-e", script], table.to_csv(index=False)
    done = subprocess.run(command, input=rows, capture_output=True, text=True, check=False)
    return np.nan if done.returncode else float(done.stdout)


def lme4():
    from tests.multilevel.published import REAL_STUDIES, real_study

    print("| Study | bayestwin | Its error | Peak MB | lmer | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, (*_, formula, _) in REAL_STUDIES.items():
        arguments, X, y = real_study(Path(os.environ["BAYESTWIN_REFERENCE_DATA"]), name)
        ours, error, peak = timed(arguments.pop("groups"), X, y, **arguments)
        theirs = lmer_seconds(f"y ~ {formula}", X.assign(y=y))
        cells = f"{ours:.2f} s | {error:.1g} | {peak:.0f} | {theirs:.2f} s | {ours / theirs:.2g}"
        print(f"| {name} | {cells} |", flush=True)


def crossed(n_rows, n_first, n_second, local):
    """Return crossed groups. A ``local`` share of the rows keeps to a district of ten seconds."""
    rng = np.random.default_rng(0)
    first, anywhere = (rng.integers(0, n, n_rows) for n in (n_first, n_second))
    near = first * n_second // n_first // 10 * 10 + anywhere % 10
    X = pd.DataFrame({"a": first, "b": np.where(rng.random(n_rows) < local, near, anywhere)})
    X["x"] = rng.normal(size=n_rows)
    return X, rng.normal(X["x"] + sum(rng.normal(0, 0.5, n_first)[X[name]] for name in "ab"))


def growth():
    print("| Rows | Groups | Crossed with | Local | CPU | Peak MB | lmer |\n|" + "--:|" * 7)
    for *sizes, local, raced in (
        (10_000, 300, 100, 0, True),
        (100_000, 300, 100, 0, True),
        (100_000, 3_000, 1_000, 0, True),
        (60_000, 15_000, 5_000, 0.98, True),
        (60_000, 15_000, 5_000, 0, False),
    ):
        X, y = crossed(*sizes, local)
        seconds, _, peak = timed(["a", "b"], X, y)
        theirs = lmer_seconds("y ~ x + (1 | a) + (1 | b)", X.assign(y=y)) if raced else np.nan
        cells = " | ".join(f"{each:,}" for each in sizes)
        print(
            f"| {cells} | {local:.0%} | {seconds:.1f} s | {peak:.0f} | {theirs:.1f} s |", flush=True
        )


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
    {"speed": speed, "coverage": coverage, "twin": twin, "lme4": lme4, "growth": growth}[mode](
        *map(int, sizes)
    )
