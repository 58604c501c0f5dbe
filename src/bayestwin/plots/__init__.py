"""Plots of a comparison. Each returns its Matplotlib figure, which pyplot does not keep.

Where a plot takes ``parameters``, that is a label from the result's table (``"coef[age]"``), the
name of a whole variable (``"coef"``), or a list of either. By default a plot shows all parameters
if they fit, and otherwise the worst and the most important. The worst come first, in up to half of
the places: those that failed or did not converge, or else the one nearest to failing. For the most
important, each variable in turn offers its component that lies the most posterior sds from zero.

A positive and very skewed parameter gets a logarithmic axis, and heavy tails are cut off at the
panel's edge. Where a posterior could not be integrated, plots show the draws without exact curves,
and `quantiles` does not apply. ArviZ supplies the ranks, effective sample sizes, autocorrelations,
BFMI and kernel densities.

`intervals`, `densities`, `pairs` and `predictive` also take the result of `bayestwin.twin`.

The plots of regressions and classifiers also take a fitted estimator with its ``X``, its ``y`` and
any other arguments of ``fit`` for each row, such as ``trials``. Then nothing is sampled.
`shrinkage`, `groups` and `pooling` need no rows. The others draw at most 3,000 rows, and those that
show columns refuse sparse input. Counts of successes are shown and cross-validated as their single
trials, at most 20,000 of them.

Labels stay text, ``$`` included. A long one wraps and then loses its middle. Colours come from
Okabe and Ito's colour-blind-safe set, and chains and classes also differ in dashes or markers.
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
