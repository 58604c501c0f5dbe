"""What the exact side hands to an estimator."""

from dataclasses import dataclass, field
from typing import Any

from bayestwin._support.typing import Floats
from bayestwin.posterior import Density

NO_EVIDENCE = "An improper prior has no evidence."
DATA_DEPENDENT_EVIDENCE = (
    "The default prior is built from the data, so its evidence is no basis for a Bayes factor."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution[P: Density | None]:
    """An exact fit.

    Attributes
    ----------
    posterior
        None where a fit has estimates but no posterior; the last note then says why.
    prior
        The record in force, with ``"auto"`` and ``"reference"`` worked out.
    log_evidence
        The log marginal likelihood of the rows, or NaN.
    notes
        Sentences on anything assumed, left out or missing.
    """

    posterior: P
    prior: Any
    log_evidence: float
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A point, NaN where a component does not exist, and sentences that say why."""

    point: Floats
    notes: list[str] = field(default_factory=list)
