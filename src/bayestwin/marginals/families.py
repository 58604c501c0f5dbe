"""The standard families.

These call `scipy.special` directly, because importing `scipy.stats` takes longer than a whole fit.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio, ratio
from bayestwin._support.typing import Floats
from bayestwin.marginals.base import Marginals

# The methods below are documented on `Marginals`.
# ruff: noqa: D102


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
        constant = log_gamma_ratio(self.dof / 2, 0.5) - 0.5 * np.log(np.pi * self.dof)
        return constant - np.log(self.scale) - (self.dof + 1) / 2 * np.log1p(t**2 / self.dof)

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
class ConfidenceLimits:
    """Exact classical limits from a count: quantiles of ``lower`` and of ``upper``.

    Both tails include the count itself, so an upper limit has one count more than a lower one.
    """

    lower: Family
    upper: Family

    def quantile(self, probability: Any) -> Floats:
        # After a count of 0 the lower distribution has shape 0: its limit is 0, and SciPy's NaN.
        lower = np.nan_to_num(self.lower.quantile(probability))
        return np.where(np.greater(probability, 0.5), self.upper.quantile(probability), lower)
