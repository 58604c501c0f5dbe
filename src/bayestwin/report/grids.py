"""Tables of estimates as cells of text, which every format then lays out in its own way."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayestwin._support.formatting import fixed, rounded
from bayestwin._support.printable import printable
from bayestwin._support.typing import Floats
from bayestwin.comparison.ranking import cut_note, important, notable, outside_groups
from bayestwin.comparison.tabulation import LEVEL, best_estimates

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

_LEVEL_TABLES = {
    "means": (
        "Marginal means",
        "Other factors are weighted equally, and numbers are at their means.",
    ),
    "differences": ("Differences between levels", ""),
}
_MOST_COLUMNS = 10
_ESTIMATES = {
    "mle": "MLE",
    "exact_map": "exact MAP",
    "pymc_map": "PyMC MAP",
    "exact_mean": "exact mean",
    "sampled_mean": "sampled mean",
    "exact_sd": "exact sd",
    "sampled_sd": "sampled sd",
}
_SPLIT = (
    "The gap is the sampled mean less the MAP. Skew (exact mean less MAP) is the posterior's own, "
    "and no number of draws removes it. The rest is Monte Carlo error, usually within 2 MCSE."
)
_UNSPLIT = (
    "The gap is the sampled mean less the MAP. Without an exact mean it cannot be split into the "
    "posterior's skew and Monte Carlo error."
)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """A table ready to show: a label for each row, and columns of formatted numbers."""

    title: str
    labels: list[str]
    columns: dict[str, list[str]]
    caption: str = ""
    corner: str = "parameter"

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """Each row's label and cells."""
        return list(zip(self.labels, *self.columns.values(), strict=True))


def _cells(values: Iterable[float], uncertainty: Floats, *, sign: bool = False) -> list[str]:
    return [rounded(*pair, sign=sign) for pair in zip(values, uncertainty, strict=True)]


def summary_grid(summary: pd.DataFrame, most: int | None) -> Grid:
    """Format an estimator's ``summary()``, keeping the rows farthest from zero if it is long."""
    # A tail too heavy for an sd still leaves an interval.
    spread = summary["sd"].fillna((summary["upper"] - summary["lower"]) / 4)
    kept, caption = np.arange(len(summary)), ""
    if most is not None and len(summary) > most:
        size = summary["mean"].fillna(summary["map"]).abs() / spread.where(spread > 0).fillna(1)
        variable = summary.index.str.partition("[").get_level_values(0)
        turn = size.fillna(0).groupby(variable).rank(method="first", ascending=False)
        kept = np.sort(np.argsort(turn.to_numpy(), kind="stable")[:most])
        caption = f"{most} of {len(summary):,} parameters: of each kind, those farthest from zero."
    table, uncertainty = summary.iloc[kept], spread.to_numpy()[kept]
    headings = {"mle": "MLE", "map": "MAP"}
    return Grid(
        title="",
        labels=[printable(label) for label in table.index],
        columns={headings.get(name, name): _cells(table[name], uncertainty) for name in table},
        caption=caption,
    )


def _intervals_grid(
    title: str,
    table: pd.DataFrame,
    caption: str = "",
    corner: str = "parameter",
    level: float = LEVEL,
) -> Grid:
    """Format means and intervals, to the digits that each interval's width calls for."""
    spread = ((table["upper"] - table["lower"]) / 4).to_numpy()
    headings = {"lower": f"{100 * level:g}% from", "upper": "to"}
    columns = {
        headings.get(name, name): _cells(table[name], spread)
        for name in ("mean", "ratio", "sd", "lower", "upper")
        if name in table
    }
    labels = [printable(label) for label in table.index]
    return Grid(title=title, labels=labels, columns=columns, caption=caption, corner=corner)


def _columns_grid(ranked: pd.DataFrame) -> Grid:
    shown = ranked.head(_MOST_COLUMNS).filter(["information", "weight"])
    cut = f" The first {len(shown)} of {len(ranked):,}." if len(shown) < len(ranked) else ""
    return Grid(
        title="Which columns matter",
        labels=[printable(label) for label in shown.index],
        columns={name: [fixed(value, 3) for value in shown[name]] for name in shown},
        caption=f"Information is what a column alone tells about the class, in nats.{cut}",
        corner="column",
    )


def _groups_grid(effects: pd.DataFrame, most: int, level: float) -> Grid:
    clear = (effects["mean"].abs() / (effects["upper"] - effects["lower"])).to_numpy()
    shown = effects.iloc[np.sort(np.argsort(-clear, kind="stable")[:most])]
    labels = [f"{grouping} {group}: {term}" for grouping, term, group in shown.index]
    caption = "Each group's departure from the population."
    if len(shown) < len(effects):
        caption += f" The {len(shown)} clearest of {len(effects):,}."
    return _intervals_grid("Groups", shown.set_axis(labels), caption, "effect", level)


def _left_out_grid(table: pd.DataFrame, most: int) -> Grid:
    densities, shown = table["log_density"], table["log_density"].head(most)
    caption = [f"The log density of the rows of each {table.attrs['grouping']}, given all others."]
    if len(shown) < len(densities):
        caption.append(f"The first {len(shown)} of {len(densities):,}.")
    total, error = densities.sum(), densities.std() * len(densities) ** 0.5
    caption.append(f"Their sum, the elpd, is {fixed(total, 1)} (standard error {fixed(error, 1)}).")
    return Grid(
        title="Groups left out whole",
        labels=[printable(label) for label in shown.index],
        columns={"log density": [fixed(value, 1) for value in shown]},
        caption=printable(" ".join(map(str, [*caption, *table.attrs["notes"]]))),
        corner="group",
    )


