"""How much the dependence between draws widens the error of a mean, for any kind of sampler.

Three kinds of draws get a longer autocorrelation time than ArviZ's estimator gives them. More than
eight chains may be an ensemble's walkers, and get at least the time of their average. Resampled
draws, whose copies lie apart, get at least the inflation that the copies cause. For PyMC's
sequential Monte Carlo, the variance between separate runs is added.
"""

import numpy as np

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats
from bayestwin.auditing.autocorrelation import Times, autocorrelation_times
from bayestwin.auditing.reading import Draws

_MOST_INDEPENDENT_CHAINS = 8


class Mixing:
    """Autocorrelation times, with allowance for draws that are not independent Markov chains."""

    def __init__(self, draws: Draws) -> None:
        self.chains, self.length, _ = draws.points.shape
        self.count = self.chains * self.length
        self._particles = draws.particles
        self._duplication = _duplication(draws.points)
        crowded = self.chains > _MOST_INDEPENDENT_CHAINS
        self.markov = not (crowded or self._particles or self._duplication)

    def times(self, series: Floats) -> Times:
        """Return the factor by which dependence multiplies the variance of each series' mean."""
        times = autocorrelation_times(series)
        variance = np.maximum(series.var(axis=(1, 2)), np.finfo(float).tiny)
        if self.chains > _MOST_INDEPENDENT_CHAINS:
            # These may be the walkers of an ensemble, which steer by each other.
            crowd = series.mean(axis=1, keepdims=True)
            time, dof = autocorrelation_times(crowd)
            time = time * self.chains * crowd.var(axis=(1, 2)) / variance
            times = times.at_least(Times(time, dof))
        if self._particles and self.chains > 1:
            # Particles share ancestors, and only separate runs show what that costs.
            time = self.length * series.mean(axis=2).var(axis=1, ddof=1) / variance
            times = Times(np.maximum(times.time, 1) + time, times.dof)
        return Times(np.maximum(times.time, self._duplication), times.dof)


def _duplication(points: Floats) -> float:
    """Return the inflation of variance by copies that lie apart, as resampling leaves them.

    Copies that follow each other are rejected proposals, which autocorrelation accounts for.
    """
    flat = points.reshape(-1, points.shape[-1])
    whole = [(flat[at] == np.rint(flat[at])).any(axis=0) for at in blocks(*flat.shape)]
    continuous = np.flatnonzero(~np.any(whole, axis=0))
    if not continuous.size:
        return 0.0
    rows = np.ascontiguousarray(flat[:, continuous[:8]])
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    copies = np.unique(keys, return_counts=True)[1]
    runs = 1 + (keys[1:] != keys[:-1]).sum()
    return float(copies @ copies / len(keys)) if runs > 1.05 * len(copies) else 0.0
