"""Posteriors with no conjugate form: an exact mode, and the rest by integration."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import solve_triangular

from bayestwin._support.typing import Floats, Integers, Seed
from bayestwin.errors import InputError
from bayestwin.integration import Interpolated, Peak, Rule, importance_sample, integrate
from bayestwin.integration.marginals import Curve
from bayestwin.integration.panels import Quadrature
from bayestwin.layout import Layout
from bayestwin.limits import Limit
from bayestwin.marginals import Marginals
from bayestwin.posterior import Density, Posterior

INTEGRATED_PARAMETERS = Limit(100, "free parameters", "the mode is still exact")
INTEGRATED_ROWS = Limit(20_000, "rows, times classes past the first,", "the mode is still exact")
DEFAULT_DRAWS = 4000
MOST_PARAMETERS = 2
"""The most that `Quadrature` integrates."""

# A stored posterior keeps these quantiles, among them the ends of the usual intervals.
_TAILS = np.array([1e-4, 5e-4, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.16, 0.25, 0.33, 0.42])
_LEVELS = np.concatenate([_TAILS, [0.5], 1 - _TAILS[::-1]])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KnownMode(Density):
    """A log density whose peak is known.

    Its *scores* are unconstrained coordinates, zero at the peak and roughly standard normal.

    Attributes
    ----------
    peak
        A point of greatest density.
    curvature_root
        An upper triangular R such that ``R.T @ R`` is roughly the precision.
    obstacle
        A sentence on why the density is not to be integrated, if it is not.
    """

    layout: Layout
    peak: Floats
    curvature_root: Floats
    obstacle: str = ""
    concave: ClassVar[bool] = True
    kinked: ClassVar[tuple[str, ...]] = ()
    """The parameters in which the log density has a kink at zero."""

    @property
    def cost(self) -> int:
        """How many rows one value of the density passes over."""
        return 0

    def _deviations(self, scores: Floats) -> Floats:
        """Map rows of scores to deviations from the peak."""
        return solve_triangular(self.curvature_root, scores.T).T

    def points_at(self, scores: Floats) -> Floats:
        """Map rows of scores to points."""
        return self.peak + self._deviations(scores)

    def log_volume(self, points: Floats) -> Floats:
        """Return the log Jacobian of `points_at`, where it gives these rows of points."""
        return np.full(len(points), -np.log(np.abs(self.curvature_root.diagonal())).sum())

    def log_density_at(self, scores: Floats) -> Floats:
        """Return the log density of rows of scores."""
        points = self.points_at(scores)
        return self.logpdf(points) + self.log_volume(points)

    def mode(self) -> Floats:  # noqa: D102
        return self.peak.copy()

    def spread(self) -> Floats:  # noqa: D102
        return np.linalg.norm(self._deviations(np.eye(len(self.curvature_root))), axis=0)

    def probes(self, size: int, seed: Seed = None) -> Floats:  # noqa: D102
        shape = size, len(self.curvature_root)
        return self.points_at(np.random.default_rng(seed).standard_normal(shape))

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return [self.obstacle] if self.obstacle else []

    @cached_property
    def integrated(self) -> Density:
        """The whole posterior or, if that cannot be trusted, this density with its `obstacle`."""
        if self.obstacle:
            return self
        try:
            INTEGRATED_PARAMETERS.check(len(self.curvature_root))
            INTEGRATED_ROWS.check(self.cost)
            if self.concave and self.layout.size <= MOST_PARAMETERS:
                return Quadrature(self, kinked=self.kinked)
            return Integrated(self)
        except InputError as error:
            cause = str(error).partition(";")[0]  # a limit's remedy is for other callers
            return replace(self, obstacle=f"The posterior was not integrated: {cause}.")

    def __getstate__(self) -> dict[str, Any]:
        # The weighted points run to many megabytes, and come out the same every time.
        return {name: value for name, value in vars(self).items() if name != "integrated"}


LogConcave = KnownMode
"""Its released name."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OfRows[R](KnownMode):
    """A density without sufficient statistics. Once saved, it has no rows and only its peak."""

    rows: R | None

    def require_rows(self) -> R:
        """Return the rows, or say that they were not saved."""
        if self.rows is None:
            raise InputError(
                "this saved model holds no rows, which its likelihood and sampling need; fit it "
                "again"
            )
        return self.rows


