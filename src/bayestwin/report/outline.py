"""What every form of the report says, in the order of a reader who came for the findings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayestwin.report import grids, wording
from bayestwin.report.grids import Grid

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison


@dataclass(frozen=True, kw_only=True)
class Outline:
    """The sentences and tables of a report.

    Attributes
    ----------
    remarks
        What stands beside the verdict, such as the first reasons for one that is no pass.
    findings, estimates
        What was found, in sentences and in tables.
    suitability
        Whether the model suits the data, and what to try if not.
    notes
        Those of the result that stand nowhere else.
    evidence
        The twins' numbers side by side.
    """

    title: str
    subject: str
    headline: str
    remarks: list[str]
    findings: list[str]
    estimates: list[Grid]
    suitability: list[str]
    notes: list[str]
    evidence: list[Grid]

    @classmethod
    def of(cls, result: "Comparison", most_rows: int, title: str | None = None) -> "Outline":
        """Arrange a comparison, with at most so many rows in a table."""
        # The first note gives the held-out scores. Without any, it goes with the other notes.
        scored = result.diagnostics is not None and result.diagnostics.held_out is not None
        diagnosed = [] if result.diagnostics is None else result.diagnostics.notes
        findings = [diagnosed[0]] if scored else []
        findings += [] if result.decisions is None else result.decisions.notes
        check = result.predictive_check
        suitability = [*diagnosed[1:], *check.sentences]
        return cls(
            title=title or result.title or result.description.title,
            subject=wording.subject(result),
            headline=wording.headline(result),
            remarks=wording.remarks(result),
            findings=findings,
            estimates=grids.finding_grids(result, most_rows),
            suitability=suitability,
            notes=[note for note in result.notes if note not in (*findings, *suitability)],
            evidence=grids.evidence_grids(result, most_rows),
        )
