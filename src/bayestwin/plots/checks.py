"""The real data against data simulated from the fitted model."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from bayestwin.comparison.discrepancies import Dependence
from bayestwin.comparison.predictive import CAVEAT, check_twin
from bayestwin.comparison.replicas import Replicas
from bayestwin.comparison.result import Comparison
from bayestwin.errors import warn
from bayestwin.model_twin.base import BaseTwin
from bayestwin.plots._canvas import (
    BLUE,
    INK,
    PALE_BLUE,
    RED,
    NothingToPlotError,
    Plot,
    blank,
    few_ticks,
    finish,
    label,
    plot,
)
from bayestwin.plots._components import with_draws

_MOST_VARIABLES = 3
_MOST_VALUES = 30
_MOST_NAMED_LEVELS = 8
_BAND = [0.005, 0.5, 0.995]
_OUTSIDE = "outside the band"
_SIMULATED = "99% of simulated data"


def _draw_counts(axes: Axes, replicas: Replicas) -> None:
    """Draw how many cells fall in each bin, really and in the copies."""
    values, title = replicas.values, "value"
    if replicas.kind != "measurement":
        first, last = values[0].min(), np.quantile(values.max(axis=1), 0.9).clip(values[0].max())
        step = np.ceil((last - first + 1) / _MOST_VALUES)
        edges = np.arange(first - 0.5, last + step, step)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if 0 < len(levels := replicas.levels) <= _MOST_NAMED_LEVELS:
            axes.set_xticks(range(len(levels)), [label(each, 48 // len(levels)) for each in levels])
            edges, title = np.arange(len(levels) + 1) - 0.5, "level"
    else:
        spread = replicas.prediction[1]
        if spread.max() > 10 * spread.min():  # perhaps in different units
            values, title = replicas.residuals, "residual, in predictive sds"
        low, high = np.quantile(values[1:], [0.005, 0.995])
        bins = int(np.clip(2.5 * np.sqrt(values.shape[1]), 8, 40))
        edges = np.histogram_bin_edges([values[0].min(), values[0].max(), low, high], bins)
    counts = np.array([np.histogram(each, edges)[0] for each in values])
    low, middle, high = np.quantile(counts[1:], _BAND, axis=0)
    axes.stairs(high, edges, baseline=low, fill=True, color=PALE_BLUE, label=_SIMULATED)
    axes.stairs(middle, edges, baseline=None, color=BLUE, label="their median")
    seen = (counts[0] > 0) | (middle > 0)
    middles = (edges[1:] + edges[:-1]) / 2
    axes.plot(middles[seen], counts[0, seen], "o", ms=3.5, color=INK, clip_on=False, label="data")
    axes.set(xlabel=title, ylabel="cells", ylim=(0, None))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def _draw_sorted(axes: Axes, replicas: Replicas) -> None:
    """Draw the residuals in order of size, really and in the copies."""
    ordered = np.sort(replicas.residuals, axis=1)
    count = ordered.shape[1]
    scores = special.ndtri((np.arange(count) + 0.5) / count)
    # The middle of a long sample is a solid line, so a few of its points will do.
    shown = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], 400)))
    scores, ordered = scores[shown], ordered[:, shown]
    low, middle, high = np.quantile(ordered[1:], _BAND, axis=0)
    real, outside = ordered[0], (ordered[0] < low) | (ordered[0] > high)
    axes.fill_between(scores, low, high, color=PALE_BLUE, lw=0)
    axes.plot(scores, middle, color=BLUE, lw=1)
    axes.plot(scores[~outside], real[~outside], "o", ms=2.5, color=INK)
    if outside.any():
        axes.plot(scores[outside], real[outside], "x", ms=5, color=RED, label=_OUTSIDE)
    axes.set(xlabel="normal quantile", ylabel="residual, in predictive sds")


def _draw_by_prediction(axes: Axes, replicas: Replicas) -> None:
    """Draw the mean of the cells in groups of like prediction, really and in the copies."""
    centre = replicas.prediction[0]
    groups = np.array_split(np.argsort(centre), int(np.clip(len(centre) // 8, 2, 10)))
    predicted = np.array([centre[group].mean() for group in groups])
    means = np.transpose([replicas.values[:, group].mean(axis=1) for group in groups])
    low, middle, high = np.quantile(means[1:], _BAND, axis=0)
    axes.fill_between(predicted, low, high, color=PALE_BLUE, lw=0)
    axes.plot(predicted, middle, color=BLUE, lw=1)
    axes.plot(predicted, means[0], "o", ms=3.5, color=INK)
    axes.set(xlabel="prediction, in up to ten groups", ylabel="mean value")


def _draw_dependence(axes: Axes, dependence: Dependence) -> None:
    """Draw the correlations of the worst pairs of columns, really and in the copies."""
    real, rows = dependence.correlations[0], np.arange(len(dependence.pairs))
    low, middle, high = np.quantile(dependence.correlations[1:], _BAND, axis=0)
    outside = (real < low) | (real > high)
    axes.barh(rows, high - low, 0.6, left=low, color=PALE_BLUE)
    axes.plot(middle, rows, "|", color=BLUE)
    axes.plot(real[~outside], rows[~outside], "o", ms=3.5, color=INK)
    if outside.any():
        axes.plot(real[outside], rows[outside], "x", ms=5, color=RED, label=_OUTSIDE)
    names = [" with ".join(label(name, 26, 1) for name in pair) for pair in dependence.pairs]
    axes.set_yticks(rows, names)
    axes.set(xlim=(-1, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="correlation of residuals")


@plot
def predictive(result: Comparison | BaseTwin) -> Plot:
    """Plot the data against data simulated from the fitted model, worst variables first.

    Warns
    -----
    BayestwinWarning
        If the model does not reproduce the data, as ``result.predictive_check`` reports.
    """
    check = (
        check_twin(result) if isinstance(result, BaseTwin) else with_draws(result).predictive_check
    )
    if not check.variables:
        raise NothingToPlotError(check.notes[0])
    if check.warnings:
        warn(f"The data depart from the model. {' '.join(check.warnings)}")
    shown, joint = check.variables[:_MOST_VARIABLES], check.dependence
    heights = [2.9 if len(shown) == 1 else 2.1] * len(shown)
    if joint is not None:
        heights.append(0.7 + 0.19 * len(joint.pairs))
    figure = blank(sum(heights) + 0.7)
    strips = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for strip, replicas in zip(strips, shown, strict=False):
        measured = replicas.kind == "measurement"
        paired = measured or replicas.predictions_differ
        panels = strip.subplots(1, 2 if paired else 1, squeeze=False)[0]
        panels[0].set_title(label(replicas.name, 48))
        for axes in panels:
            few_ticks(axes)
        _draw_counts(panels[0], replicas)
        for axes in panels[1:]:
            (_draw_sorted if measured else _draw_by_prediction)(axes, replicas)
    if joint is not None:
        _draw_dependence(strips[-1].subplots(), joint)
    if check.warnings:
        strips[0].axes[-1].set_title("the data depart from the model", color=RED, loc="right")
    cut = f"The worst {len(shown)} of {len(check.variables)} columns."
    return finish(
        figure,
        cut if len(shown) < len(check.variables) else "",
        "" if isinstance(result, BaseTwin) else CAVEAT,
    )
