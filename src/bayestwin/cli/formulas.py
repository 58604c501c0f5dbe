"""The model ``formula``: its keys and its rows. Bambi is imported only when it is used."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayestwin import limits
from bayestwin.cli import console
from bayestwin.cli.sources import chunks, locating, open_source
from bayestwin.errors import InputError, Option, listing
from bayestwin.formulas.extra import require_bambi
from bayestwin.tables.files import joined

if TYPE_CHECKING:
    from bayestwin.formulas.building import Built
    from bayestwin.formulas.specification import Specification

KEYS = ("formula", "family", "link")
_SAID_OTHERWISE = {
    **dict.fromkeys(("target", "columns", "drop"), "the formula names the columns"),
    "groups": "write them in the formula, as (1|group)",
    "weights": "write the outcome as weighted(y, weights)",
    "per_row": "write p(successes, trials), or add offset(log(exposure))",
    "by": "use multilevel to leave out whole groups",
    "likelihoods": "choose a family",
    "loss": "only a classifier does",
}


def specification(keys: Mapping[str, Any]) -> "Specification":
    """Return what the keys of a description ask to be fitted."""
    for key, remedy in _SAID_OTHERWISE.items():
        if key in keys:
            raise InputError(f"a formula takes no {key!r}; {remedy}")
    if "formula" not in keys:
        example = Option("formula", "y ~ x + (1|group)")
        raise InputError("the formula is missing; give one like ", example)
    require_bambi()
    from bayestwin.formulas.specification import Specification

    return Specification.of(**{k: keys[k] for k in (*KEYS, "prior", "options") if k in keys})


def build_model(
    spec: "Specification", data: str, read: Mapping[str, Any]
) -> tuple["Built", pd.DataFrame]:
    """Read only the formula's columns, and return Bambi's model with the rows that it holds."""
    from bayestwin.formulas.building import build
    from bayestwin.formulas.frames import complete_rows

    columns = spec.formula.columns
    types = dict.fromkeys(spec.label_columns, "label") | read.get("types", {})
    source = open_source(data, {**read, "types": types}, columns=columns, expected=columns)
    held, n_rows = [], 0
    with console.bar("Reading") as advance:
        for chunk in chunks(source):
            n_rows += len(chunk)
            limits.FORMULA_CELLS.check(n_rows * len(columns), data)
            held.append(chunk)
            advance(source.progress)
    with locating(every := joined(held)):
        rows = complete_rows(every, spec.missing)
    with locating(rows, whole=True):
        built = build(spec, rows)
    notes = [*source.notes, *built.notes]
    if len(rows) < n_rows:
        holed = listing(every.columns[every.isna().any()])
        notes.append(f"Rows that lack {holed} were left out ({n_rows - len(rows):,} in all).")
    return replace(built, notes=notes), rows
