"""What the regression and the lasso share: Gaussian noise, which needs only the rows' moments."""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.estimators.arguments import counted_values, positive_per_row
from bayestwin.estimators.linear import LinearModel
from bayestwin.interface import goodness
from bayestwin.posterior import Posterior
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.sufficient_statistics.regression import RegressionStatistics
from bayestwin.tables.rows import Counted, weights_after_dropping
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_measurements


def summarise(
    self: LinearModel,
    X: Any,
    y: Any,
    sample_weight: Any,
    earlier: RegressionStatistics | None,
    precision_weight: Any = None,
) -> RegressionStatistics:
    """Return the moments of a batch's terms and targets, without rows that ``missing`` drops."""
    table = as_table(X) if earlier is None else self.fitted_table(X)
    if not self.fit_intercept:
        table.require_columns()
    weights, n_dropped = weights_after_dropping(table, y, sample_weight, self.missing)
    targets = as_measurements(y, table.n_rows, weights)
    design = None if earlier is None else earlier.design
    precisions = None
    if precision_weight is not None:
        precisions = positive_per_row("precision_weight", precision_weight, len(targets), weights)
    statistics = RegressionStatistics.of(table, targets, weights, design, precisions)
    return replace(statistics, n_dropped=n_dropped) if n_dropped else statistics


def fit_quality(
    posterior: Posterior,
    points: Floats,
    moments: Moments,
    known_variance: float | None,
    level: float,
) -> pd.DataFrame:
    """Return the table of ``noise_sd`` and ``r_squared``, from draws of the posterior as rows."""
    values = posterior.layout.unflatten(points)
    squares = ((values["coef"] @ moments.root()[:-1, :-1].T) ** 2).sum(axis=1)
    noise: Any = known_variance
    if "noise_variance" in values:
        noise = posterior.marginal("noise_variance")
    fitted = squares / max(moments.n_observations - 1, 1)
    return goodness.fit_quality(noise, fitted, values.get("noise_variance", noise), level)


def row_precisions(precision_weight: Any, X: Any, counted: Counted) -> Floats | None:
    """Return the precision weights of the rows that count, if there are any."""
    if precision_weight is None:
        return None
    return counted_values("precision_weight", precision_weight, X, counted)
