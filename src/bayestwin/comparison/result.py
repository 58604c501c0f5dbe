"""The outcome of a comparison. Only `plot` and `_report` reach up, to present it."""

from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from bayestwin.auditing import Audit
from bayestwin.comparison.predictive import PredictiveCheck, check_predictions
from bayestwin.comparison.rows import Rows as Rows
from bayestwin.comparison.tabulation import credible_intervals, points_of
from bayestwin.description import Description
from bayestwin.settings import Figures, SamplerSettings

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.figure import Figure
    from rich.console import RenderableType
    from xarray import DataTree

    from bayestwin.decision.assessment import Decisions
    from bayestwin.decision.diagnostics import Diagnostics
    from bayestwin.report.document import Report

type Place = str | PathLike[str]

_NOT_GIVEN = PredictiveCheck(notes=[])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """Both twins' answers side by side, and whether they agree.

    It is true only for a pass, which means that the computation is right. That does not mean that
    the model suits the data.

    Attributes
    ----------
    estimator
        The fitted clone, or the `bayestwin.twin` of a user's own model.
    table
        A row for each parameter, with the columns ``mle``, ``exact_map``, ``pymc_map``,
        ``exact_mean``, ``sampled_mean``, ``mcse``, ``exact_sd``, ``sampled_sd``, ``ess`` and
        ``r_hat``. Where a quantity does not exist it is NaN, and `notes` says why.
    intervals
        For the same rows, the ends of 95% equal-tailed intervals: ``sampled_lower`` and
        ``sampled_upper``, after ``exact_lower`` and ``exact_upper`` if the model has those.
    summaries
        Other tables that the model offers, under ``"fit"``, ``"means"``, ``"differences"``,
        ``"columns"``, ``"groups"`` and, if `compare` was given ``by``, ``"left_out"``. Factors
        have means and differences for as long as each table stays within 24 rows.
    predictive_check
        Whether data simulated from the fitted model look like the real data. Its ``warnings`` say
        where they do not, and what to try. It has no bearing on the verdict.
    draws
        The PyMC twin's draws, as an ArviZ tree.
    audit
        The checks behind the verdict.
    diagnostics
        For a classifier, its held-out performance and near-duplicate columns.
    decisions
        Given a loss, what the best decisions cost.
    rows
        The rows on which the textbook model was checked, which plots also use.
    data_hash
        A SHA-256 digest of the data.
    title
        A heading for reports, in place of the model's name.
    """

    estimator: Any
    table: pd.DataFrame
    draws: "DataTree"
    audit: Audit
    diagnostics: "Diagnostics | None"
    decisions: "Decisions | None" = None
    description: Description
    rows: Rows
    data_hash: str
    settings: SamplerSettings
    form: str
    seed: int
    title: str | None = None
    intervals: pd.DataFrame = field(default_factory=pd.DataFrame)
    summaries: dict[str, pd.DataFrame] = field(default_factory=dict)
    predictive_check: PredictiveCheck = _NOT_GIVEN

    def __post_init__(self) -> None:
        """Work out the intervals and the predictive check, unless they are given."""
        model = self.estimator
        if self.intervals.empty:
            intervals = credible_intervals(model, model.summary(), self.draws)
            object.__setattr__(self, "intervals", intervals)
        if self.predictive_check is _NOT_GIVEN:
            check = check_predictions(model, self.rows, points_of(model, self.draws))
            object.__setattr__(self, "predictive_check", check)

    def __bool__(self) -> bool:
        return bool(self.audit)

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

    def plot(self, *, parameters: "str | Sequence[str] | None" = None) -> "Figure":
        """Plot each parameter's draws against the exact density, beside a rank plot.

        This is `bayestwin.plots.overview`, and ``parameters`` is as described there.
        """
        from bayestwin.plots.estimates import overview

        return overview(self, parameters=parameters)

    def _report(self, title: str | None = None) -> "Report":
        from bayestwin.report.document import Report

        return Report(self, title)

    @overload
    def to_html(
        self, path: None = None, *, figures: Figures = "full", title: str | None = None
    ) -> str: ...
    @overload
    def to_html(
        self, path: Place, *, figures: Figures = "full", title: str | None = None
    ) -> None: ...
    def to_html(
        self, path: Place | None = None, *, figures: Figures = "full", title: str | None = None
    ) -> str | None:
        """Write the report as one self-contained page or, without a path, return it.

        ``figures`` is ``"full"`` for every plot that applies, ``"brief"`` for the few that matter
        most, or ``"none"``. Those few are ``intervals``; ``fit``, ``groups`` or
        ``class_densities``; ``predictive``; ``overview``; and after divergences ``pairs``.
        ``title`` is the heading, in place of the model's name. After a pass, the evidence is
        folded away.
        """
        return self._report(title).html(path, figures)

    @overload
    def to_markdown(self, path: None = None, *, title: str | None = None) -> str: ...
    @overload
    def to_markdown(
        self, path: Place, *, figures: Figures = "full", title: str | None = None
    ) -> None: ...
    def to_markdown(
        self, path: Place | None = None, *, figures: Figures = "full", title: str | None = None
    ) -> str | None:
        """Write the report as ``NAME.md``, with its pictures in the folder ``NAME-figures``.

        Without a path, return the text, with no pictures. The options are those of `to_html`.
        """
        return self._report(title).markdown(path, figures)

    @overload
    def to_json(self, path: None = None, *, title: str | None = None) -> str: ...
    @overload
    def to_json(self, path: Place, *, title: str | None = None) -> None: ...
    def to_json(self, path: Place | None = None, *, title: str | None = None) -> str | None:
        """Write strict JSON or, without a path, return it. NaN and infinity become null.

        Its keys include ``verdict``, ``table``, ``intervals`` and ``summaries``.
        """
        return self._report(title).json(path)

    def __rich__(self) -> "RenderableType":
        return self._report().display()

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().notebook()
