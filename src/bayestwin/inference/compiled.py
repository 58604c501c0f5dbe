"""PyTensor functions of a PyMC model, compiled once for all models of the same structure."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, clone_replace, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.type import TensorType

from bayestwin.inference.isolation import LOCK, isolated, strict_arithmetic
from bayestwin.inference.machine_code import compile_graph
from bayestwin.target import LOG_JACOBIAN

_LARGEST_CACHED_CONSTANT = 10_000  # beyond this, a cached function would keep the user's rows alive


def compile_model(model: pm.Model, names: Sequence[str]) -> tuple["Functions", list[Any]]:
    """Return functions for the model, and its data as the trailing arguments that they take.

    ``names`` are the variables that `Functions.parameters` is to return.
    """
    functions = Functions(model, tuple(names))
    # Numba compiles again for each memory layout, so give it only one.
    data = [np.array(shared.get_value(borrow=True), order="C") for shared in functions.shared]
    return _first_alike(functions) if functions.reusable else functions, data


@lru_cache(maxsize=32)
def _first_alike(functions: "Functions") -> "Functions":
    return functions


class Functions:
    """Lazily compiled functions that take the model's data as arguments.

    Two instances are equal if their models differ only in those data. Only the gradient is worth
    compiling to machine code; the rest run a few times, in NumPy.
    """

    def __init__(self, model: pm.Model, names: tuple[str, ...]) -> None:
        self.model, self.names = model, names
        self.shared: list[Any] = []
        self.reusable = True
        self._structure = self._trace()
        self._gradients: dict[bool, Callable[..., Any]] = {}

    def _trace(self) -> Hashable:
        """Describe the graph by its operations and their wiring, and collect its data."""
        model = self.model
        numbers: dict[Any, int] = {}
        steps: list[Hashable] = []

        def number(variable: Any) -> int:
            if variable not in numbers:
                numbers[variable] = len(numbers)
                if isinstance(variable, SharedVariable) and isinstance(variable.type, TensorType):
                    self.shared.append(variable)
                constant = isinstance(variable, Constant)
                if constant and np.size(variable.data) > _LARGEST_CACHED_CONSTANT:
                    self.reusable = constant = False
                steps.append(variable.signature() if constant else variable.type)
            return numbers[variable]

        observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        roots = [*model.basic_RVs, *model.potentials, *(model[name] for name in self.names)]
        for node in toposort([*roots, *observed]):
            steps.append((node.op, *map(number, node.inputs), *map(number, node.outputs)))
        steps += [(root.name, number(root), model.rvs_to_transforms.get(root)) for root in roots]
        steps += [number(value) for value in observed]
        # In a fixed order, models that differ only in the variables that they report share code.
        self.shared.sort(key=lambda variable: variable.name or "")
        steps += map(number, self.shared)
        return tuple(steps)

    def __hash__(self) -> int:
        return hash(self._structure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Functions) and self._structure == other._structure

    def _with_data(self, inputs: list[Any], outputs: list[Any]) -> tuple[list[Any], list[Any]]:
        data = {shared: shared.type() for shared in self.shared}
        return [*inputs, *data.values()], clone_replace(outputs, data)

    def _log_density(self) -> Any:
        model = self.model
        terms = [
            each for each in (*model.basic_RVs, *model.potentials) if each.name != LOG_JACOBIAN
        ]
        return model.logp(terms, jacobian=False)

    def _log_jacobian(self) -> Any:
        model = self.model
        terms = [each for each in model.potentials if each.name == LOG_JACOBIAN]
        for rv in model.free_RVs:
            if (transform := model.rvs_to_transforms[rv]) is not None:
                terms.append(transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs))
        return sum(term.sum() for term in model.replace_rvs_by_values(terms)) if terms else 0.0

    @cached_property
    @isolated()
    def unconstrain(self) -> Callable[..., list[Any]]:
        """``(*free variables, *data) -> transformed values``."""
        model = self.model
        natural = {rv: rv.type() for rv in model.free_RVs}
        values = [
            value if transform is None else transform.forward(value, *rv.owner.inputs)
            for rv, value in natural.items()
            for transform in [model.rvs_to_transforms[rv]]
        ]
        return _in_numpy(*self._with_data(list(natural.values()), clone_replace(values, natural)))

    @cached_property
    @isolated()
    def parameters(self) -> Callable[..., list[Any]]:
        """``(*transformed values, *data) -> named variables``, over a leading axis of draws."""
        model = self.model
        named = model.replace_rvs_by_values([model[name] for name in self.names])
        batches = {
            value: pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape))
            for value in model.value_vars
        }
        return _in_numpy(*self._with_data(list(batches.values()), vectorize_graph(named, batches)))

    @cached_property
    @isolated()
    def log_density(self) -> Callable[..., list[Any]]:
        """``(*transformed values, *data) -> [log density without Jacobians]``."""
        return _in_numpy(*self._with_data(self.model.value_vars, [self._log_density()]))

    @cached_property
    @isolated()
    def _density_graph(self) -> tuple[list[Any], Any, Callable[..., list[Any]]]:
        """Return inputs and log density, with every term of the data alone made an input."""
        weight, values = pt.dscalar("jacobian"), self.model.value_vars
        total = self._log_density() + weight * self._log_jacobian()
        data, (total,) = self._with_data([], [total])
        total = rewrite_pregrad(total)
        terms = {term: term.type() for term in _fixed_terms(total, [*values, weight])}
        inputs = [*values, weight, *terms.values()]
        return inputs, clone_replace(total, terms), _in_numpy(data, list(terms))

    def fixed_terms(self, data: Sequence[Any]) -> list[Any]:
        """Return the trailing arguments of `gradient`, which are computed once and not compiled."""
        with np.errstate(all="ignore"):
            return [np.asarray(term, order="C") for term in self._density_graph[2](*data)]

    def _gradient_graph(self) -> tuple[list[Any], list[Any]]:
        inputs, total, _ = self._density_graph
        slopes = pytensor.grad(total, self.model.value_vars, disconnected_inputs="ignore")
        return inputs, [total, *slopes]

    def gradient(self, *arguments: Any, machine_code: bool) -> Callable[..., Any]:
        """Return a function that gives the log density and then its gradients.

        It takes the transformed values, the weight of the Jacobian and the fixed terms. No size is
        built into the graph, so it serves any number of parameters.
        """
        with isolated(), strict_arithmetic():
            if machine_code not in self._gradients:
                graph = self._gradient_graph()
                function = compile_graph(*graph, arguments) if machine_code else _in_numpy(*graph)
                self._gradients[machine_code] = function
            return self._gradients[machine_code]


def _fixed_terms(output: Any, inputs: list[Any]) -> list[Any]:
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


def _in_numpy(inputs: list[Any], outputs: list[Any]) -> Callable[..., list[Any]]:
    function = pm.compile(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")

    def locked(*arguments: Any) -> list[Any]:
        with LOCK:
            return function(*arguments)

    return locked
