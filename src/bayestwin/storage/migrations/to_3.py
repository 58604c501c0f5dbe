"""From formats 1 and 2 to format 3, which only added arguments and fields."""

from typing import Any

from bayestwin.storage.records import PlainModel

_ADDED_ARGUMENTS = {
    "BayesianGaussian": {"missing": "raise"},
    "BayesianPoisson": {"missing": "raise"},
    "GaussianBayesClassifier": {"missing": "raise"},
    "NaiveBayes": {"missing": "raise"},
    "BayesianLinearRegression": {"unseen": "raise"},
    "BayesianLasso": {"unseen": "raise"},
    "BayesianLogisticRegression": {"unseen": "raise"},
}

_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "Schema": {"readings": None},
    "Design": {"epsilons": ()},
    "Moments": {"copies": None, "log_precision": 0.0, "epsilons": None},
    "Laplace": {"normal": None},
    "Normal": {"intercept_mean": 0.0, "coef_mean": 0.0},
    "GaussianStatistics": {"n_dropped": 0},
    "ClassStatistics": {"n_dropped": 0},
    "PoissonStatistics": {"n_dropped": 0, "exposure": None},
    "NaiveBayesStatistics": {
        "n_dropped": 0,
        "numeric": None,
        "text": (),
        "unsuited": None,
        "logged": (),
        "inflated": (),
    },
    "LassoState": {"legacy": True},
    "LogisticState": {"digest": None, "obstacle": "", "of_trials": False},
}


def lift(model: PlainModel) -> None:
    """Fill in each argument and field that the model lacks."""
    model.arguments = _ADDED_ARGUMENTS.get(model.estimator, {}) | model.arguments
    for record in model.records(*_ADDED_FIELDS):
        record.fields = _ADDED_FIELDS[record.name] | record.fields
