"""Why a classifier favours a class, and what it would decide."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.lines import Line2D
from scipy import ndimage

from bayestwin._support.typing import Floats, Label
from bayestwin.comparison.rows import Rows
from bayestwin.errors import InputError
from bayestwin.interface.protocols import Explains
from bayestwin.plots._canvas import (
    BLUE,
    COLOURS,
    DASHES,
    GREY,
    INK,
    ORANGE,
    NothingToPlotError,
    Plot,
    blank,
    finish,
    label,
    plot,
)
from bayestwin.plots._classes import Class, classifier, commonest_classes, telling_columns
from bayestwin.plots._data import Columns, Data, Source
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import take_rows

_MOST_TERMS = 14
_MOST_GRID_CELLS = 2_000_000


def _terms(model: Any, rows: Rows, one: Any) -> tuple[pd.Series, Label, Label]:
    """Split the log odds of the likeliest class against the next into terms that add up.

    A model that has no such split of its own moves one column at a time from a typical row.
    """
    if isinstance(model, Explains):
        table = model.explain(one)
        return table.iloc[0], *table.index[0][1:]
    data, logs = Data.of(model, rows), model.predict_log_proba(one)[0]
    first, second = np.argsort(-logs, kind="stable")[:2]
    changes = [{name: [cell]} for name, cell in _cells(model, one).items()]
    moved = model.predict_log_proba(data.varying({}, *changes))
    typical, *odds = moved[:, first] - moved[:, second]
    terms = pd.Series([typical, *(odds - typical)], index=["(typical row)", *data.frame])
    rest = logs[first] - logs[second] - terms.sum()
    if abs(rest) > 1e-9 * terms.abs().sum():
        terms["(columns together)"] = rest
    return terms, model.classes_[first], model.classes_[second]


def _cells(model: Any, one: Any) -> dict[str, Any]:
    table = model.fitted_table(one, sparse=True)
    if table.matrix is None:
        return {name: each.iloc[0] for name, each in zip(table.names, table.series, strict=True)}
    values = table.matrix.toarray() if table.sparse else table.matrix
    return dict(zip(table.names, values[0], strict=True))


def _closest_call(model: Any, rows: Rows) -> int:
    """Return the position of the row, among the first thousand, whose class is least clear."""
    table = as_table(rows.X, sparse=True)
    first = np.flatnonzero(model.row_weights(table, None, rows.sample_weight))[:1000]
    return int(first[model.predict_log_proba(take_rows(table, first)).max(axis=1).argmin()])


@plot
def explanation(source: Source, X: Any = None, y: Any = None, *, row: int | None = None) -> Plot:
    """Plot what each column adds to one row's log odds of its likeliest class against the next.

    ``row`` is a position, and by default the closest call among the first thousand rows. Naive
    Bayes has an exact term for each column, and needs no ``y``. For other models the terms are
    changes from a typical row.
    """
    model, rows = classifier(source, X, y)
    if rows.X is None:
        raise InputError("an estimator keeps no rows; pass X, which holds the row to explain")
    if len(model.classes_) < 2:
        raise NothingToPlotError("there is only one class, so there are no odds to explain")
    n_rows = as_table(rows.X, sparse=True).n_rows
    row = _closest_call(model, rows) if row is None else row
    if not (isinstance(row, Integral) and 0 <= row < n_rows):
        raise InputError(f"row must be a position from 0 to {n_rows - 1}, not {row!r}")
    one = take_rows(rows.X, np.array([row]))
    terms, favoured, against = _terms(model, rows, one)
    total, cells = terms.sum(), _cells(model, one)
    terms = terms.iloc[np.argsort(-terms.abs().to_numpy(), kind="stable")]

    def described(name: str) -> str:
        if name not in cells:
            return name
        cell = "missing" if pd.isna(cells[name]) else cells[name]
        return f"{name} = {cell:.6g}" if isinstance(cell, float) else f"{name} = {cell}"

    bars = [(described(name), value) for name, value in terms.iloc[:_MOST_TERMS].items()]
    if len(rest := terms.iloc[_MOST_TERMS:]):
        bars.append((f"({len(rest):,} other terms)", rest.sum()))
    names, values = zip(*bars, ("total", total), strict=True)
    finite = np.isfinite(values)
    reach = 1.2 * np.max(np.abs(values), where=finite, initial=0) or 1.0
    figure = blank(1.3 + 0.33 * len(names))
    axes = figure.add_subplot(xlim=(-1.15 * reach, 1.15 * reach))
    colours = [*(BLUE if value > 0 else ORANGE for value in values[:-1]), INK]
    drawn = axes.barh(range(len(names)), np.clip(values, -reach, reach), 0.65, color=colours)
    axes.bar_label(drawn, [f"{value:+.2f}" for value in values], padding=3, size=8)
    axes.set_yticks(range(len(names)), [label(name, 40) for name in names])
    axes.axvline(0, color=GREY, lw=0.8)
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_title(f"← for {label(against, 28, 1)}", loc="left")
    axes.set_title(f"for {label(favoured, 28, 1)} →", loc="right")
    axes.set_xlabel(f"log odds, for the row {rows.place(row)}")
    return figure


def _grid(data: Data, name: str, count: int) -> Floats:
    low, high = data.frame[name].min(), data.frame[name].max()
    if data.likelihoods.get(name) == "poisson":
        return np.unique(np.linspace(low, high, count).round())
    return np.linspace(low - (high - low) / 15, high + (high - low) / 15, count)


def _colours(actions: pd.Index, data: Data, classes: list[Class]) -> list[str]:
    """Return each action's colour: that of the class that it names, or else a spare one."""
    taken = {data.model.classes_[each.position]: each.colour for each in classes}
    spare = [colour for colour in (GREY, *COLOURS) if colour not in taken.values()]
    others = [action for action in actions if action not in taken]
    taken |= {action: spare[turn % len(spare)] for turn, action in enumerate(others)}
    return [taken[action] for action in actions]


