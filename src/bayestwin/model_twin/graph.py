"""A user's model as functions of one unconstrained vector, with the starts of a search."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import prod

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import clone_replace

from bayestwin import limits
from bayestwin._support.typing import Floats, Seed
from bayestwin.errors import InputError
from bayestwin.inference.batched import Batched, inlined
from bayestwin.inference.flat_model import FlatModel, as_rows
from bayestwin.inference.isolation import isolated
from bayestwin.model_twin import dependence
from bayestwin.model_twin.discrete import SummedOut
from bayestwin.model_twin.model_copy import ModelCopy
from bayestwin.model_twin.noise import normal_noise
from bayestwin.model_twin.terms import FineGraphs
from bayestwin.model_twin.transforms import retransformed

_JITTERED_STARTS = 4
_PRIOR_STARTS = 12


class Graph(FlatModel):
    """A copy of a user's model, as a `FlatModel`. Build it inside `isolated`.

    Attributes
    ----------
    summed
        Any discrete variables. The vector and the density are of the others.
    starts
        PyMC's initial point, jittered copies of it, and draws from the prior.
    initial, shapes
        Of the free variables and the deterministics, at the first start.
    nonlinear
        The free variables that meet anything but arithmetic in the density or in their transform.
    random
        The deterministics that hold a distribution, and so are drawn and not computed.
    normal
        Those of them that are normal given the free variables.
    products
        The free variables behind the two sides of each product, quotient or solve in the density.
    """

    def __init__(self, original: ModelCopy) -> None:
        self.original, self.model = original, original.model
        model = retransformed(original.model)
        self.summed = SummedOut(model, original.summed) if original.summed else None
        model = self.summed.continuous if self.summed else model
        first = make_initial_point_fn(model=model)(0).values()
        first = [np.where(np.isfinite(value), value, 0).astype(float) for value in first]
        limits.TWIN_PARAMETERS.check(sum(value.size for value in first))
        super().__init__(
            FineGraphs(model, first, self.summed.terms() if self.summed else None), first, {}
        )
        self.starts = self._starts(np.concatenate(first, axis=None))

        terms = inlined([term for terms in self.graphs.stable_terms for term in terms])
        if find_rng_nodes(terms):
            raise InputError(
                "the model's density is random, as with pm.Minibatch or pm.Simulator, or a "
                "distribution from .dist() that is used as a value"
            )
        self.density(self.starts[:1])  # an operation without a gradient is refused here
        free = dict(zip(self.graphs.values, self.slices, strict=True))
        natural = self.graphs.variables(tuple(self.slices))
        self.nonlinear = dependence.nonlinear([*terms, *natural], free)
        self.products = dependence.products(terms, free)

        names = [*self.slices, *(each.name for each in model.deterministics), *original.summed]
        drawn = zip(names, self.graphs.variables(tuple(names)), strict=True)
        self.random = [name for name, graph in drawn if find_rng_nodes([graph])]
        noises = {name: normal_noise(self, name, self.starts[1:3]) for name in self.random}
        self.normal = {name: noise for name, noise in noises.items() if noise}
        self.initial = {
            name: value[0] for name, value in self.values(names, self.starts[:1]).items()
        }
        self.shapes = {name: value.shape for name, value in self.initial.items()}

    def values(self, names: Sequence[str], vectors: Floats, seed: Seed = None) -> dict[str, Floats]:
        """Return the named variables. Without a seed, the `normal` ones are at their means."""
        if seed is not None or not self.normal.keys() & names:
            return super().values(names, vectors, seed or 0)
        means = {name: self.normal[name].means(vectors) for name in names if name in self.normal}
        others = super().values([name for name in names if name not in means], vectors)
        return {name: (means | others)[name] for name in names}

    @cached_property
    def _pointwise(self) -> Batched:
        return self._batched(self.graphs.log_likelihood)

    @property
    def n_observed(self) -> int:
        """The number of observations, each of which has a `log_likelihood`."""
        return int(self._pointwise.outputs.size)

    def log_likelihood(self, vectors: Floats) -> dict[str, Floats]:
        """Return each observed variable's log densities, with a first axis over the vectors."""
        names = [rv.name for rv in self.model.observed_RVs]
        function = self.summed.log_likelihood if self.summed else self._pointwise.unpacked
        return dict(zip(names, function(vectors), strict=True))

    def reported(self, vectors: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """Return every variable that a sampler reports, drawing those that the vectors leave."""
        original = self.original
        names = [*original.parameters, *original.deterministics, *original.with_summed]
        return (self.summed.draw if self.summed else self.values)(names, vectors, rng)

    def _starts(self, initial: Floats) -> Floats:
        jitter = np.random.default_rng(0).uniform(-1, 1, (_JITTERED_STARTS, self.size))
        starts = [initial, *(initial + jitter)]
        model, improper = self.graphs.model, self.original.improper
        proper = {rv: "prior" for rv in model.free_RVs if rv.name not in improper}
        # Some priors cannot be drawn from, and some draws overflow.
        with suppress(NotImplementedError, ValueError), np.errstate(all="ignore"):
            draw = make_initial_point_fn(model=model, overrides=proper)
            for seed in range(_PRIOR_STARTS):
                starts.append(np.concatenate(list(draw(seed).values()), axis=None))
        return np.array(starts)

    @cached_property
    @isolated()
    def _to_free(self) -> Batched:
        model, stand_ins = self.model, self.original.stand_ins
        given = {rv: rv.type() for rv in model.free_RVs if rv.name in self.slices}
        free, log_volume = dict(given), pt.constant(0.0)
        for rv in given:
            if rv.name in stand_ins:
                stand_in = model[stand_ins[rv.name]]
                line = [stand_in, pytensor.grad(stand_in.sum(), rv)]
                origin, slope = clone_replace(line, free | {rv: pt.zeros_like(given[rv])})
                free[rv] = (given[rv] - origin) / slope
                log_volume -= pt.log(abs(slope)).sum()
        examples = {each: self.initial[rv.name] for rv, each in given.items()}
        return Batched(examples, [*free.values(), log_volume])

    def to_free(self, reported: Mapping[str, ArrayLike]) -> tuple[dict[str, Floats], Floats]:
        """Return the free variables for the reported ones, and the log Jacobian of that map."""
        names, function = self.original.parameters, self._to_free
        results = function(*as_rows(reported, names, function.inputs))
        first = np.shape(reported[names[0]])
        leading = first[: len(first) - len(self.shapes[names[0]])]
        *free, log_volume = function.outputs.split(results.reshape(*leading, results.shape[1]))
        return dict(zip(self.slices, free, strict=True)), log_volume

    @cached_property
    def labels(self) -> list[str]:
        """A name for each coordinate of the vector, for messages."""
        labels = []
        for name, place in zip(self.original.parameters, self.slices.values(), strict=True):
            own, count = (
                self.original.parameter(name, self.shapes[name]).labels,
                place.stop - place.start,
            )
            labels += own if len(own) == count else [name] * count
        return labels

    def count(self, name: str) -> int:
        """Return the number of entries of a variable."""
        return prod(self.shapes[name])
