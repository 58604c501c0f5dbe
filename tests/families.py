"""Every model variant that the contract suites run over. Adding one here enrols it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import bayestwin as bt


@dataclass(frozen=True)
class Family:
    """A way to build an estimator, and awkward rows for it.

    ``rows(rng, n)`` returns ``X`` (an array or a pandas object) and ``y`` (or None). Under a
    default prior, ``continuous`` names the columns of X whose units and origin must not matter.
    """

    estimator: Callable
    rows: Callable
    continuous: tuple = ()


def one_column(rng, n):
    return rng.normal(3.7, 1.9, n), None


def correlated_columns(rng, n):
    X = rng.normal(size=(n, 3)) @ [[1.3, 0.8, 0], [0, 0.6, 0.4], [0, 0, 2.1]] + [2.4, -0.7, 5.2]
    return X, 1.7 + X @ [0.9, -1.4, 0.3] + rng.normal(0, 1.6, n)


def one_slope(rng, n):
    X, y = correlated_columns(rng, n)
    return X[:, :1], y


def overlapping(n_classes, n_columns):
    def rows(rng, n):
        codes = rng.permutation(np.resize([0, *range(n_classes)], n))
        X = rng.normal(2.4 + 0.8 * codes[:, None], 1.3, (n, n_columns))
        return X, np.array(["low", "mid", "high"])[codes]

    return rows


def columns_and_labels(rng, n):
    X, y = correlated_columns(rng, n)
    soil = rng.permutation(np.resize(["sand", "clay", "sand", "loam", "sand"], n))
    return pd.DataFrame({"rain": X[:, 0], "sun": X[:, 1], "soil": soil}), y + 2 * (soil == "loam")


def with_outliers(rng, n):
    X, y = correlated_columns(rng, n)
    return X[:, :2], y + np.resize([0] * 9 + [14], n)


def farms(rng, n):
    X, y = columns_and_labels(rng, n)
    farm = rng.permutation(np.resize([0, 1, 2, 3, 4, 5, 6, 0, 1, 0], n))
    return X.assign(farm=np.array(list("abcdefg"))[farm]), y + rng.normal(0, 2.2, 7)[farm]


def _unbalanced_classes(rng, n):
    codes = rng.permutation(np.resize([0, 1, 2, 0, 1, 0], n))
    return codes, np.array(["ash", "elm", "oak"])[codes]


def mixed_with_holes(rng, n):
    codes, y = _unbalanced_classes(rng, n)
    X = pd.DataFrame(
        {
            "height": rng.normal(12.3 + 2.1 * codes, 1.4 + 0.3 * codes),
            "bark": np.array(["flaky", "ridged", "smooth"])[rng.binomial(2, 0.25 + 0.25 * codes)],
            "girth": rng.normal(0.8 - 0.1 * codes, 0.15),
            "site": rng.choice(["hill", "vale"], n),
        }
    )
    return X.mask(rng.random(X.shape) < 0.1), y


def five_likelihoods(rng, n):
    codes, y = _unbalanced_classes(rng, n)
    shares = np.array([[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.3, 0.1, 0.6]])[codes]
    X = pd.DataFrame(rng.multinomial(rng.poisson(4.5, n), shares), columns=["moss", "fern", "ivy"])
    X["height"] = rng.normal(12.3 + 2.1 * codes, 1.4)
    X["nests"] = rng.poisson(1.3 + codes)
    X["bark"] = np.array(["flaky", "ridged", "smooth"])[rng.binomial(2, 0.25 + 0.25 * codes)]
    X["hollow"] = rng.random(n) < 0.3 + 0.2 * codes
    return X, y


def skewed_and_text(rng, n):
    codes, y = _unbalanced_classes(rng, n)
    words = np.array(["damp", "dry", "shaded", "steep"])
    X = pd.DataFrame(
        {
            "mass": rng.lognormal(0.4 + 0.7 * codes, 1.3),
            "seeds": rng.lognormal(1.1 + 0.5 * codes, 1.2) * (rng.random(n) < 0.6),
            "lean": rng.normal(6.5 * codes - 4, 2.2) * (rng.random(n) < 0.6),
            "bark": np.array(["flaky", "ridged", "smooth"])[rng.binomial(2, 0.25 + 0.25 * codes)],
            "remark": [" ".join(words[rng.binomial(3, 0.3 + 0.2 * c, 3)]) for c in codes],
        }
    )
    return X.mask(rng.random(X.shape) < 0.05), y


COUNT_LIKELIHOODS = {"nests": "poisson", ("moss", "fern", "ivy"): "multinomial"}

COEF_PRIOR = {
    "coef_mean": [0.4, -0.2, 0.7],
    "coef_covariance": [[2.3, 0.6, -0.4], [0.6, 1.1, 0.2], [-0.4, 0.2, 0.7]],
}

FAMILIES = {
    "gaussian": Family(lambda: bt.BayesianGaussian(), one_column, continuous=(0,)),
    "gaussian-reference": Family(lambda: bt.BayesianGaussian("reference"), one_column),
    "gaussian-informative": Family(
        lambda: bt.BayesianGaussian(
            bt.priors.NormalInverseGamma(
                mean=0.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9
            )
        ),
        one_column,
    ),
    "gaussian-known-variance": Family(
        lambda: bt.BayesianGaussian(
            bt.priors.KnownVariance(mean=0.7, mean_variance=2.3, variance=3.1)
        ),
        one_column,
    ),
    "gaussian-mixture": Family(
        lambda: bt.BayesianGaussian(
            bt.priors.Mixture(
                components=[
                    bt.priors.NormalInverseGamma(
                        mean=mean, mean_count=2.3, variance_shape=3.1, variance_scale=scale
                    )
                    for mean, scale in ((2.7, 5.9), (4.4, 8.2))
                ],
                weights=[0.3, 0.7],
            )
        ),
        one_column,
    ),
    "gaussian-columns": Family(
        lambda: bt.BayesianGaussian(),
        lambda rng, n: (correlated_columns(rng, n)[0], None),
        continuous=(0, 1, 2),
    ),
    "gaussian-bayes": Family(
        lambda: bt.GaussianBayesClassifier(), overlapping(3, 2), continuous=(0, 1)
    ),
    "poisson": Family(
        lambda: bt.BayesianPoisson(bt.priors.Gamma(shape=2.6, rate=0.7)),
        lambda rng, n: (rng.poisson(3.4, n), None),
    ),
    "poisson-columns": Family(
        lambda: bt.BayesianPoisson(), lambda rng, n: (rng.poisson([0.6, 3.4, 41], (n, 3)), None)
    ),
    "binomial": Family(
        lambda: bt.BayesianBinomial(bt.priors.Beta(successes=2.6, failures=1.7)),
        lambda rng, n: (rng.binomial(1, 0.3, n), None),
    ),
    "regression": Family(
        lambda: bt.BayesianLinearRegression(), correlated_columns, continuous=(0, 1, 2)
    ),
    "regression-labels": Family(
        lambda: bt.BayesianLinearRegression(), columns_and_labels, continuous=("rain", "sun")
    ),
    "regression-reference": Family(
        lambda: bt.BayesianLinearRegression("reference"), correlated_columns
    ),
    "regression-informative": Family(
        lambda: bt.BayesianLinearRegression(
            bt.priors.RegressionNormalInverseGamma(
                **COEF_PRIOR,
                intercept_mean=0.6,
                intercept_variance=4.2,
                origin=[1.5, 0.3, 4.1],
                variance_shape=3.1,
                variance_scale=1.9,
            )
        ),
        correlated_columns,
    ),
    "regression-natural": Family(
        lambda: bt.BayesianLinearRegression(
            bt.priors.NormalCoefficients(coef_mean={"x1": -1.1}, coef_sd={"x1": 0.3})
        ),
        correlated_columns,
    ),
    "regression-known-variance": Family(
        lambda: bt.BayesianLinearRegression(
            bt.priors.RegressionKnownVariance(**COEF_PRIOR, noise_variance=2.7), fit_intercept=False
        ),
        correlated_columns,
    ),
    "multilevel": Family(
        lambda: bt.BayesianMultilevelRegression("farm"), farms, continuous=("rain", "sun")
    ),
    "naive-bayes": Family(
        lambda: bt.NaiveBayes(), mixed_with_holes, continuous=("height", "girth")
    ),
    "naive-bayes-five-likelihoods": Family(
        lambda: bt.NaiveBayes(COUNT_LIKELIHOODS), five_likelihoods, continuous=("height",)
    ),
    "naive-bayes-informative": Family(
        lambda: bt.NaiveBayes(
            COUNT_LIKELIHOODS,
            concentration=1.7,
            prior={
                "height": bt.priors.NormalInverseGamma(
                    mean=10.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9
                ),
                "nests": bt.priors.Gamma(shape=2.6, rate=0.7),
            },
        ),
        five_likelihoods,
    ),
    "weighted-naive-bayes": Family(
        lambda: bt.WeightedNaiveBayes({"remark": "text"}), skewed_and_text
    ),
    "lasso": Family(lambda: bt.BayesianLasso(), columns_and_labels, continuous=("rain", "sun")),
    "lasso-quadrature": Family(
        lambda: bt.BayesianLasso(bt.priors.Laplace(coef_scale=0.3), noise_variance=2.7), one_slope
    ),
    "logistic": Family(
        lambda: bt.BayesianLogisticRegression(), overlapping(3, 2), continuous=(0, 1)
    ),
    "logistic-quadrature": Family(
        lambda: bt.BayesianLogisticRegression(bt.priors.Normal(coef_sd=0.7)), overlapping(2, 1)
    ),
    "robust": Family(lambda: bt.BayesianRobustRegression(), with_outliers, continuous=(0, 1)),
}


def plainest(kind):
    """Return an estimator of this class with as few arguments as will fit any table."""
    return kind(groups=0) if kind is bt.BayesianMultilevelRegression else kind()


def fitted(name, n=30, seed=0):
    """Return a fitted estimator of the family, and its rows."""
    X, y = FAMILIES[name].rows(np.random.default_rng(seed), n)
    return FAMILIES[name].estimator().fit(X, y), X, y
