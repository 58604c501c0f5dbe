"""Marginals that are a sum or an integral over standard ones."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.numerics import bisect
from bayestwin._support.typing import Floats
from bayestwin.marginals import Family, InverseGamma, Marginals, StudentT

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

_SCORES = np.linspace(-7.5, 7.5, 51)  # the trapezoid rule converges geometrically on these
_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
_KNOTS = 60
_ANGLES = np.pi / 2 * np.cos(np.linspace(np.pi, 0, 129))


class _Inverted(Marginals):
    """Marginals whose quantiles come from bisecting the CDF."""

    @abstractmethod
    def _bracket(self, probability: Floats) -> tuple[Floats, Floats]:
        """Return values below and above each quantile."""

    def quantile(self, probability: Any) -> Floats:
        probability = np.asarray(probability, dtype=float) + np.zeros(len(self))
        with np.errstate(invalid="ignore"):
            low, high = self._bracket(probability)
            edge = np.where(probability < 0.5, low, high)
            low, high = bisect(lambda middle: self.cdf(middle) < probability, low, high)
            return np.where((probability == 0) | (probability == 1), edge, (low + high) / 2)


@dataclass(frozen=True, eq=False)
class Mixed(_Inverted):
    """A weighted mixture of several vectors of marginals."""

    weights: Floats
    parts: Sequence[Marginals]

    def __len__(self) -> int:
        return len(self.parts[0])

    def _average(self, values: list[Floats]) -> Floats:
        return np.tensordot(self.weights, values, axes=1)

    def take(self, indices: ArrayLike) -> "Mixed":
        return Mixed(self.weights, [part.take(indices) for part in self.parts])

    def mean(self) -> Floats:
        return self._average([part.mean() for part in self.parts])

    def sd(self) -> Floats:
        mean = self.mean()
        squares = [part.sd() ** 2 + (part.mean() - mean) ** 2 for part in self.parts]
        return np.sqrt(self._average(squares))

    def logpdf(self, x: Any) -> Floats:
        terms = np.stack([part.logpdf(x) for part in self.parts], axis=-1)
        return special.logsumexp(terms, b=self.weights, axis=-1)

    def cdf(self, x: Any) -> Floats:
        return np.minimum(self._average([part.cdf(x) for part in self.parts]), 1)

    def sf(self, x: Any) -> Floats:
        return np.minimum(self._average([part.sf(x) for part in self.parts]), 1)

    def _bracket(self, probability: Floats) -> tuple[Floats, Floats]:
        quantiles = [part.quantile(probability) for part in self.parts]
        return np.min(quantiles, axis=0), np.max(quantiles, axis=0)


@dataclass(frozen=True, eq=False)
class Covariance(_Inverted, Family):
    """Entries of inverse-Wishart matrices.

    Entry (i, j) is the variance of i, an inverse-gamma variate, times the slope of j on i, an
    independent Student-t one (which is exactly 1 on the diagonal). The CDF integrates over
    whichever of the two is relatively narrower, so that the integrand is smooth.
    """

    variance_shape: Any
    variance_scale: Any
    slope: Any
    slope_scale: Any

    @cached_property
    def _variance(self) -> InverseGamma:
        return InverseGamma(self.variance_shape, self.variance_scale)

    @cached_property
    def _slope(self) -> StudentT:
        return StudentT(2 * self.variance_shape + 1, self.slope, self.slope_scale)

    @cached_property
    def _rules(self) -> list[tuple[Any, Marginals, Floats]]:
        """For each way of integrating: its entries, the factor left, and the other's nodes."""
        # Over the slope, the integrand jumps at 0, so that way waits until 0 is far in the tail.
        over_slope = 3 * self.slope_scale * np.sqrt(self.variance_shape) < np.abs(self.slope)
        probabilities = special.ndtr(_SCORES)[:, None]
        return [
            (where, left.take(where), integrated.take(where).quantile(probabilities))
            for where, left, integrated in (
                (over_slope, self._variance, self._slope),
                (~over_slope, self._slope, self._variance),
            )
        ]

    def _integrate(self, x: Any, integrand: Any) -> Floats:
        x = np.asarray(x, dtype=float) + np.zeros(len(self))
        total = np.empty_like(x)
        for where, left, nodes in self._rules:
            total[..., where] = _WEIGHTS @ integrand(left, x[..., None, where] / nodes, nodes)
        return total

    def mean(self) -> Floats:
        return self._variance.mean() * self.slope

    def sd(self) -> Floats:
        mean, sd = self._variance.mean(), self._variance.sd()
        return np.hypot(sd * self.slope, np.hypot(mean, sd) * self._slope.sd())

    def logpdf(self, x: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self._integrate(x, lambda f, at, by: np.exp(f.logpdf(at)) / np.abs(by)))

    def cdf(self, x: Any) -> Floats:
        def below(factor: Marginals, at: Floats, by: Floats) -> Floats:
            share = factor.cdf(at)
            return np.where(by > 0, share, 1 - share)

        return np.clip(self._integrate(x, below), 0, 1)

    def quantile(self, probability: Any) -> Floats:
        """Interpolate among many entries: scaled, they differ only by a shape and an angle."""
        probability = self._checked(probability) + np.zeros(len(self))
        shapes, common = np.unique(self.variance_shape), probability[..., :1]
        if len(self) <= 2 * len(_ANGLES) * len(shapes) or (probability != common).any():
            return super().quantile(probability)
        found = np.empty_like(probability)
        for shape in shapes:
            ours = self.variance_shape == shape
            found[..., ours] = self.take(ours).interpolated_quantile(shape, common)
        return found

    def interpolated_quantile(self, shape: float, probability: Floats) -> Floats:
        """Fit a series to the quantiles at half the angles, and trust it if it gives the rest."""
        stretch = np.sqrt(shape)
        unit = Covariance(shape, 1.0, np.sin(_ANGLES), np.cos(_ANGLES) / stretch)
        known = unit.quantile(probability).reshape(-1, len(_ANGLES))
        if np.isfinite(known).all():
            series = [Chebyshev.fit(_ANGLES[::2], row[::2], len(_ANGLES) // 2) for row in known]
            misfit = np.abs([each(_ANGLES) for each in series] - known).max()
            if misfit < 1e-6 * np.abs(known).max() / stretch:
                spread = self.slope_scale * stretch
                values = np.array([each(np.arctan2(self.slope, spread)) for each in series])
                values *= self.variance_scale * np.hypot(self.slope, spread)
                return values.reshape(*probability.shape[:-1], len(self))
        return super().quantile(probability)

    def _bracket(self, probability: Floats) -> tuple[Floats, Floats]:
        # Each factor strays outside these quantiles too rarely to carry the product past its own.
        tail = np.minimum(probability, 1 - probability) / 4
        ends = np.stack([tail, 1 - tail])
        slopes = np.where(self.slope_scale > 0, self._slope.quantile(ends), self.slope)
        corners = self._variance.quantile(ends)[:, None] * slopes
        return np.fmin.reduce(corners, axis=(0, 1)), np.fmax.reduce(corners, axis=(0, 1))

    def normal_scores(self, x: Floats) -> Floats:
        """Interpolate among many draws, since each exact score is an integral."""
        rows = x.reshape(-1, len(self))
        if len(rows) <= 4 * _KNOTS:
            return super().normal_scores(x)
        from scipy.interpolate import Akima1DInterpolator

        reach = special.ndtri(1 - 1 / len(rows))
        ranks = (special.ndtr(np.linspace(-reach, reach, _KNOTS)) * len(rows)).astype(int)
        knots = np.sort(rows, axis=0)[np.unique([0, *ranks, len(rows) - 1])]
        exact, scores = super().normal_scores(knots), np.empty_like(rows)
        for entry in range(len(self)):
            at, first = np.unique(knots[:, entry], return_index=True)
            if len(at) < 3:
                scores[:, entry] = np.interp(rows[:, entry], at, exact[first, entry])
            else:
                scores[:, entry] = Akima1DInterpolator(at, exact[first, entry])(rows[:, entry])
        return scores.reshape(x.shape)
