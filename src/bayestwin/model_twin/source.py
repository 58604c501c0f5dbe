"""A frozen copy of the user's model, and the names under which its sampler reports it."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.multivariate import ICARRV
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph.traversal import ancestors

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, listing
from bayestwin.layout import Parameter

_IMPROPER = (FlatRV, HalfFlatRV, ICARRV)


@dataclass(frozen=True, kw_only=True, eq=False)
class Source:
    """A model as it stood when its twin was asked for.

    Attributes
    ----------
    model
        A copy, in which the data are constants.
    data
        The groups ``observed_data`` and ``constant_data`` of its draws.
    stand_ins
        For a free variable that is not reported, the deterministic that is reported in its place.
        Each entry of that is linear in the same entry of the free variable.
    rescaled
        Whether the slope of any stand-in varies, so that the reported density has a Jacobian.
    hidden
        Deterministics that are not reported.
    last_dims
        Dimensions that come last in the draws.
    """

    model: pm.Model
    data: dict[str, xr.Dataset]
    stand_ins: dict[str, str] = field(default_factory=dict)
    rescaled: bool = False
    hidden: tuple[str, ...] = ()
    last_dims: tuple[str, ...] = ()

    @property
    def parameters(self) -> list[str]:
        """The name under which each free variable is reported."""
        return [self.stand_ins.get(rv.name, rv.name) for rv in self.model.free_RVs]

    @property
    def deterministics(self) -> list[str]:
        """The other variables that are reported."""
        others = {*self.hidden, *self.stand_ins.values()}
        return [each.name for each in self.model.deterministics if each.name not in others]

    @property
    def improper(self) -> list[str]:
        """The free variables whose priors have no integral."""
        free = self.model.free_RVs
        return [
            rv.name
            for rv in free
            if any(
                each.owner and isinstance(each.owner.op, _IMPROPER)
                for each in ancestors([rv], blockers=set(free) - {rv})
                if each is rv or each not in free
            )
        ]

    def parameter(self, name: str, shape: tuple[int, ...]) -> Parameter:
        """Label a variable's axes as ArviZ does."""
        given = self.model.named_vars_to_dims.get(name) or [None] * len(shape)
        coords: dict[str, tuple[str, ...]] = {}
        for axis, (dim, length) in enumerate(zip(given, shape, strict=True)):
            labels = self.model.coords.get(dim) or range(length)
            unnamed = dim is None or dim in coords
            coords[f"{name}_dim_{axis}" if unnamed else dim] = tuple(map(str, labels))
        return Parameter(name, coords)

    def tree(self, draws: dict[str, Floats]) -> xr.DataTree:
        """Label draws, whose first axes are chain and draw."""
        dims = {
            name: list(self.parameter(name, value.shape[2:]).coords)
            for name, value in draws.items()
        }
        coords = coords_and_dims_for_inferencedata(self.model)[0]
        posterior = dict_to_dataset(draws, coords=coords, dims=dims, skip_event_dims=False)
        if self.last_dims:
            posterior = posterior.transpose(..., *self.last_dims, missing_dims="ignore")
        data = {group: values.copy(deep=True) for group, values in self.data.items()}
        return xr.DataTree.from_dict({"posterior": posterior, **data})


def from_pymc(model: pm.Model) -> Source:
    """Copy a PyMC model, or say why it can have no twin."""
    if model.parent is not None:
        raise InputError("this model is nested in another; pass the outermost one")
    if not model.free_RVs:
        raise InputError("the model has no free variables, so it has no posterior")
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise InputError(
            f"a twin needs continuous variables, unlike {listing(discrete)}; sum them out, as "
            "pm.Mixture does, and drop missing counts rather than impute them"
        )
    coords, dims = coords_and_dims_for_inferencedata(model)
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    data = {
        group: dict_to_dataset(copy.deepcopy(values), coords=coords, dims=dims, sample_dims=[])
        for group, values in groups.items()
        if values
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected variables likely created by GP objects")
        frozen = freeze_dims_and_data(model)
    order = list(model.named_vars)
    for variables in (frozen.free_RVs, frozen.deterministics):
        variables.sort(key=lambda variable: order.index(variable.name))
    return Source(model=frozen, data=data)


def built(model: Any) -> Any:
    """Return a Bambi model if it is built, and otherwise a built copy."""
    if not model.built:
        model = copy.copy(model)
        model.build()
    return model


def from_bambi(spec: Any) -> Source:
    """Copy a built Bambi model, and report it as its ``fit`` does.

    That leaves out the likelihood's parameters for each row and the offsets of non-centred terms,
    and gives the intercept at predictors of zero, where the PyMC model has it at their means.
    """
    plain = from_pymc(spec.backend.model)
    model = plain.model
    stand_ins = {
        f"{each.name}_offset": each.name
        for each in model.deterministics
        if f"{each.name}_offset" in model.named_vars
    }
    rescaled = bool(stand_ins)
    for part in spec.backend.distributional_components.values():
        if (design := part.design_matrix_without_intercept) is None:
            continue
        name = _aliased(part.component.intercept_term)
        centred, dims = model[name], model.named_vars_to_dims.get(name)
        coefs = [model[_aliased(term)] for term in part.component.common_terms.values()]
        stacked = pt.concatenate([each.reshape((-1, centred.size)) for each in coefs])
        shift = pt.dot(np.mean(design, axis=0), stacked).reshape(centred.shape)
        _rename(model, name, f"{name}_centred")
        pm.Deterministic(name, centred - shift, dims=dims, model=model)
        stand_ins[centred.name] = name
    return Source(
        model=model,
        data=plain.data,
        stand_ins=stand_ins,
        rescaled=rescaled,
        hidden=tuple(spec.family.likelihood.params),
        last_dims=tuple(dim for dim in model.coords if dim.endswith("__factor_dim")),
    )


def _aliased(term: Any) -> str:
    return term.alias or term.name


def _rename(model: pm.Model, old: str, new: str) -> None:
    rv = model.named_vars[new] = model.named_vars.pop(old)
    value = model.rvs_to_values[rv]
    rv.name, value.name = new, value.name.replace(old, new, 1)
    if old in model.named_vars_to_dims:
        model.named_vars_to_dims[new] = model.named_vars_to_dims.pop(old)
