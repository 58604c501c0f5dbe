"""`bt.twin` on users' models. Run it on an idle machine, with BAYESTWIN_REFERENCE_DATA set.

    python -m benchmarks.twin speed    # beside nutpie, and on 1,000 groups
    python -m benchmarks.twin hard     # the true error beside the stated one
    python -m benchmarks.twin others   # models that have no published answer, audited by NUTS

In the race, compilation is left out on both sides. The twin is solved anew and gives 4,000 draws.
nutpie's time, warm-up included, is scaled to a least bulk ESS of 4,000.
"""

import os
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import arviz as az
import numpy as np
import nutpie

import bayestwin as bt
from benchmarks.speed import duration, seconds
from tests.model_twin import hard as hard_models
from tests.model_twin import models


def raced(data):
    """Yield models of up to three hyperparameters."""
    yield "Eight schools, non-centred", models.eight_schools()
    for name in ("kidiq-kidscore_momiq", "earnings-logearn_interaction", "diamonds-diamonds"):
        yield name, models.posteriordb(data, name)
    yield "arK", models.posteriordb(data, "arK-arK")
    yield "Radon", models.posteriordb(data, "radon_mn-radon_hierarchical_intercept_centered")
    yield "Random walk", models.random_walk()
    yield "Gaussian process", models.gaussian_process(latent=False)
    yield "sleepstudy, (1|Subject)", models.sleepstudy_bambi(data)
    yield "sleepstudy, (Days|Subject)", models.sleepstudy_bambi(data, "(Days|Subject)")


def nutpie_seconds(model):
    if hasattr(model, "build"):
        model.build()
        model = model.backend.model
    names = [rv.name for rv in model.free_RVs]
    compiled = nutpie.compile_pymc_model(model, var_names=names)
    costs = []
    for seed in range(3):
        start = perf_counter()
        draws = nutpie.sample(compiled, chains=4, seed=seed, progress_bar=False)
        elapsed = perf_counter() - start
        ess = az.ess(draws, var_names=names)
        costs.append(elapsed * 4000 / min(float(ess[name].min()) for name in names))
    return np.median(costs)


def many_groups():
    start = perf_counter()
    twin = bt.twin(models.random_intercepts(1000))
    twin.summary(), twin.sample(seed=1)
    unit = 1 if sys.platform == "darwin" else 1024
    return perf_counter() - start, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def speed(data):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        elapsed, peak = fresh.submit(many_groups).result()
    print(f"1,000 groups, compilation included: {duration(elapsed)}, {peak / 1e6:.0f} MB\n")
    print("| Model | Twin | nutpie | Times faster |\n|---|--:|--:|--:|")
    ratios = []
    for name, model in raced(data):
        theirs = nutpie_seconds(model)
        ours = seconds(lambda model=model: bt.twin(model).sample(seed=1))
        ratios.append(theirs / ours)
        print(f"| {name} | {duration(ours)} | {duration(theirs)} | {ratios[-1]:.1f} |", flush=True)
    print(f"| Median | | | {np.median(ratios):.1f} |")


def hard(_):
    print("| Model | Stated error | True error |\n|---|--:|--:|")
    for build in hard_models.MODELS:
        model, axes, density = build()
        try:
            twin = bt.twin(model)
            cells = f"{twin.error:.0e} | {hard_models.gap(twin, axes, density):.0e}"
        except bt.InputError:
            cells = "refused | "
        print(f"| {build.__name__.replace('_', ' ')} | {cells} |", flush=True)


def others(data):
    print("| Model | Method | Stated error | Seconds | Verdict |\n|---|---|--:|--:|---|")
    for name, model in {
        "sleepstudy, (Days|Subject)": models.sleepstudy_bambi(data, "(Days|Subject)"),
        "sleepstudy, LKJ": models.sleepstudy_lkj(data),
        "Random walk": models.random_walk(),
        "Latent Gaussian process": models.gaussian_process(),
        "Poisson regression": models.poisson_regression(),
        "Logistic regression, 30 columns": models.logistic_regression(),
    }.items():
        start = perf_counter()
        twin = bt.twin(model)
        cells = f"{twin.method} | {twin.error:.0e} | {perf_counter() - start:.0f}"
        print(f"| {name} | {cells} | {bt.compare(twin, seed=1).verdict} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for mode in sys.argv[1:] or ["speed"]:
        run = {"speed": speed, "hard": hard, "others": others}[mode]
        run(Path(os.environ["BAYESTWIN_REFERENCE_DATA"]))
