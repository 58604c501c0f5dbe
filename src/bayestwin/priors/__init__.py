"""Frozen, validated records that both twins read."""

from bayestwin.priors.gaussian import KnownVariance, NormalInverseGamma
from bayestwin.priors.improper import Improper
from bayestwin.priors.mixture import Mixture
from bayestwin.priors.multivariate import NormalInverseWishart
from bayestwin.priors.naive_bayes import Gamma
from bayestwin.priors.regression import (
    RegressionKnownVariance,
    RegressionNormalInverseGamma,
    laplace_scale,
    lasso_penalty,
    ridge_penalty,
    ridge_prior,
)
from bayestwin.priors.shrinkage import Laplace, Normal

__all__ = [
    "Gamma",
    "Improper",
    "KnownVariance",
    "Laplace",
    "Mixture",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "RegressionKnownVariance",
    "RegressionNormalInverseGamma",
    "laplace_scale",
    "lasso_penalty",
    "ridge_penalty",
    "ridge_prior",
]
