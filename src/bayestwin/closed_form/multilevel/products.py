"""The system that is left when the first grouping's effects are integrated out.

Each group's rows then have covariance ``I + own Λ Λ' own'``, for a root Λ of the effects'
covariance over the noise variance. The system is the sum of their cross products, weighted by its
inverse. No term is subtracted, so no digits are lost. Groups with the same design are weighted
alike, so their cross products are added once, beforehand.

Arrays of small matrices keep their two matrix axes first, so that arithmetic runs along rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.matrices import log_diagonal, whitener
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.groupings import Factor
from bayestwin.sufficient_statistics.multilevel.ordering import PRODUCT_VALUES, parents

_MOST_KEPT_PAIRS = 10_000_000


@dataclass(frozen=True, eq=False)
class Stage:
    """Unknowns that are eliminated together, in ``n_groups`` independent sets of ``size``.

    A set's rows of the system have a column for each of its own unknowns, and for each of those in
    the one set of every later stage that holds it.

    Attributes
    ----------
    factors, counts
        The positions of its groupings, and how many groups of each a set holds.
    holders
        For each set of the stage before, or each first group, the set here that holds it.
    """

    factors: list[int]
    counts: list[int]
    n_groups: int
    size: int
    holders: Integers


def stages(arrangement: Arrangement, factors: list[Factor]) -> list[Stage]:
    """Return one for each nested grouping, one for any crossed ones, and one for the corner."""
    order, found = arrangement.ordering, []
    for inner, outer in zip([order.first, *order.nested], order.nested, strict=False):
        holders, own = parents(order.cells[:, inner], order.cells[:, outer]), factors[outer]
        found.append(Stage([outer], [1], len(own.levels), len(own.terms), np.asarray(holders)))
    n_crossed = sum(factors[at].size for at in order.crossed)
    for chosen, size in ((order.crossed, n_crossed), (order.small, arrangement.corner.shape[-1])):
        if size:
            holders = np.zeros(found[-1].n_groups if found else len(arrangement.own), np.intp)
            found.append(
                Stage(chosen, [len(factors[at].levels) for at in chosen], 1, size, holders)
            )
    return found


class Products:
    """The weighted cross products, with the corner columns in another ``basis``.

    Attributes
    ----------
    corner
        The first groups' rows (groups, q, k) in the corner columns.
    local
        Those rows (groups × q, columns) in the columns of the sets that hold them, or None.
    cost
        The number of values that one system takes to build.
    """

    def __init__(self, arrangement: Arrangement, stages: list[Stage], basis: Floats) -> None:
        self._stages, own = stages, arrangement.own
        self.corner = arrangement.corner @ basis
        n_groups, q, k = self.corner.shape
        # Designs that differ only by rounding, as the same rows in another order do, are one.
        units = np.ldexp(1.0, np.frexp(abs(own).max(axis=1, keepdims=True))[1] - 42)
        keys = (
            (np.rint(own / units) * units + 0.0).ravel().view(f"V{8 * q * q}" if q > 1 else float)
        )
        _, first, self._design = np.unique(keys, return_index=True, return_inverse=True)
        PRODUCT_VALUES.check(len(first) * (q * k) ** 2)
        # The rows within groups count as one more design, on which no effect bears.
        self._designs = np.dstack([own[first].transpose(1, 2, 0), np.zeros((q, q))])
        self._counts = np.append(np.bincount(self._design, arrangement.copies), 0)

        flat, within = self.corner.reshape(n_groups, q * k), arrangement.within @ basis
        columns = (self._design[:, None] * q * k + np.arange(q * k)).ravel()
        shape = n_groups, len(self._counts) * q * k
        spread = sparse.csr_array((flat.ravel(), columns, q * k * np.arange(n_groups + 1)), shape)
        products = (spread.T @ flat).reshape(-1, q, k, q, k)
        products[-1, 0, :, 0] = within.T @ within
        self._corner_products = products.transpose(1, 3, 0, 2, 4).reshape(-1, k * k)
        self.cost = self._designs.size + k * k
        self.work = self._corner_products.size / 10 + 10 * self.cost
        self.local: sparse.csr_array | None = None
        self._crossed: sparse.csr_array | None = None
        if arrangement.effects is not None:
            self._keep_sparse_products(arrangement, basis)

    def _keep_sparse_products(self, arrangement: Arrangement, basis: Floats) -> None:
        """Keep the matrix that maps the designs' weights to the rows of all stages but the last."""
        effects, (_, q, k) = sparse.csr_array(arrangement.effects), self.corner.shape
        starts = np.cumsum([0, *(each.size for each in self._stages)])
        tables, size = [], 0
        for at, each in enumerate(self._stages):
            unknowns, width = np.arange(each.n_groups * each.size), starts[-1] - starts[at]
            column, row = starts[at] + unknowns % each.size, size + unknowns * width - starts[at]
            tables.append([column, row, np.full(len(unknowns), at)])
            size += len(unknowns) * width
        # The product of two unknowns lies at the first's `base` plus the second's `local` column.
        local, base, stage = np.hstack(tables)
        size -= k * k
        self.local = sparse.csr_array(
            (effects.data, local[effects.indices], effects.indptr), (effects.shape[0], starts[-2])
        )

        n_effects, n_designs = effects.shape[1], len(self._counts)
        n_nested = n_effects - (self._stages[-2].size if arrangement.ordering.crossed else 0)
        rows = sparse.hstack([effects, sparse.csr_array(self.corner.reshape(-1, k))], format="csr")
        crossed = effects[:, n_nested:]
        # Too many pairs of crossed effects are not kept, but multiplied anew for each system.
        kept = q * (np.diff(crossed.indptr).astype(float) ** 2).sum() <= _MOST_KEPT_PAIRS
        kept |= n_designs * (q * crossed.shape[1]) ** 2 <= _MOST_KEPT_PAIRS
        self._crossed = None if kept else crossed
        spans = [(0, n_nested, 0), (n_nested, n_effects, n_nested if kept else n_effects)]

        within = sparse.coo_array(arrangement.within_products @ sparse.block_diag(
            [sparse.eye_array(n_effects), sparse.coo_array(basis)]
        ))  # fmt: skip
        entries = [(within.row, within.col, np.full(within.nnz, n_designs - 1), within.data)]
        for a, b in np.ndindex(q, q):
            for low, high, start in spans:
                left = effects[a::q, low:high].tocoo()
                keys, key = np.unique(
                    self._design[left.row] * n_effects + left.col, return_inverse=True
                )
                spread = sparse.csr_array((left.data, (key, left.row)), (len(keys), left.shape[0]))
                found = (spread @ rows[b::q, start:]).tocoo()
                design, one = np.divmod(keys[found.row], n_effects)
                weight = (a * q + b) * n_designs + design
                entries.append((low + one, start + found.col, weight, found.data))
        one, other, weight, value = map(np.concatenate, zip(*entries, strict=True))
        upper = stage[other] >= stage[one]
        places = (base[one] + local[other])[upper], weight[upper]
        matrix = sparse.csr_array((value[upper], places), (size, n_designs * q * q))
        dense = matrix.nnz > matrix.shape[0] * matrix.shape[1] / 10
        self._sparse_products = matrix.toarray() if dense else matrix
        self.cost += size
        self.work += 10 * size + (matrix.nnz if kept else _MOST_KEPT_PAIRS)

    def _weights(self, root: Floats) -> tuple[Floats, Floats]:
        """Return each design's precision, flattened, and the log determinant of its covariance."""
        q, _, n_designs = self._designs.shape
        if q == 1:
            variances = 1 + (root[:, 0] * self._designs[0]) ** 2
            return 1 / variances, np.log(variances)
        loading = (root.mT.reshape(-1, q) @ self._designs).reshape(q, -1, q, n_designs)
        covariance = np.einsum("amcp,bmcp->abmp", loading, loading)
        np.einsum("aamp->amp", covariance)[:] += 1
        white = whitener(covariance)
        weights = np.einsum("camp,cbmp->mabp", white, white).reshape(len(root), -1)
        return weights, -2 * log_diagonal(white)

    def system(self, root: Floats) -> tuple[list[Floats], Floats]:
        """Return each stage's rows (m, sets, size, columns), and the covariances' log determinant.

        ``root`` (m, q, q) is the first grouping's.
        """
        weights, log_determinants = self._weights(root)
        m, (n_groups, q, k) = len(root), self.corner.shape
        rows, start, width = [], 0, sum(each.size for each in self._stages)
        flat = weights @ self._sparse_products.T if self.local is not None else weights
        for each in self._stages[:-1]:
            stop = start + each.n_groups * each.size * width
            rows.append(np.ascontiguousarray(flat[:, start:stop]).reshape(m, -1, each.size, width))
            start, width = stop, width - each.size
        if (crossed := self._crossed) is not None:
            for own, target in zip(weights, rows[-1], strict=True):
                blocks = own.reshape(q, q, -1)[..., self._design].transpose(2, 0, 1)
                precision = sparse.bsr_array((blocks, np.arange(n_groups), np.arange(n_groups + 1)))
                target[0, :, :-k] += (crossed.T @ (precision.tocsr() @ crossed)).toarray()
        rows.append((weights @ self._corner_products).reshape(m, 1, k, k))
        return rows, log_determinants @ self._counts
