"""The prior for a probability."""

from dataclasses import dataclass

from bayestwin.priors._fields import Record


@dataclass(frozen=True, kw_only=True, eq=False)
class Beta(Record):
    """The conjugate prior for a probability, with mean ``successes / (successes + failures)``.

    The two are the usual ``a`` and ``b``, so 1 and 1 are uniform.
    """

    successes: float
    failures: float

    def __post_init__(self) -> None:
        self._positive("successes", "failures")
