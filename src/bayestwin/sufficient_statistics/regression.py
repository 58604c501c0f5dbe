"""The statistics of a linear regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.errors import ImproperPosteriorError, InputError, listing
from bayestwin.sufficient_statistics.gram import Part
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.tables.design import Design
from bayestwin.tables.table import FILL_OR_DROP, Schema, Table

_EXTREME = 1e60  # beyond this and its inverse, ratios of squares can leave the floats


def regression_moments(
    terms: Sequence[Part], y: Floats, weights: Floats | None, precisions: Floats | None
) -> Moments:
    """Return the moments of terms and target, in rows with these copies and precision weights."""
    if precisions is None:
        return Moments.of([*terms, y], weights)
    copies = np.ones(len(y)) if weights is None else weights
    return replace(
        Moments.of([*terms, y], copies * precisions),
        copies=float(copies.sum()),
        log_precision=float(copies @ np.log(precisions)),
    )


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
        """The number of rows, copies included."""
        return self.moments.n_observations

    @classmethod
    def of(
        cls,
        table: Table,
        y: Floats,
        weights: Floats | None,
        earlier: Design | None,
        precisions: Floats | None = None,
    ) -> "RegressionStatistics":
        """Summarise rows, of which those with positive weight must be complete and finite."""
        design = Design.of(table, weights, earlier)
        # A full set of indicators is collinear, which would force the slow, extended sums.
        moments = regression_moments(design.parts(table, baselines=False), y, weights, precisions)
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
            each.moments if each.design == design else each.take(design.positions_in(each.design))
            for each in (self, other)
        )
        return RegressionStatistics(
            design=design, moments=ours.merge(theirs), n_dropped=self.n_dropped + other.n_dropped
        )

    def require_range(self) -> None:
        """Refuse columns whose values are all too large or too small to work with."""
        sd = np.sqrt(self.moments.scatter.diagonal() / (self.moments.count or 1))
        size = np.maximum(np.abs(self.moments.mean), sd)
        if (extreme := ~(size < _EXTREME) | ((size > 0) & (size < 1 / _EXTREME))).any():
            names = [*(name for name, _ in self.design.terms), "y"]
            raise ImproperPosteriorError(
                f"the values of {listing(np.array(names)[extreme].tolist())} are too large or too "
                "small to square; change their units"
            )

    def free(self, *, intercept: bool) -> Moments:
        """Return the moments of the terms that get coefficients and, last, of the target."""
        design = self.design
        moments = self.moments if design.numeric else self.take(design.free(intercept=intercept))
        if not design.epsilons:
            return moments
        return replace(moments, epsilons=np.append(design.term_epsilons(intercept=intercept), 0))

    def take(self, terms: list[int]) -> Moments:
        """Return the moments of some terms and the target. Position -1 is a column of zeros."""
        return self.moments.take([*terms, len(self.design.terms)])
