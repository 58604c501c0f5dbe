"""The models that the command line knows. An entry here gives a model all five commands."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    """An estimator, by its name in `bayestwin`, and whether it learns a target from columns."""

    estimator: str
    supervised: bool = True


MODELS = {
    "gaussian": Model("BayesianGaussian", supervised=False),
    "poisson": Model("BayesianPoisson", supervised=False),
    "regression": Model("BayesianLinearRegression"),
    "naive-bayes": Model("NaiveBayes"),
    "gaussian-bayes": Model("GaussianBayesClassifier"),
    "lasso": Model("BayesianLasso"),
    "logistic": Model("BayesianLogisticRegression"),
}
