"""Pairs of parameters: draws, divergences and the exact posterior's contours."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import ndimage

from bayestwin._support.typing import Floats
from bayestwin.comparison.result import Comparison
from bayestwin.errors import InputError, NotSavedError
from bayestwin.model_twin.base import BaseTwin
from bayestwin.plots._canvas import (
    INK,
    RED,
    SKY,
    NothingToPlotError,
    Panel,
    Plot,
    blank,
    few_ticks,
    finish,
    label,
    plot,
)
from bayestwin.plots._components import Parameters, choose, statistic, with_draws
from bayestwin.plots._window import Window
from bayestwin.posterior import Posterior

_MASSES = (0.9, 0.5)
_MOST_PARAMETERS = 8
_MOST_POINTS = 2_000
_EXACT_DRAWS = 40_000
_EXACT_VALUES = 5_000_000
_BINS = 72


def _is_plane(posterior: Posterior) -> bool:
    """Say whether there are only two parameters, and their joint density is known."""
    try:
        return posterior.layout.size == 2 and bool(posterior.logpdf(posterior.probes(1, 0)).size)
    except NotSavedError:
        return False


def _exact_draws(posterior: Posterior, positions: list[int], seed: int) -> Floats:
    size = np.clip(_EXACT_VALUES // posterior.layout.size, 1_000, _EXACT_DRAWS)
    # With two parameters the density gives the contours, and draws only set their heights.
    return posterior.sample(4_000 if _is_plane(posterior) else int(size), seed)[:, positions]


def _smoothed(whitened: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """Return the draws' density on a grid, and the heights above which `_MASSES` of them lie."""
    cells = np.floor((whitened - edges[0]) / (edges[1] - edges[0]))
    rows, columns = cells[((cells >= 0) & (cells < _BINS)).all(axis=1)].astype(int).T
    counts = np.bincount(rows * _BINS + columns, minlength=_BINS**2).reshape(_BINS, _BINS) * 1.0
    smooth = ndimage.gaussian_filter(counts, 11 * len(whitened) ** (-1 / 6))
    order = np.argsort(-smooth, axis=None)
    reached = np.searchsorted(np.cumsum(counts.flat[order]), np.multiply(_MASSES, len(whitened)))
    return smooth, smooth.flat[order[reached[reached < order.size]]]


def _draw_contours(
    axes: Axes, posterior: Posterior, positions: list[int], exact: Floats, windows: list[Window]
) -> None:
    """Outline the densest regions that hold `_MASSES` of two components' joint distribution.

    The grid follows the exact draws' own principal axes, since smoothing along the page's axes
    would fatten a strongly correlated posterior.
    """

    def log_density(values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            logs = posterior.logpdf(values[:, np.argsort(positions)])
            return logs + np.log(values[:, [each.log for each in windows]]).sum(axis=1)

    points = np.array([each.fraction(at) for each, at in zip(windows, exact.T, strict=True)])
    near = points[:, (abs(points - 0.5) < 0.6).all(axis=0)]
    if near.shape[1] < 100:
        return  # the draws are so wrong that the exact posterior is a speck, or out of view
    variances, directions = np.linalg.eigh(np.cov(near))
    if not variances[0] > 1e-10 * variances[1]:
        return  # one determines the other, so they have no joint density
    centre, root = near.mean(axis=1, keepdims=True), directions * np.sqrt(variances)
    edges = np.linspace(-4.5, 4.5, _BINS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    fractions = centre + root @ np.reshape(np.meshgrid(middles, middles, indexing="ij"), (2, -1))
    mesh = np.array([each.at(at) for each, at in zip(windows, fractions, strict=True)])
    if _is_plane(posterior):
        levels = np.nanquantile(log_density(exact), np.subtract(1, _MASSES), method="lower")
        heights = np.fmax(log_density(mesh.T), levels[0] - 10).reshape(_BINS, _BINS)
    else:
        heights, levels = _smoothed(np.linalg.solve(root, points - centre).T, edges)
    x, y = mesh.reshape(2, _BINS, _BINS)
    axes.contour(x, y, heights, np.unique(levels), colors=INK, linewidths=1, linestyles="-")


@plot
def pairs(result: Comparison | BaseTwin, *, parameters: Parameters = None) -> Plot:
    """Plot the draws of each pair of parameters, with divergences and exact contours.

    The contours hold 50% and 90% of the posterior. Past two parameters they are smoothed from up
    to 40,000 exact draws, and a model that has none gets no contours.
    """
    result = with_draws(result)
    chosen, cut = choose(result, parameters, 5)
    components = [component for component in chosen if component.varies]
    if len(components) < 2:
        raise NothingToPlotError("a plot of pairs needs two parameters that vary")
    if len(components) > _MOST_PARAMETERS:
        raise InputError(f"pairs can show {_MOST_PARAMETERS} parameters at most; name fewer")
    side = len(components) - 1
    figure = blank(max(1.9 * side, 3.8) + 0.6)
    spec = figure.add_gridspec(side, side)
    draws = np.array([component.draws.ravel() for component in components])
    windows = [Window.around(component.draws, component.exact) for component in components]
    diverging = statistic(result, "diverging")
    diverged = draws[:, :0] if diverging is None else draws[:, diverging.ravel().astype(bool)]
    windows = [each.including(values) for each, values in zip(windows, diverged, strict=True)]
    positions = [component.position for component in components]
    posterior, exact = result.estimator.twin_pair().reference, None
    if isinstance(posterior, Posterior):
        exact = _exact_draws(posterior, positions, result.seed)
    thinned = draws[:, :: -(-draws.shape[1] // _MOST_POINTS)]

    for x, y in combinations(range(len(components)), 2):
        axes = figure.add_subplot(spec[y - 1, x], axes_class=Panel)
        few_ticks(axes, 3 if side > 2 else 5)
        axes.plot(*thinned[[x, y]], ".", ms=3, mew=0, color=SKY, zorder=0, rasterized=True)
        axes.plot(*diverged[[x, y]], "x", ms=5, color=RED, zorder=3)
        if exact is not None:
            pair = [positions[x], positions[y]]
            _draw_contours(axes, posterior, pair, exact[:, [x, y]], [windows[x], windows[y]])
        windows[x].apply(axes, "x")
        windows[y].apply(axes, "y")
        if y == side:
            axes.set_xlabel(label(components[x].name, 96 // side, 3))
        if x == 0:
            axes.set_ylabel(label(components[y].name, max(44 // side, 20), 3))
        for axis, outer in ((axes.xaxis, y == side), (axes.yaxis, x == 0)):
            if not outer:
                axis.set_major_formatter("")

    entries = [(Line2D([], [], ls="", marker=".", color=SKY), "draws")]
    if diverging is not None:
        entries += [
            (Line2D([], [], ls="", marker="x", color=RED), f"{diverged.shape[1]} divergences")
        ]
    if exact is not None:
        entries += [(Line2D([], [], color=INK, lw=1), "exact 50% and 90% contours")]
    return finish(figure, cut, entries=entries)
