"""The groups of an ArviZ tree that have an entry for each row, from the textbook model."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.distributions.continuous import Flat, HalfFlat
from pytensor.graph import clone_replace
from scipy.sparse import csr_array

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats
from bayestwin.inference.batched import Batched
from bayestwin.inference.engine import as_tree
from bayestwin.inference.flat_model import as_rows
from bayestwin.inference.samplers import quiet_pymc
from bayestwin.target import LOG_JACOBIAN, Target

# These graphs are a few large array operations: NumPy runs them sooner than Numba compiles them.
_IN_NUMPY = {"mode": "FAST_COMPILE"}
_INDEX = ("chain", "draw")
_PRIOR_DRAWS = 1000
_DRAWS_AT_ONCE = 250


def _free_draws(textbook: Target, points: Floats) -> xr.DataTree:
    model = textbook.model
    free = textbook.to_free(textbook.layout.unflatten(points))
    variables = {}
    for rv in model.free_RVs:
        dims = [f"{rv.name}_dim_{axis}" for axis in range(rv.ndim)]
        variables[rv.name] = ([*_INDEX, *dims], free[rv.name])
    coords = {name: np.arange(size) for name, size in zip(_INDEX, points.shape, strict=False)}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


def _at_draws(textbook: Target, outputs: list[Any], points: Floats) -> Iterator[list[Floats]]:
    """Yield the values of some graphs of the free variables, for a block of draws at a time."""
    model, rows = textbook.model, points.reshape(-1, points.shape[-1])
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    inputs = {rv: rv.type() for rv in model.free_RVs}
    first = textbook.to_free(textbook.layout.unflatten(rows[0]))
    examples = {each: first[rv.name] for rv, each in inputs.items()}
    function = Batched(examples, clone_replace(outputs, inputs | observed))
    for block in blocks(len(rows), budget=_DRAWS_AT_ONCE):
        free = textbook.to_free(textbook.layout.unflatten(rows[block]))
        yield function.unpacked(*as_rows(free, [rv.name for rv in inputs], function.inputs))


def _joined(parts: Iterable[Floats], points: Floats) -> Floats:
    """Return blocks of draws as one array, whose first axes are chain and draw."""
    values = np.concatenate(list(parts))
    return values.reshape(*points.shape[:2], *values.shape[1:])


def _log_likelihood(textbook: Target, points: Floats, observed: xr.Dataset) -> xr.Dataset:
    """Return each row's log likelihood, adding up its cells so that leave-one-out leaves out rows.

    ``az.loo`` wants one variable, and ``az.loo_pit`` one for each observed variable. Where those
    differ, the second kind are coordinates, which give each cell the log likelihood of its row.
    """
    model = textbook.model
    terms = [pm.logp(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs]
    terms = [term.sum(axis=tuple(range(1, term.ndim))) for term in terms]
    owners = {
        rv.name: textbook.rows.get(rv.name, np.arange(len(observed[rv.name])))
        for rv in model.observed_RVs
    }
    rows, owner = np.unique(np.concatenate(list(owners.values())), return_inverse=True)
    member = csr_array((np.ones(len(owner)), (np.arange(len(owner)), owner)))
    parts = (np.hstack(cells) @ member for cells in _at_draws(textbook, terms, points))
    total = _joined(parts, points)
    if len(owners) == 1 and not textbook.rows:
        ((name, _),) = owners.items()
        dim = observed[name].dims[0]
        return xr.Dataset({name: ((*_INDEX, dim), total)}, {dim: observed[dim]})

    by_row = xr.DataArray(total, {"row": rows}, (*_INDEX, "row"))
    cells = {
        name: by_row.sel(row=xr.DataArray(positions, dims=observed[name].dims[0]))
        .drop_vars("row")
        .broadcast_like(observed[name])
        .transpose(*_INDEX, *observed[name].dims)
        for name, positions in owners.items()
    }
    return xr.Dataset({"rows": by_row}, cells)


def _log_prior(textbook: Target, points: Floats) -> xr.Dataset:
    """Return the log prior of each free variable, and each potential, which is a prior's too."""
    model = textbook.model
    terms = {rv.name: pm.logp(rv, rv).sum() for rv in model.free_RVs}
    terms |= {each.name: each.sum() for each in model.potentials if each.name != LOG_JACOBIAN}
    return _evaluated(textbook, terms, points)


def _fitted_values(textbook: Target, points: Floats) -> xr.Dataset:
    """Return the deterministics that have an entry for each row, such as a regression's mean."""
    model = textbook.model
    dims = {each.name: model.named_vars_to_dims.get(each.name, ()) for each in model.deterministics}
    by_row = {name: model[name] for name in dims if "row" in dims[name]}
    return _evaluated(textbook, by_row, points) if by_row else xr.Dataset()


def _evaluated(textbook: Target, graphs: dict[str, Any], points: Floats) -> xr.Dataset:
    parts = zip(*_at_draws(textbook, list(graphs.values()), points), strict=True)
    dims = textbook.model.named_vars_to_dims
    return xr.Dataset(
        {
            name: ((*_INDEX, *(dims[name] if graph.ndim else ())), _joined(each, points))
            for (name, graph), each in zip(graphs.items(), parts, strict=True)
        }
    )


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
    """Add the groups for ArviZ's checks, and ``prior`` if the prior is proper.

    Fitted values get the group ``fitted``, since in ``posterior`` they would swamp every summary.
    """
    model, layout = textbook.model, textbook.layout
    posterior = tree["posterior"].to_dataset()
    points, index = layout.flatten(posterior), {dim: posterior[dim] for dim in _INDEX}
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    cells = sum(np.size(each.eval(mode="FAST_COMPILE")) for each in observed)
    limits.SAMPLED_VALUES.check(cells * points.shape[0] * points.shape[1])

    replicas = replicate(textbook, points, seed)
    # Each variable has dimensions of its own, whatever the model calls them.
    own = {
        dim: f"{name}_dim_{axis}"
        for name, variable in replicas["observed_data"].data_vars.items()
        for axis, dim in enumerate(variable.dims)
    }
    for group in ("observed_data", "posterior_predictive"):
        tree[group] = replicas[group].to_dataset().rename(own)
    with quiet_pymc():
        pointwise = _log_likelihood(textbook, points, tree["observed_data"].to_dataset())
        tree["log_likelihood"] = pointwise.assign_coords(index)
        tree["log_prior"] = _log_prior(textbook, points).assign_coords(index)
        if fitted := _fitted_values(textbook, points):
            tree["fitted"] = posterior.assign(fitted)
        flat = any(isinstance(rv.owner.op, Flat | HalfFlat) for rv in model.free_RVs)
        if not flat and not model.potentials:
            variables = [model[name] for name in layout.slices]
            prior = pm.draw(variables, _PRIOR_DRAWS, random_seed=seed + 1, **_IN_NUMPY)
            drawn = layout.flatten(dict(zip(layout.slices, prior, strict=True)))
            tree["prior"] = as_tree(layout, drawn[None], {})["posterior"].to_dataset()
