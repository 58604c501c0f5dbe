"""A model's density and variables, compiled as functions of one unconstrained vector."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import find_rng_nodes, rewrite_pregrad
from pytensor.graph import clone_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph

from bayestwin import limits
from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, listing
from bayestwin.inference.isolation import LOCK, isolated
from bayestwin.inference.machine_code import compile_graph
from bayestwin.model_twin import dependence
from bayestwin.model_twin.rowwise import Rowwise
from bayestwin.model_twin.source import Source

_JITTERED_STARTS = 4
_PRIOR_STARTS = 12


class Graph:
    """The free variables end to end, as PyMC transforms them, and what can be computed from them.

    Methods take vectors of shape (m, size). Build it inside `isolated`.

    Attributes
    ----------
    slices
        The place of each free variable in the vector.
    starts
        PyMC's initial point, jittered copies of it, and draws from the prior.
    shapes
        Of the free variables and the deterministics.
    nonlinear
        The free variables that meet anything but arithmetic in the density or in their transform.
    """

    def __init__(self, source: Source) -> None:
        self.source, self.model = source, (model := source.model)
        first = list(make_initial_point_fn(model=model)(0).values())
        ends = np.cumsum([value.size for value in first]).tolist()
        self.size: int = ends[-1]
        limits.TWIN_PARAMETERS.check(self.size)
        self.slices = {
            rv.name: slice(end - value.size, end)
            for rv, value, end in zip(model.free_RVs, first, ends, strict=True)
        }
        self.starts = self._starts(np.concatenate(first, axis=None, dtype=float))
        self._vector = pt.dvector(shape=(self.size,))
        self._pieces = {
            model.rvs_to_values[rv]: self._vector[self.slices[rv.name]].reshape(value.shape)
            for rv, value in zip(model.free_RVs, first, strict=True)
        }
        self._functions: dict[tuple[str, ...], Callable[..., list[Floats]]] = {}

        weight = pt.dscalar()
        plain = model.logp(jacobian=False)
        total = rewrite_pregrad(plain + weight * self._log_jacobian())
        if find_rng_nodes([total]):
            raise InputError(
                "the model's density is random, as with pm.Minibatch or pm.Simulator, or a "
                "distribution from .dist() that is used as a value"
            )
        values = {value: rv.name for rv, value in zip(model.free_RVs, self._pieces, strict=True)}
        natural = model.replace_rvs_by_values(model.free_RVs)
        self.nonlinear = dependence.nonlinear([total, *natural], values)
        slopes = pytensor.grad(total, list(values), disconnected_inputs="ignore")
        joined = pt.concatenate([each.ravel() for each in (*slopes, total)])
        outputs = clone_replace([joined], self._pieces)
        function = compile_graph([self._vector, weight], outputs, [self.starts[0], np.ones(())])
        self._gradient = Rowwise(function, self.size + 1)

        names = [*self.slices, *(each.name for each in model.deterministics)]
        self.initial = {
            name: value[0] for name, value in self.values(names, self.starts[:1]).items()
        }
        self.shapes = {name: value.shape for name, value in self.initial.items()}

    def _starts(self, initial: Floats) -> Floats:
        jitter = np.random.default_rng(0).uniform(-1, 1, (_JITTERED_STARTS, self.size))
        starts = [initial, *(initial + jitter)]
        improper = self.source.improper
        proper = {rv: "prior" for rv in self.model.free_RVs if rv.name not in improper}
        # Some priors cannot be drawn from, and some draws overflow.
        with suppress(NotImplementedError, ValueError), np.errstate(all="ignore"):
            draw = make_initial_point_fn(model=self.model, overrides=proper)
            for seed in range(_PRIOR_STARTS):
                starts.append(np.concatenate(list(draw(seed).values()), axis=None))
        return np.array(starts)

    def _log_jacobian(self) -> Any:
        model = self.model
        terms = [
            transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs).sum()
            for rv in model.free_RVs
            if (transform := model.rvs_to_transforms[rv]) is not None
        ]
        return sum(model.replace_rvs_by_values(terms)) if terms else 0.0

    def density(self, vectors: Floats, *, jacobian: bool = True) -> tuple[Floats, Floats]:
        """Return the log density (minus infinity where it is undefined) and its gradient."""
        results = self._gradient(vectors, float(jacobian))
        return np.where(np.isnan(results[:, -1]), -np.inf, results[:, -1]), results[:, :-1]

    def values(self, names: Sequence[str], vectors: Floats) -> dict[str, Floats]:
        """Return the named variables, each with a first axis over the vectors."""
        if (key := tuple(names)) not in self._functions:
            with isolated():
                named = self.model.replace_rvs_by_values([self.model[name] for name in names])
                self._functions[key] = _batched([self._vector], clone_replace(named, self._pieces))
        return dict(zip(names, self._functions[key](vectors), strict=True))

    def _unconstrained(self, free: dict[Any, Any]) -> Any:
        """Return the graph of the vector, given those of the free variables."""
        pieces = [
            value if transform is None else transform.forward(value, *rv.owner.inputs)
            for rv in self.model.free_RVs
            for value, transform in [(free[rv], self.model.rvs_to_transforms[rv])]
        ]
        return clone_replace(pt.concatenate([piece.ravel() for piece in pieces]), free)

    @cached_property
    @isolated()
    def _unconstrain(self) -> Callable[..., list[Floats]]:
        free = {rv: rv.type() for rv in self.model.free_RVs}
        return _batched(list(free.values()), [self._unconstrained(free)])

    def unconstrain(self, free: Mapping[str, ArrayLike]) -> Floats:
        """Return the vectors for values of the free variables, which have any leading axes."""
        return self._unconstrain(*self._rows(free, list(self.slices)))[0]

    @cached_property
    @isolated()
    def _to_free(self) -> Callable[..., list[Floats]]:
        model, stand_ins = self.model, self.source.stand_ins
        given = {rv: rv.type() for rv in model.free_RVs}
        free, log_volume = dict(given), pt.constant(0.0)
        for rv in given:
            if rv.name in stand_ins:
                stand_in = model[stand_ins[rv.name]]
                line = [stand_in, pytensor.grad(stand_in.sum(), rv)]
                origin, slope = clone_replace(line, free | {rv: pt.zeros_like(given[rv])})
                free[rv] = (given[rv] - origin) / slope
                log_volume -= pt.log(abs(slope)).sum()
        return _batched(list(given.values()), [*free.values(), log_volume])

    def to_free(self, reported: Mapping[str, ArrayLike]) -> tuple[dict[str, Floats], Floats]:
        """Return the free variables for the reported ones, and the log Jacobian of that map."""
        names = self.source.parameters
        first = np.shape(reported[names[0]])
        leading = first[: len(first) - len(self.shapes[names[0]])]
        *free, log_volume = (
            value.reshape(leading + value.shape[1:])
            for value in self._to_free(*self._rows(reported, names))
        )
        return dict(zip(self.slices, free, strict=True)), log_volume

    def _rows(self, values: Mapping[str, ArrayLike], names: Sequence[str]) -> list[Floats]:
        if missing := [name for name in names if name not in values]:
            raise InputError(f"no value for {listing(missing)}; got {listing(values)}")
        return [np.asarray(values[name], float).reshape(-1, *self.shapes[name]) for name in names]

    @cached_property
    def labels(self) -> list[str]:
        """A name for each coordinate of the vector, for messages."""
        labels = []
        for name, place in zip(self.source.parameters, self.slices.values(), strict=True):
            own, count = (
                self.source.parameter(name, self.shapes[name]).labels,
                place.stop - place.start,
            )
            labels += own if len(own) == count else [name] * count
        return labels

    def count(self, name: str) -> int:
        """Return the number of entries of a variable."""
        return prod(self.shapes[name])


def _batched(inputs: list[Any], outputs: list[Any]) -> Callable[..., list[Floats]]:
    """Compile for NumPy, with a first axis added to every input and output."""
    batches = {each: pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape)) for each in inputs}
    outputs = rewrite_graph(outputs, include=("canonicalize",), clone=True)
    vectorised = vectorize_graph(outputs, batches)
    function = pm.compile(
        list(batches.values()), vectorised, mode="FAST_COMPILE", on_unused_input="ignore"
    )

    def call(*arguments: Floats) -> list[Floats]:
        with LOCK, np.errstate(all="ignore"):
            results = function(*arguments)
        return [
            np.broadcast_to(value, (len(arguments[0]), *value.shape[value.ndim - output.ndim :]))
            for value, output in zip(results, outputs, strict=True)
        ]

    return call
