"""The statistics, split into what lies between the first grouping's groups and within them."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from bayestwin._support.typing import Floats, Integers
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import Factor
from bayestwin.sufficient_statistics.multilevel.ordering import Ordering

_DEPENDENT = 1e-10  # of a column's length


def orthonormal(columns: Floats, codes: Integers, size: int) -> Floats:
    """Return columns (q, rows) that are orthonormal within each group, by Gram-Schmidt.

    A column is zero in a group where those before it determine it.
    """
    units = np.array(columns)
    for at, unit in enumerate(units):
        before = np.bincount(codes, unit**2, size)
        for earlier in [*units[:at], *units[:at]]:  # a second pass restores the lost digits
            unit -= earlier * np.bincount(codes, earlier * unit, size)[codes]
        after = np.bincount(codes, unit**2, size)
        unit /= np.where(after > _DEPENDENT**2 * before, np.sqrt(after), np.inf)[codes]
    return units


def projected(units: Floats, columns: Floats, codes: Integers, size: int) -> Floats:
    """Return the columns' coordinates (groups, q, columns) on `orthonormal` ones.

    The ``columns``, of shape (columns, rows), are overwritten with their residuals.
    """
    shares = np.empty((size, len(units), len(columns)))
    for at, unit in enumerate(units):
        for place, column in enumerate(columns):
            shares[:, at, place] = share = np.bincount(codes, unit * column, size)
            column -= unit * share[codes]
    return shares


def _effect_columns(
    rows: Floats, codes: Integers, factors: list[Factor], chosen: list[int], nested: list[int]
) -> tuple[Integers, Integers, Floats]:
    """Return the row, column and value of each entry that some groupings' effects multiply.

    A nested grouping's columns run over its groups and then its terms, and any other's over its
    terms and then its groups.
    """
    entries, start = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))], 0
    for at in chosen:
        q, n_groups = len(factors[at].terms), len(factors[at].levels)
        for k, term in enumerate(factors[at].terms):
            own = codes[used := np.flatnonzero(rows[:, term]), at]
            place = own * q + k if at in nested else k * n_groups + own
            entries.append((used, start + place, rows[used, term]))
        start += factors[at].size
    row, column, value = map(np.concatenate, zip(*entries, strict=True))
    return row, column, value


@dataclass(frozen=True, kw_only=True, eq=False)
class Arrangement:
    """Each of the first grouping's groups as q rows, and cross products for all that is left.

    The *sparse* columns are the effects of the nested and the crossed groupings. The k *corner*
    columns are the small groupings' effects, the intercept, the coefficients and the target.

    Attributes
    ----------
    own, corner, effects
        The groups' rows in their own q terms (groups, q, q), in the corner columns (groups, q, k),
        and in the sparse columns (groups × q, sparse), if there are any.
    copies
        How many groups each stands for. Their rows, but for ``own``, are scaled to match.
    within
        Rows in the corner columns, on which none of the first grouping's effects bears.
    within_products
        The cross products there of the sparse columns with the sparse and the corner columns.
    dof, noise_sd
        At least what is left to the noise if every effect is as free as a coefficient, and roughly
        the noise sd then. The sd is 0 if nothing is left.
    exact
        Whether such a fit has degrees of freedom to spare, yet no residuals.
    """

    ordering: Ordering
    own: Floats
    corner: Floats
    effects: sparse.csr_array | None
    copies: Floats
    within: Floats
    within_products: sparse.coo_array | None
    dof: float
    noise_sd: float
    exact: bool

    @classmethod
    def of(cls, statistics: MultilevelStatistics) -> "Arrangement":
        """Arrange statistics that have rows."""
        order, factors = Ordering.of(statistics), statistics.all_factors
        rows, codes = statistics.rows[:, statistics.columns], statistics.codes
        codes = order.cells if statistics.row_effects else codes
        group, terms = codes[:, order.first], factors[order.first].terms
        n_groups, n_small = group.max() + 1, sum(factors[at].size for at in order.small)
        copies = statistics.sizes if statistics.row_effects else np.ones(n_groups)

        columns = np.vstack([np.zeros((n_small, len(rows))), rows.T])
        row, column, value = _effect_columns(rows, codes, factors, order.small, [])
        columns[column, row] = value
        lengths = np.linalg.norm(columns, axis=1)
        lengths[lengths == 0] = 1
        units = orthonormal(rows.T[terms], group, n_groups)
        corner = projected(units, columns, group, n_groups)
        own = np.triu(corner[..., np.add(n_small, terms)]) / np.sqrt(copies)[:, None, None]
        columns[np.add(n_small, terms)] = 0

        effects = products = remainder = None
        if large := order.nested + order.crossed:
            entries = _effect_columns(rows, codes, factors, large, order.nested)
            size = sum(factors[at].size for at in large)
            effects, remainder = _split_effects(*entries, units, group, size)
            squares = remainder.raw.T @ remainder.raw - remainder.shares.T @ remainder.shares
            products = sparse.hstack([squares, sparse.coo_array(remainder.raw.T @ columns.T)])
        within = linalg.qr(columns.T, mode="raw", check_finite=False)[1]

        scaled = (within if remainder is None else columns.T) / lengths
        residual, rank = _least_squares(scaled, remainder)
        dof = statistics.count - np.count_nonzero(own.diagonal(0, 1, 2)) - rank
        fitted = residual < _DEPENDENT
        sd = residual * lengths[-1] / np.sqrt(dof) if dof > 0.5 and not fitted else 0.0
        return cls(
            ordering=order,
            own=own,
            corner=corner,
            effects=effects,
            copies=copies,
            within=within,
            within_products=None if products is None else sparse.coo_array(products),
            dof=dof if fitted or remainder is None else max(dof, 1),
            noise_sd=float(sd),
            exact=bool(dof > 0.5 and fitted),
        )


@dataclass(frozen=True, eq=False)
class _Remainder:
    """Sparse columns less their projections on the groups' terms: ``raw - units @ shares``."""

    raw: sparse.csr_array
    units: sparse.csr_array
    shares: sparse.csr_array


