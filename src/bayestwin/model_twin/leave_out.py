"""Leave-one-out predictive densities of a user's model.

Each comes from the twin's draws by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry,
Statistics and Computing 27, 2017). Where that cannot be trusted, the model is integrated again
without the observation, whose density is then the ratio of the two integrals.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from scipy import special

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin.errors import InputError, listing, quote
from bayestwin.inference.graphs import as_tensors
from bayestwin.inference.isolation import isolated
from bayestwin.integration import IntegratedPosterior
from bayestwin.integration.weights import WORST_K
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.integrands import ModelIntegrand
from bayestwin.model_twin.model_copy import frozen
from bayestwin.model_twin.solve import solve

_DRAWS = 8000


def _integral_without(integrand: ModelIntegrand, name: str, entry: int) -> float:
    """Return the log integral of the model without one entry of an observed variable."""
    original = integrand.graph.original
    with isolated():
        model = frozen(original.model)
        (term,) = as_tensors([pm.logp(model[name], model.rvs_to_values[model[name]])])
        pm.Potential("left out", -term.ravel()[entry], model=model)
        hidden = tuple(each.name for each in model.deterministics)
        graph = Graph(replace(original, model=model, hidden=hidden))
    return solve(graph, integrand.progress, None, 0)[0].log_integral


def leave_one_out(integrand: ModelIntegrand, posterior: IntegratedPosterior) -> pd.Series:
    """Return the log density of each observation given the others, with notes on the method."""
    graph, rng = integrand.graph, np.random.default_rng(0)
    limits.SAMPLED_VALUES.check(_DRAWS * graph.n_observed, "leave-one-out")
    with integrand.progress.stage("Drawing"), np.errstate(all="ignore"):
        pointwise = graph.log_likelihood(integrand.sample_vectors(posterior.nodes, _DRAWS, rng))
    places = [(name, at) for name, each in pointwise.items() for at in range(each[0].size)]
    logs = np.hstack([each.reshape(_DRAWS, -1) for each in pointwise.values()]).T
    densities, shapes = logs[:, 0].copy(), np.zeros(len(logs))
    varying = np.flatnonzero(np.ptp(logs, axis=1) > 1e-9)
    for block in blocks(len(varying), _DRAWS):
        own = logs[at := varying[block]]
        with np.errstate(all="ignore"):
            weights, shapes[at] = array_stats.psislw(own)
        densities[at] = special.logsumexp(weights + own, axis=1)

    doubtful = np.flatnonzero(~(shapes <= WORST_K))
    limits.TWIN_REFITS.check(len(doubtful))
    for row in doubtful:
        try:
            densities[row] = posterior.log_integral - _integral_without(integrand, *places[row])
        except InputError as error:
            name, entry = places[row]
            raise InputError(f"without entry {entry} of {quote(name)}, ", error) from error

    note = f"The scores are estimated by importance sampling from {_DRAWS:,} draws"
    if len(doubtful):
        note += f", but for {len(doubtful)} that were integrated again without their observation"
    series = pd.Series(densities, name="log_density")
    series.attrs["notes"] = [f"{note}."]
    if potentials := [each.name for each in graph.model.potentials]:
        series.attrs["notes"] += [f"The potential {listing(potentials)} counts as a prior."]
    return series
