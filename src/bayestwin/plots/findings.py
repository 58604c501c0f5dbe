"""What was found: estimates in their own units, and the effects of groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayestwin._support.typing import Floats
from bayestwin.comparison.ranking import important
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.tabulation import LEVEL, best_estimates
from bayestwin.formulas.fitted import FormulaFit
from bayestwin.interface.presentable import PoolsGroups
from bayestwin.model_twin.base import BaseTwin
from bayestwin.plots._canvas import (
    BLUE,
    GREY,
    INK,
    NARROW,
    PALE_GREY,
    RED,
    NothingToPlotError,
    Panel,
    Plot,
    blank,
    few_ticks,
    finish,
    grid,
    label,
    plot,
)
from bayestwin.plots._components import Parameters, choose, with_draws
from bayestwin.plots._data import Source, model_and_rows

_MOST_ESTIMATES = 20
_LEAST_SHARE = 0.06  # of a panel's width, below which an interval looks like a point
_MOST_EFFECTS = 4
_MOST_NAMED_GROUPS = 40
_MOST_GROUPS = 300


def _draw_intervals(axes: Axes, table: pd.DataFrame, *, named: bool = True) -> None:
    rows = np.arange(len(table))
    width, size = (2.5, 5) if named else (0.8, 1.5)
    axes.hlines(rows, table["lower"], table["upper"], color=BLUE, lw=width, alpha=0.55)
    axes.plot(table["mean"], rows, "o", ms=size, color=INK, label="mean")
    low, high = axes.get_xlim()
    if low - (high - low) < 0 < high + (high - low):
        axes.axvline(0, color=GREY, lw=0.8, zorder=1)
    axes.set_yticks(*((rows, [label(name, 32) for name in table.index]) if named else ([],)))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="y", color=PALE_GREY)
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _on_like_scales(ends: Floats) -> Iterator[list[int]]:
    """Yield groups of intervals, widest first, such that one axis shows all of a group."""
    members: list[int] = []
    for at in np.argsort(ends[:, 0] - ends[:, 1], kind="stable").tolist():
        if members and 0 < np.ptp(ends[at]) < _LEAST_SHARE * np.ptp(ends[[*members, at]]):
            yield sorted(members)
            members = []
        members.append(at)
    yield sorted(members)


@plot
def intervals(result: Comparison | BaseTwin, *, parameters: Parameters = None) -> Plot:
    """Plot each parameter's posterior mean and 95% credible interval, in its own units.

    The components of a variable share an axis if they are of like size. By default the twenty most
    important are shown.
    """
    result = with_draws(result)
    if parameters is None:
        shown, cut = important(result, _MOST_ESTIMATES)
    else:
        components, cut = choose(result, parameters, _MOST_ESTIMATES)
        shown = np.array([component.position for component in components])
    every = best_estimates(result.table, result.intervals)
    spans, blocks = result.estimator.twin_pair().layout.slices.values(), []
    variables = np.searchsorted([span.stop for span in spans], shown, side="right")
    for _, own in every.iloc[shown].groupby(variables, sort=False):
        if len(table := own[np.isfinite(own[["lower", "upper"]]).all(axis=1)]):
            ends = table[["lower", "upper"]].to_numpy()
            blocks += [table.iloc[members] for members in _on_like_scales(ends)]
    if not blocks:
        raise NothingToPlotError("no parameter has a finite interval")
    pitch = 0.32 if any("\n" in label(name, 32) for name in every.index[shown]) else 0.23
    heights = [pitch * (len(block) + 0.2) for block in blocks]
    figure = blank(sum(heights) + 0.36 * len(blocks) + 0.4, NARROW)
    spec = figure.add_gridspec(len(blocks), height_ratios=heights)
    for at, block in enumerate(blocks):
        axes = figure.add_subplot(spec[at], axes_class=Panel)
        few_ticks(axes, 6)
        _draw_intervals(axes, block)
    return finish(figure, f"Means and {LEVEL:.0%} credible intervals. {cut}".strip(), entries=[])


def _effects(source: Source) -> tuple[list[tuple[Any, pd.DataFrame]], str]:
    """Return a title and the groups, in order, for each of the first few varying effects."""
    model, _ = model_and_rows(source, None, None)
    if not isinstance(model, PoolsGroups):
        raise NothingToPlotError(f"this plot is for a model of groups, not {type(model).__name__}")
    table = source.summaries.get("groups") if isinstance(source, Comparison) else None
    if table is None and isinstance(model, FormulaFit):
        raise NothingToPlotError("this plot is for a formula with groups")
    table = model.group_effects(LEVEL) if table is None else table
    every = list(table.groupby(level=[0, 1], sort=False))
    effects, notes = [], []
    for (grouping, term), own in every[:_MOST_EFFECTS]:
        ordered = own.droplevel([0, 1]).sort_values("mean", ascending=False)
        if len(own) > _MOST_GROUPS:
            ordered = ordered.iloc[np.linspace(0, len(own) - 1, _MOST_GROUPS).astype(int)]
            notes = [f"{_MOST_GROUPS} groups are shown, evenly spaced by rank."]
        effects.append((label(f"{term}, by {grouping}", 40), ordered))
    if len(effects) < len(every):
        notes.append(f"The first {len(effects)} of {len(every)} effects.")
    return effects, " ".join(notes)


@plot
def groups(source: Source) -> Plot:
    """Plot each group's departure from the population, with its 95% credible interval."""
    effects, cut = _effects(source)
    most = max(len(table) for _, table in effects)
    height = 0.7 + 0.17 * most if most <= _MOST_NAMED_GROUPS else 6
    figure, panels = grid(len(effects), columns=2, height=height, width=NARROW)
    for axes, (title, table) in zip(panels, effects, strict=True):
        _draw_intervals(axes, table, named=len(table) <= _MOST_NAMED_GROUPS)
        if len(table) > _MOST_NAMED_GROUPS:
            axes.set_ylabel("groups, in order")
        elif table["unpooled"].notna().any():
            own: dict[str, Any] = {"mfc": "none", "color": RED, "label": "own rows alone"}
            axes.plot(table["unpooled"], np.arange(len(table)), "D", ms=3.5, **own)
        axes.set_title(title)
    key = f"Departures from the population: means and {LEVEL:.0%} credible intervals."
    return finish(figure, key, cut)


@plot
def pooling(source: Source) -> Plot:
    """Plot how far the model pulls each group's own estimate towards the population."""
    effects, cut = _effects(source)
    if not (effects := [each for each in effects if each[1]["unpooled"].notna().any()]):
        raise NothingToPlotError("no group has rows enough for an estimate of its own")
    figure, panels = grid(len(effects), columns=2, height=2.8, width=NARROW)
    for axes, (title, table) in zip(panels, effects, strict=True):
        ends = table[["unpooled", "mean"]].dropna().to_numpy()
        sides = np.tile([0, 1, np.nan], len(ends))
        path = np.column_stack([ends, np.full(len(ends), np.nan)]).ravel()
        axes.axhline(0, color=INK, lw=0.8)
        axes.plot(sides, path, "o-", ms=3, lw=0.8, color=BLUE, alpha=0.55, label="groups")
        axes.set_xticks([0, 1], ["own rows\nalone", "partially\npooled"])
        axes.set_xlim(-0.2, 1.2)
        axes.set_title(title)
    return finish(figure, "A line for each group's departure from the population.", cut, entries=[])
