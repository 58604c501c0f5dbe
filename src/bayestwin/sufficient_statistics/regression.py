"""The statistics of a linear regression."""

from dataclasses import dataclass

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.errors import ImproperPosteriorError, InputError, listing
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.tables.design import Design
from bayestwin.tables.table import FILL_OR_DROP, Schema, Table

_EXTREME = 1e60  # beyond this and its inverse, ratios of squares can leave the floats


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionStatistics:
    """The moments of every term of the design and, last, of the target.

    ``n_dropped`` counts the rows that were left out for missing cells.
    """

    design: Design
    moments: Moments
    n_dropped: int = 0

    @property
    def schema(self) -> Schema:
        """The columns of the rows."""
        return self.design.schema

    @property
    def count(self) -> float:
        """The total weight of the rows."""
        return self.moments.count

    @classmethod
    def of(
        cls, table: Table, y: Floats, weights: Floats | None, earlier: Design | None
    ) -> "RegressionStatistics":
        """Summarise rows, of which those with positive weight must be complete and finite."""
        design = Design.of(table, weights, earlier)
        # A full set of indicators is collinear, which would force the slow, extended sums.
        moments = Moments.of([*design.parts(table, baselines=False), y], weights)
        if not moments.finite:
            design.require_finite(table, FILL_OR_DROP, weights)
            raise InputError("the squares of the values overflow; rescale the columns or target")
        if not design.numeric:
            moments = moments.with_remainders(design.baseline_groups())
        return cls(design=design, moments=moments)

    def merge(self, other: "RegressionStatistics") -> "RegressionStatistics":
        """Return the statistics of both sets of rows, whatever their levels and column order."""
        design = self.design.merge(other.design)
        ours, theirs = (
            each.moments if each.design == design else each._take(design.positions_in(each.design))
            for each in (self, other)
        )
        return RegressionStatistics(
            design=design, moments=ours.merge(theirs), n_dropped=self.n_dropped + other.n_dropped
        )

    def require_range(self) -> None:
        """Refuse columns whose values are all too large or too small to work with."""
        sd = np.sqrt(self.moments.scatter.diagonal() / (self.count or 1))
        size = np.maximum(np.abs(self.moments.mean), sd)
        if (extreme := ~(size < _EXTREME) | ((size > 0) & (size < 1 / _EXTREME))).any():
            names = [*(name for name, _ in self.design.terms), "y"]
            raise ImproperPosteriorError(
                f"the values of {listing(np.array(names)[extreme].tolist())} are too large or too "
                "small to square; change their units"
            )

    def free(self, *, intercept: bool) -> Moments:
        """Return the moments of the terms that get coefficients and, last, of the target."""
        if self.design.numeric:
            return self.moments
        return self._take(self.design.free(intercept=intercept))

    def _take(self, terms: list[int]) -> Moments:
        return self.moments.take([*terms, len(self.design.terms)])
