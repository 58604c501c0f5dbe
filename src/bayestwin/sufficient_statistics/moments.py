"""Count, means and centred cross products of numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayestwin._support.typing import Floats
from bayestwin.sufficient_statistics.extended import Extended, cross, exact_sum
from bayestwin.sufficient_statistics.factor import FEW_COLUMNS, cholesky, float_cholesky
from bayestwin.sufficient_statistics.gram import Part, exact_gram, float_gram, gather, width

_SMALL = 2**16  # up to this many cells, extended precision costs only milliseconds


@dataclass(frozen=True, kw_only=True, eq=False)
class Moments:
    """All that a Gaussian model needs to know of its rows.

    Attributes
    ----------
    count
        The total weight.
    mean
        The weighted means, of shape (d,).
    scatter
        The weighted sums of products of deviations from the means, of shape (d, d).
    count_low, mean_low, scatter_low
        What rounding to floats left out of each.
    copies, log_precision
        Where a row's weight is its copies times its precision weight: the number of copies, and
        the sum over them of the log precision weights.
    epsilons
        Where some columns came in less than float64: each column's machine epsilon, or 0. It is
        set only for solving, and `merge` forgets it.
    """

    count: float
    mean: Floats
    scatter: Floats
    count_low: float
    mean_low: Floats
    scatter_low: Floats
    copies: float | None = None
    log_precision: float = 0.0
    epsilons: Floats | None = None

    @classmethod
    def of(cls, parts: Sequence[Part], weights: Floats | None = None) -> "Moments":
        """Summarise columns and matrices of equal length that stand side by side.

        Small or ill-conditioned data are summed in extended precision. A row of weight 0 is left
        out, whatever it holds. In other rows, a cell that is not finite gives moments that are not
        finite, with no warning. A constant column has a scatter of exactly zero.
        """
        n_rows, size = parts[0].shape[0], width(parts)
        if not n_rows or (weights is not None and not weights.any()):
            return cls.empty(size)
        with np.errstate(all="ignore"):
            shift = _rough_mean(parts, weights)
            if n_rows * size > _SMALL:
                gram = float_gram(parts, weights, shift)
                moments = cls._centred(gram, shift)
                if not moments.finite or _floats_suffice(gram.high):
                    return moments
                shift = moments.mean
            return cls._centred(exact_gram(parts, weights, shift), shift)

    @classmethod
    def empty(cls, size: int) -> "Moments":
        """Return the moments of no rows."""
        zeros = np.zeros((size, size))
        return cls._rounded(Extended(0.0), Extended(np.zeros(size)), Extended(zeros))

    @classmethod
    def _centred(cls, gram: Extended, shift: Floats) -> "Moments":
        count, sums = Extended(float(gram.high[0, 0]), float(gram.low[0, 0])), gram[0, 1:]
        rough = sums.high / count.high
        if (rough * sums.high <= 1e-14 * gram.high.diagonal()[1:]).all():
            # The shift was the mean but for rounding, so floats can carry the correction.
            scatter = gram[1:, 1:] - rough[:, None] * sums.high
            return cls._rounded(count, exact_sum(shift, rough), scatter)
        gap = sums / count
        return cls._rounded(count, gap + shift, gram[1:, 1:] - gap[:, None] * sums)

    @classmethod
    def _rounded(cls, count: Extended, mean: Extended, scatter: Extended, **more: Any) -> "Moments":
        upper = np.arange(len(mean))[:, None] < np.arange(len(mean))
        return cls(
            count=float(count.high),
            mean=mean.high,
            scatter=np.where(upper, scatter.high, scatter.high.T),
            count_low=float(count.low),
            mean_low=mean.low,
            scatter_low=np.where(upper, scatter.low, scatter.low.T),
            **more,
        )

    @property
    def typical_precision(self) -> float:
        """The geometric mean of the rows' precision weights."""
        return float(np.exp(self.log_precision / (self.n_observations or 1)))

    @property
    def n_observations(self) -> float:
        """The number of rows, copies included. Without precision weights this is ``count``."""
        return self.count if self.copies is None else self.copies

    @property
    def finite(self) -> bool:
        """Whether every cell was finite, and small enough to square."""
        return bool(np.isfinite(self.scatter).all() and np.isfinite(self.mean).all())

    def extended(self) -> tuple[Extended, Extended, Extended]:
        """Return the count, the mean and the scatter with all their digits."""
        return (
            Extended(self.count, self.count_low),
            Extended(self.mean, self.mean_low),
            Extended(self.scatter, self.scatter_low),
        )

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows."""
        if not (self.count and other.count):
            return self if self.count else other
        count, mean, scatter = self.extended()
        other_count, other_mean, other_scatter = other.extended()
        with np.errstate(all="ignore"):
            total = count + other_count
            gap = other_mean - mean
            step = gap * (other_count / total)
            between = (step * count)[:, None] * gap
            merged = self._rounded(total, mean + step, scatter + other_scatter + between)
        if self.copies is None and other.copies is None:
            return merged
        return replace(
            merged,
            copies=self.n_observations + other.n_observations,
            log_precision=self.log_precision + other.log_precision,
        )

    def with_row(self, row: Floats, weight: float) -> "Moments":
        """Return the count, the means and the scatter with one more row."""
        if not (self.count and (row == self.mean).all()):
            return self.merge(replace(self.empty(len(row)), count=weight, mean=row))
        # A row at the rounded means moves only the low-order parts.
        count = self.extended()[0] + weight
        mean_low = self.mean_low * (self.count / count.high)
        scatter_low = self.scatter_low + weight * mean_low[:, None] * self.mean_low
        return Moments(
            count=float(count.high),
            mean=self.mean,
            scatter=self.scatter,
            count_low=float(count.low),
            mean_low=mean_low,
            scatter_low=scatter_low,
        )

    def take(self, positions: ArrayLike) -> "Moments":
        """Return the moments of some columns. Position -1 stands for a column of zeros."""
        count, mean, scatter = self.extended()
        columns = np.asarray(positions, dtype=np.intp)
        real = (columns >= 0).astype(float)
        square = scatter[np.ix_(columns, columns)].scaled(real[:, None] * real)
        taken = self._of_same_rows(count, mean[columns].scaled(real), square)
        return taken if self.epsilons is None else replace(taken, epsilons=self.epsilons[columns])

    def _of_same_rows(self, *sums: Extended) -> "Moments":
        return self._rounded(*sums, copies=self.copies, log_precision=self.log_precision)

    def with_remainders(self, groups: Sequence[tuple[int, slice]]) -> "Moments":
        """Fill in columns of zeros, each with 1 less the sum of the group of columns it lies in."""
        count, mean, scatter = self.extended()
        mean, scatter = mean.copy(), scatter.copy()
        for column, group in groups:
            minus = Extended(np.full((group.stop - group.start, 1), -1.0))
            mean[column] = cross(minus, mean[group, None])[0, 0] + 1.0
            scatter[column] = cross(minus, scatter[group])[0]
            scatter[:, column] = cross(minus, scatter[:, group].T)[0]
        return self._of_same_rows(count, mean, scatter)

    def spreads(self, *, centred: bool) -> Floats:
        """Return each column's root mean square, about its mean or else about zero."""
        variances = self.scatter.diagonal() / self.count
        return np.sqrt(variances if centred else variances + self.mean**2)

    def root(self) -> Floats:
        """Return the upper triangular R with ``R.T @ R == scatter``.

        A column that is constant, or depends on those before it, has a row of zeros.
        """
        root = None
        if len(self.mean) > FEW_COLUMNS:
            root = float_cholesky(self.scatter)
        return cholesky(self.extended()[2]).high if root is None else root


def _rough_mean(parts: Sequence[Part], weights: Floats | None) -> Floats:
    """Average a few hundred rows that count. A constant column gives its value exactly."""
    counted = range(parts[0].shape[0]) if weights is None else np.flatnonzero(weights)
    step = len(counted) // 256 + 1
    rows = slice(None, None, step) if weights is None else counted[::step]
    sample = gather(parts, rows, np.empty((len(counted[::step]), width(parts))))
    shares = np.ones(len(sample)) if weights is None else weights[rows]
    return sample[0] + (shares / shares.sum()) @ (sample - sample[0])


def _floats_suffice(gram: Floats) -> bool:
    """Judge the shifted cross products, whose column of ones also exposes a poor shift."""
    varying = np.flatnonzero(gram.diagonal())
    return float_cholesky(gram[np.ix_(varying, varying)]) is not None
