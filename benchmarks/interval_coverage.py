"""How often intervals hold the truth, under the default priors.

Usage: python -m benchmarks.interval_coverage parameters|predictions [REPEATS]

``parameters`` fits each estimator at its smallest useful sizes, and counts the 95% intervals of
``summary()`` that hold the value behind the data.

``predictions`` fits a regression to 25 rows. Columns are independent standard normals, and the
coefficients point in a random direction. Each fit is judged on 50 new rows, by the exact
probability that the noise leaves the observation inside its 90% interval.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import BayesianRidge

import bayestwin as bt

LEVEL, ROWS, NEW_ROWS = 0.9, 25, 50


def bayestwin(X, y, new):
    return bt.BayesianLinearRegression().fit(X, y).predict_interval(new, LEVEL).T


def bayesian_ridge(X, y, new):
    mean, sd = BayesianRidge().fit(X, y).predict(new, return_std=True)
    return stats.norm.interval(LEVEL, mean, sd)


def least_squares(X, y, new):
    from statsmodels.regression.linear_model import OLS

    if X.shape[1] + 1 >= len(y):
        return np.full((2, len(new)), np.nan)
    X, new = (np.column_stack([np.ones(len(rows)), rows]) for rows in (X, new))
    return OLS(y, X).fit().get_prediction(new).conf_int(obs=True, alpha=1 - LEVEL).T


def simulate(method, columns, noise_share, repeats, rng):
    """Return each repeat's coverage and mean half-width, the latter in noise sds."""
    noise_sd, results = np.sqrt(noise_share), []
    for _ in range(repeats):
        coef = rng.normal(size=columns)
        coef *= np.sqrt(1 - noise_share) / np.linalg.norm(coef)
        X, new = np.split(rng.normal(size=(ROWS + NEW_ROWS, columns)), [ROWS])
        ends = (method(X, X @ coef + rng.normal(0, noise_sd, ROWS), new) - new @ coef) / noise_sd
        results.append(
            [np.diff(stats.norm.cdf(ends), axis=0).mean(), np.diff(ends, axis=0).mean() / 2]
        )
    return np.array(results).T


METHODS = {"bayestwin": bayestwin, "BayesianRidge": bayesian_ridge, "Least squares": least_squares}
CASES = [(4, 1), (4, 0.5), (4, 1e-10)] + [
    (columns, share) for columns in (10, 20, 23, 30, 40) for share in (0.5, 0.01)
]


def predictions(repeats):
    print(f"| Columns | 1 − R² | {' | '.join(METHODS)} |\n|---|---|{'---|' * len(METHODS)}")
    largest_error = 0
    for columns, noise_share in CASES:
        cells = []
        for method in METHODS.values():
            covered, width = simulate(
                method, columns, noise_share, repeats, np.random.default_rng(0)
            )
            exists = np.isfinite(covered).all()
            cells.append(f"{covered.mean():.0%} (±{np.median(width):.1f})" if exists else "none")
            largest_error = max(largest_error, covered.std() / np.sqrt(repeats))
        print(f"| {columns} | {noise_share:g} | {' | '.join(cells)} |", flush=True)
    print(f"\nThe largest standard error of a coverage is {largest_error:.1%}.")


# Each of these returns a fit, and the true values of a centre and of any spread.


def gaussian(rng, n):
    return bt.BayesianGaussian().fit(rng.normal(3, 2, n)), {"location": 3, "variance": 4}


def gaussian_table(rng, n):
    model = bt.BayesianGaussian().fit(rng.normal(size=(n, 2)) @ [[2, 0.8], [0, 0.6]] + 3)
    return model, {"location[x0]": 3, "covariance[x0, x0]": 4}


def poisson(rng, n):
    rate = rng.uniform(0.2, 6)  # coverage of counts oscillates with the truth
    return bt.BayesianPoisson().fit(rng.poisson(rate, n)), {"rate": rate}


def binomial(rng, n):
    share = rng.uniform(0.05, 0.5)
    return bt.BayesianBinomial().fit(rng.random(n) < share), {"proportion": share}


