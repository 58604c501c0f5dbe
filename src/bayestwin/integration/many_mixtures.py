"""Many quantities that are normal given each node of a rule, at a cost that suits their number.

Over the nodes, the quantities' moments and CDFs span few functions. So a few nodes, with other
weights, integrate them all (Hernández, Caicedo and Ferrer, "Dimensional hyper-reduction of
nonlinear finite element models via empirical cubature", 2017).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.marginals import Mixture
from bayestwin.integration.rule import Rule, weighted_moments
from bayestwin.marginals import Marginals, Normal

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

LEAST_ERROR = 1e-5
_HELD = 2**20  # components in memory at once
_SCORES = np.array([-3.3, -2, -0.7, 0.7, 2, 3.3])

type Nodes = tuple[Integers, Floats]
"""Some nodes' positions, and their weights."""

type GivenNodes = Callable[[Integers, Floats], tuple[Floats, Floats]]
"""Maps the positions of k quantities, and m points, to their means and variances (m, k)."""


def in_parts(entries: Integers, n_nodes: int) -> list[Integers]:
    """Cut entries into parts whose moments at so many nodes fit in memory."""
    return [entries[at] for at in blocks(len(entries), budget=max(_HELD // n_nodes, 64))]


def _figures(means: Floats, variances: Floats, mean: Floats, sd: Floats) -> Floats:
    """Return, for each node, what averages to the moments and the quantiles in units of sds."""
    gaps, spreads = (means - mean) / sd, np.sqrt(variances) / sd
    figures = np.empty((len(means), 2 + len(_SCORES), len(mean)))
    figures[:, 0], figures[:, 1] = gaps, (gaps**2 + spreads**2) / 2
    for at, score in enumerate(_SCORES, 2):
        slope = np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
        figures[:, at] = special.ndtr((score - gaps) / spreads) / slope
    return figures


def _normals(weights: Floats, means: Floats, variances: Floats) -> Mixture:
    moments = weighted_moments(weights, means, variances)[:2]
    return Mixture(weights, Normal, (means, np.sqrt(variances)), moments)


class _Reduced(NamedTuple):
    """The few nodes, the means and sds on them, and the mixtures if they are small."""

    nodes: Nodes
    moments: Floats
    whole: Mixture | None


@dataclass(frozen=True, eq=False)
class ManyMixtures(Marginals):
    """Mixtures of normals, built a part at a time and, within 3.3 sds, on a few of the nodes.

    A rule over one scalar has few nodes already, and keeps them all.
    """

    rule: Rule
    conditional: GivenNodes
    entries: Integers

    def __len__(self) -> int:
        return len(self.entries)

    def take(self, indices: ArrayLike) -> Marginals:
        taken = replace(self, entries=self.entries[self._positions(indices)])
        # For so few, all the nodes cost less than the search for some.
        few = len(taken) <= np.clip(_HELD / len(self.rule.weights), 24, 150)
        return self._mixture(taken.entries) if few else taken

    def _mixture(self, entries: Integers, nodes: Nodes | None = None) -> Mixture:
        if nodes is None:
            return self.rule.mixture(*self.conditional(entries, self.rule.points))
        return _normals(nodes[1], *self.conditional(entries, self.rule.points[nodes[0]]))

    def _two_sets(self, figures: Floats, tolerance: float) -> tuple[Nodes, Nodes]:
        """Return two separate sets of nodes, each averaging the figures as the rule does."""
        root = np.sqrt(self.rule.weights)
        known = root[:, None] * (figures - self.rule.weights @ figures)
        squares, axes = np.linalg.eigh(known.T @ known)
        kept = squares > max((tolerance / 20) ** 2, 1e-14 * squares[-1])
        basis = np.column_stack([root, known @ (axes[:, kept] / squares[kept] ** 0.5)])

        def among(pool: Integers) -> Nodes:
            wanted = np.eye(basis.shape[1])[0]
            weights = root[pool] * optimize.nnls(basis[pool].T, wanted, maxiter=10**5)[0]
            return pool[weights > 0], weights[weights > 0] / weights.sum()

        first, second = np.array_split(np.random.default_rng(0).permutation(len(root)), 2)
        return among(first), among(second)

    def _compared(self, entries: Integers, first: Nodes, second: Nodes) -> tuple[Mixture, Floats]:
        """Return the mixtures on the first nodes, and how far the second disagree, in sds."""
        given = self.conditional(entries, self.rule.points[np.append(first[0], second[0])])
        mixture = _normals(first[1], *(each[: len(first[0])] for each in given))
        gaps = np.tensordot(np.append(first[1], -second[1]), _figures(*given, *mixture.moments), 1)
        return mixture, abs(gaps).max(axis=0)

    @cached_property
    def _reduced(self) -> _Reduced | None:
        """Fit two sets of nodes to some quantities, and require that they agree on all."""
        rule, figures = self.rule, np.zeros((len(self.rule.weights), 0))
        if rule.points.shape[1] == 1:
            return None
        tolerance, probes = max(rule.error / 10, LEAST_ERROR), self.entries[:: len(self) // 12]
        for _ in range(4):
            given = self.conditional(probes, rule.points)
            more = _figures(*given, *rule.moments(*given)).reshape(len(figures), -1)
            if not np.isfinite(figures := np.hstack([figures, more])).all():
                break
            sets, gaps, moments = self._two_sets(figures, tolerance), [], []
            for part in in_parts(self.entries, 8 * sum(len(each[0]) for each in sets)):
                mixture, gap = self._compared(part, *sets)
                gaps.append(gap)
                moments.append(mixture.moments)
            if np.hstack(gaps).max() <= tolerance:
                return _Reduced(sets[0], np.hstack(moments), mixture if len(gaps) == 1 else None)
            probes = self.entries[np.argsort(np.hstack(gaps))[-6:]]
        return None

    @cached_property
    def _moments(self) -> Floats:
        if self._reduced:
            return self._reduced.moments
        parts = in_parts(self.entries, len(self.rule.weights))
        return np.hstack([self._mixture(part).moments for part in parts])

    def _on(self, nodes: Nodes | None, method: str, x: Floats, at: Integers) -> Floats:
        parts = in_parts(at, len(nodes[0] if nodes else self.rule.weights))
        each = (getattr(self._mixture(self.entries[i], nodes), method)(x[..., i]) for i in parts)
        return np.concatenate(list(each), axis=-1)

    def _apply(self, method: str, x: Any) -> Floats:
        x, every = np.asarray(x, dtype=float) + np.zeros(len(self)), np.arange(len(self))
        if self._reduced is None:
            return self._on(None, method, x, every)
        nodes, _, whole = self._reduced
        result = getattr(whole, method)(x) if whole else self._on(nodes, method, x, every)
        scores = abs((result if method == "quantile" else x) - self.mean()) / self.sd()
        far = (np.isfinite(scores) & (scores > _SCORES.max())).reshape(-1, len(self))
        if len(at := np.flatnonzero(far.any(axis=0))):
            result[..., at] = self._on(None, method, x, at)
        return result

    def mean(self) -> Floats:
        return self._moments[0].copy()

    def sd(self) -> Floats:
        return self._moments[1].copy()

    def logpdf(self, x: Any) -> Floats:
        return self._apply("logpdf", x)

    def cdf(self, x: Any) -> Floats:
        return self._apply("cdf", x)

    def sf(self, x: Any) -> Floats:
        return self._apply("sf", x)

    def quantile(self, probability: Any) -> Floats:
        return self._apply("quantile", self._checked(probability))

    def normal_scores(self, x: Floats) -> Floats:
        return self._apply("normal_scores", x)


def many_mixtures(rule: Rule, conditional: GivenNodes, count: int) -> Marginals:
    """Return the distributions of any number of quantities that are normal given each node."""
    entries = np.arange(count)
    return ManyMixtures(rule, conditional, entries).take(entries)
