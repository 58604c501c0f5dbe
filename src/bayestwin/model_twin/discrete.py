"""Sums a model's discrete variables out of its density, and draws them again given the rest.

They are split into *sites*, which are independent given the continuous variables, and each site is
summed over all its *states*. A mixture has a site for each row's label. Variables that do not split
so, such as a switch point or two, form one site, whose states are all their combinations.
"""

from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.gradient import disconnected_grad
from pytensor.graph import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from scipy import sparse, special

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError, listing, quote
from bayestwin.inference.batched import Batched, evaluate, inlined
from bayestwin.inference.flat_model import FlatModel
from bayestwin.inference.graphs import as_tensors
from bayestwin.model_twin.model_copy import frozen
from bayestwin.model_twin.terms import FineGraphs

_TRIALS = 32
_MOST_COPIES = 8  # of a term, which avoid the loop over points that a vectorised index needs
_IMPOSSIBLE = -1e6  # stands for a log of zero where it must be subtracted again


def _bounds(rv: Any) -> list[Any]:
    """Return the least and the greatest value of a distribution, or nothing if it has none."""
    match getattr(rv.owner.op, "name", None), rv.owner.op:
        case "bernoulli", _:
            return [0, 1]
        case "categorical", op:
            (p,) = op.dist_params(rv.owner)
            return [0, (p.type.shape[-1] or p.shape[-1]) - 1]
        case "discrete_uniform", op:
            return list(op.dist_params(rv.owner))
        case "binomial" | "beta_binomial" | "betabinom", op:
            return [0, op.dist_params(rv.owner)[0]]
    return []


def _support(model: pm.Model, rv: Any) -> range:
    """Return the values that any entry of a discrete variable can take."""
    if bounds := _bounds(rv):
        ends = as_tensors(bounds)
        if not set(model.free_RVs).intersection(ancestors(ends)):
            lowest, highest = evaluate(ends, {})
            return range(int(lowest.min()), int(highest.max()) + 1)
    raise InputError(
        f"{quote(rv.name)} is discrete, and can be summed out only if it is Bernoulli, "
        "Categorical, DiscreteUniform, Binomial or BetaBinomial, with fixed bounds; bound it so, "
        "or drop missing counts rather than impute them"
    )


def _by_state(term: Any, stacked: dict[Any, Any]) -> Any:
    """Return a term with a first axis over the states, which each variable's values have."""
    n_states = len(next(iter(stacked.values())).data)
    if n_states > _MOST_COPIES:
        return vectorize_graph(term, stacked)
    return pt.stack([
        clone_replace(term, {old: old.type.filter_variable(x[at]) for old, x in stacked.items()})
        for at in range(n_states)
    ])  # fmt: skip


