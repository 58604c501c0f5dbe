"""Posteriors with no conjugate form: an exact mode at once, and the integral when it is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers, Seed
from bayestwin.closed_form.solution import Solution
from bayestwin.errors import InputError
from bayestwin.integration import Integrand, IntegratedPosterior, Mode, integrate
from bayestwin.layout import Layout
from bayestwin.posterior import Density

NEGLIGIBLE = 12.0  # a fall in log mass past which a mode does not count
_FLAT = "A prior that is flat, if only in the intercept, has no evidence."
_STEP = 1e-3  # of finite differences, in sds
_CELLS, _FEWEST_ROWS = 2**15, 128


def row_blocks(n_points: int, n_rows: int, width: int = 1) -> Iterator[tuple[slice, slice]]:
    """Yield blocks of points and of rows that fit in the cache, at ``width`` values a pair."""
    for points in blocks(n_points, width * min(n_rows, _FEWEST_ROWS), _CELLS):
        for rows in blocks(n_rows, width * (points.stop - points.start), _CELLS):
            yield points, rows


def upper_root(matrix: Floats) -> Floats:
    """Return the Cholesky factor of ``matrix.T @ matrix``, without forming that product."""
    root = np.linalg.qr(matrix, "r")
    return root * np.copysign(1, root.diagonal())[:, None]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KnownMode(Integrand):
    """A log density whose mode is known.

    It is integrated over *scores*: unconstrained variables that are zero at the mode, and roughly
    standard normal. Here they are linear in the point; a subclass may bend them. They run in the
    reverse order of the free variables, since the engine lets later ones depend on earlier ones,
    and a line depends on its noise.

    Attributes
    ----------
    map_point
        A point of greatest density.
    curvature_root
        An upper triangular R such that ``R.T @ R`` is roughly the precision of the free variables.
    rivals
        The same density about each of its lower modes that holds any mass.
    obstacle
        A sentence on why the density is not to be integrated, if it is not.
    """

    layout: Layout
    map_point: Floats
    curvature_root: Floats
    rivals: tuple[Self, ...] = ()
    obstacle: str = ""

    @classmethod
    def highest(cls, found: Sequence[Self]) -> Self:
        """Return the density about the highest of these modes, with the others as its rivals."""
        if len(found) == 1:
            return found[0]
        best, *others = sorted(found, key=lambda each: -float(each.logpdf(each.map_point)))
        kept = [best]
        for other in others:
            gaps = [np.linalg.norm(each.scores(other.map_point[None])) for each in kept]
            if min(gaps) > 0.1 and other.log_mass > best.log_mass - NEGLIGIBLE:
                kept.append(other)
        return replace(best, rivals=tuple(kept[1:]))

    def deviations(self, x: Floats) -> Floats:
        """Map rows of scores to the free variables' deviations from the mode."""
        return solve_triangular(self.curvature_root, x.T[::-1], check_finite=False).T

    def whitened(self, deviations: Floats) -> Floats:
        """Invert `deviations`."""
        return deviations @ self.curvature_root[::-1].T

    def in_scores(self, gradients: Floats) -> Floats:
        """Map rows of gradients in the free variables to gradients in the scores."""
        root = self.curvature_root
        return solve_triangular(root, gradients.T, trans=1, check_finite=False)[::-1].T

    def values(self, x: Floats) -> Floats:
        """Map rows of scores to points."""
        return self.map_point + self.deviations(x)

    def scores(self, points: Floats) -> Floats:
        """Invert `values`."""
        return self.whitened(points - self.map_point)

    def standardise(self, points: Floats) -> tuple[Floats, Floats] | None:
        """Return the scores of rows of points, if each component has one."""
        if len(self.curvature_root) < self.layout.size:
            return None
        return self.scores(points), points[:, :0]

    def score_positions(self) -> tuple[Integers, Integers]:  # noqa: D102
        return self.direct[::-1], self.latent

    def log_volume(self, x: Floats) -> Floats:
        """Return the log Jacobian of `values`."""
        return np.full(len(x), -np.log(np.abs(self.curvature_root.diagonal())).sum())

    def log_density(self, x: Floats) -> Floats:
        """Return the log density of rows of scores."""
        return self._logpdf(self.values(x)) + self.log_volume(x)

    @property
    def centre(self) -> Floats:
        """Scores near the mode of `log_density`, which its Jacobian may move from zero."""
        return np.zeros(len(self.curvature_root))

    @cached_property
    def log_mass(self) -> float:
        """Laplace's approximation to the log integral about this mode, less a constant."""
        return float(self.log_density(self.centre[None])[0])

    def _seen_from_here(self, other: Self) -> Mode:
        """Return, in these scores, the normal distribution that is standard in another's."""
        steps = _STEP * np.eye(len(self.centre))
        at, ahead, behind = (
            self.scores(other.values(other.centre + each))
            for each in (0 * steps[:1], steps, -steps)
        )
        return Mode(at[0], (ahead - behind).T / (2 * _STEP), float(self.log_density(at)[0]))

    @cached_property
    def modes(self) -> list[Mode]:
        """The modes of `log_density`, that of most mass first."""
        own = Mode(self.centre, np.eye(len(self.centre)), self.log_mass)
        return sorted(
            [own, *map(self._seen_from_here, self.rivals)], key=lambda mode: -mode.log_mass
        )

    @property
    def names(self) -> Sequence[str] | None:  # type: ignore[override]
        """The component behind each score, if each has one."""
        return self.layout.labels[::-1] if len(self.curvature_root) == self.layout.size else None

    def mode(self) -> Floats:  # noqa: D102
        return self.map_point.copy()

    def spread(self) -> Floats:  # noqa: D102
        return np.linalg.norm(self.deviations(np.eye(len(self.curvature_root))), axis=0)

    def probes(self, size: int, seed: Seed = None) -> Floats:  # noqa: D102
        shape = size, len(self.curvature_root)
        return self.values(np.random.default_rng(seed).standard_normal(shape))

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return [self.obstacle] if self.obstacle else []

    def integrate(self) -> IntegratedPosterior:
        """Return the whole posterior, or raise `InputError` if it cannot be trusted."""
        return integrate(self)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OfRows[R](KnownMode):
    """A density without sufficient statistics. Once saved, it has no rows and only its mode."""

    rows: R | None

    def require_rows(self) -> R:
        """Return the rows, or say that they were not saved."""
        if self.rows is None:
            raise InputError(
                "this saved model holds no rows, which its likelihood and sampling need; fit it "
                "again"
            )
        return self.rows


