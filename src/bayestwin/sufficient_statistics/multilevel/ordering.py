"""The order in which the groupings' effects are eliminated, and the limits on a design's size."""

from dataclasses import dataclass

import numpy as np

from bayestwin._support.typing import Integers
from bayestwin.limits import Limit
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics

CROSSED_EFFECTS = Limit(
    6_000,
    "effects crossed with the largest grouping",
    "use fewer groups, groupings or slopes, or sample the model with Bambi",
)
COEFFICIENTS = Limit(500, "coefficients", "use fewer columns, or make one of labels a grouping")
PRODUCT_VALUES = Limit(
    50_000_000,
    "values in the groups' cross products",
    "use fewer columns, slopes or crossed groups, or sample the model with Bambi",
)
_FEW_GROUPS = 30
_WIDEST_CORNER = 150


def parents(inner: Integers, outer: Integers) -> Integers | None:
    """Return the outer group of each inner one, given each cell's, or None if they are crossed."""
    found = np.zeros(inner.max() + 1, dtype=np.intp)
    found[inner] = outer
    return found if (found[inner] == outer).all() else None


@dataclass(frozen=True, eq=False)
class Ordering:
    """Positions among ``all_factors``, in the order of elimination.

    Attributes
    ----------
    first
        The grouping that goes first, a group at a time.
    nested
        Those that follow in the same way, since each holds the one before it.
    crossed
        Those that then go together, as one dense matrix.
    small
        Those of few groups, which stay with the coefficients in the last *corner* of the system.
    cells
        Each cell's group in each of ``all_factors``.
    """

    first: int
    nested: list[int]
    crossed: list[int]
    small: list[int]
    cells: Integers

    @classmethod
    def of(cls, statistics: MultilevelStatistics) -> "Ordering":
        """Find the order that leaves the least to factor densely, or refuse the design's size."""
        factors, cells = statistics.all_factors, statistics.all_cells
        firsts = [len(factors) - 1] if statistics.row_effects else range(len(factors))
        by_size = sorted(range(len(factors)), key=lambda at: -len(factors[at].levels))

        def chain(first: int) -> list[int]:
            found = [first]
            for at in by_size:
                wanted = at not in found and len(factors[at].levels) > _FEW_GROUPS
                if wanted and parents(cells[:, found[-1]], cells[:, at]) is not None:
                    found.append(at)
            return found

        first, *nested = max(map(chain, firsts), key=lambda c: sum(factors[at].size for at in c))
        width, n_rows = len(statistics.columns), statistics.roots[..., 0].size
        COEFFICIENTS.check(width - 2)
        crossed: list[int] = []
        small: list[int] = []
        for at in (at for at in reversed(by_size) if at != first and at not in nested):
            wider = width + factors[at].size
            fits = wider <= _WIDEST_CORNER and wider * n_rows <= PRODUCT_VALUES.most // 10
            if fits and len(factors[at].levels) <= _FEW_GROUPS:
                small, width = [*small, at], wider
            else:
                crossed.append(at)
        CROSSED_EFFECTS.check(n_crossed := sum(factors[at].size for at in crossed))
        PRODUCT_VALUES.check(sum(factors[at].size for at in nested) * (n_crossed + width))
        return cls(first, nested, crossed, small, cells)
