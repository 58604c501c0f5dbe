"""One column's distribution in each class, as a table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayestwin.closed_form.naive_bayes import counts
from bayestwin.closed_form.naive_bayes.columns import Categorical, Conditional, Gaussian
from bayestwin.closed_form.naive_bayes.predictive import Predictive
from bayestwin.errors import InputError, listing
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.tables.table import Table, as_table

_GRID = 400


def _typical_values(conditional: Conditional, index: int) -> Any:
    if isinstance(conditional, Gaussian):
        centre, margin = conditional.location[:, index], 4 * conditional.scale[:, index]
        return np.linspace((centre - margin).min(), (centre + margin).max(), _GRID)
    if isinstance(conditional, Categorical):
        return list(conditional.levels[index])
    if isinstance(conditional, counts.NegativeBinomial):
        mean = conditional.shape[:, index] / conditional.rate[:, index]
        variance = mean * (1 + 1 / conditional.rate[:, index])
    elif isinstance(conditional, counts.Poisson):
        mean = variance = conditional.rate[:, index]
    else:
        return [False, True]
    margin = 4 * np.sqrt(variance) + 1
    grid = np.linspace(max((mean - margin).min(), 0), (mean + margin).max(), _GRID)
    return np.unique(grid.astype(np.int64))


def column_densities(
    joint: Predictive, statistics: NaiveBayesStatistics, column: int, values: Any
) -> pd.DataFrame:
    """Return the density of each of the ``values`` (rows) in each class (columns)."""
    schema, name = statistics.schema, statistics.schema.names[column]
    conditional = next((each for each in joint.conditionals if column in each.columns), None)
    if conditional is None:
        raise InputError(f"column {name!r} is left out of the model; notes_ says why")
    if isinstance(conditional, counts.Multinomial):
        raise InputError(
            f"the distribution of {name!r} depends on the length of its multinomial block; see "
            "word_probability in summary()"
        )
    index = int(np.searchsorted(conditional.columns, column))
    values = pd.Series(_typical_values(conditional, index) if values is None else values, name=name)
    if values.isna().any():
        raise InputError(f"a missing value of {name!r} has no density; drop it from values")
    blank = pd.Series(np.full(len(values), np.nan))
    series = tuple(values if at == column else blank for at in range(len(schema.names)))
    unseen: dict[str, set[Any]] = {}
    logs = np.zeros((len(joint.class_probability), len(values)))
    conditional.add_scores(logs, Table(schema, len(values), series=series), unseen)
    if unseen:
        raise InputError(f"{listing(unseen[name])} is not among the fitted levels of {name!r}")
    if isinstance(conditional, counts.Poisson | counts.NegativeBinomial):
        logs -= special.gammaln(as_table(values, flat=True).numbers(0) + 1)
    return pd.DataFrame(np.exp(logs).T, index=pd.Index(values))
