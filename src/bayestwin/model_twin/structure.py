"""Which of a model's variables are hyperparameters, which a latent field, and which leaves."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError, listing
from bayestwin.integration import MOST_AXES, sparsity
from bayestwin.integration.field import is_linear
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.quantities import flat_values, small_deterministics

_WIDEST_LEAF = 3
_LARGEST_HYPERPARAMETER = 10  # entries of one variable, as in a 4 × 4 Cholesky factor
_MANY = 16  # leaves that need no hyperparameter, or variables for which a blind search is too slow


@dataclass(frozen=True, kw_only=True, eq=False)
class Structure:
    """A split of the coordinates of a model's vector.

    Attributes
    ----------
    bases
        Two vectors of some density, at which to probe the model.
    gaussian
        The variables of the field, if it is exactly Gaussian. It may then be empty.
    leaves
        Of shape (leaves, coordinates of one). None if the field is exactly Gaussian.
    readings, free_readings
        Beside leaves, the coordinates that each term of the log density reads, and each entry of
        the free variables.
    deterministics
        The same for each small deterministic of which no entry reads two leaves.
    """

    bases: Floats
    field: Integers
    gaussian: list[str]
    leaves: Integers | None = None
    readings: Any = None
    free_readings: Any = None
    deterministics: Mapping[str, Any] = dataclasses.field(default_factory=dict)


def coordinates(graph: Graph, names: Any) -> Integers:
    """Return the places of some free variables in the vector, in its order."""
    chosen = np.zeros(graph.size, dtype=bool)
    for name in names:
        chosen[graph.slices[name]] = True
    return np.flatnonzero(chosen)


def _largest_first(graph: Graph) -> list[str]:
    return sorted(graph.slices, key=lambda name: -len(coordinates(graph, [name])))


def _bases(graph: Graph) -> Floats:
    """Return two vectors of some density, avoiding the initial point and its telling zeros."""
    starts = np.roll(graph.starts, -1, axis=0)
    values, slopes = graph.density(starts)
    if (finite := np.isfinite(values) & np.isfinite(slopes).all(axis=1)).any():
        return starts[finite][:2]
    raise InputError(
        "the model's density is zero or undefined at its initial point and at draws from its "
        "prior; model.debug() shows which variable is at fault"
    )


def _gaussian(graph: Graph, bases: Floats) -> list[str]:
    """Take the free variables largest first, and keep each that leaves the gradient linear."""
    chosen: list[str] = []
    for name in _largest_first(graph):
        at = coordinates(graph, [*chosen, name])
        if name not in graph.nonlinear and is_linear(
            lambda vectors, at=at: graph.density(vectors)[1][:, at],  # type: ignore[misc]
            bases,
            at,
        ):
            chosen.append(name)
    return chosen


def hyperparameters(graph: Graph) -> set[str]:
    """Return the small variables that scale others, as in ``sd * z`` or ``(x - mean) / sd``."""
    found: set[str] = set()
    for one, other in graph.products:
        small, large = sorted((one - other, other - one), key=lambda s: len(coordinates(graph, s)))
        if len(coordinates(graph, large)) > 1:
            found |= small
    return {name for name in found if len(coordinates(graph, [name])) <= _LARGEST_HYPERPARAMETER}


def _readings(graph: Graph, function: Any, bases: Floats) -> Any:
    """Return the coordinates that each value of a function of vectors reads."""
    # Near the initial point, no row's likelihood has saturated so as to hide what it reads.
    near = graph.starts[0] + 1e-3 * np.random.default_rng(0).standard_normal(graph.size)
    return sparsity.pattern(
        function, np.vstack([near, bases[0]]), np.arange(graph.size), 0.2, limits.TWIN_READINGS
    )


def _small_groups(places: Any, chosen: Integers) -> list[Integers] | None:
    """Return the groups of chosen coordinates that no row of ``places`` joins, if all are small."""
    own = places[:, chosen]
    if np.diff(own.indptr).max(initial=0) > _WIDEST_LEAF:
        return None
    labels = connected_components(own.T @ own, directed=False)[1]
    sizes = np.bincount(labels)
    if sizes.max() > _WIDEST_LEAF:
        return None
    return np.split(chosen[np.argsort(labels, kind="stable")], sizes.cumsum()[:-1])


def _alike(groups: list[Integers]) -> Integers:
    """Stack groups as leaves of one width. Small ones are joined, or left to the field."""
    width = max(map(len, groups))
    singles = [group[0] for group in groups if len(group) == 1]
    filled = [
        np.append(group, [singles.pop() for _ in range(width - len(group))])
        for group in groups
        if len(group) > 1 and width - len(group) <= len(singles)
    ]
    joined = np.reshape(singles[: len(singles) // width * width], (-1, width))
    return np.vstack([*filled, joined]).astype(int)


def _leaves(graph: Graph, places: Any, names: list[str], wishes: Iterable[Any]) -> Integers:
    """Return the largest variable that falls into small independent groups, with its siblings.

    If the largest of all does not, as in a chain, some of its entries may still be independent.
    ``wishes`` are further rows of places, which join groups unless that makes the leaves wider.
    """
    chosen: list[str] = []
    groups: list[Integers] = []
    for name in names:
        sibling = 2 * len(coordinates(graph, [name])) > len(groups)
        found = _small_groups(places, coordinates(graph, [*chosen, name])) if sibling else None
        if found and len(found) > 1 and (not groups or len(found) <= 1.5 * len(groups)):
            chosen, groups = [*chosen, name], found
    for wish in wishes if groups else ():
        found = _small_groups(
            more := sparse.vstack([places, wish], "csr"), coordinates(graph, chosen)
        )
        if found and max(map(len, found)) == max(map(len, groups)):
            places, groups = more, found
    own = coordinates(graph, names[:1])
    if len(own) > _WIDEST_LEAF * len(groups):
        colours = sparsity.colours(places[:, own])
        apart = own[colours == np.bincount(colours).argmax()]
        groups = list(apart[:, None]) if len(apart) > max(len(groups), 1) else groups
    return _alike(groups) if groups else np.zeros((0, 1), dtype=int)


def _reads_one_leaf(places: Any, leaves: Integers) -> bool:
    """Say whether no row of ``places`` reads two leaves."""
    own = places[:, leaves.ravel()].tocoo()
    rows = np.unique([own.row, own.col // leaves.shape[1]], axis=1)[0]
    return len(np.unique(rows)) == len(rows)


def _hierarchical(graph: Graph, bases: Floats) -> Structure:
    """Return the split into hyperparameters, leaves, and a nearly Gaussian field."""
    scales = hyperparameters(graph)
    terms = _readings(graph, graph.log_terms, bases)
    reported = _readings(graph, flat_values(graph, graph.original.parameters), bases)
    derived = {}
    for name in small_deterministics(graph):
        with suppress(InputError):  # one that reads too much is left to the draws
            derived[name] = _readings(graph, flat_values(graph, [name]), bases)
    rest = [name for name in _largest_first(graph) if name not in scales]
    leaves = _leaves(graph, sparse.vstack([terms, reported], "csr"), rest, derived.values())
    if len(leaves) < (2 if scales else _MANY):
        leaves = leaves[:0, :1]
    if leaves.size == graph.size:  # importance sampling needs something to sample
        leaves = leaves[1:]
    limits.TWIN_HYPERPARAMETERS.check(len(coordinates(graph, scales)), listing(sorted(scales)))
    field = np.setdiff1d(coordinates(graph, rest), leaves)
    limits.TWIN_FIELD.check(len(field))
    derived = {name: read for name, read in derived.items() if _reads_one_leaf(read, leaves)}
    return Structure(
        bases=bases,
        field=field,
        gaussian=[],
        leaves=leaves,
        readings=terms,
        deterministics=derived,
        free_readings=reported,
    )


def structures(graph: Graph) -> Iterator[Structure]:
    """Yield the ways to split a model, the most promising first. A small model has two."""
    bases = _bases(graph)
    gaussian, scaled = _gaussian(graph, bases), bool(hyperparameters(graph))
    exact = Structure(bases=bases, field=coordinates(graph, gaussian), gaussian=gaussian)
    others, small = graph.size - len(exact.field), graph.size <= _MANY
    if others <= max(MOST_AXES, min(len(exact.field), limits.TWIN_HYPERPARAMETERS.most)):
        yield exact
        if scaled and others > len(coordinates(graph, hyperparameters(graph))):
            yield _hierarchical(graph, bases)
        return
    if others > 3 * MOST_AXES:  # a search for modes then needs gradients, which a field denies it
        exact = Structure(bases=bases, field=np.arange(0), gaussian=[])
    split = _hierarchical(graph, bases)
    has_leaves = split.leaves is not None and len(split.leaves) > 0
    if has_leaves or graph.size > (_MANY if scaled else 10 * _MANY):
        yield from (split, exact) if small else (split,)
    else:
        yield from (exact, split) if scaled else (exact,)
