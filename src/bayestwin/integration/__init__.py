"""Numerical integration of a log density. It knows no model, and runs no Markov chain."""

from bayestwin.integration.importance import ImportanceSample, importance_sample
from bayestwin.integration.lattice import MOST_SCALARS, Lattice, quadrature
from bayestwin.integration.marginals import Interpolated, Mixture
from bayestwin.integration.peaks import Peak, climb, find_peaks
from bayestwin.integration.posterior import integrate
from bayestwin.integration.rule import IntegrationError, Rule, with_remedy

__all__ = [
    "MOST_SCALARS",
    "ImportanceSample",
    "IntegrationError",
    "Interpolated",
    "Lattice",
    "Mixture",
    "Peak",
    "Rule",
    "climb",
    "find_peaks",
    "importance_sample",
    "integrate",
    "quadrature",
    "with_remedy",
]
