"""Error rates of the audit, on real NUTS runs of correct models and on faults planted in them.

    python -m benchmarks.audit_study run RESULTS.jsonl      # resumes where it stopped
    python -m benchmarks.audit_study report RESULTS.jsonl   # the tables of docs/audit.md

Every run has its own simulated table and its own sampler seed.
"""

import argparse
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayestwin as bt
from bayestwin.auditing.autocorrelation import autocorrelation_times

SHORT, LONG = 1000, 10_000
PLANTED = 0.5  # the share of short runs in which faults are planted; each costs five more audits
NO_FAULT = {"none": lambda points: None}
CORRELATED = 0.3  # the least correlation with another component that makes one "correlated"


def gaussian(rng, rows):
    return bt.BayesianGaussian().fit(rng.normal(170, 9, rows))


def regression(rng, rows, columns):
    """Columns share a factor, lie off centre and differ in units."""
    units = 10 ** rng.uniform(-1, 2, columns)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 1
    y = X @ rng.normal(size=columns) + rng.normal(size=rows)
    return bt.BayesianLinearRegression().fit(X * units, y)


def naive_bayes(rng, rows, classes, numeric, categorical):
    """Categorical columns have three uneven levels, so small tables have empty cells."""
    y = rng.permutation(np.arange(rows) % classes)
    table = {f"x{j}": rng.normal(y * rng.normal(), 1) for j in range(numeric)}
    for j in range(categorical):
        bounds = rng.dirichlet([2, 2, 2], classes).cumsum(axis=1)
        codes = (rng.random((rows, 1)) > bounds[y, :2]).sum(axis=1)
        table[f"c{j}"] = pd.Categorical.from_codes(codes, ["a", "b", "c"])
    return bt.NaiveBayes().fit(pd.DataFrame(table), y)


@dataclass(frozen=True)
class Case:
    model: Callable
    rows: int
    shape: tuple[int, ...]
    short_runs: int
    long_runs: int = 0

    @property
    def name(self):
        return "-".join(map(str, [self.model.__name__, self.rows, *self.shape]))


CASES = [
    Case(gaussian, 5, (), 130),
    Case(gaussian, 30, (), 130, 6),
    Case(gaussian, 100_000, (), 130, 4),
    Case(regression, 8, (1,), 130, 4),
    Case(regression, 25, (3,), 130, 6),
    Case(regression, 500, (8,), 50, 5),
    Case(regression, 20_000, (18,), 40, 1),
    Case(regression, 80, (48,), 20),
    Case(regression, 2000, (198,), 10),
    Case(naive_bayes, 20, (2, 1, 0), 130, 4),
    Case(naive_bayes, 30, (2, 1, 1), 80, 2),
    Case(naive_bayes, 20_000, (2, 2, 1), 50, 1),
    Case(naive_bayes, 300, (3, 4, 2), 40),
    Case(naive_bayes, 3000, (4, 14, 7), 10),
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
    model = case.model(rng, case.rows, *case.shape)
    posterior, layout = model.posterior_, model.posterior_.layout
    tree = model.sample(draws=draws, chains=4, seed=int(rng.integers(2**31)))
    right = layout.flatten({name: tree["posterior"][name].to_numpy() for name in layout.slices})
    divergences = int(tree["sample_stats"]["diverging"].sum())
    planted = draws == LONG or index < PLANTED * case.short_runs
    outcomes = []
    for fault, plant in (NO_FAULT | (faults(posterior, rng) if planted else {})).items():
        points = right.copy()
        plant(points)
        result = bt.audit(layout.unflatten(points), posterior)
        outcomes.append(
            {
                "fault": fault,
                "verdict": result.verdict,
                "customary": customary_alarm(points, result.table, divergences),
                "reason": result.reasons[0] if result.verdict != "pass" else "",
            }
        )
    facts = {"model": case.model.__name__, "rows": case.rows, "parameters": layout.size}
    return {"key": [case.name, draws, index, seed], **facts, "draws": draws, "outcomes": outcomes}


def schedule() -> Iterator[tuple[Case, int, int]]:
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


def run(path, seed, models):
    done = {tuple(record["key"]) for record in load(path)}
    for case, draws, index in schedule():
        if case.model.__name__ in models and (case.name, draws, index, seed) not in done:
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
        verdicts = runs["verdict"]
        counts = [verdicts == "fail", verdicts == "inconclusive", runs["customary"]]
        return [len(runs), *(count.sum() for count in counts)]

    short = right[right["draws"] == SHORT]
    print_table(
        ["Model", "Rows", "Parameters", "Runs", "`fail`", "`inconclusive`", "Usual alarm"],
        [
            *(
                [model.replace("_", " "), f"{rows:,}", parameters, *errors(runs)]
                for (model, parameters, rows), runs in short.groupby(
                    ["model", "parameters", "rows"]
                )
            ),
            ["**all, 4 × 1,000**", "", "", *errors(short)],
            ["**all, 4 × 10,000**", "", "", *errors(right[right["draws"] == LONG])],
        ],
    )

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
    models = sorted({case.model.__name__ for case in CASES})
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["run", "report"])
    parser.add_argument("results", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    arguments = parser.parse_args()
    if arguments.action == "run":
        run(arguments.results, arguments.seed, arguments.models)
    else:
        report(arguments.results)
