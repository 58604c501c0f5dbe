"""Error rates of the audit, on real NUTS runs of correct models and on faults planted in them.

    python -m benchmarks.audit_study run RESULTS.jsonl      # resumes where it stopped
    python -m benchmarks.audit_study report RESULTS.jsonl   # the tables of docs/audit.md

Every run has its own sampler seed, and every run of an estimator its own simulated table. Models
written by hand are audited against `bt.twin`; some read the folder BAYESTWIN_REFERENCE_DATA.
"""

import argparse
import json
import os
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayestwin as bt
from bayestwin.auditing import check_mode
from bayestwin.auditing.autocorrelation import autocorrelation_times
from bayestwin.auditing.reading import read_draws
from bayestwin.inference.as_written import AsWritten
from bayestwin.inference.engine import Engine
from bayestwin.settings import SamplerSettings
from tests.model_twin import models

SHORT, LONG = 1000, 10_000
PLANTED = 0.5  # the share of short runs in which faults are planted; each costs five more audits
NO_FAULT = {"none": lambda points: None}
CORRELATED = 0.3  # the least correlation with another component that makes one "correlated"


def gaussian(rng, rows):
    return bt.BayesianGaussian(), rng.normal(170, 9, rows)


def correlated(rng, rows, columns):
    """Columns that share a factor and lie off centre."""
    return rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 1


def multivariate_gaussian(rng, rows, columns):
    return bt.BayesianGaussian(), correlated(rng, rows, columns)


def gaussian_bayes(rng, rows, columns):
    y = np.arange(rows) % 2
    return bt.GaussianBayesClassifier(), correlated(rng, rows, columns) + y[:, None], y


def poisson(rng, rows, columns):
    return bt.BayesianPoisson(), rng.poisson(10 ** rng.uniform(-0.5, 2, columns), (rows, columns))


def regression(rng, rows, columns):
    X = correlated(rng, rows, columns)
    y = X @ rng.normal(size=columns) + rng.normal(size=rows)
    return bt.BayesianLinearRegression(), X * 10 ** rng.uniform(-1, 2, columns), y


