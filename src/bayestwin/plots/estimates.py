"""The twins side by side: draws against the exact posterior."""

from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.comparison.result import Comparison
from bayestwin.model_twin.base import BaseTwin
from bayestwin.plots._canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE_BLUE,
    PALE_GREY,
    RED,
    NothingToPlotError,
    Plot,
    blank,
    finish,
    grid,
    hide_y,
    label,
    plot,
)
from bayestwin.plots._components import (
    Component,
    Parameters,
    choose,
    panels,
    require_chains,
    say,
    why_blank,
    with_draws,
)
from bayestwin.plots._window import Window
from bayestwin.plots.chains import chain_style, draw_ranks

_MARKS: dict[str, dict[str, Any]] = {
    "MLE": {"marker": "s", "color": GREEN, "ms": 7},
    "MAP": {"marker": "^", "color": RED, "ms": 9},
    "mean": {"marker": "o", "color": BLUE, "ms": 7.5},
}
_NO_MARGINALS = "This model has no exact marginal distributions."


def _mean(component: Component) -> float:
    """Return the exact mean, or the sampled one if no exact marginal is known."""
    return component.row["sampled_mean" if component.exact is None else "exact_mean"]


def _draw_density(axes: Axes, component: Component) -> None:
    marks = np.array([component.row["mle"], component.row["exact_map"], _mean(component)])
    window = Window.around(component.draws, component.exact).including(marks)
    heights, edges = window.histogram(component.draws, 40)
    axes.stairs(heights, edges, fill=True, color=PALE_BLUE, label="draws")
    top = heights.max()
    if component.exact is not None:
        values = window.points(200)
        density = window.density(component.exact, values)
        axes.plot(values, density, color=INK, label="exact density")
        top = np.fmax(top, np.nanmax(density[2:-2], initial=0))
    # The three often coincide, so each has a height of its own.
    for (name, style), value, height in zip(_MARKS.items(), marks, (0.1, 0.26, 0.42), strict=True):
        if np.isnan(value):
            continue
        shown = np.clip(value, window.low, window.high)
        where = axes.get_xaxis_transform()
        if shown == value:
            axes.plot([value] * 2, [0, height], color=style["color"], lw=1, transform=where)
        else:
            words, side = (
                (f" ← {value:.3g}", "left") if value < shown else (f"{value:.3g} → ", "right")
            )
            axes.text(shown, height + 0.07, words, ha=side, size=7.5, transform=where)
        axes.plot(shown, height, ls="", mec="white", label=name, transform=where, zorder=3, **style)
    window.apply(axes)
    axes.set_ylim(0, 1.06 * top or 1)
    hide_y(axes)


