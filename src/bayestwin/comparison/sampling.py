"""Draw and audit, and draw again if the audit could not yet see the error that was asked about."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bayestwin import limits
from bayestwin.auditing import Audit, Check, audit, check_detectable
from bayestwin.errors import InputError, Message, Option
from bayestwin.posterior import Density
from bayestwin.settings import SamplerSettings, check_false_alarm_rate

if TYPE_CHECKING:
    from xarray import DataTree

_MOST_RUNS = 3


@dataclass(frozen=True)
class Plan:
    """How to sample and judge. The fields are the arguments of `bayestwin.compare`."""

    settings: SamplerSettings
    false_alarm_rate: float
    detect: float | None
    seed: int
    announce: Callable[[str], object]

    def __post_init__(self) -> None:
        check_false_alarm_rate(self.false_alarm_rate)
        if self.detect is not None:
            check_detectable(self.detect)

    def carry_out(
        self, sample: "Callable[[SamplerSettings, int], DataTree]", posterior: Density
    ) -> tuple["DataTree", Audit, SamplerSettings]:
        """Return the last run's draws, their audit and the settings that made them."""
        settings, runs = self.settings, 1 if self.detect is None else _MOST_RUNS
        for run in range(1, runs + 1):
            draws = sample(settings, self.seed)
            self.announce("Auditing the draws")
            # Any run may fail and so end the search, so the runs share the false alarms.
            audited = audit(draws, posterior, false_alarm_rate=self.false_alarm_rate / runs)
            if self.detect is None or audited.verdict == "fail":
                break
            try:
                needed = audited.draws_needed(self.detect)
                limits.SAMPLED_VALUES.check(needed * settings.chains * posterior.layout.size)
            except InputError as error:
                return draws, self._short(audited, error), settings
            if needed <= settings.draws:
                break
            if run == runs:
                return draws, self._short(audited, f"it takes {needed:,} draws a chain"), settings
            self.announce(f"Sampling again, with {needed:,} draws in each chain")
            settings = replace(settings, draws=needed)
        return draws, audited, settings

    def _short(self, audited: Audit, why: object) -> Audit:
        """Return the audit, with no pass for draws that could hide the error asked about."""
        reason = Message(
            "These draws fall short of ", Option("detect", self.detect), ": ", why, "."
        )
        return replace(audited, checks=(*audited.checks, Check("power", "inconclusive", [reason])))
