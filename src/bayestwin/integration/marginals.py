"""The marginals of an integrated density: mixtures over its nodes, and tables of its CDFs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.numerics import bisect
from bayestwin._support.typing import Floats
from bayestwin.marginals import Family, Marginals

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

_KNOTS = 64
_CLOSE = 3e-5  # in sds: one of Newton's steps leaves about its square
_STRAIGHT = 1e-3  # where the score and its slope are this near a normal's, about the cube


def _monotone(x: Floats, y: Floats) -> Any:
    from scipy.interpolate import PchipInterpolator

    return PchipInterpolator(x, y)


@dataclass(frozen=True, eq=False)
class Mixture(Marginals):
    """Mixtures of one family over m nodes.

    Attributes
    ----------
    weights
        Of shape (m,), summing to 1.
    family, fields
        A class such as ``StudentT``, and its arguments, each of shape (m, k).
    moments
        The k means and sds.
    """

    weights: Floats
    family: type[Family]
    fields: Sequence[Floats]
    moments: tuple[Floats, Floats]

    def __len__(self) -> int:
        return len(self.moments[0])

    @cached_property
    def _components(self) -> Family:
        return self.family(*self.fields)

    def _average(self, method: Callable[[Floats], Floats], x: Any) -> Floats:
        x = np.asarray(x, dtype=float) + np.zeros(len(self))
        if not x.size:
            return x
        nodes, rows = len(self.weights), x.reshape(-1, len(self))
        total = np.empty_like(rows)
        for at in blocks(len(rows), nodes * len(self)):
            values = method(np.tile(rows[at], nodes))
            total[at] = self.weights @ values.reshape(-1, nodes, len(self))
        return total.reshape(x.shape)

    def take(self, indices: ArrayLike) -> "Mixture":
        at = self._positions(indices)
        fields = [field[:, at] for field in np.broadcast_arrays(*self.fields)]
        mean, sd = self.moments
        return Mixture(self.weights, self.family, fields, (mean[at], sd[at]))

    def mean(self) -> Floats:
        return self.moments[0].copy()

    def sd(self) -> Floats:
        return self.moments[1].copy()

    def logpdf(self, x: Any) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return np.log(self._average(lambda at: np.exp(self._components.logpdf(at)), x))

    def cdf(self, x: Any) -> Floats:
        return np.minimum(self._average(self._components.cdf, x), 1)

    def sf(self, x: Any) -> Floats:
        return np.minimum(self._average(self._components.sf, x), 1)

    def quantile(self, probability: Any) -> Floats:
        """Take a few of Newton's steps from the normal's quantile, and search where those fail."""
        probability = self._checked(probability) + np.zeros(len(self))
        with np.errstate(all="ignore"):
            wanted = special.ndtri(probability)
            x = self.mean() + self.sd() * wanted
            for _ in range(3):
                score = super().normal_scores(x[None])[0]
                x += (step := (wanted - score) / (slope := self._slope(x, score)))
                close = np.where(abs(slope * self.sd() - 1) < _STRAIGHT, _STRAIGHT, _CLOSE)
                rough = ~(np.maximum(abs(wanted - score), abs(step) / self.sd()) < close)
                if rough.sum() <= rough.size // 100:
                    break
        for row in np.ndindex(x.shape[:-1]):
            if (at := rough[row]).any():
                x[row][at] = self.take(at).bracketed_quantile(probability[row][at])
        return x

    def _slope(self, x: Floats, score: Floats) -> Floats:
        """Return the derivative of the normal score."""
        return np.exp(self.logpdf(x) + score**2 / 2) * np.sqrt(2 * np.pi)

    def bracketed_quantile(self, probability: Floats) -> Floats:
        """Use Newton's method on the normal score, within the components' own quantiles."""
        nodes = len(self.weights)
        each = self._components.quantile(np.tile(probability, nodes)).reshape(nodes, -1)
        low, high, x = each.min(axis=0), each.max(axis=0), each[self.weights.argmax()]
        wanted = special.ndtri(probability)
        with np.errstate(all="ignore"):
            for _ in range(100):
                score = super().normal_scores(x[None])[0]
                if (settled := ~(abs(score - wanted) > 1e-9) | np.isinf(wanted)).all():
                    break
                low, high = np.where(score < wanted, x, low), np.where(score < wanted, high, x)
                newton = x + (wanted - score) / self._slope(x, score)
                new = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
                if (settled | (new == x)).all():
                    break
                x = np.where(settled, x, new)
        return x

    def normal_scores(self, x: Floats) -> Floats:
        """Interpolate among many draws, since each exact score is a sum over all the nodes."""
        rows = x.reshape(-1, len(self) or 1)
        if len(rows) <= 4 * _KNOTS or not np.isfinite(rows).all():
            return super().normal_scores(x)
        ranks = special.ndtr(np.linspace(-1, 1, _KNOTS) * special.ndtri(1 - 1 / len(rows)))
        knots = np.sort(rows, axis=0)[np.unique([0, *(ranks * len(rows)).astype(int)[:-1], -1])]
        exact, scores = super().normal_scores(knots), np.empty_like(rows)
        for entry, values in enumerate(rows.T):
            at, first = np.unique(knots[:, entry], return_index=True)
            known = exact[first, entry]
            scores[:, entry] = _monotone(at, known)(values) if len(at) > 1 else known
        return scores.reshape(x.shape)


class Curve:
    """One distribution, as a monotone curve from values to normal scores through some knots."""

    def __init__(self, knots: Floats, probabilities: Floats) -> None:
        scores = special.ndtri(np.maximum.accumulate(np.clip(probabilities, 1e-12, 1 - 1e-12)))
        self.knots, first = np.unique(knots, return_index=True)
        self.constant = len(self.knots) == 1
        self._scores = scores[first]
        self._curve = None if self.constant else _monotone(self.knots, self._scores)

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
        (a, b, c, d), start = self._curve.c[:, piece], self.knots[piece]
        width = self.knots[piece + 1] - start

        def short(t: Floats) -> Floats:
            return wanted - d - ((a * t + b) * t + c) * t

        # So narrow a bracket is all but straight.
        low, high = bisect(lambda t: short(t) > 0, 0 * width, width, steps=16)
        with np.errstate(all="ignore"):
            rise = np.maximum(short(low) - short(high), 1e-300)
            return start + low + (high - low) * np.clip(short(low) / rise, 0, 1)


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
