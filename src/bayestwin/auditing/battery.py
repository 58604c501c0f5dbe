"""The tests that normal scores must pass, and the division of one false-alarm rate among them.

Nearly every test asks whether some series has mean zero, and uses that series' own autocorrelation
time: NUTS is antithetic in a mean and sticky in a square, so no one ESS serves both. Bonferroni's
inequality bounds the total rate, however the tests depend on each other.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.auditing.autocorrelation import Times, autocorrelation_times
from bayestwin.auditing.reading import Draws
from bayestwin.auditing.scores import Scores

type Kind = Literal[
    "centre",
    "spread",
    "tail",
    "outlier",
    "overall spread",
    "conditional centre",
    "conditional spread",
    "correlation",
    "scaling",
    "overall scaling",
]

SHARES: dict[Kind, float] = {
    "centre": 0.35,
    "spread": 0.15,
    "tail": 0.04,
    "outlier": 0.01,
    "overall spread": 0.2,
    "conditional centre": 0.05,
    "conditional spread": 0.05,
    "correlation": 0.05,
    "scaling": 0.05,
    "overall scaling": 0.05,
}
"""The part of the false-alarm rate that each kind of test may spend."""

TAILS = (0.005, 0.05, 0.95, 0.995)
_PAIR_BLOCK = 512  # pairs are formed within blocks, which keeps the cost linear beyond this size
_PAIRS_EXAMINED = 16
_MOST_INDEPENDENT_CHAINS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Tests:
    """Tests of one kind. Each array has an entry for each test.

    Attributes
    ----------
    component
        The component tested, or -1 for all together.
    partner
        The other component of a pair, or the position of a tail in `TAILS`.
    estimate
        The error found, in sds; for a spread, the relative error of the variance.
    limit
        The largest error that chance explains.
    error
        The standard error of the estimate.
    """

    component: Integers
    partner: Integers | None = None
    estimate: Floats
    limit: Floats
    error: Floats

    @property
    def discrepancy(self) -> Floats:
        """Each error as a multiple of its limit."""
        return abs(self.estimate) / self.limit

    def detectable(self) -> float:
        """Return the error that the weakest of these tests catches 19 times in 20."""
        return float((self.limit + special.ndtri(0.95) * self.error).max())


class Clock:
    """Autocorrelation times, with allowance for draws that are not independent Markov chains."""

    def __init__(self, draws: Draws) -> None:
        self.chains, self.length, _ = draws.points.shape
        self.count = self.chains * self.length
        self._particles = draws.particles
        self._duplication = _duplication(draws.points)

    def times(self, series: Floats) -> Times:
        """Return the factor by which dependence multiplies the variance of each series' mean."""
        times = autocorrelation_times(series)
        variance = np.maximum(series.var(axis=(1, 2)), np.finfo(float).tiny)
        if self.chains > _MOST_INDEPENDENT_CHAINS:
            # These may be the walkers of an ensemble, which steer by each other.
            crowd = series.mean(axis=1, keepdims=True)
            time, dof = autocorrelation_times(crowd)
            time = time * self.chains * crowd.var(axis=(1, 2)) / variance
            times = times.at_least(Times(time, dof))
        if self._particles and self.chains > 1:
            # Particles share ancestors, and only separate runs show what that costs.
            time = self.length * series.mean(axis=2).var(axis=1, ddof=1) / variance
            times = Times(np.maximum(times.time, 1) + time, times.dof)
        return Times(np.maximum(times.time, self._duplication), times.dof)


def _duplication(points: Floats) -> float:
    """Return the inflation of variance by copies that lie apart, as resampling leaves them.

    Copies that follow each other are rejected proposals, which autocorrelation accounts for.
    """
    flat = points.reshape(-1, points.shape[-1])
    continuous = np.flatnonzero(~(flat == np.rint(flat)).any(axis=0))
    if not continuous.size:
        return 0.0
    rows = np.ascontiguousarray(flat[:, continuous[:8]])
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    copies = np.unique(keys, return_counts=True)[1]
    runs = 1 + (keys[1:] != keys[:-1]).sum()
    return float(copies @ copies / len(keys)) if runs > 1.05 * len(copies) else 0.0


def run_battery(scores: Scores, clock: Clock, false_alarm_rate: float) -> dict[Kind, Tests]:
    """Run every test that applies. Right draws fail any with at most the given probability."""
    several = len(scores.joint) > 1
    kinds = list(SHARES) if several else list(SHARES)[:4]
    scale = false_alarm_rate / sum(SHARES[kind] for kind in kinds)
    rates = {kind: scale * SHARES[kind] for kind in kinds}
    tests = _marginal_tests(scores.marginal, scores.marginal_of, clock, rates)
    if several:
        tests |= _joint_tests(scores.joint, scores.joint_of, clock, rates)
    return tests


def _centred(scores: Floats) -> Floats:
    return scores - scores.mean(axis=(1, 2), keepdims=True)


