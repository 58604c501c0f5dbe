"""Distributions on a few consecutive integers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayestwin._support.typing import Floats
from bayestwin.marginals.base import Marginals

# The methods below are documented on `Marginals`.
# ruff: noqa: D102


@dataclass(frozen=True, eq=False)
class Finite(Marginals):
    """Each row of ``probabilities`` is of the integers from its ``lowest`` up.

    The density is the probability of a value.
    """

    lowest: Floats
    probabilities: Floats

    def __len__(self) -> int:
        return len(self.lowest)

    @property
    def values(self) -> Floats:
        """The value that each probability is of."""
        return self.lowest[:, None] + np.arange(self.probabilities.shape[1])

    def take(self, indices: ArrayLike) -> "Finite":
        at = self._positions(indices)
        return Finite(self.lowest[at], self.probabilities[at])

    def mean(self) -> Floats:
        return np.vecdot(self.values, self.probabilities)

    def sd(self) -> Floats:
        return np.sqrt(np.vecdot((self.values - self.mean()[:, None]) ** 2, self.probabilities))

    def logpdf(self, x: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.vecdot(self.values == np.expand_dims(x, -1), self.probabilities))

    def cdf(self, x: Any) -> Floats:
        return np.vecdot(self.values <= np.expand_dims(x, -1), self.probabilities)

    def quantile(self, probability: Any) -> Floats:
        below = self.probabilities.cumsum(axis=1)
        wanted = self._checked(probability)[..., None] * below[:, -1:]
        return self.lowest + ((below < wanted) | (below == 0)).sum(axis=-1)
