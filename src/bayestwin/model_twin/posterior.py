"""The posterior of a user's model: a rule over the scalars, and a Gaussian given them."""

from collections.abc import Mapping
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.solution import Estimate
from bayestwin.integration import Peak, Rule
from bayestwin.marginals import Joined, Marginals
from bayestwin.model_twin.mode import joint_mode
from bayestwin.model_twin.quantities import Quantities
from bayestwin.posterior import Posterior

_IMPOSSIBLE = 37.0  # the normal score of a point that has no density


class ModelPosterior(Posterior):
    """The posterior of a PyMC model, whose density is one in its free variables as reported.

    Attributes
    ----------
    derived
        The layout's deterministics. They have marginals, and nothing else reads them.
    """

    def __init__(self, quantities: Quantities, rule: Rule, peaks: list[Peak]) -> None:
        self.layout, self.derived = quantities.layout, tuple(quantities.deterministics)
        self.rule, self._peaks = rule, peaks
        self._quantities, self._block, self._graph = quantities, quantities.block, quantities.graph

    @property
    def error(self) -> float:  # noqa: D102
        return self.rule.error + self.discrepancy

    @cached_property
    def discrepancy(self) -> float:
        """The mean gap between the model's log density and the twin's, at the twin's own draws."""
        block, rng = self._block, np.random.default_rng(0)
        if not block.names:
            return 0.0
        scalars, gaps = (
            self.rule.points[rng.choice(len(self.rule.points), 64, p=self.rule.weights)],
            [],
        )
        with np.errstate(all="ignore"):
            for part in block.parts(len(scalars)):
                given = block.given(scalars[part])
                for reach in (1, 1, 1, 3):
                    scores = reach * rng.standard_normal((len(given.height), len(block.inside)))
                    vectors = given.vectors.copy()
                    vectors[:, block.inside] += block.deviations(given.factor, scores)
                    fall = given.height - self._graph.density(vectors)[0]
                    gaps.append(abs(fall - np.vecdot(scores, scores) / 2) / reach**2)
        return float(np.mean(np.concatenate(gaps)))

    @cached_property
    def marginals(self) -> Marginals:  # noqa: D102
        normal, rule = self._quantities.normal, self.rule
        kinds: dict[bool, Marginals] = {}
        with np.errstate(all="ignore"):
            if normal.any():
                kinds[True] = rule.mixture(rule.means[:, normal], rule.variances[:, normal])
            if not normal.all():
                kinds[False] = rule.marginals(self._quantities.of_scalars)
        ranks = np.where(normal, normal.cumsum(), (~normal).cumsum()) - 1
        runs = np.split(np.arange(len(normal)), np.flatnonzero(np.diff(normal)) + 1)
        return Joined([kinds[bool(normal[run[0]])].take(ranks[run]) for run in runs])

    def vectors(self, count: int, rng: np.random.Generator) -> Floats:
        """Return independent draws of the model's unconstrained vector."""
        block = self._block
        with block.progress.stage("Drawing"), np.errstate(all="ignore"):
            scalars = self.rule.sample(count, rng)
            if not block.names:
                return scalars
            vectors = np.empty((count, self._graph.size))
            for part, given in block.given_many(scalars):
                scores = rng.standard_normal((len(given.height), len(block.inside)))
                vectors[part] = given.vectors
                vectors[part, block.inside] += block.deviations(given.factor, scores)
        # The rule reaches a little past its last nodes, where the algebra may fail.
        if (lost := ~np.isfinite(vectors).all(axis=1)).any():
            vectors[lost] = self.vectors(int(lost.sum()), rng)
        return vectors

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self._quantities.points(self.vectors(prod(shape), rng)).reshape(*shape, -1)

    def complete(self, values: Mapping[str, ArrayLike]) -> Floats:
        """Return points from values by name, computing those that are `derived` from the others."""
        return self.from_free(self._graph.to_free(values)[0])

    def from_free(self, values: Mapping[str, ArrayLike]) -> Floats:
        """Return points from values of the PyMC model's free variables, with any leading axes."""
        graph = self._graph
        stand_ins = graph.source.stand_ins
        # Bambi's own PyMC model has the centred intercept under the name of the uncentred one.
        free = {name: values[own] for name, own in stand_ins.items() if own in values} | {**values}
        points = self._quantities.points(graph.unconstrain(free))
        first = next(iter(graph.slices))
        shape = np.shape(free[first])
        return points.reshape(*shape[: len(shape) - len(graph.shapes[first])], -1)

    def _unconstrain(self, points: Floats) -> tuple[Floats, Floats]:
        free, log_volume = self._graph.to_free(self.layout.unflatten(points))
        return self._graph.unconstrain(free), log_volume

    def _logpdf(self, points: Floats) -> Floats:
        vectors, log_volume = self._unconstrain(points)
        values = self._graph.density(vectors, jacobian=False)[0].reshape(points.shape[:-1])
        return np.where(np.isfinite(values), values + log_volume - self.rule.log_integral, values)

    @cached_property
    def _components(self) -> Integers:
        """A component for each coordinate. A constrained variable may have some to spare."""
        graph = self._graph
        return np.concatenate([
            self.layout.slices[name].start + np.arange(place.stop - place.start)
            for name, place in zip(graph.source.parameters, graph.slices.values(), strict=True)
        ])  # fmt: skip

    @cached_property
    def _scored(self) -> Integers:
        return np.union1d(self._block.outside[self.rule.scored()], self._block.inside)

    def scored(self) -> Integers:  # noqa: D102
        return self._components[self._scored]

    def unscored(self) -> Integers:  # noqa: D102
        return np.delete(self._components, self._scored)

    def _normal_scores(self, points: Floats) -> Floats:
        block, vectors = self._block, self._unconstrain(points)[0]
        scalars, scores = vectors[:, block.outside], np.full(vectors.shape, np.nan)
        possible = np.flatnonzero(np.isfinite(scalars).all(axis=1))
        with block.progress.stage("Scoring the draws"), np.errstate(all="ignore"):
            scored = block.outside[self.rule.scored()]
            scores[possible[:, None], scored] = self.rule.normal_scores(scalars[possible])
            for part, given in block.given_many(scalars) if block.names else ():
                deviations = (vectors[part] - given.vectors)[:, block.inside]
                scores[part, block.inside] = block.scores(given.factor, deviations)
        scores = np.nan_to_num(scores[:, self._scored], nan=_IMPOSSIBLE)
        return np.clip(scores, -_IMPOSSIBLE, _IMPOSSIBLE).reshape(*points.shape[:-1], -1)

    @cached_property
    def _mode(self) -> Estimate:
        return joint_mode(self._quantities, self._peaks, self.spread())

    def mode(self) -> Floats:  # noqa: D102
        return self._mode.point.copy()

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return list(self._mode.notes)
