"""The PyTensor graphs of a PyMC model, built once for all models of the same structure."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.type import TensorType

from bayestwin.errors import InputError
from bayestwin.inference.isolation import isolated, strict_arithmetic
from bayestwin.inference.machine_code import compile_graph
from bayestwin.target import LOG_JACOBIAN

_LARGEST_CACHED_CONSTANT = 10_000  # beyond this, a cached function would keep the user's rows alive


class Terms(NamedTuple):
    """Arrays whose entries add up to a model's log density, and to its log Jacobian."""

    density: list[Any]
    jacobian: list[Any]


class Graphs:
    """A model's terms, gradient and variables, as graphs of its transformed values.

    Each is built on first use. The model's data stay in them as shared variables.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model, self.values = model, model.value_vars
        self._variables: dict[tuple[str, ...], list[Any]] = {}
        self._machine_code: Callable[..., Any] | None = None

    @cached_property
    @isolated()
    def unconstrained(self) -> tuple[list[Any], list[Any]]:
        """Inputs for the free variables, and the transformed values as graphs of those."""
        model = self.model
        free = {rv: rv.type() for rv in model.free_RVs}
        values = [
            value if transform is None else transform.forward(value, *rv.owner.inputs)
            for rv, value in free.items()
            for transform in [model.rvs_to_transforms[rv]]
        ]
        return list(free.values()), as_tensors(clone_replace(values, free))

    @isolated()
    def variables(self, names: tuple[str, ...]) -> list[Any]:
        """Return the graphs of some free variables and deterministics."""
        if names not in self._variables:
            named = self.model.replace_rvs_by_values([self.model[name] for name in names])
            self._variables[names] = self._stabilised(as_tensors(named)) if names else []
        return self._variables[names]

    @cached_property
    @isolated()
    def log_likelihood(self) -> list[Any]:
        """The log density of each observation, for each observed variable."""
        return self._stabilised(as_tensors(self.model.logp(self.model.observed_RVs, sum=False)))

    def _stabilised(self, outputs: list[Any]) -> list[Any]:
        """Return a copy of a graph, rewritten so that ``log(sigmoid(x))`` and its like hold."""
        return list(rewrite_pregrad(clone_replace(outputs)))

    def _written_terms(self) -> Terms:
        """Return the terms as PyMC writes them."""
        model = self.model
        jacobian = [each for each in model.potentials if each.name == LOG_JACOBIAN]
        others = [each for each in (*model.basic_RVs, *model.potentials) if each not in jacobian]
        for rv in model.free_RVs:
            if (transform := model.rvs_to_transforms[rv]) is not None:
                jacobian.append(transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs))
        return Terms(
            as_tensors(model.logp(others, jacobian=False, sum=False)),
            as_tensors(model.replace_rvs_by_values(jacobian)) if jacobian else [],
        )

    @cached_property
    @isolated()
    def stable_terms(self) -> Terms:
        """The terms, in a form that is safe to differentiate."""
        density, jacobian = self._written_terms()
        stable = self._stabilised([*density, *jacobian])
        return Terms(stable[: len(density)], stable[len(density) :])

    @property
    def terms(self) -> Terms:
        """The terms as they are evaluated."""
        return self.stable_terms

    @cached_property
    @isolated()
    def totals(self) -> list[Any]:
        """The log density without Jacobians, and the log Jacobian."""
        return [pt.add(np.float64(0), *(term.sum() for term in terms)) for terms in self.terms]

    def _slopes(self, total: Any) -> list[Any]:
        try:
            return list(pytensor.grad(total, self.values, disconnected_inputs="ignore"))
        except (NotImplementedError, NullTypeGradError) as error:
            raise InputError(
                "the model's density needs a gradient, and one of its operations has none; "
                f"PyTensor says: {error}"
            ) from error

    @cached_property
    @isolated()
    def weighted(self) -> tuple[list[Any], list[Any]]:
        """Inputs for a weight on each entry of each term, and the outputs that go with them.

        Those are the gradient of the weighted sum, by transformed value, and then the `totals`.
        """
        terms = [*self.terms.density, *self.terms.jacobian]
        weights = [pt.tensor(dtype="float64", shape=term.type.shape) for term in terms]
        total = pt.add(*((each * term).sum() for each, term in zip(weights, terms, strict=True)))
        outputs = as_tensors([*self._slopes(total), *self.totals])
        # These rewrites keep NaN in a branch that is not taken out of the gradient.
        return weights, list(rewrite_graph(outputs, include=("canonicalize",), clone=True))

    @cached_property
    @isolated()
    def _sampled(self) -> tuple[list[Any], list[Any], Any]:
        """The parts of the density that read only data, inputs for them, and the density."""
        weight = pt.dscalar("jacobian")
        total = self.totals[0] + weight * self.totals[1]
        fixed = {part: part.type() for part in _fixed_parts(total, [*self.values, weight])}
        return list(fixed), [weight, *fixed.values()], clone_replace(total, fixed)

    @property
    def fixed_parts(self) -> list[Any]:
        """The graphs of the trailing arguments of `machine_code`, which read only the data."""
        return self._sampled[0]

    def machine_code(self, *arguments: Any) -> Callable[..., Any]:
        """Return a compiled function that gives the log density and then its gradients.

        It takes the transformed values, the weight of the Jacobian and the `fixed_parts`. No size
        is built into it, so it serves any number of parameters.
        """
        with isolated(), strict_arithmetic():
            if self._machine_code is None:
                _, inputs, total = self._sampled
                outputs = [total, *self._slopes(total)]
                self._machine_code = compile_graph([*self.values, *inputs], outputs, arguments)
            return self._machine_code


def as_tensors(outputs: Sequence[Any]) -> list[Any]:
    """Return graphs with the named dimensions of ``pymc.dims`` written as plain axes."""
    outputs = [pt.as_tensor(each, allow_xtensor_conversion=True) for each in outputs]
    if not any(hasattr(each.type, "dims") for each in ancestors(outputs)):
        return outputs
    return list(rewrite_graph(outputs, include=("lower_xtensor",), clone=True))


def _fixed_parts(output: Any, inputs: list[Any]) -> list[Any]:
    """Return the largest parts of a graph that depend on none of the inputs, except constants."""
    varying, nodes = set(inputs), list(toposort([output]))
    for node in nodes:
        if varying.intersection(node.inputs) or not all(
            isinstance(each.type, TensorType) for each in node.outputs
        ):
            varying.update(node.outputs)
    used = (each for node in nodes if node.outputs[0] in varying for each in node.inputs)
    return [
        each for each in dict.fromkeys(used) if not (each in varying or isinstance(each, Constant))
    ]


def cached_graphs(model: pm.Model, names: Sequence[str]) -> tuple[Graphs, dict[Any, Any]]:
    """Return the graphs of the first model that differed from this one only in its data.

    With them comes this model's value for each of their shared variables. ``names`` are the
    variables that will be asked for.
    """
    structure = _Structure(model, names)
    first = _first_alike(structure) if structure.reusable else structure
    values = [shared.get_value() for shared in structure.shared]
    return first.graphs, dict(zip(first.shared, values, strict=True))


@lru_cache(maxsize=32)
def _first_alike(structure: "_Structure") -> "_Structure":
    return structure


class _Structure:
    """A model's operations and their wiring. Two are equal if only their shared data differ."""

    def __init__(self, model: pm.Model, names: Sequence[str]) -> None:
        self.graphs, self.reusable = Graphs(model), True
        self.shared: list[Any] = []
        numbers: dict[Any, int] = {}
        steps: list[Hashable] = []

        def number(variable: Any) -> int:
            if variable not in numbers:
                numbers[variable] = len(numbers)
                if isinstance(variable, SharedVariable) and hasattr(variable.type, "dtype"):
                    self.shared.append(variable)
                constant = isinstance(variable, Constant)
                if constant and np.size(variable.data) > _LARGEST_CACHED_CONSTANT:
                    self.reusable = constant = False
                steps.append(variable.signature() if constant else variable.type)
            return numbers[variable]

        observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        roots = [*model.basic_RVs, *model.potentials, *(model[name] for name in names)]
        for node in toposort([*roots, *observed]):
            steps.append((node.op, *map(number, node.inputs), *map(number, node.outputs)))
        steps += [(root.name, number(root), model.rvs_to_transforms.get(root)) for root in roots]
        steps += [number(value) for value in observed]
        self._steps = tuple(steps)

    def __hash__(self) -> int:
        return hash(self._steps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Structure) and self._steps == other._steps