def _split_effects(
    row: Integers, column: Integers, value: Floats, units: Floats, group: Integers, size: int
) -> tuple[sparse.csr_array, _Remainder]:
    """Return sparse columns' coordinates on each group's `orthonormal` terms, and what is left."""
    (q, n_rows), n_groups = units.shape, group.max() + 1
    pairs, pair = np.unique(group[row] * size + column, return_inverse=True)
    shares = np.array([np.bincount(pair, unit[row] * value) for unit in units])
    # Where a group's terms explain a column, as they do an outer group's, leave exactly nothing.
    partly = (shares**2).sum(axis=0) < (1 - 1e-13) * np.bincount(pair, value**2)

    def matrix(kept: slice | np.ndarray) -> sparse.csr_array:
        places = pairs[kept] // size * q + np.arange(q)[:, None]
        entries = shares[:, kept].ravel(), (places.ravel(), np.tile(pairs[kept] % size, q))
        return sparse.csr_array(entries, (n_groups * q, size))

    left = partly[pair]
    raw = sparse.csr_array((value[left], (row[left], column[left])), (n_rows, size))
    places = (group[:, None] * q + np.arange(q)).ravel()
    spread = sparse.csr_array((units.T.ravel(), places, q * np.arange(n_rows + 1)))
    return matrix(slice(None)), _Remainder(raw, spread, matrix(partly))


def _least_squares(dense: Floats, remainder: _Remainder | None) -> tuple[float, int]:
    """Return the length of the target's residual on all columns, and at least their rank."""
    basis, sizes, _ = np.linalg.svd(dense[:, :-1], full_matrices=False)
    basis = basis[:, sizes > _DEPENDENT]
    residual = dense[:, -1] - basis @ (basis.T @ dense[:, -1])
    if remainder is None or not remainder.raw.nnz:
        return float(np.linalg.norm(residual)), basis.shape[1]
    from scipy.sparse.linalg import aslinearoperator as operator
    from scipy.sparse.linalg import lsmr

    lengths = np.sqrt(remainder.raw.power(2).sum(axis=0))
    scale = sparse.diags_array(1 / np.where(lengths > 0, lengths, np.inf))
    columns = operator(remainder.raw @ scale)
    columns -= operator(remainder.units) @ operator(remainder.shares @ scale)
    columns -= operator(basis) @ operator(basis.T @ (remainder.raw @ scale))
    residual -= columns @ lsmr(columns, residual, atol=1e-12, btol=1e-12, maxiter=300)[0]
    return float(np.linalg.norm(residual)), basis.shape[1] + np.count_nonzero(lengths)
