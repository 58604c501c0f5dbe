"""Posterior predictive checks, for any model that has a textbook form.

The textbook model simulates copies of the data, each from a draw of the parameters. Every
statistic of `discrepancies` is taken on the real data and on each copy. A warning needs a
statistic that stands out more than the *most* outstanding statistic of nearly every copy, so the
chance of a false warning does not grow with the number of columns or statistics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bayestwin._typing import Floats, Integers
from bayestwin.comparison.discrepancies import Replicas, discrepancies
from bayestwin.errors import InputError
from bayestwin.estimators.base import TwinEstimator
from bayestwin.posterior import Posterior
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_weights, take_rows
from bayestwin.target import Target

if TYPE_CHECKING:
    from xarray import DataArray

    from bayestwin.comparison.result import Rows

_COPIES = 400
_FALSE_ALARM_RATE = 0.005
_MOST_CELLS = 6_000
_FEWEST_ROWS = 5
_MOST_COLUMNS_APART = 50
_MOST_WARNINGS = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictiveCheck:
    """How the real data compare with data simulated from the fitted model.

    Attributes
    ----------
    warnings
        A sentence for each variable that the model does not reproduce, worst first.
    notes
        What was checked, or why nothing was.
    variables
        The real and simulated values, worst first.
    """

    warnings: list[str] = field(default_factory=list)
    notes: list[str]
    variables: list[Replicas] = field(default_factory=list, repr=False)

    @property
    def sentences(self) -> list[str]:
        """The warnings, and then the notes."""
        return [*self.warnings, *self.notes]


def _chosen_rows(weights: Floats, most: int, rng: np.random.Generator) -> Integers:
    """Return the positions of at most so many rows, where a row of weight k counts k times."""
    ends = np.cumsum(weights.astype(np.int64))
    copies = rng.choice(ends[-1], min(most, ends[-1]), replace=False)
    return np.searchsorted(ends, np.sort(copies), side="right")


def _bounded_textbook(
    estimator: TwinEstimator, rows: "Rows", weights: Floats, rng: np.random.Generator
) -> tuple[Target, Integers]:
    """Return the textbook model on as many rows as the budget of cells allows, and those rows."""

    def build(most: int) -> tuple[Target, Integers]:
        chosen = _chosen_rows(weights, most, rng)
        X, y = take_rows(rows.X, chosen), take_rows(rows.y, chosen)
        return estimator._textbook(X, y, None), chosen

    textbook, chosen = build(_MOST_CELLS)
    observed = [textbook.model.rvs_to_values[rv] for rv in textbook.model.observed_RVs]
    cells = sum(np.size(each.eval(mode="FAST_COMPILE")) for each in observed)
    if cells <= _MOST_CELLS:
        return textbook, chosen
    return build(max(len(chosen) * _MOST_CELLS // cells, _FEWEST_ROWS))


def _variables(real: "DataArray", copies: "DataArray", rows: Integers) -> Iterator[Replicas]:
    """Yield a variable whole or, if it has a few columns of measurements, a column at a time."""
    values = np.concatenate([real.to_numpy()[None], copies.to_numpy()[0]]).astype(float)
    name, discrete = str(real.name), copies.dtype.kind in "biu"
    if real.ndim == 2 and not discrete and real.shape[1] <= _MOST_COLUMNS_APART:
        for column, label in enumerate(real[real.dims[1]].to_numpy()):
            yield Replicas(
                name=f"{name}[{label}]", values=values[..., column], rows=rows, discrete=False
            )
    else:
        owners = np.repeat(rows, real.size // len(rows))
        yield Replicas(
            name=name, values=values.reshape(len(values), -1), rows=owners, discrete=discrete
        )


def judge(variables: list[Replicas], n_parameters: int) -> tuple[list[Replicas], list[str]]:
    """Return the variables, worst first, and a warning for each that stands out."""
    found = [discrepancies(variable, n_parameters) for variable in variables]
    scores = [np.array([each.scores() for each in group]) for group in found]
    worst_of_copies = np.concatenate(scores)[:, 1:].max(axis=0)
    limit = np.quantile(worst_of_copies, 1 - _FALSE_ALARM_RATE, method="higher")
    order = np.argsort([-each[:, 0].max() for each in scores], kind="stable")
    warnings = []
    for at in order:
        pairs = zip(found[at], scores[at][:, 0], strict=True)
        if faults := [each.meaning for each, score in pairs if score > limit]:
            warnings.append(f"In {variables[at].name!r}, {'; '.join(faults)}.")
    if (unshown := len(warnings) - _MOST_WARNINGS) > 0:
        warnings[_MOST_WARNINGS:] = [f"The model fails to reproduce {unshown} more variables."]
    return [variables[at] for at in order], warnings


def check_predictions(
    estimator: TwinEstimator, rows: "Rows", draws: Floats, seed: int
) -> PredictiveCheck:
    """Compare the rows with copies simulated from the posterior, at a bounded cost.

    ``draws``, of shape (chain, draw, component), serve only if there are no exact draws.
    """
    from bayestwin.inference.row_groups import replicate

    def unchecked(reason: str) -> PredictiveCheck:
        return PredictiveCheck(notes=[f"There is no predictive check: {reason}."])

    rng, posterior = np.random.default_rng(seed), estimator.posterior_
    n_rows = as_table(rows.X, flat=True, sparse=True).n_rows
    given = as_weights(rows.sample_weight, n_rows)
    weights = np.ones(n_rows) if given is None else given
    if (weights % 1).any() or weights.sum() >= 2**62:
        return unchecked("these weights are not counts of rows, so no data can be simulated")
    if weights.sum() < _FEWEST_ROWS:
        return unchecked(f"it takes at least {_FEWEST_ROWS} rows")
    if isinstance(posterior, Posterior):
        points = posterior.sample(_COPIES, rng)
    else:
        points = rng.choice(draws.reshape(-1, draws.shape[-1]), _COPIES)
    if not np.isfinite(points).all():
        return unchecked("some draws of the parameters are not finite")
    try:
        textbook, chosen = _bounded_textbook(estimator, rows, weights, rng)
    except InputError as error:
        return unchecked(f"on the rows chosen for it, {error}")

    tree = replicate(textbook, points[None], int(rng.integers(2**31)))
    variables = [
        variable
        for name, real in tree["observed_data"].to_dataset().items()
        if real.size
        for variable in _variables(
            real,
            tree["posterior_predictive"].to_dataset()[name],
            chosen[textbook.rows.get(str(name), np.arange(len(real)))],
        )
    ]
    variables, warnings = judge(variables, posterior.layout.size)
    part = rows.subsample or len(chosen) < weights.sum()
    data = f"a random {len(chosen):,} of the rows" if part else "the data"
    note = (
        f"Hardly any of {_COPIES} data sets simulated from the model depart from it as far as "
        f"{data}. Its intervals and probabilities may mislead."
        if warnings
        else f"Nothing tested sets {data} apart from {_COPIES} data sets simulated from the model. "
        "That does not prove the model right."
    )
    return PredictiveCheck(warnings=warnings, notes=[note], variables=variables)
