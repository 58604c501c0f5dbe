"""Bayesian models fitted twice, with PyMC and exactly, and a verdict on whether the two agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayestwin._support.versions import library_version
from bayestwin.interface.registry import BUILT_IN

# Names are imported on first use, so that the command line starts at once and an exact fit never
# pays for PyMC.
_HOMES = {
    **dict(path.removeprefix("bayestwin.").split(":")[::-1] for path in BUILT_IN.values()),
    "BayestwinWarning": "errors",
    "Comparison": "comparison.result",
    "Contrast": "interface.contrasts",
    "InputError": "errors",
    "JointTable": "decision.joint",
    "audit": "auditing",
    "audit_map": "auditing",
    "audit_model": "comparison.own_model",
    "compare": "comparison.twins",
    "compare_models": "interface.model_choice",
    "decide": "decision.loss",
    "difference": "interface.contrasts",
    "load": "storage.archive",
    "load_example": "tables.examples",
    "open_table": "tables.files",
    "ratio": "interface.contrasts",
    "read_table": "tables.files",
    "register": "interface.registry",
    "risk": "decision.loss",
    "save": "storage.archive",
    "twin": "model_twin.twin",
}
__all__ = [*_HOMES, "extend", "plots", "priors", "report"]

if TYPE_CHECKING:
    from bayestwin import extend as extend
    from bayestwin import plots as plots
    from bayestwin import priors as priors
    from bayestwin import report as report
    from bayestwin.auditing import audit as audit
    from bayestwin.auditing import audit_map as audit_map
    from bayestwin.comparison.own_model import audit_model as audit_model
    from bayestwin.comparison.result import Comparison as Comparison
    from bayestwin.comparison.twins import compare as compare
    from bayestwin.decision.joint import JointTable as JointTable
    from bayestwin.decision.loss import decide as decide
    from bayestwin.decision.loss import risk as risk
    from bayestwin.errors import BayestwinWarning as BayestwinWarning
    from bayestwin.errors import InputError as InputError
    from bayestwin.estimators.binomial import BayesianBinomial as BayesianBinomial
    from bayestwin.estimators.gaussian import BayesianGaussian as BayesianGaussian
    from bayestwin.estimators.gaussian_bayes import (
        GaussianBayesClassifier as GaussianBayesClassifier,
    )
    from bayestwin.estimators.lasso import BayesianLasso as BayesianLasso
    from bayestwin.estimators.logistic import (
        BayesianLogisticRegression as BayesianLogisticRegression,
    )
    from bayestwin.estimators.multilevel import (
        BayesianMultilevelRegression as BayesianMultilevelRegression,
    )
    from bayestwin.estimators.naive_bayes import NaiveBayes as NaiveBayes
    from bayestwin.estimators.poisson import BayesianPoisson as BayesianPoisson
    from bayestwin.estimators.regression import BayesianLinearRegression as BayesianLinearRegression
    from bayestwin.estimators.robust import BayesianRobustRegression as BayesianRobustRegression
    from bayestwin.estimators.weighted_naive_bayes import WeightedNaiveBayes as WeightedNaiveBayes
    from bayestwin.interface.contrasts import Contrast as Contrast
    from bayestwin.interface.contrasts import difference as difference
    from bayestwin.interface.contrasts import ratio as ratio
    from bayestwin.interface.model_choice import compare_models as compare_models
    from bayestwin.interface.registry import register as register
    from bayestwin.model_twin.twin import twin as twin
    from bayestwin.storage.archive import load as load
    from bayestwin.storage.archive import save as save
    from bayestwin.tables.examples import load_example as load_example
    from bayestwin.tables.files import open_table as open_table
    from bayestwin.tables.files import read_table as read_table


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return library_version()
    if name in ("extend", "plots", "priors", "report"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