class SummedOut:
    """The discrete variables of a model. Build it inside `isolated`.

    Methods take vectors of the continuous variables alone, with shape (m, size).

    Attributes
    ----------
    continuous
        A copy of the model in which the discrete variables are held at their initial values.
    shapes
        Of the discrete variables. Their entries, end to end, are the *components*.
    lowest
        The least value of each component.
    cost
        Roughly how many values one vector takes to evaluate.
    """

    def __init__(self, model: pm.Model, names: tuple[str, ...]) -> None:
        supports = {name: _support(model, model[name]) for name in names}
        start = list(make_initial_point_fn(model=model)(0).values())
        self._whole = whole = FlatModel(FineGraphs(model, start), start, {})
        initial = dict(zip(whole.slices, start, strict=True))
        self.shapes = {name: initial[name].shape for name in names}
        self._places = np.r_[*(whole.slices[name] for name in names)]
        self._check_bounds(model)
        self.continuous = frozen(model, {name: initial[name] for name in names})

        first = np.delete(np.concatenate(start, axis=None).astype(float), self._places)
        self._probes = first + np.random.default_rng(0).uniform(-0.5, 0.5, (3, len(first)))
        self._pointwise = Batched(whole.start, whole.graphs.log_likelihood)
        self._split(supports)
        self.lowest = self._states.min(axis=0).astype(float)
        owned = np.flatnonzero(self._owners >= 0)
        entries = np.ones(len(owned)), (owned, self._owners[owned])
        self._by_site = sparse.csr_array(entries, shape=(len(self._owners), self._sites.max() + 1))
        self.cost = len(self._states) * len(self._owners)

    def _check_bounds(self, model: pm.Model) -> None:
        """Refuse a continuous variable whose range moves with a discrete one."""
        discrete = {model.rvs_to_values[model[name]] for name in self.shapes}
        for name in self._whole.slices.keys() - self.shapes.keys():
            if discrete.intersection(ancestors(self._whole.graphs.variables((name,)))):
                raise InputError(
                    f"the bounds of {quote(name)} depend on a discrete variable, which therefore "
                    "cannot be summed out"
                )

    def _split(self, supports: dict[str, range]) -> None:
        """Set each component's site, its value in each state, and the site that each term reads."""
        sizes, where = [prod(shape) for shape in self.shapes.values()], listing(supports)
        n_terms = self._whole.log_terms(self._joined(self._probes[:1], 0)).shape[1]
        if len(set(self.shapes.values())) == 1 and sizes[0] > 1:
            limits.TWIN_STATES.check(prod(map(len, supports.values())) * n_terms, where)
            self._sites = np.tile(np.arange(sizes[0]), len(sizes))
            self._states = np.repeat(list(product(*supports.values())), sizes[0], axis=1)
            if (owners := self._read_sites(self._whole.log_terms)) is not None:
                self._owners = owners
                return
            where += ", whose entries depend on each other"
        ranges = [own for own, n in zip(supports.values(), sizes, strict=True) for _ in range(n)]
        limits.TWIN_STATES.check(min(prod(map(len, ranges)), 10**15) * n_terms, where)
        self._sites, self._states = np.zeros(len(ranges), int), np.array(list(product(*ranges)))
        self._owners = np.zeros(n_terms, int)

    def _joined(self, vectors: Floats, components: Any) -> Floats:
        """Return vectors of the whole model. The leading axes broadcast, and are flattened."""
        leading = np.broadcast_shapes(vectors.shape[:-1], np.shape(components)[:-1])
        joined = np.empty((*leading, self._whole.size))
        joined[..., np.delete(np.arange(self._whole.size), self._places)] = vectors
        joined[..., self._places] = components
        return joined.reshape(-1, self._whole.size)

    def _components(self, states: Integers) -> Integers:
        """Return the components' values, for a state of each site on the last axis."""
        return self._states[states[..., self._sites], np.arange(len(self._sites))]

    def _in_each_state(self, function: Callable[[Floats], Floats], vectors: Floats) -> Floats:
        """Return a function's values (m, state, k) with all the sites in the same state."""
        values = function(self._joined(vectors[:, None], self._states))
        return values.reshape(len(vectors), len(self._states), -1)

    def _read_sites(self, function: Callable[[Floats], Floats]) -> Integers | None:
        """Return the site that each of a function's values reads, or -1, unless one reads two."""
        n_sites, n_states = self._sites.max() + 1, len(self._states)

        def at(states: Integers) -> Floats:
            values = function(self._joined(self._probes[:, None], self._components(states)))
            return values.reshape(len(self._probes), len(states), -1)

        # The sites whose number has a certain bit are moved together, which spells out each owner.
        alike = self._in_each_state(function, self._probes)
        owners = np.full(alike.shape[-1], -1)
        for bit in range(int(n_sites).bit_length()):
            moved = np.outer(np.arange(n_states), np.arange(1, n_sites + 1) >> bit & 1)
            owners += (~np.isclose(at(moved), alike[:, :1], 1e-12, 0)).any(axis=(0, 1)) << bit
        if owners.max() >= n_sites:
            return None
        states = np.random.default_rng(0).integers(n_states, size=(_TRIALS, n_sites))
        expected = alike[:, states[:, owners], np.arange(len(owners))]
        return owners if np.allclose(at(states), expected, 1e-9, 1e-12) else None

    def terms(self) -> list[Any]:
        """Return the terms of the summed density, as graphs of the `continuous` model's values."""
        graphs, model = self._whole.graphs, self._whole.graphs.model
        n_states, n_sites = len(self._states), self._by_site.shape[1]
        ours = {value.name: value for value in self.continuous.value_vars}
        same = {value: ours[value.name] for value in graphs.values if value.name in ours}
        stacked = {
            model.rvs_to_values[model[name]]: pt.constant(values.astype(model[name].dtype))
            for name, values in self._named(self._states).items()
        }
        terms = inlined(clone_replace(graphs.terms.density, same))
        starts = self._whole.start
        shapes = evaluate([term.shape for term in graphs.terms.density], starts)
        ends = np.cumsum([prod(shape) for shape in shapes])
        kept, totals = [], pt.zeros((n_states, n_sites))
        for term, owners in zip(terms, np.split(self._owners, ends), strict=False):
            if not stacked.keys() & set(ancestors([term])):
                kept.append(term)
                continue
            every = pt.broadcast_to(_by_state(term.ravel(), stacked), (n_states, len(owners)))
            if n_sites == 1:
                totals += every.sum(axis=1, keepdims=True)
                continue
            owned = np.flatnonzero(owners >= 0)
            totals = totals[:, owners[owned]].inc(every[:, owned])
            kept += [every[0, np.flatnonzero(owners < 0)]] if len(owned) < len(owners) else []
        top = disconnected_grad(totals.max(axis=0))
        return [*kept, top + pt.log(pt.exp(totals - top).sum(axis=0))]

    def _named(self, components: Integers) -> dict[str, Integers]:
        """Return rows of components as each variable's values."""
        parts = np.split(components, np.cumsum(list(map(prod, self.shapes.values())))[:-1], axis=1)
        return {
            name: part.reshape(len(part), *shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def _log_weights(self, vectors: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield blocks of the vectors, and the unnormalised log probabilities (m, state, site)."""
        for block in blocks(len(vectors), self.cost):
            terms = self._in_each_state(self._whole.log_terms, vectors[block])
            totals = np.maximum(terms, _IMPOSSIBLE).reshape(-1, terms.shape[-1]) @ self._by_site
            yield vectors[block], totals.reshape(*terms.shape[:2], -1)

    def probabilities(self, vectors: Floats, width: int) -> Floats:
        """Return the probabilities (m, component, value) of ``width`` values from the `lowest`."""
        marks = (self._states - self.lowest)[..., None] == np.arange(width)
        return np.concatenate([
            np.einsum("mkc,kcv->mcv", special.softmax(logs, axis=1)[..., self._sites], marks)
            for _, logs in self._log_weights(vectors)
        ])  # fmt: skip

    @property
    def width(self) -> int:
        """The most values that a component can take."""
        return int(np.ptp(self._states, axis=0).max()) + 1

    def draw(self, names: list[str], vectors: Floats, rng: np.random.Generator) -> dict[str, Any]:
        """Return the named variables, with the discrete ones drawn given each vector."""
        states = np.concatenate([
            (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
            for _, logs in self._log_weights(vectors)
        ])  # fmt: skip
        return self._whole.values(names, self._joined(vectors, self._components(states)), rng)

    def log_likelihood(self, vectors: Floats) -> list[Floats]:
        """Return each observation's log density given a vector and the other observations.

        Given the drawn states instead, a row would hold its own label fixed as it was left out.
        """
        owners = self._read_sites(self._pointwise) if self._sites.any() else 0
        if owners is None:
            raise InputError("an observation reads several labels, so it cannot be left out alone")
        parts = []
        for some, logs in self._log_weights(vectors):
            own = np.maximum(self._in_each_state(self._pointwise, some), _IMPOSSIBLE)
            logs = logs[..., np.atleast_1d(owners)]  # one that reads no site cancels in any
            parts.append(special.logsumexp(logs, axis=1) - special.logsumexp(logs - own, axis=1))
        return self._pointwise.outputs.split(np.concatenate(parts))
