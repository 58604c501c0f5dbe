"""From a user's model to its posterior, or to the reason why none can be trusted."""

import warnings
from hashlib import blake2b
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable

from bayestwin import limits
from bayestwin._support.typing import Floats
from bayestwin.errors import ImproperPosteriorError, InputError, listing, quote
from bayestwin.inference.isolation import isolated
from bayestwin.integration import (
    MOST_SCALARS,
    IntegrationError,
    Peak,
    Rule,
    find_peaks,
    integrate,
    with_remedy,
)
from bayestwin.model_twin import source
from bayestwin.model_twin.block import Block, coordinates, find_block
from bayestwin.model_twin.graph import Graph
from bayestwin.model_twin.posterior import ModelPosterior
from bayestwin.model_twin.progress import Progress
from bayestwin.model_twin.quantities import Quantities, choose_deterministics

_WORST_DISCREPANCY = 0.01
_FAR, _LEAST_SHARE = 20.0, 1e-4  # a logarithm or a logit, and the mass past it that matters
_FARTHEST = 200.0  # interpolation cubes the exponential of this, which nearly overflows
_LATTICE_VALUES = 8_000_000  # nodes times components, of which several arrays are held
_COMPILED: WeakKeyDictionary[pm.Model, tuple[Any, Graph]] = WeakKeyDictionary()


def _state(model: pm.Model) -> Any:
    """Return what changes when a variable is added, or data, coords or initial values are set."""
    shared = [*model.data_vars, *model.dim_lengths.values()]
    values = [each.get_value(borrow=True) for each in shared if isinstance(each, SharedVariable)]
    return (
        list(model.named_vars),
        dict(model.coords),
        [
            (id(value), id(model.rvs_to_transforms[rv]))
            for rv, value in model.rvs_to_initial_values.items()
        ],
        [(np.shape(each), blake2b(np.ascontiguousarray(each)).digest()) for each in values],
    )


def compiled(model: Any, progress: Progress) -> Graph:
    """Compile a PyMC or Bambi model, unless that was done and the model has not changed since."""
    with isolated():
        spec = None if isinstance(model, pm.Model) else source.built(model)
        own = model if spec is None else spec.backend.model
        state = spec is None, _state(own)
        if own not in _COMPILED or _COMPILED[own][0] != state:
            with progress.stage("Compiling the model", slow=True), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Loop fusion failed")  # it costs only speed
                copy = source.from_pymc(own) if spec is None else source.from_bambi(spec)
                _COMPILED[own] = state, Graph(copy)
        return _COMPILED[own][1]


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


def _split(graph: Graph, bases: Floats, progress: Progress) -> Block:
    names = find_block(graph, bases)
    others = [name for name in graph.slices if name not in names]
    scalars = len(coordinates(graph, others))
    # Without a block the search for peaks has gradients, which a small block is not worth.
    if scalars > 3 * MOST_SCALARS and graph.size < 1.5 * scalars:
        names, others, scalars = [], list(graph.slices), graph.size
    limit = limits.TWIN_SCALARS_BESIDE_BLOCK if names else limits.IMPORTANCE_SCALARS
    limit.check(scalars, listing(others))
    if scalars > MOST_SCALARS:
        limits.TWIN_IMPORTANCE_PARAMETERS.check(graph.size, listing(others))
    return Block(graph, names, bases, progress)


def _check_proper(block: Block, starts: Floats) -> None:
    singular = np.isnan(block.pivots(block.given(starts)))
    if singular.any(axis=0).all():
        label = block.graph.labels[block.inside[np.bincount(singular.argmax(axis=0)).argmax()]]
        raise ImproperPosteriorError(
            f"the posterior is improper, or too nearly so for float64: nothing determines "
            f"{quote(label)} apart from other variables; give it a proper prior, drop a redundant "
            "term, or centre the predictors"
        )


def _peaks(block: Block) -> list[Peak]:
    graph, starts = block.graph, block.graph.starts[:, block.outside]
    _check_proper(block, starts)
    if not len(block.outside):
        return [Peak(np.zeros(0), np.zeros((0, 0)))]
    gradient = None if block.names else lambda vectors: graph.density(vectors)[1]
    names = block.labels
    return find_peaks(block.log_density, np.unique(starts, axis=0), gradient=gradient, names=names)


def _check_range(block: Block, rule: Rule) -> None:
    """Refuse mass that runs up to where a transformed variable overflows, or rounds to its bound.

    Importance sampling takes that for the end of the density, and would integrate what is left.
    """
    graph, model = block.graph, block.graph.model
    transformed = [rv.name for rv in model.free_RVs if model.rvs_to_transforms[rv] is not None]

    def values(scalars: Floats) -> Floats:
        found = graph.values(transformed, block.join(scalars, np.zeros(len(block.inside))))
        return np.hstack([each.reshape(len(scalars), -1) for each in found.values()])

    for axis in np.flatnonzero(np.isin(block.outside, coordinates(graph, transformed))):
        far = np.flatnonzero(abs(rule.points[:, axis]) > _FAR)
        if (share := rule.weights[far].sum()) < _LEAST_SHARE:
            continue
        far = np.random.default_rng(0).choice(far, 256, p=rule.weights[far] / share)
        beyond = rule.points[far]
        beyond[:, axis] *= 1.1
        lost = ~np.isfinite(block.log_density(beyond)) | (abs(beyond[:, axis]) > _FARTHEST)
        lost |= (values(beyond) == values(rule.points[far])).all(axis=1)
        if share * lost.mean() > _LEAST_SHARE:
            raise ImproperPosteriorError(
                "the posterior is improper, or too wide for float64: it does not fall away along "
                f"{quote(block.labels[axis])}; give that a narrower prior"
            )


def solve(graph: Graph, progress: Progress) -> tuple[ModelPosterior, Quantities]:
    """Find the Gaussian block, integrate over the scalars, and check the result."""
    with progress.stage("Searching for modes"), np.errstate(all="ignore"):
        bases = _bases(graph)
        block = _split(graph, bases, progress)
        peaks = _peaks(block)
    with progress.stage("Integrating"), np.errstate(all="ignore"):
        quantities = Quantities(block, choose_deterministics(block, bases), bases)
        relabelled = "if they are relabellings of each other, put the components in order"
        tighter = "a non-centred form or a tighter prior may help"
        with with_remedy(relabelled if len(peaks) > 1 else tighter):
            rule = integrate(
                block.log_density,
                peaks,
                conditional=quantities.conditional,
                names=block.labels,
                most_nodes=min(60_000, _LATTICE_VALUES // quantities.layout.size),
            )
        _check_range(block, rule)
        posterior = ModelPosterior(quantities, rule, peaks)
        if not posterior.discrepancy < _WORST_DISCREPANCY:
            raise IntegrationError(
                f"{listing(block.names)} seemed Gaussian given the rest, but the model's log "
                f"density at the twin's draws is off by {posterior.discrepancy:.2g}: it has a kink "
                "or a bound there, or float64 is too coarse for it unless the data are centred"
            )
    return posterior, quantities