def lasso(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    return bt.BayesianLasso(), X, X[:, :3].sum(axis=1) + rng.normal(size=rows)


def logistic(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    score = X[:, :3].sum(axis=1) + rng.logistic(size=rows)
    return bt.BayesianLogisticRegression(), X, score > np.median(score)


def robust(rng, rows, columns):
    X = correlated(rng, rows, columns)
    return bt.BayesianRobustRegression(), X, X.sum(axis=1) + rng.standard_t(3, rows)


def multilevel(rng, rows, groups):
    X = pd.DataFrame({"x": rng.normal(size=rows), "group": np.arange(rows) % groups})
    y = X["x"] + rng.normal(size=groups)[X["group"]] + rng.normal(size=rows)
    return bt.BayesianMultilevelRegression(groups="group"), X, y


def naive_bayes(rng, rows, classes, numeric, categorical):
    """Categorical columns have three uneven levels, so small tables have empty cells."""
    y = rng.permutation(np.arange(rows) % classes)
    table = {f"x{j}": rng.normal(y * rng.normal(), 1) for j in range(numeric)}
    for j in range(categorical):
        bounds = rng.dirichlet([2, 2, 2], classes).cumsum(axis=1)
        codes = (rng.random((rows, 1)) > bounds[y, :2]).sum(axis=1)
        table[f"c{j}"] = pd.Categorical.from_codes(codes, ["a", "b", "c"])
    return bt.NaiveBayes(), pd.DataFrame(table), y


@dataclass(frozen=True)
class Simulated:
    """An estimator on new rows in each run. Its MAP is checked too."""

    simulate: Callable
    rows: int
    shape: tuple[int, ...]
    short_runs: int
    long_runs: int = 0
    planted: bool = False

    @property
    def model(self):
        return self.simulate.__name__

    @property
    def name(self):
        return "-".join(map(str, [self.model, self.rows, *self.shape]))

    def prepare(self, rng):
        estimator, *rows = self.simulate(rng, self.rows, *self.shape)
        pair = estimator.fit(*rows).twin_pair()
        engine = Engine(pair.collapsed() if pair.collapsed else pair.textbook(*rows, None))
        joint = pair.reference.mode_is_joint
        mode = check_mode(engine.find_map(), pair.reference).verdict if joint else "skipped"
        return pair.reference, engine, mode


@dataclass(frozen=True)
class Written:
    """A user's model, sampled by nutpie at its defaults."""

    model: str
    build: Callable
    short_runs: int
    long_runs = rows = 0
    planted = False

    @property
    def name(self):
        return self.model

    def prepare(self, _):
        return _twinned(self.build)


@cache
def _twinned(build):
    pair = bt.twin(build(), progress=False).twin_pair()
    return pair.reference, AsWritten(pair.textbook()), "skipped"


def with_data(build, *arguments):
    return lambda: build(Path(os.environ["BAYESTWIN_REFERENCE_DATA"]), *arguments)


CENTRED = "eight schools, centred"
CASES = [
    Simulated(gaussian, 5, (), 60, planted=True),
    Simulated(gaussian, 100_000, (), 60, 6, planted=True),
    Simulated(regression, 8, (1,), 60, 4, planted=True),
    Simulated(regression, 25, (3,), 60, 6, planted=True),
    Simulated(regression, 500, (8,), 30, 4, planted=True),
    Simulated(regression, 30, (60,), 10),
    Simulated(regression, 2000, (198,), 4),
    Simulated(naive_bayes, 30, (2, 1, 1), 60, 4, planted=True),
    Simulated(naive_bayes, 300, (3, 4, 2), 20),
    Simulated(naive_bayes, 3000, (4, 14, 7), 4),
    Simulated(poisson, 20, (1,), 80),
    Simulated(poisson, 10, (40,), 20),
    Simulated(multivariate_gaussian, 30, (3,), 60),
    Simulated(multivariate_gaussian, 6, (8,), 15),
    Simulated(gaussian_bayes, 40, (2,), 60),
    Simulated(gaussian_bayes, 8, (6,), 15),
    Simulated(lasso, 30, (1,), 30),
    Simulated(lasso, 60, (6,), 50),
    Simulated(lasso, 50, (100,), 20),
    Simulated(logistic, 40, (1,), 30),
    Simulated(logistic, 100, (6,), 50),
    Simulated(logistic, 20, (30,), 20),
    Simulated(robust, 50, (2,), 40),
    Simulated(multilevel, 80, (10,), 40),
    Written(CENTRED, partial(models.eight_schools, centred=True), 100),
    Written("eight schools, non-centred", models.eight_schools, 100),
    Written("linear regression", with_data(models.posteriordb, "kidiq-kidscore_momiq"), 100),
    Written("Poisson regression", models.poisson_regression, 100),
    Written("Gaussian process", partial(models.gaussian_process, latent=False), 80),
    Written("sleepstudy, Bambi", with_data(models.sleepstudy_bambi), 80),
    Written("sleepstudy, LKJ", with_data(models.sleepstudy_lkj), 20),
    Written("logistic regression", models.logistic_regression, 20),
]


def narrowed(points, at):
    centre = points[..., at].mean(axis=(0, 1))
    points[..., at] = centre + 0.95 * (points[..., at] - centre)


def shifted(points, at, by):
    points[..., at] += by


def shuffled(points, at, rng):
    points[..., at] = rng.permuted(points[..., at], axis=1)


def faults(posterior, rng):
    """Return the faults that apply to this posterior, each at a component chosen at random."""
    size, spread = posterior.layout.size, posterior.spread()
    one, other = rng.integers(size, size=2)
    planted = {
        "all sds 5% small": partial(narrowed, at=slice(None)),
        "one mean 0.1 sd off": partial(shifted, at=one, by=rng.choice([-0.1, 0.1]) * spread[one]),
        "one sd 5% small": partial(narrowed, at=other),
    }
    ranks = posterior.sample(4000, rng).argsort(axis=0).argsort(axis=0)
    strongest = abs(np.corrcoef(ranks.T) - np.eye(size)).max(axis=0)
    variances = [at for at, label in enumerate(posterior.layout.labels) if "variance" in label]
    for name, candidates in [
        ("a correlated coordinate shuffled", np.flatnonzero(strongest >= CORRELATED)),
        ("a variance shuffled", variances),
    ]:
        if len(candidates):
            planted[name] = partial(shuffled, at=rng.choice(candidates), rng=rng)
    return planted


def customary_alarm(points, table, divergences):
    """Apply the usual rules: R-hat above 1.01, bulk or tail ESS below 400, or any divergence."""
    series = np.moveaxis(points, -1, 0)
    cuts = np.quantile(series, [0.05, 0.95], axis=(1, 2), keepdims=True)
    slowest = max(autocorrelation_times(1.0 * (series <= cut)).time.max() for cut in cuts)
    ess = min(table["ess"].min(), series[0].size / slowest)
    return bool(table["r_hat"].max() > 1.01 or ess < 400 or divergences)


def one_run(case, draws, index, seed):
    rng = np.random.default_rng([seed, zlib.crc32(case.name.encode()), draws, index])
    posterior, sampler, mode = case.prepare(rng)
    layout = posterior.layout
    tree = sampler.sample(SamplerSettings(draws=draws), int(rng.integers(2**31)))
    right = read_draws(tree, layout, {}, {}, posterior).points
    divergences = int(tree["sample_stats"]["diverging"].sum())
    planted = case.planted and (draws == LONG or index < PLANTED * case.short_runs)
    outcomes = []
    for fault, plant in (NO_FAULT | (faults(posterior, rng) if planted else {})).items():
        points = right.copy()
        plant(points)
        result = bt.audit(layout.unflatten(points), posterior)
        outcomes.append(
            {
                "fault": fault,
                "verdict": "fail" if mode == "fail" else result.checks[0].verdict,
                "customary": customary_alarm(points, result.table, divergences),
                "reason": result.reasons[0] if result.verdict != "pass" else f"mode: {mode}",
            }
        )
    facts = {"model": case.model, "rows": case.rows, "parameters": layout.size}
    return {"key": [case.name, draws, index, seed], **facts, "draws": draws, "outcomes": outcomes}


def schedule() -> Iterator[tuple[Simulated | Written, int, int]]:
    """Interleave the cases, so that a study cut short is still balanced."""
    runs = [
        ((draws, index / count), case, draws, index)
        for case in CASES
        for draws, count in [(SHORT, case.short_runs), (LONG, case.long_runs)]
        for index in range(count)
    ]
    for _, case, draws, index in sorted(runs, key=lambda run: run[0]):
        yield case, draws, index


def load(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run(path, seed, chosen):
    warnings.simplefilter("ignore", bt.BayestwinWarning)
    done = {tuple(record["key"]) for record in load(path)}
    for case, draws, index in schedule():
        if case.model in chosen and (case.name, draws, index, seed) not in done:
            line = json.dumps(one_run(case, draws, index, seed))
            with path.open("a") as file:
                print(line, file=file)


def share(flags):
    if flags.empty:
        return "–"
    return f"{100 * flags.mean():.1f}% ({flags.sum()}/{len(flags)})"


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def report(path):
    results = pd.json_normalize(load(path), "outcomes", ["model", "rows", "parameters", "draws"])
    right = results[results["fault"] == "none"]

    def errors(runs):
        counts = [runs["verdict"] == each for each in ("pass", "fail", "inconclusive", "skipped")]
        return [len(runs), *(count.sum() for count in [*counts, runs["customary"]])]

    def size(runs):
        return " to ".join(map(str, sorted({runs["parameters"].min(), runs["parameters"].max()})))

    written = right["rows"] == 0
    for some in (right[written], right[~written]):
        rows = [
            [model.replace("_", " "), size(runs), *errors(runs)]
            for model, runs in some.groupby("model", sort=False)
        ]
        rows.append(["**all that are right**", "", *errors(some[some["model"] != CENTRED])])
        verdicts = ["`pass`", "`fail`", "`inconclusive`", "`skipped`"]
        print_table(["Model", "Parameters", "Runs", *verdicts, "Usual alarm"], rows)

    planted = results[results["fault"] != "none"].copy()
    for fault, column, edge, below, above in [
        ("all sds 5% small", "parameters", 5, "2 to 4 parameters", "5 parameters or more"),
        ("a variance shuffled", "rows", 100, "under 100 rows", "100 rows or more"),
    ]:
        chosen = planted["fault"] == fault
        kinds = np.where(planted.loc[chosen, column] < edge, below, above)
        planted.loc[chosen, "fault"] = [f"{fault}, {kind}" for kind in kinds]
    rows = []
    for fault, runs in planted.groupby("fault"):
        rows.append([fault])
        for draws in (SHORT, LONG):
            some = runs[runs["draws"] == draws]
            rows[-1] += [share(some["verdict"] == "fail"), share(some["customary"])]
    print_table(["Fault", "Audit, 4 × 1,000", "Usual", "Audit, 4 × 10,000", "Usual"], rows)


if __name__ == "__main__":
    names = sorted({case.model for case in CASES})
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["run", "report"])
    parser.add_argument("results", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    if arguments.action == "run":
        run(arguments.results, arguments.seed, arguments.models)
    else:
        report(arguments.results)
