"""A few of a rule's nodes, with other weights, that integrate many quantities as all of them do.

Over the nodes, the quantities span few functions (Hernández, Caicedo and Ferrer, "Dimensional
hyper-reduction of nonlinear finite element models via empirical cubature", 2017). Two separate sets
of nodes are fitted to some quantities. An answer from the first stands if the second confirms it.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.rule import Rule

LEAST_ERROR = 1e-5
HELD = 2**20  # values in memory at once
_PROBES = 60

type Nodes = tuple[Integers, Floats]
"""Some nodes' positions, and their weights."""

type Sets = tuple[Nodes, Nodes]


def in_parts(entries: Integers, n_nodes: int) -> list[Integers]:
    """Cut entries into parts whose values at so many nodes fit in memory."""
    return [entries[at] for at in blocks(len(entries), budget=max(HELD // n_nodes, 64))]


def tolerance(rule: Rule) -> float:
    """Return how far two sets of nodes may disagree."""
    return max(rule.error / 10, LEAST_ERROR)


def two_sets(rule: Rule, figures: Floats) -> Sets | None:
    """Return two separate sets of nodes, each averaging the figures (m, k) as the rule does."""
    if not np.isfinite(figures).all():
        return None
    root = np.sqrt(rule.weights)
    known = root[:, None] * (figures - rule.weights @ figures)
    squares, axes = np.linalg.eigh(known.T @ known)
    kept = squares > max((tolerance(rule) / 20) ** 2, 1e-14 * squares[-1])
    basis = np.column_stack([root, known @ (axes[:, kept] / squares[kept] ** 0.5)])

    def among(pool: Integers) -> Nodes:
        wanted = np.eye(basis.shape[1])[0]
        found = root[pool] * optimize.nnls(basis[pool].T, wanted, maxiter=10**5)[0]
        return pool[found > 0], found[found > 0] / found.sum()

    # Drawn by leverage, even small pools hold the nodes that the figures need.
    waits = np.random.default_rng(0).exponential(size=len(root)) / np.vecdot(basis, basis)
    drawn = np.argsort(waits)[: 40 * basis.shape[1]]
    return among(drawn[::2]), among(drawn[1::2])


def log_averages(rule: Rule, logs: Callable[[Integers, Floats], Floats], count: int) -> Floats:
    """Return the log averages of many positive quantities.

    ``logs`` maps the positions of k of them, and m points, to their logs (m, k).
    """

    def on(entries: Integers, nodes: Integers, weights: Floats) -> Floats:
        totals = []
        for part in in_parts(entries, 64):
            runs = blocks(len(nodes), len(part), HELD)
            sums = [
                special.logsumexp(logs(part, rule.points[nodes[at]]), 0, weights[at, None])
                for at in runs
            ]
            totals.append(special.logsumexp(sums, axis=0))
        return np.concatenate(totals)

    result, left = np.empty(count), np.arange(count)
    if count > 4 * _PROBES:
        probed = logs(left[:: count // _PROBES], rule.points)
        figures = np.exp(probed - special.logsumexp(probed, 0, rule.weights[:, None]))
        if sets := two_sets(rule, figures):
            result, check = (on(left, *each) for each in sets)
            left = left[~(abs(result - check) <= tolerance(rule))]
    if len(left):
        result[left] = on(left, np.arange(len(rule.weights)), rule.weights)
    return result
