"""Mixtures of a standard family: over a prior's components, an integral's nodes, or draws."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats
from bayestwin.marginals.base import Marginals, exact_scores
from bayestwin.marginals.families import Family
from bayestwin.marginals.scores import Bracket, interpolated_scores, invert_cdf

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

_FEW_COMPONENTS = 16  # their exact scores cost little more than interpolated ones


@dataclass(frozen=True, eq=False)
class Mixture(Marginals):
    """k mixtures, each of m components of one family, with the same weights.

    Attributes
    ----------
    weights
        Of shape (m,), summing to 1.
    family, fields
        A class such as ``StudentT``, and its arguments, which broadcast to shape (m, k).
    moments
        The k means and sds. They are given, since an integral's nodes can have moments that the
        integral lacks. `of` works them out.
    """

    weights: Floats
    family: type[Family]
    fields: Sequence[Floats]
    moments: tuple[Floats, Floats]

    @classmethod
    def of(cls, weights: Floats, family: type[Family], fields: Sequence[Any]) -> Self:
        """Return the mixtures, with the moments that follow from their components'."""
        fields = np.broadcast_arrays(weights[:, None], *fields)[1:]
        components, shape = family(*fields), fields[0].shape
        means, sds = components.mean().reshape(shape), components.sd().reshape(shape)
        mean = weights @ means
        return cls(
            weights, family, fields, (mean, np.sqrt(weights @ (sds**2 + (means - mean) ** 2)))
        )

    @classmethod
    def of_parts(cls, weights: Floats, parts: Sequence[Family]) -> Self:
        """Return the mixtures of m vectors of one family."""
        return cls.of(
            weights, type(parts[0]), [*np.stack([astuple(part) for part in parts], axis=1)]
        )

    def __len__(self) -> int:
        return len(self.moments[0])

    @cached_property
    def _components(self) -> Family:
        return self.family(*self.fields)

    def _combined(
        self, method: Callable[[Floats], Floats], x: Any, combine: Callable[[Floats], Floats]
    ) -> Floats:
        """Return ``combine`` of the components' ``method`` at x, which it gets as (rows, m, k)."""
        x = np.asarray(x, dtype=float) + np.zeros(len(self))
        if not x.size:
            return x
        m, k = len(self.weights), len(self)

        def of_block(rows: Floats) -> Floats:
            return combine(method(np.tile(rows, m)).reshape(-1, m, k))

        return blockwise(of_block, m * k, x.reshape(-1, k)).reshape(*x.shape[:-1], -1)

    def _average(self, probabilities: Floats) -> Floats:
        return np.minimum(self.weights @ probabilities, 1)

    def _log_average(self, logs: Floats) -> Floats:
        """Return what ``scipy.special.logsumexp`` would, in a fifth of its time."""
        with np.errstate(divide="ignore", over="ignore"):
            logs += np.log(self.weights)[:, None]
            top = np.nan_to_num(logs.max(axis=1, keepdims=True), posinf=0, neginf=0)
            return np.log(np.exp(logs - top).sum(axis=1)) + top[:, 0]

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
        with np.errstate(over="ignore"):
            return self._combined(self._components.logpdf, x, self._log_average)

    def cdf(self, x: Any) -> Floats:
        return self._combined(self._components.cdf, x, self._average)

    def sf(self, x: Any) -> Floats:
        return self._combined(self._components.sf, x, self._average)

    def quantile(self, probability: Any) -> Floats:
        return invert_cdf(self, self._checked(probability), Mixture._bracket)

    def _bracket(self, probability: Floats) -> Bracket:
        """Return the least of the components' quantiles, the heaviest one's, and the greatest."""

        def ends(each: Floats) -> Floats:
            return np.hstack([each.min(axis=1), each[:, self.weights.argmax()], each.max(axis=1)])

        low, start, high = np.hsplit(
            self._combined(self._components.quantile, probability, ends), 3
        )
        return low, start, high

    def normal_scores(self, x: Floats) -> Floats:
        few = len(self.weights) <= _FEW_COMPONENTS
        return exact_scores(self, x) if few else interpolated_scores(self, x)
