"""Posterior predictive checks, for any model that has a textbook form.

The textbook model simulates copies of the data, each from a draw of the parameters. Every
statistic of `discrepancies` is taken on the real data and on each copy. A warning needs a
statistic that stands out more than the *most* outstanding statistic of nearly every copy, so the
chance of a false warning does not grow with the number of columns or statistics.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.comparison.discrepancies import Dependence, causes, dependence, discrepancies
from bayestwin.comparison.remedies import remedies
from bayestwin.comparison.replicas import Kind, Replicas, joined, split
from bayestwin.comparison.rows import Rows, already_warned
from bayestwin.errors import InputError, Message, quote
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface.presentable import WeighsColumns
from bayestwin.interface.protocols import HasTwins
from bayestwin.model_twin.base import BaseTwin
from bayestwin.posterior import Posterior
from bayestwin.tables.table import as_table
from bayestwin.target import Target

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree

CAVEAT = "A pass means that the computation is right, not that the model suits the data."

_WEIGHTED = "Correlations between columns are not tested, since the weights allow for them."
_COPIES = 400
_FALSE_ALARM_RATE = 0.005
_MOST_CELLS = 10_000
_MOST_OWN_CELLS = 25_000
_COST_OF_A_LABEL = 4  # in cells; PyTensor draws categories one at a time
_LEVELS_IN_A_CELL = 50  # and each draw reads the probability of every level
_FEWEST_ROWS = 5
_MOST_COLUMNS_APART = 60
_MOST_WARNINGS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictiveCheck:
    """How the real data compare with data simulated from the fitted model.

    A linear model's target is tested for a bend (a square and a cube) along its first 60 numeric
    columns, and measurements also for a fan. Labels of two levels are tested for a bend in the
    residuals. Where a bend is found, other faults are named only if they remain without it. A
    whole-number weight counts as copies.

    For your own model the columns are the floats in its ``pm.Data``. It is not checked if it
    observes more than 25,000 values.

    Attributes
    ----------
    warnings
        A sentence for each column that the model does not reproduce, worst first, and what
        to try.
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


def _unchecked(reason: object) -> PredictiveCheck:
    return PredictiveCheck(notes=[Message("There is no predictive check: ", reason, ".")])


def _unsimulated(error: Exception) -> PredictiveCheck:
    cause, _, _ = str(error).partition("\n")
    return _unchecked(f"PyMC cannot simulate these data ({cause or type(error).__name__})")


def _kind(rv: Any) -> Kind:
    if getattr(rv.owner.op, "name", None) in ("bernoulli", "categorical"):
        return "label"
    return "count" if np.dtype(rv.dtype).kind in "iu" else "measurement"


def _cost(model: "pm.Model") -> int:
    cost = 0
    for rv in model.observed_RVs:
        cells = np.asarray(model.rvs_to_values[rv].eval(mode="FAST_COMPILE"))
        labels = getattr(rv.owner.op, "name", None) == "categorical"
        each = _COST_OF_A_LABEL + int(cells.max(initial=0)) // _LEVELS_IN_A_CELL if labels else 1
        cost += cells.size * each
    return cost


