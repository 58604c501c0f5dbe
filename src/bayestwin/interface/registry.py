"""The known models. An entry gives an estimator its saved form and its name at the command line.

Another package adds one through the entry-point group ``bayestwin.models``, or with `register`.
Nothing here imports an estimator until it is asked for.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from bayestwin.errors import InputError, unknown

ENTRY_POINTS = "bayestwin.models"

FORMULA = "formula"  # a model at the command line, though no estimator
BUILT_IN = {
    "gaussian": "bayestwin.estimators.gaussian:BayesianGaussian",
    "poisson": "bayestwin.estimators.poisson:BayesianPoisson",
    "binomial": "bayestwin.estimators.binomial:BayesianBinomial",
    "regression": "bayestwin.estimators.regression:BayesianLinearRegression",
    "multilevel": "bayestwin.estimators.multilevel:BayesianMultilevelRegression",
    "naive-bayes": "bayestwin.estimators.naive_bayes:NaiveBayes",
    "weighted-naive-bayes": "bayestwin.estimators.weighted_naive_bayes:WeightedNaiveBayes",
    "gaussian-bayes": "bayestwin.estimators.gaussian_bayes:GaussianBayesClassifier",
    "lasso": "bayestwin.estimators.lasso:BayesianLasso",
    "logistic": "bayestwin.estimators.logistic:BayesianLogisticRegression",
    "robust": "bayestwin.estimators.robust:BayesianRobustRegression",
}


@cache
def _entries() -> dict[str, str | type]:
    from importlib.metadata import entry_points

    found = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    return {**BUILT_IN, **{name: path for name, path in found.items() if name not in BUILT_IN}}


def _class_name(entry: str | type) -> str:
    return entry.rpartition(":")[2] if isinstance(entry, str) else entry.__name__


def names() -> list[str]:
    """Return the name of each model at the command line."""
    return [*_entries(), FORMULA]


def estimator_type(name: str) -> Any:
    """Return the estimator's class for a model's name."""
    if name not in _entries():
        raise unknown("model", name, names())
    entry = _entries()[name]
    try:
        return resolve_name(entry) if isinstance(entry, str) else entry
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"the model {name!r} is registered as {entry!r}, which cannot be imported ({error}); "
            "repair or uninstall its package"
        ) from error


def name_of(class_name: str) -> str | None:
    """Return the model's name for an estimator's class name, which is what a saved file holds."""
    return next(
        (name for name, each in _entries().items() if _class_name(each) == class_name), None
    )


def register(name: str, estimator: type) -> None:
    """Let this process save and load an estimator, and run it as a command.

    Parameters
    ----------
    name
        Its name at the command line, such as ``"exponential"``.
    estimator
        A subclass of `bayestwin.extend.TwinEstimator`. A saved file names it by its class name, so
        no other model may share that.
    """
    if not (isinstance(estimator, type) and hasattr(estimator, "twin_pair")):
        raise InputError(f"register takes the class of a twin estimator, not {estimator!r}")
    owner = name_of(estimator.__name__)
    if name in (*BUILT_IN, FORMULA) or (name in _entries() and owner != name):
        raise InputError(f"the name {name!r} belongs to another model; choose another")
    if owner not in (None, name):
        raise InputError(
            f"the model {owner!r} is also a class named {estimator.__name__}; rename yours"
        )
    _entries()[name] = estimator
