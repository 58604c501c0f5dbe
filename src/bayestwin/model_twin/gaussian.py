"""The integrand of a model whose latent field, if it has one, is exactly Gaussian."""

from functools import cached_property

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import ImproperPosteriorError, listing, quote
from bayestwin.integration import IntegrationError, Mode, Nodes, find_modes
from bayestwin.integration.field import GaussianField, LinearQuantities, is_linear
from bayestwin.marginals import Marginals
from bayestwin.model_twin import dependence
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.integrands import ModelIntegrand
from bayestwin.model_twin.progress import Progress
from bayestwin.model_twin.quantities import Quantities, flat_values, small_deterministics
from bayestwin.model_twin.structure import Structure

# The methods below are documented on `Integrand` and `ModelIntegrand`.
# ruff: noqa: D102

_WORST_DISCREPANCY = 0.01
_LEAST_SHARE = 0.25  # of the variance of a combination, that must lie within the nodes


class GaussianModel(ModelIntegrand):
    """Nodes lie on everything outside the field, and the field is integrated by algebra."""

    def __init__(self, graph: Graph, structure: Structure, progress: Progress) -> None:
        self._gaussian, bases = structure.gaussian, structure.bases
        self._field = GaussianField(progress.counted(graph.density), structure.field, bases)
        free = {rv: rv.name for rv in graph.model.free_RVs}
        linear = [
            name
            for name in small_deterministics(graph)
            if not dependence.nonlinear([graph.model[name]], free).intersection(self._gaussian)
            and is_linear(flat_values(graph, [name]), bases, structure.field)
        ]
        self._noises = {
            name: noise
            for name, noise in graph.normal.items()
            if name in graph.original.deterministics
            and not noise.nonlinear.intersection(self._gaussian)
            and is_linear(noise.means, bases, structure.field)
        }
        linear += self._noises
        condition = "linear in the Gaussian variables, with at most normal noise of its own"
        quantities = Quantities(graph, linear, bases, condition)
        super().__init__(quantities, self._field.outside, progress)
        self._noisy = [np.r_[self.layout.slices[name]] for name in self._noises]
        self._linear = LinearQuantities(self._field, quantities.points, self._noisy)
        self.latent, self.cost = self._linear.latent, self._field.cost
        self.names = [graph.labels[at] for at in self.hyperparameters]

    @cached_property
    def modes(self) -> list[Mode]:
        graph, field = self.graph, self._field
        starts = graph.starts[:, field.outside]
        singular = np.isnan(field.given(starts).factor[field.precision.diagonal])
        if singular.any(axis=0).all():
            label = graph.labels[field.inside[np.bincount(singular.argmax(axis=0)).argmax()]]
            raise ImproperPosteriorError(
                f"the posterior is improper, or too nearly so for float64: nothing determines "
                f"{quote(label)} apart from other variables; give it a proper prior, drop a "
                "redundant term, or centre the predictors"
            )
        if not len(field.outside):
            return [Mode(np.zeros(0), np.zeros((0, 0)))]
        gradient = None if self._gaussian else lambda vectors: graph.density(vectors)[1]
        starts = starts[np.sort(np.unique(starts, return_index=True, axis=0)[1])]
        return find_modes(field.log_density, starts, gradient=gradient, names=self.names)

    def log_density(self, x: Floats) -> Floats:
        return self._field.log_density(x)

    def values(self, x: Floats) -> Floats:
        return self._linear.direct(x)

    def conditional(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        log_density, means, variances = self._linear.conditional(x)
        for noise, places in zip(self._noises.values(), self._noisy, strict=True):
            vectors = self._field.join(x, np.zeros(len(self._field.inside)))
            variances[:, np.searchsorted(self.latent, places)] += noise.variances(vectors)
        return log_density, means, variances

    def combination(self, weights: Floats, nodes: Nodes) -> Marginals | None:
        if weights[self.direct].any() or any(weights[places].any() for places in self._noisy):
            return super().combination(weights, nodes)
        total = LinearQuantities(
            self._field, lambda v: self.quantities.points(v) @ weights[:, None]
        )
        if not len(total.latent):
            return None
        # At a node of no weight the algebra may fail, so the heaviest stands in for it.
        at = np.where(nodes.weights > 1e-14, np.arange(len(nodes.weights)), nodes.weights.argmax())
        _, means, variances = total.conditional(nodes.points[at])
        # Where the field all but cancels, normals at the nodes would give a staircase.
        share = nodes.weights @ variances / nodes.moments(means, variances)[1] ** 2
        return nodes.mixture(means, variances) if share > _LEAST_SHARE else None

    def vectors(self, x: Floats, rng: np.random.Generator) -> Floats:
        return self._field.vectors(x, rng.standard_normal((len(x), len(self._field.inside))))

    def best_vectors(self, hyperparameters: Floats) -> Floats:
        return self._field.vectors(hyperparameters)

    def standardise(self, points: Floats) -> tuple[Floats, Floats]:
        vectors, field = self._unconstrain(points)[0], self._field
        with self.progress.stage("Scoring the draws"):
            scores = field.scores(vectors) if self._gaussian else vectors[:, :0]
        return vectors[:, field.outside], scores

    def score_positions(self) -> tuple[Integers, Integers]:
        return self.components[self._field.outside], self.components[self._field.inside]

    def discrepancy(self, nodes: Nodes) -> float:
        """Return how far the field is from Gaussian at the twin's own draws, or refuse it."""
        rng = np.random.default_rng(0)
        x = nodes.points[rng.choice(len(nodes.points), 64, p=nodes.weights)]
        if not (gap := self._field.discrepancy(x, rng)) < _WORST_DISCREPANCY:
            raise IntegrationError(
                f"{listing(self._gaussian)} seemed Gaussian given the rest, but the model's log "
                f"density at the twin's draws is off by {gap:.2g}: it has a kink or a bound there, "
                "or float64 is too coarse for it unless the data are centred"
            )
        return gap
