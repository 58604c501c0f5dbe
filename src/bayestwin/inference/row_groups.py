"""The groups of an ArviZ tree that have an entry for each row, from the textbook model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.continuous import Flat, HalfFlat
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph import FunctionGraph, clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from scipy.sparse import csr_array

from bayestwin import limits
from bayestwin._support.typing import Floats
from bayestwin.inference.engine import as_tree
from bayestwin.inference.samplers import quiet_pymc
from bayestwin.target import Target

# These graphs are a few large array operations: NumPy runs them sooner than Numba compiles them.
_IN_NUMPY = {"mode": "FAST_COMPILE"}
_PRIOR_DRAWS = 1000
_DRAWS_AT_ONCE = 250


def _free_draws(textbook: Target, points: Floats) -> xr.DataTree:
    model, index = textbook.model, ["chain", "draw"]
    free = textbook.to_free(textbook.layout.unflatten(points))
    variables = {}
    for rv in model.free_RVs:
        dims = [f"{rv.name}_dim_{axis}" for axis in range(rv.ndim)]
        variables[rv.name] = ([*index, *dims], free[rv.name])
    coords = {name: np.arange(size) for name, size in zip(index, points.shape, strict=False)}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


def _log_likelihood(textbook: Target, points: Floats) -> xr.Dataset:
    """Return each row's log likelihood, adding up its cells so that leave-one-out leaves out rows.

    PyMC's own function loops over the draws in Python; this evaluates many at once.
    """
    model, rows = textbook.model, points.reshape(-1, points.shape[-1])
    batches = {rv: pt.tensor(shape=(None, *rv.type.shape)) for rv in model.free_RVs}
    values = {rv: rv.type() for rv in model.free_RVs}
    terms = [pm.logp(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs]
    unchecked = FunctionGraph(outputs=clone_replace(terms, values), copy_inputs=False)
    in2out(local_remove_check_parameter).rewrite(unchecked)
    batched = vectorize_graph(unchecked.outputs, {values[rv]: batches[rv] for rv in values})
    function = pm.compile(list(batches.values()), batched, on_unused_input="ignore", **_IN_NUMPY)

    chunks = []
    for chunk in np.array_split(rows, -(-len(rows) // _DRAWS_AT_ONCE)):
        free = textbook.to_free(textbook.layout.unflatten(chunk))
        cells = function(*(free[rv.name] for rv in batches))
        cells = [each.sum(axis=tuple(range(2, each.ndim))) for each in cells]
        owners = [
            textbook.rows.get(rv.name, np.arange(each.shape[1]))
            for rv, each in zip(model.observed_RVs, cells, strict=True)
        ]
        owner = np.concatenate(owners)
        member = csr_array((np.ones(len(owner)), (np.arange(len(owner)), owner)))
        chunks.append(np.hstack(cells) @ member)

    single = len(model.observed_RVs) == 1 and not textbook.rows
    name = model.observed_RVs[0].name if single else "rows"
    total = np.concatenate(chunks).reshape(*points.shape[:2], -1)
    dims = ("chain", "draw", f"{name}_dim_0" if single else "row")
    coords = {dim: np.arange(size) for dim, size in zip(dims, total.shape, strict=True)}
    return xr.Dataset({name: (dims, total)}, coords)


def replicate(textbook: Target, points: Floats, seed: int) -> xr.DataTree:
    """Return ``observed_data`` and ``posterior_predictive`` for points (chain, draw, component)."""
    with quiet_pymc():
        return pm.sample_posterior_predictive(
            _free_draws(textbook, points),
            model=textbook.model,
            random_seed=seed,
            progressbar=False,
            compile_kwargs=dict(_IN_NUMPY),
        )


def add_row_groups(tree: xr.DataTree, textbook: Target, seed: int) -> None:
    """Add observed data, log likelihood, posterior predictive and, if it is proper, the prior."""
    model, layout = textbook.model, textbook.layout
    points = layout.flatten(tree["posterior"].to_dataset())
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    cells = sum(np.size(each.eval(mode="FAST_COMPILE")) for each in observed)
    limits.SAMPLED_VALUES.check(cells * points.shape[0] * points.shape[1])

    replicas = replicate(textbook, points, seed)
    for group in ("observed_data", "posterior_predictive"):
        tree[group] = replicas[group].to_dataset()
    with quiet_pymc():
        tree["log_likelihood"] = _log_likelihood(textbook, points)
        flat = any(isinstance(rv.owner.op, Flat | HalfFlat) for rv in model.free_RVs)
        if not flat and not model.potentials:
            variables = [model[name] for name in layout.slices]
            prior = pm.draw(variables, _PRIOR_DRAWS, random_seed=seed + 1, **_IN_NUMPY)
            drawn = layout.flatten(dict(zip(layout.slices, prior, strict=True)))
            tree["prior"] = as_tree(layout, drawn[None], {})["posterior"].to_dataset()
