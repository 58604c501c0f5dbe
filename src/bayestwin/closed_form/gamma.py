"""Independent Gamma distributions: the posteriors of Poisson rates."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayestwin import marginals
from bayestwin._support.typing import Floats
from bayestwin.errors import listing
from bayestwin.layout import Layout
from bayestwin.posterior import Posterior


def log_normaliser(shape: Floats | float, rate: Floats | float) -> float:
    """Return the sum of the logs of the integrals of ``x**(shape - 1) * exp(-rate * x)``.

    An inverse-gamma density has the same normaliser, with its scale in the place of the rate.
    """
    return float(np.sum(special.gammaln(shape) - shape * np.log(rate)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GammaPosterior(Posterior):
    """Densities proportional to ``x**(shape - 1) * exp(-rate * x)``.

    ``shape`` and ``rate`` are flat vectors, with an entry for each component of ``layout``.
    """

    layout: Layout
    shape: Floats
    rate: Floats

    @property
    def marginals(self) -> marginals.Gamma:  # noqa: D102
        return marginals.Gamma(self.shape, self.rate)

    def are_independent(self, first: int, second: int) -> bool:
        """Return True: no two rates depend on each other."""
        return True

    def mode(self) -> Floats:  # noqa: D102
        return np.where(self.shape < 1, np.nan, (self.shape - 1) / self.rate)

    @property
    def notes(self) -> list[str]:  # noqa: D102
        sentences = (
            (self.shape < 1, "There is no mode for {}: below shape 1 the density is unbounded."),
            (self.shape == 1, "The mode of {} is on the boundary, at 0."),
        )
        return [
            sentence.format(listing((self.layout.labels[at] for at in np.flatnonzero(where)), 4))
            for where, sentence in sentences
            if where.any()
        ]

    def _logpdf(self, points: Floats) -> Floats:
        return self.marginals.logpdf(points).sum(axis=-1)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        draws = rng.standard_gamma(self.shape, (*shape, self.layout.size)) / self.rate
        return np.maximum(draws, np.finfo(float).tiny)

    def _normal_scores(self, points: Floats) -> Floats:
        return self.marginals.normal_scores(points)
