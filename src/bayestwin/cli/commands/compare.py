"""``bayestwin compare``: both twins and the verdict. `run` does the same for each description."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayestwin
from bayestwin.cli import console
from bayestwin.cli.analysis import Analysis
from bayestwin.cli.formulas import build_model
from bayestwin.cli.learning import learn
from bayestwin.cli.losses import read_loss
from bayestwin.cli.paths import require_apart, require_place, require_writable
from bayestwin.cli.remedies import as_flags, reworded_comparison
from bayestwin.cli.sources import EXAMPLE
from bayestwin.cli.status import Status
from bayestwin.formulas.fitted import FormulaFit
from bayestwin.report import write_folder
from bayestwin.report.folder import make_folder, write_files
from bayestwin.report.pictures import check_figures

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison


def carry_out(analysis: Analysis, folder: Path | None) -> "Comparison":
    """Fit and compare. Whatever can be refused, the ``folder`` included, is so before sampling."""
    if folder is not None:
        require_place(folder)
        require_apart([folder / "table.csv"], analysis.data, analysis.loss)
    compared = _of_estimator if analysis.formula is None else _of_formula
    return replace(compared(analysis, folder), title=analysis.title)


def _origin(data: str) -> list[str]:
    """Return a note that names a file. An example has a note of its own."""
    return [] if data.startswith(EXAMPLE) else [f"The data are the file {Path(data).name!r}."]


def _of_formula(analysis: Analysis, folder: Path | None) -> "Comparison":
    from bayestwin.comparison.formula import compare_formula
    from bayestwin.comparison.sampling import Plan

    spec, how = analysis.formula, analysis.sampling
    assert spec is not None
    built, rows = build_model(spec, analysis.data, analysis.read)
    if folder is not None:
        make_folder(folder)
    with console.stages() as announce:
        plan = Plan(how.settings, how.false_alarm_rate, how.detect, how.seed, announce)
        return compare_formula(built, rows, plan, spec.tolerance, _origin(analysis.data))


def _of_estimator(analysis: Analysis, folder: Path | None) -> "Comparison":
    sampling = analysis.sampling
    learnt = learn(analysis, keep="all" if sampling.form == "textbook" else "subsample")
    estimator, notes = learnt.estimator, [*_origin(analysis.data), *learnt.notes]
    assert learnt.kept is not None
    rows, subsample = learnt.roles.split(learnt.kept), len(learnt.kept) < learnt.n_rows
    data_hash = None
    if subsample:
        with Path(analysis.data).open("rb") as stream:
            data_hash = hashlib.file_digest(stream, "sha256").hexdigest()
        notes.append(
            f"The exact posterior and the draws come from the statistics of all {learnt.n_rows:,} "
            f"rows. Whatever needs raw rows uses a random subsample of {len(learnt.kept):,}. The "
            "data hash is that of the file."
        )
    costs = None if analysis.loss is None else read_loss(analysis.loss, estimator)
    left_out = learnt.left_out_groups(analysis.by)
    if folder is not None:
        make_folder(folder)

    with console.stages() as announce:
        announce("Loading PyMC")
        from bayestwin.comparison.result import Rows
        from bayestwin.comparison.twins import compare_fitted

        return compare_fitted(
            estimator,
            Rows(
                *rows,
                subsample=subsample,
                positions=learnt.kept.index.to_numpy(),
                from_file=True,
                per_row=learnt.roles.arguments(learnt.kept),
            ),
            sampling.settings,
            form=sampling.form,
            false_alarm_rate=sampling.false_alarm_rate,
            detect=sampling.detect,
            seed=sampling.seed,
            loss=costs,
            progress=announce,
            data_hash=data_hash,
            notes=notes,
            summaries=left_out,
        )


def _saved(result: "Comparison", path: Path) -> bool:
    """Save the model and return true, unless it is a formula that had no twin."""
    if isinstance(result.estimator, FormulaFit) and not result.estimator.has_twin:
        console.note("Without a twin there is no model to save.")
        return False
    bayestwin.save(result.estimator, path)
    return True


def write_report(result: "Comparison", folder: Path, figures: Any, *, markdown_only: bool) -> None:
    """Write the report and, unless only Markdown is wanted, the draws and the model."""
    with console.stages() as announce:
        announce("Writing the report")
        if markdown_only:
            result.to_markdown(page := folder / "report.md", figures=figures)
        else:
            page = write_folder(result, folder, figures=figures)["html"]
            if not _saved(result, model := folder / "model.btwin"):
                write_files({model: None})  # an earlier report's would pass for this one's
    console.say(f"Wrote {page}")


def compare(
    analysis: Analysis, *, out: Path | None, figures: str, save: Path | None, as_json: bool
) -> Status:
    """Print the comparison, and write its report and its model if asked."""
    check_figures(figures)
    require_writable(save, analysis.data, analysis.loss)
    result = reworded_comparison(carry_out(analysis, out), as_flags)
    # A full disk must not cost the verdict, nor a closed pipe the files.
    try:
        if save is not None and _saved(result, save):
            console.say(f"Saved {save}")
        if out is not None:
            write_report(result, out, figures, markdown_only=False)
    finally:
        if as_json:
            console.write(result.to_json())
        else:
            console.show(result)
    return Status.of(result.verdict)
