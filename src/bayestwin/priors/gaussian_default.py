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

    The location is centred on the column's mean, with the weight of 0.001 rows. A fixed centre
    would drag data that lie far from it, and inflate their variance.

    The variance is InverseGamma(1/2, s²), for the sample variance s², which adds one degree of
    freedom. The scale makes up for that one and for the one spent on the mean, so the predictive
    has the classical scale. Constant data have no scale, and are given an sd of 1.

    The posterior then has n + 1 degrees of freedom and not n - 1, which under 16 rows makes the
    intervals too narrow. There, if ``widen``, the prior is a mixture of six such priors, with s
    times 1/9, 1/3, ..., 27 and weights in proportion. That is flat in the sd over its range, which
    takes both extra degrees of freedom away.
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
