"""A few of the nodes, with other weights, that integrate many quantities as all of them do.

Over the nodes, the quantities span few functions (Hernández, Caicedo and Ferrer, "Dimensional
hyper-reduction of nonlinear finite element models via empirical cubature", 2017). Two separate sets
of nodes are fitted to some quantities. An answer from the first stands if the second confirms it.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.integration.lattice import Lattice
from bayestwin.integration.nodes import Batched, Nodes, weighted_moments

LEAST_ERROR = 1e-5
HELD = 2**20  # values in memory at once
_PROBES = 60
_RESAMPLES = 8
_NEGLIGIBLE = 1e-4  # a share of an average
_WORST_SPREAD = 0.04  # the standard error of a log average from importance sampling

type Subset = tuple[Integers, Floats]
"""Some nodes' positions, and their weights."""

type Sets = tuple[Subset, ...]
"""The set that answers, and then those that check it."""


def in_parts(entries: Integers, n_nodes: int) -> list[Integers]:
    """Cut entries into parts whose values at so many nodes fit in memory."""
    return [entries[at] for at in blocks(len(entries), budget=max(HELD // n_nodes, 64))]


def tolerance(nodes: Nodes) -> float:
    """Return how far two sets of nodes may disagree."""
    error = nodes.moment_error if isinstance(nodes, Lattice) else nodes.error
    return max(error / 10, LEAST_ERROR)


def usable_points(nodes: Nodes) -> Floats:
    """Return the nodes' points, with the heaviest in place of any of no weight."""
    return np.where(
        nodes.weights[:, None] > 1e-100, nodes.points, nodes.points[nodes.weights.argmax()]
    )


def two_sets(nodes: Nodes, figures: Floats) -> Sets | None:
    """Return two separate sets of nodes, each averaging the figures (m, k) as all of them do."""
    if not np.isfinite(figures).all():
        return None
    root = np.sqrt(nodes.weights)
    known = root[:, None] * (figures - nodes.weights @ figures)
    squares, axes = np.linalg.eigh(known.T @ known)
    kept = squares > max((tolerance(nodes) / 20) ** 2, 1e-14 * squares[-1])
    basis = np.column_stack([root, known @ (axes[:, kept] / squares[kept] ** 0.5)])

    def among(pool: Integers) -> Subset:
        wanted = np.eye(basis.shape[1])[0]
        found = root[pool] * optimize.nnls(basis[pool].T, wanted, maxiter=10**5)[0]
        return pool[found > 0], found[found > 0] / found.sum()

    # Drawn by leverage, even small pools hold the nodes that the figures need.
    claims = np.vecdot(basis, basis) / np.random.default_rng(0).exponential(size=len(root))
    drawn = np.argsort(-claims)[: 40 * basis.shape[1]]
    return among(drawn[::2]), among(drawn[1::2])


def resampled_sets(nodes: Nodes, size: int) -> Sets:
    """Return several random sets of so many nodes, with their union first.

    Each is reweighted to have the moments of all the nodes. Unlike `two_sets`, this needs no
    quantity's values. It is only as exact as sampling is, which the sets' scatter shows.
    """
    mean, sd, _ = weighted_moments(nodes.weights, points := usable_points(nodes), 0.0)
    scores = np.tanh((points - mean) / (3 * sd))
    target, (row, column) = (nodes.weights * scores.T) @ scores, np.triu_indices(len(mean))
    if len(row) > size / 12:  # too many products to match, so only the squares
        row = column = np.arange(len(mean))
    wanted, rng = np.r_[1, nodes.weights @ scores, target[row, column]], np.random.default_rng(size)

    def drawn() -> Subset:
        at, counts = np.unique(rng.choice(len(points), size, p=nodes.weights), return_counts=True)
        own = np.column_stack(
            [np.ones(len(at)), scores[at], scores[at][:, row] * scores[at][:, column]]
        )
        weights = counts * np.maximum(own @ np.linalg.lstsq((counts * own.T) @ own, wanted)[0], 0)
        return at, weights / weights.sum()

    sets = [drawn() for _ in range(_RESAMPLES)]
    at, weights = map(np.concatenate, zip(*sets, strict=True))
    return (at, weights / _RESAMPLES), *sets


def _averaged(
    logs: Batched, points: Floats, weights: Floats, cost: float, edge: Mask | None
) -> tuple[Floats, Floats, Floats]:
    """Return k quantities' log averages over the nodes at which they are not NaN, and two checks.

    The first is the weight of the other nodes. The second is the share of each average that lies
    on the ``edge`` or, without one, the sum of the squares of all the nodes' shares.
    """
    totals, checks, lost = [], [], np.zeros(1)
    for at in blocks(len(points), cost, HELD):
        terms = logs(points[at]) + np.log(weights[at, None])
        lost = lost + weights[at] @ (unknown := np.isnan(terms))
        terms[unknown] = -np.inf
        totals.append(special.logsumexp(terms, 0))
        checks.append(special.logsumexp(2 * terms if edge is None else terms[edge[at]], 0))
    total, check = special.logsumexp([totals, checks], 1)
    return total - np.log1p(-lost), lost, np.exp(check - total * (2 if edge is None else 1))


def log_averages(
    nodes: Nodes, logs: Callable[[Integers], Batched], count: int, width: float = 1.0
) -> Floats:
    """Return the log averages of many positive quantities, or NaN where the nodes cannot give one.

    That is where a quantity is unknown at nodes that matter, or so uneven that its average lies at
    the lattice's edge or on a few draws.

    Parameters
    ----------
    logs
        Maps the positions of k quantities to the function from m points to their logs (m, k).
    width
        The number of values that one quantity takes at a point.
    """
    result, left = np.empty(count), np.arange(count)
    if count > 4 * _PROBES:
        probed = logs(left[:: count // _PROBES])(usable_points(nodes))
        probed = np.where(np.isnan(probed), probed[nodes.weights.argmax()], probed)
        figures = np.exp(probed - special.logsumexp(probed, 0, nodes.weights[:, None]))
        if sets := two_sets(nodes, figures[:, np.isfinite(figures).all(axis=0)]):
            for part in in_parts(left, int(4 * width) + 60):
                function, cost = logs(part), len(part) * width
                (first, lost, _), (second, _, _) = (
                    _averaged(function, nodes.points[at], weights, cost, None)
                    for at, weights in sets
                )
                confirmed = (abs(first - second) <= tolerance(nodes)) & (lost < _NEGLIGIBLE)
                result[part] = np.where(confirmed, first, np.nan)
            left = left[np.isnan(result)]
    edge = nodes.edge if isinstance(nodes, Lattice) else None
    allowed = max(10 * tolerance(nodes), _NEGLIGIBLE)
    for part in in_parts(left, int(4 * width) + 60) if len(left) else ():
        cost = len(part) * width
        found, lost, check = _averaged(logs(part), usable_points(nodes), nodes.weights, cost, edge)
        if edge is None:
            even = check - nodes.weights @ nodes.weights < _WORST_SPREAD**2
        else:
            even = check < allowed
        result[part] = np.where(even & (lost < allowed), found, np.nan)
    return result
