"""What a classifier has learned, and how well it predicts rows that it has not seen."""

from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayestwin.comparison.classifiers import diagnostics_on
from bayestwin.comparison.result import Comparison
from bayestwin.decision.held_out import HeldOut
from bayestwin.interface.presentable import DescribesColumns
from bayestwin.plots._canvas import (
    BLUE,
    GREY,
    INK,
    NARROW,
    PALE_BLUE,
    WIDTH,
    NothingToPlotError,
    Plot,
    blank,
    finish,
    grid,
    hide_y,
    label,
    plot,
    slant,
)
from bayestwin.plots._classes import Class, classifier, commonest_classes, telling_columns
from bayestwin.plots._data import Columns, Data, Source
from bayestwin.tables.table import as_table

_MOST_COLUMNS = 9
_MOST_LEVELS = 7
_MOST_CONFUSED = 15
_SIMULATED_CELLS = 2_000_000


def _conditionals(data: Data, names: list[str]) -> dict[str, pd.DataFrame]:
    """Return, for each column that the model describes, its densities by value and class."""
    model = data.model
    if isinstance(model, DescribesColumns):
        return {name: model.class_conditional(name) for name in names}
    size = min(_SIMULATED_CELLS // data.frame.shape[1], 200_000)
    if (simulated := model.simulate(size, np.random.default_rng(0))) is None:
        return {}
    table, codes = as_table(simulated[0]), simulated[1]

    def density(values: np.ndarray, at: np.ndarray) -> np.ndarray:
        inside = values[(at[0] <= values) & (values <= at[-1])]
        if len(inside) < 50 or not np.ptp(inside):
            return np.zeros(len(at))
        x, heights, _ = array_stats.kde(inside, bw="silverman")
        return np.interp(at, x, heights, left=0, right=0) * len(inside) / len(values)

    found = {}
    for name in filter(data.is_numeric, names):
        low, high = data.frame[name].min(), data.frame[name].max()
        at = np.linspace(low - (high - low) / 5, high + (high - low) / 5, 200)
        values = table.numbers(data.frame.columns.get_loc(name))
        curves = [density(values[codes == code], at) for code in range(len(model.classes_))]
        found[name] = pd.DataFrame(np.transpose(curves), index=at)
    return found


def _draw_measurements(
    axes: Axes, data: Data, name: str, curves: pd.DataFrame | None, classes: list[Class]
) -> None:
    values = data.frame[name].to_numpy(float, na_value=np.nan)
    sizes = [max(np.isfinite(values[each.members]).sum(), 1) for each in classes]
    if "zero-inflated" in data.likelihoods.get(name, "") and np.nan_to_num(values).any():
        # Zero has a probability, which cannot share an axis with densities.
        zeros = np.divide([(values[each.members] == 0).sum() for each in classes], sizes)
        shares = ", ".join(f"{share:.0%}" for share in zeros)
        axes.set_xlabel(label(f"zeros, by class: {shares}"), color=GREY, size=8)
        values = np.where(values == 0, np.nan, values)
    low, high = np.nanmin(values), np.nanmax(values)
    bins = int(np.clip(1.5 * np.sqrt(len(values)), 6, 30))
    edges = np.histogram_bin_edges([low, high], bins)
    if (values[~np.isnan(values)] % 1 == 0).all():
        step = np.ceil((high - low + 1) / bins)
        edges = np.arange(low - 0.5, high + step, step)
    for each, size in zip(classes, sizes, strict=True):
        if len(own := values[each.members & ~np.isnan(values)]):
            heights = np.histogram(own, edges)[0] / (size * np.diff(edges))
            axes.stairs(heights, edges, fill=True, color=each.colour, alpha=0.22)
            if curves is None:
                axes.stairs(heights, edges, color=each.colour, ls=each.dashes, lw=1.2)
        if curves is not None:
            axes.plot(curves.iloc[:, each.position], color=each.colour, ls=each.dashes)
    margin = (edges[-1] - edges[0]) / 5
    axes.set(xlim=(edges[0] - margin, edges[-1] + margin), ylim=(0, None))
    hide_y(axes)


def _draw_levels(
    axes: Axes, data: Data, name: str, shares: pd.DataFrame | None, classes: list[Class]
) -> None:
    column, levels = data.frame[name], data.levels(name, _MOST_LEVELS)
    if shares is not None and shares.index.dtype == bool:
        column, levels = column.astype(float).clip(upper=1), [False, True]
    rows, height = np.arange(len(levels)), 0.8 / len(classes)
    for turn, each in enumerate(classes):
        at = rows - 0.4 + (turn + 0.5) * height
        own = column[each.members].dropna()
        seen = [(own == level).sum() / max(len(own), 1) for level in levels]
        axes.barh(at, seen, height, color=each.colour, alpha=0.3)
        if shares is not None:
            modelled = dict(shares.iloc[:, each.position].items())
            seen = [modelled.get(level, np.nan) for level in levels]
        axes.plot(seen, at, ls="", marker=each.marker, ms=4.5, color=each.colour, clip_on=False)
    axes.set_yticks(rows, [label(level, 14) for level in levels])
    axes.set(xlim=(0, 1), ylim=(len(levels) - 0.5, -0.5))
    axes.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
    if (total := column.nunique()) > len(levels):
        axes.set_xlabel(f"the commonest of {total:,} levels", color=GREY, size=8)


@plot
def class_densities(
    source: Source, X: Any = None, y: Any = None, *, columns: Columns = None, **per_row: Any
) -> Plot:
    """Plot each column's distribution in each class: the model's over the data's.

    By default the columns are the nine that say most about the class. A model with no
    distribution for its columns, such as logistic regression, shows the data alone.
    """
    data = Data.of(*classifier(source, X, y, **per_row))
    every = telling_columns(data) if columns is None else data.named(columns)
    if not (names := every[:_MOST_COLUMNS] if columns is None else every):
        raise NothingToPlotError("no column has a distribution of its own in each class")
    (classes, cut), conditionals = commonest_classes(data), _conditionals(data, names)
    figure, panels = grid(len(names), height=2.1)
    for axes, name in zip(panels, names, strict=True):
        axes.set_title(label(name, 28))
        draw = _draw_measurements if data.is_numeric(name) else _draw_levels
        draw(axes, data, name, conditionals.get(name), classes)
    entries = [
        (Line2D([], [], color=each.colour, ls=each.dashes, marker=each.marker, ms=4.5), each.name)
        for each in classes
    ]
    key = "Shading is the data. Lines and marks are the model."
    if not conditionals:
        key = "These are the data: the model has no distribution for its columns."
    if len(names) < len(every):
        key += f" The most telling {len(names)} of {len(every):,} columns."
    return finish(figure, key, cut, data.note, entries=entries)


def _held_out(source: Source, X: Any, y: Any, **per_row: Any) -> HeldOut:
    model, rows = classifier(source, X, y, **per_row)
    finished = source.diagnostics if isinstance(source, Comparison) and X is None else None
    diagnostics = finished or diagnostics_on(model, rows, seed=0)
    if diagnostics.held_out is None:
        raise NothingToPlotError(" ".join(diagnostics.notes))
    return diagnostics.held_out


@plot
def calibration(source: Source, X: Any = None, y: Any = None, **per_row: Any) -> Plot:
    """Plot how often the predicted class is right against its probability, by cross-validation."""
    scores = _held_out(source, X, y, **per_row)
    table, least = scores.calibration, np.floor(10 / len(scores.classes)) / 10
    figure = blank(3.6)
    curve, counts = figure.subplots(1, 2, width_ratios=[3, 2], sharex=True)
    curve.plot([least, 1], [least, 1], "--", color=GREY, label="perfect calibration")
    ends = table["lower"], table["upper"]
    curve.vlines(table["predicted"], *ends, color=PALE_BLUE, lw=4, label="95% interval")
    curve.plot(table["predicted"], table["observed"], "o", color=BLUE, label="held-out rows")
    curve.set(xlabel="probability of the predicted class", ylabel="share that is right")
    curve.set_ylim(-0.02, 1.03)
    middles = np.minimum(np.floor(table["predicted"] * 10), 9) / 10 + 0.05
    bars = counts.bar(middles, table["rows"], 0.09, color=PALE_BLUE)
    counts.bar_label(bars, [f"{rows:,.0f}" for rows in table["rows"]], size=8)
    counts.set_xlabel("rows at each probability")
    hide_y(counts)
    return finish(
        figure,
        f"{scores.n_folds}-fold cross-validation. Log loss {scores.log_loss:.3g}, against "
        f"{scores.baseline_log_loss:.3g} from the class frequencies alone.",
    )


@plot
def confusion(source: Source, X: Any = None, y: Any = None, **per_row: Any) -> Plot:
    """Plot the counts of predicted against true classes, by cross-validation.

    As in a loss, a row is what was predicted and a column the truth. Of many classes, those with
    the most mistakes are shown.
    """
    scores = _held_out(source, X, y, **per_row)
    counts = scores.confusion.to_numpy()
    shares = counts / np.where(counts.any(axis=0), counts.sum(axis=0), 1)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CONFUSED])
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    names = [label(scores.classes[at], 22) for at in shown]
    slanted = slant(names)
    width = NARROW if len(shown) <= 4 else WIDTH
    figure = blank(2 + 0.36 * len(shown) + (0.8 if slanted else 0), width)
    axes = figure.add_subplot(xlabel="true class", ylabel="predicted class")
    edges = np.arange(len(shown) + 1) - 0.5
    mesh = axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, ec="white")
    scale = axes.inset_axes((1.04, 0, 0.03, 1))
    figure.colorbar(mesh, scale, label="share of the true class").outline.set_visible(False)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else INK if count else GREY
        number = f"{count:,.0f}" if count % 1 == 0 else f"{count:.3g}"
        axes.text(column, row, number, ha="center", va="center", color=colour)
    axes.set_xticks(range(len(shown)), names, **slanted)
    axes.set_yticks(range(len(shown)), names)
    axes.invert_yaxis()
    axes.set_box_aspect(0.7)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    note = f"{scores.n_folds}-fold cross-validation. Accuracy {scores.accuracy:.1%}."
    cut = f" The {len(shown)} of {len(scores.classes):,} classes with the most mistakes."
    return finish(figure, note + cut if len(shown) < len(scores.classes) else note)
