"""The ``"auto"`` prior of one Gaussian column."""

from dataclasses import replace

import numpy as np

from bayestwin.priors.gaussian import FEW_ROWS, NEGLIGIBLE_COUNT, NormalInverseGamma
from bayestwin.priors.mixture import Mixture

_SDS = 3.0 ** np.arange(-2, 4)  # the mixture's scales, in sample sds


def default_gaussian_prior(
    count: float, mean: float, scatter: float, *, widen: bool
) -> tuple[NormalInverseGamma | Mixture, list[str]]:
    """Return the ``"auto"`` prior for one column, and notes on it.

    It is centred on the column's mean and adds one degree of freedom. Its scale makes up for that
    one and for the one spent on the mean, so the predictive has the classical scale.

    On few rows, two degrees of freedom too many make the intervals too narrow. There, if ``widen``,
    a mixture over the scale makes the prior flat in the sd, which takes both away.
    """
    variance = scatter / (count - 1 if count > 1 else count)
    constant = variance < np.finfo(float).tiny
    prior = NormalInverseGamma(
        mean=mean,
        mean_count=NEGLIGIBLE_COUNT,
        variance_shape=0.5,
        variance_scale=1.0 if constant else variance,
    )
    if constant:
        return prior, ["The data are constant, so the default prior assumes an sd of 1."]
    if not (widen and 1 < count < FEW_ROWS):
        return prior, []
    components = [replace(prior, variance_scale=variance * sd**2) for sd in _SDS]
    return Mixture(components=components, weights=_SDS), []
