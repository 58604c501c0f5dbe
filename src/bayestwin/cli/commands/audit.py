"""``bayestwin audit``: anyone's draws against a saved model."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.text import Text

import bayestwin
from bayestwin._support.printable import printable
from bayestwin.cli import console
from bayestwin.cli.remedies import as_flags, reworded_audit
from bayestwin.cli.status import Status
from bayestwin.cli.transforms import TRANSFORMS
from bayestwin.errors import InputError, unknown
from bayestwin.report.record import audit_record, strict_json, table_records


def audit(
    file: Path,
    draws: Path,
    *,
    names: Mapping[str, str],
    transforms: Mapping[str, str],
    false_alarm_rate: float,
    as_json: bool,
) -> Status:
    """Print the verdict on a netCDF file of draws, and its reasons."""
    for how in transforms.values():
        if how not in TRANSFORMS:
            raise unknown("transform", how, TRANSFORMS)
    result = bayestwin.audit(
        draws,
        bayestwin.load(file),
        false_alarm_rate=false_alarm_rate,
        names=names,
        transforms={name: partial(_transformed, how) for name, how in transforms.items()},
    )
    result = reworded_audit(result, lambda reason: printable(as_flags(reason)))
    if as_json:
        assert result.table is not None
        record = {
            **audit_record(result),
            "table": table_records(result.table),
            "notes": result.table.attrs.get("notes", []),
        }
        console.write(strict_json(record) + "\n")
    else:
        console.show(Text(repr(result)))
    return Status.of(result.verdict)


def _transformed(how: str, values: Any) -> Any:
    try:
        with np.errstate(all="ignore"):  # the audit itself reports draws that are not finite
            return TRANSFORMS[how](np, values)
    except ValueError as error:
        raise InputError(
            f"the transform {how!r} does not apply to draws of shape {values.shape}: {error}"
        ) from error
