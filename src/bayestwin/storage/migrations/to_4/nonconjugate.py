"""From format 3 to 4: the lasso, logistic and robust regression."""

from typing import Any

import numpy as np

from bayestwin.estimators.lasso import BayesianLasso
from bayestwin.priors.shrinkage_default import default_lasso_prior, default_noise
from bayestwin.storage.records import PlainModel, PlainRecord, build
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.design import Design
from bayestwin.tables.table import Schema

_TAILS = np.array([1e-4, 5e-4, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.16, 0.25, 0.33, 0.42])
_LEVELS = np.concatenate([_TAILS, [0.5], 1 - _TAILS[::-1]])  # of a digest's quantiles
_WEIGHTED = "The fitted precision weights are far from 1, so new rows need theirs for an interval."
_MODE_ALONE = "The posterior was saved as its mode alone."


def lift(model: PlainModel) -> None:
    """Give each model the arguments under which it keeps its answers."""
    for prior in model.records("Laplace"):
        prior.fields |= {"variance_shape": None, "variance_scale": None}
    for state in model.records("LassoState"):
        _lift_lasso(model.arguments, state)
    for state in model.records("LogisticState"):
        model.arguments["estimate"] = "map"
        state["chains"] = None
    for state in model.records("RobustState"):
        # A file said only whether the typical precision weight was far from 1.
        state["typical_precision"] = np.nan if _WEIGHTED in state["notes"] else 1.0
        state["term_means"] = None
    for state in model.records("LogisticState", "RobustState"):
        if (digest := state["digest"]) is not None:
            digest["knots"] = digest.fields.pop("quantiles").T
            digest["probabilities"] = np.tile(_LEVELS, (len(digest["knots"]), 1))
            few = len(state["curvature_root"]) <= 4
            digest["method"] = "quadrature" if few else "importance sampling"


def _lift_lasso(arguments: dict[str, Any], state: PlainRecord) -> None:
    """Give a lasso, as known, the noise variance that it estimated and then held.

    Before format 3 its default prior was never widened, and only two parameters were integrated.
    """
    kinds = {kind.__name__: kind for kind in (Design, Moments, RegressionStatistics, Schema)}
    statistics = build(state["statistics"], lambda record: kinds[record.name](**record.fields))
    intercept, early = arguments["fit_intercept"], state.fields.pop("legacy")
    labels, state["obstacle"] = statistics.design.labels(intercept=intercept), ""
    if not (statistics.count and labels):  # it was waiting for rows
        return
    moments = statistics.free(intercept=intercept)
    if arguments["noise_variance"] is None:
        fit = LeastSquares.resolved(moments, centred=intercept)
        arguments["noise_variance"] = default_noise(moments, fit, intercept=intercept).variance
    if early and isinstance(arguments["prior"], str):
        noise = arguments["noise_variance"]
        narrow = default_lasso_prior(moments, labels, noise, intercept=intercept)[0]
        if BayesianLasso(**arguments).solve(statistics).prior != narrow:
            arguments["prior"] = PlainRecord("Laplace", dict(vars(narrow)))
    if early and len(labels) + intercept > 2:
        state["obstacle"] = _MODE_ALONE
