"""Quadrature of one or two log-concave parameters, by Chebyshev series on adaptive panels.

Unlike the lattice, this reaches ten digits across a kink. Saved models rely on those digits, and
released pickles name both classes.

Many densities are tabulated at once, because a marginal of two parameters needs an integral at each
of its own nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from bayestwin._support.numerics import bisect
from bayestwin._support.typing import Floats, Integers
from bayestwin.marginals import Joined, Marginals
from bayestwin.posterior import Posterior

type LogDensities = Callable[[Integers, Floats], Floats]
"""Maps the positions of some densities, and a row of values for each, to log densities there."""

# The nodes include a panel's ends, so that no cliff can hide beyond the outermost of them.
_NODES = chebyshev.chebpts2(33)
_TO_SERIES = np.linalg.solve(chebyshev.chebvander(_NODES, len(_NODES) - 1), np.eye(len(_NODES))).T
_WEIGHTS = chebyshev.chebval(1, chebyshev.chebint(_TO_SERIES, lbnd=-1, axis=1).T)
_NEGLIGIBLE = 30.0  # where the log density has fallen this far, under 1e-13 of the mass lies beyond
_MOST_SPLITS = 60
_TOLERANCE = 1e-10
_CONDITIONALS_AT_ONCE = 2048


def _nodes(lower: Floats, upper: Floats) -> Floats:
    return lower[..., None] + (upper - lower)[..., None] * (_NODES + 1) / 2


def _evaluate(series: Floats, at: Floats) -> Floats:
    return np.asarray(chebyshev.chebval(at, np.moveaxis(series, -1, 0), tensor=False), float)


@dataclass(frozen=True, eq=False)
class Tabulated(Marginals):
    """Distributions given by their densities at the Chebyshev nodes of each panel.

    Attributes
    ----------
    lower, upper
        The ends of the panels, in order, of shape (distribution, panel). Some have no width.
    density
        Of shape (distribution, panel, node).
    """

    lower: Floats
    upper: Floats
    density: Floats

    def __len__(self) -> int:
        return len(self.lower)

    def take(self, indices: ArrayLike) -> "Tabulated":  # noqa: D102
        at = self._positions(indices)
        return Tabulated(self.lower[at], self.upper[at], self.density[at])

    @cached_property
    def _half_width(self) -> Floats:
        return (self.upper - self.lower)[..., None] / 2

    @cached_property
    def _mass_within(self) -> Floats:
        """Each panel's series for the probability between its lower end and a point."""
        series = self._half_width * self.density @ _TO_SERIES
        return np.asarray(chebyshev.chebint(series, lbnd=-1, axis=-1), float)

    @cached_property
    def _mass_before(self) -> Floats:
        masses = self._half_width * self.density @ _WEIGHTS
        return masses.cumsum(axis=1) - masses

    def _expect(self, values: Floats) -> Floats:
        return (self._half_width * self.density * values @ _WEIGHTS).sum(axis=1)

    def _panel(self, starts: Floats, values: Floats) -> tuple[Integers, Integers]:
        """Index the last panel of some width that starts at or before each value."""
        reached = (starts <= values[..., None]) & (self.upper > self.lower)
        first = (self.upper > self.lower).argmax(axis=1)[:, None]
        return np.arange(len(self)), np.where(reached, np.arange(starts.shape[1]), first).max(-1)

    def _locate(self, x: Any) -> tuple[tuple[Integers, Integers], Floats]:
        """Return each value's panel, and its place there from -1 to 1 (or beyond, if outside)."""
        panel = self._panel(self.lower, np.asarray(x, dtype=float))
        return panel, (x - self.lower[panel]) / self._half_width[panel][..., 0] - 1

    def mean(self) -> Floats:  # noqa: D102
        start = self.lower[:, :1]
        return start[:, 0] + self._expect(_nodes(self.lower - start, self.upper - start))

    def sd(self) -> Floats:  # noqa: D102
        mean = self.mean()[:, None]
        return np.sqrt(self._expect(_nodes(self.lower - mean, self.upper - mean) ** 2))

    def logpdf(self, x: Any) -> Floats:  # noqa: D102
        panel, place = self._locate(x)
        density = _evaluate((self.density @ _TO_SERIES)[panel], np.clip(place, -1, 1))
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(density, 0) * (np.abs(place) <= 1))

    def cdf(self, x: Any) -> Floats:  # noqa: D102
        panel, place = self._locate(x)
        within = _evaluate(self._mass_within[panel], np.clip(place, -1, 1))
        return np.clip(self._mass_before[panel] + within, 0, 1)

    def quantile(self, probability: Any) -> Floats:  # noqa: D102
        panel = self._panel(self._mass_before, np.asarray(probability, dtype=float))
        series, wanted = self._mass_within[panel], probability - self._mass_before[panel]
        ones = np.ones(wanted.shape)
        place, _ = bisect(lambda middle: _evaluate(series, middle) < wanted, -ones, ones)
        return self.lower[panel] + self._half_width[panel][..., 0] * (place + 1)


