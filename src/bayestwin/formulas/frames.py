"""Rows made ready for Bambi, which would take a bad cell for something else or not say where."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayestwin import limits
from bayestwin._support.typing import Floats, Label
from bayestwin.errors import InputError, Option, Row, listing, quote
from bayestwin.formulas.specification import BINOMIAL, LABELLED, ORDINAL, Specification
from bayestwin.tables.labels import matching_order, plain, sorted_levels
from bayestwin.tables.table import FILL_OR_DROP, refuse_cells

_EVENTS = ("yes", "y", "true")
_COUNTS = ("whole numbers from 0", lambda y: (y >= 0) & (y == np.floor(y)))
_SUPPORTS: dict[str, tuple[str, Callable[[Floats], Any]]] = {
    **dict.fromkeys(("poisson", "negativebinomial", *BINOMIAL), _COUNTS),
    **dict.fromkeys(("hurdle_poisson", "hurdle_negativebinomial"), _COUNTS),
    **dict.fromkeys(("zero_inflated_poisson", "zero_inflated_negativebinomial"), _COUNTS),
    **dict.fromkeys(("gamma", "lognormal", "wald", "weibull"), ("above 0", lambda y: y > 0)),
    **dict.fromkeys(
        ("exponential", "hurdle_gamma", "hurdle_lognormal"), ("0 or more", lambda y: y >= 0)
    ),
    "beta": ("between 0 and 1", lambda y: (y > 0) & (y < 1)),
}


def complete_rows(frame: pd.DataFrame, missing: str) -> pd.DataFrame:
    """Return the rows that have every cell. Others are refused unless ``missing`` is "drop"."""
    if missing != "drop":
        for name in frame:
            refuse_cells(frame[name].isna().to_numpy(), f"column {name!r}", "missing", FILL_OR_DROP)
    if not len(kept := frame.dropna()):
        raise InputError("no row has all the cells that the formula reads")
    return kept


def typed(frame: pd.DataFrame, spec: Specification) -> pd.DataFrame:
    """Return the rows with labels as ordered categoricals, and quantities as floats."""
    formula, columns = spec.formula, {}
    for name, cells in frame.items():
        if cells.dtype.kind not in "biuf" or name in spec.label_columns:
            columns[name] = _labels(cells, spec.levels.get(name))
        elif name in formula.factors and (cells % 1 == 0).all():
            columns[name] = cells.astype("int64")
        else:
            columns[name] = cells.astype(float)
    if formula.wrapper is None:
        columns[formula.response] = _outcome(columns[formula.response], spec)

    cells = 0
    for crossing in formula.crossings:
        labelled = (n for n in crossing if n in formula.factors or columns[n].dtype == "category")
        width = prod(columns[name].nunique() for name in labelled)
        cells += width * max(width, len(frame))
    limits.FORMULA_CELLS.check(cells)
    return pd.DataFrame(columns)


def _labels(cells: pd.Series, order: Sequence[Any] | None) -> pd.Series:
    cells = cells.astype(object).map(plain)
    levels: Sequence[Label] = sorted_levels(cells)
    if order is not None:
        if (positions := matching_order(levels, order)) is None:
            raise InputError(
                f"the levels of {quote(cells.name)} must list each of {listing(levels, 20)} once"
            )
        levels = [levels[at] for at in positions]
    return cells.astype(pd.CategoricalDtype(levels, ordered=True))


def _outcome(cells: pd.Series, spec: Specification) -> pd.Series:
    """Return a column of outcomes as its family needs it. Bambi's event is the first level."""
    name, event, labelled = quote(cells.name), spec.formula.event, cells.dtype == "category"
    if cells.nunique() < 2 and (labelled or spec.family == "gaussian"):
        raise InputError(f"the outcome {name} is the same in every row")
    if not labelled and event is None:
        if spec.family == "bernoulli" and not cells.isin((0, 1)).all():
            raise InputError(
                f"the outcome {name} is not always 0 or 1; name the event, as "
                f"{cells.name}['{cells.max():g}'] or I({cells.name} > {cells.min():g})"
            )
        return cells
    levels = (cells := cells if labelled else _labels(cells, None)).cat.categories.tolist()
    if spec.family not in LABELLED:
        family = Option("family", "bernoulli" if len(levels) == 2 else "categorical")
        raise InputError(f"the outcome {name} holds labels ({listing(levels, 4)}); use ", family)
    if spec.family in ORDINAL and isinstance(levels[-1], str) and cells.name not in spec.levels:
        order = Option("levels", {cells.name: levels[:8]})
        raise InputError(f"put the levels of {name} in order, lowest first, as in ", order)
    if spec.family != "bernoulli":
        return cells
    if event is not None:
        if event not in map(str, levels):
            raise InputError(f"the outcome {name} is never {quote(event)}, only {listing(levels)}")
        return cells.cat.rename_categories(str)
    if len(levels) > 2:
        raise InputError(
            f"the outcome {name} has {len(levels):,} levels ({listing(levels, 4)}); name the event "
            f"as {cells.name}['{levels[0]}'], or use ",
            Option("family", "categorical"),
        )
    affirms = str(levels[1]).lower() in (*_EVENTS, "1") and cells.name not in spec.levels
    return cells.cat.reorder_categories(levels[::-1]) if affirms else cells


def require_support(outcomes: Floats, name: str, family: str) -> None:
    """Refuse an outcome that the family cannot give."""
    what, holds = _SUPPORTS.get(family, ("finite", np.isfinite))
    if (bad := ~(np.isfinite(outcomes) & holds(outcomes))).any():
        raise InputError(
            f"in the family {family!r} outcomes are {what}, but {quote(name)} is "
            f"{outcomes[bad.argmax()]:g} ",
            Row(int(bad.argmax())),
            "; correct it, or choose another ",
            Option("family"),
        )
