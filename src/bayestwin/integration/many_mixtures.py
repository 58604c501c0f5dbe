"""Many quantities that are normal given each node of a rule, at a cost that suits their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.few_nodes import HELD, Sets, in_parts, tolerance, two_sets
from bayestwin.integration.marginals import Mixture
from bayestwin.integration.rule import Rule, weighted_moments
from bayestwin.marginals import Marginals, Normal

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

_MOST_TRIES = 4
_SCORES = np.array([-3.3, -2, -0.7, 0.7, 2, 3.3])

type Pair = tuple[Integers, Mixture, Mixture]
type Question = Callable[[Marginals, Floats], Floats]

type GivenNodes = Callable[[Integers, Floats], tuple[Floats, Floats]]
"""Maps the positions of k quantities, and m points, to their means and variances (m, k)."""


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


def _gaps(first: Mixture, second: Mixture, values: Floats, scores: Floats) -> Floats:
    """Return how far two sets of mixtures differ, in sds, given the first's scores at values."""
    moments = np.subtract(first.moments, second.moments) / first.moments[1]
    scores = np.where(np.isfinite(values), scores - second.normal_scores(values), 0)
    gaps: Floats = np.vstack([moments, scores.reshape(-1, len(first))])
    return abs(gaps).max(axis=0)


@dataclass(frozen=True, eq=False)
class ManyMixtures(Marginals):
    """Mixtures of normals, built a part at a time and, short of the far tails, on a few nodes.

    The nodes are fitted to a dozen of the quantities, and to any that were ``probed`` before.
    Answers that are not confirmed are sought again in the same way. A rule over one scalar has few
    nodes already, and keeps them all.
    """

    rule: Rule
    conditional: GivenNodes
    entries: Integers
    probed: tuple[Integers, ...] = ()

    def __len__(self) -> int:
        return len(self.entries)

    def take(self, indices: ArrayLike) -> Marginals:
        taken = replace(self, entries=self.entries[self._positions(indices)])
        # For so few, all the nodes cost less than the search for some.
        few = len(taken) <= np.clip(HELD / len(self.rule.weights), 24, 150)
        return self._on_all_nodes(taken.entries) if few else taken

    def _on_all_nodes(self, entries: Integers) -> Mixture:
        return self.rule.mixture(*self.conditional(entries, self.rule.points))

    @property
    def _probes(self) -> tuple[Integers, ...]:
        return *self.probed, self.entries[:: len(self) // 12]

    @cached_property
    def _sets(self) -> Sets | None:
        rule = self.rule
        if rule.points.shape[1] == 1 or len(self.probed) == _MOST_TRIES:
            return None
        given = self.conditional(np.concatenate(self._probes), rule.points)
        return two_sets(rule, _figures(*given, *rule.moments(*given)).reshape(len(given[0]), -1))

    def _pairs(self, sets: Sets) -> Iterator[Pair]:
        (first, weights), (second, others) = sets
        points = self.rule.points[np.append(first, second)]
        for at in in_parts(np.arange(len(self)), 2 * len(points)):
            means, variances = self.conditional(self.entries[at], points)
            one, other = slice(len(first)), slice(len(first), None)
            yield (
                at,
                _normals(weights, means[one], variances[one]),
                _normals(others, means[other], variances[other]),
            )

    @cached_property
    def _held(self) -> list[Pair] | None:
        """The mixtures on both sets, if they are small enough to keep."""
        if self._sets and len(self) * sum(len(nodes) for nodes, _ in self._sets) <= HELD:
            return list(self._pairs(self._sets))
        return None

    def _in_full(self, ask: Question, x: Floats, at: Integers) -> Floats:
        parts = in_parts(at, len(self.rule.weights))
        answers = [ask(self._on_all_nodes(self.entries[i]), x[..., i]) for i in parts]
        return np.concatenate(answers, axis=-1)

    def _answer(self, ask: Question, x: Any, *, inverse: bool = False) -> Floats:
        """Answer a question at values ``x`` or, if it is ``inverse``, at those probabilities."""
        x = np.asarray(x, dtype=float) + np.zeros(len(self))
        if self._sets is None:
            return self._in_full(ask, x, np.arange(len(self)))
        answers, far, gaps = [], np.empty(len(self), dtype=bool), np.empty(len(self))
        for at, first, second in self._held or self._pairs(self._sets):
            answers.append(ask(first, own := x[..., at]))
            values = answers[-1] if inverse else own
            scores = special.ndtri(own) if inverse else first.normal_scores(own)
            outside = np.isfinite(values) & (abs(scores) > _SCORES.max())
            far[at] = outside.reshape(-1, len(at)).any(axis=0)
            gaps[at] = _gaps(first, second, values, scores)
        result = np.concatenate(answers, axis=-1)
        if far.any():
            result[..., far] = self._in_full(ask, x, np.flatnonzero(far))
        if (doubtful := ~far & ~(gaps <= tolerance(self.rule))).any():
            rest = replace(self, probed=self._probes).take(doubtful)
            result[..., doubtful] = ask(rest, x[..., doubtful])
        return result

    @cached_property
    def _moments(self) -> Floats:
        return self._answer(lambda each, _: np.array([each.mean(), each.sd()]), np.empty((0, 1)))

    def mean(self) -> Floats:
        return self._moments[0].copy()

    def sd(self) -> Floats:
        return self._moments[1].copy()

    def logpdf(self, x: Any) -> Floats:
        return self._answer(lambda each, at: each.logpdf(at), x)

    def cdf(self, x: Any) -> Floats:
        return self._answer(lambda each, at: each.cdf(at), x)

    def sf(self, x: Any) -> Floats:
        return self._answer(lambda each, at: each.sf(at), x)

    def quantile(self, probability: Any) -> Floats:
        probability = self._checked(probability)
        return self._answer(lambda each, at: each.quantile(at), probability, inverse=True)

    def normal_scores(self, x: Floats) -> Floats:
        return self._answer(lambda each, at: each.normal_scores(at), x)


def many_mixtures(rule: Rule, conditional: GivenNodes, count: int) -> Marginals:
    """Return the distributions of any number of quantities that are normal given each node."""
    entries = np.arange(count)
    return ManyMixtures(rule, conditional, entries).take(entries)