def _bracket(log_density: LogDensities, centre: Floats, scale: Floats) -> Floats:
    """Step out from each centre, both ways, to where concavity says that nothing lies beyond."""
    every = np.arange(len(centre))
    ends = []
    for side in (-1, 1):
        best = log_density(every, centre[:, None])[:, 0]
        reach, going = 9 * scale, every
        while len(going):
            height = log_density(going, (centre + side * reach)[going, None])[:, 0]
            best[going] = np.maximum(best[going], height)
            going = going[height > best[going] - _NEGLIGIBLE]
            reach[going] *= 2
        ends.append(centre + side * reach)
    return np.column_stack(ends)


def tabulate(
    log_density: LogDensities, centre: Floats, scale: Floats, *, kinked: bool, tolerance: float
) -> tuple[Tabulated, Floats]:
    """Normalise concave log densities. Return the distributions and the logs of their integrals.

    Parameters
    ----------
    centre, scale
        A rough location and sd for each. Poor ones cost time, not accuracy.
    kinked
        Whether there is a kink at zero, where a panel should then end.
    tolerance
        The error allowed in a panel, as a share of the whole integral.
    """
    ends = _bracket(log_density, centre, scale)
    kinks = [np.clip(0, *ends.T)] if kinked else []
    edges = np.sort(np.column_stack([ends, centre, *kinks]))
    lower, upper = edges[:, :-1].copy(), edges[:, 1:].copy()

    def at_nodes(which: Integers, lower: Floats, upper: Floats) -> Floats:
        nodes = _nodes(lower, upper)
        return log_density(which, nodes.reshape(len(which), -1)).reshape(nodes.shape)

    rough = np.arange(len(centre))
    logs = at_nodes(rough, lower, upper)
    for _ in range(_MOST_SPLITS):
        heights = np.exp(logs[rough] - logs[rough].max(axis=(1, 2), keepdims=True))
        masses = heights * (upper - lower)[rough, :, None] / 2
        errors = np.abs(masses @ _TO_SERIES[:, -3:]).max(axis=-1)
        unsettled = errors.max(axis=1) > tolerance * (masses @ _WEIGHTS).sum(axis=1)
        if not unsettled.any():
            break
        # Halve each one's worst panel. Those that are settled get a new panel of no width.
        rough, worst = rough[unsettled], errors.argmax(axis=1)[unsettled]
        lower, upper = (np.column_stack([each, ends[:, 1]]) for each in (lower, upper))
        logs = np.concatenate([logs, np.full_like(logs[:, :1], -np.inf)], axis=1)
        upper[rough, -1] = upper[rough, worst]
        lower[rough, -1] = upper[rough, worst] = (lower[rough, worst] + upper[rough, worst]) / 2
        halves = rough[:, None], np.column_stack([worst, np.full_like(worst, -1)])
        logs[halves] = at_nodes(rough, lower[halves], upper[halves])

    top = logs.max(axis=(1, 2))
    heights = np.exp(logs - top[:, None, None])
    total = (heights @ _WEIGHTS * (upper - lower) / 2).sum(axis=1)
    order = np.arange(len(centre))[:, None], lower.argsort(axis=1, kind="stable")
    tabulated = Tabulated(lower[order], upper[order], heights[order] / total[:, None, None])
    return tabulated, top + np.log(total)