def _draw_regions(
    axes: Axes, x: Floats, y: Floats, risks: pd.DataFrame, colours: list[str]
) -> None:
    """Tint each action's region, and write its name where the region is widest."""
    best = risks.to_numpy().argmin(axis=1).reshape(len(y), len(x))
    tints = ListedColormap(1 - 0.22 * (1 - np.array([to_rgb(colour) for colour in colours])))
    axes.pcolormesh(x, y, best, cmap=tints, vmin=-0.5, vmax=len(colours) - 0.5, rasterized=True)
    for action in np.unique(best):
        inside = best == action
        if len(y) > 2 and not inside.all():
            others = risks.drop(columns=risks.columns[action]).min(axis=1)
            margin = (others - risks.iloc[:, action]).to_numpy().reshape(best.shape)
            axes.contour(x, y, margin, [0], colors=GREY, linewidths=0.7)
        padded = np.pad(inside, 1) if len(y) > 2 else np.pad(inside, 1)[[1, 1, 1]]
        depth = ndimage.distance_transform_edt(padded)[1:-1, 1:-1]
        row, column = divmod(int(depth.argmax()), len(x))
        axes.text(
            x[column],
            y[row] if len(y) > 2 else 0.93 * y[-1] + 0.07 * y[0],
            label(risks.columns[action], 20),
            ha="center",
            va="center",
            bbox={"boxstyle": "round", "fc": "white", "ec": colours[action], "alpha": 0.85},
            zorder=5,
        )


@plot
def decision_regions(
    source: Source,
    X: Any = None,
    y: Any = None,
    *,
    loss: Any = "zero-one",
    columns: Columns = None,
    **per_row: Any,
) -> Plot:
    """Plot the action of least risk over two numeric columns, or each action's risk along one.

    ``loss`` is as for ``decide``. By default the columns are the two that say most about the
    class. Naive Bayes leaves the others out; other models hold them at typical values.
    """
    data = Data.of(*classifier(source, X, y, **per_row))
    if columns is None:
        names = [name for name in telling_columns(data) if data.is_numeric(name)][:2]
        if not names:
            raise NothingToPlotError("decision regions need a numeric column")
    elif len(names := data.named(columns)) > 2 or not all(
        data.is_numeric(name) and data.frame[name].nunique() > 1 for name in names
    ):
        raise InputError(f"columns must be one or two numeric columns that vary, not {columns!r}")
    side = int(np.clip(np.sqrt(_MOST_GRID_CELLS / data.frame.shape[1]), 30, 220))
    grids = [_grid(data, name, side) for name in names]
    mesh = dict(zip(names, map(np.ravel, np.meshgrid(*grids)), strict=True))
    left_out = bool(data.likelihoods)
    risks = data.model.risk(data.varying(mesh, others_missing=left_out), loss)
    classes, cut = commonest_classes(data)
    colours = _colours(risks.columns, data, classes)

    figure = blank(5.2 if len(names) == 2 else 3.8)
    axes = figure.add_subplot(xlabel=label(names[0], 80))
    cells = data.frame[names].to_numpy(float, na_value=np.nan)
    if len(names) == 2:
        _draw_regions(axes, grids[0], grids[1], risks, colours)
        axes.set_ylabel(label(names[1], 50))
    else:
        low, high = risks.min(axis=None), risks.max(axis=None)
        span = high - low or 1.0
        ends = np.array([low - span / 5, high + span / 5])
        _draw_regions(axes, grids[0], ends, pd.concat([risks, risks]), colours)
        for turn, colour in enumerate(colours):
            axes.plot(grids[0], risks.iloc[:, turn], color=colour, ls=DASHES[turn % len(DASHES)])
        axes.set(ylabel="risk of each action", ylim=ends)
        cells = np.column_stack([cells, np.zeros(len(cells))])
        for turn, each in enumerate(classes):
            cells[each.members, 1] = low - span / 6 * (turn + 1) / len(classes)
    entries = []
    for each in classes:
        style: dict[str, Any] = {
            "ls": "",
            "marker": each.marker,
            "color": each.colour,
            "mec": "white",
            "mew": 0.4,
        }
        axes.plot(*cells[each.members].T, ms=5 if len(cells) < 600 else 3, **style)
        entries.append((Line2D([], [], **style), each.name))
    key = "Regions are named for their actions, and marks show true classes."
    if data.frame.shape[1] > len(names):
        key += f" Other columns are {'left out' if left_out else 'held at typical values'}."
    return finish(figure, key, cut, data.note, entries=entries)
