"""The outcome of a comparison. Its methods only hand it to `plots` and `report`."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayestwin.auditing import Audit
from bayestwin.description import Description
from bayestwin.estimators.base import TwinEstimator
from bayestwin.settings import SamplerSettings

if TYPE_CHECKING:
    from xarray import DataTree

    from bayestwin.decision.diagnostics import Diagnostics

type Path = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as the user gave them. ``subsample`` says that the model was fitted on more."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    subsample: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """Both twins' answers side by side, and whether they agree.

    A pass means that the computation is right. It does not mean that the model suits the data.

    Attributes
    ----------
    estimator
        The fitted clone.
    table
        A row for each parameter, with the columns ``mle``, ``exact_map``, ``pymc_map``,
        ``exact_mean``, ``sampled_mean``, ``mcse``, ``exact_sd``, ``sampled_sd``, ``ess`` and
        ``r_hat``. Where a quantity does not exist it is NaN, and `notes` says why.
    draws
        The PyMC twin's draws, as an ArviZ tree.
    audit
        The checks behind the verdict.
    diagnostics
        For a classifier, its held-out performance and near-duplicate columns.
    rows
        The rows on which the textbook model was checked, which plots also use.
    data_hash
        A SHA-256 digest of the data.
    """

    estimator: TwinEstimator
    table: pd.DataFrame
    draws: "DataTree"
    audit: Audit
    diagnostics: "Diagnostics | None"
    description: Description
    rows: Rows
    data_hash: str
    settings: SamplerSettings
    form: str
    seed: int

    @property
    def verdict(self) -> str:
        """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
        return self.audit.verdict

    @property
    def reasons(self) -> list[str]:
        """What each check found, in plain words."""
        return self.audit.reasons

    @property
    def notes(self) -> list[str]:
        """Sentences on anything that was assumed, left out or missing."""
        return list(self.table.attrs["notes"])

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(), self.verdict, *self.reasons, *self.notes])