class Quadrature(Posterior):
    """The whole posterior of one or two parameters. Nothing is integrated until it is asked for.

    The ``density`` is a `bayestwin.closed_form.known_mode.KnownMode` whose log is concave, and
    ``kinked`` names the parameters in which that has a kink at zero.
    """

    def __init__(self, density: Any, *, kinked: tuple[str, ...] = ()) -> None:
        self.density, self.layout = density, density.layout
        self._kinked = [
            each.name in kinked for each in self.layout.parameters for _ in range(each.size)
        ]

    @cached_property
    def _tolerance(self) -> float:
        """The error to aim for, which cannot be less than the rounding in the log density."""
        peak, root = self.density.peak, self.density.curvature_root
        magnitude = abs(self.density.logpdf(peak)) + (np.abs(root) @ np.abs(peak)).sum()
        return max(_TOLERANCE, float(4 * np.finfo(float).eps * magnitude))

    def _given(self, axis: int, values: Floats) -> tuple[Tabulated, Floats]:
        """Return the other component's distribution, and the log integral, at each value."""
        other, peak = 1 - axis, self.density.peak
        precision = self.density.curvature_root[:, other] @ self.density.curvature_root

        def log_density(which: Integers, at: Floats) -> Floats:
            points = np.empty((*at.shape, 2))
            points[..., axis], points[..., other] = values[which, None], at
            return self.density.logpdf(points)

        centre = peak[other] - precision[axis] / precision[other] * (values - peak[axis])
        scale = np.full(len(values), precision[other] ** -0.5)
        return tabulate(
            log_density, centre, scale, kinked=self._kinked[other], tolerance=self._tolerance
        )

    def _marginal(self, axis: int) -> tuple[Tabulated, Floats]:
        def log_density(_: Integers, at: Floats) -> Floats:
            if self.layout.size == 1:
                return self.density.logpdf(at[..., None])
            # Integrating out a variable leaves the density log-concave (Prékopa's theorem).
            return self._given(axis, at.ravel())[1].reshape(at.shape)

        centre, scale = self.density.peak[[axis]], self.density.spread()[[axis]]
        return tabulate(
            log_density, centre, scale, kinked=self._kinked[axis], tolerance=self._tolerance
        )

    @cached_property
    def _last(self) -> tuple[Tabulated, Floats]:
        return self._marginal(self.layout.size - 1)

    @property
    def log_integral(self) -> float:
        """The log of the integral of `density`."""
        return float(self._last[1][0])

    @property
    def error(self) -> float:  # noqa: D102
        return 100 * self._tolerance

    @cached_property
    def marginals(self) -> Marginals:  # noqa: D102
        first = [self._marginal(axis)[0] for axis in range(self.layout.size - 1)]
        return Joined([*first, self._last[0]])

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return self.density.notes

    def mode(self) -> Floats:  # noqa: D102
        return self.density.mode()

    def _logpdf(self, points: Floats) -> Floats:
        return self.density.logpdf(points) - self.log_integral

    def _first_given_last(
        self, method: Callable[[Tabulated, Floats], Floats], first: Floats, last: Floats
    ) -> Floats:
        """Apply a method of the first component's conditional distributions, one for each entry."""
        result = np.empty(first.size)
        for start in range(0, first.size, _CONDITIONALS_AT_ONCE):
            block = slice(start, start + _CONDITIONALS_AT_ONCE)
            result[block] = method(self._given(1, last.ravel()[block])[0], first.ravel()[block])
        return result.reshape(first.shape)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        points = rng.random((*shape, self.layout.size))
        points[..., -1:] = self._last[0].quantile(points[..., -1:])
        if self.layout.size == 2:
            first, last = points[..., 0], points[..., 1]
            points[..., 0] = self._first_given_last(Tabulated.quantile, first, last)
        return points

    def _normal_scores(self, points: Floats) -> Floats:
        scores = np.empty_like(points)
        scores[..., -1:] = self._last[0].normal_scores(points[..., -1:])
        if self.layout.size == 2:
            first, last = points[..., 0], points[..., 1]
            scores[..., 0] = self._first_given_last(Tabulated.normal_scores, first, last)
        return scores
