"""Frozen, validated records that both twins read."""

from bayestwin.priors.beta import Beta
from bayestwin.priors.gaussian import KnownVariance, NormalInverseGamma
from bayestwin.priors.improper import Improper
from bayestwin.priors.mixture import Mixture
from bayestwin.priors.multilevel import Multilevel
from bayestwin.priors.multivariate import NormalInverseWishart
from bayestwin.priors.poisson import Gamma
from bayestwin.priors.regression import (
    RegressionKnownVariance,
    RegressionNormalInverseGamma,
    ridge_penalty,
    ridge_prior,
)
from bayestwin.priors.regression_natural import NormalCoefficients
from bayestwin.priors.scales import Exponential, HalfNormal, HalfStudentT, InverseGammaVariance
from bayestwin.priors.shrinkage import Laplace, Normal, Robust, lasso_penalty, lasso_prior

__all__ = [
    "Beta",
    "Exponential",
    "Gamma",
    "HalfNormal",
    "HalfStudentT",
    "Improper",
    "InverseGammaVariance",
    "KnownVariance",
    "Laplace",
    "Mixture",
    "Multilevel",
    "Normal",
    "NormalCoefficients",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "RegressionKnownVariance",
    "RegressionNormalInverseGamma",
    "Robust",
    "lasso_penalty",
    "lasso_prior",
    "ridge_penalty",
    "ridge_prior",
]
