"""Plots of a comparison. Each returns its Matplotlib figure, which pyplot does not keep.

Where a plot takes ``parameters``, that is a label from the result's table (``"coef[age]"``), the
name of a whole variable (``"coef"``), or a list of either. By default a plot shows all parameters
if they fit, and otherwise the worst and the most important.

`intervals`, `densities`, `pairs` and `predictive` also take the result of `bayestwin.twin`.

The plots of regressions and classifiers also take a fitted estimator with its ``X``, its ``y`` and
any other arguments of ``fit`` for each row, such as ``trials``. Then nothing is sampled.
"""

from bayestwin.plots.chains import autocorrelation, energy, ess, rank, trace
from bayestwin.plots.checks import predictive
from bayestwin.plots.classification import calibration, class_densities, confusion
from bayestwin.plots.decisions import decision_regions, explanation
from bayestwin.plots.estimates import (
    densities,
    forest,
    overview,
    prior_posterior,
    quantiles,
    running_mean,
)
from bayestwin.plots.findings import groups, intervals, pooling
from bayestwin.plots.joint import pairs
from bayestwin.plots.regression import fit, residuals, shrinkage

__all__ = [
    "autocorrelation",
    "calibration",
    "class_densities",
    "confusion",
    "decision_regions",
    "densities",
    "energy",
    "ess",
    "explanation",
    "fit",
    "forest",
    "groups",
    "intervals",
    "overview",
    "pairs",
    "pooling",
    "predictive",
    "prior_posterior",
    "quantiles",
    "rank",
    "residuals",
    "running_mean",
    "shrinkage",
    "trace",
]
