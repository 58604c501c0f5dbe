"""The tables of a comparison, worked out once so that plots and reports need only read them."""

from collections.abc import Sequence
from contextlib import suppress
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.auditing import Audit
from bayestwin.comparison.rows import Rows, already_warned
from bayestwin.decision.information import information
from bayestwin.errors import InputError
from bayestwin.interface.presentable import (
    ComparesLevels,
    Diagnoses,
    MeasuresFit,
    PoolsGroups,
    RanksColumns,
)
from bayestwin.interface.protocols import HasTwins
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.posterior import Posterior
from bayestwin.tables.targets import take_rows

if TYPE_CHECKING:
    from xarray import DataTree

LEVEL = 0.95
_ROWS_FOR_RANKING = 3_000
_MOST_LEVEL_ROWS = 24
_MOST_DRAWN = 5_000  # parameters, past which the draws for R² would cost more than the fit
_AUDITED = ["exact_mean", "sampled_mean", "mcse", "exact_sd", "sampled_sd", "ess", "r_hat"]


def points_of(model: HasTwins, draws: "DataTree") -> Floats:
    """Return the draws with shape (chain, draw, component)."""
    return model.twin_pair().layout.flatten(draws["posterior"].to_dataset())


def side_by_side(
    summary: pd.DataFrame, found: Floats, audited: Audit, notes: Sequence[str]
) -> pd.DataFrame:
    """Set the exact summary beside the MAP that PyMC ``found`` and the audited draws."""
    mode = summary["map"].to_numpy()
    # Where no mode exists, the place at which the optimiser stopped is no estimate of anything.
    modes = {"exact_map": mode, "pymc_map": np.where(np.isnan(mode), np.nan, found)}
    assert audited.table is not None
    sampled = {name: audited.table[name].to_numpy() for name in _AUDITED}
    table = pd.DataFrame({"mle": summary.get("mle", np.nan), **modes, **sampled}, summary.index)
    every = [*summary.attrs.get("notes", []), *audited.table.attrs.get("notes", []), *notes]
    table.attrs["notes"] = list(dict.fromkeys(every))
    return table


def credible_intervals(model: HasTwins, summary: pd.DataFrame, draws: "DataTree") -> pd.DataFrame:
    """Tabulate the ends of the equal-tailed intervals, by each twin that has them."""
    ends = {}
    if isinstance(model.twin_pair().reference, Posterior):
        ends = {f"exact_{end}": summary[end].to_numpy() for end in ("lower", "upper")}
    with np.errstate(invalid="ignore"):  # the audit reports draws that are not finite
        sampled = np.quantile(points_of(model, draws), tail_probabilities(LEVEL)[:, 0], (0, 1))
    ends["sampled_lower"], ends["sampled_upper"] = sampled
    return pd.DataFrame(ends, summary.index)


def best_estimates(table: pd.DataFrame, intervals: pd.DataFrame) -> pd.DataFrame:
    """Return ``mean``, ``sd``, ``lower`` and ``upper``: the exact twin's, or else the draws'."""
    twin, both = "exact" if "exact_lower" in intervals else "sampled", {**table, **intervals}
    return pd.DataFrame({name: both[f"{twin}_{name}"] for name in ("mean", "sd", "lower", "upper")})


@already_warned()
def _ranked_columns(model: Any, rows: Rows) -> dict[str, pd.DataFrame]:
    """Rank a classifier's columns from some of its rows, if it does not do so itself."""
    kept = np.flatnonzero(model.row_weights(rows.X, rows.y, rows.sample_weight))
    some = rows.take(np.random.default_rng(0).permutation(kept)[:_ROWS_FOR_RANKING])
    table = model.fitted_table(some.X, sparse=True)
    if table.sparse or not table.names:
        return {}
    classes = model.class_codes(some.y, table.n_rows)
    frame = pd.DataFrame(take_rows(table, np.arange(table.n_rows)))
    nats = [
        information(frame.iloc[:, at], classes, numeric=kind == "number")
        for at, kind in enumerate(table.kinds)
    ]
    ranked = pd.Series(nats, table.names, name="information").dropna().sort_values(ascending=False)
    return {"columns": ranked.clip(lower=0).rename_axis("column").to_frame()}


def _level_tables(model: ComparesLevels, level: float) -> dict[str, pd.DataFrame]:
    """Return the marginal means and their differences, for as many factors as fit in a table."""
    counts = {name: len(own) for name, own in model.factors().items() if len(own) > 1}
    kinds = {
        "means": (model.marginal_means, counts),
        "differences": (model.pairwise, {name: comb(n, 2) for name, n in counts.items()}),
    }
    tables = {}
    for kind, (tabulate, sizes) in kinds.items():
        parts: dict[str, pd.DataFrame] = {}
        for name, size in sizes.items():
            if size + sum(map(len, parts.values())) <= _MOST_LEVEL_ROWS:
                parts[name] = tabulate(name, level)
        if parts:
            tables[kind] = pd.concat(parts, names=["factor", "level"])
    return tables


def fit_summaries(model: HasTwins, level: float = LEVEL) -> dict[str, pd.DataFrame]:
    """Return a regression's fit and marginal means, or a classifier's ranking of its columns."""
    tables = {}
    if isinstance(model, MeasuresFit) and model.twin_pair().layout.size <= _MOST_DRAWN:
        with suppress(InputError):  # there is no R² from one row, or without draws
            tables["fit"] = model.fit_quality(level)
    if isinstance(model, ComparesLevels):
        with suppress(InputError):  # there are none without a posterior
            tables |= _level_tables(model, level)
    if isinstance(model, RanksColumns):
        tables["columns"] = model.rank_columns()
    return tables


def left_out_groups(model: Any, rows: Rows, by: str) -> dict[str, pd.DataFrame]:
    """Return the table of each group's log density given the others. The rows hold its column."""
    with already_warned():
        found = model.leave_one_out(rows.X, rows.y, rows.sample_weight, by=by, **rows.per_row)
    table = found.rename_axis("group").to_frame()
    table.attrs = {"grouping": by, "notes": found.attrs.get("notes", [])}
    return {"left_out": table}


def other_summaries(model: Any, rows: Rows) -> dict[str, pd.DataFrame]:
    """Return the `fit_summaries`, a ranking that needs the rows, and the effects of groups."""
    tables = fit_summaries(model)
    if isinstance(model, Diagnoses) and "columns" not in tables and not rows.per_row:
        tables |= _ranked_columns(model, rows)
    if isinstance(model, PoolsGroups):
        tables["groups"] = model.group_effects(LEVEL)
    return tables
