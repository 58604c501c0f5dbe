"""A factor's marginal means and their differences, as methods of the regressions of numbers."""

from itertools import combinations
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Label, Seed
from bayestwin.errors import InputError, quote, unknown
from bayestwin.interface.contrasts import Contrast
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout
from bayestwin.limits import Limit
from bayestwin.tables.design import Design

PAIRED_LEVELS = Limit(50, "levels to compare in pairs", "use contrast for the pairs that matter")


class _Regression(Protocol):
    @property
    def _design(self) -> Design: ...
    @property
    def _intercept(self) -> bool: ...
    @property
    def _term_means(self) -> Floats:
        """The fitted rows' mean of each of the design's terms, baselines included."""

    def _layout(self) -> Layout: ...
    def contrast(self, weights: Any, *, draws: Any = None, seed: Seed = 0) -> Contrast: ...


def factors(self: _Regression) -> dict[str, list[Label]]:
    """Return the levels that have rows, for each column of labels that has coefficients."""
    found: dict[str, list[Label]] = {}
    for (name, level), share in zip(self._design.terms, self._term_means, strict=True):
        if level is not None and share > 1e-13:
            found.setdefault(name, []).append(level)
    return found


def _reference_rows(self: _Regression, factor: Any) -> tuple[list[Label], pd.DataFrame]:
    """Return a factor's levels, and for each the weights of the intercept and the coefficients."""
    design, known = self._design, factors(self)
    if not (isinstance(factor, str) and factor in known):
        if factor in design.schema.names:
            raise InputError(
                f"{quote(factor)} was fitted as a number, and so has a slope but no levels; fit it "
                "as text or with a categorical dtype"
            )
        if not known:
            raise InputError(f"{quote(factor)} is no factor: no column of labels has coefficients")
        raise unknown("factor", factor, known)
    rows = np.tile(self._term_means, (len(known[factor]), 1))
    for at, (name, level) in enumerate(design.terms):
        if name == factor:
            rows[:, at] = [level == each for each in known[name]]
        elif level is not None:
            rows[:, at] = (level in known[name]) / len(known[name])
    rows, layout = rows[:, design.free(intercept=self._intercept)], self._layout()
    labels = layout.labels[: layout.slices["coef"].stop]
    if rows.shape[1] < len(labels):  # the design has no column of ones
        rows = np.column_stack([np.ones(len(rows)), rows])
    return known[factor], pd.DataFrame(rows, columns=labels)


def _tabulated(found: list[Contrast], index: pd.Index, level: float) -> pd.DataFrame:
    rows = [[each.mean(), each.sd(), *each.interval(level)] for each in found]
    table = pd.DataFrame(rows, index=index, columns=["mean", "sd", "lower", "upper"])
    table.attrs["notes"] = list(dict.fromkeys(note for each in found for note in each.notes))
    if errors := [each.error for each in found if each.method == "Monte Carlo"]:
        table.attrs["notes"].append(f"These are estimated from draws, to {max(errors):.1g} sd.")
    return table


def marginal_means(
    self: _Regression, factor: str, level: float = 0.95, *, draws: Any = None, seed: Seed = 0
) -> pd.DataFrame:
    """Tabulate the posterior ``mean``, ``sd``, ``lower`` and ``upper`` of the line at each level.

    The levels of other factors are weighted equally, numbers are at their means, and groups are at
    the population's line, as in R's emmeans. ``draws`` and ``seed`` are as for `contrast`.
    """
    tail_probabilities(level)
    levels, rows = _reference_rows(self, factor)
    found = [self.contrast(weights, draws=draws, seed=seed) for _, weights in rows.iterrows()]
    return _tabulated(found, pd.Index(levels, name=factor), level)


def pairwise(
    self: _Regression, factor: str, level: float = 0.95, *, draws: Any = None, seed: Seed = 0
) -> pd.DataFrame:
    """Tabulate each difference of two `marginal_means`, as in ``"B - A"``.

    Beside their columns stands ``probability_positive``. Nothing is adjusted for multiplicity.
    """
    tail_probabilities(level)
    levels, rows = _reference_rows(self, factor)
    PAIRED_LEVELS.check(len(levels), f"column {quote(factor)}")
    pairs = list(combinations(range(len(levels)), 2))
    found = [self.contrast(rows.iloc[j] - rows.iloc[i], draws=draws, seed=seed) for i, j in pairs]
    index = pd.Index([f"{levels[j]} - {levels[i]}" for i, j in pairs], name=factor)
    table = _tabulated(found, index, level)
    table["probability_positive"] = [each.probability_above(0) for each in found]
    return table
