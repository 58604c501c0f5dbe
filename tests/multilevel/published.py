"""The published studies, by their names in the reference data's multilevel/answers.json."""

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
    "pastes": ("pastes", "strength", ["batch", "cask"], {"groups": ["batch", "batch:cask"]}),
    "sleepstudy_intercept": (*SLEEP, {"groups": "Subject"}),
    "sleepstudy_independent": (*SLEEP, {"groups": {"Subject": ["Days"]}, "correlated": False}),
    "sleepstudy_correlated": (*SLEEP, {"groups": {"Subject": ["Days"]}}),
}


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
