"""The outcome of a comparison. Its methods only hand it to `plots` and `report`."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, overload

import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.auditing import Audit
from bayestwin.comparison.rows import Rows as Rows
from bayestwin.description import Description
from bayestwin.estimators.base import TwinEstimator
from bayestwin.settings import SamplerSettings

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.figure import Figure
    from rich.console import RenderableType
    from xarray import DataTree

    from bayestwin.comparison.predictive import PredictiveCheck
    from bayestwin.decision.assessment import Decisions
    from bayestwin.decision.diagnostics import Diagnostics
    from bayestwin.report.pictures import Figures

type Place = str | PathLike[str]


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
    decisions
        Given a loss, what the best decisions cost.
    rows
        The rows on which the textbook model was checked, which plots also use.
    data_hash
        A SHA-256 digest of the data.
    title
        A heading for reports, in place of the model's name.
    """

    estimator: TwinEstimator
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

    @property
    def _points(self) -> Floats:
        """The draws as (chain, draw, row of `table`)."""
        return self.estimator.twin_pair().layout.flatten(self.draws["posterior"].to_dataset())

    @cached_property
    def predictive_check(self) -> "PredictiveCheck":
        """Whether data simulated from the fitted model look like the real data.

        Its ``warnings`` say where they do not. It has no bearing on the verdict.
        """
        from bayestwin.comparison.predictive import check_predictions

        return check_predictions(self.estimator, self.rows, self._points, self.seed)

    def plot(self, *, parameters: "str | Sequence[str] | None" = None) -> "Figure":
        """Plot each parameter's draws against the exact density, beside a rank plot.

        This is `bayestwin.plots.overview`, and ``parameters`` is as described there.
        """
        from bayestwin.plots.estimates import overview

        return overview(self, parameters=parameters)

    @overload
    def to_html(self, path: None = None, *, figures: "Figures" = "full") -> str: ...
    @overload
    def to_html(self, path: Place, *, figures: "Figures" = "full") -> None: ...
    def to_html(self, path: Place | None = None, *, figures: "Figures" = "full") -> str | None:
        """Write the report as one self-contained page or, without a path, return it.

        ``figures`` is ``"full"`` for every plot that applies, ``"brief"`` for the few that matter
        most, or ``"none"``.
        """
        from bayestwin.report import pages, pictures

        return _delivered(pages.to_html(self, pictures.draw(self, figures)), path)

    @overload
    def to_markdown(self, path: None = None) -> str: ...
    @overload
    def to_markdown(self, path: Place, *, figures: "Figures" = "full") -> None: ...
    def to_markdown(self, path: Place | None = None, *, figures: "Figures" = "full") -> str | None:
        """Write the report as ``NAME.md``, with its pictures in the folder ``NAME-figures``.

        Without a path, return the text, with no pictures. ``figures`` is as for `to_html`.
        """
        from bayestwin.report import folder, pages, pictures

        if path is None:
            return pages.to_markdown(self, [], "")
        folder.write_markdown(self, Path(path), pictures.draw(self, figures))
        return None

    @overload
    def to_json(self, path: None = None) -> str: ...
    @overload
    def to_json(self, path: Place) -> None: ...
    def to_json(self, path: Place | None = None) -> str | None:
        """Write strict JSON or, without a path, return it. NaN and infinity become null."""
        from bayestwin.report.record import to_json

        return _delivered(to_json(self), path)

    def __rich__(self) -> "RenderableType":
        from bayestwin.report.terminal import comparison_display

        return comparison_display(self)

    def __repr__(self) -> str:
        from bayestwin.report.terminal import plain

        return plain(self.__rich__())

    def _repr_html_(self) -> str:
        from bayestwin.report.pages import to_notebook

        return to_notebook(self)


def _delivered(text: str, path: Place | None) -> str | None:
    from bayestwin.report.folder import write_files

    if path is None:
        return text
    write_files({Path(path): text})
    return None
