"""What every vector of marginals offers, and the view of one of them that users get."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError

_LARGEST_SCORE = 37.0  # the normal score of the smallest positive float


class Marginals(ABC):
    """Some number of one-dimensional distributions, side by side.

    Arguments broadcast against a last axis that has one entry for each distribution. A moment that
    does not exist is NaN.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, indices: ArrayLike) -> "Marginals":
        """Return the distributions at the given positions, which must not decrease."""

    @abstractmethod
    def mean(self) -> Floats:
        """Return the means."""

    @abstractmethod
    def sd(self) -> Floats:
        """Return the standard deviations."""

    @abstractmethod
    def logpdf(self, x: Any) -> Floats:
        """Return the log densities at ``x``."""

    @abstractmethod
    def cdf(self, x: Any) -> Floats:
        """Return the probabilities of values up to ``x``."""

    @abstractmethod
    def quantile(self, probability: Any) -> Floats:
        """Return the values below which the given probability lies."""

    def _positions(self, indices: ArrayLike) -> Integers:
        """Return the argument of `take`, which may be one position or a mask, as positions."""
        at = np.atleast_1d(indices)
        return np.arange(len(self))[at] if at.dtype == bool else at.astype(int)

    def _checked(self, probability: Any) -> Floats:
        """Refuse what is no probability, or does not broadcast against the distributions."""
        values = np.asarray(probability, dtype=float)
        if (outside := values[(values < 0) | (values > 1)]).size:
            raise InputError(f"a quantile's probability lies between 0 and 1, not {outside[0]:g}")
        if values.ndim and len(self) != 1 and values.shape[-1] not in (1, len(self)):
            raise InputError(
                f"there are {len(self)} distributions but {values.shape[-1]} probabilities; for "
                "several quantiles of each, pass a column such as [[0.05], [0.95]]"
            )
        return values

    def sf(self, x: Any) -> Floats:
        """Return the probabilities of values above ``x``."""
        return 1 - self.cdf(x)

    def normal_scores(self, x: Floats) -> Floats:
        """Map values through the CDFs to standard normal scores, accurately in both tails."""
        return exact_scores(self, x)


def exact_scores(marginals: Marginals, x: Floats) -> Floats:
    """Return normal scores from the CDFs or, far in the upper tail, from their complements."""
    below = marginals.cdf(x)
    scores = special.ndtri(below)
    if (far := (below > 1 - 1e-8).any(axis=-1)).any():
        upper = -special.ndtri(marginals.sf(x[far]))
        scores[far] = np.where(below[far] > 0.5, upper, scores[far])
    return np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)


@dataclass(frozen=True, eq=False)
class Source:
    """A weighted sum of a posterior's components, and any draws that stand for the posterior."""

    posterior: Any
    weights: Floats
    draws: Floats | None = None


@dataclass(frozen=True, eq=False)
class Marginal:
    """One distribution, whose functions take and return arrays of any shape.

    Its ``sources`` let `bayestwin.difference` and `bayestwin.ratio` see what two have in common.
    """

    _alone: Marginals
    sources: tuple["Source", ...] = field(default=(), kw_only=True, repr=False)

    def mean(self) -> float:
        """Return the mean, or NaN if there is none."""
        return float(self._alone.mean()[0])

    def sd(self) -> float:
        """Return the standard deviation, or NaN if there is none."""
        return float(self._alone.sd()[0])

    def pdf(self, x: ArrayLike) -> Floats:
        """Return the density at ``x``."""
        return np.exp(self._alone.logpdf(np.expand_dims(x, -1))[..., 0])

    def cdf(self, x: ArrayLike) -> Floats:
        """Return the probability of a value up to ``x``."""
        return self._alone.cdf(np.expand_dims(x, -1))[..., 0][()]

    def quantile(self, probability: ArrayLike) -> Floats:
        """Return the value below which the given probability lies."""
        return self._alone.quantile(np.expand_dims(probability, -1))[..., 0][()]


# The methods below are documented on `Marginals`.
# ruff: noqa: D102


@dataclass(frozen=True, eq=False)
class Joined(Marginals):
    """Marginals of several families, end to end."""

    parts: Sequence[Marginals]

    def __len__(self) -> int:
        return sum(len(part) for part in self.parts)

    def _spans(self) -> list[tuple[Marginals, int, int]]:
        ends = np.cumsum([len(part) for part in self.parts]).tolist()
        return [(part, end - len(part), end) for part, end in zip(self.parts, ends, strict=True)]

    def _each(self, method: Callable[[Marginals, Floats], Floats], x: Any) -> Floats:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), (len(self),)))
        pieces = [method(part, x[..., start:end]) for part, start, end in self._spans()]
        return np.concatenate(pieces, axis=-1)

    def take(self, indices: ArrayLike) -> "Joined":
        at = np.atleast_1d(np.asarray(indices, dtype=int))
        if (np.diff(at) < 0).any():
            raise ValueError("positions must not decrease")
        shares = [(part, at[(at >= lo) & (at < hi)] - lo) for part, lo, hi in self._spans()]
        parts = [part.take(share) for part, share in shares if len(share)]
        return Joined(parts or [self.parts[0].take(at)])

    def mean(self) -> Floats:
        return np.concatenate([part.mean() for part in self.parts])

    def sd(self) -> Floats:
        return np.concatenate([part.sd() for part in self.parts])

    def logpdf(self, x: Any) -> Floats:
        return self._each(lambda part, values: part.logpdf(values), x)

    def cdf(self, x: Any) -> Floats:
        return self._each(lambda part, values: part.cdf(values), x)

    def sf(self, x: Any) -> Floats:
        return self._each(lambda part, values: part.sf(values), x)

    def quantile(self, probability: Any) -> Floats:
        return self._each(lambda part, values: part.quantile(values), probability)

    def normal_scores(self, x: Floats) -> Floats:
        return self._each(lambda part, values: part.normal_scores(values), x)
