"""The statistics, arranged so that the largest grouping's effects can go one group at a time."""

from dataclasses import dataclass

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.limits import Limit
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics, split

SHARED_EFFECTS = Limit(
    300,
    "coefficients and effects outside the largest grouping",
    "use fewer columns or groupings, or sample the model with Bambi",
)
BLOCK_VALUES = Limit(
    30_000_000,
    "values in the groups' cross products",
    "use fewer columns, slopes or crossed groups, or sample the model with Bambi",
)
_DEPENDENT = 1e-10  # of a column's length


@dataclass(frozen=True, kw_only=True, eq=False)
class Blocks:
    """Rows whose *shared* columns are the other groupings' effects, the fixed terms and the target.

    Attributes
    ----------
    main
        The position of the grouping with the most effects.
    own, shared
        Each of its groups' rows, of shapes (groups, q, q) in the q terms that vary, and
        (groups, q, shared columns).
    within
        The rows on which none of its effects bears.
    dof, noise_sd
        What is left to the noise if every effect is as free as a coefficient. The sd is 0 if
        nothing is.
    exact
        Whether such a fit has degrees of freedom to spare, yet no residuals.
    """

    main: int
    own: Floats
    shared: Floats
    within: Floats
    dof: float
    noise_sd: float
    exact: bool

    @classmethod
    def of(cls, statistics: MultilevelStatistics) -> "Blocks":
        """Arrange statistics that have rows."""
        factors, codes = statistics.factors, statistics.codes
        rows = statistics.rows[:, statistics.columns]
        main = int(np.argmax([each.size for each in factors]))
        start, width = 0, sum(each.size for each in factors) - factors[main].size + rows.shape[1]
        SHARED_EFFECTS.check(width - 1)
        BLOCK_VALUES.check(width * len(rows))
        wide = np.pad(rows, ((0, 0), (width - rows.shape[1], 0)))
        for at, factor in enumerate(factors):
            for term in factor.terms if at != main else ():
                wide[np.arange(len(rows)), codes[:, at] + start] = rows[:, term]
                start += len(factor.levels)
        lengths = np.linalg.norm(wide, axis=0)
        lengths[lengths == 0] = 1
        leading = [start + term for term in factors[main].terms]
        shared, within = split(wide, codes[:, main], len(factors[main].levels), leading)
        own = shared[..., leading]

        # A term that is constant in a group has a row there which belongs to the noise.
        idle = np.abs(np.diagonal(own, 0, 1, 2)) <= _DEPENDENT * lengths[leading]
        rest = np.vstack([within, shared[idle]]) / lengths
        left, sizes, _ = np.linalg.svd(rest[:, :-1], full_matrices=False)
        left = left[:, sizes > _DEPENDENT]
        residual = float(np.linalg.norm(rest[:, -1] - left @ (left.T @ rest[:, -1])))
        dof = statistics.count - np.count_nonzero(~idle) - left.shape[1]
        exact = bool(dof > 0.5 and residual < _DEPENDENT)
        sd = float(residual * lengths[-1] / np.sqrt(dof)) if dof > 0.5 and not exact else 0.0
        return cls(
            main=main, own=own, shared=shared, within=within, dof=dof, noise_sd=sd, exact=exact
        )
