"""The prior of naive Bayes for a whole table, and its defaults."""

from dataclasses import dataclass

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.priors._fields import Record
from bayestwin.priors.gaussian import LEAST_SHARE


@dataclass(frozen=True, kw_only=True, eq=False)
class NaiveBayesPrior(Record):
    """The prior in force for a whole table. Every class has the same, independently.

    Attributes
    ----------
    concentration
        Of the symmetric Dirichlet on each set of probabilities.
    mean, mean_count, variance_shape, variance_scale
        As in `NormalInverseGamma`, with an entry for each Gaussian column that is modelled.
    shape, rate
        As in `Gamma`, with an entry for each Poisson column.
    column_concentration
        Where the evidence chose them, an entry for each column of the table, which replaces
        ``concentration`` in the categorical, Bernoulli and zero-inflated ones.
    """

    concentration: float
    mean: Floats
    mean_count: Floats
    variance_shape: Floats
    variance_scale: Floats
    shape: Floats
    rate: Floats
    column_concentration: Floats | None = None

    def __post_init__(self) -> None:
        self._positive("concentration")
        self._array("mean", (1,))
        for name in ("mean_count", "variance_shape", "variance_scale", "shape", "rate"):
            self._array(name, (1,), positive=True)
        if self.column_concentration is not None:
            self._array("column_concentration", (1,), positive=True)

    def concentration_of(self, columns: Integers | list[int]) -> Floats:
        """Return the concentration of the columns at some positions in the table."""
        if self.column_concentration is None:
            return np.full(len(columns), self.concentration)
        return self.column_concentration[columns]


def default_gaussian_fields(
    count: Floats, mean: Floats, scatter: Floats, overall_mean: Floats, overall_variance: Floats
) -> dict[str, Floats]:
    """Return the ``"auto"`` normal-inverse-gamma fields, from tables of classes by columns.

    The variance gets one degree of freedom, scaled by the pooled variance within classes, or by
    the overall variance where no class has any spread. The location is centred on the overall
    mean. It weighs one row at most, and less the further apart the classes lie, so that shrinking
    a class's mean never adds more than one pooled variance to its scatter.

    With that variance s², and the distance d from the overall mean to the furthest class mean, the
    ``variance_shape`` is 1/2, the ``variance_scale`` s² and the ``mean_count`` s² / (s² + d²).
    """
    # A class of fractional weight can have spread without a whole degree of freedom to spare.
    spare = np.maximum(count - 1, np.where(scatter > 0, count / 2, 0)).sum(axis=0)
    pooled = scatter.sum(axis=0) / np.where(spare > 0, spare, 1)
    within = np.where(
        pooled > 0, np.maximum(pooled, LEAST_SHARE * overall_variance), overall_variance
    )
    farthest = (np.where(count > 0, mean - overall_mean, 0) ** 2).max(axis=0)
    return {
        "mean": overall_mean.copy(),
        "mean_count": within / (within + farthest),
        "variance_shape": np.full(len(within), 0.5),
        "variance_scale": within,
    }


def default_poisson_fields(count: Floats, total: Floats) -> dict[str, Floats]:
    """Return the ``"auto"`` Gamma fields: an exponential worth one count, and under one row.

    Its mean is 1 more than the column's.
    """
    mean = total.sum(axis=0) / count.sum(axis=0)
    return {"shape": np.ones(len(mean)), "rate": 1 / (1 + mean)}
