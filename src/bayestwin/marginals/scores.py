"""Quantiles and normal scores of distributions whose CDF is a sum or an integral.

Both work on the normal score, ``ndtri(cdf(x))``, which is nearly straight for most posteriors.
"""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.marginals.base import Marginals, exact_scores

_SETTLED = 1e-9  # in normal scores
_CLOSE = 3e-5  # one of Newton's steps leaves about the square of this
_STRAIGHT = 1e-3  # and about the cube of this, where the slope is as near a normal's
_MOST_STEPS = 200  # 64 bisections close any bracket
_KNOTS = 64

type Bracket = tuple[Floats, Floats, Floats]
"""Values below each quantile, at which to start, and above it."""


def invert_cdf[M: Marginals](
    marginals: M, probability: Floats, bracket: Callable[[M, Floats], Bracket]
) -> Floats:
    """Return quantiles by Newton's method from a normal's, or where that fails within a bracket.

    ``bracket`` gets some of the distributions, and rows of their probabilities. At a probability
    of 0 or 1, its lower or upper end is the answer.
    """
    shape = np.broadcast_shapes(probability.shape, (len(marginals),))
    if 0 in shape:
        return np.empty(shape)
    probability = np.broadcast_to(probability, shape).reshape(-1, shape[-1])
    wanted, sd = special.ndtri(probability), marginals.sd()
    with np.errstate(all="ignore"):
        x = marginals.mean() + sd * wanted
        for _ in range(3):
            score, slope = _score_and_slope(marginals, x)
            x += (step := (wanted - score) / slope)
            close = np.where(abs(slope * sd - 1) < _STRAIGHT, _STRAIGHT, _CLOSE)
            rough = ~(np.maximum(abs(wanted - score), abs(step) / sd) < close)
            if (rough & np.isfinite(x)).sum() <= rough.size // 100:
                break
        if rough.any():
            at = np.ix_(rough.any(axis=1), rough.any(axis=0))
            rest = cast("M", marginals.take(at[1][0]))
            scores = partial(_score_and_slope, rest)
            x[at] = invert_scores(scores, wanted[at], bracket(rest, probability[at]))
    return x.reshape(shape)


def _score_and_slope(marginals: Marginals, x: Floats) -> tuple[Floats, Floats]:
    """Return the normal scores at ``x``, and their derivatives."""
    score = exact_scores(marginals, x)
    return score, np.exp(marginals.logpdf(x) + score**2 / 2) * np.sqrt(2 * np.pi)


def invert_scores(
    score_and_slope: Callable[[Floats], tuple[Floats, Floats]], wanted: Floats, bracket: Bracket
) -> Floats:
    """Return where some increasing functions reach the ``wanted`` scores, as (rows, functions).

    Newton's step is taken if it stays in the bracket and the last one halved the gap. Otherwise
    the bracket is bisected. ``score_and_slope`` is called with the rows that have not settled.
    """
    low, start, high = (np.broadcast_to(each, wanted.shape) for each in bracket)
    ends = [wanted == -np.inf, wanted == np.inf, np.isnan(wanted)]
    found = np.select(ends, [low, high, np.nan], np.clip(start, low, high))
    rows, x = np.arange(len(found)), found.copy()
    settled, before = ~np.isfinite(wanted), np.full(wanted.shape, np.inf)
    for _ in range(_MOST_STEPS):
        if not (left := ~settled.all(axis=1)).any():
            break
        rows, x, low, high = rows[left], x[left], low[left], high[left]
        with np.errstate(all="ignore"):
            score, slope = score_and_slope(x)
            gap = wanted[rows] - score
            newton = x + gap / slope
        low, high = np.where(gap > 0, x, low), np.where(gap > 0, high, x)
        useful = (low < newton) & (newton < high) & (abs(gap) < before[left] / 2)
        new, before = np.where(useful, newton, _halfway(low, high)), abs(gap)
        # Rounding can stop the search short: no float lies between, or the step is less than one.
        stuck = (new == low) | (new == high) | ((newton == x) & np.isfinite(slope))
        settled = settled[left] | ~(before > _SETTLED) | stuck
        found[rows] = x = np.where(settled, x, new)
    return found


def _halfway(low: Floats, high: Floats) -> Floats:
    """Return the float with as many floats on either side, which needs no scale or finite end."""
    a, b = (np.where(end < 0, -1, 1) * abs(end).view(np.int64) for end in (low, high))
    middle = a // 2 + b // 2 + (a & b & 1)
    return np.sign(middle) * abs(middle).view(float)


def interpolated_scores(marginals: Marginals, x: Floats) -> Floats:
    """Return the normal scores of many draws, interpolated between exact ones at a few of them."""
    rows = x.reshape(-1, len(marginals) or 1)
    if len(rows) <= 4 * _KNOTS or not np.isfinite(rows).all():
        return exact_scores(marginals, x)
    from scipy.interpolate import PchipInterpolator  # slow to import

    ranks = special.ndtr(np.linspace(-1, 1, _KNOTS) * special.ndtri(1 - 1 / len(rows)))
    knots = np.sort(rows, axis=0)[np.unique([0, *(ranks * len(rows)).astype(int)[:-1], -1])]
    exact, scores = exact_scores(marginals, knots), np.empty_like(rows)
    for entry, values in enumerate(rows.T):
        at, first = np.unique(knots[:, entry], return_index=True)
        known = exact[first, entry]
        scores[:, entry] = PchipInterpolator(at, known)(values) if len(at) > 1 else known
    return scores.reshape(x.shape)
