"""A frozen copy of the user's model, and the names under which its sampler reports it."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations
from pymc.model.core import BaseModel
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayestwin._support.typing import Floats
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE
from bayestwin.errors import InputError
from bayestwin.inference.ancestry import ancestry, arrays
from bayestwin.inference.batched import evaluate
from bayestwin.inference.graphs import as_tensors
from bayestwin.inference.isolation import isolated
from bayestwin.layout import Parameter
from bayestwin.model_twin import evidence

_SCALED = ("sigma", "kappa")  # besides the terms of the mean


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelCopy:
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
    summed
        Discrete variables that are summed out. They are not among the `parameters`.
    hidden
        Deterministics that are not reported.
    last_dims
        Dimensions that come last in the draws.
    priors_from_data
        Whether Bambi scaled any prior by the data.
    """

    model: pm.Model
    data: dict[str, xr.Dataset]
    stand_ins: dict[str, str] = field(default_factory=dict)
    rescaled: bool = False
    summed: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    last_dims: tuple[str, ...] = ()
    priors_from_data: bool = False

    @property
    def parameters(self) -> list[str]:
        """The name under which each free variable is reported."""
        names = [rv.name for rv in self.model.free_RVs if rv.name not in self.summed]
        return [self.stand_ins.get(name, name) for name in names]

    @cached_property
    def with_summed(self) -> list[str]:
        """The `summed` variables, and the reported deterministics that read them."""
        model, summed = self.model, {self.model[name] for name in self.summed}
        return [
            each.name
            for each in (*model.free_RVs, *model.deterministics)
            if each.name not in self.hidden
            and summed.intersection(ancestors([each], blockers=model.free_RVs))
        ]

    @property
    def deterministics(self) -> list[str]:
        """The other variables that are reported."""
        others = {*self.hidden, *self.stand_ins.values(), *self.with_summed}
        return [each.name for each in self.model.deterministics if each.name not in others]

    @property
    def improper(self) -> list[str]:
        """The free variables whose priors have no integral."""
        return evidence.improper(self.model)

    @cached_property
    def no_evidence(self) -> list[str]:
        """A sentence for each reason why the integral of the density is not the evidence."""
        return evidence.reasons_for_no_evidence(self.model)

    @property
    def evidence_notes(self) -> list[str]:
        """The sentences that go with the evidence, or with its absence."""
        return self.no_evidence or [DATA_DEPENDENT_EVIDENCE] * self.priors_from_data

    @property
    def formulas(self) -> list[str]:
        """A line of text for each variable."""
        return [" ".join(line.split()) for line in self.model.str_repr().splitlines()]

    @property
    def observations(self) -> list[np.ndarray]:
        """A copy of the values of each observed variable."""
        values = as_tensors([self.model.rvs_to_values[rv] for rv in self.model.observed_RVs])
        pairs = zip(evaluate(values, {}), self.model.observed_RVs, strict=True)
        return [np.array(each, rv.dtype) for each, rv in pairs]

    @property
    def by_row(self) -> list[str]:
        """The deterministic arrays that read data with an entry for each observed row.

        From their draws and the parameters', those data could be worked out.
        """
        model = self.model
        lengths = {length for each in self.observations for length in each.shape} - {1}

        def reads_rows(variable: Any) -> bool:
            read = arrays(ancestry([variable], set(model.free_RVs))).values()
            return any(lengths.intersection(np.shape(each)) for each in read)

        return [
            name for name in self.deterministics if model[name].ndim and reads_rows(model[name])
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

    def labels(self, parameters: Sequence[Parameter]) -> dict[str, list[Any]]:
        """Return the labels along the variables' dimensions, as numbers or else as text."""
        return {
            dim: [
                label if isinstance(label, int | float) else text
                for label, text in zip(pd.Index(given).tolist(), texts, strict=True)
            ]
            for parameter in parameters
            for dim, texts in parameter.coords.items()
            for given in [self.model.coords.get(dim) or range(len(texts))]
        }

    def tree(self, draws: dict[str, Floats], log_likelihood: dict[str, Floats]) -> xr.DataTree:
        """Label draws and any log likelihoods, whose first axes are chain and draw."""
        dims = {
            name: list(self.parameter(name, value.shape[2:]).coords)
            for name, value in draws.items()
        }
        coords, declared = coords_and_dims_for_inferencedata(self.model)
        posterior = dict_to_dataset(draws, coords=coords, dims=dims, skip_event_dims=False)
        if self.last_dims:
            posterior = posterior.transpose(..., *self.last_dims, missing_dims="ignore")
        data = {group: values.copy(deep=True) for group, values in self.data.items()}
        if log_likelihood:
            data["log_likelihood"] = dict_to_dataset(
                log_likelihood, coords=coords, dims=declared, skip_event_dims=True
            )
        return xr.DataTree.from_dict({"posterior": posterior, **data})


def copied(model: Any) -> ModelCopy:
    """Copy a PyMC or a Bambi model."""
    with isolated():
        return from_pymc(model) if isinstance(model, BaseModel) else from_bambi(built(model))


def from_pymc(model: BaseModel) -> ModelCopy:
    """Copy a PyMC model, or say why it can have no twin."""
    if model.parent is not None:
        raise InputError("this model is nested in another; pass the outermost one")
    if not model.free_RVs:
        raise InputError("the model has no free variables, so it has no posterior")
    coords, dims = coords_and_dims_for_inferencedata(model)
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    data = {
        group: dict_to_dataset(copy.deepcopy(values), coords=coords, dims=dims, sample_dims=[])
        for group, values in groups.items()
        if values
    }
    return ModelCopy(model=frozen(model), data=data)


def copied_arrays(outputs: Sequence[Any]) -> dict[Any, Any]:
    """Return a constant with its own copy of the array, for each constant and shared variable.

    PyTensor keeps the very array that it was given, which its owner may go on to change.
    """
    return {
        each: each.type.constant_type(type=each.type, data=copy.copy(array), name=each.name)
        for each, array in arrays(ancestors(outputs)).items()
    }


def frozen(model: BaseModel, fixed: Mapping[str, Any] = {}) -> pm.Model:
    """Return a copy of a model whose data are constants, and which shares no array with it.

    So are the free variables that ``fixed`` gives values for.
    """
    bare = object.__new__(type(model))  # PyMC cannot copy initial values
    vars(bare).update(vars(model), rvs_to_initial_values={})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected variables likely created by GP objects")
        bare = pm.do(bare, dict(fixed)) if fixed else bare
        graph = fgraph_from_model(freeze_dims_and_data(bare))[0]
    graph.replace_all(copied_arrays(graph.outputs).items(), import_missing=True)
    result = model_from_fgraph(graph, mutate_fgraph=True)
    order = [each.name for each in (*model.free_RVs, *model.deterministics)]
    for variables in (result.free_RVs, result.deterministics):
        variables.sort(key=lambda variable: order.index(variable.name))
    for rv, value in model.rvs_to_initial_values.items():
        start = evaluate(as_tensors([value]), {})[0] if isinstance(value, Variable) else value
        if rv.name not in fixed:
            result.set_initval(result[rv.name], copy.copy(start))
    return result


def built(model: Any) -> Any:
    """Return a Bambi model if it is built, and otherwise a built copy."""
    if not model.built:
        model = copy.copy(model)
        model.build()
    return model


def from_bambi(spec: Any) -> ModelCopy:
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
    return ModelCopy(
        model=model,
        data=plain.data,
        stand_ins=stand_ins,
        rescaled=rescaled,
        hidden=tuple(spec.family.likelihood.params),
        last_dims=tuple(dim for dim in model.coords if dim.endswith("__factor_dim")),
        priors_from_data=_has_scaled_priors(spec),
    )


def _has_scaled_priors(spec: Any) -> bool:
    """Say whether a Bambi model has a default prior of a kind that is scaled by the data."""
    parts = spec.parameters
    owners = [*parts[spec.family.likelihood.parent].terms.values(), *map(parts.get, _SCALED)]
    priors = [getattr(each, "prior", None) for each in owners]
    return spec.auto_scale and any(getattr(prior, "auto_scale", False) for prior in priors)


def _aliased(term: Any) -> str:
    """Return the name of a Bambi term in its PyMC model."""
    return term.alias or term.name


def _rename(model: pm.Model, old: str, new: str) -> None:
    rv = model.named_vars[new] = model.named_vars.pop(old)
    value = model.rvs_to_values[rv]
    rv.name, value.name = new, value.name.replace(old, new, 1)
    if old in model.named_vars_to_dims:
        model.named_vars_to_dims[new] = model.named_vars_to_dims.pop(old)
