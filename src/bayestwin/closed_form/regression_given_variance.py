"""A regression's posterior given the noise variance v, where some priors do not scale with it.

With the other parameters integrated out, the rows measure the k that have such priors. One singular
value decomposition turns those into k independent quantities w, each with a standard normal prior
and a measurement ``Normal(singular_value * w, v)``. So another v costs no factorisation, and its
density is a sum of terms that cannot cancel.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import brentq

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration import Mode, find_modes
from bayestwin.integration.nodes import Batched

NAMES = ("noise_variance",)


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U, the singular values and V by Jacobi's method, which columns' units do not upset."""
    values, left, right, scaling, *_ = lapack.dgejsv(matrix, joba=0, jobr=0, jobp=0)
    return left, values * scaling[0] / scaling[1], right


@dataclass(frozen=True, kw_only=True, eq=False)
class GivenVariance:
    """The posterior at each ``t = log(v / unit)``, which methods take with shape (m, 1).

    Attributes
    ----------
    origin, basis, root
        The line's parameters are ``origin + basis @ z``, and ``root`` is the inverse of ``basis``.
        The last k entries of z are w. Those before them are Normal(0, v).
    log_root_determinant
        That of ``root``.
    singular_values, measurements
        Those of w, with shape (k,).
    shape, unit
        Apart from the measurements, v is InverseGamma(shape, shape * unit).
    """

    origin: Floats
    basis: Floats
    root: Floats
    log_root_determinant: float
    singular_values: Floats
    measurements: Floats
    shape: float
    unit: float

    @classmethod
    def of(
        cls,
        solution: Floats,
        factor: Floats,
        stated: tuple[Integers, Floats, Floats],
        shape: float,
        scale: float,
    ) -> Self:
        """Add normal priors, ``stated`` as positions, means and sds, to a least-squares problem.

        Its sum of squares is ``2 * scale + |factor @ (parameters - solution)|²``. The factor may be
        singular, so long as the columns without a stated prior are independent.
        """
        at, means, sds = stated
        size, split = len(solution), len(solution) - len(at)
        others = np.setdiff1d(np.arange(size), at)
        order, gaps = np.append(others, at), solution[at] - means
        upper = np.linalg.qr(factor[:, order], mode="r")
        own, shared, rest = upper[:split, :split], upper[:split, split:], upper[split:, split:]
        left, singular_values, right = _svd(rest * sds)

        origin, basis, root = solution.copy(), np.zeros((size, size)), np.zeros((size, size))
        origin[at] = means
        origin[others] += solve_triangular(own, shared @ gaps)
        basis[at, split:] = axes = sds[:, None] * right
        basis[others] = solve_triangular(own, np.hstack([np.eye(split), -shared @ axes]))
        root[:split, order], root[split:, at] = upper[:split], right.T / sds
        return cls(
            origin=origin,
            basis=basis,
            root=root,
            log_root_determinant=float(np.log(abs(own.diagonal())).sum() - np.log(sds).sum()),
            singular_values=singular_values,
            measurements=rest @ gaps @ left,
            shape=shape,
            unit=scale / shape,
        )

    def from_height(self, row: Floats) -> Self:
        """Return this for the intercept, where the first parameter was the height at ``row``."""
        origin, basis, root = self.origin.copy(), self.basis.copy(), self.root.copy()
        origin[0] -= row @ origin[1:]
        basis[0] -= row @ basis[1:]
        root[:, 1:] += np.outer(root[:, 0], row)
        return replace(self, origin=origin, basis=basis, root=root)

    def variance(self, t: Floats | float) -> Floats:
        """Return v."""
        return self.unit * np.exp(t)

    def _totals(self, t: Floats | float) -> Floats:
        """Return the measurements' variances before w is known."""
        return self.variance(t) + self.singular_values**2

    def _of_w(self, t: Floats) -> tuple[Floats, Floats]:
        """Return the means and variances of w."""
        totals = self._totals(t)
        return self.singular_values * self.measurements / totals, self.variance(t) / totals

    def of_z(self, t: Floats) -> tuple[Floats, Floats]:
        """Return the means and sds of z, whose entries are independent."""
        means, variances = self._of_w(t)
        others = np.zeros((len(t), len(self.origin) - means.shape[1]))
        return np.hstack([others, means]), np.hstack([others + self.variance(t), variances]) ** 0.5

    def _log_profile(self, t: Floats) -> Floats:
        """Return the log density of t at the best line for it, less a term linear in t."""
        misfit = (self.measurements**2 / self._totals(t)).sum(axis=1) / 2
        return -self.shape * (t + np.expm1(-t))[:, 0] - misfit

    def log_density(self, t: Floats) -> Floats:
        """Return the log density of t with the line integrated out, less a constant."""
        return self._log_profile(t) + np.log(self._of_w(t)[1]).sum(axis=1) / 2

    def project(self, weights: Floats) -> Floats:
        """Reduce each row of weights to a constant, a multiple of v, and loadings on w."""
        others, on_w = np.hsplit(weights @ self.basis, [-len(self.measurements)])
        return np.column_stack([weights @ self.origin, (others**2).sum(axis=1), on_w])

    def moments(self, t: Floats, projected: Floats) -> tuple[Floats, Floats]:
        """Return the means and variances of projected quantities, with shape (m, quantities)."""
        constants, multiples, on_w = projected[:, 0], projected[:, 1], projected[:, 2:].T
        means, variances = self._of_w(t)
        return constants + means @ on_w, self.variance(t) * multiples + variances @ on_w**2

    @cached_property
    def parameters(self) -> Floats:
        """The projections of the intercept and the coefficients."""
        return self.project(np.eye(len(self.origin)))

    def modes(self, log_density: Batched) -> list[Mode]:
        """Find the modes of a density of t. Rows that contradict the priors can give it several."""
        squares = (self.measurements**2 + self.singular_values**2).sum() / (2 * self.unit)
        low, high = np.log1p(np.array([len(self.origin) + 1, squares]) / self.shape)
        grid = np.arange(-low - 1, high + 1, 0.25)[:, None]
        with np.errstate(all="ignore"):
            rises = np.diff(log_density(grid), prepend=-np.inf, append=-np.inf) > 0
        return find_modes(log_density, grid[rises[:-1] & ~rises[1:]], names=NAMES)

    def mode(self) -> Floats:
        """Return the joint mode of the line's parameters and v."""
        power = 1 + (len(self.origin) - len(self.measurements)) / 2

        def slope(t: float) -> float:
            pull = self.variance(t) * ((self.measurements / self._totals(t)) ** 2).sum() / 2
            return float(self.shape * np.expm1(-t) + pull - power)

        modes = self.modes(lambda t: self._log_profile(t) - power * t[:, 0])
        best = max(modes, key=lambda mode: mode.log_density)
        reach = abs(best.root.item()) / 20
        t = np.array([[brentq(slope, best.point[0] - reach, best.point[0] + reach)]])
        return np.append(self.moments(t, self.parameters)[0], self.variance(t))

    def without(self, t: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Return how rows' leaving changes the log density of t, and their log densities after.

        A row holds a target, its precision weight, the copies that leave, and its projection.
        """
        (y, precisions, leaving), (means, variances) = rows[:, :3].T, self.moments(t, rows[:, 3:])
        noise = self.variance(t) / precisions
        remaining = np.maximum(1 - leaving * variances / noise, 1e-300)
        residuals, spreads = (y - means) / remaining, noise + variances / remaining
        change = leaving * (np.log(noise) + remaining * residuals**2 / noise) - np.log(remaining)
        return change / 2, -(residuals**2 / spreads + np.log(2 * np.pi * spreads)) / 2
