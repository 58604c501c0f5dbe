"""The density of rows, or of whole groups, given all the other rows.

Given the hyperparameters it is Gaussian, and its reciprocal averages over the posterior to the
reciprocal of the answer. Where the nodes cannot give that average, since the rows that leave decide
too much, the rest are fitted again, and the answer is a ratio of evidences.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.multilevel.covariances import Covariances
from bayestwin.closed_form.multilevel.field import Sums
from bayestwin.closed_form.multilevel.fit import update
from bayestwin.closed_form.multilevel.integrand import MultilevelIntegrand
from bayestwin.closed_form.multilevel.matrices import cholesky, solve_lower
from bayestwin.integration import Nodes
from bayestwin.integration.few_nodes import log_averages
from bayestwin.integration.nodes import Batched
from bayestwin.limits import Limit
from bayestwin.sufficient_statistics.multilevel.arrangement import (
    Arrangement,
    orthonormal,
    projected,
)
from bayestwin.sufficient_statistics.multilevel.cells import by_cell
from bayestwin.tables.labels import Labels

LEFT_OUT_PAIRS = Limit(
    20_000_000,
    "pairs of cells within the groups that leave",
    "leave out a grouping whose groups are smaller",
)
_LEAST_LEFT = 1e-9  # of the noise variance. Below it, 1 less the leverage has too few digits.


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The rows that were fitted.

    Attributes
    ----------
    values
        The model's terms and the target, measured from their means and scaled to unit precision.
    codes, precisions, copies
        Each row's groups, its precision, and how many times it counts.
    """

    values: Floats
    codes: Integers
    precisions: Floats
    copies: Floats


class _Sets:
    """Sets of rows that leave together, each cut down to a few for each of its cells."""

    def __init__(
        self, model: MultilevelIntegrand, rows: FittedRows, sets: Integers, leaving: Floats
    ) -> None:
        statistics, self._model = model.statistics, model
        values = rows.values * np.sqrt(leaving)[:, None]
        codes, self._precisions, self._leaving = rows.codes, rows.precisions, leaving
        self._counts = np.bincount(sets, leaving)
        self._constants = np.bincount(sets, leaving * np.log(rows.precisions / (2 * np.pi))) / 2
        if len(self._counts) < len(sets) and not statistics.row_effects:
            _, first, cell = np.unique(codes, axis=0, return_index=True, return_inverse=True)
            units = orthonormal(values.T, cell, len(first))
            roots = projected(units, values.T.copy(), cell, len(first))
            cell, term = np.nonzero(roots.any(axis=2))
            values, codes, sets = roots[cell, term], codes[first[cell]], sets[first[cell]]
        self._order, self.sizes = np.argsort(sets, kind="stable"), np.bincount(sets)
        LEFT_OUT_PAIRS.check(int(self.sizes @ (self.sizes - 1)))
        self._starts = self.sizes.cumsum() - self.sizes
        # A last row of zeros pads smaller sets.
        design = statistics.spread_out(values[:, :-1], codes)
        self._design = sparse.vstack([design, sparse.csr_array((1, design.shape[1]))], "csr")
        self._targets = np.append(values[:, -1], 0)

    def losses(self, sets: Integers) -> Batched:
        """Return the function from coordinates (m, d) to minus these sets' log densities."""
        sizes, parts = self.sizes[sets], []
        kinds = np.ceil(np.log(sizes) / np.log(1.3))
        for at in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
            slots = np.arange(sizes[at].max())
            places = self._order.take(self._starts[sets[at], None] + slots, mode="clip")
            rows = np.where(slots < sizes[at, None], places, -1)
            sums = self._model.field.sums(
                self._design[rows.ravel()], centred=True, bundle=len(slots)
            )
            parts.append((at, rows.size * len(slots), partial(self._losses, sets[at], rows, sums)))

        def losses(x: Floats) -> Floats:
            result, given = np.empty((len(x), len(sets))), self._model.covariances(x)
            for at, cost, function in parts:
                result[:, at] = blockwise(function, cost, given)
            return result

        return losses

    def _losses(self, sets: Integers, rows: Integers, sums: Sums, given: Covariances) -> Floats:
        means, covariances = self._model.field.moments(sums, given)
        shape, size = (len(given), *rows.shape), rows.shape[1]
        noise = np.broadcast_to(given.noise[:, None, None], shape)
        volume = np.log(given.noise)[:, None] * self._counts[sets]
        if self._model.statistics.row_effects:
            noise = 1 + given.roots[-1] ** 2 * self._precisions[rows]
            volume = np.vecdot(np.log(noise), self._leaving[rows] * (rows >= 0))
        sds = np.sqrt(noise)
        residuals = (self._targets[rows] - means.reshape(shape)) / sds
        leverages = covariances.mT.reshape(*shape, size) / (sds[..., None] * sds[..., None, :])
        lower = cholesky((np.eye(size) - leverages).reshape(-1, size, size))
        scores = solve_lower(lower, residuals.reshape(-1, size, 1)).reshape(shape)
        left = lower.diagonal(0, 1, 2).reshape(shape) ** 2
        left[~(left > _LEAST_LEFT)] = np.nan
        return ((scores**2 - np.log(left)).sum(axis=2) + volume) / 2 - self._constants[sets]


def _log_evidence(model: MultilevelIntegrand, rows: FittedRows, copies: Floats) -> float:
    """Return the log evidence of other copies of the rows, under the same prior."""
    kept: Mask = copies > 0
    if not kept.any():
        return 0.0
    full, own, copies = model.statistics, model.hyperparameters, copies[kept]
    groups = [
        Labels(codes[kept], levels) for codes, levels in zip(rows.codes.T, full.levels, strict=True)
    ]
    values = np.zeros((len(copies), full.roots.shape[-1]))  # the baselines' columns are not read
    values[:, full.columns] = rows.values[kept] * np.sqrt(copies)[:, None]
    # The pooled moments still give the terms their centre and scale. Only their count changes.
    moments = replace(full.pooled.moments, copies=float(copies.sum()))
    statistics = replace(
        full,
        pooled=replace(full.pooled, moments=moments),
        log_precision=float(copies @ np.log(rows.precisions[kept])),
        **by_cell(values, copies, groups, full.varying),
    )
    options = {"correlated": own.correlated, "automatic": False}
    return update(own.prior, statistics, Arrangement.of(statistics), **options).log_integral


def leave_out(
    model: MultilevelIntegrand, nodes: Nodes, rows: FittedRows, grouping: int | None
) -> Floats:
    """Return the log density of one copy of each row, or of each group of a grouping."""
    sets = np.arange(len(rows.copies)) if grouping is None else rows.codes[:, grouping]
    leaving = np.minimum(rows.copies, 1) if grouping is None else rows.copies
    prepared = _Sets(model, rows, sets, leaving)
    with np.errstate(all="ignore"):
        width = float(np.mean(prepared.sizes**2))
        densities = -log_averages(nodes, prepared.losses, len(prepared.sizes), width)
    for at in np.flatnonzero(np.isnan(densities)):
        rest = _log_evidence(model, rows, rows.copies - leaving * (sets == at))
        densities[at] = nodes.log_integral - rest
    return densities if grouping is not None else densities / leaving
