"""Posterior predictive checks, for any model that has a textbook form.

The textbook model simulates copies of the data, each from a draw of the parameters. Every
statistic of `discrepancies` is taken on the real data and on each copy. A warning needs a
statistic that stands out more than the *most* outstanding statistic of nearly every copy, so the
chance of a false warning does not grow with the number of columns or statistics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.comparison.discrepancies import Dependence, dependence, discrepancies
from bayestwin.comparison.replicas import Kind, Replicas, joined, split
from bayestwin.errors import InputError
from bayestwin.estimators.base import TwinEstimator
from bayestwin.posterior import Posterior
from bayestwin.tables.table import as_table
from bayestwin.target import Target

if TYPE_CHECKING:
    from bayestwin.comparison.result import Rows

CAVEAT = "A pass means that the computation is right, not that the model suits the data."

_COPIES = 400
_FALSE_ALARM_RATE = 0.005
_MOST_CELLS = 10_000
_COST_OF_A_LABEL = 4  # in cells; PyTensor draws categories one at a time
_FEWEST_ROWS = 5
_MOST_COLUMNS_APART = 60
_MOST_WARNINGS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictiveCheck:
    """How the real data compare with data simulated from the fitted model.

    Attributes
    ----------
    warnings
        A sentence for each column that the model does not reproduce, worst first.
    notes
        What was checked, or why nothing was.
    variables
        The real and simulated values of each column, worst first.
    dependence
        The same for correlations between columns, if the model covers several.
    """

    warnings: list[str] = field(default_factory=list)
    notes: list[str]
    variables: list[Replicas] = field(default_factory=list, repr=False)
    dependence: Dependence | None = field(default=None, repr=False)

    @property
    def sentences(self) -> list[str]:
        """The warnings, and then the notes."""
        return [*self.warnings, *self.notes]


def _kind(rv: Any) -> Kind:
    if rv.owner.op.name in ("bernoulli", "categorical"):
        return "label"
    return "count" if np.dtype(rv.dtype).kind in "iu" else "measurement"


def _cost(textbook: Target) -> int:
    model = textbook.model
    return sum(
        np.size(model.rvs_to_values[rv].eval(mode="FAST_COMPILE"))
        * (_COST_OF_A_LABEL if rv.owner.op.name == "categorical" else 1)
        for rv in model.observed_RVs
    )


def _bounded_textbook(
    estimator: TwinEstimator, rows: "Rows", weights: Floats, rng: np.random.Generator
) -> tuple[Target, Integers]:
    """Return the textbook model on as many rows as the budget allows, and those rows' positions.

    A row of weight k counts as k rows.
    """
    pair, ends = estimator.twin_pair(), np.cumsum(weights.astype(np.int64))

    def build(most: int) -> tuple[Target, Integers]:
        copies = rng.choice(ends[-1], min(most, ends[-1]), replace=False)
        chosen = np.searchsorted(ends, np.sort(copies), side="right")
        return replace(rows.take(chosen), sample_weight=None).textbook(pair), chosen

    # The first try is small enough for a sparse table to be made dense.
    textbook, chosen = build(min(_MOST_CELLS, max(500_000 // estimator.n_features_in_, 20)))
    if (cost := _cost(textbook)) <= _MOST_CELLS:
        return textbook, chosen
    return build(max(len(chosen) * _MOST_CELLS // cost, _FEWEST_ROWS))


def _simulated(
    textbook: Target, points: Floats, rows: "Rows", chosen: Integers, seed: int
) -> Iterator[Replicas]:
    from bayestwin.inference.row_groups import replicate

    tree = replicate(textbook, points[None], seed)
    for rv in textbook.model.observed_RVs:
        real = tree["observed_data"].dataset[rv.name].to_numpy()
        copies = tree["posterior_predictive"].dataset[rv.name].to_numpy()[0]
        owners = textbook.rows.get(rv.name, np.arange(len(real)))
        variable = Replicas(
            name=rv.name,
            values=np.vstack([real.ravel(), copies.reshape(len(copies), -1)]).astype(float),
            rows=np.repeat(owners, real.size // len(real)),
            kind=_kind(rv),
        )
        table = as_table(rows.y if rv.name == "y" else rows.X, flat=True, sparse=True)
        if table.sparse or len(table.names) > _MOST_COLUMNS_APART:
            yield variable
        else:
            yield from split(variable, table, chosen)


def _judged(
    variables: list[Replicas], checked: "Rows", n_parameters: int, data: str
) -> PredictiveCheck:
    found = [discrepancies(variable, checked.place, n_parameters) for variable in variables]
    scores = [np.array([each.scores() for each in group]) for group in found]
    joint = dependence(variables)
    joint_scores = [] if joint is None else [joint.discrepancy.scores()]
    worst_of_copies = np.vstack([*scores, *joint_scores])[:, 1:].max(axis=0)
    limit = np.quantile(worst_of_copies, 1 - _FALSE_ALARM_RATE, method="higher")

    order = np.argsort([-each[:, 0].max() for each in scores], kind="stable")
    warnings = []
    for at in order:
        pairs = zip(found[at], scores[at][:, 0], strict=True)
        if faults := [each.meaning for each, score in pairs if score > limit]:
            warnings.append(f"In {variables[at].name!r}, {'; '.join(faults)}.")
    if (unshown := len(warnings) - _MOST_WARNINGS) > 1:
        warnings[_MOST_WARNINGS:] = [f"{unshown} more columns depart from the model."]
    if joint is not None and joint_scores[0][0] > limit:
        warnings.append(joint.discrepancy.meaning)
    note = (
        f"Hardly any of {_COPIES} data sets simulated from the model depart from it as far as "
        f"{data}. Its intervals and probabilities may mislead."
        if warnings
        else f"Nothing tested sets {data} apart from {_COPIES} data sets simulated from the model. "
        "That does not prove the model right."
    )
    ranked = [variables[at] for at in order]
    return PredictiveCheck(warnings=warnings, notes=[note], variables=ranked, dependence=joint)


def check_predictions(
    estimator: TwinEstimator, rows: "Rows", draws: Floats, seed: int
) -> PredictiveCheck:
    """Compare the rows with copies simulated from the posterior, at a bounded cost.

    ``draws``, of shape (chain, draw, component), serve only if there are no exact draws.
    """

    def unchecked(reason: str) -> PredictiveCheck:
        return PredictiveCheck(notes=[f"There is no predictive check: {reason}."])

    rng, posterior = np.random.default_rng(seed), estimator.twin_pair().reference
    weights = estimator.row_weights(rows.X, rows.y, rows.sample_weight)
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
    if not textbook.model.observed_RVs:
        return unchecked("the model cannot simulate these data")

    variables = joined(list(_simulated(textbook, points, rows, chosen, int(rng.integers(2**31)))))
    part = rows.subsample or len(chosen) < weights.sum()
    data = f"a random {len(chosen):,} of the rows" if part else "the data"
    return _judged(variables, rows.take(chosen), posterior.layout.size, data)
