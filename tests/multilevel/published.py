"""The published studies, by their names in the reference data's multilevel/answers.json."""

import re
from functools import cache

import numpy as np
import pandas as pd

import bayestwin as bt

SLEEP = "sleepstudy", "Reaction", ["Days", "Subject"]
SCHOOLS_PRIOR = bt.priors.Multilevel(
    coefficients=bt.priors.NormalCoefficients(coef_sd={}, intercept_sd=50),
    group_sd=bt.priors.HalfStudentT(scale=25, dof=1),
)
# The file, the target, the columns and the estimator's arguments.
STUDIES = {
    "rubin1981_half_cauchy": (
        *("rubin1981", "effect", ["school"]),
        {"groups": "school", "prior": SCHOOLS_PRIOR},
    ),
    "dyestuff": ("dyestuff", "Yield", ["Batch"], {"groups": "Batch"}),
    "dyestuff2": ("dyestuff2", "Yield", ["Batch"], {"groups": "Batch"}),
    "radon": (
        *("../posteriordb/radon_mn", "log_activity", ["floor_measure", "county_idx"]),
        {"groups": "county_idx"},
    ),
    "penicillin": ("penicillin", "diameter", ["plate", "sample"], {"groups": ["plate", "sample"]}),
    "pastes": (
        *("pastes", "strength", ["batch", "cask"]),
        {"groups": "batch/cask", "main_effects": False},
    ),
    "sleepstudy_intercept": (*SLEEP, {"groups": "Subject"}),
    "sleepstudy_independent": (*SLEEP, {"groups": {"Subject": ["Days"]}, "correlated": False}),
    "sleepstudy_correlated": (*SLEEP, {"groups": {"Subject": ["Days"]}}),
}


_KB07 = ["spkr", "prec", "load"]
# By their names in mixed/answers.json: the file, the target, lme4's formula and the arguments.
REAL_STUDIES = {
    "insteval": (
        *("insteval.csv.gz", "y", "service + (1 | s) + (1 | d) + (1 | dept)"),
        {"groups": ["s", "d", "dept"]},
    ),
    "egsingle": (
        *("egsingle.csv", "math", "year + (year | childid) + (year | schoolid)"),
        {"groups": {"childid": "year", "schoolid": "year"}},
    ),
    "pixel": (
        *("pixel.csv", "pixel", "day + day2 + (1 | Dog:Side) + (day | Dog)"),
        {"groups": {"Dog:Side": [], "Dog": "day"}, "main_effects": False},
    ),
    "kb07": (
        *("kb07.csv", "rt_trunc", "spkr + prec + load + (1 | subj) + (prec | item)"),
        {"groups": {"subj": [], "item": "prec"}},
    ),
    "kb07_slopes": (
        *("kb07.csv", "rt_trunc"),
        "spkr + prec + load + (spkr + prec + load | subj) + (spkr + prec + load | item)",
        {"groups": {"subj": _KB07, "item": _KB07}},
    ),
}


def real_study(data, name):
    """Return the estimator's arguments, X and y."""
    file, target, formula, arguments = REAL_STUDIES[name]
    table = pd.read_csv(data / "mixed" / file)
    if name == "pixel":
        table["day2"] = table["day"] ** 2
    if name.startswith("kb07"):
        table[_KB07] = np.where(table[_KB07] == ["old", "maintain", "yes"], 1.0, -1.0)
    return (
        dict(arguments),
        table[list(dict.fromkeys(re.findall(r"[A-Za-z]\w*", formula)))],
        table[target],
    )


@cache
def study(data, name):
    """Return a study's fit, and the arguments of `fit`."""
    file, target, columns, arguments = STUDIES[name]
    table = pd.read_csv(data / "multilevel" / f"{file}.csv")
    if name == "radon":
        table[target] = np.log((np.exp(table["log_radon"]) - 0.1).round(1).clip(0.1))
    rows = {"X": table[columns], "y": table[target]}
    if "stderr" in table:
        rows["standard_error"] = table["stderr"]
    return bt.BayesianMultilevelRegression(**arguments).fit(**rows), rows


def gap_to_twin(data, name):
    """Return how far any mean or sd lies from that of `bt.twin` of the PyMC model, in sds."""
    model, rows = study(data, name)
    twin = bt.twin(model.pymc_model(**rows), progress=False).posterior
    ours, at = model.posterior_.marginals, twin.layout.labels.index
    theirs = np.array([twin.marginals.mean(), twin.marginals.sd()])
    theirs = theirs[:, [at(label) for label in model.posterior_.layout.labels]]
    return (abs(theirs - [ours.mean(), ours.sd()]) / ours.sd()).max()
