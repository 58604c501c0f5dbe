"""Leaves: small groups of variables, independent given the rest, summed out all at once.

A leaf's nodes are a lattice in the unit cube, shifted at random and mapped through Student's t onto
a Gaussian near the leaf's conditional distribution. So the sum is unbiased for a leaf of any shape,
and its error is a noise in the importance weights, where it is counted with the rest (Tran and
others, "Importance sampling squared", 2014). For a smooth leaf it falls geometrically.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.nodes import Batched

COUNTS = {1: (4, 6, 8, 12, 20, 40), 2: (8, 13, 21, 34, 89, 233), 3: (18, 38, 66, 135, 266, 562)}
"""The numbers of nodes that make good lattices, by the width of a leaf."""

SHIFTS = 4096
"""How many shifts of a lattice there are to draw from."""

_NEGLIGIBLE = 1e-12  # a node's share of its leaf


class TermwiseDensity(Protocol):
    """A log density of vectors (m, size) that is a sum of terms."""

    def log_terms(self, vectors: Floats) -> Floats:
        """Return the terms, with shape (m, terms)."""

    def density(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return their sum, and its gradient."""

    def weighted_gradient(self, vectors: Floats, weights: Floats) -> Floats:
        """Return the gradient of the sum of the terms times these weights."""


@cache
def _rule(width: int, count: int) -> tuple[Floats, Floats]:
    """Return nodes in a leaf's sds (width, node, shift), and their log weights (node, shift)."""
    steps, places = np.arange(count), np.arange(SHIFTS) + 0.5

    def lattice(generator: int) -> Floats:
        return np.outer(generator ** np.arange(width), steps) % count / count

    def roughness(generator: int) -> float:  # the squared error for a smooth periodic function
        return float(np.prod(2 - 6 * lattice(generator) * (1 - lattice(generator)), axis=0).sum())

    shifts = np.array([places / (SHIFTS * count), places * 2**0.5, places * 3**0.5])[:width, None]
    u = (lattice(min(range(1, count), key=roughness))[..., None] + shifts) % 1
    # The quantile of Student's t with four degrees of freedom.
    root = np.sqrt(np.maximum(4 * u * (1 - u), 1e-9))
    t = np.sign(u - 0.5) * 2 * np.sqrt(np.maximum(np.cos(np.arccos(root) / 3) / root - 1, 0))
    scale = count ** (0.36 / width)
    log_widths = np.log(scale * 8 / 3) + 2.5 * np.log1p(t * t / 4)
    return scale * t, log_widths.sum(axis=0) - np.log(count)


@dataclass(frozen=True, eq=False)
class Summed:
    """The leaves' nodes at each of m vectors.

    Attributes
    ----------
    log_density
        Of the rest of each vector, with the leaves summed out.
    nodes
        Of shape (size, node, m): the vectors, with every leaf at its first node, its second...
    scores, weights
        Of shapes (leaf, width, node, m) and (leaf, node, m): the nodes in their leaf's sds, and
        their shares of it.
    """

    log_density: Floats
    nodes: Floats
    scores: Floats
    weights: Floats

    @property
    def vectors(self) -> Floats:
        """The nodes as rows, in which the m vectors run fastest."""
        return self.nodes.reshape(len(self.nodes), -1).T