def classifier(kind, spread, rng, n):
    y = np.resize([0, 1], n)
    X = rng.normal(0, 2, (n, 1)) + 3 * y[:, None]
    model = kind() if kind is bt.GaussianBayesClassifier else kind("gaussian")
    return model.fit(X, y), {"location[1, x0]": 3, spread: 4}


def line(kind, rng, n, columns=1):
    x = rng.normal(size=(n, columns))
    return kind().fit(x, x[:, 0] + rng.normal(size=n)), {"coef[x0]": 1, "noise_variance": 1}


def robust(rng, n):
    x = rng.normal(size=(n, 1))
    model = bt.BayesianRobustRegression().fit(x, x[:, 0] + rng.standard_t(4, n))
    return model, {"coef[x0]": 1, "noise_scale": 1}


def logistic(rng, n):
    x = rng.normal(size=(n, 1))
    y = rng.random(n) < special.expit(x[:, 0])
    if y.all() or not y.any():
        return logistic(rng, n)
    return bt.BayesianLogisticRegression().fit(x, y), {"coef[x0]": 1}


def multilevel(rng, n):
    groups = np.arange(n) // 3
    y = 3 + rng.normal(size=n // 3)[groups] + rng.normal(size=n)
    model = bt.BayesianMultilevelRegression("g").fit(pd.DataFrame({"g": groups}), y)
    return model, {"intercept": 3, "group_sd[g]": 1}


def meta_analysis(rng, n):
    errors = rng.uniform(0.5, 1.5, n)
    model = bt.BayesianMultilevelRegression("g")
    model.fit(
        pd.DataFrame({"g": range(n)}), rng.normal(3, np.hypot(1, errors)), standard_error=errors
    )
    return model, {"intercept": 3, "group_sd[g]": 1}


STUDIES = {
    "Gaussian": (gaussian, (3, 10, 30)),
    "Gaussian, two columns": (gaussian_table, (4, 10)),
    "Poisson": (poisson, (2,)),
    "Binomial": (binomial, (5,)),
    "Gaussian classifier, two classes": (
        partial(classifier, bt.GaussianBayesClassifier, "covariance[1, x0, x0]"),
        (6,),
    ),
    "Naive Bayes, two classes": (partial(classifier, bt.NaiveBayes, "variance[1, x0]"), (6,)),
    "Weighted naive Bayes, two classes": (
        partial(classifier, bt.WeightedNaiveBayes, "variance[1, x0]"),
        (6,),
    ),
    "Regression, one column": (partial(line, bt.BayesianLinearRegression), (3, 5, 6, 10, 30)),
    "Regression, 20 columns": (partial(line, bt.BayesianLinearRegression, columns=20), (25, 43)),
    'Regression, `"reference"`': (
        partial(line, partial(bt.BayesianLinearRegression, "reference")),
        (3,),
    ),
    "Lasso, one column": (partial(line, bt.BayesianLasso), (8,)),
    "Robust, one column": (robust, (10,)),
    "Logistic, one column": (logistic, (20,)),
    "Multilevel, groups of three": (multilevel, (12,)),
    "Meta-analysis": (meta_analysis, (4,)),
}


def hits(study, n, repeats, seed=0):
    """Return whether each repeat's 95% interval holds each true value, a column for each."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(repeats):
        model, truths = study(rng, n)
        marginals = {label: model.posterior_.marginal(label) for label in truths}
        found.append(
            {label: 0.025 < marginals[label].cdf(x) < 0.975 for label, x in truths.items()}
        )
    return pd.DataFrame(found)


def parameters(repeats, names=tuple(STUDIES)):
    print("| Estimator | Rows | Mean or coefficient | Variance or sd |\n|---|--:|--:|--:|")
    for name in names:
        study, sizes = STUDIES[name]
        for n in sizes:
            centre, spread, *_ = *(f"{rate:.0%}" for rate in hits(study, n, repeats).mean()), ""
            print(f"| {name} | {n} | {centre} | {spread} |", flush=True)


if __name__ == "__main__":
    part = {"parameters": parameters, "predictions": predictions}[sys.argv[1]]
    part(int(sys.argv[2]) if len(sys.argv) > 2 else 200)
