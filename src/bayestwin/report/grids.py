"""Tables of estimates as cells of text, which every format then lays out in its own way."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayestwin._support.formatting import fixed, rounded
from bayestwin._support.printable import printable
from bayestwin._support.typing import Floats, Integers
from bayestwin.comparison.ranking import cut_note, notable
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.posterior import Posterior

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

LEVEL = 0.95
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


def interval_ends(result: "Comparison", kept: Integers) -> dict[str, Floats]:
    """Return the ends of some components' equal-tailed intervals, by each twin that has them."""
    posterior, tails = result.estimator.posterior_, tail_probabilities(LEVEL)
    with np.errstate(invalid="ignore"):  # the audit reports draws that are not finite
        found = {"sampled": np.quantile(result._points[..., kept], tails[:, 0], axis=(0, 1))}
    if isinstance(posterior, Posterior):
        exact = posterior.marginals.take(np.sort(kept)).quantile(tails)
        found = {"exact": exact[:, np.argsort(np.argsort(kept))], **found}
    return {
        f"{twin} {end}": values
        for twin, ends in found.items()
        for end, values in zip(("lower", "upper"), ends, strict=True)
    }


def comparison_grids(result: "Comparison", most: int) -> list[Grid]:
    """Format the twins' estimates, the way from the MAP to the sampled mean, and intervals."""
    kept = notable(result, most)
    table, spread = result.table.iloc[kept], result.estimator.posterior_.spread()[kept]
    labels, cut = (
        [printable(label) for label in table.index],
        cut_note(len(kept), len(result.table)),
    )
    # Moments of draws from very heavy tails are far less certain than the posterior's bulk.
    noise = np.where(table["mcse"].isna(), np.fmax(spread, table["sampled_sd"]), spread)
    estimates = Grid(
        title="Estimates",
        labels=labels,
        columns={
            heading: _cells(table[name], noise if name.startswith("sampled") else spread)
            for name, heading in _ESTIMATES.items()
        },
        caption=cut and f"{cut} The result's table has them all.",
    )
    split = result.table["exact_mean"].notna().any()
    columns = {"gap": _cells(table["sampled_mean"] - table["exact_map"], noise, sign=True)}
    if split:
        columns["= skew"] = _cells(table["exact_mean"] - table["exact_map"], spread, sign=True)
        columns["+ MC error"] = _cells(
            table["sampled_mean"] - table["exact_mean"], noise, sign=True
        )
    columns["MCSE"] = _cells(table["mcse"], spread)
    columns["ESS"] = [fixed(value, 0) for value in table["ess"]]
    columns["R-hat"] = [fixed(value, 3) for value in table["r_hat"]]
    caption = _SPLIT if split else _UNSPLIT
    title = "From the MAP to the sampled mean"
    gaps = Grid(title=title, labels=labels, columns=columns, caption=caption)
    ends = {name: _cells(each, spread) for name, each in interval_ends(result, kept).items()}
    return [
        estimates,
        gaps,
        Grid(title=f"{LEVEL:.0%} credible intervals", labels=labels, columns=ends),
    ]


def loss_grid(result: "Comparison") -> list[Grid]:
    """Format the loss, if there is one."""
    if result.decisions is None:
        return []
    loss = result.decisions.loss
    columns = {printable(name): [f"{cost:g}" for cost in costs] for name, costs in loss.items()}
    labels, caption = list(map(printable, loss.index)), "The cost of each action, by true class."
    return [
        Grid(title="The loss", labels=labels, columns=columns, caption=caption, corner="action")
    ]
