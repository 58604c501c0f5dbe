"""Distributions of a quantity that is derived from others: a multiple, a sum, a ratio, or draws."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats
from bayestwin.marginals.base import Marginal, Marginals
from bayestwin.marginals.scores import Bracket, invert_cdf

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

_CUTS = special.ndtr(np.linspace(-7, 7, 57))  # each side leaves out a probability of 1e-12
_POINTS_AT_ONCE = 256


def _log(density: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(density)


@dataclass(frozen=True, eq=False)
class Multiple(Marginals):
    """Some quantities times a ``factor``, which is not 0."""

    quantities: Marginals
    factor: float

    def __len__(self) -> int:
        return len(self.quantities)

    def take(self, indices: ArrayLike) -> "Multiple":
        return Multiple(self.quantities.take(indices), self.factor)

    def mean(self) -> Floats:
        return self.factor * self.quantities.mean()

    def sd(self) -> Floats:
        return abs(self.factor) * self.quantities.sd()

    def logpdf(self, x: Any) -> Floats:
        return self.quantities.logpdf(x / self.factor) - np.log(abs(self.factor))

    def cdf(self, x: Any) -> Floats:
        return (self.quantities.cdf if self.factor > 0 else self.quantities.sf)(x / self.factor)

    def sf(self, x: Any) -> Floats:
        return (self.quantities.sf if self.factor > 0 else self.quantities.cdf)(x / self.factor)

    def quantile(self, probability: Any) -> Floats:
        below = self._checked(probability)
        return self.factor * self.quantities.quantile(below if self.factor > 0 else 1 - below)


@dataclass(frozen=True, eq=False)
class Empirical(Marginals):
    """The distributions of the columns of some ``draws``, with ``n_moments`` moments that exist."""

    draws: Floats
    n_moments: int = 2

    def __len__(self) -> int:
        return self.draws.shape[1]

    def take(self, indices: ArrayLike) -> "Empirical":
        return Empirical(self.draws[:, self._positions(indices)], self.n_moments)

    def mean(self) -> Floats:
        return np.where(self.n_moments > 0, self.draws.mean(axis=0), np.nan)

    def sd(self) -> Floats:
        return np.where(self.n_moments > 1, self.draws.std(axis=0), np.nan)

    def logpdf(self, x: Any) -> Floats:
        # A box kernel, as wide as is best for a normal density.
        reach = 1.37 * np.ptp(self.quantile([[0.25], [0.75]]), axis=0) * len(self.draws) ** -0.2
        return _log((self.cdf(x + reach) - self.cdf(x - reach)) / (2 * reach))

    @cached_property
    def _tables(self) -> list[tuple[Floats, Floats]]:
        """Each column's sorted values, and the CDF at them."""
        shares = np.linspace(0, 1, len(self.draws))
        return [(np.sort(column), shares) for column in self.draws.T]

    def _looked_up(self, x: Any, *, inverse: bool) -> Floats:
        x = np.asarray(x, dtype=float) + np.zeros(len(self))
        for entry, table in enumerate(self._tables):
            x[..., entry] = np.interp(x[..., entry], *(table[::-1] if inverse else table))
        return x

    def cdf(self, x: Any) -> Floats:
        return self._looked_up(x, inverse=False)

    def quantile(self, probability: Any) -> Floats:
        return self._looked_up(self._checked(probability), inverse=True)


