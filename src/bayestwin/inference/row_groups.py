"""The groups of an ArviZ tree that have an entry for each row, from the textbook model."""

import numpy as np
import pymc as pm
import xarray as xr
from pymc.distributions.continuous import Flat, HalfFlat
from scipy.sparse import csr_array

from bayestwin import limits
from bayestwin._typing import Floats
from bayestwin.inference.engine import as_tree
from bayestwin.inference.samplers import quiet_pymc
from bayestwin.target import Target

# These graphs are a few large array operations: NumPy runs them sooner than Numba compiles them.
_IN_NUMPY = {"mode": "FAST_COMPILE"}
_PRIOR_DRAWS = 1000


def _free_draws(textbook: Target, points: Floats) -> xr.DataTree:
    model, index = textbook.model, ["chain", "draw"]
    free = textbook.to_free(textbook.layout.unflatten(points))
    variables = {}
    for rv in model.free_RVs:
        dims = [f"{rv.name}_dim_{axis}" for axis in range(rv.ndim)]
        variables[rv.name] = ([*index, *dims], free[rv.name])
    coords = {name: np.arange(size) for name, size in zip(index, points.shape, strict=False)}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


def _by_row(textbook: Target, cells: xr.Dataset) -> xr.Dataset:
    """Add up the log likelihood of each row's cells, so that leave-one-out leaves out rows."""
    if not textbook.rows:
        return cells
    owners = {
        name: textbook.rows.get(str(name), np.arange(values.shape[2]))
        for name, values in cells.items()
    }
    n_rows = 1 + max(int(rows.max(initial=-1)) for rows in owners.values())
    total = 0
    for name, rows in owners.items():
        values = cells[name].to_numpy()
        values = values.sum(axis=tuple(range(3, values.ndim))).reshape(-1, len(rows))
        member = csr_array((np.ones(len(rows)), (np.arange(len(rows)), rows)), (len(rows), n_rows))
        total = total + values @ member
    shaped = np.reshape(total, (cells.sizes["chain"], cells.sizes["draw"], n_rows))
    coords = {"chain": cells["chain"], "draw": cells["draw"], "row": np.arange(n_rows)}
    return xr.Dataset({"rows": (list(coords), shaped)}, coords)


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
        pointwise = pm.compute_log_likelihood(
            _free_draws(textbook, points),
            model=model,
            extend_inferencedata=False,
            progressbar=False,
            compile_kwargs=dict(_IN_NUMPY),
        )
        tree["log_likelihood"] = _by_row(textbook, pointwise)
        flat = any(isinstance(rv.owner.op, Flat | HalfFlat) for rv in model.free_RVs)
        if not flat and not model.potentials:
            variables = [model[name] for name in layout.slices]
            prior = pm.draw(variables, _PRIOR_DRAWS, random_seed=seed + 1, **_IN_NUMPY)
            drawn = layout.flatten(dict(zip(layout.slices, prior, strict=True)))
            tree["prior"] = as_tree(layout, drawn[None], {})["posterior"].to_dataset()
