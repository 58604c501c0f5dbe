"""``bayestwin fit``: the exact twin alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.text import Text

import bayestwin
from bayestwin._support.printable import printable
from bayestwin.cli import console
from bayestwin.cli.analysis import Analysis
from bayestwin.cli.formulas import build_model
from bayestwin.cli.learning import learn
from bayestwin.cli.paths import require_writable
from bayestwin.cli.remedies import as_flags
from bayestwin.cli.status import Status
from bayestwin.comparison.ranking import outside_groups
from bayestwin.comparison.tabulation import fit_summaries
from bayestwin.errors import InputError
from bayestwin.formulas.fitted import FormulaFit
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.report.record import strict_json, summary_records, table_records
from bayestwin.report.terminal import fit_display


@dataclass(frozen=True, eq=False)
class _Fit:
    """A fitted model, its summary and other tables, and what its JSON says besides."""

    model: Any
    summary: pd.DataFrame
    others: dict[str, pd.DataFrame]
    notes: list[str]
    facts: dict[str, Any]


def _of_estimator(analysis: Analysis, level: float) -> _Fit:
    learnt = learn(analysis, keep="nothing")
    model, roles = learnt.estimator, learnt.roles
    facts = {
        "rows": learnt.n_rows,
        "columns": roles.columns,
        "target": roles.target,
        "log_evidence": getattr(model, "log_evidence_", None),
    }
    others = fit_summaries(model, level) | learnt.left_out_groups(analysis.by)
    return _Fit(model, model.summary(level), others, learnt.notes, facts)


def _of_formula(analysis: Analysis, level: float) -> _Fit:
    assert analysis.formula is not None
    built, rows = build_model(analysis.formula, analysis.data, analysis.read)
    try:
        twin = bayestwin.twin(built.model, tolerance=analysis.formula.tolerance)
    except InputError as error:
        raise InputError(error, ". `compare formula` samples a model that has no twin") from error
    design, model = built.design, FormulaFit(twin, built.design, built.description)
    facts = {
        "rows": len(rows),
        "columns": design.columns,
        "target": design.response,
        "log_evidence": twin.log_evidence,
        **{name: getattr(design, name) for name in ("formula", "family", "link")},
        "priors": built.description.formulas[1:],
        "method": twin.method,
        "error": twin.error,
    }
    notes = [*built.notes, f"The twin is by {twin.method}, with an error of {twin.error:.1g} sd."]
    summary = model.summary(level)
    return _Fit(model, summary, model.findings(summary), notes, facts)


def fit(analysis: Analysis, *, save: Path | None, level: float, as_json: bool) -> Status:
    """Print the summary of the exact fit, and save the model if asked."""
    tail_probabilities(level)
    require_writable(save, analysis.data)
    found = (_of_estimator if analysis.formula is None else _of_formula)(analysis, level)
    model, summary = found.model, found.summary
    summary.attrs["notes"] = [*map(as_flags, [*found.notes, *summary.attrs["notes"]])]
    if save is not None:
        bayestwin.save(model, save)
        console.say(f"Saved {save}")
    if as_json:
        record = {
            "estimator": type(model).__name__,
            **found.facts,
            "level": level,
            "table": table_records(summary),
            "summaries": summary_records(found.others),
            "notes": summary.attrs["notes"],
        }
        console.write(strict_json(record) + "\n")
    else:
        pair = model.twin_pair()
        shown = outside_groups(pair.layout, found.others, np.arange(len(summary)))
        console.show(
            Text(printable(pair.describe().title), style="bold"),
            Text(f"{found.facts['rows']:,} rows read; {100 * level:g}% intervals\n", style="dim"),
            fit_display(summary.iloc[shown], found.others, level),
        )
    return Status.PASS
