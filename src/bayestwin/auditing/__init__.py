"""Checks of a density, a mode and draws against an exact posterior, and their verdict."""

from bayestwin.auditing.convergence import convergence_problems
from bayestwin.auditing.density import check_density
from bayestwin.auditing.draws import audit
from bayestwin.auditing.mode import audit_map, check_mode
from bayestwin.auditing.verdicts import Audit, Check, Divergences, Finding, Region, check_detectable

__all__ = [
    "Audit",
    "Check",
    "Divergences",
    "Finding",
    "Region",
    "audit",
    "audit_map",
    "check_density",
    "check_detectable",
    "check_mode",
    "convergence_problems",
]
