"""Checks of a density, a mode and draws against an exact posterior, and their verdict."""

from bayestwin.auditing.convergence import convergence_problems
from bayestwin.auditing.density import check_density
from bayestwin.auditing.draws import audit
from bayestwin.auditing.mode import check_mode
from bayestwin.auditing.verdicts import Audit, Check, Finding

__all__ = [
    "Audit",
    "Check",
    "Finding",
    "audit",
    "check_density",
    "check_mode",
    "convergence_problems",
]
