"""Results for a terminal: Rich displays, and the same as plain text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from typing import TYPE_CHECKING

import pandas as pd
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from bayestwin._support.printable import printable
from bayestwin.comparison.predictive import CAVEAT
from bayestwin.report import wording
from bayestwin.report.grids import Grid, summary_grid, summary_grids
from bayestwin.report.outline import Outline

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

_WIDTH = 100
_COMPARED_ROWS = 20
_SUMMARY_ROWS = 60
_GAP = 2
_NARROWEST_LABELS = 16
_STYLES = {
    "pass": "bold green",
    "fail": "bold red",
    "inconclusive": "bold yellow",
    "skipped": "dim",
}


def _stacked(heading: str) -> tuple[str, str]:
    """Put a heading of two words on two lines, to keep its column narrow."""
    first, _, last = heading.rpartition(" ")
    return (first, last) if first.isalpha() else ("", heading)


@dataclass(frozen=True)
class _Columns:
    """A grid that never cuts a number or a label short, however narrow the terminal.

    A long label takes a line of its own, and columns that do not fit follow in a second block.
    """

    grid: Grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        grid, width = self.grid, options.max_width
        widths = {
            heading: _GAP + max(map(cell_len, [*_stacked(heading), *cells]))
            for heading, cells in grid.columns.items()
        }
        longest = max(map(cell_len, [grid.corner, *grid.labels]))
        room = min(longest, max(width - sum(widths.values()), _NARROWEST_LABELS))
        blocks: list[dict[str, int]] = [{}]
        for heading, size in widths.items():
            if blocks[-1] and room + sum(blocks[-1].values()) + size > width:
                blocks.append({})
            blocks[-1][heading] = size
        if grid.title:
            yield Text(grid.title, style="bold")
        for block in blocks:
            yield from self._block(block, room)
        if grid.caption:
            yield Text(grid.caption, style="dim")

    def _block(self, widths: dict[str, int], room: int) -> Iterator[Text]:
        def line(label: str, cells: Sequence[str], style: str = "") -> Text:
            padded = [cell.rjust(size) for cell, size in zip(cells, widths.values(), strict=True)]
            return Text(label + " " * (room - cell_len(label)) + "".join(padded), style=style)

        upper, lower = zip(*map(_stacked, widths), strict=True)
        if any(upper):
            yield line("", upper, "cyan")
        yield line(self.grid.corner, lower, "cyan")
        for row, label in enumerate(self.grid.labels):
            if cell_len(label) > room:
                yield Text(label, overflow="fold")
                label = ""
            yield line(label, [self.grid.columns[heading][row] for heading in widths])


def _hanging(rows: Sequence[Sequence[Text]]) -> Table:
    """Set paragraphs after their markers, so that wrapped lines stay indented."""
    table = Table.grid(padding=(0, 1))
    for _ in rows[0][:-1]:
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _tables(grids: Iterable[Grid]) -> Iterator[RenderableType]:
    return (part for grid in grids for part in (Text(), _Columns(grid)))


def _bullets(title: str, sentences: Sequence[str], style: str = "bold") -> list[RenderableType]:
    if not sentences:
        return []
    items = [(Text("-"), Text(printable(sentence))) for sentence in sentences]
    return [Text(), Text(title, style=style), _hanging(items)]


def plain(display: RenderableType) -> str:
    """Return a display as text of 100 columns, without colour."""
    sink = StringIO()
    console = Console(
        file=sink, width=_WIDTH, color_system=None, force_jupyter=False, force_terminal=False
    )
    console.print(display)
    return "\n".join(line.rstrip() for line in sink.getvalue().splitlines())


def summary_display(summary: pd.DataFrame, *, max_rows: int | None = 60) -> RenderableType:
    """Lay out an estimator's ``summary()`` and its notes, for a Rich console.

    Digits follow each parameter's uncertainty. A table of more than ``max_rows`` rows is cut, and
    says so.
    """
    notes = _bullets("Notes", summary.attrs.get("notes", []))
    return Group(_Columns(summary_grid(summary, max_rows)), *notes)


def fit_display(
    summary: pd.DataFrame, summaries: Mapping[str, pd.DataFrame], level: float
) -> RenderableType:
    """Lay out a summary, the model's other tables and then the notes."""
    return Group(
        _Columns(summary_grid(summary, _SUMMARY_ROWS)),
        *_tables(summary_grids(summaries, _COMPARED_ROWS, level).values()),
        *_bullets("Notes", summary.attrs["notes"]),
    )


def summary_text(summary: pd.DataFrame, *, max_rows: int | None = 60) -> str:
    """Return `summary_display` as plain text."""
    return plain(summary_display(summary, max_rows=max_rows))


def comparison_display(result: "Comparison") -> RenderableType:
    """Lay out the verdict, the findings, whether the model suits the data, and the evidence."""
    outline, tone = Outline.of(result, _COMPARED_ROWS), _STYLES[result.verdict]
    checks = [
        (
            Text(check.verdict, style=_STYLES[check.verdict]),
            Text(f"{check.name}:"),
            Text("\n".join(map(printable, check.reasons))),
        )
        for check in result.audit.checks
    ]
    departs = bool(result.predictive_check.warnings)
    return Group(
        Text(printable(outline.title), style="bold"),
        Text.assemble((f"Verdict: {result.verdict}.", tone), " ", outline.headline),
        *(Text(printable(remark)) for remark in outline.remarks),
        *_bullets("What was found", outline.findings),
        *_tables(outline.estimates),
        *_bullets(
            "Warning: the data depart from the model"
            if departs
            else "Does the model suit the data?",
            outline.suitability,
            _STYLES["inconclusive"] if departs else "bold",
        ),
        *_bullets("Notes", outline.notes),
        *_tables(outline.evidence),
        Text(),
        Text.assemble(("The evidence for the verdict: ", "bold"), (result.verdict, tone)),
        Text(f"{wording.sampling(result)}, seed {result.seed}", style="dim"),
        _hanging(checks),
        Text(CAVEAT, style="dim"),
    )
