"""The effects of all but the small groupings, integrated out by a Cholesky factor in stages.

Everything here is for noise of unit variance, and depends only on the *roots*: for each grouping, a
square root (m, q, q) of its effects' covariance over the noise variance. The *eliminated* effects
are the first grouping's, by group and then by term, and then those of each `Stage` but the corner.
A vector of corner unknowns ends with -1, which multiplies the target.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.lower import Lower, SparseLower, crossed_pattern, dense_work
from bayestwin.closed_form.multilevel.matrices import (
    LOST,
    log_diagonal,
    mix,
    solve_lower,
    summed,
    whitener,
)
from bayestwin.closed_form.multilevel.products import Products, Stage, stages
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.groupings import ROW, Factor

_PROJECTED = 2**21  # values in memory at once


class Eliminated[S](Protocol):
    """What elimination yields at m values of the roots.

    Attributes
    ----------
    log_determinant
        That of the rows' covariance, (m,), given the corner unknowns.
    corner
        The cross products (m, k, k) of the corner columns under the inverse of that covariance.
    """

    log_determinant: Floats
    corner: Floats

    def project(self, sums: S) -> Floats:
        """Return (m, k + t, r): sums' weights on the corner, and their covariances given that.

        Each sum's covariances are with the t sums of its own bundle.
        """

    def complete(self, corner: Floats, scores: Floats) -> Floats:
        """Return the eliminated effects (m, e, n), given corner unknowns and normal scores."""


@dataclass(frozen=True, eq=False)
class _Links:
    """The pairs of a weighted sum and a set of unknowns that it reaches, at one stage.

    ``loads`` (size, links) are the sums' own weights there, and ``targets`` says which of these
    links each link of the stage before leads to.
    """

    owners: Integers
    groups: Integers
    loads: sparse.coo_array
    targets: Integers


@dataclass(frozen=True, eq=False)
class Sums:
    """Some weighted sums of the eliminated effects, traced through the stages."""

    bundle: int
    corner: Floats
    local: sparse.csr_array | None
    links: list[_Links]


def _covariances(scores: Floats, links: _Links, n_sums: int, bundle: int) -> Floats:
    """Return what links' weights (m, size, links) on normal scores add to the sums' covariances."""
    if bundle == 1:
        return summed(np.einsum("mql,mql->ml", scores, scores), links.owners, n_sums, 1)[:, None]
    m, size, _ = scores.shape
    bundled = summed(scores, links.owners, n_sums, 2).reshape(m, size, -1, bundle).swapaxes(1, 2)
    groups = np.full(n_sums, -1)
    groups[links.owners] = links.groups
    shared = groups.reshape(-1, bundle, 1) == groups.reshape(-1, 1, bundle)
    return (bundled.mT @ bundled * shared).reshape(m, n_sums, bundle).mT


class Elimination:
    """The stages of one design, with the corner columns in a ``basis``.

    Attributes
    ----------
    n_first, size
        The number of the first grouping's effects, and of all that are eliminated. The effects of
        single rows are integrated out, and not counted.
    patterns
        For each stage but the corner, its `Pattern` if its factor is sparse, and else None.
    cost, work
        The values that one factorisation holds, and roughly the nanoseconds that it takes.
    """

    def __init__(self, arrangement: Arrangement, factors: list[Factor], basis: Floats) -> None:
        self.arrangement, self.stages = arrangement, stages(arrangement, factors)
        self.products = Products(arrangement, self.stages, basis)
        first = factors[arrangement.ordering.first]
        self.n_first = 0 if first.name == ROW else first.size
        self.size = self.n_first + sum(each.n_groups * each.size for each in self.stages[:-1])
        self.width = sum(each.size for each in self.stages)
        self.cost = self.products.cost
        order = arrangement.ordering
        self.patterns = [*(None for _ in order.nested), crossed_pattern(order, factors)]
        self.work = self.products.work + sum(
            pattern.work if pattern else dense_work(stage.size)
            for stage, pattern in zip(self.stages[:-1], self.patterns, strict=False)
        )

    def at(self, roots: list[Floats]) -> "Factorisation":
        """Eliminate the effects."""
        return Factorisation(self, roots)

    def sums(self, weights: sparse.csr_array, bundle: int = 1) -> list[Sums]:
        """Prepare weighted sums of the eliminated effects, in runs that fit in memory.

        They come in bundles, within which their covariances are wanted. If a bundle has several,
        each sum may reach only one group of each grouping, as a row's mean does.
        """
        runs = blocks(weights.shape[0] // bundle, bundle * (self.width + bundle), _PROJECTED)
        parts = (weights[at.start * bundle : at.stop * bundle] for at in runs)
        return [self._traced(part.tocoo(), bundle) for part in parts]

    def _traced(self, weights: sparse.coo_array, bundle: int) -> Sums:
        count, (n_groups, q, _) = weights.shape[0], self.products.corner.shape
        first = Stage([], [], n_groups if self.n_first else 0, q, np.zeros(0, np.intp))
        found, start = [], 0
        owners: Integers = np.zeros(0, np.int64)
        groups, links = owners, owners
        for at, stage in enumerate([first, *self.stages]):
            own = (weights.col >= start) & (weights.col < start + stage.n_groups * stage.size)
            group, term = np.divmod(weights.col[own] - start, stage.size)
            keys = np.append(
                owners * stage.n_groups + stage.holders[groups],
                weights.row[own].astype(np.int64) * stage.n_groups + group,
            )
            if at and stage.n_groups == 1:
                links, link = np.arange(count), keys
            else:
                links, link = np.unique(keys, return_inverse=True)
            entries = weights.data[own], (term, link[len(owners) :])
            loads, targets = (
                sparse.coo_array(entries, (stage.size, len(links))),
                link[: len(owners)],
            )
            owners, groups = np.divmod(links, max(stage.n_groups, 1))
            found.append(_Links(owners, groups, loads, targets))
            start += stage.n_groups * stage.size
        groups, local = found[0].groups, self.products.local
        return Sums(
            bundle,
            np.ascontiguousarray(self.products.corner[groups].transpose(1, 2, 0)),
            None if local is None else local[(groups * q + np.arange(q)[:, None]).ravel()],
            found,
        )


class Factorisation:
    """The exact `Eliminated`.

    A stage's effects are ``root @ v``, where ``lower.T @ v + coupling @ later`` is standard normal
    given the later unknowns.
    """

    def __init__(self, elimination: Elimination, roots: list[Floats]) -> None:
        self._of, self._roots = elimination, roots
        self._root = roots[elimination.arrangement.ordering.first]
        rows, self._first_determinant = elimination.products.system(self._root)
        self.log_determinant, self.corner = self._first_determinant, rows[-1][:, 0]
        before = self.corner.diagonal(0, 1, 2).copy()
        self._factors: list[tuple[Lower, Floats]] = []
        for at, stage in enumerate(elimination.stages[:-1]):
            own = self._mixed(stage, rows[at], transposed=True)
            square = self._mixed(stage, own[..., : stage.size].mT, transposed=True)
            np.einsum("mgaa->mga", square)[:] += 1
            pattern = elimination.patterns[at]
            lower = SparseLower(square, pattern) if pattern else Lower(square)
            coupling = lower.solve(own[..., stage.size :])
            self._factors.append((lower, coupling))
            self.log_determinant = self.log_determinant + 2 * lower.log_volume
            for later, target, (span, holders) in zip(
                elimination.stages[at + 1 :], rows[at + 1 :], self._later(at + 1), strict=True
            ):
                if later.n_groups == 1:
                    flat = coupling.reshape(len(coupling), 1, -1, coupling.shape[-1])
                    target -= flat[..., span].mT @ flat[..., span.start :]
                else:
                    products = coupling[..., span].mT @ coupling[..., span.start :]
                    target -= summed(products, holders, later.n_groups, axis=1)
        if self._factors:
            self.corner[(self.corner.diagonal(0, 1, 2) < LOST * before).any(axis=1)] = np.nan

    def _later(self, start: int) -> list[tuple[slice, Integers]]:
        """Return, for each stage from this one on, its columns and the sets that hold the sets."""
        holders: Integers = np.arange(len(self._of.stages[start].holders))
        found, column = [], 0
        for stage in self._of.stages[start:]:
            holders = stage.holders[holders]
            found.append((slice(column, column := column + stage.size), holders))
        return found

    def _mixed(self, stage: Stage, matrices: Floats, *, transposed: bool = False) -> Floats:
        roots = [self._roots[at].mT if transposed else self._roots[at] for at in stage.factors]
        return mix(matrices, roots, stage.counts)

    def _first(self, groups: slice | Integers) -> tuple[Floats, Floats]:
        """Return roots of some first groups' covariances, and their gains: (q, q, m, groups).

        Given the later unknowns, a group's mean is its gain times the residuals of its rows.
        """
        root, design = self._root, self._of.arrangement.own[groups].transpose(1, 2, 0)
        if (q := root.shape[-1]) == 1:
            half = root[:, 0] / np.sqrt(1 + (root[:, 0] * design) ** 2)
            return half[None], (half**2 * design)[None]
        # Gram-Schmidt on the rows and the prior. Their cross products would lose the prior where
        # a group has fewer rows than terms, and the noise is slight.
        columns = np.zeros((q, 2 * q, len(root), design.shape[-1]))
        columns[:, :q] = np.matmul(root.mT, design[:, None]).transpose(2, 0, 1, 3)
        for k, column in enumerate(columns):
            column[q + k] = 1
            for earlier in columns[:k]:
                column -= np.einsum("amg,amg->mg", earlier, column) * earlier
            column /= np.sqrt(np.einsum("amg,amg->mg", column, column))
        half = np.einsum("mac,dcmg->admg", root, columns[:, q:])
        return half, np.einsum("admg,dcmg->acmg", half, columns[:, :q])

    def project(self, sums: list[Sums]) -> Floats:
        """See `Eliminated.project`."""
        parts = [self._projected(each) for each in sums]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _projected(self, sums: Sums) -> Floats:
        """Substitute forwards, with each link's weights on the later unknowns in ``net``."""
        (first, *rest), loads = sums.links, sums.links[0].loads.toarray()
        half, gain = (np.einsum("al,abml->bml", loads, each) for each in self._first(first.groups))
        (q, m, count), k, n_sums = gain.shape, sums.corner.shape[1], len(rest[-1].groups)
        result = np.empty((m, k + sums.bundle, n_sums))
        result[:, k:] = _covariances(half.swapaxes(0, 1), first, n_sums, sums.bundle)
        net = np.einsum("cml,cwl->mwl", -gain, sums.corner)
        if sums.local is not None:
            rows = sums.local.toarray().reshape(q, count, sums.local.shape[1])
            net = np.concatenate([np.einsum("cml,clw->mwl", -gain, rows), net], axis=1)
        for stage, links, (lower, coupling) in zip(
            self._of.stages, rest, self._factors, strict=False
        ):
            own, net = np.split(summed(net, links.targets, len(links.groups), 2), [stage.size], 1)
            own[:, links.loads.row, links.loads.col] += links.loads.data
            own = self._mixed(stage, own[:, None], transposed=True)
            if stage.n_groups == 1:
                scores = lower.solve_many(own)[:, 0]
                net -= coupling[:, 0].mT @ scores
            else:
                reached = lower.matrices[:, links.groups]
                scores = solve_lower(reached, own.transpose(0, 3, 2, 1))[..., 0].mT
                net -= np.einsum("mlqw,mql->mwl", coupling[:, links.groups], scores)
            result[:, k:] += _covariances(scores, links, n_sums, sums.bundle)
        result[:, :k] = summed(net, rest[-1].targets, n_sums, 2)
        return result

    def _pull(self, at: int, values: list[Floats]) -> Floats:
        """Return a stage's coupling times the later unknowns, (m, sets, size, n) for each stage."""
        coupling = self._factors[at][1]
        pairs = zip(values, self._later(at + 1), strict=True)
        return sum(
            (coupling[..., span] @ (own if own.shape[1] == 1 else own[:, holders]))
            for own, (span, holders) in pairs
        )  # type: ignore[return-value]

    def _first_given(self, values: list[Floats]) -> tuple[Floats, Floats]:
        """Return the first groups' means (m, groups, q, n), and their `_first` roots."""
        (m, _, k, n), rows = values[-1].shape, self._of.products.corner
        lines = np.tensordot(rows.reshape(-1, k), values[-1][:, 0], (1, 1)).reshape(-1, m * n)
        if (effects := self._of.arrangement.effects) is not None:
            flat = np.concatenate([each.reshape(m, -1, n) for each in values[:-1]], axis=1)
            lines += effects @ flat.swapaxes(0, 1).reshape(-1, m * n)
        half, gain = self._first(slice(None))
        return -np.einsum("acmg,gcmn->mgan", gain, lines.reshape(*rows.shape[:2], m, n)), half

    def _by_stage(self, values: Floats) -> list[Floats]:
        """Cut values (m, eliminated effects, n) into (m, sets, size, n), the first groups' too."""
        sizes = [self._root.shape[-1], *(each.size for each in self._of.stages[:-1])]
        ends = np.cumsum([self._of.n_first, *(s.n_groups * s.size for s in self._of.stages[:-1])])
        return [
            part.reshape(len(part), part.shape[1] // size, size, part.shape[2])
            for part, size in zip(np.split(values, ends[:-1], axis=1), sizes, strict=True)
        ]

    def complete(self, corner: Floats, scores: Floats) -> Floats:
        """See `Eliminated.complete`."""
        (first, *rest), values = self._by_stage(scores), [corner[:, None]]
        for at in reversed(range(len(rest))):
            own = self._factors[at][0].solve(rest[at] - self._pull(at, values), transposed=True)
            values.insert(0, self._mixed(self._of.stages[at], own))
        if self._of.n_first:
            mean, half = self._first_given(values)
            first = mean + np.einsum("admg,mgdn->mgan", half, first)
        m, _, n = corner.shape
        parts = [
            each.reshape(m, each.shape[1] * each.shape[2], n) for each in (first, *values[:-1])
        ]
        return np.concatenate(parts, axis=1)

    def scores(self, corner: Floats, effects: Floats) -> tuple[Floats, Floats]:
        """Return the effects' normal scores given the corner, and that map's log determinant."""
        first, *values = *self._by_stage(effects), corner[:, None]
        found, volume = [], (self.log_determinant - self._first_determinant) / 2
        if self._of.n_first:
            mean, half = self._first_given(values)
            white = whitener(np.einsum("admg,bdmg->abmg", half, half))
            first = np.einsum("abmg,mgbn->mgan", white, first - mean)
            volume += log_diagonal(white).sum(axis=1)
        for at, stage in enumerate(self._of.stages[:-1]):
            inverses = [np.linalg.inv(self._roots[each]) for each in stage.factors]
            own = mix(values[at].copy(), inverses, stage.counts)
            found.append(
                self._factors[at][0].transposed_times(own) + self._pull(at, values[at + 1 :])
            )
            for inverse, count in zip(inverses, stage.counts, strict=True):
                volume += stage.n_groups * count * np.linalg.slogdet(inverse)[1]
        m, _, n = corner.shape
        parts = [each.reshape(m, each.shape[1] * each.shape[2], n) for each in (first, *found)]
        return np.concatenate(parts, axis=1), volume
