"""Which parameters to show when there is no room for all."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Integers
from bayestwin.layout import Layout

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison


def _trouble(result: "Comparison") -> Floats:
    """Return how near each component is to upsetting the verdict, which it does past 1."""
    from bayestwin.auditing.convergence import FEWEST_EFFECTIVE

    table, trouble = result.table, np.zeros(len(result.table))
    if result.audit.table is not None:
        trouble = np.fmax(trouble, result.audit.table["discrepancy"].to_numpy())
    if result.verdict != "pass":
        trouble = np.fmax(trouble, (table["r_hat"].to_numpy() - 1) / 0.01)
        trouble = np.fmax(trouble, FEWEST_EFFECTIVE / table["ess"].to_numpy())
    blamed = table.index.isin([finding.parameter for finding in result.audit.findings])
    return trouble + np.where(blamed, 1 + trouble.max(), 0)


def _by_importance(result: "Comparison") -> Integers:
    """Return the components in order: each variable in turn gives its one farthest from zero."""
    posterior = result.estimator.twin_pair().reference
    spread = posterior.spread()
    centre = result.table["exact_mean"].fillna(result.table["sampled_mean"]).to_numpy()
    signal = np.nan_to_num(abs(centre) / np.where(spread > 0, spread, np.nan))
    turn = np.empty(len(signal))
    for span in posterior.layout.slices.values():
        turn[span] = np.argsort(np.argsort(-signal[span], kind="stable"))
    return np.lexsort((turn, ~(spread > 0)))


def outside_groups(
    layout: Layout, summaries: Mapping[str, pd.DataFrame], positions: Integers
) -> Integers:
    """Leave out the components that a table of groups shows."""
    if "groups" in summaries:
        for name in summaries["groups"].attrs.get("parameters", ["group_effect"]):
            span = layout.slices.get(name, slice(0, 0))
            positions = positions[(positions < span.start) | (positions >= span.stop)]
    return positions


def important(result: "Comparison", most: int) -> tuple[Integers, str]:
    """Return the positions of the ``most`` important components, and a note if some are cut.

    They keep the model's order, except that of a user's own model, which is an accident of its
    graph: there scalars come first. Effects that have a table of groups are left to that.
    """
    layout = result.estimator.twin_pair().layout
    ranked = outside_groups(layout, result.summaries, _by_importance(result))
    chosen = np.sort(ranked[:most])
    if result.form == "written":
        sizes = [span.stop - span.start for span in layout.slices.values()]
        chosen = chosen[np.argsort(np.repeat(sizes, sizes)[chosen], kind="stable")]
    cut = f"The {most} most important of {len(ranked):,} parameters."
    return chosen, cut if len(ranked) > most else ""


def notable(result: "Comparison", most: int, *, always: bool = False) -> Integers:
    """Return the positions of at most ``most`` components.

    The worst come first (those in trouble, or else the one nearest to it) and fill up to half of
    the places. Then come the most important. If all fit they keep the model's order, unless they
    are ``always`` to be ranked.
    """
    if len(result.table) <= most and not always:
        return np.arange(len(result.table))
    trouble = _trouble(result)
    # One fault often echoes in many components, which must not crowd out all the rest.
    count = min(max(int((trouble > 1).sum()), int(trouble.any())), (most + 1) // 2)
    worst = np.argsort(-trouble, kind="stable")[:count]
    ordered = dict.fromkeys([*worst.tolist(), *_by_importance(result).tolist()])
    return np.array(list(ordered)[:most])


def cut_note(shown: int, total: int) -> str:
    """Say that `notable` left some out, if it did."""
    if shown == total:
        return ""
    return f"{shown} of {total:,} parameters: the worst first, then the most important."
