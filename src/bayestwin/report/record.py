"""A comparison as strict JSON, with every number unrounded."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from bayestwin.report import wording

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

_HELD_OUT = ("n_folds", "accuracy", "log_loss", "baseline_log_loss", "calibration_error")


def jsonable(value: Any) -> Any:
    """Turn NumPy's values into Python's, and numbers that JSON lacks into null."""
    if isinstance(value, Mapping):
        return {key: jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(result: "Comparison") -> str:
    """Return the verdict, the table and what a second run would need."""
    suitability = result.predictive_check
    record = {
        "verdict": result.verdict,
        "reasons": result.reasons,
        "checks": [asdict(check) for check in result.audit.checks],
        "model": {"estimator": type(result.estimator).__name__, **asdict(result.description)},
        "table": result.table.rename_axis("parameter").reset_index().to_dict("records"),
        "notes": result.notes,
        "predictive_check": {"warnings": suitability.warnings, "notes": suitability.notes},
        "sampling": {**asdict(result.settings), "form": result.form},
        "seed": result.seed,
        "data_hash": result.data_hash,
        "versions": wording.versions(),
    }
    if result.diagnostics is not None and (held_out := result.diagnostics.held_out) is not None:
        record["held_out"] = {name: getattr(held_out, name) for name in _HELD_OUT}
    return json.dumps(jsonable(record), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
