"""How a file's columns were read. Frames carry it to a fit, which holds new rows to it."""

from collections.abc import Mapping
from typing import Any

from bayestwin.errors import Message, Option, quote

type Reading = Mapping[str, Any]
"""A column's currency or percent ``sign``, its ``type`` where other cells might not show it, and
the reading options that bore on its cells. It is empty for a plain column."""

type Readings = Mapping[str, Reading]
"""The readings that are not empty, by column."""


def scale_conflict(fitted: Readings | None, new: Readings | None) -> Message | None:
    """Say which new column may not be on the scale of the fitted one, as 10% is beside 0.1."""
    if fitted is None or new is None:
        return None
    for name in {**fitted, **new}:
        if conflict := _conflict(fitted.get(name, {}), new.get(name, {})):
            return Message(f"column {quote(name)} ", conflict)
    return None


def _conflict(fitted: Reading, new: Reading) -> Message | None:
    before, now = fitted.get("sign"), new.get("sign")
    percent = fitted.get("percent", "points")
    if before and now and before != now:
        return Message(f"is in {now}, but was fitted in {before}; convert it")
    if before == now == "%" and new.get("percent", "points") != percent:
        return Message("was fitted with ", Option("percent", percent), "; read it so here too")
    if now == "%" and not before and "percent" not in new:
        return Message(
            "has percent signs, but was fitted on numbers without; read it with ",
            Option("percent", "fraction"),
            " if 10% was 0.1 there, as it is in a workbook, or 'points' if it was 10",
        )
    if before == "%" and not now and percent == "points" and new.get("percent") != "points":
        return Message(
            "has no percent signs, but was fitted with 10% read as 10; read it with ",
            Option("percent", "points"),
            " if it is 10 here too. If it is 0.1, as in a workbook, fit again with ",
            Option("percent", "fraction"),
        )
    return None
