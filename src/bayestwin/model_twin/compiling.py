"""From a user's PyMC or Bambi model to its `Graph`, which is kept while the model is unchanged."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from pymc.model.core import BaseModel
from pytensor.graph import Variable

from bayestwin.errors import InputError, listing
from bayestwin.inference.ancestry import ancestry, digest, is_users_code
from bayestwin.inference.isolation import isolated
from bayestwin.model_twin import model_copy
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.progress import Progress

_COMPILED: WeakKeyDictionary[BaseModel, tuple[Any, Graph]] = WeakKeyDictionary()


def compiled(model: Any, progress: Progress) -> Graph:
    """Compile a PyMC or Bambi model, unless that was done and the model has not changed since."""
    with isolated():
        spec = None if isinstance(model, BaseModel) else model_copy.built(model)
        own = model if spec is None else spec.backend.model
        state = spec is None, _state(own)
        if own not in _COMPILED or _COMPILED[own][0] != state:
            with progress.stage("Compiling the model", slow=True):
                _COMPILED[own] = state, _graph(own, spec)
        return _COMPILED[own][1]


def _graph(model: BaseModel, spec: Any) -> Graph:
    """Return the graph of a PyMC model, or of the Bambi model ``spec`` that it belongs to."""
    try:
        source = model_copy.copied(model if spec is None else spec)
        summed = tuple(value.name for value in source.model.discrete_value_vars)
        if len(summed) == len(source.model.free_RVs):
            raise InputError(f"a twin needs a continuous variable besides {listing(summed)}")
        return Graph(replace(source, summed=summed))
    except InputError:
        raise
    except (ValueError, IndexError, NotImplementedError) as error:
        raise InputError(f"the model's density cannot be evaluated: {error}") from error


def _state(model: BaseModel) -> object:
    """Return a value that changes with the model's variables, coords, starts and arrays.

    A user's own function may read anything, so a model that has one is never the same twice.
    """
    initial = list(model.rvs_to_initial_values.values())
    symbolic = [each for each in initial if isinstance(each, Variable)]
    roots = [*model.named_vars.values(), *model.rvs_to_values.values(), *symbolic]
    variables = ancestry([*roots, *model.dim_lengths.values()])
    if any(each.owner and is_users_code(each.owner.op) for each in variables):
        return object()
    return (
        list(model.named_vars),
        dict(model.coords),
        list(map(id, [*initial, *model.rvs_to_transforms.values()])),
        digest(variables),
    )
