"""What to try when the data depart from a model, for each way in which they can."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from sklearn.base import BaseEstimator, is_classifier, is_regressor

from bayestwin.errors import Message, Model, Option
from bayestwin.formulas.fitted import FormulaFit

type Fault = Literal[
    "serial", "groups", "tails", "prior", "skew", "clusters", "bend", "fan", "counts", "correlation"
]

_ROBUST = Model("BayesianRobustRegression")
_MULTILEVEL = Model("BayesianMultilevelRegression")
_WEIGHTED = Model("WeightedNaiveBayes")
_GROUPS = Message(_MULTILEVEL, ", with their column as ", Option("groups"))
_OWN_MODEL = " in PyMC, and check its draws with bayestwin.twin"

# The answer for any model: a change to its columns or prior, or else to its form.
_ADJUSTMENTS: dict[Fault, str] = {
    "prior": "Check the prior's centre and scale, and any variance given as known",
    "skew": "If the values are positive, model their logarithm",
    "clusters": "Look for a column that tells the clusters apart",
    "bend": "Add a square or a product of columns, or take logarithms",
}
_EXTENSIONS: dict[Fault, str] = {
    "serial": "an autoregressive or group term",
    "groups": "an effect for each group",
    "tails": "Student-t noise",
    "fan": "a noise sd that varies",
    "counts": "an overdispersed or zero-inflated likelihood",
    "correlation": "a joint distribution of the columns",
}
_FOR_MEASUREMENTS: dict[Fault, Message] = {
    "serial": Message(
        "If the rows come in groups, try ", _GROUPS, "; if they are a series, add lagged values"
    ),
    "groups": Message("Try ", _GROUPS),
    "tails": Message("Try ", _ROBUST, ", whose noise has heavy tails"),
}
_SHAPES: tuple[Fault, ...] = ("tails", "skew", "counts")
_FOR_COLUMNS: dict[Fault, Message] = {
    **dict.fromkeys(_SHAPES, Message("Try ", _WEIGHTED, ", which chooses each likelihood")),
    "correlation": Message("Try ", _WEIGHTED, ", which discounts evidence that columns share"),
}
# What is left to try when the estimator that those name is the one in use.
_IF_IN_USE: dict[tuple[Fault, Model], str] = {
    ("serial", _MULTILEVEL): Message(
        "If each group is a series, let the slope on time vary in ",
        Option("groups"),
        ", or add lagged values as columns",
    ),
    ("tails", _MULTILEVEL): f"Write a model with Student-t noise or effects{_OWN_MODEL}",
    ("groups", _MULTILEVEL): Message("Add their column to ", Option("groups")),
    ("tails", _ROBUST): "Check the farthest rows for mistakes, or transform the target",
    **{
        (fault, _WEIGHTED): Message(
            "Transform the column, or name another in ", Option("likelihoods")
        )
        for fault in _SHAPES
    },
}
_FOR_ARGUMENTS: dict[tuple[Fault, str], Message] = {
    ("fan", "precision_weight"): Message(
        "Give noisier rows a smaller ", Option("precision_weight"), ", or model the logarithm"
    ),
    ("counts", "trials"): Message(f"Write a model with a beta-binomial likelihood{_OWN_MODEL}"),
    ("counts", "exposure"): Message(
        "If the rows differ in time or size, give their ",
        Option("exposure"),
        f"; or else write a negative binomial likelihood{_OWN_MODEL}",
    ),
}
_FOR_FAMILIES: dict[tuple[Fault, str], str] = {
    ("counts", "poisson"): "negativebinomial",
    ("counts", "negativebinomial"): "zero_inflated_negativebinomial",
    ("counts", "zero_inflated_poisson"): "zero_inflated_negativebinomial",
    ("counts", "binomial"): "beta_binomial",
    ("tails", "gaussian"): "t",
}
# What is left to try when an argument was given, and the advice above cannot be followed.
_IF_GIVEN: dict[tuple[Fault, str], str] = {
    ("fan", "standard_error"): "Check the standard errors, or transform the estimates",
    ("counts", "exposure"): f"Write a model with a negative binomial likelihood{_OWN_MODEL}",
}


def _ready_made(fault: Fault, estimator: Any, measured: bool, given: Collection[str]) -> str | None:
    """Return the other estimator, or the argument of this one, that answers the fault."""
    for argument in given:
        if (fault, argument) in _IF_GIVEN:
            return _IF_GIVEN[fault, argument]
    for argument in estimator.per_row:
        if (fault, argument) in _FOR_ARGUMENTS:
            return _FOR_ARGUMENTS[fault, argument]
    for kind in type(estimator).__mro__:
        if (key := (fault, Model(kind.__name__))) in _IF_IN_USE:
            return _IF_IN_USE[key]
    if is_classifier(estimator):
        return _FOR_COLUMNS.get(fault)
    return _FOR_MEASUREMENTS.get(fault) if measured or is_regressor(estimator) else None


def remedies(
    faults: Iterable[Fault], model: object, *, measured: bool, given: Collection[str] = ()
) -> Message:
    """Return a sentence for each distinct answer, each after a space.

    ``measured`` says that the cells at fault are measurements, and not counts or labels. ``given``
    names the per-row arguments of the fit.
    """

    def remedy(fault: Fault) -> str:
        if isinstance(model, FormulaFit) and (key := (fault, model.design.family)) in _FOR_FAMILIES:
            return Message("Try ", Option("family", _FOR_FAMILIES[key]))
        if not isinstance(model, BaseEstimator):  # a user's own model, which they can change
            return _ADJUSTMENTS.get(fault) or f"Try {_EXTENSIONS[fault]}"
        found = _ready_made(fault, model, measured, given) or _ADJUSTMENTS.get(fault)
        return found or f"Write a model with {_EXTENSIONS[fault]}{_OWN_MODEL}"

    return Message(*(Message(" ", each, ".") for each in dict.fromkeys(map(remedy, faults))))
