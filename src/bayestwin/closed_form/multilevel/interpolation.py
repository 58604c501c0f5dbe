"""A costly elimination, replaced near the posterior by polynomials through a few exact ones.

A design is costly because it has many groups, and then their covariances are known closely. So the
corner is nearly a polynomial in them, and a few dozen factorisations serve all the nodes. The
noise, the small groupings and the prior act only on the corner, and are never interpolated.

The points are a weighted Leja sequence (Narayan and Jakeman, "Adaptive Leja sparse grid
constructions", 2014), so that each degree keeps the points of the one before.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import linalg, sparse, special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.covariances import RelativeFactors
from bayestwin.closed_form.multilevel.elimination import Elimination, Factorisation
from bayestwin.integration import Mode

MOST_AXES = 6
_MOST_POINTS, _HIGHEST_DEGREE = 500, 16
_AIMS = {1: 1e-5, 2: 5e-4}  # by the number of axes: a change in log density that is no matter
_AIM_FOR_MORE = 3e-3
_FARTHEST = 14.0  # sds


def _hermite(z: Floats, powers: Integers) -> Floats:
    """Return orthonormal Hermite polynomials (m, n) at points, given their powers (n, d)."""
    degree = powers.max()
    each = hermevander(z, degree) / np.sqrt(special.factorial(np.arange(degree + 1)))
    return np.prod([each[:, axis, own] for axis, own in enumerate(powers.T)], axis=0)


def _leja(size: int) -> tuple[Integers, Floats]:
    """Return the powers of polynomials in order of degree, and a point (n, size) for each."""
    degrees = (n for n in range(_HIGHEST_DEGREE + 1) if comb(n + size, size) <= _MOST_POINTS)
    axes = [each for n in degrees for each in combinations_with_replacement(range(size), n)]
    powers = np.array([[each.count(axis) for axis in range(size)] for each in axes])
    z = np.random.default_rng(0).normal(0, 1 + 2 / size, (3000, size))
    weighted = _hermite(z, powers) * np.exp(-np.vecdot(z, z) / 4)[:, None]
    rows = linalg.lu(weighted, p_indices=True)[0]
    return powers, z[np.argsort(rows)[: len(powers)]]


@dataclass(frozen=True, eq=False)
class InterpolatedSums:
    """Weighted sums of the eliminated effects, and their projections (points, k + t, r)."""

    weights: sparse.csr_array
    bundle: int
    projections: Floats

    def take(self, entries: Integers) -> "InterpolatedSums":
        """Return some sums that are not in bundles."""
        return InterpolatedSums(self.weights[entries], 1, self.projections[..., entries])


class Interpolation:
    """An `Elimination` about a ``centre`` in the `RelativeFactors` on which it depends.

    The degree grows until the last adds next to nothing to the log density. Wherever it would add
    more, the elimination is exact.

    Attributes
    ----------
    error
        What the last degree adds where the posterior lies, or infinity if that stays too much.
    """

    def __init__(
        self, exact: Elimination, factors: RelativeFactors, centre: Mode, noise: float
    ) -> None:
        self.exact, self.factors, self.centre, self.error = exact, factors, centre, np.inf
        self.axes = ~np.isin(factors.owners, exact.arrangement.ordering.small)
        size = len(centre.point)
        self._aim, (powers, z) = _AIMS.get(size, _AIM_FOR_MORE), _leja(size)
        entries = np.zeros((len(z), len(self.axes)))
        entries[:, self.axes] = centre.unwhiten(z)
        self._roots = factors.roots(entries)
        probes, values = np.random.default_rng(1).standard_normal((100, size)), list[Floats]()
        for degree in range(3, powers.sum(axis=1).max() + 1):
            fewest, fewer, count = (comb(degree - less + size, size) for less in (2, 1, 0))
            for at in range(len(values), count):
                found = exact.at(self.roots_at(at))
                values.append(np.append(found.corner, found.log_determinant))
            self._powers, self._first = powers[:count], values[0]
            matrix, gaps = _hermite(z[:count], self._powers), np.subtract(values, values[0])
            self._coefficients = np.linalg.solve(matrix, gaps)
            last = self._coefficients.copy()
            last[:fewer] -= np.linalg.solve(matrix[:fewer, :fewer], gaps[:fewer])
            # The corner's entries are in sds of the unknowns, and the target's in the noise's.
            units = np.sqrt(np.append(found.corner[0].diagonal()[:-1], noise))
            units = np.append(np.outer(units, units), 1)
            self._last = last / np.where(units > 0, 2 * units, np.inf)
            change = float(np.mean(self._changes(_hermite(probes, self._powers)) ** 2) ** 0.5)
            if change <= self._aim:
                # The log density is the effects' changes, squared and summed over many groups, so
                # the effects themselves are as exact at two degrees less.
                self.error, self._cardinal = change, np.linalg.inv(matrix[:fewest, :fewest])
                break
            if not change < 1e3:
                break

    def roots_at(self, point: int) -> list[Floats]:
        """Return the roots at one of the points."""
        return [root[point : point + 1] for root in self._roots]

    def _changes(self, polynomials: Floats) -> Floats:
        return np.abs(polynomials @ self._last).max(axis=1)

    def at(self, roots: list[Floats]) -> "_Interpolated":
        """Return the `Eliminated` at these roots."""
        z = self.centre.whiten(self.factors.entries(roots)[:, self.axes])
        polynomials, squares = _hermite(z, self._powers), np.vecdot(z, z)
        # A point counts for less the farther out it lies, and may be that much less exact.
        allowed = np.minimum(3 * self._aim * np.exp(np.minimum(squares, 100) / 3), 3)
        outside = (self._changes(polynomials) > allowed) | (squares > _FARTHEST**2)
        values = self._first + polynomials @ self._coefficients
        shares = polynomials[:, : len(self._cardinal)] @ self._cardinal
        return _Interpolated(self, roots, np.flatnonzero(outside), values, shares)

    def sums(self, weights: sparse.csr_array, bundle: int = 1) -> InterpolatedSums:
        """Prepare sums as `Elimination.sums` does."""
        sums, points = self.exact.sums(weights, bundle), range(len(self._cardinal))
        projections = [self.exact.at(self.roots_at(at)).project(sums) for at in points]
        return InterpolatedSums(weights, bundle, np.concatenate(projections))


class _Interpolated:
    """The `Eliminated` of an `Interpolation`. ``shares`` (m, points) weigh the exact ones."""

    def __init__(
        self,
        of: Interpolation,
        roots: list[Floats],
        outside: Integers,
        values: Floats,
        shares: Floats,
    ) -> None:
        self._of, self._roots, self._outside, self._shares = of, roots, outside, shares
        size = of.exact.stages[-1].size
        self.log_determinant, self.corner = values[:, -1], values[:, :-1].reshape(-1, size, size)
        for at, exact in self._exactly(outside):
            self.log_determinant[at], self.corner[at] = exact.log_determinant, exact.corner

    def _exactly(self, rows: Integers) -> Iterator[tuple[Integers, Factorisation]]:
        for run in blocks(len(rows), self._of.exact.cost) if len(rows) else ():
            yield rows[run], self._of.exact.at([root[rows[run]] for root in self._roots])

    def project(self, sums: InterpolatedSums) -> Floats:
        result = np.tensordot(self._shares, sums.projections, 1)
        traced = self._of.exact.sums(sums.weights, sums.bundle) if len(self._outside) else []
        for at, exact in self._exactly(self._outside):
            result[at] = exact.project(traced)
        return result

    def complete(self, corner: Floats, scores: Floats) -> Floats:
        result, many = np.zeros_like(scores), len(scores) > self._shares.shape[1]
        if many:
            for point, shares in enumerate(self._shares.T):
                exact = self._of.exact.at(self._of.roots_at(point))
                result += shares[:, None, None] * exact.complete(corner.T, scores.T).T
        for at, exact in self._exactly(self._outside if many else np.arange(len(scores))):
            result[at] = exact.complete(corner[at], scores[at])
        return result
