"""The tests that normal scores must pass, and the division of one false-alarm rate among them.

Nearly every test asks whether some series has mean zero, and uses that series' own autocorrelation
time: NUTS is antithetic in a mean and sticky in a square, so no one ESS serves both. Bonferroni's
inequality bounds the total rate, however the tests depend on each other. Critical values come from
Student's t, which allows for the error in that time.

Each kind of test has its part of the rate in `SHARES`, and divides it equally among its tests. On
the marginal scores of each component:

centre, spread
    The mean and the variance.
tail
    The number of draws below the 0.5, 5, 95 and 99.5% points, by binomial deviance.
region
    The chance that no draw lies beyond the lowest, or the highest.
outlier
    The farthest draw, which also tests the support.

On the joint scores:

overall spread
    The variance over all components.
conditional centre, conditional spread
    Each score's mean and variance.
correlation
    The product of each pair of scores. Pairs are formed within consecutive blocks of 512.
scaling, overall scaling
    Each score times the square of another, and times the mean square of all the others. These see a
    variance that has lost its tie to its coefficients, although the two are uncorrelated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.auditing.autocorrelation import Times
from bayestwin.auditing.mixing import Mixing
from bayestwin.auditing.scores import Scores

type Kind = Literal[
    "centre",
    "spread",
    "tail",
    "region",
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
    "tail": 0.03,
    "region": 0.01,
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
_SMALLEST_REGION = 0.01  # of the posterior; farther out, right samplers differ too much in reach
_DECISIVE = 2  # times the limit, where chains are too short for it to be known well
_REFERENCE_ERRORS = 2  # times the reference's estimate of its own error is allowed for


@dataclass(frozen=True, kw_only=True, eq=False)
class Tests:
    """Tests of one kind. Each array has an entry for each test.

    Attributes
    ----------
    component
        The component tested, or -1 for all together.
    partner
        The other component of a pair, the position of a tail in `TAILS`, or the side of a
        region: 0 below the draws and 1 above.
    estimate
        The error found, in sds; for a spread, the relative error of the variance; for a region,
        minus the log probability of missing it.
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


def run_battery(
    points: Floats, scores: Scores, mixing: Mixing, false_alarm_rate: float
) -> dict[Kind, Tests]:
    """Run every test that applies. Right draws fail any with at most the given probability."""
    several = len(scores.joint) > 1
    kinds = list(SHARES) if several else list(SHARES)[:5]
    scale = false_alarm_rate / sum(SHARES[kind] for kind in kinds)
    rates = {kind: scale * SHARES[kind] for kind in kinds}
    each = {kind: rate / len(scores.marginal) for kind, rate in rates.items()}
    parts = []
    for at in blocks(len(scores.marginal), mixing.count):
        component = scores.marginal_of[at]
        values = np.moveaxis(points[..., component], -1, 0)
        parts.append(
            _marginal_tests(values, scores.marginal[at].astype(float), component, mixing, each)
        )
    if several:
        parts += _joint_tests(scores.joint, scores.joint_of, mixing, rates)
    return {kind: _joined([part[kind] for part in parts if kind in part]) for kind in kinds}


def _joined(parts: Sequence[Tests]) -> Tests:
    present = [name for name, value in vars(parts[0]).items() if value is not None]
    return Tests(**{name: np.concatenate([vars(p)[name] for p in parts]) for name in present})


def allowance(reference_error: float) -> float:
    """Return the error in a mean or an sd, in sds, that is put down to the reference."""
    return _REFERENCE_ERRORS * reference_error


def allow_for(reference_error: float, tests: dict[Kind, Tests]) -> dict[Kind, Tests]:
    """Widen each limit by what an error of this size in the reference's means and sds explains."""
    slack = allowance(reference_error)

    def limit(kind: Kind, old: Floats) -> Floats:
        if kind == "region":  # the probability of the region is in doubt, and so the evidence
            return old * (1 + slack / np.sqrt(_SMALLEST_REGION))
        if kind == "outlier":
            return old * (1 + slack) + slack
        return old + (slack if "centre" in kind else 2 * slack)

    return {kind: replace(each, limit=limit(kind, each.limit)) for kind, each in tests.items()}


def decisive(tests: dict[Kind, Tests]) -> dict[Kind, Tests]:
    """Keep the tests that hold their rate on chains that have too few effective draws."""
    centre, spread = tests["centre"], tests["spread"]
    # Chains that have yet to meet are too wide together, which says no more than R-hat does.
    narrow = np.minimum(spread.estimate, 0)
    return {
        "centre": replace(centre, limit=_DECISIVE * centre.limit),
        "spread": replace(spread, estimate=narrow, limit=_DECISIVE * spread.limit),
        "region": tests["region"],
    }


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
    values: Floats, scores: Floats, component: Integers, mixing: Mixing, rates: dict[Kind, float]
) -> dict[Kind, Tests]:
    """Test each component alone, spending ``rates`` on each."""
    size = len(scores)
    squares = _centred(scores) ** 2 - 1
    times, square_times = mixing.times(scores), mixing.times(squares)
    flat = scores.reshape(size, -1)
    # A union bound over the draws, which holds under any autocorrelation.
    farthest = -special.ndtri(rates["outlier"] / (2 * mixing.count))
    slowest = times.at_least(square_times)
    most_visits = np.inf if mixing.markov else mixing.count / (8 * slowest.time)
    return {
        "centre": _zero_mean(scores, 1, times, rates["centre"], component),
        "spread": _zero_mean(squares, 2, square_times, rates["spread"], component),
        "tail": _tail_tests(scores, component, slowest, mixing, rates["tail"]),
        "region": _region_tests(values, flat, component, most_visits, rates["region"]),
        "outlier": Tests(
            component=component,
            estimate=flat[np.arange(size), abs(flat).argmax(axis=1)],
            limit=np.full(size, farthest),
            error=np.zeros(size),
        ),
    }


