"""What the draws say about the sampler. The statistics are ArviZ's."""

from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes

from bayestwin.auditing.convergence import FEWEST_EFFECTIVE
from bayestwin.comparison.result import Comparison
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
    hide_y,
    plot,
)
from bayestwin.plots._components import (
    Component,
    Parameters,
    choose,
    panels,
    require_chains,
    require_comparison,
    statistic,
)
from bayestwin.plots._window import Window

_KOLMOGOROV_99 = 1.63
_LEAST_BFMI = 0.3


def chain_style(chain: int, *, legend: bool = True) -> dict[str, Any]:
    """Return a chain's colour and dashes and, for the first few chains, its name."""
    return {
        "color": COLOURS[chain % len(COLOURS)],
        "ls": DASHES[chain % len(DASHES)],
        "lw": 1.0,
        "label": f"chain {chain}" if legend and chain < len(COLOURS) else None,
    }


def _ranks(component: Component) -> np.ndarray:
    """Return each draw's rank among all the chains' draws, as a fraction."""
    draws = component.draws
    return (array_stats.compute_ranks(draws.ravel()).reshape(draws.shape) - 0.5) / draws.size


def draw_ranks(axes: Axes, component: Component, *, legend: bool) -> None:
    """Draw how far each chain's ranks are from uniform. One chain is split in two."""
    ranks = _ranks(component)
    chains = list(ranks) if len(ranks) > 1 else np.array_split(ranks[0], 2)
    levels = np.linspace(0, 1, 101)
    # The band follows the draws' own correlation, but is not let grow to excuse stuck chains.
    effective = np.fmax(component.row["ess"], min(FEWEST_EFFECTIVE, ranks.size)) / len(chains)
    reach = _KOLMOGOROV_99 * np.sqrt((1 - 1 / len(chains)) / min(effective, len(chains[0])))
    band = 2 * reach * np.sqrt(levels * (1 - levels))
    axes.fill_between(levels, -band, band, color=PALE_GREY, lw=0, label="range of mixed chains")
    for chain, values in enumerate(chains):
        excess = np.searchsorted(np.sort(values), levels) / max(len(values), 1) - levels
        axes.plot(levels, excess, **chain_style(chain, legend=legend and len(ranks) > 1))
    axes.set_xticks([0, 0.5, 1], ["0", "½", "1"])
    hide_y(axes)


@plot
def rank(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot the distribution function of each chain's ranks, less the uniform one."""
    components, cut = choose(result, parameters, 12)
    figure, pairs = panels(components)
    for axes, component in pairs:
        draw_ranks(axes, component, legend=True)
    return finish(figure, "Ranks among all the draws run along each panel, as fractions.", cut)


@plot
def trace(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot the draws in order, chain after chain, with a tick for each divergence."""
    components, cut = choose(result, parameters, 6)
    figure, pairs = panels(components, columns=2, height=1.6)
    diverging = statistic(result, "diverging")
    clipped = False
    for axes, component in pairs:
        chains, length = component.draws.shape
        steps = np.arange(chains * length).reshape(chains, length)
        for chain, values in enumerate(component.draws):
            style = chain_style(chain, legend=False) | {"ls": "-", "lw": 0.4}
            axes.plot(steps[chain], values, rasterized=True, **style)
        if diverging is not None and diverging.any():
            at, where = np.flatnonzero(diverging), axes.get_xaxis_transform()
            axes.plot(at, 0 * at + 0.04, "|", color=INK, transform=where, label="divergence")
        window = Window.around(component.draws).including(component.draws.ravel())
        window.apply(axes, "y")
        clipped |= window.low > component.draws.min() or window.high < component.draws.max()
        names = [f"chain {chain}" if chains <= 6 else str(chain) for chain in range(chains)]
        axes.set_xticks(steps.mean(axis=1), names)
        axes.tick_params(axis="x", length=0)
    return finish(figure, cut, "The farthest draws run off the scale." if clipped else "")


@plot
def ess(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot the effective sample size for each quantile, and for the bulk."""
    components, cut = choose(result, parameters, 6)
    require_chains(result)
    figure, pairs = panels(components)
    levels = np.array([0.025, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.975])
    for axes, component in pairs:
        ranks = _ranks(component)
        sizes = [array_stats.ess(ranks, method="quantile", prob=level) for level in levels]
        axes.plot(levels, sizes, "o-", ms=3.5, lw=0.8, color=BLUE, label="ESS of the quantile")
        axes.axhline(component.row["ess"], color=INK, lw=0.9, ls=":", label="bulk ESS")
        axes.axhline(FEWEST_EFFECTIVE, color=RED, lw=1, ls="--", label="least needed")
        axes.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    return finish(figure, "Quantiles run along each panel.", cut)


@plot
def autocorrelation(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot each chain's autocorrelation. It is taken on ranks, so heavy tails do not hide it."""
    components, cut = choose(result, parameters, 6)
    require_chains(result)
    figure, pairs = panels(components)
    for axes, component in pairs:
        ranks = _ranks(component)
        noise = 1.96 / np.sqrt(ranks.shape[1])
        axes.axhspan(-noise, noise, color=PALE_GREY, label="95% range if independent")
        for chain, values in enumerate(ranks):
            correlations = array_stats.autocorr(values) if np.ptp(values) else np.ones(len(values))
            axes.plot(correlations[:31], **chain_style(chain))
        axes.set_ylim(min(-0.25, axes.get_ylim()[0]), 1.03)
    return finish(figure, "Lags run along each panel.", cut)


@plot
def energy(result: Comparison) -> Plot:
    """Plot the energy's distribution against that of its steps, and each chain's BFMI."""
    require_comparison(result)
    energies = statistic(result, "energy")
    if energies is None or not (np.isfinite(energies).all() and np.ptp(energies, axis=1).all()):
        raise NothingToPlotError("these draws have no energies to plot; only NUTS records them")
    require_chains(result)
    figure = blank(3)
    shapes, fractions = figure.subplots(1, 2, width_ratios=[3, 1])
    values, heights, _ = array_stats.kde((energies - energies.mean()).ravel())
    shapes.fill_between(values, heights, fc=PALE_BLUE, ec=BLUE, label="energy, centred")
    values, heights, _ = array_stats.kde(np.diff(energies).ravel())
    shapes.plot(values, heights, "--", color=INK, label="its change in one draw")
    shapes.set(xlabel="energy", ylim=(0, None))
    hide_y(shapes)
    chains = np.arange(len(energies))
    fractions.barh(chains, array_stats.bfmi(energies), 0.5, color=GREY)
    fractions.axvline(_LEAST_BFMI, color=RED, ls="--", label=f"BFMI of {_LEAST_BFMI}")
    fractions.set_yticks(chains, [f"chain {chain}" for chain in chains])
    fractions.set_xlabel("BFMI")
    fractions.invert_yaxis()
    return finish(figure)
