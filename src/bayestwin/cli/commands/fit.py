"""``bayestwin fit``: the exact twin alone."""

from pathlib import Path

from rich.text import Text

import bayestwin
from bayestwin._support.printable import printable
from bayestwin.cli import console
from bayestwin.cli.analysis import Analysis
from bayestwin.cli.learning import learn
from bayestwin.cli.paths import require_writable
from bayestwin.cli.remedies import as_flags
from bayestwin.cli.status import Status
from bayestwin.comparison.tabulation import fit_summaries
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.report.record import strict_json, summary_records, table_records
from bayestwin.report.terminal import fit_display


def fit(analysis: Analysis, *, save: Path | None, level: float, as_json: bool) -> Status:
    """Print the summary of the exact fit, and save the model if asked."""
    tail_probabilities(level)
    require_writable(save, analysis.data)
    learnt = learn(analysis, keep="nothing")
    estimator = learnt.estimator
    summary = estimator.summary(level)
    summary.attrs["notes"] = [*map(as_flags, [*learnt.notes, *summary.attrs["notes"]])]
    others = fit_summaries(estimator, level)
    if save is not None:
        bayestwin.save(estimator, save)
        console.say(f"Saved {save}")
    if as_json:
        record = {
            "estimator": type(estimator).__name__,
            "rows": learnt.n_rows,
            "columns": learnt.roles.columns,
            "target": learnt.roles.target,
            "level": level,
            "table": table_records(summary),
            "summaries": summary_records(others),
            "log_evidence": getattr(estimator, "log_evidence_", None),
            "notes": summary.attrs["notes"],
        }
        console.write(strict_json(record) + "\n")
    else:
        console.show(
            Text(printable(estimator.twin_pair().describe().title), style="bold"),
            Text(f"{learnt.n_rows:,} rows read; {100 * level:g}% intervals\n", style="dim"),
            fit_display(summary, others, level),
        )
    return Status.PASS
