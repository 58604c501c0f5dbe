"""Checks a PyMC model that someone wrote by hand against an exact posterior."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import LogTransform
from pymc.model.core import BaseModel
from pytensor.graph import clone_replace
from scipy.optimize import elementwise

from bayestwin._support.typing import Floats, Integers, Seed
from bayestwin.auditing import Audit, check_density, check_mode
from bayestwin.auditing.reading import check_keys
from bayestwin.auditing.references import as_density
from bayestwin.errors import InputError, Option, listing
from bayestwin.inference.engine import Engine
from bayestwin.inference.isolation import isolated
from bayestwin.layout import Layout
from bayestwin.target import Target

_ALIAS = "audited {}"


def audit_model(
    model: pm.Model,
    posterior: Any,
    *,
    names: Mapping[str, str] | None = None,
    transforms: Mapping[str, Callable[[Any], Any]] | None = None,
    seed: Seed = 0,
) -> Audit:
    """Check a PyMC model's density and MAP against an exact posterior, without sampling.

    Parameters
    ----------
    model
        Its free variables must be the posterior's parameters, though they may be split into
        several variables that a ``pm.Deterministic`` stacks or concatenates. It is left unchanged.
    posterior
        A fitted estimator, or any other reference that `audit` takes.
    names
        The model's name for each parameter that it calls something else.
    transforms
        For a parameter on another scale, a monotone, elementwise function from the model's
        variable to it, such as ``lambda sd: sd**2``. It must work on PyTensor variables too. The
        density and the MAP are then those on the posterior's scale.
    """
    if not isinstance(model, BaseModel):
        raise InputError(f"audit_model takes a pymc.Model first, not a {type(model).__name__}")
    posterior = as_density(posterior)
    layout, names, transforms = posterior.layout, names or {}, transforms or {}
    check_keys("names", names, layout)
    check_keys("transforms", transforms, layout)
    theirs = {ours: names.get(ours, ours) for ours in layout.slices}
    if not all(isinstance(name, str) for name in theirs.values()):
        raise InputError("names takes one variable each here; stack several in a pm.Deterministic")
    if absent := [name for name in theirs.values() if name not in model.named_vars]:
        raise InputError(
            f"the model has no variable {listing(absent)}, only {listing(model.named_vars, 20)}; "
            "say which is which with ",
            Option("names", python="{parameter: variable}", value={}),
        )

    with isolated():
        start = _initial_values(model)
        model = _copy(model)
        positions = _positions(model, theirs, start, layout)
    with model:
        for ours, name in theirs.items():
            value = variable = model[name]
            if ours in transforms:
                value = transforms[ours](variable)
                slope = pytensor.grad(value.sum(), variable)
                pm.Potential(f"change to {ours}", -pt.log(pt.abs(slope)).sum())
            pm.Deterministic(_ALIAS.format(ours), value)

    def to_free(aliased: dict[str, Floats]) -> dict[str, Floats]:
        flat = np.empty(sum(value.size for value in start.values()))
        for ours, name in theirs.items():
            value = aliased[_ALIAS.format(ours)]
            if ours in transforms:
                positive = isinstance(model.rvs_to_transforms.get(model[name]), LogTransform)
                value = _invert(transforms[ours], value, ours, positive=positive)
            flat[positions[ours]] = value
        return _shaped_like(start, flat)

    renamed = [type(p)(_ALIAS.format(p.name), p.coords, p.symmetric) for p in layout.parameters]
    target = Target(model=model, layout=Layout(tuple(renamed)), starts=[start], to_free=to_free)
    engine = Engine(target, machine_code=False)
    density = check_density(engine.model.log_joint, posterior, seed=seed)
    return Audit([density, check_mode(engine.find_map(), posterior)])


def _copy(model: pm.Model) -> pm.Model:
    """Copy a model without its initial values, which PyMC refuses to copy."""
    initial, model.rvs_to_initial_values = (
        model.rvs_to_initial_values,
        dict.fromkeys(model.free_RVs),
    )
    try:
        return model.copy()
    finally:
        model.rvs_to_initial_values = initial


def _evaluate(outputs: list[Any], values: dict[Any, Floats]) -> list[Floats]:
    given = {variable: pt.as_tensor(value) for variable, value in values.items()}
    return pm.compile([], clone_replace(outputs, given), mode="FAST_COMPILE")()


def _initial_values(model: pm.Model) -> dict[str, Floats]:
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise InputError(f"the model has the discrete variables {listing(discrete)}; sum them out")
    point = model.initial_point(random_seed=0)
    natural = model.replace_rvs_by_values(model.free_RVs)
    values = _evaluate(natural, {value: point[value.name] for value in model.value_vars})
    return {rv.name: value for rv, value in zip(model.free_RVs, values, strict=True)}


def _shaped_like(values: dict[str, Floats], flat: Floats) -> dict[str, Floats]:
    pieces = np.split(flat, np.cumsum([value.size for value in values.values()])[:-1])
    return {name: p.reshape(values[name].shape) for name, p in zip(values, pieces, strict=True)}


def _positions(
    model: pm.Model, theirs: dict[str, str], start: dict[str, Floats], layout: Layout
) -> dict[str, Integers]:
    """Return where each parameter's entries lie among the free ones."""
    markers = np.sort(np.random.default_rng(0).random(sum(each.size for each in start.values())))
    marked = {model[name]: value for name, value in _shaped_like(start, markers).items()}
    found = _evaluate([model[name] for name in theirs.values()], marked)
    positions: dict[str, Integers] = {}
    for parameter, name, value in zip(layout.parameters, theirs.values(), found, strict=True):
        if value.shape != parameter.shape:
            raise InputError(
                f"{name!r} has shape {value.shape}, but {parameter.name} has {parameter.shape}"
            )
        if not np.isin(value, markers).all():
            raise InputError(
                f"{name!r} is computed from the free variables {listing(start)}; name the free one "
                f"in names, and give the formula as transforms={{{parameter.name!r}: function}}"
            )
        positions[parameter.name] = np.searchsorted(markers, value)
    used = np.zeros(len(markers))
    used[np.concatenate([each.ravel() for each in positions.values()])] = 1
    if spare := [name for name, part in _shaped_like(start, used).items() if not part.all()]:
        raise InputError(f"the posterior has no counterpart of the free {listing(spare)}")
    return positions


def _invert(function: Callable[[Any], Any], wanted: Floats, name: str, *, positive: bool) -> Floats:
    natural = np.exp if positive else np.sinh

    def excess(t: Floats, goal: Floats) -> Floats:
        return function(natural(t)) - goal

    with np.errstate(all="ignore"):
        bracket = elementwise.bracket_root(excess, 0.5, args=(wanted,))
        root = elementwise.find_root(excess, bracket.bracket, args=(wanted,))
    if not root.success.all():
        raise InputError(f"transforms[{name!r}] must be monotone and reach every value of {name}")
    return natural(root.x)
