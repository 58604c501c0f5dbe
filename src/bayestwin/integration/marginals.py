"""The marginals of an integrated density: tables of its CDFs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.marginals import Marginals
from bayestwin.marginals.scores import invert_scores

# The methods below are documented on `Marginals`.
# ruff: noqa: D102


class _Monotone:
    """SciPy's monotone cubic, in a unit of x in which its coefficients cannot overflow."""

    def __init__(self, x: Floats, y: Floats) -> None:
        from scipy.interpolate import PchipInterpolator

        self._unit = np.ldexp(1.0, np.frexp(np.ptp(x))[1])
        self._cubic = PchipInterpolator(x / self._unit, y)

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return self._cubic(x / self._unit, derivative) / self._unit**derivative


class Curve:
    """One distribution, as a monotone curve from values to normal scores through some knots."""

    def __init__(self, knots: Floats, probabilities: Floats) -> None:
        scores = special.ndtri(np.maximum.accumulate(np.clip(probabilities, 1e-12, 1 - 1e-12)))
        self.knots, first = np.unique(knots, return_index=True)
        apart = np.diff(self.knots, prepend=-np.inf) > 1e-100 * np.ptp(knots)  # or slopes overflow
        self.knots, first = self.knots[apart], first[apart]
        self.constant = len(self.knots) == 1
        self._scores = scores[first]

    @cached_property
    def _curve(self) -> _Monotone | None:
        return None if self.constant else _Monotone(self.knots, self._scores)

    def score(self, x: Floats) -> Floats:
        """Return normal scores. Past the knots the tails are unknown, and scores grow slowly."""
        if self._curve is None:
            return np.where(x < self.knots[0], -np.inf, np.inf)
        inside = np.clip(x, self.knots[0], self.knots[-1])
        beyond = (x - inside) / np.ptp(self.knots)
        return self._curve(inside) + np.arcsinh(np.ptp(self._scores) * beyond)

    def logpdf(self, x: Floats) -> Floats:
        """Return the log density, which is taken as nil past the knots."""
        if self._curve is None:
            return np.where(x == self.knots[0], np.inf, -np.inf)
        inside = np.clip(x, self.knots[0], self.knots[-1])
        with np.errstate(divide="ignore"):
            slope = np.log(np.where(inside == x, np.maximum(self._curve(inside, 1), 0), 0))
        return slope - (self._curve(inside) ** 2 + np.log(2 * np.pi)) / 2

    def quantile(self, probability: Floats) -> Floats:
        """Return quantiles, which stay within the knots."""
        wanted = special.ndtri(probability)
        if self._curve is None:
            return np.full_like(wanted, self.knots[0])
        piece = np.clip(np.searchsorted(self._scores, wanted) - 1, 0, len(self.knots) - 2)
        inside, curve = np.clip(wanted, *self._scores[[0, -1]]).reshape(-1, 1), self._curve
        low, high = (self.knots[piece + side].reshape(-1, 1) for side in (0, 1))
        bracket = low, np.interp(inside, self._scores, self.knots), high
        with np.errstate(all="ignore"):
            found = invert_scores(lambda x: (curve(x), curve(x, 1)), inside, bracket)
            polished = found + (inside - curve(found)) / curve(found, 1)
        return np.where((low <= polished) & (polished <= high), polished, found).reshape(
            wanted.shape
        )


@dataclass(frozen=True, eq=False)
class Interpolated(Marginals):
    """Distributions whose CDFs are known at some knots, and whose moments are known apart."""

    curves: Sequence[Curve]
    moments: tuple[Floats, Floats]

    def __len__(self) -> int:
        return len(self.curves)

    def _each(self, method: Callable[[Curve, Floats], Floats], x: Any) -> Floats:
        x = np.asarray(x, dtype=float) + np.zeros(len(self))
        for entry, curve in enumerate(self.curves):
            x[..., entry] = method(curve, x[..., entry])
        return x

    def take(self, indices: ArrayLike) -> "Interpolated":
        at = self._positions(indices)
        mean, sd = self.moments
        return Interpolated([self.curves[entry] for entry in at], (mean[at], sd[at]))

    def joined(self, other: "Interpolated", order: Integers) -> "Interpolated":
        """Return these distributions and then the other's, rearranged."""
        curves, (mean, sd) = [*self.curves, *other.curves], np.hstack([self.moments, other.moments])
        return Interpolated([curves[entry] for entry in order], (mean[order], sd[order]))

    def mean(self) -> Floats:
        return self.moments[0].copy()

    def sd(self) -> Floats:
        return self.moments[1].copy()

    def logpdf(self, x: Any) -> Floats:
        return self._each(Curve.logpdf, x)

    def cdf(self, x: Any) -> Floats:
        return special.ndtr(self._each(Curve.score, x))

    def sf(self, x: Any) -> Floats:
        return special.ndtr(-self._each(Curve.score, x))

    def quantile(self, probability: Any) -> Floats:
        return self._each(Curve.quantile, self._checked(probability))

    def normal_scores(self, x: Floats) -> Floats:
        return self._each(Curve.score, x)
