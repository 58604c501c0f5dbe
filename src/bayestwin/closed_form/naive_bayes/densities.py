"""One column's distribution in each class, as a table."""

from typing import Any

import numpy as np
import pandas as pd

from bayestwin.closed_form.naive_bayes import counts
from bayestwin.closed_form.naive_bayes.columns import Categorical, Conditional, Gaussian
from bayestwin.closed_form.naive_bayes.predictive import Predictive
from bayestwin.errors import InputError, listing, quote
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.tables.table import Table, as_table

_GRID = 400


def _typical_values(conditional: Conditional, index: int) -> Any:
    if isinstance(conditional, Gaussian):
        centre, margin = conditional.location[:, index], 4 * conditional.scale[:, index]
        if conditional.logged is not None and conditional.logged[index]:
            return np.exp(np.linspace((centre - margin).min(), (centre + margin / 2).max(), _GRID))
        return np.linspace((centre - margin).min(), (centre + margin).max(), _GRID)
    if isinstance(conditional, Categorical):
        return list(conditional.levels[index])
    if not isinstance(conditional, counts.Rates):
        return [False, True]
    mean, variance = (each[:, index] for each in conditional.moments)
    margin = 4 * np.sqrt(variance) + 1
    grid = np.linspace(max((mean - margin).min(), 0), (mean + margin).max(), _GRID)
    return np.unique(grid.astype(np.int64))


def column_densities(
    joint: Predictive, statistics: NaiveBayesStatistics, column: int, values: Any
) -> pd.DataFrame:
    """Return the density of each of the ``values`` (rows) in each class (columns).

    In a zero-inflated column, zero has a probability and any other value a density.
    """
    schema, name = statistics.schema, statistics.schema.names[column]
    if not (parts := [each for each in joint.conditionals if column in each.columns]):
        raise InputError(f"column {quote(name)} is left out of the model; notes_ says why")
    if isinstance(conditional := parts[0], counts.Multinomial | counts.Text):
        raise InputError(
            f"the distribution of {quote(name)} depends on the length of its multinomial block; "
            "see word_probability in summary()"
        )
    index = int(np.searchsorted(conditional.columns, column))
    values = pd.Series(_typical_values(conditional, index) if values is None else values, name=name)
    if values.isna().any():
        raise InputError(f"a missing value of {quote(name)} has no density; drop it from values")
    blank = pd.Series(np.full(len(values), np.nan))
    series = tuple(values if at == column else blank for at in range(len(schema.names)))
    unseen: dict[str, set[Any]] = {}
    logs = np.zeros((len(joint.class_probability), len(values)))
    for each in parts:
        each.add_scores(logs, Table(schema, len(values), series=series), unseen)
    if column in statistics.logged and isinstance(conditional, Gaussian):
        numbers = as_table(values, flat=True).numbers(0)
        logs -= np.log(np.where(numbers > 0, numbers, 1.0))
        logs[:, (numbers < 0) | ((numbers == 0) & (len(parts) == 1))] = -np.inf
    elif unseen:
        raise InputError(f"{listing(unseen[name])} is not among the fitted levels of {quote(name)}")
    if isinstance(conditional, counts.Rates):
        numbers = as_table(values, flat=True).numbers(0).astype(float)
        logs = conditional.log_probability(numbers[:, None], [index])[..., 0]
    return pd.DataFrame(np.exp(logs).T, index=pd.Index(values))
