"""What importance weights say of their own tails, and of the error in averages under them."""

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.nodes import end_figures, weighted_moments
from bayestwin.integration.proposal import REPLICATES
from bayestwin.integration.tally import pseudovalues, standard_errors

WORST_K = 0.7
"""The `pareto_k` past which an average under the weights cannot be trusted."""


def pareto_k(ratios: Floats) -> float:
    """Estimate the shape of the ratios' tail. Their variance is infinite past 0.5.

    The estimator is that of Zhang and Stephens (Technometrics 51, 2009), on the tail chosen by
    Vehtari, Simpson, Gelman, Yao and Gabry ("Pareto smoothed importance sampling", JMLR 25, 2024).
    """
    count = int(min(len(ratios) / 5, 3 * np.sqrt(len(ratios))))
    top = np.sort(np.partition(ratios, -count - 1)[-count - 1 :])
    tail = top[1:] - top[0]
    if not tail[count // 4] > 0:
        return np.inf if top[0] < top[-1] / 2 else -np.inf
    grid = np.arange(30 + int(np.sqrt(count))) + 0.5
    rates = 1 / tail[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * tail[count // 4])
    shapes = np.log1p(-rates[:, None] * tail).mean(axis=1)
    rate = special.softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float(np.log1p(-rate * tail).mean())


def tailed_moments(
    weights: Floats, means: Floats, variances: Floats | float
) -> tuple[Floats, Floats]:
    """Return means and sds, with NaN for any that a few draws from an unbounded tail decide."""
    mean, sd, squares = weighted_moments(weights, means, variances)
    shares = weights[:, None] * squares
    for entry in np.flatnonzero(shares.max(axis=0) > 0.02):
        if pareto_k(shares[:, entry]) > 0.9:
            sd[entry] = np.nan
            if pareto_k(weights * np.sqrt(squares[:, entry])) > 0.9:
                mean[entry] = np.nan
    return mean, sd


def unseen_error(weights: Floats, n_modes: int) -> float:
    """Return the error, in sds, from mass that weights with too heavy a tail have yet to show."""
    # Weights that are all alike have no tail, whatever shape is fitted to it.
    if weights.max() * len(weights) < 10 * n_modes or pareto_k(weights) <= WORST_K:
        return 0.0
    return 10 * float(weights.max())


def mixture_errors(
    weights: Floats, replicates: Integers, means: Floats, variances: Floats
) -> Floats:
    """Return the standard errors, in sds, of the latent field's means, sds and interval ends."""
    mean, sd = tailed_moments(weights / weights.sum(), means, variances)
    known = sd > 1e-13 * abs(mean)
    mean, sd, means, variances = (each[..., known] for each in (mean, sd, means, variances))
    gaps = (means - mean) / sd
    figures = [gaps, (gaps**2 + variances / sd**2) / 2, *end_figures(means, variances, mean, sd)]
    shares = weights * (replicates == np.arange(REPLICATES)[:, None])
    sums = np.hstack([shares @ figure for figure in figures])
    return standard_errors(pseudovalues(sums, shares.sum(axis=1, keepdims=True)))
