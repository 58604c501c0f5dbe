"""From a user's model to its posterior, or to the reason why none can be trusted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayestwin import limits
from bayestwin._support.typing import Floats
from bayestwin.errors import ImproperPosteriorError, InputError, Option, quote
from bayestwin.integration import IntegratedPosterior, IntegrationError, Nodes, integrate
from bayestwin.model_twin.gaussian import GaussianModel
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.hierarchical import HierarchicalModel
from bayestwin.model_twin.integrands import ModelIntegrand
from bayestwin.model_twin.progress import Progress
from bayestwin.model_twin.quantities import flat_values
from bayestwin.model_twin.structure import Structure, coordinates, structures

_FAR, _LEAST_SHARE = 20.0, 1e-4  # a logarithm or a logit, and the mass past it that matters
_FARTHEST = 200.0  # interpolation cubes the exponential of this, which nearly overflows


def _check_range(integrand: ModelIntegrand, nodes: Nodes) -> None:
    """Refuse mass that runs up to where a transformed variable overflows, or rounds to its bound.

    Importance sampling takes that for the end of the density, and would integrate what is left.
    """
    graph, model = integrand.graph, integrand.graph.graphs.model
    transformed = [rv.name for rv in model.free_RVs if model.rvs_to_transforms[rv] is not None]

    def values(x: Floats) -> Floats:
        vectors = np.zeros((len(x), graph.size))
        vectors[:, integrand.hyperparameters] = integrand.hyperparameters_at(x)
        return flat_values(graph, transformed)(vectors)

    for axis in np.flatnonzero(np.isin(integrand.hyperparameters, coordinates(graph, transformed))):
        far = np.flatnonzero(abs(integrand.hyperparameters_at(nodes.points)[:, axis]) > _FAR)
        if (share := nodes.weights[far].sum()) < _LEAST_SHARE:
            continue
        far = np.random.default_rng(0).choice(far, 256, p=nodes.weights[far] / share)
        beyond = nodes.points[far]
        beyond[:, axis] *= 1.1
        lost = ~np.isfinite(integrand.log_density(beyond))
        lost |= abs(integrand.hyperparameters_at(beyond)[:, axis]) > _FARTHEST
        lost |= (values(beyond) == values(nodes.points[far])).all(axis=1)
        if share * lost.mean() > _LEAST_SHARE:
            label = graph.labels[integrand.hyperparameters[axis]]
            raise ImproperPosteriorError(
                "the posterior is improper, or too wide for float64: it does not fall away along "
                f"{quote(label)}; give that a narrower prior"
            )


def _advice(integrand: ModelIntegrand, nodes: Nodes | None, worst: float) -> list[str | Option]:
    """Return the parts of a remedy that fits what the failed attempt showed."""
    if len(integrand.modes) > 1:
        return [
            f"the search for modes ended at {len(integrand.modes)} separate points, and if those "
            "mirror each other, fixing an order will help"
        ]
    if nodes is not None and nodes.error < 5 * max(worst, limits.TWIN_ERROR):
        return ["a greater ", Option("tolerance"), " would accept that"]
    return ["no normal approximation came near, so sample the model, and check the chains"]


def _solved(
    graph: Graph, structure: Structure, progress: Progress, tolerance: float | None, seed: int
) -> IntegratedPosterior:
    """Integrate a model of known structure, and check the result."""
    with progress.stage("Searching for modes"), np.errstate(all="ignore"):
        kind = GaussianModel if structure.leaves is None else HierarchicalModel
        integrand = kind(graph, structure, progress)
        integrand.modes  # noqa: B018
    with progress.stage("Integrating"), np.errstate(all="ignore"):
        worst = tolerance or limits.TWIN_ERROR
        try:
            nodes = integrate(integrand, tolerance=tolerance, worst=worst, seed=seed).nodes
        except IntegrationError as error:
            if error.nodes is not None:
                _check_range(integrand, error.nodes)
            raise IntegrationError(error, "; ", *_advice(integrand, error.nodes, worst)) from None
        _check_range(integrand, nodes)
        nodes = replace(nodes, error=nodes.error + integrand.discrepancy(nodes))
    if tolerance and nodes.error > tolerance:
        raise IntegrationError(
            f"rounding in the model's density leaves an error of {nodes.error:.2g} sd; centre the "
            "data, or accept that with a greater ",
            Option("tolerance"),
        )
    return IntegratedPosterior(integrand, nodes)


def _staged(candidates: Iterator[Structure], progress: Progress) -> Iterator[Structure]:
    """Yield the structures, showing progress while each is sought."""
    while True:
        with progress.stage("Finding the structure"), np.errstate(all="ignore"):
            if (structure := next(candidates, None)) is None:
                return
        yield structure


def solve(
    graph: Graph, progress: Progress, tolerance: float | None, seed: int
) -> tuple[IntegratedPosterior, Structure]:
    """Return the posterior by the first structure that gives one, or raise the first refusal."""
    refusals: list[InputError] = []
    try:
        for structure in _staged(structures(graph), progress):
            try:
                return _solved(graph, structure, progress, tolerance, seed), structure
            except (IntegrationError, ImproperPosteriorError) as refusal:
                refusals.append(refusal)
    except InputError as refusal:  # a limit, which a second structure may be alone in passing
        refusals.append(refusal)
    raise refusals[0]
