"""Priors for the location and covariance of several Gaussian columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayestwin.errors import listing
from bayestwin.priors._labels import ByColumn
from bayestwin.priors.gaussian import FEW_ROWS, NEGLIGIBLE_COUNT, VAGUE_SHAPE
from bayestwin.sufficient_statistics.moments import Moments

# The least residual variance that the default prior assumes, as a share of the column's. Much
# less, and a covariance matrix of floats could no longer express it.
_FLOOR = 1e-10
DEPENDENT = "The columns {} are linearly dependent, so their covariance is singular; drop one."


@dataclass(frozen=True, kw_only=True, eq=False)
class NormalInverseWishart(ByColumn):
    """The conjugate prior for an unknown location and covariance of d columns.

    ::

        covariance ~ InverseWishart(covariance_dof, covariance_scale)
        location ~ Normal(mean, covariance / mean_count)

    ``covariance_dof`` must exceed d - 1. The prior mean of the covariance is
    ``covariance_scale / (covariance_dof - d - 1)``. A dict, a series or a frame is matched to the
    columns by label.
    """

    _vectors = ("mean", "covariance_scale")
    mean: Any
    mean_count: float
    covariance_dof: float
    covariance_scale: Any

    def __post_init__(self) -> None:
        size = len(self._array("mean", (1,)))
        self._positive("mean_count", "covariance_dof")
        self._positive_definite("covariance_scale")
        if len(self.covariance_scale) != size:
            raise self._refuse("covariance_scale", f"{size} by {size}, to match the mean")
        if self.covariance_dof <= size - 1:
            raise self._refuse("covariance_dof", f"more than {size - 1} for {size} columns")

    def _misfit(self, labels: Sequence[str], size: int) -> str:
        return f"but the data have {len(labels)} columns: {listing(labels)}"


def default_multivariate_priors(
    groups: Sequence[Moments], names: Sequence[str], *, widen: bool
) -> tuple[list[NormalInverseWishart], list[str]]:
    """Return the ``"auto"`` prior of each group of rows, and notes on them.

    Like the prior for one column, it adds one degree of freedom, and twice the estimated
    covariance as scale. One of those two shares is the covariance pooled within groups. The other
    is diagonal, and holds what the other columns leave of each column's variance: that keeps the
    scale positive definite with few rows, and yet weak where columns are nearly collinear.

    So ``covariance_dof`` is d, the number of columns. Each group's location is centred on its own
    mean, with the weight of 0.001 rows.

    Under 16 rows, if ``widen``, ``covariance_dof`` is d - 0.9. That leaves the posterior n + 0.1
    degrees of freedom, near the least that one conjugate prior can. The scale's diagonal becomes
    1 + 2.5 / (n - 1) times each column's sample variance, which favours the coverage of locations
    over that of variances. That is for one group. Of several, each borrows enough from the others,
    once it has three rows.
    """
    size, everything = len(names), reduce(Moments.merge, groups)
    total = everything.scatter.diagonal() / everything.count
    notes = []
    if constant := [name for name, variance in zip(names, total, strict=True) if variance == 0]:
        notes.append(f"The default prior assumes an sd of 1 for the constant {listing(constant)}.")
    spare = sum(max(group.count - 1, 0) for group in groups)
    pooled = np.sum([group.scatter for group in groups], axis=0) / (spare or everything.count)
    fallback = np.where(total > 0, total, 1.0)
    sd = np.sqrt(np.where(pooled.diagonal() > 0, pooled.diagonal(), fallback))
    correlation = pooled / sd / sd[:, None]
    np.fill_diagonal(correlation, 1 + _FLOOR)
    left = np.ones(size)
    if spare >= size:
        inverse_root = solve_triangular(np.linalg.cholesky(correlation), np.eye(size), lower=True)
        left = np.minimum(spare / (spare - size + 1) / (inverse_root**2).sum(axis=0), 1)
    if dependent := [name for name, share in zip(names, left, strict=True) if share < 100 * _FLOOR]:
        notes.append(DEPENDENT.format(listing(dependent)))
    dof = float(size)
    if widen and 1 < everything.count < FEW_ROWS and pooled.any():
        dof, sd = size - 1 + 2 * VAGUE_SHAPE, sd * np.sqrt((1 + 2.5 / max(spare, 1)) / (1 + left))
    priors = [
        NormalInverseWishart(
            mean=(group if group.count else everything).mean,
            mean_count=NEGLIGIBLE_COUNT,
            covariance_dof=dof,
            covariance_scale=(correlation + np.diag(left)) * sd * sd[:, None],
        )
        for group in groups
    ]
    return priors, notes
