"""A user's model as an integrand, whose components are the variables that its sampler reports."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayestwin._support.typing import Floats, Integers, Seed
from bayestwin.closed_form.solution import Estimate
from bayestwin.integration import Integrand, Nodes
from bayestwin.model_twin.mode import JointMode
from bayestwin.model_twin.progress import Progress
from bayestwin.model_twin.quantities import Quantities


class ModelIntegrand(Integrand):
    """The density of a PyMC model, in its free variables as reported.

    Attributes
    ----------
    derived
        The layout's deterministics. They have marginals, and nothing else reads them.
    hyperparameters
        Their coordinates in the model's vector. The first columns of ``x`` stand for them.
    """

    def __init__(
        self, quantities: Quantities, hyperparameters: Integers, progress: Progress
    ) -> None:
        self.quantities, self.graph, self.progress = quantities, quantities.graph, progress
        self.layout, self.derived = quantities.layout, tuple(quantities.deterministics)
        self.hyperparameters = hyperparameters

    @abstractmethod
    def vectors(self, x: Floats, rng: np.random.Generator) -> Floats:
        """Return a draw of the model's unconstrained vector for each row of ``x``."""

    @abstractmethod
    def best_vectors(self, hyperparameters: Floats) -> Floats:
        """Return the vectors of greatest density, without Jacobians, at these hyperparameters."""

    @abstractmethod
    def discrepancy(self, nodes: Nodes) -> float:
        """Return the error from taking the model to have its structure, or refuse the model."""

    def hyperparameters_at(self, x: Floats) -> Floats:
        """Return the hyperparameters at rows of ``x``."""
        return x

    def draw(self, x: Floats, rng: np.random.Generator) -> Floats:  # noqa: D102
        return self.quantities.points(self.vectors(x, rng), rng)

    def sample_vectors(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Floats:
        """Return independent draws of the model's unconstrained vector."""
        return nodes.completed(self.vectors, count, rng)

    def sample(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Floats:  # noqa: D102
        return self.quantities.points(self.sample_vectors(nodes, count, rng), rng)

    def complete(self, values: Mapping[str, ArrayLike]) -> Floats:
        """Return points from values by name, computing those that are `derived` from the others."""
        return self.from_free(self.graph.to_free(values)[0], seed=0)

    def from_free(self, values: Mapping[str, ArrayLike], seed: Seed = None) -> Floats:
        """Return points from values of the PyMC model's free variables, with any leading axes."""
        graph = self.graph
        stand_ins = graph.original.stand_ins
        # Bambi's own PyMC model has the centred intercept under the name of the uncentred one.
        free = {name: values[own] for name, own in stand_ins.items() if own in values} | {**values}
        points = self.quantities.points(graph.unconstrain(free), seed)
        first = next(iter(graph.slices))
        shape = np.shape(free[first])
        return points.reshape(*shape[: len(shape) - len(graph.shapes[first])], -1)

    def _unconstrain(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the vectors of some points, and the log Jacobian from reported to free values."""
        free, log_volume = self.graph.to_free(self.layout.unflatten(points))
        return self.graph.unconstrain(free), log_volume

    def _logpdf(self, points: Floats) -> Floats:
        vectors, log_volume = self._unconstrain(points)
        values = self.graph.log_density(vectors, jacobian=False).reshape(points.shape[:-1])
        return np.where(np.isfinite(values), values + log_volume, values)

    @cached_property
    def components(self) -> Integers:
        """A component for each coordinate. A constrained variable may have some to spare."""
        graph = self.graph
        return np.concatenate([
            self.layout.slices[name].start + np.arange(place.stop - place.start)
            for name, place in zip(graph.original.parameters, graph.slices.values(), strict=True)
        ])  # fmt: skip

    @cached_property
    def _mode(self) -> Estimate:
        search = JointMode(self.quantities, self.best_vectors, self.hyperparameters)
        starts = self.hyperparameters_at(np.array([mode.point for mode in self.modes]))
        with self.progress.stage("Finding the mode"), np.errstate(all="ignore"):
            return search.find(starts, self.spread)

    def mode(self) -> Floats:  # noqa: D102
        return self._mode.point.copy()

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return list(self._mode.notes)
