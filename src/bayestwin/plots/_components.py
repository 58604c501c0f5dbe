"""The parameters that a plot shows, each with its draws and whatever is known exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayestwin._support.typing import Floats
from bayestwin.comparison.ranking import cut_note, notable
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.tabulation import points_of
from bayestwin.comparison.unsampled import unsampled
from bayestwin.errors import InputError, unknown
from bayestwin.marginals import Marginals
from bayestwin.model_twin.base import BaseTwin
from bayestwin.plots._canvas import GREY, NothingToPlotError, Plot, grid, label
from bayestwin.posterior import Posterior

type Parameters = str | Sequence[str] | None

_MOST_ASKED_FOR = 60


@dataclass(frozen=True, kw_only=True, eq=False)
class Component:
    """One row of a comparison's table.

    Attributes
    ----------
    draws
        Shape (chain, draw).
    exact
        Its marginal distribution, if that is known.
    spread
        Its sd, or something of that size; zero if it has only one possible value.
    """

    position: int
    name: str
    row: pd.Series
    draws: Floats
    exact: Marginals | None
    spread: float

    @property
    def varies(self) -> bool:
        """Whether the draws have a distribution to show."""
        return bool(self.spread > 0 and np.isfinite(self.draws).all() and np.ptp(self.draws) > 0)

    def scores(self, values: Floats) -> Floats:
        """Map values to normal scores through the exact distribution."""
        assert self.exact is not None
        return self.exact.normal_scores(values[..., None])[..., 0]


def _asked_for(result: Comparison, parameters: str | Sequence[str]) -> list[int]:
    layout = result.estimator.twin_pair().layout
    positions: list[int] = []
    for name in [parameters] if isinstance(parameters, str) else parameters:
        if name in layout.slices:
            positions += range(layout.size)[layout.slices[name]]
        elif name in layout.labels:
            positions.append(layout.labels.index(name))
        else:
            raise unknown("parameter", name, [*layout.slices, *layout.labels])
    if not positions:
        raise InputError("parameters is empty; name some, or leave it out")
    return list(dict.fromkeys(positions))


def require_comparison(result: object) -> None:
    """Refuse anything but the result of `compare`."""
    if not isinstance(result, Comparison):
        raise InputError(f"this plot takes the result of compare, not {type(result).__name__}")


def with_draws(source: Comparison | BaseTwin) -> Comparison:
    """Return a comparison as it is, or a twin as one whose draws are its own."""
    if not isinstance(source, Comparison | BaseTwin):
        raise InputError(
            f"this plot takes the result of compare, or a twin, not {type(source).__name__}"
        )
    return source if isinstance(source, Comparison) else unsampled(source)


def choose(result: Comparison, parameters: Parameters, most: int) -> tuple[list[Component], str]:
    """Return the components asked for, or else the ``most`` notable, and a note if some are cut."""
    require_comparison(result)
    posterior, total = result.estimator.twin_pair().reference, len(result.table)
    if parameters is None:
        positions = notable(result, most).tolist()
    else:
        positions = _asked_for(result, parameters)
        if (total := len(positions)) > _MOST_ASKED_FOR:
            ranked = notable(result, len(result.table), always=True)
            positions = ranked[np.isin(ranked, positions)][:_MOST_ASKED_FOR].tolist()
    points = points_of(result.estimator, result.draws)
    marginals = posterior.marginals if isinstance(posterior, Posterior) else None
    spread = posterior.spread()
    components = [
        Component(
            position=at,
            name=result.table.index[at],
            row=result.table.iloc[at],
            draws=points[..., at],
            exact=None if marginals is None else marginals.take([at]),
            spread=float(spread[at]),
        )
        for at in positions
    ]
    return components, cut_note(len(positions), total)


def say(axes: Axes, words: str) -> None:
    """Fill a panel with the reason why it shows nothing."""
    axes.text(0.5, 0.5, words, color=GREY, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()


def why_blank(component: Component) -> str:
    """Say why the draws have no distribution to show."""
    if not np.isfinite(component.draws).all():
        return "some draws are not finite"
    return f"every draw is {component.draws.flat[0]:.6g}"


def panels(components: Sequence[Component], **options: Any) -> tuple[Plot, list[Any]]:
    """Give each component a titled panel. Return the pairs in which there is something to draw."""
    figure, every = grid(len(components), **options)
    columns = every[0].get_gridspec().ncols  # type: ignore[union-attr]

    def pairs() -> Iterator[tuple[Axes, Component]]:
        for axes, component in zip(every, components, strict=True):
            axes.set_title(label(component.name, 100 // columns))
            if component.varies:
                yield axes, component
            else:
                say(axes, why_blank(component))

    return figure, list(pairs())


def require_chains(result: Comparison, least: int = 20) -> None:
    """Refuse a plot that needs more draws than there are."""
    if result.draws["posterior"].sizes["draw"] < least:
        raise NothingToPlotError(f"this plot needs at least {least} draws in each chain")


def statistic(result: Comparison, name: str) -> np.ndarray | None:
    """Return one of the sampler's records with shape (chain, draw), if it kept it."""
    recorded = result.draws.children.get("sample_stats")
    return None if recorded is None or name not in recorded else recorded.dataset[name].to_numpy()
