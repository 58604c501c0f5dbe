"""Running sums over weighted draws, from which come marginals and their standard errors."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.integration.marginals import Curve, Interpolated
from bayestwin.integration.nodes import ENDS
from bayestwin.integration.proposal import REPLICATES

_KNOTS = special.ndtr(np.linspace(-3.4, 3.4, 63))
_MOMENTS = 3  # the absolute, first and second, about the middle knot
_LION = 6.0  # times its due, the share of a moment at which one replicate is taken to decide it


def choose_knots(samples: Sequence[Floats]) -> Floats:
    """Return knots (k, knots) that follow first samples (m, k), one about each mode."""
    knots = []
    for at, values in enumerate(samples):
        ordered = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0).T
        counts = np.maximum(np.isfinite(ordered).sum(axis=1, keepdims=True), 1)
        ranks = (counts * _KNOTS[at :: len(samples)]).astype(int)
        knots.append(np.take_along_axis(ordered, ranks, axis=1))
    return np.sort(np.hstack(knots), axis=1)


def pseudovalues(sums: Floats, totals: Floats) -> Floats:
    """Return a value for each replicate, whose mean and standard error are those of the ratio."""
    ratio = sums.sum(axis=0) / totals.sum(axis=0)
    return ratio + (sums - ratio * totals) / totals.mean(axis=0)


def standard_errors(values: Floats) -> Floats:
    """Return the standard errors of the means over replicates."""
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))


class Tally:
    """For each replicate, k quantities' weighted moments and their weights between ``knots``."""

    def __init__(self, knots: Floats) -> None:
        self.knots = np.ascontiguousarray(knots)
        self._sums = np.zeros((REPLICATES, len(knots), _MOMENTS + knots.shape[1] + 1))

    def add(
        self, replicate: int, values: Floats, weights: Floats, rows: Integers | None = None
    ) -> None:
        """Count values (m, k). Their weights are (m,), or else the ``rows`` of (any, m)."""
        from bayestwin.integration import binning

        rows = np.zeros(len(self.knots), dtype=int) if rows is None else rows
        values, weights = (
            np.require(each, float, ["C", "W"]) for each in (values.T, np.atleast_2d(weights))
        )
        binning.add(self.knots, values, weights, rows, self._sums[replicate])

    def averages(self) -> Floats:
        """Return `pseudovalues` of the moments, and then of the probability up to each knot."""
        moments, below = self._sums[..., :_MOMENTS], self._sums[..., _MOMENTS:].cumsum(axis=2)
        return pseudovalues(np.dstack([moments, below[..., :-1]]), below[..., -1:])


def _quantiles(knots: Floats, below: Floats, probability: float) -> tuple[Floats, Integers]:
    """Return each row's quantile by straight lines, and the position of the knot above it."""
    above = np.clip((below < probability).sum(axis=1), 1, knots.shape[1] - 1)
    pair = np.arange(len(knots))[:, None], above[:, None] + np.arange(-1, 1)
    (low, high), (start, end) = knots[pair].T, below[pair].T
    return low + (high - low) * np.clip((probability - start) / (end - start + 1e-300), 0, 1), above


def _decided_by_few(moments: Floats) -> Mask:
    """Say which moments, given for each replicate, lie mostly in one."""
    return moments.max(axis=0) > _LION * abs(moments.mean(axis=0))


def estimate(knots: Floats, parts: Sequence[Floats]) -> tuple[Interpolated, Floats]:
    """Return marginals from a sum of independent `Tally.averages`, and their standard errors.

    The errors, in sds, have the shape (part, figure, k), for the mean, the sd and the interval's
    two ends. A moment that a few draws from an unbounded tail decide is NaN, and has no error.
    """
    whole = np.sum(parts, axis=0)
    (_, shift, square), below = np.vsplit(whole.mean(axis=0).T, [_MOMENTS])
    below = np.maximum.accumulate(below.T, axis=1)
    heavy = np.logical_or.accumulate(_decided_by_few(whole[..., [0, 2]]), axis=1).T
    # Rare values also show as a variance that is far less sure than the mean.
    variance, doubts = square - shift**2, standard_errors(whole[..., 1:3]).T
    heavy[1] |= doubts[1] > np.maximum(variance / 50, 20 * doubts[0] * np.sqrt(abs(variance)))
    sd = np.where(heavy[1], np.nan, np.sqrt(np.maximum(variance, 0)))

    def quantiles(probability: float) -> Floats:
        return _quantiles(knots, below, probability)[0]

    unit = np.where(heavy[1], (quantiles(0.975) - quantiles(0.025)) / 4, sd)
    unit = np.where(unit > 1e-13 * abs(knots[:, len(_KNOTS) // 2]), unit, np.inf)
    heavy[0] |= heavy[1] & (doubts[0] > unit / 20)
    mean = np.where(heavy[0], np.nan, knots[:, len(_KNOTS) // 2] + shift)
    errors = np.zeros((len(parts), 4, len(knots)))
    for part, own in zip(parts, errors, strict=True):
        own[0] = np.where(heavy[0], 0, standard_errors(part[..., 1]))
        spreads = (part[..., 2] - 2 * shift * part[..., 1]) / (2 * unit)
        own[1] = np.where(heavy[1], 0, standard_errors(spreads))
        for row, end in enumerate(ENDS.ravel(), 2):
            above = _MOMENTS + _quantiles(knots, below, end)[1][:, None] + np.arange(-1, 1)
            nearby = part[:, np.arange(len(knots))[:, None], above]
            slope = (quantiles(end + 0.01) - quantiles(end - 0.01)) / 0.02
            own[row] = np.sqrt((standard_errors(nearby) ** 2).mean(axis=1)) * slope

    # Far in a tail the probabilities are mostly noise, and a curve ends where that begins.
    sure = np.minimum(below, 1 - below) > 3 * standard_errors(whole[..., _MOMENTS:])
    sure[:, len(_KNOTS) // 2] = True
    curves = [Curve(at[kept], cdf[kept]) for at, cdf, kept in zip(knots, below, sure, strict=True)]
    return Interpolated(curves, (mean, sd)), errors / unit
