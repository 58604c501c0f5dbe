"""The variables that a twin summarises, by name, as functions of the model's vector."""

from collections.abc import Callable, Collection

import numpy as np

from bayestwin._support.typing import Floats, Mask, Seed
from bayestwin.errors import listing
from bayestwin.layout import Layout
from bayestwin.model_twin import dependence
from bayestwin.model_twin.graph import Graph

SMALL = 200  # a deterministic is summarised if it has this few entries, or no more than the model


def _small(graph: Graph, *, stepped: bool) -> list[str]:
    model, free = graph.model, {rv: rv.name for rv in graph.model.free_RVs}
    return [
        name
        for name in graph.original.deterministics
        if 0 < graph.count(name) <= max(SMALL, graph.size)
        and dependence.has_steps(model[name], free) == stepped
    ]


def small_deterministics(graph: Graph) -> list[str]:
    """Return the deterministics that are small and continuous."""
    return [name for name in _small(graph, stepped=False) if name not in graph.random]


def stepped_deterministics(graph: Graph) -> list[str]:
    """Return the deterministics that are small and may jump, as an indicator does."""
    return _small(graph, stepped=True)


def flat_values(graph: Graph, names: list[str]) -> Callable[..., Floats]:
    """Return the function from vectors to the entries of some variables, end to end."""

    def function(vectors: Floats, seed: Seed = None) -> Floats:
        values = graph.values(names, vectors, seed).values() if names else [vectors[:, :0]]
        return np.vstack([each.reshape(len(vectors), -1).T for each in values], dtype=float).T

    return function


class Quantities:
    """The free variables and some deterministics, as the components of a layout.

    ``condition`` completes the sentence that says which deterministics can be summarised.
    """

    def __init__(
        self, graph: Graph, deterministics: list[str], bases: Floats, condition: str
    ) -> None:
        self.graph, self.deterministics, self._condition = graph, deterministics, condition
        original, names = graph.original, [*graph.original.parameters, *deterministics]
        self.layout = Layout(tuple(original.parameter(name, graph.shapes[name]) for name in names))
        self._values = flat_values(graph, names)
        self._pinned, self._constants = self._rounded_constants(bases)

    def notes(self, discrete: Collection[str]) -> list[str]:
        """Return a sentence on the deterministics that are left out."""
        shown, original = {*self.deterministics, *discrete}, self.graph.original
        reported = *original.deterministics, *original.with_summed
        if not (absent := [name for name in reported if name not in shown]):
            return []
        return [
            f"Only the draws hold {listing(absent)}: a small deterministic is summarised if it is "
            f"0 or 1, or else continuous, and {self._condition}."
            + " It may read no discrete variable."
            * bool(original.summed)
        ]

    def _rounded_constants(self, bases: Floats) -> tuple[Mask, Floats]:
        """Return the deterministics that vary only by rounding, and their values.

        A correlation's diagonal is one. A nudge moves those about as far as a long step.
        """
        rng = np.random.default_rng(0)
        vectors = rng.normal(rng.choice(bases, 64))
        values, nudged = self._values(vectors, 0), self._values(rng.normal(vectors, 1e-9), 0)
        pinned = np.ptp(values, axis=0) < 100 * abs(nudged - values).max(axis=0)
        pinned[: sum(map(self.graph.count, self.graph.original.parameters))] = False
        return pinned, np.where(pinned, np.median(values, axis=0), np.nan)

    def points(self, vectors: Floats, seed: Seed = None) -> Floats:
        """Map vectors (m, size) to points of the layout. With a seed, any noise is drawn."""
        points = self._values(vectors, seed)
        points[:, self._pinned] = self._constants[self._pinned]
        return points

    def some(self, components: np.ndarray) -> Callable[[Floats], Floats]:
        """Return `points` for some components, evaluating only the variables that hold them."""
        every, slices = np.arange(self.layout.size), self.layout.slices
        names = [name for name, at in slices.items() if np.isin(every[at], components).any()]
        held = np.concatenate([every[:0], *(every[slices[name]] for name in names)])
        function, kept = flat_values(self.graph, names), np.isin(held, components)
        pinned = self._pinned[components]

        def points(vectors: Floats) -> Floats:
            values = function(vectors) if kept.all() else function(vectors)[:, kept]
            values[:, pinned] = self._constants[components][pinned]
            return values

        return points
