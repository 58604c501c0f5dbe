"""The variables whose marginals are exact: those linear in the block, given the scalars."""

import numpy as np
from scipy import sparse

from bayestwin import limits
from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Mask
from bayestwin.errors import listing
from bayestwin.layout import Layout
from bayestwin.model_twin import dependence, sparsity
from bayestwin.model_twin.block import Block, is_linear

_SMALL = 200  # a deterministic is summarised if it has this few entries, or no more than the model


def choose_deterministics(block: Block, bases: Floats) -> list[str]:
    """Return the deterministics that are small, continuous, and linear in the block."""
    graph = block.graph
    model, free = graph.model, {rv: rv.name for rv in graph.model.free_RVs}
    candidates = [
        name
        for name in graph.source.deterministics
        if 0 < graph.count(name) <= max(_SMALL, graph.size)
        and not dependence.has_steps(model[name], free)
        and not dependence.nonlinear([model[name]], free).intersection(block.names)
    ]
    return [
        name
        for name in candidates
        if is_linear(
            lambda vectors, name=name: graph.values(candidates, vectors)[name].astype(float),  # type: ignore[misc]
            bases,
            block.inside,
        )
    ]


class Quantities:
    """The components of the twin's layout, as functions of the model's vector.

    Attributes
    ----------
    normal
        Marks the components that read the block. The others are functions of the scalars.
    """

    def __init__(self, block: Block, deterministics: list[str], bases: Floats) -> None:
        self.block, self.graph, self.deterministics = block, block.graph, deterministics
        source = self.graph.source
        self._names = [*source.parameters, *deterministics]
        shapes = self.graph.shapes
        self.layout = Layout(tuple(source.parameter(name, shapes[name]) for name in self._names))
        self._pinned, self._constants = self._rounded_constants(bases)
        self._places = sparse.csr_array((self.layout.size, len(block.inside)), dtype=bool)
        self._steps = np.zeros((1, 0))
        if block.names:
            self._places = block.pattern(
                self.points, bases[:, block.outside], limits.TWIN_COUPLINGS
            )
            colours = sparsity.colours(self._places)
            self._steps = sparsity.steps(colours)
            entries = self._places.tocoo()
            self._shown = colours[entries.col] + 1, entries.row
        self.normal: Mask = np.diff(self._places.indptr) > 0

    @property
    def notes(self) -> list[str]:
        """A sentence on the deterministics that are left out."""
        reported = self.graph.source.deterministics
        if not (absent := [name for name in reported if name not in self.deterministics]):
            return []
        return [
            f"Only the draws hold {listing(absent)}: a deterministic is summarised if it is small, "
            "continuous, and linear in the Gaussian variables."
        ]

    def _values(self, vectors: Floats) -> Floats:
        values = self.graph.values(self._names, vectors).values()
        return np.hstack([each.reshape(len(vectors), -1) for each in values], dtype=float)

    def _rounded_constants(self, bases: Floats) -> tuple[Mask, Floats]:
        """Find deterministics that vary only by rounding, as a correlation's diagonal does.

        A nudge moves those about as far as a long step.
        """
        rng = np.random.default_rng(0)
        vectors = rng.normal(rng.choice(bases, 64))
        values, nudged = self._values(vectors), self._values(rng.normal(vectors, 1e-9))
        pinned = np.ptp(values, axis=0) < 100 * abs(nudged - values).max(axis=0)
        pinned[: sum(map(self.graph.count, self.graph.source.parameters))] = False
        return pinned, np.median(values[:, pinned], axis=0)

    def points(self, vectors: Floats) -> Floats:
        """Map vectors (m, size) to points of the layout."""
        points = self._values(vectors)
        points[:, self._pinned] = self._constants
        return points

    def of_scalars(self, scalars: Floats) -> Floats:
        """Return the components that are not `normal`."""

        def some(scalars: Floats) -> Floats:
            return self.points(self.block.join(scalars, self._steps[0]))[:, ~self.normal]

        return blockwise(some, self.layout.size, scalars, budget=2**21)

    def conditional(self, scalars: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the scalars' log density, and each component's mean and variance given them."""
        block, size = self.block, self.layout.size
        log_density = np.empty(len(scalars))
        means, variances = np.zeros((2, len(scalars), size))
        for part in block.parts(len(scalars), len(self._steps) * size):
            gaussians = block.given(scalars[part])
            log_density[part], means[part] = (
                block.integral(gaussians),
                self.points(gaussians.vectors),
            )
            if block.names:
                values = self.points(block.join(scalars[part, None], self._steps))
                values = values.reshape(-1, len(self._steps), size)
                slopes = (values[:, *self._shown] - values[:, 0, self._shown[1]]) / sparsity.STEP
                variances[part] = block.variances(gaussians.factor, self._places, slopes)
        return log_density, means, variances