def _region_tests(
    values: Floats, scores: Floats, component: Integers, most_visits: Floats | float, rate: float
) -> Tests:
    """Test whether chance explains that no draw lies beyond the lowest, or the highest.

    Each time that a chain crosses from one outer quarter of the draws to the other, it has a fresh
    chance to go on into the region beyond: for independent draws, the region's share of the
    posterior past that quartile. Counting crossings needs no autocorrelation time, and a chain that
    sticks adds none. No chance is put above a half, which a random walk has of going as far again.
    """
    low, high = np.quantile(values, [0.25, 0.75], axis=(1, 2), keepdims=True)
    side = (values >= high).astype(np.int8) - (values <= low)
    latest = np.maximum.accumulate(np.where(side, np.arange(side.shape[-1]), 0), axis=-1)
    side = np.take_along_axis(side, latest, axis=-1)
    visits = np.minimum((side[..., 1:] * side[..., :-1] < 0).sum(axis=(1, 2)) / 2, most_visits)

    lowest, lower, upper, highest = np.quantile(scores, [0, 0.25, 0.75, 1], axis=1)
    missed, beyond = special.ndtr([lowest, -highest]), special.ndtr([lower, -upper])
    chance = np.where(missed < _SMALLEST_REGION, 0, np.minimum(missed / beyond, 0.5))
    return Tests(
        component=np.tile(component, 2),
        partner=np.repeat([0, 1], len(component)),
        estimate=(-visits * np.log1p(-chance)).ravel(),
        limit=np.full(chance.size, -np.log(rate / 2)),
        error=np.zeros(chance.size),
    )


def _tail_tests(
    scores: Floats, component: Integers, least: Times, mixing: Mixing, rate: float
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
        return -special.stdtrit(times.dof, rate / (2 * len(TAILS))) * np.sqrt(
            times.time / mixing.count
        )

    times = Times(np.maximum(least.time[row], 1), least.dof[row])
    if (suspect := np.flatnonzero(abs(estimate) > limit(times))).size:
        visits = (scores[row[suspect]] < cuts[tail[suspect], None, None]).astype(float)
        times.time[suspect], times.dof[suspect] = times.take(suspect).at_least(mixing.times(visits))
    return Tests(
        component=component[row],
        partner=tail,
        estimate=estimate,
        limit=limit(times),
        error=np.sqrt(times.time / mixing.count),
    )


def _joint_tests(
    scores: NDArray[np.floating], component: Integers, mixing: Mixing, rates: dict[Kind, float]
) -> Iterator[dict[Kind, Tests]]:
    size = len(scores)
    spans = blocks(size, budget=_PAIR_BLOCK)
    pairs = sum(len(component[at]) * (len(component[at]) - 1) for at in spans)

    def each(kind: Kind, series: Floats, variance: float, of: Integers, count: int = size) -> Tests:
        return _zero_mean(series, variance, mixing.times(series), rates[kind] / count, of)

    def parts(at: slice) -> tuple[Floats, Floats, Floats]:
        # Standardised, so that a wrong centre or spread does not pass for a wrong dependence.
        centred = _centred(scores[at].astype(float))
        standard = centred / np.maximum(centred.std(axis=(1, 2), keepdims=True), 1e-9)
        return centred**2 - 1, standard, (standard**2 - 1) / np.sqrt(2)

    short = blocks(size, mixing.count)
    all_squares, _, all_widths = sum(np.sum(parts(at), axis=1) for at in short)  # type: ignore[misc]
    overall = each("overall spread", all_squares[None] / size, 2 / size, np.array([-1]), 1)
    yield {"overall spread": overall}
    for at in short:
        (squares, standard, widths), of = parts(at), component[at]
        others = (all_widths - widths) / np.sqrt(size - 1)
        yield {
            "conditional centre": each("conditional centre", scores[at].astype(float), 1, of),
            "conditional spread": each("conditional spread", squares, 2, of),
            "overall scaling": each("overall scaling", standard * others, 1, of),
        }
    for at in spans:
        if len(of := component[at]) > 1:
            _, standard, widths = parts(at)
            rate = 2 * rates["correlation"] / pairs
            yield {
                "correlation": _pair_tests(standard, standard, of, mixing, rate),
                # A variance sets the width of its location, or of every coefficient at once.
                "scaling": _pair_tests(standard, widths, of, mixing, rates["scaling"] / pairs),
            }


def _pair_tests(
    left: Floats, right: Floats, component: Integers, mixing: Mixing, rate: float
) -> Tests:
    """Test that ``left[i] * right[j]`` has mean zero for every i other than j.

    Every pair spends ``rate``, though only the strongest few are examined in full.
    """
    distinct = ~np.eye(len(left), dtype=bool)
    chosen = np.nonzero(np.triu(distinct) if left is right else distinct)
    strength = abs(left.reshape(len(left), -1) @ right.reshape(len(right), -1).T)[chosen]
    i, j = np.array(chosen)[:, np.argsort(-strength)[:_PAIRS_EXAMINED]]
    products = left[i] * right[j]
    return _zero_mean(products, 1, mixing.times(products), rate, component[i], component[j])
