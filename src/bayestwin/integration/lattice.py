"""Quadrature in a few dimensions: the trapezoid rule on a lattice that grows to fit the density.

The variables are whitened at the greatest mode and each axis is stretched by ``2 sinh(u / 2)``, so
that tails fall fast in u. There the rule's error falls geometrically with the step (Trefethen and
Weideman, "The exponentially convergent trapezoidal rule", SIAM Review 56, 2014).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise, product

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.errors import ImproperPosteriorError
from bayestwin.integration.interpolant import Interpolant
from bayestwin.integration.marginals import Interpolated
from bayestwin.integration.modes import Mode
from bayestwin.integration.nodes import (
    WORST_ERROR,
    Batched,
    Conditional,
    IntegrationError,
    Nodes,
    end_figures,
    name_of,
    weighted_moments,
)

MOST_AXES = 4
# By the dimension: the first step, the error to aim for, and the fall in log weight at
# which the lattice ends.
_PLANS = {
    0: (1, 1, 1),
    1: (0.35, 1e-6, 22),
    2: (0.6, 1e-4, 18),
    3: (0.8, 5e-4, 15),
    4: (1, 3e-3, 13),
}
_ENDS_AIMS = 5e-3, 5e-3, 5e-3, 0.02, 0.03  # for intervals' ends, which converge more slowly
_FINEST_ENDS = 1e-4  # in sds: the knots of a curve leave up to half of this
# Two lattices may agree on one quantile by luck, so those near an interval's ends are compared too.
_LEVELS = np.array([0.16, 0.84, 0.02, 0.025, 0.035, 0.06, 0.94, 0.965, 0.975, 0.98])[:, None]
_DEEPEST = 50.0  # the fall to which a moment's tail is followed
_FARTHEST = 40.0  # in u, which is 5e8 sds
_LONGEST_AXIS = 800
_MOST_CELLS = 20_000_000
_UNBOUNDED = 0.01  # the share of a moment on the lattice's edge at which it is taken not to exist
_BASE = 2**15  # nodes are keyed by their indices, as digits in this base


@dataclass(frozen=True)
class _Chart:
    """The map between the variables and the lattice's indices. The mode's root is triangular."""

    mode: Mode
    step: float

    def stretch(self, indices: Floats | Integers) -> Floats:
        return 2 * np.sinh(indices * (self.step / 2))

    def points(self, indices: Floats | Integers) -> Floats:
        return self.mode.unwhiten(self.stretch(indices))

    def indices(self, points: Floats) -> Floats:
        return 2 * np.arcsinh(self.mode.whiten(points) / 2) / self.step

    def log_volumes(self, indices: Integers) -> Floats:
        widths = np.log(self.step * np.cosh(indices * self.step / 2)).sum(axis=1)
        return widths + np.log(self.mode.root.diagonal()).sum()

    def ball(self, radius: float, most_nodes: int) -> Floats:
        """Return the nodes within so many sds of the mode."""
        reach, size = int(2 * np.arcsinh(radius / 2) / self.step), len(self.mode.point)
        if (2 * reach) ** size > 4 * most_nodes:  # a ball fills over a quarter of its box
            raise _TooLargeError
        indices = np.array(list(product(range(-reach, reach + 1), repeat=size)))
        points = self.points(indices)
        return points[np.linalg.norm(self.mode.whiten(points), axis=1) <= radius]

    def resolves(self, other: Mode) -> bool:
        """Say whether nodes lie within an sd of each other at another mode."""
        widths = self.step * np.cosh(self.indices(other.point[None]) * self.step / 2)
        edges = np.linalg.solve(other.root, self.mode.root * widths)
        return bool(np.linalg.norm(edges, axis=0).max(initial=0) <= 1.01)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Lattice(Nodes):
    """A density integrated by quadrature.

    Attributes
    ----------
    edge
        Marks the nodes that lack a neighbour.
    detail
        How many times more finely than usual the marginals are tabulated.
    moment_error
        The ``error`` of the means, the sds and the integral, which is mostly far less.
    """

    method = "quadrature"
    chart: _Chart
    indices: Integers
    edge: Mask
    detail: int = 1
    moment_error: float = 0.0

    @cached_property
    def _interpolant(self) -> Interpolant:
        return Interpolant(self.indices, self.weights, self.detail)

    def tailed(self, means: Floats, variances: Floats | float) -> tuple[Floats, Floats]:
        """Return the `moments`, and the edge's shares of the absolute and squared deviations."""
        mean, sd, squares = weighted_moments(self.weights, means, variances)
        with np.errstate(invalid="ignore"):
            powers = np.array([np.sqrt(squares), squares])
            shares = (self.weights * self.edge) @ powers / np.maximum(self.weights @ powers, 1e-300)
        return np.where(shares < _UNBOUNDED, [mean, sd], np.nan), shares

    def moments(self, means: Floats, variances: Floats | float = 0.0) -> tuple[Floats, Floats]:  # noqa: D102
        mean, sd = self.tailed(means, variances)[0]
        return mean, sd

    def marginals(self, function: Batched) -> Interpolated:  # noqa: D102
        if not (values := function(self.points)).size:
            return Interpolated([], self.moments(values))
        mode, stretch = self.chart.mode, self.chart.stretch
        with np.errstate(all="ignore"):
            curves = self._interpolant.curves(
                lambda at: function(mode.unwhiten(at)), stretch, values
            )
        return Interpolated(curves, self.moments(values))

    def sample(self, size: int, rng: np.random.Generator) -> Floats:  # noqa: D102
        return self.transported(rng.random((size, self.points.shape[1])))

    def transported(self, uniform: Floats) -> Floats:
        """Map rows of uniform variates to draws."""
        return self.chart.points(self._interpolant.transport(uniform, to_uniform=False))

    def normal_scores(self, points: Floats) -> Floats:
        """Map points (m, d) to independent standard normal scores, each given those before it."""
        uniform = self._interpolant.transport(self.chart.indices(points), to_uniform=True)
        return special.ndtri(np.clip(uniform, 1e-10, 1 - 1e-10))


