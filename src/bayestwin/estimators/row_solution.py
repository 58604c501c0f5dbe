"""The fit of a model without sufficient statistics, which keeps its rows until it is saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, override

from bayestwin._support.typing import Floats
from bayestwin.closed_form.known_mode import LazySolution, OfRows
from bayestwin.closed_form.solution import Estimate
from bayestwin.integration import IntegratedPosterior
from bayestwin.integration.stored import PosteriorDigest
from bayestwin.posterior import Density
from bayestwin.tables.design import Design


@dataclass(frozen=True, kw_only=True, eq=False)
class RowlessState:
    """What a saved fit holds besides its arguments: everything but the rows.

    Attributes
    ----------
    prior
        Expanded, or None if flat.
    mle, mle_notes, digest, obstacle
        What is worked out from the rows on saving: the MLE, and the posterior or why there is none.
    draws
        The latest of ``sample``.
    """

    design: Design
    intercept: bool
    count: float
    n_dropped: int
    prior: Any
    mode: Floats
    curvature_root: Floats
    notes: tuple[str, ...]
    mle: Floats | None = None
    mle_notes: tuple[str, ...] = ()
    digest: PosteriorDigest | None = None
    obstacle: str = ""
    draws: Floats | None = None


class RowSolution[S: RowlessState](LazySolution):
    """A solution that works out from the density's rows whatever its ``state`` lacks."""

    state: S

    def __init__(self, state: S, density: OfRows[Any], prior: Any, notes: list[str]) -> None:
        if density.rows is None and state.digest is None and not state.obstacle:
            density = replace(density, obstacle="The posterior was saved as its mode alone.")
        flat = state.prior is None or (state.intercept and state.prior.intercept_variance is None)
        super().__init__(density, prior, notes, proper=not flat)
        vars(self)["state"] = state

    @override
    def _integrate(self) -> IntegratedPosterior:
        digest = self.state.digest
        return super()._integrate() if digest is None else digest.posterior(self.density)

    @property
    @override
    def error(self) -> float:
        return super().error if self.state.digest is None else self.state.digest.error

    @cached_property
    def mle(self) -> Estimate:
        """The maximum of the likelihood."""
        if self.state.mle is None:
            return self.density.mle()
        return Estimate(self.state.mle, list(self.state.mle_notes))

    @cached_property
    def digest(self) -> PosteriorDigest | None:
        """What a file keeps of the posterior, if that could be integrated."""
        if self.state.digest is None and isinstance(self.posterior, IntegratedPosterior):
            return PosteriorDigest.of(self.posterior)
        return self.state.digest

    @cached_property
    def drawable(self) -> Density:
        """The posterior as a file keeps it, so that saving changes no Monte Carlo answer."""
        return self.posterior if self.digest is None else self.digest.posterior(self.density)

    def saved(self, draws: Floats | None) -> S:
        """Return the state with everything that needs the rows worked out."""
        return replace(
            self.state,
            mle=self.mle.point,
            mle_notes=tuple(self.mle.notes),
            digest=self.digest,
            obstacle=getattr(self.drawable, "obstacle", ""),
            draws=draws,
        )
