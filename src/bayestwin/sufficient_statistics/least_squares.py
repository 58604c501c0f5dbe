"""Least squares from cross products, with the digits of exact arithmetic."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bayestwin._support.typing import Floats, Mask
from bayestwin.sufficient_statistics.extended import Extended, exact_sum, rounded_dot
from bayestwin.sufficient_statistics.factor import (
    DEPENDENT,
    FEW_COLUMNS,
    MOST_INFLATION,
    cholesky,
    float_cholesky,
    solve,
)
from bayestwin.sufficient_statistics.moments import Moments


def cross_products(moments: Moments, *, centred: bool) -> Extended:
    """Return the weighted sums of products about the means, or else about zero."""
    count, mean, scatter = moments.extended()
    return scatter if centred else scatter + (mean * count)[:, None] * mean


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The regression of the last column on the others.

    Attributes
    ----------
    root
        The upper Cholesky factor of the other columns' cross products. A column that depends on
        those before it has a row of zeros.
    coef
        The coefficients, with zero for such a column.
    squares
        The residual sum of squares, which is exactly zero for an exact fit.
    tolerance
        The least share that a column can have in a dependence, and be named as part of it.
    """

    root: Floats
    coef: Extended
    squares: float
    tolerance: float = 1e-9

    @classmethod
    def resolved(
        cls, moments: Moments, *, centred: bool, precise_root: bool = False
    ) -> "LeastSquares":
        """Solve, judging collinearity at the precision in which the columns came."""
        products = cross_products(moments, centred=centred)
        if moments.epsilons is None:
            return cls.of(products, precise_root=precise_root)
        errors = moments.epsilons**2 * cross_products(moments, centred=False).high.diagonal()
        sums = products.high.diagonal()
        rounding = np.divide(errors, sums, out=np.zeros(len(sums)), where=sums > 0)
        terms = products.high[:-1, :-1]
        if rounding.sum() * MOST_INFLATION < 1 and float_cholesky(terms) is not None:
            return cls.of(products, precise_root=precise_root)
        return cls._factored(
            cholesky(products, rounding), np.clip(rounding.max(), 1e-18, 1e-4) ** 0.5
        )

    @classmethod
    def of(cls, products: Extended, *, precise_root: bool = False) -> "LeastSquares":
        """Solve the normal equations. Unless asked for more, ``root`` has about twelve digits."""
        size = len(products) - 1
        if size and not (precise_root and size <= FEW_COLUMNS):
            root = float_cholesky(products.high[:-1, :-1])
            if root is not None:
                return cls._refined(products, root)
        return cls._factored(cholesky(products))

    @classmethod
    def _factored(cls, whole: Extended, tolerance: float = 1e-9) -> "LeastSquares":
        """Read the solution from the factor of all the columns."""
        kept = np.flatnonzero(whole.high.diagonal()[:-1])
        coef = Extended(np.zeros(len(whole) - 1))
        coef[kept] = solve(whole[np.ix_(kept, kept)], whole[kept, -1:])[:, 0]
        return cls(whole.high[:-1, :-1], coef, float(whole.high[-1, -1] ** 2), tolerance)

    @classmethod
    def _refined(cls, products: Extended, root: Floats) -> "LeastSquares":
        """Take a Newton step from the float solution, with a gradient in extended precision."""
        rough = lapack.dpotrs(root, products.high[:-1, -1])[0]
        combination = np.concatenate([-rough, [1.0]])
        gradient = rounded_dot(products, combination)
        step = lapack.dpotrs(root, gradient[:-1])[0]
        squares = float(combination @ gradient - step @ gradient[:-1])
        exact_fit = squares <= DEPENDENT * products.high[-1, -1]
        return cls(root, exact_sum(rough, step), 0.0 if exact_fit else squares)

    @property
    def independent(self) -> Mask:
        """Which columns do not depend on those before them."""
        return self.root.diagonal() > 0

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return int(np.count_nonzero(self.root.diagonal()))

    def _null_space(self) -> Floats:
        """Return, as columns, changes of the coefficients that leave the fit as it is."""
        kept = self.independent
        changes = np.eye(len(kept))[:, ~kept]
        changes[kept] = -solve_triangular(self.root[kept][:, kept], self.root[kept][:, ~kept])
        size = np.abs(changes) * np.linalg.norm(self.root, axis=0)[:, None]
        return np.where(size < self.tolerance * size.max(axis=0, initial=0), 0, changes)

    def undetermined(self, centre: Floats | None = None) -> Mask:
        """Mark the coefficients in which least-squares solutions differ.

        Given the ``centre`` that the line passes through, an entry for the intercept comes first.
        """
        changes = self._null_space()
        if centre is not None:
            shifts = np.abs(centre @ changes) > self.tolerance * (np.abs(centre) @ np.abs(changes))
            changes = np.vstack([shifts, changes])
        return changes.any(axis=1)

    def shortest_coef(self, sd: Floats) -> Floats:
        """Return the solution of least length, in columns standardised by ``sd``."""
        if self.rank == len(sd):
            return self.coef.high * sd
        row_space = np.linalg.qr((self.root[self.independent] / sd).T).Q
        return row_space @ (row_space.T @ (self.coef.high * sd))
