"""Exit statuses. Only a verdict ever gives 1 or 3."""

from collections.abc import Iterable
from enum import IntEnum


class Status(IntEnum):
    """How a command ended."""

    PASS = 0
    FAIL = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    CRASHED = 70  # EX_SOFTWARE
    INTERRUPTED = 130  # as a shell reports SIGINT
    BROKEN_PIPE = 141  # and SIGPIPE

    @classmethod
    def of(cls, verdict: str) -> "Status":
        """Return the status of a verdict."""
        return cls[verdict.upper()]

    @classmethod
    def worst(cls, statuses: Iterable["Status"]) -> "Status":
        """Return the status of several analyses together."""
        return max(statuses, key=[cls.PASS, cls.INCONCLUSIVE, cls.FAIL, cls.BAD_INPUT].index)
