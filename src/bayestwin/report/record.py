"""A comparison as strict JSON, with every number unrounded."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestwin.comparison.tabulation import LEVEL
from bayestwin.report import wording
from bayestwin.tables.labels import plain

if TYPE_CHECKING:
    from bayestwin.auditing import Audit
    from bayestwin.comparison.result import Comparison

_COVERAGE = ("complete", "checked", "unchecked", "detectable")
_HELD_OUT = ("n_folds", "accuracy", "log_loss", "baseline_log_loss", "calibration_error")


def _jsonable(value: Any) -> Any:
    """Turn NumPy's values into Python's, and numbers that JSON lacks into null."""
    if isinstance(value, Mapping):
        return {key: _jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    absent = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if absent else value


def strict_json(record: Any, *, indent: int | None = 2) -> str:
    """Return JSON in which NaN and infinity are null."""
    return json.dumps(_jsonable(record), indent=indent, ensure_ascii=False, allow_nan=False)


def table_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a record for each parameter of a table."""
    return table.rename_axis("parameter").reset_index().to_dict("records")


def audit_record(audit: "Audit") -> dict[str, Any]:
    """Return the verdict and its reasons, and what was and was not checked."""
    return {
        "verdict": audit.verdict,
        "reasons": audit.reasons,
        "checks": [asdict(check) for check in audit.checks],
        **{name: getattr(audit, name) for name in _COVERAGE},
        "divergences": None if audit.divergences is None else asdict(audit.divergences),
    }


def summary_records(summaries: Mapping[str, pd.DataFrame]) -> dict[str, list[dict[str, Any]]]:
    """Return a record for each row of each table, with its labels."""
    return {
        name: table.reset_index().map(plain).to_dict("records") for name, table in summaries.items()
    }


def comparison_record(result: "Comparison") -> dict[str, Any]:
    """Return the verdict, the table and what a second run would need."""
    suitability = result.predictive_check
    record: dict[str, Any] = {
        **audit_record(result.audit),
        "model": {"estimator": type(result.estimator).__name__, **asdict(result.description)},
        "table": table_records(result.table),
        "intervals": {"level": LEVEL, "table": table_records(result.intervals)},
        "notes": result.notes,
        "predictive_check": {"warnings": suitability.warnings, "notes": suitability.notes},
        "sampling": {**asdict(result.settings), "form": result.form},
        "seed": result.seed,
        "data_hash": result.data_hash,
        "versions": wording.versions(),
    }
    if result.diagnostics is not None and (held_out := result.diagnostics.held_out) is not None:
        record["held_out"] = {name: getattr(held_out, name) for name in _HELD_OUT}
    if (decisions := result.decisions) is not None:
        actions = {str(action): count for action, count in decisions.actions.items()}
        record["decisions"] = {**decisions.table.to_dict("index"), "actions": actions}
    return record | {"summaries": summary_records(result.summaries)}


def to_json(result: "Comparison", title: str | None = None) -> str:
    """Return the `comparison_record` as the text of a file."""
    title = title or result.title or result.description.title
    return strict_json({"title": title, **comparison_record(result)}) + "\n"
