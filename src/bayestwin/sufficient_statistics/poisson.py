"""The statistics of columns of counts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, Model, Row, quote
from bayestwin.tables.rows import finite_rows
from bayestwin.tables.table import FILL_OR_DROP, Schema, Table

_LARGEST_COUNT = 2**53  # past this, floats skip whole numbers


def count_rows(table: Table, missing: str, weights: Floats | None = None) -> Floats:
    """Return what `finite_rows` does, if every cell is a count."""
    rows = finite_rows(table, missing, weights)
    for fault, faulty in (
        ("Negative values", rows < 0),
        ("Fractions", rows != np.floor(rows)),
        ("Values above 2**53", rows > _LARGEST_COUNT),
    ):
        if faulty.any():
            row, column = np.argwhere(faulty)[0]
            raise InputError(
                f"{fault} in data are not counts: column {quote(table.names[column])} has "
                f"{rows[row, column]} ",
                Row(int(row)),
                "; correct it, or model measurements with ",
                Model("BayesianGaussian"),
            )
    return rows


@dataclass(frozen=True, kw_only=True, eq=False)
class PoissonStatistics:
    """All that a Poisson likelihood needs of some columns.

    Attributes
    ----------
    flat
        Whether they came as one-dimensional input.
    count, total
        The total weight of the rows, and the weighted sum of each column.
    log_factorials
        The likelihood's constant: the weighted sum, over all cells, of the log factorial less the
        count times the log exposure.
    n_dropped
        The number of rows that were left out for missing cells.
    exposure
        The weighted sum of the rows' exposures, or None if each is 1.
    """

    schema: Schema
    flat: bool
    count: float
    total: Floats
    log_factorials: float
    n_dropped: int = 0
    exposure: float | None = None

    @classmethod
    def of(
        cls, table: Table, weights: Floats | None, exposure: Floats | None = None
    ) -> "PoissonStatistics":
        """Summarise a table whose cells are all counts."""
        rows = count_rows(table, FILL_OR_DROP, weights)
        copies = np.ones(len(rows)) if weights is None else weights
        constants = special.gammaln(rows + 1)
        if exposure is not None:
            constants -= rows * np.log(exposure)[:, None]
        return cls(
            schema=table.schema,
            flat=table.flat,
            count=float(copies.sum()),
            total=copies @ rows,
            log_factorials=float((copies @ constants).sum()),
            exposure=None if exposure is None else float(copies @ exposure),
        )

    @property
    def total_exposure(self) -> float:
        """What the totals are counts in: the exposure or, without one, the rows."""
        return self.count if self.exposure is None else self.exposure

    def merge(self, other: "PoissonStatistics") -> "PoissonStatistics":
        """Return the statistics of both sets of rows."""
        order = self.schema.order_in(other.schema, "the first model")
        exposed = self.exposure is not None or other.exposure is not None
        return replace(
            self,
            count=self.count + other.count,
            total=self.total + other.total[order],
            log_factorials=self.log_factorials + other.log_factorials,
            n_dropped=self.n_dropped + other.n_dropped,
            exposure=self.total_exposure + other.total_exposure if exposed else None,
        )
