"""The joint distribution of two labelled variables: sum rule, product rule and Bayes' theorem."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bayestwin import limits
from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, listing, unknown
from bayestwin.tables.labels import Labels
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_weights


def _cells(frame: Any, what: str) -> Floats:
    """Return a labelled table's cells, which must be finite and 0 or more."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{what} must be a pandas DataFrame, labelled with the levels")
    for labels in (frame.index, frame.columns):
        if labels.has_duplicates:
            raise InputError(f"{what} has the level {listing(labels[labels.duplicated()])} twice")
    cells = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(faults := np.argwhere(~(np.isfinite(cells) & (cells >= 0)))):
        row, column = faults[0]
        raise InputError(
            f"{what} must hold finite numbers, 0 or more, but has {frame.iloc[row, column]} at "
            f"{frame.index[row]}, {frame.columns[column]}"
        )
    return cells


def _column(values: Any, what: str) -> tuple[Labels, str | None]:
    table = as_table(values, flat=True)
    if len(table.names) != 1:
        raise InputError(f"{what} must be one column, but has {len(table.names)}")
    labels = table.labels(0)
    if missing := int((labels.codes < 0).sum()):
        raise InputError(f"{what} has {missing} missing cells; drop those rows, or label them")
    return labels, table.names[0] if table.schema.named else None


class JointTable:
    """The joint distribution of two variables that have a few levels each.

    Parameters
    ----------
    counts
        A DataFrame of counts or probabilities, with a row for each level of one variable and a
        column for each level of the other. The variables take the names of its index and its
        columns, or else ``"row"`` and ``"column"``.

    Examples
    --------
    >>> fruit = pd.DataFrame({"apple": [2, 3], "orange": [6, 1]}, index=["red", "blue"])
    >>> table = JointTable.from_conditional(
    ...     {"red": 0.4, "blue": 0.6}, fruit.div(fruit.sum(axis=1), axis=0), names=("box", "fruit")
    ... )
    >>> table.given("fruit", "orange").round(3).to_dict()
    {'red': 0.667, 'blue': 0.333}
    """

    def __init__(self, counts: pd.DataFrame, *, names: tuple[str, str] | None = None) -> None:
        cells = _cells(counts, "the table of counts")
        if not cells.any():
            raise InputError("the table has no counts above 0, so it gives no probabilities")
        if names is None:
            names = (counts.index.name or "row", counts.columns.name or "column")
        if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
            raise InputError(f"the variables need two different names, not {names!r}; pass names")
        cells = cells / cells.max()
        self._joint = pd.DataFrame(
            cells / cells.sum(), counts.index.rename(names[0]), counts.columns.rename(names[1])
        )

    @classmethod
    def from_columns(
        cls,
        first: Any,
        second: Any,
        *,
        sample_weight: Any = None,
        names: tuple[str, str] | None = None,
    ) -> Self:
        """Count the pairs of labels in two columns, matched by position."""
        rows, row_name = _column(first, "the first column")
        columns, column_name = _column(second, "the second column")
        if len(rows.codes) != len(columns.codes):
            raise InputError(
                f"the columns differ in length: {len(rows.codes)} and {len(columns.codes)}"
            )
        limits.JOINT_CELLS.check(len(rows.levels) * len(columns.levels))
        weights = as_weights(sample_weight, len(rows.codes))
        counts = np.zeros((len(rows.levels), len(columns.levels)))
        np.add.at(counts, (rows.codes, columns.codes), 1 if weights is None else weights)
        index = pd.Index(rows.levels, name=row_name)
        frame = pd.DataFrame(counts, index, pd.Index(columns.levels, name=column_name))
        return cls(frame, names=names)

    @classmethod
    def from_conditional(
        cls, marginal: Any, conditional: pd.DataFrame, *, names: tuple[str, str] | None = None
    ) -> Self:
        """Multiply a marginal by a conditional distribution: the product rule.

        ``marginal`` is a series or a dict of probabilities. ``conditional`` has a row for each of
        its levels, read by label, and each row adds up to 1.
        """
        marginal = pd.Series(marginal)
        chances = _cells(marginal.to_frame("probability"), "the marginal")
        rows = _cells(conditional, "the conditional")
        if set(marginal.index) != set(conditional.index):
            raise InputError(
                f"the conditional needs a row for each of {listing(marginal.index)}, but its rows "
                f"are {listing(conditional.index)}"
            )
        totals = {"the marginal": chances.sum()} | {
            f"row {level!r} of the conditional": total
            for level, total in zip(conditional.index, rows.sum(axis=1), strict=True)
        }
        for what, total in totals.items():
            if abs(total - 1) > 1e-6:
                raise InputError(f"{what} must add up to 1, but adds up to {total:.7g}")
        joint = chances * rows[conditional.index.get_indexer(marginal.index)]
        index = marginal.index.rename(marginal.index.name or conditional.index.name)
        return cls(pd.DataFrame(joint, index, conditional.columns), names=names)

    @property
    def names(self) -> tuple[str, str]:
        """The variable down the rows, and the one along the columns."""
        return self._joint.index.name, self._joint.columns.name

    @property
    def probabilities(self) -> pd.DataFrame:
        """The probability of each pair of levels."""
        return self._joint.copy()

    def _by(self, variable: str) -> pd.DataFrame:
        if variable not in self.names:
            raise unknown("variable", variable, self.names)
        return self._joint if variable == self.names[0] else self._joint.T

    def marginal(self, variable: str) -> pd.Series:
        """Return the distribution of one variable: the sum rule."""
        return self._by(variable).sum(axis=1).rename("probability")

    def conditional(self, *, given: str) -> pd.DataFrame:
        """Return the other variable's distribution, in a row for each level of ``given``.

        A table built from one conditional gives the reverse one too: that is Bayes' theorem. The
        row of a level of probability 0 is NaN, and ``.attrs["notes"]`` says so.
        """
        marginal = self.marginal(given)
        table = self._by(given).div(marginal, axis=0)
        never = listing(marginal.index[marginal == 0])
        note = f"Nothing can be conditioned on {never}: the probability is 0."
        table.attrs["notes"] = [note] if never else []
        return table

    def given(self, variable: str, level: Any) -> pd.Series:
        """Return the other variable's distribution once ``variable`` is seen to be ``level``."""
        joint = self._by(variable)
        if level not in joint.index:
            raise unknown(f"level of {variable}", level, joint.index)
        row = joint.iloc[joint.index.get_loc(level)]
        if not row.any():
            raise InputError(f"{variable} is never {level!r}, so nothing can be conditioned on it")
        return row / row.sum()

    def __repr__(self) -> str:
        return f"Joint probabilities of {self.names[0]} and {self.names[1]}\n{self._joint}"
