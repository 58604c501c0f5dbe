"""What an audit returns: findings, the checks that made them, and one verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import fill
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

type Verdict = Literal["pass", "fail", "inconclusive"]
type Property = Literal["centre", "spread", "tail", "dependence", "density", "mode"]

_SHOWN_OF_EACH_PROPERTY = 3


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One disagreement with the exact posterior.

    Attributes
    ----------
    parameter
        The label of the component at fault, the name of a parameter, or ``"all parameters"``.
    property
        What is wrong with it.
    size
        The error in posterior sds, signed where it has a direction. For a spread, -0.05 is an sd
        5% too small; for a dependence between two components, it is the error in a correlation.
    detail
        The error in words.
    cause
        What most often produces such an error. It is a hint, not a result.
    """

    parameter: str
    property: Property
    size: float
    detail: str
    cause: str

    def __str__(self) -> str:
        return f"{self.parameter} ({self.property}): {self.detail}. Likely cause: {self.cause}."


@dataclass(frozen=True)
class Check:
    """The outcome of one comparison with the exact posterior.

    Attributes
    ----------
    name
        What was compared, such as ``"textbook density"``, ``"mode"`` or ``"draws"``.
    verdict
        ``"skipped"`` means that there was no exact answer to compare with.
    reasons
        Why, in sentences.
    findings
        Every disagreement. Only a failed check has any.
    """

    name: str
    verdict: Verdict | Literal["skipped"]
    reasons: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [
            fill(reason, 100, initial_indent="  - ", subsequent_indent="    ")
            for reason in self.reasons
        ]
        return "\n".join([f"{self.name}: {self.verdict}", *lines])


def failure(name: str, findings: Sequence[Finding], notes: Sequence[str] = ()) -> Check:
    """Return a failed check whose reasons spell out the first few findings of each property."""
    seen: Counter[str] = Counter()
    reasons = []
    for finding in findings:
        seen[finding.property] += 1
        if seen[finding.property] <= _SHOWN_OF_EACH_PROPERTY:
            reasons.append(str(finding))
    if unshown := len(findings) - len(reasons):
        reasons.append(f"The check's findings hold {unshown} more.")
    return Check(name, "fail", [*reasons, *notes], list(findings))


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Some checks and their joint verdict. Printing it gives the reasons.

    Attributes
    ----------
    checks
        The checks, in the order in which they are reported.
    table
        If draws were audited, a row for each component, with columns ``exact_mean``,
        ``sampled_mean``, ``mcse`` (of that mean), ``exact_sd``, ``sampled_sd``, ``ess`` (bulk),
        ``r_hat`` and ``discrepancy``. The last is the component's largest test statistic over its
        critical value, so that above 1 is a failure. ``.attrs["notes"]`` explains any NaN.
    """

    checks: Sequence[Check]
    table: "pd.DataFrame | None" = None

    @property
    def verdict(self) -> Verdict:
        """``"fail"`` if a check failed, ``"pass"`` if all passed, or ``"inconclusive"``."""
        verdicts = {check.verdict for check in self.checks} - {"skipped"}
        if "fail" in verdicts:
            return "fail"
        return "pass" if verdicts == {"pass"} else "inconclusive"

    @property
    def reasons(self) -> list[str]:
        """Every check's reasons after its name, those that decided the verdict first."""
        ordered = sorted(self.checks, key=lambda check: check.verdict != self.verdict)
        return [f"{check.name}: {reason}" for check in ordered for reason in check.reasons]

    @property
    def findings(self) -> list[Finding]:
        """Every check's findings."""
        return [finding for check in self.checks for finding in check.findings]

    def __repr__(self) -> str:
        return "\n".join([f"Verdict: {self.verdict}", *map(str, self.checks)])