def _bounded_textbook(
    estimator: TwinEstimator, rows: Rows, weights: Floats, rng: np.random.Generator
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
    dense = max(500_000 // max(estimator.n_features_in_, 1), 20)
    textbook, chosen = build(min(_MOST_CELLS, dense))
    if (cost := _cost(textbook.model)) <= _MOST_CELLS:
        return textbook, chosen
    return build(max(len(chosen) * _MOST_CELLS // cost, _FEWEST_ROWS))


def _replicas(tree: "DataTree", rv: Any, owners: Integers | None) -> Replicas:
    """Read one observed variable and its copies. ``owners`` are the rows along its first axis."""
    real = np.atleast_1d(tree["observed_data"].dataset[rv.name].to_numpy())
    copies = tree["posterior_predictive"].dataset[rv.name].to_numpy()[0]
    return Replicas(
        name=rv.name,
        values=np.vstack([real.ravel(), copies.reshape(len(copies), -1)]).astype(float),
        rows=np.repeat(np.arange(len(real)) if owners is None else owners, real.size // len(real)),
        kind=_kind(rv),
    )


def _by_column(
    tree: "DataTree", textbook: Target, estimator: TwinEstimator, rows: Rows
) -> Iterator[Replicas]:
    """Yield the real and simulated cells of the target and of each column, under their names."""
    table = estimator.fitted_table(rows.X, flat=True, sparse=True)
    unnamed = table.flat and not table.schema.named
    pooled = unnamed or table.sparse or len(table.names) > _MOST_COLUMNS_APART
    for rv in textbook.model.observed_RVs:
        variable = _replicas(tree, rv, textbook.rows.get(rv.name))
        shape, columns = tree["observed_data"].dataset[rv.name].shape, textbook.columns.get(rv.name)
        if columns is None and np.prod(shape[1:]) == len(table.names):
            columns = np.arange(len(table.names))
        if rv.name == "y" and rows.y is not None:
            target = as_table(rows.y, flat=True)
            name = target.names[0] if target.schema.named else rv.name
            levels = getattr(estimator, "classes_", ()) if variable.kind == "label" else ()
            yield replace(variable, name=name, levels=list(levels))
        elif pooled or columns is None:
            yield variable
        else:
            columns = np.broadcast_to(columns, shape).ravel()
            yield from split(variable, columns, table.names, estimator.fitted_levels())


def _given(variables: list[Replicas], columns: Mapping[str, Floats]) -> list[Replicas]:
    """Return the variables. If there is only one, these columns become its predictors."""
    if len(variables) != 1:
        return variables
    (target,), chosen = variables, list(columns)[:_MOST_COLUMNS_APART]
    found = {name: columns[name][target.rows].astype(float) for name in chosen}
    return [replace(target, predictors={n: x for n, x in found.items() if np.isfinite(x).all()})]


def _numeric_columns(estimator: TwinEstimator, rows: Rows) -> dict[str, Floats]:
    """Return the columns that a linear model reads as quantities. Other models have none."""
    if not hasattr(estimator, "coef_names_"):
        return {}
    table, labelled = estimator.fitted_table(rows.X), estimator.fitted_levels()
    return {name: table.numbers(at) for at, name in enumerate(table.names) if at not in labelled}


def _data_columns(constants: Mapping[Any, Any], variable: Replicas) -> dict[str, Floats]:
    """Return the columns of floats among a model's data that have a value for each cell."""
    found = {}
    for name, data in constants.items():
        values = np.asarray(data)
        if values.dtype.kind == "f" and values.shape[:1] == variable.rows.shape and values.ndim < 3:
            for at, column in enumerate(values.reshape(len(values), -1).T):
                found[name if values.ndim == 1 else f"{name}[:, {at}]"] = column
    return {name: x for name, x in found.items() if not np.array_equal(x, variable.values[0])}


def _judged(
    variables: list[Replicas], rows: list[Rows], joint: Dependence | None, model: Any, data: str
) -> PredictiveCheck:
    """Return the check, with a warning for what stands out. ``rows`` are those of each variable."""
    n_parameters, weighted = model.twin_pair().layout.size, isinstance(model, WeighsColumns)
    found = [discrepancies(*pair, n_parameters) for pair in zip(variables, rows, strict=True)]
    scores = [np.array([each.scores() for each in group]) for group in found]
    joint_scores = [] if joint is None or weighted else [joint.discrepancy.scores()]
    worst_of_copies = np.vstack([*scores, *joint_scores])[:, 1:].max(axis=0)
    limit = np.quantile(worst_of_copies, 1 - _FALSE_ALARM_RATE, method="higher")

    order = np.argsort([-each[:, 0].max() for each in scores], kind="stable")
    warnings: list[str] = []
    for at in order:
        pairs = zip(found[at], scores[at][:, 0], strict=True)
        if faults := [each for each, score in pairs if score > limit]:
            faults = causes(faults, variables[at], rows[at], n_parameters, limit)
            meanings = "; ".join(each.meaning for each in faults)
            measured, given = variables[at].kind == "measurement", rows[at].per_row
            advice = remedies(
                [each.fault for each in faults], model, measured=measured, given=given
            )
            warnings.append(Message(f"In {quote(variables[at].name)}, {meanings}.", advice))
    if (unshown := len(warnings) - _MOST_WARNINGS) > 1:
        warnings[_MOST_WARNINGS:] = [f"{unshown} more columns depart from the model."]
    if joint is not None and not weighted and joint_scores[0][0] > limit:
        advice = remedies([joint.discrepancy.fault], model, measured=False)
        warnings.append(Message(joint.discrepancy.meaning, advice))
    note = (
        f"Hardly any of {_COPIES} data sets simulated from the model depart from it as far as "
        f"{data}. Its intervals and probabilities may mislead."
        if warnings
        else f"Nothing tested sets {data} apart from {_COPIES} data sets simulated from the model. "
        "That does not prove the model right."
    )
    notes, ranked = [note, _WEIGHTED] if weighted else [note], [variables[at] for at in order]
    return PredictiveCheck(warnings=warnings, notes=notes, variables=ranked, dependence=joint)


def check_observed(
    twin: HasTwins, target: Target, constants: Mapping[Any, Any] | None = None
) -> PredictiveCheck:
    """Do as `check_predictions` does, for a model that holds its own data.

    ``constants`` are its ``pm.Data`` by name, against which the residuals are tested.
    """
    from bayestwin.inference.row_groups import replicate

    rng, model = np.random.default_rng(0), target.model
    if (cost := _cost(model)) < _FEWEST_ROWS:
        return _unchecked(f"it takes at least {_FEWEST_ROWS} observed values")
    if cost > _MOST_OWN_CELLS:
        return _unchecked(f"the model observes too many values (the limit is {_MOST_OWN_CELLS:,})")
    try:
        tree = replicate(target, twin.twin_pair().reference.probes(_COPIES, rng)[None], 0)
    except (NotImplementedError, TypeError, ValueError) as error:
        return _unsimulated(error)
    variables, rows = [_replicas(tree, rv, None) for rv in model.observed_RVs], []
    for variable in variables:
        observed = tree["observed_data"].dataset[variable.name]
        first = observed.dims[0] if observed.dims else None
        labels = observed.indexes[first] if model.coords.get(first) else None
        rows.append(Rows(None if labels is None else labels.to_series()))
    variables = _given(variables, _data_columns(constants or {}, variables[0]))
    return _judged(variables, rows, None, twin, "the data")


def judged_again(
    check: PredictiveCheck, model: HasTwins, rows: Rows, **known: Any
) -> PredictiveCheck:
    """Judge the copies of one observed variable again, given its rows and more of its fields."""
    if len(check.variables) != 1:
        return check
    return _judged([replace(check.variables[0], **known)], [rows], None, model, "the data")


def check_twin(twin: BaseTwin) -> PredictiveCheck:
    """Do as `check_observed` does, for the twin of a user's model."""
    groups = twin.sample(draws=1, chains=1, seed=0).children
    return check_observed(twin, twin.twin_pair().textbook(), groups.get("constant_data"))


@already_warned()
def check_predictions(
    estimator: TwinEstimator, rows: Rows, draws: Floats, seed: int = 0
) -> PredictiveCheck:
    """Compare the rows with copies simulated from the posterior, at a bounded cost.

    ``draws``, of shape (chain, draw, component), serve only if there are no exact draws. A
    comparison leaves ``seed`` alone, so that the same data always get the same diagnosis.
    """
    from bayestwin.inference.row_groups import replicate

    rng, posterior = np.random.default_rng(seed), estimator.twin_pair().reference
    weights = estimator.row_weights(rows.X, rows.y, rows.sample_weight)
    if (weights % 1).any() or weights.sum() >= 2**62:
        return _unchecked("these weights are not counts of rows, so no data can be simulated")
    if weights.sum() < _FEWEST_ROWS:
        return _unchecked(f"it takes at least {_FEWEST_ROWS} rows")
    if isinstance(posterior, Posterior):
        points = posterior.sample(_COPIES, rng)
    else:
        points = rng.choice(draws.reshape(-1, draws.shape[-1]), _COPIES)
    if not np.isfinite(points).all():
        return _unchecked("some draws of the parameters are not finite")
    try:
        textbook, chosen = _bounded_textbook(estimator, rows, weights, rng)
    except InputError as error:
        return _unchecked(Message("on the rows chosen for it, ", error))
    if not textbook.model.observed_RVs:
        return _unchecked("the model cannot simulate these data")

    try:
        tree = replicate(textbook, points[None], int(rng.integers(2**31)))
    except (NotImplementedError, TypeError, ValueError) as error:
        return _unsimulated(error)
    variables = joined(list(_by_column(tree, textbook, estimator, rows)))
    part = rows.subsample or len(chosen) < weights.sum()
    data = f"a random {len(chosen):,} of the rows" if part else "the data"
    checked = rows.take(chosen)
    variables = _given(variables, _numeric_columns(estimator, checked))
    return _judged(variables, [checked] * len(variables), dependence(variables), estimator, data)
