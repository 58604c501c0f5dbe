"""Frozen, validated records that both twins read."""

from bayestwin.priors.gaussian import KnownVariance, NormalInverseGamma
from bayestwin.priors.improper import Improper

__all__ = [
    "Improper",
    "KnownVariance",
    "NormalInverseGamma",
]
