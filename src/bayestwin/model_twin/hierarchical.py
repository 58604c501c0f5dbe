"""The integrand of a model with leaves, or with a large field that is not quite Gaussian."""

from collections.abc import Mapping
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from scipy import sparse

from bayestwin import limits
from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import listing
from bayestwin.integration import IntegrationError, Mode, Nodes
from bayestwin.integration.approximation import Approximation
from bayestwin.integration.importance import ImportanceSample
from bayestwin.integration.laplace import Laplace
from bayestwin.integration.leaves import Leaves, TermwiseDensity
from bayestwin.integration.proposal import batches
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.integrands import ModelIntegrand
from bayestwin.model_twin.progress import Progress
from bayestwin.model_twin.quantities import Quantities, flat_values
from bayestwin.model_twin.structure import Structure, coordinates, hyperparameters

# The methods below are documented on `Integrand` and `ModelIntegrand`.
# ruff: noqa: D102

_OTHER_STARTS = [1, 2, 5, 6]  # two jitters of the initial point, and two draws from the prior
_WORST_COUPLING = 1e-6


def _mirrors(graph: Graph) -> Floats:
    """Return signs that turn over all the untransformed variables, or one that is a factor."""
    model, factors = graph.graphs.model, hyperparameters(graph)
    plain = [rv.name for rv in model.free_RVs if model.rvs_to_transforms[rv] is None]
    signs = np.ones((1 + len(factors.intersection(plain)), graph.size))
    for row, names in zip(signs, [plain, *([n] for n in plain if n in factors)], strict=True):
        row[coordinates(graph, names)] = -1
    return signs


class HierarchicalModel(ModelIntegrand):
    """Nodes lie on the hyperparameters and the field's scores, and the leaves are summed out."""

    aim = limits.TWIN_ERROR

    def __init__(self, graph: Graph, structure: Structure, progress: Progress) -> None:
        own = structure.leaves
        assert own is not None
        rest = np.setdiff1d(np.arange(graph.size), np.append(structure.field, own))
        methods = "log_terms", "density", "weighted_gradient"
        counted = SimpleNamespace(
            **{name: progress.counted(getattr(graph, name)) for name in methods}
        )
        self._leaves = Leaves(cast("TermwiseDensity", counted), own, structure.readings)
        self._laplace = Laplace(
            self._leaves, rest, structure.field, structure.readings, graph.starts[0]
        )
        starts = graph.starts[[0, *(at for at in _OTHER_STARTS if at < len(graph.starts))]]
        self._approximation = Approximation(self._laplace, starts, _mirrors(graph), graph.labels)
        derived = self._confirmed(graph, structure.deterministics)
        condition = "each of its entries was seen to read the effects of no more than one group"
        quantities = Quantities(graph, list(derived), structure.bases, condition)
        super().__init__(quantities, self._laplace.hyperparameters, progress)
        self.names = [
            graph.labels[at] for at in (*self.hyperparameters, *self._laplace.field[::-1])
        ]
        self.cost = (
            self._approximation.count * structure.readings.shape[0] + self._laplace.neighbours.size
        )

        owners = self._leaves.owners(
            sparse.vstack([structure.free_readings, *derived.values()], "csr")
        )
        self.leaves = np.flatnonzero(owners < len(own))
        self.leaf_of = owners[self.leaves]
        self._direct, self._of_leaves = quantities.some(self.direct), quantities.some(self.leaves)

    def _confirmed(self, graph: Graph, deterministics: Mapping[str, Any]) -> dict[str, Any]:
        """Return the deterministics that read the same leaves at far nodes as at the probes.

        A maximum or a clip can hide what it reads.
        """
        x = np.random.default_rng(0).standard_normal((32, self._approximation.size))
        nodes = self._approximation.summed(x, ample=True).nodes.T
        first, second = (
            np.vstack([nodes[:, 0], nodes[:, -1]]),
            np.vstack([nodes[:, -1], nodes[:, 1]]),
        )
        gaps = {
            name: self._leaves.coupling(
                flat_values(graph, [name]), self._leaves.owners(read), first, second
            )
            for name, read in deterministics.items()
        }
        return {name: deterministics[name] for name in gaps if gaps[name].max() < _WORST_COUPLING}

    @cached_property
    def modes(self) -> list[Mode]:
        size = self._approximation.size
        return [Mode(np.zeros(size), np.eye(size))]

    def hyperparameters_at(self, x: Floats) -> Floats:
        return self._approximation.ridges(x[:, : len(self.hyperparameters)])[0]

    def log_density(self, x: Floats) -> Floats:
        parts = batches(len(x), self.cost)
        return np.concatenate([self._approximation.summed(x[at]).log_density for at in parts])

    def values(self, x: Floats) -> Floats:
        core, cost = self._approximation.core, self._approximation.core_cost
        return blockwise(lambda x: self._direct(core(x)[0]), min(cost, 2**11), x)

    def sum_leaves(self, x: Floats, *, ample: bool) -> tuple[Floats, Floats, Floats]:
        summed = self._approximation.summed(x, ample=ample)
        return summed.log_density, self._of_leaves(summed.vectors), summed.weights

    def vectors(self, x: Floats, rng: np.random.Generator) -> Floats:
        parts = (self._approximation.summed(x[at]) for at in batches(len(x), self.cost))
        return np.concatenate([self._leaves.draw(summed, rng) for summed in parts])

    def sample_vectors(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Floats:
        # A leaf is drawn from the very nodes that weighed the draw, which makes it exact.
        def weigh(x: Floats) -> tuple[Floats, Floats]:
            summed = self._approximation.summed(x)
            return summed.log_density, self._leaves.draw(summed, rng)

        if not isinstance(nodes, ImportanceSample):
            return super().sample_vectors(nodes, count, rng)
        return nodes.by_rejection(weigh, count, rng)

    def best_vectors(self, hyperparameters: Floats) -> Floats:
        density = self.progress.counted(partial(self.graph.density, jacobian=False))
        return self._laplace.joint_modes(density, hyperparameters)

    def score_positions(self) -> tuple[Integers, Integers]:
        return self.components, self.components[:0]

    def discrepancy(self, nodes: Nodes) -> float:
        """Refuse leaves that turn out, at the twin's own draws, to depend on each other."""
        rng = np.random.default_rng(0)
        x = nodes.points[rng.choice(len(nodes.points), 32, p=nodes.weights)]
        first, second, leaves = self.vectors(x, rng), self.vectors(x, rng), self._leaves
        gap = leaves.coupling(self.graph.log_terms, leaves.term_owners, first, second).max()
        if gap > _WORST_COUPLING:
            own = self._leaves.coordinates
            names = [
                name for name, at in self.graph.slices.items() if np.isin(np.r_[at], own).any()
            ]
            raise IntegrationError(
                f"the entries of {listing(names)} seemed independent given the rest, but at the "
                "twin's draws one changes the log density of another"
            )
        return 0.0
