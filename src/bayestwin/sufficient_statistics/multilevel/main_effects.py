"""Which of the columns that are named only inside ``a:b`` also get coefficients.

No table shows whether the B of ``worker:machine`` is one machine for all workers, or each worker's
second. So a column that could be a treatment is taken for one.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, Message, Option, listing, quote
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import (
    MOST_LEVELS,
    Grouping,
    inner_columns,
    predictors,
)
from bayestwin.tables.design import Unseen
from bayestwin.tables.labels import IDENTIFIER_LEVELS
from bayestwin.tables.table import Schema, Table


def _stated(main_effects: Any, schema: Schema, groupings: Sequence[Grouping]) -> list[str] | None:
    """Return the columns that the argument names, or None if it is ``"auto"``."""
    inner = inner_columns(groupings)
    if isinstance(main_effects, str) and main_effects == "auto":
        return None
    if isinstance(main_effects, bool | np.bool_):
        return inner if main_effects else []
    keys = main_effects if isinstance(main_effects, list | tuple) else [main_effects]
    names = [schema.names[at] for found in schema.locate(keys) for at in found]
    if strange := [name for name in names if name not in inner]:
        raise InputError(
            Option("main_effects"),
            f" takes columns that are named only inside 'a:b', unlike {listing(strange)}",
        )
    return names


def candidates(
    main_effects: Any, table: Table, groupings: Sequence[Grouping], weights: Floats | None
) -> list[str]:
    """Return the columns for whose main effects a batch must keep statistics."""
    if (stated := _stated(main_effects, table.schema, groupings)) is not None:
        return stated
    counted = np.ones(table.n_rows, dtype=bool) if weights is None else weights > 0
    return [
        name
        for name in inner_columns(groupings)
        if len(np.unique(table.labels(table.names.index(name)).codes[counted])) <= MOST_LEVELS
    ]


def with_chosen_main_effects(
    main_effects: Any, statistics: MultilevelStatistics
) -> tuple[MultilevelStatistics, list[str]]:
    """Return the statistics with only the main effects that the model has, and notes on those."""
    held = statistics.with_main_effects(statistics.main_effects, all_levels=False)
    if (stated := _stated(main_effects, held.schema, held.groupings)) is not None:
        if not set(stated) <= set(held.main_effects):
            raise InputError(
                Option("main_effects"), " has changed since the first batch; fit afresh"
            )
        return held.with_main_effects(stated), []

    design, inner = held.pooled.design, inner_columns(held.groupings)
    counts = {
        name: len(design.levels[design.schema.names.index(name)] or ())
        for name in held.main_effects
    }
    chosen: list[str] = []
    notes: list[str] = []
    best = held.with_main_effects(chosen)
    for name in sorted(inner, key=lambda name: (counts.get(name, np.inf), name)):
        groups = min(
            len(levels)
            for each, levels in zip(held.groupings, held.levels, strict=True)
            if name in each.columns
        )
        count = counts.get(name, np.inf)
        if count in (1, groups):  # it is constant, or its labels name the groups
            continue
        if count > MOST_LEVELS or count > max(groups / 2, IDENTIFIER_LEVELS):
            notes.append(_left_out(name, "it has so many labels"))
            continue
        trial = held.with_main_effects([*chosen, name])
        if trial.pooled_fit.redundant > best.pooled_fit.redundant:
            notes.append(_left_out(name, "those would be collinear with other columns"))
        else:
            chosen, best = [*chosen, name], trial
    if chosen:
        notes.append(
            Message(
                f"The labels of {listing(chosen)} recur between groups, so they get coefficients, "
                "as a treatment's must. If they only number the members of each group, set ",
                Option("main_effects", False),
                ".",
            )
        )
    return best, notes


def term_blocks(statistics: MultilevelStatistics, table: Table, unseen: Unseen) -> Iterator[Floats]:
    """Yield the terms of new rows that have coefficients, some rows at a time.

    A new label of a main effect makes a new group, so it is never refused, but gets the average.
    """
    design, names = statistics.pooled.design, statistics.main_effects
    others = predictors(table, statistics.groupings, names)
    columns = map(others.names.index, names)
    if any((others.labels(at).recode(design.levels[at] or ()) < 0).any() for at in columns):
        if unseen != "average":  # for the refusals of the other columns
            plain = statistics.with_main_effects(()).pooled.design
            plain.matrix(predictors(table, statistics.groupings, ()), intercept=True, unseen=unseen)
        unseen = "average"
    return (block[:, 1:] for block in design.blocks(others, intercept=True, unseen=unseen))


def _left_out(name: str, reason: str) -> str:
    return Message(
        f"{quote(name)} gets no coefficients, since {reason}. If it is a treatment, name it in ",
        Option("main_effects"),
        ".",
    )