class _Approximated(Posterior):
    """The posterior of a `KnownMode`, known by its marginals but by no conditional distribution."""

    density: KnownMode
    log_integral: float

    def mode(self) -> Floats:
        return self.density.mode()

    def scored(self) -> Integers:
        return np.arange(1)

    def unscored(self) -> Integers:
        return np.arange(1, self.layout.size)

    def _logpdf(self, points: Floats) -> Floats:
        return self.density.logpdf(points) - self.log_integral

    def _normal_scores(self, points: Floats) -> Floats:
        return self.marginals.take([0]).normal_scores(points[..., :1])


class Integrated(_Approximated):
    """The posterior of a `KnownMode`. Raises `IntegrationError` if it cannot be trusted."""

    def __init__(self, density: KnownMode) -> None:
        self.density, self.layout, size = density, density.layout, len(density.curvature_root)
        log_density, peaks = density.log_density_at, [Peak(np.zeros(size), np.eye(size))]
        names = self.layout.labels if self.layout.size == size else None

        def conditional(scores: Floats) -> tuple[Floats, Floats, Floats]:
            points = density.points_at(scores)
            return log_density(scores), points, np.zeros_like(points)

        if density.kinked:  # a lattice converges too slowly across a kink
            self._rule: Rule = importance_sample(log_density, conditional, peaks, names=names)
        else:
            self._rule = integrate(log_density, peaks, conditional=conditional, names=names)
        self.method, self.log_integral = self._rule.method, self._rule.log_integral

    @property
    def error(self) -> float:  # noqa: D102
        return self._rule.error

    @cached_property
    def marginals(self) -> Marginals:  # noqa: D102
        return self._rule.marginals(self.density.points_at)

    @property
    def notes(self) -> list[str]:  # noqa: D102
        note = f"Means and sds come from {self.method}, and are good to about {self.error:.1g} sd."
        return [*self.density.notes, note]

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        points = self.density.points_at(self._rule.sample(prod(shape), rng))
        return points.reshape(*shape, self.layout.size)

    def combination(self, weights: Floats) -> Marginals:
        """Return the distribution of ``point @ weights``."""
        return self._rule.marginals(lambda at: self.density.points_at(at) @ weights[:, None])


@dataclass(frozen=True, kw_only=True, eq=False)
class PosteriorDigest:
    """What a file keeps of a posterior that it cannot work out again without the rows.

    Attributes
    ----------
    mean, sd, quantiles
        Each component's, the last with a row for each of some fixed probabilities.
    draws
        Independent draws, as rows of points.
    """

    mean: Floats
    sd: Floats
    quantiles: Floats
    draws: Floats
    log_integral: float
    error: float

    @classmethod
    def of(cls, posterior: Any) -> "PosteriorDigest | None":
        """Digest the posterior of a `KnownMode`, however it was integrated, if it was."""
        if not isinstance(posterior, _Approximated | Quadrature):
            return None
        if isinstance(posterior, Stored):
            return posterior.digest
        marginals = posterior.marginals
        return cls(
            mean=marginals.mean(),
            sd=marginals.sd(),
            quantiles=marginals.quantile(_LEVELS[:, None]),
            draws=quick_to_draw(posterior).sample(DEFAULT_DRAWS, 0),
            log_integral=posterior.log_integral,
            error=posterior.error,
        )


def quick_to_draw[P: Density](posterior: P) -> P | Integrated:
    """Return a lattice in place of a `Quadrature` of rows, whose every draw costs an integral."""
    if isinstance(posterior, Quadrature) and isinstance(posterior.density, OfRows):
        with suppress(InputError):
            return Integrated(posterior.density)
    return posterior


class Stored(_Approximated):
    """A posterior restored from its digest. Past the stored draws, `sample` repeats them."""

    def __init__(self, density: KnownMode, digest: PosteriorDigest) -> None:
        self.density, self.layout, self.digest = density, density.layout, digest
        self.log_integral = digest.log_integral

    @property
    def error(self) -> float:
        """The error of what rests on the stored draws. The marginals have less."""
        return float(np.hypot(self.digest.error, len(self.digest.draws) ** -0.5))

    @cached_property
    def marginals(self) -> Marginals:  # noqa: D102
        curves = [Curve(knots, _LEVELS) for knots in self.digest.quantiles.T]
        return Interpolated(curves, (self.digest.mean, self.digest.sd))

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return [f"The posterior was saved as its marginals and {len(self.digest.draws):,} draws."]

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        draws = self.digest.draws
        return draws[np.resize(rng.permutation(len(draws)), prod(shape)).reshape(shape)]
