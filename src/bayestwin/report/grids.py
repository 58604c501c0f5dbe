"""Tables of estimates as cells of text, which every format then lays out in its own way."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayestwin._typing import Floats
from bayestwin.comparison.ranking import cut_note, notable
from bayestwin.report.formatting import fixed, printable, rounded

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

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

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """Each row's label and cells."""
        return list(zip(self.labels, *self.columns.values(), strict=True))


def _cells(values: pd.Series, uncertainty: Floats, *, sign: bool = False) -> list[str]:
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


def comparison_grids(result: "Comparison", most: int) -> list[Grid]:
    """Format the twins' estimates, and then the way from the MAP to the sampled mean."""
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
    return [estimates, Grid(title=title, labels=labels, columns=columns, caption=caption)]
