"""The posterior of a `LogConcave` density of one or two parameters, by quadrature."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.known_mode import KnownMode
from bayestwin.integration.panels import Tabulated, tabulate
from bayestwin.marginals import Joined, Marginals
from bayestwin.posterior import Posterior

MOST_PARAMETERS = 2
_TOLERANCE = 1e-10
_CONDITIONALS_AT_ONCE = 2048

LogConcave = KnownMode
"""What `Quadrature` takes. It relies on the log density being concave."""


class Quadrature(Posterior):
    """The whole posterior of one or two parameters. Nothing is integrated until it is asked for.

    ``kinked`` names the parameters in which the log density has a kink at zero.
    """

    def __init__(self, density: LogConcave, *, kinked: tuple[str, ...] = ()) -> None:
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
