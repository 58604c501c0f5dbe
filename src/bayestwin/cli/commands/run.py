"""``bayestwin run``: the comparisons that descriptions ask for, and an index of their reports."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.rule import Rule
from rich.text import Text

from bayestwin._support.printable import printable
from bayestwin.cli import console
from bayestwin.cli.analysis import Analysis
from bayestwin.cli.commands.compare import carry_out, write_report
from bayestwin.cli.paths import require_place
from bayestwin.cli.remedies import as_keys, reworded_comparison
from bayestwin.cli.status import Status
from bayestwin.errors import InputError
from bayestwin.report.folder import write_files
from bayestwin.report.index import index_page
from bayestwin.report.pictures import check_figures
from bayestwin.report.record import comparison_record, strict_json

_INDEX = "index.md"


def run(
    specs: Sequence[Path],
    sampling: Mapping[str, Any],
    *,
    out: Path | None,
    figures: str,
    markdown_only: bool,
    as_json: bool,
) -> Status:
    """Check every description, then run each. Bad data in one do not stop the others."""
    check_figures(figures)
    if out is not None:
        require_place(out)
        _require_own_folders(specs)
    analyses = []
    for spec in specs:
        try:
            analyses.append(Analysis.load(spec, sampling))
        except InputError as error:
            console.error(f"{spec}: ", error, reword=as_keys)
            return Status.BAD_INPUT

    entries, statuses = [], []
    for spec, analysis in zip(specs, analyses, strict=True):
        entry: dict[str, Any] = {"spec": str(spec), "title": analysis.title or spec.stem}
        entries.append(entry)
        folder = None if out is None else out / _folder_name(spec)
        console.say(f"Running {spec}")
        try:
            result = reworded_comparison(carry_out(analysis, folder), as_keys)
            entry |= comparison_record(result)
            try:
                if folder is not None:
                    write_report(result, folder, figures, markdown_only=markdown_only)
            finally:
                if not as_json:
                    console.show(Rule(Text(printable(str(spec)))), result, "")
            statuses.append(Status.of(entry["verdict"]))
        except InputError as error:
            console.error(f"{spec}: ", error, reword=as_keys)
            entry |= {"verdict": None, "error": as_keys(error)}
            statuses.append(Status.BAD_INPUT)

    if out is not None and any(entry["verdict"] for entry in entries):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in sampling.items()]
        if figures != "full":
            flags += ["--figures", figures]
        if markdown_only:
            flags.append("--markdown-only")
        command = shlex.join(["bayestwin", "run", *map(str, specs), "--out", str(out), *flags])
        page = index_page(dict(zip(map(_folder_name, specs), entries, strict=True)), command)
        write_files({out / _INDEX: page})
        console.say(f"Wrote {out / _INDEX}")
    worst = Status.worst(statuses)
    if as_json:
        verdict = entries[statuses.index(worst)]["verdict"]
        console.write(strict_json({"verdict": verdict, "results": entries}) + "\n")
    elif len(entries) > 1:
        lines = [
            f"{entry['verdict'] or 'error':<14}{printable(entry['spec'])}" for entry in entries
        ]
        console.show(Rule("Verdicts"), *map(Text, lines))
    return worst


def _folder_name(spec: Path) -> str:
    """Return the description's own name, unless that would be hidden or lead out of the folder."""
    return spec.stem.lstrip(".") or "report"


def _require_own_folders(specs: Sequence[Path]) -> None:
    seen = {_INDEX: Path(_INDEX)}
    for spec in specs:
        if (name := _folder_name(spec).casefold()) in seen:
            raise InputError(
                f"{str(seen[name])!r} and {str(spec)!r} would be written to the same place; "
                "rename one"
            )
        seen[name] = spec
