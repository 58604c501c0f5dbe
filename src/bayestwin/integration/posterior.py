"""The integrator's two entrances: for a log density of scalars, and for a `Density`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import prod

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.importance import importance_sample
from bayestwin.integration.lattice import MOST_SCALARS, quadrature
from bayestwin.integration.peaks import Peak
from bayestwin.integration.rule import Batched, Conditional, IntegrationError, Rule, of_the_scalars
from bayestwin.marginals import Marginals
from bayestwin.posterior import Density, Posterior

_GOOD_ENOUGH = 0.01


def integrate(
    log_density: Batched,
    peaks: Sequence[Peak],
    *,
    conditional: Conditional | None = None,
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
    most_nodes: int = 60_000,
) -> Rule:
    """Integrate by quadrature, or by importance sampling where that cannot be done as well.

    Parameters
    ----------
    log_density
        Maps unconstrained points of shape (m, d) to m values, Jacobians included.
    peaks
        From `find_peaks`, or any that the caller knows.
    conditional
        Maps points to the same log density, and to the means and variances (m, k) given each point
        of the quantities whose error matters. A function of the scalars alone has variance 0. By
        default the quantities are the scalars.
    names
        Of the scalars, for messages.
    tolerance
        The error to aim for, in sds. By default it grows with d, from 1e-6 to 0.01.
    most_nodes
        The size of the largest lattice to try.

    Raises
    ------
    IntegrationError
        If no answer can be trusted to 0.05 sd.
    ImproperPosteriorError
        If the density seems to have no integral.
    """
    conditional = conditional or of_the_scalars(log_density)
    rules: list[Rule] = []
    if len(peaks[0].point) <= MOST_SCALARS:
        with suppress(IntegrationError):
            rules.append(
                quadrature(
                    conditional, peaks, names=names, tolerance=tolerance, most_nodes=most_nodes
                )
            )
    if not rules or rules[0].error > max(_GOOD_ENOUGH, tolerance or 0):
        with suppress(*([IntegrationError] if rules else [])):
            rules.append(
                importance_sample(log_density, conditional, peaks, names=names, tolerance=tolerance)
            )
    return min(rules, key=lambda rule: rule.error)


class ImportancePosterior(Posterior):
    """The whole posterior of a `Density`. Nothing is integrated until it is asked for.

    Parameters
    ----------
    density
        Gives the layout, the mode, the notes and the log density in the parameters as named.
    peaks
        In the unconstrained scalars.
    log_density, to_points
        Needed where the scalars are not the parameters: the log density of the scalars, Jacobian
        included, and the map from them (m, d) to points.
    """

    def __init__(
        self,
        density: Density,
        peaks: Sequence[Peak],
        *,
        log_density: Batched | None = None,
        to_points: Batched = np.asarray,
    ) -> None:
        self.density, self.layout, self.peaks = density, density.layout, peaks
        self._log_density, self._to_points = log_density or density.logpdf, to_points

    def _conditional(self, scalars: Floats) -> tuple[Floats, Floats, Floats]:
        points = self._to_points(scalars)
        return self._log_density(scalars), points, np.zeros_like(points)

    @cached_property
    def rule(self) -> Rule:
        """The weighted points. Raises `IntegrationError` if they cannot be trusted."""
        names = self.layout.labels if self.layout.size == len(self.peaks[0].point) else None
        return importance_sample(self._log_density, self._conditional, self.peaks, names=names)

    @property
    def log_integral(self) -> float:
        """The log of the integral of `density`."""
        return self.rule.log_integral

    @property
    def error(self) -> float:  # noqa: D102
        return self.rule.error

    @cached_property
    def marginals(self) -> Marginals:  # noqa: D102
        return self.rule.marginals(self._to_points)

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return self.density.notes

    def mode(self) -> Floats:  # noqa: D102
        return self.density.mode()

    def scored(self) -> Integers:
        """Return one component that varies, since no conditional distribution is known."""
        return np.flatnonzero(self.spread() > 0)[:1]

    def _logpdf(self, points: Floats) -> Floats:
        return self.density.logpdf(points) - self.log_integral

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self._to_points(self.rule.sample(prod(shape), rng)).reshape(*shape, self.layout.size)

    def _normal_scores(self, points: Floats) -> Floats:
        return self.marginals.take(self.scored()).normal_scores(points[..., self.scored()])
