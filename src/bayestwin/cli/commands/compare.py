"""``bayestwin compare``: both twins and the verdict. `run` does the same for each description."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import bayestwin
from bayestwin.cli import console
from bayestwin.cli.analysis import Analysis
from bayestwin.cli.learning import learn
from bayestwin.cli.losses import assess, assess_held_out, read_loss
from bayestwin.cli.places import make_folder, require_apart, require_writable
from bayestwin.cli.status import Status
from bayestwin.errors import unknown
from bayestwin.report import write_folder
from bayestwin.report.pictures import Figures

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison


@dataclass(frozen=True, eq=False)
class Outcome:
    """A comparison and, if there is a loss, what the decisions cost."""

    result: "Comparison"
    decisions: dict[str, Any] | None

    def record(self) -> dict[str, Any]:
        """Return what ``--json`` prints."""
        record: dict[str, Any] = json.loads(self.result.to_json())
        return record if self.decisions is None else record | {"decisions": self.decisions}


def check_figures(figures: str) -> None:
    """Refuse an unknown set of figures now, and not after sampling."""
    if figures not in (choices := get_args(Figures.__value__)):
        raise unknown("set of figures", figures, choices)


def carry_out(analysis: Analysis, folder: Path | None) -> Outcome:
    """Fit and compare. Whatever can be refused, the ``folder`` included, is so before sampling."""
    if folder is not None:
        require_apart([folder / "table.csv"], analysis.data, analysis.loss)
    sampling = analysis.sampling
    learnt = learn(analysis, keep="all" if sampling.form == "textbook" else "subsample")
    estimator, notes = learnt.estimator, list(learnt.notes)
    assert learnt.kept is not None
    rows, subsample = learnt.roles.split(learnt.kept), len(learnt.kept) < learnt.n_rows
    data_hash = decisions = None
    if subsample:
        with Path(analysis.data).open("rb") as stream:
            data_hash = hashlib.file_digest(stream, "sha256").hexdigest()
        notes.append(
            f"The exact posterior and the draws come from the statistics of all {learnt.n_rows:,} "
            f"rows. Whatever needs raw rows uses a random subsample of {len(learnt.kept):,}. The "
            "data hash is that of the file."
        )
    if analysis.loss is not None:
        costs = read_loss(analysis.loss, estimator)
        decisions, sentences = assess(estimator, costs, *rows, sampling.seed)
        notes += sentences
    if folder is not None:
        make_folder(folder)

    with console.stages() as announce:
        announce("Loading PyMC")
        from bayestwin.comparison.result import Rows
        from bayestwin.comparison.twins import compare_fitted

        result = compare_fitted(
            estimator,
            Rows(*rows, subsample=subsample),
            sampling.settings,
            form=sampling.form,
            false_alarm_rate=sampling.false_alarm_rate,
            seed=sampling.seed,
            progress=announce,
            data_hash=data_hash,
            notes=notes,
        )
    if decisions is not None and result.diagnostics and result.diagnostics.held_out:
        decisions["held_out_loss"], sentence = assess_held_out(result.diagnostics.held_out, costs)
        told = result.table.attrs["notes"]
        told.insert(told.index(notes[-1]) + 1, sentence)
    return Outcome(result, decisions)


def write_report(result: "Comparison", folder: Path, figures: Any, *, markdown_only: bool) -> None:
    """Write the report and, unless only Markdown is wanted, the draws and the model."""
    with console.stages() as announce:
        announce("Writing the report")
        if markdown_only:
            result.to_markdown(page := folder / "report.md", figures=figures)
        else:
            page = write_folder(result, folder, figures=figures)["html"]
            bayestwin.save(result.estimator, folder / "model.btwin")
    console.say(f"Wrote {page}")


def compare(
    analysis: Analysis, *, out: Path | None, figures: str, save: Path | None, as_json: bool
) -> Status:
    """Print the comparison, and write its report and its model if asked."""
    check_figures(figures)
    require_writable(save, analysis.data, analysis.loss)
    outcome = carry_out(analysis, out)
    # A full disk must not cost the verdict, nor a closed pipe the files.
    try:
        if save is not None:
            bayestwin.save(outcome.result.estimator, save)
            console.say(f"Saved {save}")
        if out is not None:
            write_report(outcome.result, out, figures, markdown_only=False)
    finally:
        if as_json:
            console.write(console.as_json(outcome.record()) + "\n")
        else:
            console.show(outcome.result)
    return Status.of(outcome.result.verdict)
