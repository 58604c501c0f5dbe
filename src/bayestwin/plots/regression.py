"""A regression against its data. Each plot takes a comparison, or a fitted estimator."""

from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special
from sklearn.base import BaseEstimator, is_regressor

from bayestwin._support.typing import Floats
from bayestwin.comparison.rows import Rows
from bayestwin.interface.presentable import Shrinks
from bayestwin.interface.protocols import GivesIntervals
from bayestwin.plots._canvas import (
    BLUE,
    COLOURS,
    DASHES,
    GREY,
    INK,
    PALE_BLUE,
    PALE_GREY,
    RED,
    NothingToPlotError,
    Plot,
    blank,
    finish,
    grid,
    label,
    plot,
    slant,
)
from bayestwin.plots._data import Columns, Data, Source, model_and_rows

_MOST_COLUMNS = 6
_MOST_LEVELS = 12
_MOST_NAMED_PATHS = 7
_MOST_PATHS = 200
_PENALTY_WORDS = {
    "ridge": ("ridge penalty", "greatest evidence"),
    "lasso": ("lasso penalty, as a multiple of the fitted one", "fitted penalty"),
}


def _regression(source: Source, X: Any, y: Any, **per_row: Any) -> tuple[Any, Rows]:
    model, rows = model_and_rows(source, X, y, **per_row)
    if not (isinstance(model, BaseEstimator) and is_regressor(model)):
        raise NothingToPlotError(f"this plot is for a regression, not {type(model).__name__}")
    return model, rows


def _intervals_take(model: Any, *arguments: str) -> bool:
    """Say whether the model gives predictive intervals, and takes these arguments for them."""
    return isinstance(model, GivesIntervals) and all(
        name in signature(model.predict_interval).parameters for name in arguments
    )


def _point_style(count: int) -> dict[str, Any]:
    size = float(np.clip(50 / np.sqrt(count), 1.8, 4))
    return {"ls": "", "marker": "o", "ms": size, "mew": 0, "color": INK, "alpha": 0.65}


def _by_effect(data: Data) -> list[str]:
    """Order the columns by how far the prediction moves across each."""
    changes = {
        name: data.frame[name].quantile([0.05, 0.95]).to_numpy()
        if data.is_numeric(name)
        else data.levels(name, _MOST_LEVELS)
        for name in data.frame
    }
    predictions = data.model.predict(data.varying(*({name: at} for name, at in changes.items())))
    ends = np.cumsum([len(values) for values in changes.values()])
    effects = [np.ptp(part) for part in np.split(predictions, ends[:-1])]
    return [data.frame.columns[at] for at in np.argsort(np.negative(effects), kind="stable")]


def _draw_fit(axes: Axes, data: Data, name: str, residuals: Floats, level: float) -> None:
    column, model, numeric = data.frame[name], data.model, data.is_numeric(name)
    values: Any
    if numeric:
        values = x = np.linspace(column.min(), column.max(), 40)
    else:
        values, x = data.levels(name, _MOST_LEVELS), np.arange(_MOST_LEVELS)
    rows = data.varying({name: values})
    line = model.predict(rows)
    bands = {}
    if _intervals_take(model) and not data.per_row:  # else each row has a noise of its own
        bands["a new row", PALE_GREY] = model.predict_interval(rows, level).T
    if _intervals_take(model, "noise"):
        bands["the line", PALE_BLUE] = model.predict_interval(rows, level, noise=False).T
    if numeric:
        at = column.to_numpy(float)
        on_line = np.interp(at, x, line)
    else:
        codes = pd.Index(values).get_indexer(column)
        on_line = np.where(codes < 0, np.nan, line[codes])
        at = codes + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
        names = [label(each, 16, 1) for each in values]
        axes.set_xticks(x[: len(line)], names, **slant(names))
        # Each level becomes a short flat piece of line, with a gap after it.
        x = (x[: len(line), None] + [-0.4, 0.4, np.nan]).ravel()
        line = np.repeat(line, 3)
        bands = {key: np.repeat(ends, 3, axis=-1) for key, ends in bands.items()}
    for (what, colour), ends in bands.items():
        axes.fill_between(x, *ends, color=colour, lw=0, label=f"{100 * level:g}% band for {what}")
    axes.plot(at, on_line + residuals, label="rows", rasterized=True, **_point_style(len(at)))
    axes.plot(x, line, color=BLUE, lw=1.8, label="fit")
    total = len(values) if numeric else column.nunique()
    cut = f"\n(the commonest {len(values)} of {total:,} levels)"
    axes.set_xlabel(label(name) + (cut if total > len(values) else ""))


