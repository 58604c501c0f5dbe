"""Plots of a comparison. Each returns its Matplotlib figure, which pyplot does not keep.

Where a plot takes ``parameters``, that is a label from the result's table (``"coef[age]"``), the
name of a whole variable (``"coef"``), or a list of either. By default a plot shows all parameters
if they fit, and otherwise the worst and the most important.
"""

from bayestwin.plots.chains import autocorrelation, energy, ess, rank, trace
from bayestwin.plots.checks import predictive
from bayestwin.plots.estimates import (
    densities,
    forest,
    overview,
    prior_posterior,
    quantiles,
    running_mean,
)
from bayestwin.plots.joint import pairs

__all__ = [
    "autocorrelation",
    "densities",
    "energy",
    "ess",
    "forest",
    "overview",
    "pairs",
    "predictive",
    "prior_posterior",
    "quantiles",
    "rank",
    "running_mean",
    "trace",
]
