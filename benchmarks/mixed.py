"""`bt.twin` on generalised mixed models. Run it idle, with BAYESTWIN_REFERENCE_DATA set.

    python -m benchmarks.mixed speed [MODEL...]   # beside nutpie and glmer, and the audit of nutpie
    python -m benchmarks.mixed forms [MODEL...]   # centred or not, in PyMC and Bambi
    python -m benchmarks.mixed others [MODEL...]  # other priors, item response, and hard cases
    python -m benchmarks.mixed growth             # time and memory, up to 1e5 rows in 5,000 groups

Times are CPU seconds. In the race the twin is solved and gives 4,000 draws. nutpie runs four chains
of 1,000, and its time with warm-up is scaled to a least bulk ESS of 4,000.
"""

import os
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import arviz as az
import numpy as np
import nutpie

import bayestwin as bt
from bayestwin.model_twin.compiling import compiled
from bayestwin.model_twin.progress import Progress
from tests.model_twin import mixed, simulated

_AUDIT_SECONDS, _MOST_RUNS = 12, 20  # of nutpie, on each model


def timed(function, *args, **kwargs):
    start = process_time()
    return function(*args, **kwargs), process_time() - start


def solved(model):
    """Return the twin, the seconds of compiling, and those of solving."""
    compiling = timed(compiled, model, Progress(shown=False))[1]
    twin, solving = timed(bt.twin, model, progress=False)
    return twin, compiling, solving


def glmer(answer):
    """Return the recorded seconds of a Laplace fit, and its greatest gap from the means, in sds."""
    fits, known = answer.get("ml", {}), answer["posterior"]["summary"]
    if not (fit := fits.get("laplace", fits.get("laplace_glmmTMB"))):
        return "| "
    estimates = {f"coef[{name}]": value for name, value in fit["coef"].items()}
    estimates |= {name.replace("(Intercept)|", "sd_"): value for name, value in fit["sd"].items()}
    gaps = [abs(estimates[k] - known[k]["mean"]) / known[k]["sd"] for k in known.keys() & estimates]
    return f"{fit['cpu_seconds']:.2g} | {max(gaps):.2f}"


def speed(data, names):
    bt.twin(simulated.pumps(), progress=False)  # loads the libraries and their kernels
    print("| Model | Twin | nutpie | Ratio | Compiling | glmer | Its gap | Error | Gap | Audits |")
    ratios = []
    for name in names or mixed.NAMES:
        model, answer = mixed.in_pymc(data, name), mixed.answer(data, name)
        twin, compiling, ours = solved(model)
        ours += timed(twin.sample, seed=1)[1]
        sampler, their_compiling = timed(nutpie.compile_pymc_model, model)
        free, spent, costs, verdicts = [rv.name for rv in model.free_RVs], 0, [], []
        while spent < _AUDIT_SECONDS and len(costs) < _MOST_RUNS:
            options = {"chains": 4, "seed": len(costs), "progress_bar": False, "save_warmup": False}
            draws, seconds = timed(nutpie.sample, sampler, **options)
            ess = az.ess(draws, var_names=free)
            costs.append(seconds * 4000 / min(float(ess[each].min()) for each in free))
            audit, auditing = timed(bt.audit, draws, twin)
            spent += seconds + auditing
            verdicts.append(audit.verdict)
            if audit.verdict == "fail":
                print(audit, file=sys.stderr)
        ratios.append((theirs := np.median(costs)) / ours)
        counts = ", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts)))
        print(
            f"| {name} | {ours:.1f} | {theirs:.1f} | {ratios[-1]:.1f} | {compiling:.1f}, "
            f"{their_compiling:.1f} | {glmer(answer)} | {twin.error:.3f} | "
            f"{mixed.gaps(twin, answer)[['mean', 'sd']].max(axis=None):.3f} | {counts} |",
            flush=True,
        )
    print(f"| Median | | | {np.median(ratios):.1f} |")


def forms(data, names):
    print("| Model | Form | Seconds | Error | Gap of a mean | Of an sd | The reference's error |")
    for name in names or mixed.NAMES:
        models = {"centred": (mixed.in_pymc(data, name, centred=True), None)}
        if name in mixed.BAMBI_FAMILIES:
            models["Bambi"] = mixed.in_bambi(data, name)
            models["Bambi, centred"] = mixed.in_bambi(data, name, centred=True)
        for form, (model, labels) in models.items():
            twin, seconds = timed(bt.twin, model, progress=False)
            gaps = mixed.gaps(twin, mixed.answer(data, name), labels).max()
            cells = " | ".join(f"{each:.3f}" for each in (twin.error, *gaps))
            print(f"| {name} | {form} | {seconds:.0f} | {cells} |", flush=True)


def others(data, names):
    builders = {
        "batting": simulated.batting,
        "pumps": simulated.pumps,
        "heavy_tailed_effects": simulated.heavy_tailed_effects,
        "rasch": simulated.item_response,
        "two_parameter": lambda: simulated.item_response(discriminating=True),
        "robust_radon": lambda: mixed.robust_radon(data),
        "stochastic_volatility": simulated.stochastic_volatility,
        "horseshoe": simulated.horseshoe,
    }
    print("| Model | Seconds | Error |")
    for name in names or builders:
        model, start = builders[name](), process_time()
        try:
            outcome = f"{bt.twin(model, progress=False).error:.3f}"
        except bt.InputError as error:
            outcome = f"refused: {error}"
        print(f"| {name} | {process_time() - start:.0f} | {outcome} |", flush=True)


def _large(family, rows, groups):
    twin, seconds = timed(bt.twin, simulated.many_groups(family, rows, groups), progress=False)
    summarising, unit = timed(twin.summary)[1], 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{seconds:.0f} | {summarising:.0f} | {peak:.0f} | {twin.error:.3f}"


def growth(_, families):
    print("| Outcome | Rows | Groups | Twin | Summary | MB | Error |")
    for family in families or ("logistic", "poisson"):
        for rows, groups in ((10_000, 500), (100_000, 5_000)):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                cells = fresh.submit(_large, family, rows, groups).result()
            print(f"| {family} | {rows:,} | {groups:,} | {cells} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    mode, *chosen = sys.argv[1:] or ["speed"]
    run = {"speed": speed, "forms": forms, "others": others, "growth": growth}[mode]
    run(Path(os.environ["BAYESTWIN_REFERENCE_DATA"]), chosen)