def _loss_grid(loss: pd.DataFrame) -> Grid:
    columns = {printable(name): [f"{cost:g}" for cost in costs] for name, costs in loss.items()}
    labels, caption = list(map(printable, loss.index)), "The cost of each action, by true class."
    return Grid(title="The loss", labels=labels, columns=columns, caption=caption, corner="action")


def _ratios_grid(ratios: pd.DataFrame, most: int, level: float) -> Grid:
    title, caption = ratios.attrs["title"], ratios.attrs["caption"]
    if len(ratios) > most:
        caption += f" The first {most} of {len(ratios):,}."
    shown = ratios.head(most)
    grid = _intervals_grid(title, shown, caption, "term", level)
    # A ratio is uncertain by a factor, so a wide interval must not round its lower end to 0.
    width = (shown["upper"] - shown["lower"]).to_numpy()
    for heading, name in zip(grid.columns, shown, strict=True):
        grid.columns[heading] = _cells(shown[name], np.fmin(width, 10 * shown[name].to_numpy()))
    return grid


def summary_grids(
    summaries: Mapping[str, pd.DataFrame], most: int, level: float = LEVEL
) -> dict[str, Grid]:
    """Format a model's other tables, with at most so many ratios and effects of groups."""
    grids = {}
    if "ratios" in summaries:
        grids["ratios"] = _ratios_grid(summaries["ratios"], most, level)
    if len(summaries.get("columns", ())):
        grids["columns"] = _columns_grid(summaries["columns"])
    if "fit" in summaries:
        fit = summaries["fit"][summaries["fit"]["sd"] != 0]  # a known noise sd is no finding
        grids["fit"] = _intervals_grid("How closely the model fits", fit, "", "measure", level)
    for name, (title, caption) in _LEVEL_TABLES.items():
        if (table := summaries.get(name)) is not None:
            table = table.set_axis([f"{factor}: {label}" for factor, label in table.index])
            grids[name] = grid = _intervals_grid(title, table, caption, "level", level)
            if "probability_positive" in table:
                grid.columns["P(> 0)"] = [fixed(each, 3) for each in table["probability_positive"]]
    if "groups" in summaries:
        grids["groups"] = _groups_grid(summaries["groups"], most, level)
    if "left_out" in summaries:
        grids["left_out"] = _left_out_grid(summaries["left_out"], most)
    return grids


def finding_grids(result: "Comparison", most: int) -> list[Grid]:
    """Format the estimates in their own units, and whatever else the model tabulates."""
    (kept, cut), others = important(result, most), summary_grids(result.summaries, most)
    grids = [others[name] for name in ("columns", "ratios") if name in others]
    if result.decisions is not None:
        grids.append(_loss_grid(result.decisions.loss))
    source = "" if "exact_lower" in result.intervals else ", estimated from the draws"
    caption = f"Posterior means, sds and {LEVEL:.0%} credible intervals{source}. {cut}".strip()
    estimates = best_estimates(result.table, result.intervals).iloc[kept]
    grids.append(_intervals_grid("Estimates", estimates, caption))
    later = ("fit", *_LEVEL_TABLES, "groups", "left_out")
    return grids + [others[name] for name in later if name in others]


def evidence_grids(result: "Comparison", most: int) -> list[Grid]:
    """Format the twins' estimates, the way from the MAP to the sampled mean, and intervals."""
    kept = notable(result, most)
    if result.verdict == "pass":
        kept = outside_groups(result.estimator.twin_pair().layout, result.summaries, kept)
    table, spread = result.table.iloc[kept], result.estimator.twin_pair().reference.spread()[kept]
    labels, cut = (
        [printable(label) for label in table.index],
        cut_note(len(kept), len(result.table)),
    )
    # Moments of draws from very heavy tails are far less certain than the posterior's bulk.
    noise = np.where(table["mcse"].isna(), np.fmax(spread, table["sampled_sd"]), spread)
    has_mode = result.table["exact_map"].notna().any()
    estimates = Grid(
        title="The twins side by side",
        labels=labels,
        columns={
            heading: _cells(table[name], noise if name.startswith("sampled") else spread)
            for name, heading in _ESTIMATES.items()
            if result.form != "written" or result.table[name].notna().any()
        },
        caption=cut and f"{cut} The result's table has them all.",
    )
    split, columns = result.table["exact_mean"].notna().any(), {}
    if has_mode:
        columns["gap"] = _cells(table["sampled_mean"] - table["exact_map"], noise, sign=True)
    if has_mode and split:
        columns["= skew"] = _cells(table["exact_mean"] - table["exact_map"], spread, sign=True)
    if split:
        error = table["sampled_mean"] - table["exact_mean"]
        columns["+ MC error" if has_mode else "MC error"] = _cells(error, noise, sign=True)
    columns["MCSE"] = _cells(table["mcse"], spread)
    columns["ESS"] = [fixed(value, 0) for value in table["ess"]]
    columns["R-hat"] = [fixed(value, 3) for value in table["r_hat"]]
    title, caption = "From the MAP to the sampled mean", _SPLIT if split else _UNSPLIT
    if not has_mode:
        title, caption = "Monte Carlo error", "It is usually within 2 MCSE."
    gaps = Grid(title=title, labels=labels, columns=columns, caption=caption)
    ends = {
        str(name).replace("_", " "): _cells(each, spread)
        for name, each in result.intervals.iloc[kept].items()
    }
    return [
        estimates,
        gaps,
        Grid(title=f"{LEVEL:.0%} credible intervals", labels=labels, columns=ends),
    ]