@dataclass(frozen=True, eq=False)
class OfTwo(Marginals):
    """A function of two independent quantities, with the second integrated out.

    The range is cut at quantiles of both, so that each panel is smooth in both, however their
    widths and tails differ. A panel has its exact probability, and ``order`` Gauss-Legendre nodes.
    """

    first: Marginal
    second: Marginal
    order: int = 8

    def __len__(self) -> int:
        return 1

    def take(self, indices: ArrayLike) -> Self:
        return self

    @abstractmethod
    def _value(self, first: Any, second: Any) -> Floats:
        """Return the function's value."""

    @abstractmethod
    def _solve_first(self, x: Floats, second: Floats) -> tuple[Floats, Floats]:
        """Return the first quantity at which the value is ``x``, and its slope in ``x``."""

    @abstractmethod
    def _solve_second(self, x: Floats, first: Floats) -> Floats:
        """Return the second quantity at which the value is ``x``."""

    @abstractmethod
    def _support(self) -> Floats:
        """Return the least and the greatest value."""

    @cached_property
    def _cuts(self) -> tuple[Floats, Floats]:
        return self.first.quantile(_CUTS), self.second.quantile(_CUTS)

    def _nodes(self, x: Floats) -> tuple[Floats, Floats]:
        """Return values of the second quantity and their weights, a row for each row of ``x``."""
        theirs, own = self._cuts
        # A ratio changes its sign at 0, so that is a cut too.
        cuts = np.hstack([np.tile([*own, 0.0], (len(x), 1)), self._solve_second(x, theirs)])
        cuts = np.sort(np.clip(np.nan_to_num(cuts), own[0], own[-1]))
        steps, weights = special.roots_sh_legendre(self.order)
        nodes = cuts[:, :-1, None] + np.diff(cuts)[..., None] * steps
        weights = weights * np.clip(self.second.pdf(nodes), 1e-300, 1e300)
        below = self.second.cdf(cuts)
        below[:, 0], below[:, -1] = 0, 1
        # In a very narrow panel the CDF's difference loses its digits, and the nodes do better.
        totals, shares = weights.sum(axis=-1), np.diff(below)
        narrow = shares < 1e-3 * np.minimum(below, 1 - below)[:, 1:]
        weights = weights * np.where(narrow, np.diff(cuts), shares / totals)[..., None]
        return nodes.reshape(len(x), -1), weights.reshape(len(x), -1)

    def _average(self, x: Any, *, density: bool) -> Floats:
        """Average the conditional density, or else the conditional CDF, at each ``x``."""
        flat = np.asarray(x, dtype=float).reshape(-1, 1)
        averages = np.empty(len(flat))
        for block in blocks(len(flat), budget=_POINTS_AT_ONCE) if len(flat) else ():
            with np.errstate(all="ignore"):
                nodes, weights = self._nodes(flat[block])
                first, slope = self._solve_first(flat[block], nodes)
                if density:
                    given = np.nan_to_num(self.first.pdf(first), posinf=0) * abs(slope)
                else:
                    given = np.nan_to_num(abs((slope < 0) - self.first.cdf(first)))
            averages[block] = (weights * given).sum(axis=1)
        return np.where(np.isnan(x), np.nan, averages.reshape(np.shape(x)))

    def logpdf(self, x: Any) -> Floats:
        return _log(self._average(x, density=True))

    def cdf(self, x: Any) -> Floats:
        return np.clip(self._average(x, density=False), 0, 1)

    @cached_property
    def _landmarks(self) -> Floats:
        """Some values across the bulk of the distribution."""
        first, second = (cuts[[21, 26, 31, 35]] for cuts in self._cuts)
        return self._value(first[:, None], second).ravel()

    def quantile(self, probability: Any) -> Floats:
        return invert_cdf(self, self._checked(probability), OfTwo._bracket)

    def _bracket(self, probability: Floats) -> Bracket:
        centre, (least, greatest) = np.median(self._landmarks), self._support()
        width = np.median(abs(self._landmarks - centre))
        start = centre + width * special.ndtri(probability)
        return least, np.where((least < start) & (start < greatest), start, centre), greatest

    def error(self) -> float:
        """Return how far half as many nodes would move the normal score of a typical value."""
        coarse = replace(self, order=self.order // 2)
        change = abs(self.cdf(self._landmarks) - coarse.cdf(self._landmarks)).max()
        return float(change * np.sqrt(2 * np.pi))


class Sum(OfTwo):
    """The sum of two independent quantities."""

    def _value(self, first: Any, second: Any) -> Floats:
        return np.add(first, second)

    def _solve_first(self, x: Floats, second: Floats) -> tuple[Floats, Floats]:
        return x - second, np.ones(1)

    def _solve_second(self, x: Floats, first: Floats) -> Floats:
        return x - first

    def _support(self) -> Floats:
        return self.first.quantile([0, 1]) + self.second.quantile([0, 1])

    def mean(self) -> Floats:
        return np.array([self.first.mean() + self.second.mean()])

    def sd(self) -> Floats:
        return np.hypot([self.first.sd()], self.second.sd())


class Ratio(OfTwo):
    """The ratio of two independent quantities. It has no mean if the second can be near 0."""

    def _value(self, first: Any, second: Any) -> Floats:
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.divide(first, second))

    def _solve_first(self, x: Floats, second: Floats) -> tuple[Floats, Floats]:
        return x * second, second

    def _solve_second(self, x: Floats, first: Floats) -> Floats:
        return first / x

    def _support(self) -> Floats:
        positive = min(self.first.quantile(0), self.second.quantile(0)) >= 0
        return np.array([0 if positive else -np.inf, np.inf])

    @cached_property
    def _reciprocal(self) -> tuple[float, float]:
        """The mean and the variance of 1 / second, or NaN where the far tail would decide them."""
        if not self.second.quantile(0) >= 0:
            return np.nan, np.nan
        scores = np.arange(-30, 8, 0.125)
        weights = special.softmax(-(scores**2) / 2)
        with np.errstate(all="ignore"):
            # Quantiles that underflow are left out: the least one that remains is the far tail.
            values = 1 / self.second.quantile(special.ndtr(scores))
            weights, values = weights[values < 1e150], values[values < 1e150]

        def total(terms: Floats) -> float:
            return float(terms.sum()) if terms[:1].sum() < 1e-7 * terms.sum() else np.nan

        mean = total(weights * values)
        return mean, total(weights * (values - mean) ** 2)

    def mean(self) -> Floats:
        return np.array([self.first.mean() * self._reciprocal[0]])

    def sd(self) -> Floats:
        mean, variance = self._reciprocal
        own = self.first.sd() ** 2 * (mean**2 + variance)
        return np.sqrt([own + self.first.mean() ** 2 * variance])
