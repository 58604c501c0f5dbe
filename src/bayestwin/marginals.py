"""Vectors of one-dimensional distributions: the marginals of exact posteriors.

These call `scipy.special` directly, because importing `scipy.stats` takes longer than a whole fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio, ratio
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
        below = self.cdf(x)
        scores = special.ndtri(below)
        if (far := (below > 1 - 1e-8).any(axis=-1)).any():
            upper = -special.ndtri(self.sf(x[far]))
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


@dataclass(frozen=True, eq=False)
class Family(Marginals):
    """Distributions of one family. Its fields are broadcast to a common shape and flattened."""

    def __post_init__(self) -> None:
        names = [field.name for field in fields(self)]
        arrays = np.broadcast_arrays(*(np.asarray(getattr(self, name), float) for name in names))
        for name, array in zip(names, arrays, strict=True):
            object.__setattr__(self, name, array.ravel())

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, indices: ArrayLike) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))


# The methods below are documented on `Marginals`.
# ruff: noqa: D102


@dataclass(frozen=True, eq=False)
class Normal(Family):
    """Normal distributions."""

    location: Any
    scale: Any

    def mean(self) -> Floats:
        return self.location

    def sd(self) -> Floats:
        return self.scale

    def logpdf(self, x: Any) -> Floats:
        return -0.5 * (self.normal_scores(x) ** 2 + np.log(2 * np.pi)) - np.log(self.scale)

    def cdf(self, x: Any) -> Floats:
        return special.ndtr(self.normal_scores(x))

    def sf(self, x: Any) -> Floats:
        return special.ndtr(-self.normal_scores(x))

    def quantile(self, probability: Any) -> Floats:
        return self.location + self.scale * special.ndtri(self._checked(probability))

    def normal_scores(self, x: Floats) -> Floats:
        return (x - self.location) / self.scale


@dataclass(frozen=True, eq=False)
class StudentT(Family):
    """Student-t distributions with ``dof`` degrees of freedom."""

    dof: Any
    location: Any
    scale: Any

    def mean(self) -> Floats:
        return np.where(self.dof > 1, self.location, np.nan)

    def sd(self) -> Floats:
        return self.scale * np.sqrt(ratio(self.dof, self.dof - 2))

    def logpdf(self, x: Any) -> Floats:
        t = (x - self.location) / self.scale
        peak = log_gamma_ratio(self.dof / 2, 0.5) - 0.5 * np.log(np.pi * self.dof)
        return peak - np.log(self.scale) - (self.dof + 1) / 2 * np.log1p(t**2 / self.dof)

    def cdf(self, x: Any) -> Floats:
        return special.stdtr(self.dof, (x - self.location) / self.scale)

    def sf(self, x: Any) -> Floats:
        return special.stdtr(self.dof, (self.location - x) / self.scale)

    def quantile(self, probability: Any) -> Floats:
        probability = self._checked(probability)
        # Far enough into the lower tail, SciPy returns plus infinity.
        standard = np.copysign(special.stdtrit(self.dof, probability), probability - 0.5)
        return self.location + self.scale * standard


@dataclass(frozen=True, eq=False)
class Gamma(Family):
    """Gamma distributions, with density proportional to ``x**(shape - 1) * exp(-rate * x)``."""

    shape: Any
    rate: Any

    def mean(self) -> Floats:
        return self.shape / self.rate

    def sd(self) -> Floats:
        return np.sqrt(self.shape) / self.rate

    def logpdf(self, x: Any) -> Floats:
        unit = self.rate * np.maximum(x, 0)
        inside = special.xlogy(self.shape - 1, unit) - unit - special.gammaln(self.shape)
        return np.where(np.less(x, 0), -np.inf, inside + np.log(self.rate))

    def cdf(self, x: Any) -> Floats:
        return special.gammainc(self.shape, self.rate * np.maximum(x, 0))

    def sf(self, x: Any) -> Floats:
        return special.gammaincc(self.shape, self.rate * np.maximum(x, 0))

    def quantile(self, probability: Any) -> Floats:
        return special.gammaincinv(self.shape, self._checked(probability)) / self.rate


@dataclass(frozen=True, eq=False)
class InverseGamma(Family):
    """Inverse-gamma distributions: those of ``scale`` over a standard gamma variate."""

    shape: Any
    scale: Any

    def _gamma_variate(self, x: Any) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / np.maximum(x, 0)

    def mean(self) -> Floats:
        return ratio(self.scale, self.shape - 1)

    def sd(self) -> Floats:
        return self.mean() * np.sqrt(ratio(1, self.shape - 2))

    def logpdf(self, x: Any) -> Floats:
        unit = self._gamma_variate(x)
        with np.errstate(invalid="ignore"):
            inside = special.xlogy(self.shape + 1, unit) - unit - special.gammaln(self.shape)
        return np.where(np.isinf(unit), -np.inf, inside - np.log(self.scale))

    def cdf(self, x: Any) -> Floats:
        return special.gammaincc(self.shape, self._gamma_variate(x))

    def sf(self, x: Any) -> Floats:
        return special.gammainc(self.shape, self._gamma_variate(x))

    def quantile(self, probability: Any) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / special.gammainccinv(self.shape, self._checked(probability))


@dataclass(frozen=True, eq=False)
class Beta(Family):
    """Beta distributions. With ``b`` zero the value is certainly 1, and the sd is 0."""

    a: Any
    b: Any

    def mean(self) -> Floats:
        return self.a / (self.a + self.b)

    def sd(self) -> Floats:
        total = self.a + self.b
        return np.sqrt(self.a * self.b / (total + 1)) / total

    def logpdf(self, x: Any) -> Floats:
        inside = np.clip(x, 0, 1)
        with np.errstate(invalid="ignore"):
            kernel = special.xlogy(self.a - 1, inside) + special.xlog1py(self.b - 1, -inside)
            return np.where(inside != x, -np.inf, kernel - special.betaln(self.a, self.b))

    def cdf(self, x: Any) -> Floats:
        proper = special.betainc(self.a, self.b, np.clip(x, 0, 1))
        return np.where(self.b > 0, proper, np.greater_equal(x, 1))

    def sf(self, x: Any) -> Floats:
        proper = special.betaincc(self.a, self.b, np.clip(x, 0, 1))
        return np.where(self.b > 0, proper, np.less(x, 1))

    def quantile(self, probability: Any) -> Floats:
        probability = self._checked(probability)
        return np.where(self.b > 0, special.betaincinv(self.a, self.b, probability), 1.0)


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