class _TooLargeError(Exception):
    pass


def _beyond(keys: Integers, chosen: Mask, moves: Integers) -> Integers:
    """Return the keys, as yet unknown, that lie a move away from the chosen ones."""
    near = set((keys[chosen, None] + moves).ravel().tolist())
    return np.array(sorted(near.difference(keys.tolist())), dtype=keys.dtype)


def _grow(
    conditional: Conditional,
    chart: _Chart,
    seeds: Floats,
    most_nodes: int,
    names: Sequence[str] | None,
) -> Lattice:
    """Add the neighbours of each node that matters to the mass or a variance, until none does."""
    size = seeds.shape[1]
    depth, digits = _PLANS[size][2], _BASE ** np.arange(size)
    beside = np.concatenate([digits, -digits])
    moves = np.outer(np.arange(1, 7 if size == 1 else 2), beside).ravel()
    keys = (np.rint(chart.indices(seeds)).astype(int) + _BASE // 2) @ digits
    keys = new = np.union1d(keys, keys[:, None] + beside)
    batches, yardstick = [], None
    spent, excess = np.zeros(0, dtype=bool), np.zeros(0)
    while len(new):
        indices = new[:, None] // digits % _BASE - _BASE // 2
        if len(keys) > most_nodes:
            raise _TooLargeError
        log_density, means, variances = conditional(chart.points(indices))
        valid = np.isfinite(log_density) & np.isfinite(means + variances).all(axis=1)
        valid &= (abs(indices) * chart.step < _FARTHEST).all(axis=1)
        logs = np.where(valid, log_density + chart.log_volumes(indices), -np.inf)
        batches.append((indices, logs, means, variances))
        logs = np.concatenate([batch[1] for batch in batches])
        fall = logs.max() - logs
        spent = np.append(spent, np.zeros(len(new), dtype=bool))
        bulk = fall < 8
        if yardstick is None and not len(_beyond(keys, bulk & ~spent, moves)):
            means, variances = (np.concatenate([batch[at] for batch in batches]) for at in (2, 3))
            yardstick = weighted_moments(special.softmax(logs[bulk]), means[bulk], variances[bulk])
        if yardstick is not None:
            mean, sd, _ = yardstick
            squares = ((means - mean) ** 2 + variances)[:, sd > 0] / sd[sd > 0] ** 2
            excess = np.append(excess, np.log(np.max(squares / 10, axis=1, initial=1)))
        wanted = fall < (depth if yardstick is None else np.minimum(depth + excess, _DEEPEST))
        new = _beyond(keys, wanted & ~spent, moves)
        spent |= wanted
        keys = np.append(keys, new)

    indices, logs, means, variances = map(np.concatenate, zip(*batches, strict=True))
    kept, weights = fall < 2 * _DEEPEST, special.softmax(logs)
    walls = np.isin(keys[:, None] + beside, keys[np.isinf(logs)]) * weights[:, None]
    if not walls.sum() < 1e-4:
        node, side = np.unravel_index(np.nan_to_num(walls).argmax(), walls.shape)
        name = name_of(chart.mode.root[:, side % size], names)
        if abs(indices[node] * chart.step).max() > 6:
            raise ImproperPosteriorError(
                "the posterior is improper, or too wide for float64: its density does not fall "
                f"away along {name}; give that a proper or a narrower prior"
            )
        raise IntegrationError(f"the density ends abruptly, or cannot be computed, along {name}")
    extent = np.ptp(indices[kept], axis=0) + 1
    if extent.max(initial=0) > _LONGEST_AXIS or extent.prod() > _MOST_CELLS:
        raise _TooLargeError
    return Lattice(
        points=chart.points(indices[kept]),
        weights=weights[kept],
        means=means[kept],
        variances=variances[kept],
        tabulated=Interpolated([], (np.zeros(0), np.zeros(0))),
        log_integral=float(logs.max() - np.log(weights.max())),
        error=0.0,
        chart=chart,
        indices=indices[kept],
        edge=~np.isin(keys[kept, None] + beside, keys[kept]).all(axis=1),
    )


def _change(coarse: Lattice, fine: Lattice) -> float:
    """Return the greatest change between two lattices, in sds."""
    mean, sd = fine.moments(fine.means, fine.variances)
    # Where there is no sd, measure by the bulk.
    bulk = fine.weights > 1e-3 * fine.weights.max()
    centre, unit, _ = weighted_moments(
        fine.weights[bulk] / fine.weights[bulk].sum(), fine.means[bulk], fine.variances[bulk]
    )
    unit = np.where(np.isnan(sd), unit, sd)
    varies = unit > 1e-13 * abs(centre)
    normal = varies & (fine.variances > 0).all(axis=0) & (coarse.variances > 0).all(axis=0)

    def figures(lattice: Lattice) -> Floats:
        moments = np.array(weighted_moments(lattice.weights, lattice.means, lattice.variances)[:2])
        moments = np.where(np.isnan([mean, sd]), 0, moments)[:, varies] / unit[varies]
        # A mixture of normals that are narrow beside the step has right moments but a bumpy CDF.
        at = (centre + np.array([[[-1.1]], [[0.9]]]) * unit)[..., normal]
        scores = (at - lattice.means[:, normal]) / np.sqrt(lattice.variances[:, normal])
        cdfs = lattice.weights @ special.ndtr(scores)
        place = lattice.weights @ (lattice.indices * lattice.chart.step)
        return np.concatenate([moments.ravel(), 4 * cdfs.ravel(), place, [lattice.log_integral]])

    return float(abs(figures(fine) - figures(coarse)).max())


def _truncation(lattice: Lattice) -> float:
    """Return the share of the mass, or of a moment that exists, on the lattice's edge."""
    shares = lattice.tailed(lattice.means, lattice.variances)[1]
    return float(shares[shares < _UNBOUNDED].max(initial=float(lattice.weights @ lattice.edge)))


def _change_of_ends(coarse: Lattice, fine: Lattice, marginals: Sequence[Interpolated]) -> float:
    """Return the greatest change in the end of an interval, in sds.

    ``marginals`` are each lattice's of the last quantities, which have no variance given a node.
    """
    before, after = (each.quantile(_LEVELS) for each in marginals)
    unit = np.where(np.isnan(sd := marginals[1].sd()), np.ptp(after, axis=0) / 4, sd)
    varies = unit > 1e-13 * abs(after[0])
    changes = (
        1.5 * abs(after - before)[:, varies] / unit[varies] + _FINEST_ENDS / fine.detail**3 / 2
    )
    mean, sd = fine.moments(fine.means, fine.variances)
    at = (sd > 0) & (fine.variances > 0).all(axis=0) & (coarse.variances > 0).all(axis=0)
    before, after = (
        each.weights @ end_figures(each.means[:, at], each.variances[:, at], mean[at], sd[at])
        for each in (coarse, fine)
    )
    return float(np.append(changes, abs(after - before)).max(initial=0))


def _lattices(
    conditional: Conditional, modes: Sequence[Mode], names: Sequence[str] | None, most_nodes: int
) -> Iterator[Lattice]:
    """Yield ever finer lattices, until one would be too large."""
    first, size = modes[0].triangular(), len(modes[0].point)
    step, _, depth = _PLANS[size]
    tops, inner = np.array([mode.point for mode in modes]), None
    while step > 0.005:
        chart = _Chart(first, step)
        step *= 0.6 if size < 3 else 0.75
        if not all(chart.resolves(mode) for mode in modes[1:]):
            continue
        try:
            if inner is None:  # a round of growth has a fixed cost, so begin with a normal's nodes
                inner = chart.ball(np.sqrt(2 * depth), most_nodes)
            with np.errstate(all="ignore"):
                lattice = _grow(conditional, chart, np.vstack([tops, inner]), most_nodes, names)
        except _TooLargeError:
            return
        yield lattice
        if len(lattice.weights) * (chart.step / step) ** size > most_nodes:
            return
        inner = lattice.points[~lattice.edge]


def quadrature(
    conditional: Conditional,
    modes: Sequence[Mode],
    *,
    values: Batched = lambda points: points[:, :0],
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
    most_nodes: int = 60_000,
) -> Lattice:
    """Integrate on ever finer lattices, until two agree to ``tolerance`` or one is too large.

    The error reported is the last change, which is mostly the error of the coarser lattice, plus
    what lies on the edge. ``conditional`` and ``values`` are as for an `Integrand`.
    """
    size = len(modes[0].point)
    aim = tolerance or _PLANS[size][1]
    detail = 8 if tolerance and tolerance < _FINEST_ENDS and size <= 2 else 1
    ends_aim = max(tolerance, _FINEST_ENDS / detail**2) if tolerance else _ENDS_AIMS[size]

    def with_values(points: Floats) -> tuple[Floats, Floats, Floats]:
        (log_density, means, variances), own = conditional(points), values(points)
        return log_density, np.hstack([means, own]), np.hstack([variances, np.zeros_like(own)])

    marginals = cache(lambda lattice: lattice.marginals(values))
    change_of_ends = cache(
        lambda pair: _change_of_ends(pair[0], pair[1], list(map(marginals, pair)))
    )

    error, pair = 1e-11, None
    lattices = _lattices(with_values, modes, names, most_nodes)
    for pair in pairwise(replace(lattice, detail=detail) for lattice in lattices):
        # Past a kink the changes fall slowly and unevenly, so that one may be small by luck.
        change, truncation = max(_change(*pair), error / 10), _truncation(pair[1])
        error = change + truncation
        if change <= max(aim, truncation) and change_of_ends(pair) <= ends_aim:
            break
    if pair and error <= WORST_ERROR / 3:
        fine, tabulated = replace(pair[1], moment_error=error), marginals(pair[1])
        error = max(error, change_of_ends(pair))
        field = slice(fine.means.shape[1] - len(tabulated))
        means, variances = fine.means[:, field], fine.variances[:, field]
        return replace(fine, means=means, variances=variances, tabulated=tabulated, error=error)
    reached = f"is {error:.2g} sd" if pair else "is unknown"
    raise IntegrationError(f"the error of quadrature {reached} at {most_nodes:,} nodes")
