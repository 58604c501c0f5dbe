"""What an audit returns: findings, the checks that made them, and one verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, sqrt
from numbers import Real
from textwrap import fill
from typing import TYPE_CHECKING, Literal

from bayestwin.errors import InputError, Message, listing

if TYPE_CHECKING:
    import pandas as pd

type Verdict = Literal["pass", "fail", "inconclusive"]
type Property = Literal["centre", "spread", "tail", "dependence", "density", "mode"]

_SHOWN_OF_EACH_PROPERTY = 3
_SPARE_DRAWS = 1.2  # autocorrelation times are estimates, and the next run's may be longer


def check_detectable(error: float) -> None:
    """Refuse an error that no number of draws could be asked to show."""
    if not (isinstance(error, Real) and 0 < float(error) < 1):
        raise InputError(
            f"the error to detect lies between 0 and 1 sd, such as 0.05, not {error!r}"
        )


def sd_shortfall(variance_shortfall: float) -> float:
    """Return the fraction by which an sd is too small when its variance is by this one."""
    return 1 - sqrt(max(1 - variance_shortfall, 0))


@dataclass(frozen=True, kw_only=True)
class Region:
    """A range of one component, in its own units, that the draws visit too seldom.

    Attributes
    ----------
    lower, upper
        Its ends, one of which is infinite.
    posterior_share, draws_share
        How much of the posterior, and of the draws, lies there.
    """

    lower: float
    upper: float
    posterior_share: float
    draws_share: float


@dataclass(frozen=True, kw_only=True)
class Divergences:
    """The divergent transitions that the sampler recorded, out of all its transitions.

    ``harmful`` is True if the draws are wrong, False if they agree with the exact posterior all
    the same, and None if the audit could not tell.
    """

    count: int
    transitions: int
    harmful: bool | None

    def __str__(self) -> str:
        judgement = {
            True: "Take them seriously: the draws are wrong. Reparameterise (try a non-centred "
            "form), or raise target_accept.",
            False: "They did no harm that this many draws can show.",
            None: "Whether they did harm is not known.",
        }
        return f"{self.count} of {self.transitions} transitions diverged. {judgement[self.harmful]}"


@dataclass(frozen=True, kw_only=True)
class Power:
    """The errors that chains of ``length`` draws would show 19 times in 20.

    ``mean`` is in posterior sds and ``variance`` is relative. ``allowance`` is the part of the
    first, and half the part of the second, that the reference's own error takes.
    """

    mean: float
    variance: float
    allowance: float
    length: int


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
        What most often produces such an error. It is a hint, not a result: only a wrong scale and
        swapped labels are confirmed from the draws.
    region
        Where the draws are missing, if that is what is wrong.
    """

    parameter: str
    property: Property
    size: float
    detail: str
    cause: str
    region: Region | None = None

    def __str__(self) -> str:
        what = f"{self.parameter} ({self.property}): {self.detail}"
        return Message(what, ". Likely cause: ", self.cause, ".")


@dataclass(frozen=True)
class Check:
    """The outcome of one comparison with the exact posterior. It is true only for a pass.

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
    left_out
        The components that the check could not test, or not in full.
    """

    name: str
    verdict: Verdict | Literal["skipped"]
    reasons: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    left_out: Sequence[str] = ()

    def __bool__(self) -> bool:
        return self.verdict == "pass"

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
    """Some checks and their joint verdict. It is true only for a pass, and prints its reasons.

    Attributes
    ----------
    checks
        The checks, in the order in which they are reported.
    table
        If draws were audited, a row for each component, with columns ``exact_mean``,
        ``sampled_mean``, ``mcse`` (of that mean), ``exact_sd``, ``sampled_sd``, ``ess`` (bulk),
        ``r_hat`` and ``discrepancy``. The last is the component's largest test statistic over its
        critical value, so that above 1 is a failure. ``.attrs["notes"]`` explains any NaN.
    divergences
        How many transitions diverged and whether that did harm, or None if none did.
    power
        What `detectable` and `draws_needed` read, or None if no draws were compared.
    """

    checks: Sequence[Check]
    table: "pd.DataFrame | None" = None
    divergences: Divergences | None = None
    power: Power | None = None

    @property
    def verdict(self) -> Verdict:
        """``"fail"`` if a check failed, ``"pass"`` if all that ran passed, or else inconclusive."""
        verdicts = {check.verdict for check in self.checks} - {"skipped"}
        if "fail" in verdicts:
            return "fail"
        return "pass" if verdicts == {"pass"} else "inconclusive"

    @property
    def reasons(self) -> list[str]:
        """Every check's reasons after its name, those that decided the verdict first."""
        ordered = sorted(self.checks, key=lambda check: check.verdict != self.verdict)
        return [Message(check.name, ": ", reason) for check in ordered for reason in check.reasons]

    @property
    def findings(self) -> list[Finding]:
        """Every check's findings."""
        return [finding for check in self.checks for finding in check.findings]

    @property
    def checked(self) -> list[str]:
        """The names of the checks that passed or failed."""
        return [check.name for check in self.checks if check.verdict in ("pass", "fail")]

    @property
    def unchecked(self) -> dict[str, str]:
        """For each check that was skipped, could not decide or left something out, why."""
        gaps = {}
        for check in self.checks:
            if check.verdict in ("skipped", "inconclusive"):
                gaps[check.name] = " ".join(check.reasons)
            elif check.left_out:
                gaps[check.name] = f"Not tested in full: {listing(check.left_out)}."
        return gaps

    @property
    def complete(self) -> bool:
        """Whether every check reached a verdict on every component. A pass may be incomplete."""
        return not self.unchecked

    @property
    def detectable(self) -> dict[str, float] | None:
        """The error in any one ``"mean"`` or ``"sd"``, in sds, that would show 19 times in 20."""
        if self.power is None:
            return None
        return {"mean": self.power.mean, "sd": sd_shortfall(self.power.variance)}

    def draws_needed(self, error: float) -> int:
        """Return how many draws each chain of the same sampler needs to show an error.

        With so many, any one mean off by ``error`` sds, or any one sd off by that fraction, fails
        19 times in 20. The result is no more than the present number if that is enough.
        """
        check_detectable(error)
        if (power := self.power) is None:
            raise InputError("no draws were compared with a posterior; the audit's reasons say why")
        pairs = [(power.mean, error), (power.variance / 2, (1 - (1 - error) ** 2) / 2)]
        if pairs[1][1] <= power.allowance:
            raise InputError(
                f"an error of {error:g} sd cannot be seen: {power.allowance:.2g} sd is allowed for "
                "the reference's own error"
            )
        factor = max((now - power.allowance) / (aim - power.allowance) for now, aim in pairs) ** 2
        return ceil(power.length * factor * (_SPARE_DRAWS if factor > 1 else 1))

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return "\n".join([f"Verdict: {self.verdict}", *map(str, self.checks)])