@plot
def overview(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot draws against the exact density, with the MLE, MAP and mean, beside a rank plot."""
    components, cut = choose(result, parameters, 12)
    across = 1 if len(components) < 4 else 2
    figure, every = grid(2 * len(components), columns=2 * across, height=1.5)
    every[0].get_gridspec().set_width_ratios([5, 3] * across)  # type: ignore[union-attr]
    for left, right, component in zip(every[::2], every[1::2], components, strict=True):
        left.set_title(label(component.name, 64 // across))
        if component.varies:
            _draw_density(left, component)
            draw_ranks(right, component, legend=False)
            right.set_title("ranks by chain", color=GREY, size=8.5)
        else:
            say(left, why_blank(component))
            right.set_axis_off()
    return finish(figure, cut, _NO_MARGINALS if components[0].exact is None else "")


@plot
def densities(result: Comparison | BaseTwin, *, parameters: Parameters = None) -> Plot:
    """Plot draws against the exact density, with the MLE, MAP and mean marked."""
    components, cut = choose(with_draws(result), parameters, 12)
    figure, pairs = panels(components)
    for axes, component in pairs:
        _draw_density(axes, component)
    return finish(figure, cut, _NO_MARGINALS if components[0].exact is None else "")


@plot
def prior_posterior(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot the prior against the posterior, where the posterior lies.

    A vague prior is too low to see on the posterior's scale, so each curve is scaled to its own
    greatest height in view, and the panel says how much of the prior lies there. Only a proper
    conjugate prior is drawn. An improper prior has no marginals, and the panel says so.
    """
    components, cut = choose(result, parameters, 12)
    prior = result.estimator.twin_pair().prior_distribution()
    figure, pairs = panels(components)
    for axes, component in pairs:
        window = Window.around(component.draws, component.exact)
        if prior is not None:
            before = prior.marginals.take([component.position])
            with np.errstate(all="ignore"):
                window = window.including(before.quantile(np.array([[0.05], [0.5], [0.95]]))[:, 0])
        values = window.points(200)
        if component.exact is None:
            heights, edges = window.histogram(component.draws, 40)
            after = np.interp(values, (edges[1:] + edges[:-1]) / 2, heights)
        else:
            after = window.density(component.exact, values)
        after /= np.nanmax(after[2:-2], initial=0) or 1
        axes.fill_between(values, after, fc=PALE_BLUE, ec=BLUE, label="posterior")
        if prior is not None:
            heights = window.density(before, values)
            heights /= np.nanmax(heights[2:-2], initial=0) or 1
            axes.plot(values, heights, "--", color=RED, label="prior")
            share = np.ptp(before.cdf(np.array([[window.low], [window.high]])))
            amount = f"{share:.0%}" if share >= 0.01 else "under 1%"
            axes.set_xlabel(f"{amount} of the prior is in view", color=GREY, size=8)
        window.apply(axes)
        axes.set_ylim(0, 1.1)
        hide_y(axes)
    note = "Each curve is scaled to its own greatest height in view."
    if prior is None:
        note = "The prior is improper, or has no exact marginals, so only the posterior is drawn."
    return finish(figure, cut, note)


def _compress(axes: Axes, values: Floats, *, beyond: float) -> None:
    """Turn the axis logarithmic away from zero, if far values would crush near ones."""
    if (abs(values) > 4 * beyond).any():
        axes.set_xscale("symlog", linthresh=beyond)
        axes.xaxis.get_major_locator().set_params(numticks=5)  # type: ignore[call-arg]
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
        axes.set_xlabel(f"{axes.get_xlabel()}\n(logarithmic beyond ±{beyond:g})")


@plot
def forest(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot the MAP, the sampled mean and the exact mean, in posterior sds.

    The left panel shows each posterior against zero. The right one magnifies the gaps between the
    estimates: the MAP's is skew, and the sampled mean's is Monte Carlo error.
    """
    components, cut = choose(result, parameters, 30)
    names = [label(component.name, 40) for component in components]
    pitch = 0.34 if any("\n" in name for name in names) else 0.24
    figure = blank(1.5 + pitch * len(components))
    whole, gaps = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
    table = result.table.iloc[[component.position for component in components]]
    unit = np.array([component.spread or np.nan for component in components])
    exact = components[0].exact is not None
    origin = np.array([_mean(component) for component in components])
    rows = np.arange(len(components))

    with np.errstate(invalid="ignore"):
        ends = np.transpose([np.quantile(each.draws, [0.025, 0.5, 0.975]) for each in components])
    low, middle, high = ends / unit
    whole.hlines(rows, low, high, color=GREY, lw=2.5, label="95% of draws")
    whole.plot(middle, rows, "|", color=INK, ms=7)
    whole.axvline(0, color=INK, lw=0.8)
    whole.set_xlabel("posterior sds from zero")
    _compress(whole, ends / unit, beyond=10)

    gaps.axvline(0, color=INK, lw=0.8, label="exact mean" if exact else None)
    sampled = (table["sampled_mean"] - origin) / unit
    error = 2 * table["mcse"] / unit
    gaps.errorbar(
        sampled, rows, xerr=error, fmt="o", ms=4, color=BLUE, label="sampled mean ± 2 MCSE"
    )
    for name, column, style in (
        ("exact MAP", "exact_map", {"marker": "^", "ms": 8, "mfc": "none", "color": RED}),
        ("PyMC MAP", "pymc_map", {"marker": "+", "ms": 6, "color": INK}),
    ):
        gaps.plot((table[column] - origin) / unit, rows, ls="", label=name, **style)
    gaps.set_xlabel(f"posterior sds from the {'exact' if exact else 'sampled'} mean")
    _compress(gaps, np.array([sampled, (table["exact_map"] - origin) / unit]), beyond=0.1)
    whole.set_yticks(rows, names)
    whole.set_ylim(len(rows) - 0.4, -0.6)
    for axes in (whole, gaps):
        axes.grid(axis="y", color=PALE_GREY)
        axes.set_axisbelow(True)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    absent = np.isnan((table["exact_map"] - origin) / unit).any()
    return finish(
        figure, cut, "Marks are absent where a mean or a mode does not exist." if absent else ""
    )


@plot
def quantiles(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot the error of the sampled quantiles against the exact ones, with a 99% pointwise band.

    Both are on the scale of normal scores, so any posterior looks alike, however heavy its tails.
    The band allows for each quantile's own effective sample size.
    """
    components, cut = choose(result, parameters, 6)
    if components[0].exact is None:
        raise NothingToPlotError("this model has no exact quantiles to compare the draws with")
    require_chains(result)
    figure, pairs = panels(components)
    scores, knots = np.linspace(-2.5, 2.5, 51), np.linspace(-2, 2, 5)
    levels = special.ndtr(scores)
    for axes, component in pairs:
        drawn = component.scores(component.draws)
        ess = [array_stats.ess(drawn, method="quantile", prob=each) for each in special.ndtr(knots)]
        size = np.interp(scores, knots, ess)
        # An order statistic of uniform draws has a beta distribution.
        ends = special.betaincinv(
            levels * (size + 1), (1 - levels) * (size + 1), [[0.005], [0.995]]
        )
        band = special.ndtri(ends) - scores
        axes.fill_between(scores, *band, color=PALE_GREY, label="99% band for right draws")
        axes.axhline(0, color=GREY, lw=0.8)
        axes.plot(
            scores, np.quantile(drawn, levels) - scores, color=BLUE, label="sampled less exact"
        )
        axes.set_xticks(
            special.ndtri([0.01, 0.1, 0.5, 0.9, 0.99]), ["1%", "10%", "50%", "90%", "99%"]
        )
    figure.supylabel("error of the quantile, in sds", size=9)
    return finish(figure, "Exact quantiles run along each panel.", cut)


@plot
def running_mean(result: Comparison, *, parameters: Parameters = None) -> Plot:
    """Plot the mean of the draws so far as it closes on the exact mean, within 2 MCSE."""
    components, cut = choose(result, parameters, 6)
    require_chains(result)
    figure, pairs = panels(components)
    for axes, component in pairs:
        length = component.draws.shape[1]
        counts = np.unique(np.linspace(max(length // 100, 1), length, 200).astype(int))
        known = not np.isnan(component.row["exact_mean"])
        goal = component.row["exact_mean" if known else "sampled_mean"]
        means = np.cumsum(component.draws - goal, axis=1)[:, counts - 1] / counts
        error = 2 * component.row["mcse"] * np.sqrt(length / counts)
        axes.fill_between(counts, goal - error, goal + error, color=PALE_GREY, label="± 2 MCSE")
        for chain, path in enumerate(means):
            axes.plot(counts, goal + path, **chain_style(chain) | {"lw": 0.6, "alpha": 0.7})
        axes.plot(counts, goal + means.mean(axis=0), color=INK, label="all chains")
        name, colour = ("exact mean", RED) if known else ("last sampled mean", ORANGE)
        axes.axhline(goal, color=colour, ls="--" if known else ":", lw=1.1, label=name)
        if component.exact is not None and not known:
            axes.set_xlabel("the tail is too heavy for a mean to exist", color=GREY, size=8)
        reach = np.fmax(5 * error[-1], 1.4 * abs(means[:, len(counts) // 4 :]).max())
        if goal - reach < goal + reach:
            axes.set_ylim(goal - reach, goal + reach)
    return finish(figure, "Draws in each chain run along each panel.", cut)
