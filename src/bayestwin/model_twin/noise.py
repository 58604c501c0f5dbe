"""Deterministics such as ``mu + pm.Normal.dist(0, sd)``, normal given the free variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import FunctionGraph
from pytensor.tensor.random.basic import NormalRV

from bayestwin._support.typing import Floats
from bayestwin.inference.batched import Batched, evaluate, inlined
from bayestwin.inference.flat_model import FlatModel
from bayestwin.integration.field import is_linear
from bayestwin.model_twin import dependence

_MOST_DRAWS = 200  # each costs one more evaluation at every node
_NOISE = ""  # a name that no variable has


@dataclass(frozen=True, eq=False)
class NormalNoise:
    """A deterministic that is linear in some standard normal draws.

    Attributes
    ----------
    function
        Of the model's vector and those draws.
    nonlinear
        The free variables that set its variance, or in which its mean may not be linear.
    """

    function: Batched
    nonlinear: set[str]

    def _at(self, vectors: Floats, draw: int | None) -> Floats:
        """Return the deterministic with one draw at 1, if any, and the others at 0."""
        draws = np.arange(self.function.inputs.size - vectors.shape[1]) == draw
        return self.function(vectors, np.broadcast_to(draws, (len(vectors), len(draws))))

    def means(self, vectors: Floats) -> Floats:
        """Return its mean given each vector, in its own shape."""
        return self.function.outputs.split(self._at(vectors, None))[0]

    def variances(self, vectors: Floats) -> Floats:
        """Return the variances (m, entries) given each vector."""
        means, draws = self._at(vectors, None), range(self.function.inputs.size - vectors.shape[1])
        return sum(((self._at(vectors, draw) - means) ** 2 for draw in draws), np.zeros_like(means))


def normal_noise(model: FlatModel, name: str, bases: Floats) -> NormalNoise | None:
    """Return a random deterministic as `NormalNoise`, or None if it is of another kind.

    ``bases`` are vectors at which to probe it.
    """
    graph = FunctionGraph(outputs=inlined(model.graphs.variables((name,))), copy_inputs=False)
    nodes = [node for node in graph.toposort() if isinstance(node.op, NormalRV)]
    examples = evaluate([node.default_output() for node in nodes], model.start)
    draws: dict[Any, Floats] = {}
    for node, example in zip(nodes, examples, strict=True):
        mean, sd = node.op.dist_params(node)
        standard = pt.tensor(dtype=node.default_output().dtype, shape=example.shape)
        value = (mean + sd * standard).astype(standard.dtype)
        graph.replace(node.default_output(), value, import_missing=True)
        draws[standard] = np.zeros(example.shape)
    outputs, count = graph.outputs, sum(each.size for each in draws.values())
    names = dict(zip(model.start, model.slices, strict=True)) | dict.fromkeys(draws, _NOISE)
    nonlinear = dependence.nonlinear(outputs, names)
    for first, second in dependence.products(outputs, names):
        nonlinear |= (second if _NOISE in first else set()) | (first if _NOISE in second else set())
    unfit = find_rng_nodes(outputs) or dependence.has_steps(outputs[0], names)
    if unfit or _NOISE in nonlinear or count > _MOST_DRAWS:
        return None
    # Squares, maxima and the like pass as arithmetic above, and show only in the values.
    function, moved = Batched(model.start | draws, outputs), model.size + np.arange(count)
    linear = is_linear(function, np.pad(bases, [(0, 0), (0, count)]), moved)
    return NormalNoise(function, nonlinear) if linear else None