@plot
def fit(
    source: Source,
    X: Any = None,
    y: Any = None,
    *,
    columns: Columns = None,
    level: float = 0.95,
    **per_row: Any,
) -> Plot:
    """Plot the fit along each column, with bands for the line and for a new observation.

    The other columns are held at their medians or commonest levels, and the rows are shifted to
    match. By default the columns are the six of greatest effect.
    """
    data = Data.of(*_regression(source, X, y, **per_row))
    if not data.frame.shape[1]:
        raise NothingToPlotError("this model has no columns to plot the fit along")
    names = _by_effect(data)[:_MOST_COLUMNS] if columns is None else data.named(columns)
    errors = data.target.to_numpy(float) - data.model.predict(data.frame)
    figure, every = grid(len(names), height=3.4 if len(names) == 1 else 2.4)
    for axes, name in zip(every, names, strict=True):
        _draw_fit(axes, data, name, errors, level)
    figure.supylabel(label(data.target.name, 32), size=9)
    total, notes = data.frame.shape[1], []
    if columns is None and total > len(names):
        notes.append(f"The {len(names)} of {total:,} columns with the greatest effect.")
    if total > 1:
        notes.append("Other columns are held at typical values, and rows shifted to match.")
    return finish(figure, " ".join(notes), data.note)


@plot
def residuals(source: Source, X: Any = None, y: Any = None, **per_row: Any) -> Plot:
    """Plot the residuals against the fitted values, and against normal quantiles."""
    data = Data.of(*_regression(source, X, y, **per_row))
    fitted = data.model.predict(data.frame)
    errors, name = data.target.to_numpy(float) - fitted, "residual"
    if data.per_row and _intervals_take(data.model, *data.per_row):
        ends = data.model.predict_interval(data.frame, special.erf(0.5**0.5), **data.per_row)
        errors, name = errors / (np.diff(ends)[:, 0] / 2), "residual, in predictive sds"
    figure, (along, normal) = grid(2, height=3)
    along.axhline(0, color=GREY, lw=0.8)
    along.plot(fitted, errors, rasterized=True, **_point_style(len(errors)))
    if (count := min(len(errors) // 15, 10)) > 1:
        groups = np.array_split(np.argsort(fitted), count)
        at = [fitted[group].mean() for group in groups]
        mean, sd = np.transpose([(errors[group].mean(), errors[group].std()) for group in groups])
        along.plot(at, mean, color=RED, label="local mean")
        along.fill_between(at, mean - 2 * sd, mean + 2 * sd, color=PALE_BLUE, label="± 2 local sds")
    along.set(xlabel=label(f"fitted {data.target.name}", 48), ylabel=name)
    scores = special.ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    normal.plot(scores, errors.mean() + errors.std() * scores, "--", color=BLUE, label="normal")
    normal.plot(scores, np.sort(errors), rasterized=True, **_point_style(len(errors)))
    normal.set(xlabel="normal quantile", ylabel=name)
    return finish(figure, data.note)


@plot
def shrinkage(source: Source) -> Plot:
    """Plot the coefficients as the penalty grows: the lasso's path for a lasso, else ridge's.

    Each is multiplied by its column's sd, so that they can be compared.
    """
    model, _ = _regression(source, None, None)
    if not isinstance(model, Shrinks) or (found := model.shrinkage_path()) is None:
        raise NothingToPlotError("this model has no penalty, or no column that varies, to shrink")
    penalties, path, marked = found.penalties, found.coef * model.term_spreads_, found.marked
    axis, meaning = _PENALTY_WORDS[found.kind]
    names, order = model.coef_names_, np.argsort(-abs(path).sum(axis=0))
    figure = blank(4.2)
    axes = figure.add_subplot(xscale="log", xlabel=axis, ylabel="coefficient × its column's sd")
    axes.axhline(0, color=GREY, lw=0.8)
    entries = []
    for turn, at in enumerate(order[:_MOST_NAMED_PATHS]):
        dashes = DASHES[turn % len(DASHES)]
        lines = axes.plot(penalties, path[:, at], color=COLOURS[turn], ls=dashes, zorder=3)
        entries.append((lines[0], label(names[at], 30, 1)))
    if len(others := order[_MOST_NAMED_PATHS:_MOST_PATHS]):
        lines = axes.plot(penalties, path[:, others], color=GREY, lw=0.6, alpha=0.7)
        entries.append((lines[0], f"{len(others)} more"))
    if penalties[0] <= marked <= penalties[-1]:
        axes.axvline(marked, color=INK, lw=0.8)
        axes.text(marked, 1, f" {meaning}", va="top", transform=axes.get_xaxis_transform())
    cut = f"The largest {_MOST_PATHS} of {len(names):,} coefficients."
    return finish(figure, cut if len(names) > _MOST_PATHS else "", entries=entries)
