"""The posteriors of a model's discrete variables, and of its indicators, such as ``b > a``."""

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.integration import Nodes
from bayestwin.model_twin.integrands import ModelIntegrand
from bayestwin.model_twin.probabilities import DiscreteRows, averaged
from bayestwin.model_twin.quantities import stepped_deterministics

_FIRST_LOOK = 512  # draws, in which a count or a hinge shows a third value


def discrete_rows(integrand: ModelIntegrand, nodes: Nodes, aim: float, seed: int) -> DiscreteRows:
    """Return those distributions, with an error of at most ``aim``.

    An indicator is a small deterministic that is 0 or 1 in every draw.
    """
    graph, rng, others = integrand.graph, np.random.default_rng(seed), set[str]()
    summed = graph.summed

    def indicators(names: list[str], vectors: Floats) -> Floats:
        found = graph.values(names, vectors, rng) if names else {}
        others.update(name for name in names if not np.isin(found[name], (0, 1)).all())
        return np.hstack([vectors[:, :0], *(x.reshape(len(vectors), -1) for x in found.values())])

    if names := stepped_deterministics(graph):
        indicators(names, integrand.sample_vectors(nodes, _FIRST_LOOK, rng))
    names = [name for name in names if name not in others]
    shapes = {name: graph.shapes[name] for name in names} | (summed.shapes if summed else {})
    if not shapes:
        return DiscreteRows()
    lowest, width = np.zeros(sum(map(graph.count, names))), 2
    cost = integrand.cost + graph.size + len(lowest)
    if summed:
        lowest, width = np.append(lowest, summed.lowest), max(width, summed.width)
        cost += summed.cost

    def draw(count: int) -> Floats:
        vectors = integrand.sample_vectors(nodes, count, rng)
        given = 1.0 * (indicators(names, vectors)[..., None] == np.arange(width))
        return np.hstack([given, summed.probabilities(vectors, width)]) if summed else given

    parameters = tuple(graph.original.parameter(*each) for each in shapes.items())
    return averaged(parameters, lowest, width, draw, cost, aim).without(others)
