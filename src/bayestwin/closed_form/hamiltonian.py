"""Hamiltonian Monte Carlo for a log-concave density that is far from normal.

Its draws serve predictions, and are never the reference of an audit.
"""

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.integration import IntegrationError
from bayestwin.integration.nodes import Batched

_WARM_UP = 32
_KEPT = 64  # draws of each chain
_ACCEPTANCE = 0.8
_MOST_STEPS = 128  # in one trajectory
_LEAST_SHARE = 0.25  # of the draws that must be effective
_THINNINGS = (1, 4)


def hamiltonian_draws(log_density: Batched, gradient: Batched, chains: int, size: int) -> Floats:
    """Return draws, as rows, of a density with its mode at 0, and unit curvature there.

    The chains run side by side, and tune one step (Neal, "MCMC using Hamiltonian dynamics", 2011).
    The scatter of their means says whether they have mixed. The draws are the same every time.
    """
    rng, step = np.random.default_rng(0), size**-0.25 / 2
    x = np.zeros((chains, size))
    heights, slopes = log_density(x), gradient(x)

    def advance() -> float:
        """Move every chain along one trajectory, and return the mean chance of acceptance."""
        count = min(int(rng.uniform(1.6, 3.2) / step) + 1, _MOST_STEPS)
        # A chain in a tight corner gets out by one of the shorter steps.
        momenta, steps = rng.standard_normal(x.shape), step * rng.uniform(0.2, 1.4, (chains, 1))
        at, pull, energy = x, slopes, np.vecdot(momenta, momenta) / 2 - heights
        for _ in range(count):
            momenta = momenta + steps / 2 * pull
            pull = gradient(at := at + steps * momenta)
            momenta = momenta + steps / 2 * pull
        reached = log_density(at)
        chances = np.exp(np.minimum(energy + reached - np.vecdot(momenta, momenta) / 2, 0))
        taken = rng.random(chains) < chances
        x[taken], heights[taken], slopes[taken] = at[taken], reached[taken], pull[taken]
        return float(np.nan_to_num(chances).mean())

    with np.errstate(all="ignore"):
        for done in range(_WARM_UP):
            step *= np.exp((advance() - _ACCEPTANCE) * min(1, 8 / (done + 1)))
        for thinning in _THINNINGS:
            draws = np.empty((_KEPT, chains, size))
            for turn in range(_KEPT * thinning):
                advance()
                draws[turn // thinning] = x
            between = draws.mean(axis=0).var(axis=0, ddof=1) / draws.var(axis=(0, 1))
            # One variable's figure is noisy, so the worst may be several times the limit.
            if max(between.mean(), between.max() / 8) * _KEPT * _LEAST_SHARE < 1:
                return draws.reshape(-1, size)
    raise IntegrationError(
        "the posterior could be neither integrated nor sampled; use a narrower prior"
    )