class Leaves:
    """The leaves of a density.

    Parameters
    ----------
    coordinates
        Of shape (leaves, width): their places in a vector.
    readings
        Marks the coordinates that each term reads. None may read two leaves.

    Attributes
    ----------
    counts, ample
        The numbers of nodes to choose from, and one of them that suits most leaves.
    terms, term_owners
        Marks each leaf's terms, and in a last row those of no leaf; and each term's `owners`.
    """

    def __init__(self, density: TermwiseDensity, coordinates: Integers, readings: Any) -> None:
        self.density, self.coordinates = density, coordinates
        self.counts = COUNTS[coordinates.shape[1]] if len(coordinates) else (2,) * 3  # any will do
        self.ample = self.counts[2 if coordinates.shape[1] == 1 else 1]
        self.term_owners = self.owners(readings)
        count = len(self.term_owners)
        entries = np.ones(count), (self.term_owners, np.arange(count))
        self.terms = sparse.csr_array(entries, shape=(len(coordinates) + 1, count))

    def owners(self, readings: Any) -> Integers:
        """Return the leaf that each row of ``readings`` reads, or their count if it reads none."""
        own = readings[:, self.coordinates.ravel()].tocoo()
        owners = np.full(readings.shape[0], len(self.coordinates))
        owners[own.row] = own.col // self.coordinates.shape[1]
        return owners

    def summed(self, vectors: Floats, roots: Floats, count: int, shifts: Integers) -> Summed:
        """Sum the leaves over ``count`` nodes each, about their values in the vectors.

        ``roots`` (leaf, width, width, m) are the lower Cholesky factors of their rough covariances,
        and ``shifts`` (leaf, m) are below `SHIFTS`.
        """
        table, log_weights = _rule(self.coordinates.shape[1], count)
        scores = table.take(shifts, axis=2).transpose(2, 0, 1, 3)
        nodes = np.repeat(vectors.T[:, None], count, axis=1)
        nodes[self.coordinates] += np.einsum("nabm,nbkm->nakm", roots, scores)
        terms = self.terms @ self.density.log_terms(nodes.reshape(len(nodes), -1).T).T
        terms = terms.reshape(-1, *nodes.shape[1:])
        logs = terms[:-1] + log_weights.take(shifts, axis=1).transpose(1, 0, 2)
        logs[~(logs < np.inf)] = -np.inf  # a far node may overflow
        logs -= (tops := logs.max(axis=1, keepdims=True))
        totals = np.exp(logs, out=logs).sum(axis=1, keepdims=True)
        log_volumes = np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=(0, 2))
        log_density = terms[-1, 0] + (tops + np.log(totals)).sum(axis=(0, 1)) + log_volumes
        return Summed(
            np.fmax(log_density, -np.inf), nodes, scores, np.divide(logs, totals, out=logs)
        )

    def gradient(self, summed: Summed) -> Floats:
        """Return the gradient (m, size) of the summed density, if each leaf's nodes move as one."""
        nodes, (_, count, size) = summed.nodes.copy(), summed.weights.shape
        own, weights = nodes[self.coordinates], summed.weights[:, None]
        # A far node's slope may overflow, although it has no weight.
        best = np.take_along_axis(own, weights.argmax(axis=2, keepdims=True), axis=2)
        nodes[self.coordinates] = np.where(weights > _NEGLIGIBLE, own, best)
        shares = np.vstack([summed.weights, np.full((1, count, size), 1 / count)]).reshape(
            -1, count * size
        )
        vectors = nodes.reshape(len(nodes), -1).T
        gradients = self.density.weighted_gradient(vectors, shares[self.term_owners].T)
        return gradients.reshape(count, size, -1).sum(axis=0)

    def draw(self, summed: Summed, rng: np.random.Generator) -> Floats:
        """Return the vectors, with each leaf at one of its nodes, chosen by their weights."""
        vectors, below = summed.nodes[:, 0].copy(), summed.weights.cumsum(axis=1)[:, :-1]
        chosen = (below < rng.random((len(below), 1, vectors.shape[1]))).sum(axis=1)
        own = np.take_along_axis(summed.nodes[self.coordinates], chosen[:, None, None], axis=2)
        vectors[self.coordinates] = own[:, :, 0]
        vectors[:, ~np.isfinite(summed.log_density)] = np.nan
        return vectors.T

    def coupling(
        self, function: Batched, owners: Integers, first: Floats, second: Floats
    ) -> Floats:
        """Return the most that each value of a function changes with leaves that do not own it.

        The two sets of vectors differ in their leaves alone.
        """
        own, mixed = self.coordinates, first.copy()
        swapped = np.random.default_rng(0).random((len(first), len(own) + 1)) < 0.5
        swapped[:, -1] = False
        mixed[:, own] = np.where(swapped[:, :-1, None], second[:, own], first[:, own])
        expected = np.where(swapped[:, owners], function(second), function(first))
        gaps = abs(function(mixed) - expected) / np.maximum(abs(expected), 1)
        return np.nan_to_num(gaps, posinf=1).max(axis=0)
