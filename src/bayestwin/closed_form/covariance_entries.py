"""The marginals of an inverse-Wishart matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.marginals import Family, InverseGamma, Marginals, StudentT
from bayestwin.marginals.scores import Bracket, interpolated_scores, invert_cdf

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

_SCORES = np.linspace(-7.5, 7.5, 51)  # the trapezoid rule converges geometrically on these
_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
_ANGLES = np.pi / 2 * np.cos(np.linspace(np.pi, 0, 129))


@dataclass(frozen=True, eq=False)
class Covariance(Family):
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
    def _quadratures(self) -> list[tuple[Any, Marginals, Floats]]:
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
        for where, left, nodes in self._quadratures:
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
            return invert_cdf(self, probability, Covariance._bracket)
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
        return invert_cdf(self, probability, Covariance._bracket)

    def _bracket(self, probability: Floats) -> Bracket:
        # Each factor strays outside these quantiles too rarely to carry the product past its own.
        tail = np.minimum(probability, 1 - probability) / 4
        ends = np.stack([tail, 1 - tail])
        slopes = np.where(self.slope_scale > 0, self._slope.quantile(ends), self.slope)
        corners = self._variance.quantile(ends)[:, None] * slopes
        low, high = np.fmin.reduce(corners, axis=(0, 1)), np.fmax.reduce(corners, axis=(0, 1))
        return low, self._variance.quantile(0.5) * self.slope, high

    def normal_scores(self, x: Floats) -> Floats:
        return interpolated_scores(self, x)
