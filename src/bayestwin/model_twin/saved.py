"""What a file keeps of a twin, and the twin that this gives. Nothing here imports PyMC."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from bayestwin._support.typing import Floats, Seed
from bayestwin.description import Description
from bayestwin.errors import NotSavedError, Option
from bayestwin.integration.stored import PosteriorDigest
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Finite
from bayestwin.model_twin.base import BaseTwin
from bayestwin.model_twin.probabilities import DiscreteRows
from bayestwin.posterior import Density
from bayestwin.target import Target

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, kw_only=True, eq=False)
class TwinState:
    """What a file keeps of a twin.

    Attributes
    ----------
    parameters, digest
        The continuous variables, and their posterior.
    discrete
        The other rows of the summary.
    mode, mode_is_joint, mode_notes
        The mode, whether nothing was summed out for it, and sentences on an unusual one.
    coords, last_dims
        The labels along each dimension of the draws, and the dimensions that come last in them.
    description
        The model's formulas, as text to be shown.
    log_evidence, gaussian, notes
        Those of the twin.
    """

    parameters: tuple[Parameter, ...]
    digest: PosteriorDigest
    discrete: DiscreteRows
    mode: Floats
    mode_is_joint: bool
    mode_notes: list[str]
    coords: dict[str, list[Any]]
    last_dims: tuple[str, ...]
    description: Description
    log_evidence: float
    gaussian: list[str]
    notes: list[str]

    def __post_init__(self) -> None:
        digest = self.digest
        arrays = self.mode, digest.mean, digest.sd, digest.knots, digest.probabilities
        if {len(each) for each in (*arrays, digest.draws.T)} != {Layout(self.parameters).size}:
            raise ValueError("the arrays do not match the parameters")


def _needs_model(*what: object) -> NotSavedError:
    return NotSavedError(
        *what, " needs the model, and a saved twin has neither its code nor its rows; "
        "call bayestwin.twin on the model"
    )  # fmt: skip


class _ModeAlone(Density):
    """What is left of a model's density: its layout and its mode."""

    def __init__(self, state: TwinState) -> None:
        self.layout, self._state = Layout(state.parameters), state
        self.mode_is_joint = state.mode_is_joint

    def _logpdf(self, points: Floats) -> Floats:
        raise _needs_model("the joint density")

    def mode(self) -> Floats:
        return self._state.mode.copy()

    @property
    def notes(self) -> list[str]:
        return list(self._state.mode_notes)

    def spread(self) -> Floats:
        return self._state.digest.draws.std(axis=0)

    def probes(self, size: int, seed: Seed = None) -> Floats:
        return np.random.default_rng(seed).choice(self._state.digest.draws, size)


class SavedTwin(BaseTwin):
    """A twin from `bayestwin.load`, which has its answers and not its model.

    Its marginals are as good as they were. Draws and contrasts come from a stored pool of 4,096 to
    8,192 draws, whose error is added in ``posterior.error``. Each draw is moved by about 0.04 sd,
    so that none repeats, but more draws than the pool holds are no more accurate. Indicators and
    discrete variables are in the summary, and not in the draws.

    `bayestwin.audit` needs draws of each continuous variable of the summary. Unlike the twin that
    was saved, this one can be pickled.
    """

    saved_types = (TwinState, PosteriorDigest, DiscreteRows, Finite, Parameter, Description)

    def __init__(self, state: TwinState) -> None:
        self._state = state
        super().__init__(
            state.digest.posterior(_ModeAlone(state)),
            state.discrete,
            error=state.digest.error,
            log_evidence=state.log_evidence,
            gaussian=state.gaussian,
            notes=state.notes,
        )

    def saved_state(self) -> TwinState:
        """Return what `bayestwin.save` writes."""
        return self._state

    def observations(self) -> NoReturn:
        """Refuse, since the file has no rows."""
        raise _needs_model("leave-one-out")

    leave_one_out = observations

    def _draws(
        self, chains: int, draws: int, rng: np.random.Generator, log_likelihood: bool
    ) -> "xr.DataTree":
        import xarray as xr

        if log_likelihood:
            raise _needs_model(Option("log_likelihood"))
        layout, state = self.posterior.layout, self._state
        values = layout.unflatten(self.posterior.sample((chains, draws), rng))
        posterior = xr.Dataset(
            {name: (["chain", "draw", *dims], values[name]) for name, dims in layout.dims.items()},
            {"chain": np.arange(chains), "draw": np.arange(draws), **state.coords},
        )
        posterior = posterior.transpose(..., *state.last_dims, missing_dims="ignore")
        return xr.DataTree.from_dict({"posterior": posterior})

    def _describe(self) -> Description:
        return self._state.description

    def _target(self, *_: Any, **__: Any) -> Target:
        raise _needs_model("simulating or sampling afresh")