def _zero_mean(
    series: Floats,
    variance: float,
    times: Times,
    rate: float,
    component: Integers,
    partner: Integers | None = None,
) -> Tests:
    """Test that each series, of the given variance if the draws are right, has mean zero.

    Each test spends ``rate``. Taking the larger of the exact and the observed variance keeps a
    skewed series from raising alarms on either side, and Student's t allows for the error in the
    autocorrelation time.
    """
    count = series[0].size
    error = np.sqrt(np.maximum(series.var(axis=(1, 2)), variance) * times.time / count)
    return Tests(
        component=component,
        partner=partner,
        estimate=series.mean(axis=(1, 2)),
        limit=-special.stdtrit(times.dof, rate / 2) * error,
        error=error,
    )


def _marginal_tests(
    scores: Floats, component: Integers, clock: Clock, rates: dict[Kind, float]
) -> dict[Kind, Tests]:
    size = len(scores)
    squares = _centred(scores) ** 2 - 1
    times, square_times = clock.times(scores), clock.times(squares)
    flat = scores.reshape(size, -1)
    # A union bound over the draws, which holds under any autocorrelation.
    farthest = -special.ndtri(rates["outlier"] / (2 * scores.size))
    slowest = times.at_least(square_times)
    return {
        "centre": _zero_mean(scores, 1, times, rates["centre"] / size, component),
        "spread": _zero_mean(squares, 2, square_times, rates["spread"] / size, component),
        "tail": _tail_tests(scores, component, slowest, clock, rates["tail"]),
        "outlier": Tests(
            component=component,
            estimate=flat[np.arange(size), abs(flat).argmax(axis=1)],
            limit=np.full(size, farthest),
            error=np.zeros(size),
        ),
    }


def _tail_tests(
    scores: Floats, component: Integers, least: Times, clock: Clock, rate: float
) -> Tests:
    """Compare the share of draws below some exact quantiles with the binomial's.

    A tail that was seldom visited says little about how long visits last, so no time is taken to
    be shorter than ``least``. The estimates are signed roots of the deviance of one draw.
    """
    row, tail = np.divmod(np.arange(len(scores) * len(TAILS)), len(TAILS))
    cuts = special.ndtri(TAILS)
    found = np.column_stack([(scores < cut).mean(axis=(1, 2)) for cut in cuts]).ravel()
    exact = np.take(TAILS, tail)
    deviance = 2 * (special.rel_entr(found, exact) + special.rel_entr(1 - found, 1 - exact))
    estimate = np.sign(exact - found) * np.sqrt(np.maximum(deviance, 0))

    def limit(times: Times) -> Floats:
        return -special.stdtrit(times.dof, rate / (2 * len(row))) * np.sqrt(
            times.time / clock.count
        )

    times = Times(np.maximum(least.time[row], 1), least.dof[row])
    if (suspect := np.flatnonzero(abs(estimate) > limit(times))).size:
        visits = (scores[row[suspect]] < cuts[tail[suspect], None, None]).astype(float)
        times.time[suspect], times.dof[suspect] = times.take(suspect).at_least(clock.times(visits))
    return Tests(
        component=component[row],
        partner=tail,
        estimate=estimate,
        limit=limit(times),
        error=np.sqrt(times.time / clock.count),
    )


def _joint_tests(
    scores: Floats, component: Integers, clock: Clock, rates: dict[Kind, float]
) -> dict[Kind, Tests]:
    size = len(scores)

    def each(kind: Kind, series: Floats, variance: float, of: Integers = component) -> Tests:
        return _zero_mean(series, variance, clock.times(series), rates[kind] / len(series), of)

    centred = _centred(scores)
    squares = centred**2 - 1
    # Standardised, so that a wrong centre or spread does not pass for a wrong dependence.
    sds = np.maximum(centred.std(axis=(1, 2), keepdims=True), 1e-9)
    standard = centred / sds
    widths = (standard**2 - 1) / np.sqrt(2)
    others = (widths.sum(axis=0) - widths) / np.sqrt(size - 1)
    overall = squares.mean(axis=0, keepdims=True)
    return {
        "overall spread": each("overall spread", overall, 2 / size, np.array([-1])),
        "conditional centre": each("conditional centre", scores, 1),
        "conditional spread": each("conditional spread", squares, 2),
        "correlation": _pair_tests(standard, standard, component, clock, rates["correlation"]),
        # A variance sets the width of its location, or of every coefficient at once.
        "scaling": _pair_tests(standard, widths, component, clock, rates["scaling"]),
        "overall scaling": each("overall scaling", standard * others, 1),
    }


def _pair_tests(
    left: Floats, right: Floats, component: Integers, clock: Clock, rate: float
) -> Tests:
    """Test that ``left[i] * right[j]`` has mean zero for every i other than j.

    The rate is divided among all pairs, though only the strongest few are examined in full.
    """
    strengths, pairs = [], []
    for start in range(0, len(left), _PAIR_BLOCK):
        a, b = (
            each[start : start + _PAIR_BLOCK].reshape(-1, clock.count) for each in (left, right)
        )
        distinct = ~np.eye(len(a), dtype=bool)
        chosen = np.nonzero(np.triu(distinct) if left is right else distinct)
        strengths.append(abs(a @ b.T)[chosen])
        pairs.append(np.add(chosen, start))
    strength = np.concatenate(strengths)
    i, j = np.concatenate(pairs, axis=1)[:, np.argsort(-strength)[:_PAIRS_EXAMINED]]
    products = left[i] * right[j]
    times = clock.times(products)
    return _zero_mean(products, 1, times, rate / len(strength), component[i], component[j])
