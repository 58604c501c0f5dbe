"""Vectors of one-dimensional distributions: the marginals of posteriors and of predictions."""

from bayestwin.marginals.base import Joined, Marginal, Marginals, Source
from bayestwin.marginals.derived import Empirical, Multiple, OfTwo, Ratio, Sum
from bayestwin.marginals.families import (
    Beta,
    ConfidenceLimits,
    Family,
    Gamma,
    InverseGamma,
    Normal,
    StudentT,
)
from bayestwin.marginals.finite import Finite
from bayestwin.marginals.mixture import Mixture
from bayestwin.marginals.scores import interpolated_scores, invert_cdf, invert_scores

__all__ = [
    "Beta",
    "ConfidenceLimits",
    "Empirical",
    "Family",
    "Finite",
    "Gamma",
    "InverseGamma",
    "Joined",
    "Marginal",
    "Marginals",
    "Mixture",
    "Multiple",
    "Normal",
    "OfTwo",
    "Ratio",
    "Source",
    "StudentT",
    "Sum",
    "interpolated_scores",
    "invert_cdf",
    "invert_scores",
]
