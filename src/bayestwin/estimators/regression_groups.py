"""Whole groups of rows left out of a regression that itself knows no groups."""

from collections.abc import Callable, Collection
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.solution import Solution
from bayestwin.errors import ImproperPosteriorError, InputError, Option, quote
from bayestwin.posterior import Posterior
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.sufficient_statistics.multilevel.groupings import (
    Grouping,
    read_groups,
    with_dates_as_text,
)
from bayestwin.sufficient_statistics.regression import regression_moments
from bayestwin.tables.labels import label_array
from bayestwin.tables.table import FILL_OR_REMOVE, Schema, Table, as_table


def named_grouping(by: Any, table: Table) -> Grouping:
    """Return the one grouping that the argument names."""
    if not isinstance(by, str) or len(groupings := read_groups(by, table.schema)) > 1:
        given = quote(by) if isinstance(by, str) else f"a {type(by).__name__}"
        raise InputError(
            Option("by"), f" must name one column of X, or two as 'a:b', and not be {given}"
        )
    return groupings[0]


def without_columns(table: Table, names: Collection[str]) -> Table:
    """Return the table without columns that only hold groups."""
    if not names:
        return table
    if not table.series:
        raise InputError(
            "a column that only holds the groups of ",
            Option("by"),
            " needs a name; give X as a frame",
        )
    pairs = zip(table.names, table.series, strict=True)
    columns = {name: values.array for name, values in pairs if name not in names}
    return as_table(pd.DataFrame(columns, index=range(table.n_rows)))


def without_grouping(
    X: Any, by: Any, fitted: Schema, row_weights: Callable[..., Floats], *rest: Any
) -> tuple[Table, pd.Series]:
    """Return the table without any columns that only hold its groups, and each row's group."""
    grouping = named_grouping(by, table := as_table(X))
    own = without_columns(table, set(grouping.columns) - set(fitted.names))
    dated = with_dates_as_text(table, (grouping,))
    labels = grouping.labels(dated, FILL_OR_REMOVE, row_weights(own, *rest))
    return own, pd.Series(label_array(labels.levels)[labels.codes], name=by)


def coded_groups(groups: pd.Series) -> tuple[Integers, pd.Index]:
    """Return each row's place among the groups' sorted labels, and those labels."""
    codes, labels = pd.factorize(groups, sort=True)
    if len(labels) < 2:
        raise InputError(f"{quote(groups.name)} has one group, so no rows would be left")
    return codes, labels.rename(groups.name)


def group_log_densities(
    posterior: Posterior,
    refit: Callable[[Moments], Solution[Any]],
    terms: Floats,
    y: Floats,
    weights: Floats | None,
    precisions: Floats | None,
    groups: pd.Series,
    known_variance: float | None,
) -> pd.Series:
    """Return the log density of each group's rows given the others'.

    By Bayes' rule it is the group's likelihood, times the posterior without the group, over the
    whole posterior, at any one point. That holds under an improper prior too.
    """
    codes, labels = coded_groups(groups)
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    copies, scales = (np.ones(len(y)) if each is None else each for each in (weights, precisions))
    parts = [regression_moments([terms[at]], y[at], copies[at], scales[at]) for at in members]
    before = list(accumulate(parts[:-1], Moments.merge))
    after = list(accumulate(parts[:0:-1], Moments.merge))[::-1]
    others = [after[0], *map(Moments.merge, before, after[1:]), before[-1]]

    values = posterior.layout.unflatten(point := posterior.mode())
    variances = (known_variance or values["noise_variance"]) / scales
    residuals = y - terms @ values["coef"] - values.get("intercept", 0.0)
    likelihoods = -copies * (residuals**2 / variances + np.log(2 * np.pi * variances)) / 2
    densities = []
    for label, at, moments in zip(labels.tolist(), members, others, strict=True):
        try:
            if (rest := refit(moments).posterior) is None:
                raise ImproperPosteriorError
        except ImproperPosteriorError:
            raise InputError(
                f"without the group {quote(label)} the posterior is improper; use a more "
                "informative prior"
            ) from None
        change = float(rest.logpdf(point) - posterior.logpdf(point))
        densities.append(likelihoods[at].sum() + change)
    return pd.Series(densities, labels, name="log_density")