class LazySolution(Solution[Any]):
    """A solution whose ``density`` is integrated when its posterior or evidence is first read."""

    density: Any

    def __init__(self, density: KnownMode, prior: Any, notes: list[str], *, proper: bool) -> None:
        if not proper:
            notes = [*notes, _FLAT]
        vars(self).update(density=density, prior=prior, notes=notes, _proper=proper)

    def with_obstacle(self, obstacle: str) -> "LazySolution":
        """Return the solution whose density is not to be integrated, for this reason."""
        density = replace(self.density, obstacle=obstacle)
        return LazySolution(density, self.prior, self.notes, proper=True)

    def _integrate(self) -> IntegratedPosterior:
        return self.density.integrate()

    @cached_property
    def posterior(self) -> Density:
        """The whole posterior or, if that cannot be trusted, the density with its obstacle."""
        if self.density.obstacle:
            return self.density
        try:
            return self._integrate()
        except InputError as error:
            cause = str(error).partition(";")[0]  # its remedy is for other callers
            return replace(
                self.density,
                obstacle=f"The posterior and the evidence were not integrated: {cause}.",
            )

    @property
    def error(self) -> float:
        """The error of the marginals in sds, or NaN if there are none."""
        return getattr(self.posterior, "error", np.nan)

    @property
    def drawable(self) -> Density:
        """The posterior on whose draws an estimator's Monte Carlo answers rest."""
        return self.posterior

    @cached_property
    def log_evidence(self) -> float:
        """The log of the density's integral, if that is known and the prior is proper."""
        return getattr(self.posterior, "log_integral", np.nan) if vars(self)["_proper"] else np.nan

    def __getstate__(self) -> dict[str, Any]:
        # The nodes run to many megabytes, and come out the same every time.
        return {name: value for name, value in vars(self).items() if name != "posterior"}
