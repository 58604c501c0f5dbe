"""Groups within groups, where the outer ones differ too little to be told from their members."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics

_DISTINCT = 10.0  # a ratio of mean squares, past which NUTS needs no help


@dataclass(frozen=True, eq=False)
class Nest:
    """The positions of two groupings, and the outer group that holds each inner one.

    ``information`` is the precision with which each outer effect is seen through the inner ones.
    """

    inner: int
    outer: int
    holders: Integers
    information: Floats


def faint_nests(statistics: MultilevelStatistics) -> list[Nest]:
    """Find them by a rough analysis of variance. An outer grouping with slopes does not count."""
    factors, cells, rows = statistics.factors, statistics.cells.T, statistics.uncentred
    nests = []
    for inner, outer in permutations(range(len(factors)), 2):
        holders = np.zeros(len(factors[inner].levels), dtype=np.intp)
        holders[cells[inner]] = cells[outer]
        counts, codes = np.bincount(holders), statistics.codes[:, inner]
        spare = len(holders) - len(counts)
        if spare <= 0 or factors[outer].slopes or (holders[cells[inner]] != cells[outer]).any():
            continue
        residuals = rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
        means = np.bincount(codes, rows[:, 0] * residuals) / np.bincount(codes, rows[:, 0] ** 2)
        outer_means = np.bincount(holders, means) / counts
        within = ((means - outer_means[holders]) ** 2).sum() / spare
        if counts @ outer_means**2 < _DISTINCT * within * (len(counts) - 1):
            nests.append(Nest(inner, outer, holders, counts / within))
    return nests
