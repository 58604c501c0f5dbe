"""Groups within groups, where the outer ones differ too little to be told from their members."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics

_DISTINCT = 10.0  # a ratio of mean squares, past which NUTS needs no help


@dataclass(frozen=True, eq=False)
class Nest:
    """The positions of two groupings, of which the outer's groups hold the inner's.

    Attributes
    ----------
    holders, terms
        Of shape (outer terms, inner groups): the outer effects that bear on each inner group, and
        the means there of the columns that they multiply.
    information
        The precision with which each outer height is seen through the inner ones.
    """

    inner: int
    outer: int
    holders: Integers
    terms: Floats
    information: Floats


def faint_nests(statistics: MultilevelStatistics) -> list[Nest]:
    """Find them by a rough analysis of variance."""
    factors, cells, rows = statistics.factors, statistics.cells.T, statistics.uncentred
    nests = []
    for inner, outer in permutations(range(len(factors)), 2):
        holders = np.zeros(len(factors[inner].levels), dtype=np.intp)
        holders[cells[inner]] = cells[outer]
        counts, codes = np.bincount(holders), statistics.codes[:, inner]
        spare = len(holders) - len(counts)
        if spare <= 0 or (holders[cells[inner]] != cells[outer]).any():
            continue
        residuals = rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
        columns = [residuals, *rows[:, factors[outer].terms].T]
        sums = np.array([np.bincount(codes, rows[:, 0] * each) for each in columns])
        means, terms = sums[0] / sums[1], sums[1:] / sums[1]
        outer_means = np.bincount(holders, means) / counts
        within = ((means - outer_means[holders]) ** 2).sum() / spare
        if counts @ outer_means**2 < _DISTINCT * within * (len(counts) - 1):
            places = holders + len(counts) * np.arange(len(terms))[:, None]
            nests.append(Nest(inner, outer, places, terms, counts / within))
    return nests
