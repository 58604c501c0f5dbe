"""Many quantities that are normal given each node, at a cost that suits their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.integration.few_nodes import (
    HELD,
    Sets,
    in_parts,
    resampled_sets,
    tolerance,
    two_sets,
    usable_points,
)
from bayestwin.integration.lattice import Lattice
from bayestwin.integration.nodes import Nodes, weighted_moments
from bayestwin.marginals import Marginals, Mixture, Normal

# The methods below are documented on `Marginals`.
# ruff: noqa: D102

_MOST_TRIES = 4
_FIRST_RESAMPLE = 10  # nodes in a set, for each axis
_TAIL_RESAMPLE = 1024  # the same in all, for the far tails of a large importance sample
_SCORES = np.array([-3.3, -2, -0.7, 0.7, 2, 3.3])

type Part = tuple[Integers, Mixture, list[Mixture]]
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


def _densities(means: Floats, variances: Floats, mean: Floats, sd: Floats) -> Floats:
    """Return, for each node, what averages to the densities over those of a normal."""
    gaps, spreads = (means - mean) / sd, np.sqrt(variances) / sd
    scores = np.linspace(_SCORES[0], _SCORES[-1], 13)[:, None]
    logs = (scores**2 - ((scores - gaps[:, None]) / spreads[:, None]) ** 2) / 2
    return np.exp(logs) / spreads[:, None]


def _normals(weights: Floats, means: Floats, variances: Floats) -> Mixture:
    moments = weighted_moments(weights, means, variances)[:2]
    return Mixture(weights, Normal, (means, np.sqrt(variances)), moments)


def _gaps(first: Mixture, second: Mixture, values: Floats, scores: Floats, slack: Any) -> Floats:
    """Return how far two sets of mixtures differ, in sds, given the first's scores at values.

    The gap at each value is divided by its ``slack``.
    """
    moments = np.subtract(first.moments, second.moments) / first.moments[1]
    scores = np.where(np.isfinite(values), (scores - second.normal_scores(values)) / slack, 0)
    gaps: Floats = np.vstack([moments, scores.reshape(-1, len(first))])
    return abs(gaps).max(axis=0)


@dataclass(frozen=True, eq=False)
class ManyMixtures(Marginals):
    """Mixtures of normals, built a part at a time and, short of the far tails, on a few nodes.

    A lattice's few are fitted to a dozen of the quantities, and to any that were ``probed`` before.
    One of a single axis has few nodes already, and keeps them all. An importance sample's few are
    drawn from it. Answers that are not confirmed are sought again, with more probes or draws.
    Nodes that suit a CDF may not suit its slope, so those ``for_densities`` are fitted to both.
    """

    nodes: Nodes
    conditional: GivenNodes
    entries: Integers
    probed: tuple[Integers, ...] = ()
    for_densities: bool = False

    def __len__(self) -> int:
        return len(self.entries)

    def take(self, indices: ArrayLike) -> Marginals:
        taken = replace(self, entries=self.entries[self._positions(indices)])
        # For so few, all the nodes cost less than the search for some.
        few = np.clip(HELD / len(self.nodes.weights), 24, 150)
        if len(taken) <= (few if isinstance(self.nodes, Lattice) else 0):
            return self._on_all_nodes(taken.entries)
        return self if np.array_equal(taken.entries, self.entries) else taken

    def _on_all_nodes(self, entries: Integers) -> Mixture:
        return self.nodes.mixture(*self.conditional(entries, usable_points(self.nodes)))

    @property
    def _probes(self) -> tuple[Integers, ...]:
        return *self.probed, self.entries[:: max(len(self) // 12, 1)]

    @cached_property
    def _sets(self) -> Sets | None:
        nodes = self.nodes
        if not isinstance(nodes, Lattice):
            size = _FIRST_RESAMPLE * nodes.points.shape[1] * 4 ** len(self.probed)
            return resampled_sets(nodes, size) if 16 * size < len(nodes.weights) else None
        if nodes.points.shape[1] == 1 or len(self.probed) == _MOST_TRIES:
            return None
        given = self.conditional(np.concatenate(self._probes), usable_points(nodes))
        moments = nodes.moments(*given)
        figures = _figures(*given, *moments)
        if self.for_densities:
            figures = np.hstack([figures, _densities(*given, *moments)])
        return two_sets(nodes, figures.reshape(len(figures), -1))

    def _parts(self, sets: Sets) -> Iterator[Part]:
        """Yield some quantities' positions, and their mixtures on the first set and the rest."""
        used = np.unique(np.concatenate([own for own, _ in sets]))
        places = [(used.searchsorted(own), weights) for own, weights in sets]
        for at in in_parts(np.arange(len(self)), 2 * sum(len(own) for own, _ in sets)):
            means, variances = self.conditional(self.entries[at], self.nodes.points[used])
            first, *others = (_normals(each, means[own], variances[own]) for own, each in places)
            yield at, first, others

    def _confirmed(self, gaps: Floats) -> Mask:
        """Say which answers stand, given how far each other set's lie from them."""
        if isinstance(self.nodes, Lattice):
            return gaps[0] <= tolerance(self.nodes)
        return 3 * np.sqrt(np.mean(gaps**2, axis=0) / (len(gaps) - 1)) <= 0.8 * self.nodes.error

    @cached_property
    def _held(self) -> list[Part] | None:
        """The mixtures on all the sets, if they are small enough to keep."""
        if self._sets and len(self) * sum(len(at) for at, _ in self._sets) <= HELD:
            return list(self._parts(self._sets))
        return None

    def _in_full(self, ask: Question, x: Floats, at: Integers) -> Floats:
        parts = in_parts(at, len(self.nodes.weights))
        answers = [ask(self._on_all_nodes(self.entries[i]), x[..., i]) for i in parts]
        return np.concatenate(answers, axis=-1)

    def _answer(self, ask: Question, x: Any, *, inverse: bool = False) -> Floats:
        """Answer a question at values ``x`` or, if it is ``inverse``, at those probabilities."""
        x = np.asarray(x, dtype=float) + np.zeros(len(self))
        if self._sets is None:
            return self._in_full(ask, x, np.arange(len(self)))
        on_lattice = isinstance(self.nodes, Lattice)
        answers, (far, confirmed) = [], np.empty((2, len(self)), dtype=bool)
        for at, first, others in self._held or self._parts(self._sets):
            answers.append(ask(first, own := x[..., at]))
            values = answers[-1] if inverse else own
            scores = special.ndtri(own) if inverse else first.normal_scores(own)
            outside = np.isfinite(values) & (abs(scores) > _SCORES.max())
            far[at] = outside.reshape(-1, len(at)).any(axis=0)
            # Past the ends of an interval, the error of any sample grows about like this.
            slack = 1 if on_lattice else np.exp(np.clip(scores**2 / 4 - 1, 0, 50))
            gaps = np.array([_gaps(first, other, values, scores, slack) for other in others])
            for gap, other in zip(gaps, others if self.for_densities else (), strict=False):
                change = np.zeros(own.shape)
                np.subtract(answers[-1], ask(other, own), change, where=np.isfinite(own))
                gap[:] = np.vstack([gap, abs(change).reshape(-1, len(at))]).max(axis=0)
            confirmed[at] = self._confirmed(gaps)
        result = np.concatenate(answers, axis=-1)
        if far.any():
            result[..., far] = self._in_the_tails(ask, x, np.flatnonzero(far))
        if (doubtful := ~far & ~confirmed).any():
            rest = replace(self, probed=self._probes).take(doubtful)
            result[..., doubtful] = ask(rest, x[..., doubtful])
        return result

    def _in_the_tails(self, ask: Question, x: Floats, at: Integers) -> Floats:
        """Answer as `_in_full` does, but on only some thousands of a large sample's draws."""
        nodes = self.nodes
        if isinstance(nodes, Lattice) or len(nodes.weights) < 32 * _TAIL_RESAMPLE:
            return self._in_full(ask, x, at)
        (own, weights), answers = resampled_sets(nodes, _TAIL_RESAMPLE)[0], []
        for part in in_parts(at, len(own)):
            given = self.conditional(self.entries[part], nodes.points[own])
            answers.append(ask(_normals(weights, *given), x[..., part]))
        return np.concatenate(answers, axis=-1)

    @cached_property
    def _moments(self) -> Floats:
        return self._answer(lambda each, _: np.array([each.mean(), each.sd()]), np.empty((0, 1)))

    def mean(self) -> Floats:
        return self._moments[0].copy()

    def sd(self) -> Floats:
        return self._moments[1].copy()

    def logpdf(self, x: Any) -> Floats:
        if not self.for_densities:
            return replace(self, for_densities=True).logpdf(x)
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


def many_mixtures(nodes: Nodes, conditional: GivenNodes, count: int) -> Marginals:
    """Return the distributions of any number of quantities that are normal given each node."""
    entries = np.arange(count)
    return ManyMixtures(nodes, conditional, entries).take(entries)
