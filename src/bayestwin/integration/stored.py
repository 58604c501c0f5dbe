"""A posterior without its density: what a file keeps of it, and the posterior that this gives."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.integrand import Integrand
from bayestwin.integration.lattice import Lattice
from bayestwin.integration.marginals import Curve, Interpolated
from bayestwin.integration.modes import Mode
from bayestwin.integration.nodes import Batched, Nodes, weighted_moments
from bayestwin.integration.posterior import IntegratedPosterior
from bayestwin.marginals import Marginals
from bayestwin.posterior import Density

_KNOTS = 256
_FEWEST_DRAWS, _MOST_DRAWS = 2**11, 2**13
_MOST_VALUES, _MOST_WORK = 2**21, 2**29  # in the draws, and in making them
_BLUR = 0.03  # the sd of the share of the way by which a draw moves towards another


def _tables(marginals: Marginals) -> tuple[Floats, Floats]:
    """Return knots and the probabilities below them, each of shape (k, knots)."""
    if not isinstance(marginals, Interpolated):
        levels = special.ndtr(np.linspace(-6, 6, _KNOTS))
        return marginals.quantile(levels[:, None]).T, np.tile(levels, (len(marginals), 1))
    # Their own knots give the very same curves again.
    width = max(_KNOTS, *(len(curve.knots) for curve in marginals.curves))
    knots = [np.pad(each.knots, (0, width - len(each.knots)), "edge") for each in marginals.curves]
    return np.array(knots), marginals.cdf(np.transpose(knots)).T


def _pool(posterior: IntegratedPosterior, count: int) -> Floats:
    """Return draws. A lattice maps Sobol's points, whose averages have far less noise."""
    from scipy.stats import qmc  # slow to import

    integrand, nodes = posterior.integrand, posterior.nodes
    if not isinstance(nodes, Lattice) or len(integrand.direct) < posterior.layout.size:
        return posterior.sample(count, 0)
    uniform = qmc.Sobol(nodes.points.shape[1], rng=0).random(count) + 2**-31
    return integrand.values(nodes.transported(uniform))


@dataclass(frozen=True, kw_only=True, eq=False)
class PosteriorDigest:
    """What a file keeps of a posterior that it cannot work out again.

    Attributes
    ----------
    mean, sd, knots, probabilities
        Each component's moments, and a row of values with the probabilities below them.
    draws
        A pool of draws, as rows of points.
    method, log_integral, error
        Those of the posterior.
    """

    mean: Floats
    sd: Floats
    knots: Floats
    probabilities: Floats
    draws: Floats
    method: str
    log_integral: float
    error: float

    @classmethod
    def of(cls, posterior: IntegratedPosterior, fewest: int = _FEWEST_DRAWS) -> Self:
        """Return the digest of a posterior, with ``fewest`` draws or more. It never varies."""
        marginals, size = posterior.marginals, posterior.layout.size
        most = min(_MOST_VALUES // size, _MOST_WORK // posterior.integrand.cost)
        knots, probabilities = _tables(marginals)
        return cls(
            mean=marginals.mean(),
            sd=marginals.sd(),
            knots=knots,
            probabilities=probabilities,
            draws=_pool(posterior, 2 ** int(np.log2(np.clip(most, fewest, _MOST_DRAWS)))),
            method=posterior.method,
            log_integral=posterior.log_integral,
            error=posterior.error,
        )

    def take(self, components: Integers) -> Self:
        """Return the digest of some components alone."""
        return replace(
            self,
            mean=self.mean[components],
            sd=self.sd[components],
            knots=self.knots[components],
            probabilities=self.probabilities[components],
            draws=self.draws[:, components],
        )

    def posterior(self, density: Density) -> IntegratedPosterior:
        """Return the posterior again. ``density`` gives its layout, mode, notes and `logpdf`.

        Its marginals are as good as they were. Its ``error`` also has the standard error of a mean
        over the pool, on which all that is joint rests.
        """
        count, curves = len(self.draws), list(map(Curve, self.knots, self.probabilities))
        pool = _Pool(
            points=self.draws,
            weights=np.full(count, 1 / count),
            means=self.draws[:, :0],
            variances=self.draws[:, :0],
            tabulated=Interpolated(curves, (self.mean, self.sd)),
            log_integral=self.log_integral,
            error=float(np.hypot(self.error, count**-0.5)),
        )
        posterior = IntegratedPosterior(_AsNamed(density), pool)
        posterior.method = self.method
        return posterior


class _AsNamed(Integrand):
    """A density whose variables are its components, as they are named."""

    def __init__(self, density: Density) -> None:
        self.density, self.layout = density, density.layout
        self.mode_is_joint = density.mode_is_joint

    @property
    def modes(self) -> list[Mode]:
        return [Mode(self.mode(), np.diag(self.density.spread()))]

    def log_density(self, x: Floats) -> Floats:
        return self.density.logpdf(x)

    def _logpdf(self, points: Floats) -> Floats:
        return self.density.logpdf(points)

    def values(self, x: Floats) -> Floats:
        return x

    def combination(self, weights: Floats, nodes: Nodes) -> None:
        """Leave one component to its marginal, and several to draws, whose error is then stated."""

    def mode(self) -> Floats:
        return self.density.mode()

    @property
    def notes(self) -> list[str]:
        return self.density.notes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Pool(Nodes):
    """Draws, as nodes of equal weight."""

    method = "Monte Carlo"

    def moments(self, means: Floats, variances: Floats | float = 0.0) -> tuple[Floats, Floats]:
        return weighted_moments(self.weights, means, variances)[:2]

    def marginals(self, function: Batched) -> Interpolated:
        values, levels = function(self.points), special.ndtr(np.linspace(-3, 3, 25))
        curves = [Curve(knots, levels) for knots in np.quantile(values, levels, axis=0).T]
        return Interpolated(curves, self.moments(values))

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Deal out the pool, again and again if need be, and blur each draw so that none repeats.

        A draw moves a little way along the line to another, which keeps every linear constraint.
        """
        pool, count = self.points, len(self.points)
        # Pools look alike, so under one seed the draws of two fits would move together.
        angles = np.arctan2(pool[:, :64].mean(axis=0), pool[:, :64].std(axis=0))
        marks = " ".join(f"{mark:.4g}" for mark in np.tan(angles))
        rng = np.random.default_rng([int(rng.integers(2**63)), zlib.crc32(marks.encode())])
        dealt = np.concatenate([rng.permutation(count) for _ in range(size // count + 1)])[:size]
        draws, shares = pool[dealt], rng.normal(0, _BLUR, (size, 1))
        moves = shares * (pool[(dealt + rng.integers(1, count, size)) % count] - draws)
        outside = (draws + moves < pool.min(axis=0)) | (draws + moves > pool.max(axis=0))
        return draws + np.where(outside.any(axis=1)[:, None], -moves, moves)
