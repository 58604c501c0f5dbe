"""A PyMC model as functions of one unconstrained vector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.pytensorf import find_rng_nodes

from bayestwin._support.typing import Floats, Seed
from bayestwin.errors import InputError, listing
from bayestwin.inference.batched import Batched, Packing, evaluate
from bayestwin.inference.graphs import Graphs
from bayestwin.inference.isolation import isolated


@dataclass(frozen=True, eq=False)
class LogDensity:
    """A log density and its gradient in machine code, as a function of one vector.

    ``function`` takes each transformed value, which is a slice of the vector, and then ``fixed``.
    """

    function: Callable[..., Any]
    packing: Packing
    fixed: list[np.ndarray]

    def __call__(self, u: Floats) -> tuple[float, Floats]:
        """Return the log density and its gradient."""
        value, *slopes = self.function(*self.packing.split(u), *self.fixed)
        return float(value), np.concatenate(slopes, axis=None)


class FlatModel:
    """The free variables end to end, as PyMC transforms them, and what can be computed from them.

    Methods take many vectors at once, with shape (m, size), and run in NumPy. A sampler, which
    takes one at a time, needs `machine_code`.

    Parameters
    ----------
    start
        Transformed values of the free variables, which give their shapes.
    data
        Values for the graphs' shared variables.

    Attributes
    ----------
    slices
        The place of each free variable in the vector.
    """

    def __init__(self, graphs: Graphs, start: Sequence[Floats], data: Mapping[Any, Any]) -> None:
        self.graphs, self._data = graphs, dict(data)
        self.start = dict(zip(graphs.values, start, strict=True))
        self.packing = Packing(each.shape for each in start)
        self.size: int = self.packing.size
        names = [rv.name for rv in graphs.model.free_RVs]
        self.slices = dict(zip(names, self.packing.slices, strict=True))
        self._variables: dict[tuple[str, ...], Batched] = {}
        self._gradients: dict[bool, Batched] = {}

    @isolated()
    def _batched(self, outputs: Sequence[Any], inputs: Any = (), data: Any = ()) -> Batched:
        """Return the outputs as a function of the vector, and of any further inputs."""
        return Batched(self.start | dict(inputs), outputs, self._data | dict(data))

    def _evaluated(self, names: Sequence[str]) -> Batched:
        if (key := tuple(names)) not in self._variables:
            outputs = self.graphs.variables(key)
            self._variables[key] = self._batched(outputs, dict.fromkeys(find_rng_nodes(outputs), 0))
        return self._variables[key]

    def values(self, names: Sequence[str], vectors: Floats, seed: Seed = 0) -> dict[str, Floats]:
        """Return the named variables, each with a first axis over the vectors.

        A deterministic that holds a distribution is drawn afresh for each vector, from ``seed``.
        """
        function, seeds = self._evaluated(names), vectors[:, :0]
        if generators := function.inputs.size - self.size:
            seeds = 2**53 * np.random.default_rng(seed).random((len(vectors), generators))
        return dict(zip(names, function.unpacked(vectors, seeds), strict=True))

    @cached_property
    def _unconstrain(self) -> Batched:
        free, values = self.graphs.unconstrained
        with isolated():
            start = dict(zip(free, self._evaluated(list(self.slices)).example, strict=True))
            return Batched(start, values, self._data)

    def unconstrain(self, free: Mapping[str, ArrayLike]) -> Floats:
        """Return the vectors for values of the free variables, which have any leading axes."""
        function = self._unconstrain
        return function(*as_rows(free, list(self.slices), function.inputs))

    @cached_property
    def _totals(self) -> Batched:
        return self._batched(self.graphs.totals)

    def log_density(self, vectors: Floats, *, jacobian: bool = True) -> Floats:
        """Return the log density, which is minus infinity where it is undefined."""
        return _added(self._totals(vectors), jacobian=jacobian)

    @cached_property
    def _terms(self) -> Batched:
        terms = [*self.graphs.terms.density, *self.graphs.terms.jacobian]
        with isolated():
            return self._batched([pt.switch(pt.isnan(term), -np.inf, term) for term in terms])

    def log_terms(self, vectors: Floats) -> Floats:
        """Return the terms (m, n_terms) whose sum is the log density with its Jacobian."""
        return self._terms(vectors)

    def _weights(self, *, jacobian: bool) -> dict[Any, Floats]:
        """Return weights under which the terms add up to the log density."""
        weights, count = self.graphs.weighted[0], len(self.graphs.terms.density)
        return {
            weight: np.full(shape, float(jacobian or at < count))
            for at, (weight, shape) in enumerate(
                zip(weights, self._terms.outputs.shapes, strict=True)
            )
        }

    def density(self, vectors: Floats, *, jacobian: bool = True) -> tuple[Floats, Floats]:
        """Return the `log_density` and its gradient."""
        if jacobian not in self._gradients:
            weights = self._weights(jacobian=jacobian)
            self._gradients[jacobian] = self._batched(self.graphs.weighted[1], data=weights)
        results = self._gradients[jacobian](vectors)
        return _added(results[:, -2:], jacobian=jacobian), results[:, :-2]

    @cached_property
    def _weighted(self) -> Batched:
        return self._batched(self.graphs.weighted[1][:-2], self._weights(jacobian=True))

    def weighted_gradient(self, vectors: Floats, weights: Floats) -> Floats:
        """Return each row's gradient of ``sum(weights * log_terms)``, with the weights fixed."""
        return self._weighted(vectors, weights)

    @cached_property
    @isolated()
    def _fixed_parts(self) -> list[np.ndarray]:
        parts = self.graphs.fixed_parts
        # Numba compiles again for each memory layout, so give it only one.
        values = zip(evaluate(parts, self._data), parts, strict=True)
        return [np.array(value, part.dtype, order="C") for value, part in values]

    def machine_code(self, *, jacobian: bool) -> LogDensity:
        """Return `density` for one vector, compiled."""
        fixed = [np.array(float(jacobian)), *self._fixed_parts]
        start = self.packing.split(np.concatenate(list(self.start.values()), axis=None))
        return LogDensity(self.graphs.machine_code(*start, *fixed), self.packing, fixed)


def as_rows(values: Mapping[str, ArrayLike], names: list[str], packing: Packing) -> list[Floats]:
    """Return each named value as rows (m, entries), whatever its leading axes."""
    if missing := [name for name in names if name not in values]:
        raise InputError(f"no value for {listing(missing)}; got {listing(values)}")
    arrays = [np.asarray(values[name], float) for name in names]
    count = int(np.prod(arrays[0].shape[: arrays[0].ndim - len(packing.shapes[0])]))
    places = zip(arrays, packing.slices, strict=True)
    return [each.reshape(count, place.stop - place.start) for each, place in places]


def _added(totals: Floats, *, jacobian: bool) -> Floats:
    """Return log densities from rows of `Graphs.totals`."""
    with np.errstate(invalid="ignore"):
        return np.fmax(totals[:, 0] + totals[:, 1] if jacobian else totals[:, 0], -np.inf)
