"""Correct digits on NIST's Statistical Reference Datasets, beside other libraries'.

Usage: python benchmarks/nist_digits.py FOLDER, where FOLDER is the reference data's ``nist``.
"""

import json
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd

import bayestwin as bt


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    y: np.ndarray
    intercept: bool
    certified: tuple[list[str], list[str], list[str]]

    @property
    def design(self):
        return np.column_stack([np.ones(len(self.y)), self.X]) if self.intercept else self.X

    def digits(self, results):
        """Score estimates, standard errors and the residual sd."""
        return [digits(*pair) for pair in zip(results, self.certified, strict=False)]


def digits(values, certified):
    """Return the log relative error of the worst value, between 0 and 15."""
    with mpmath.workdps(40):
        truths = [mpmath.mpf(truth) for truth in certified]
        errors = [
            float(abs(mpmath.mpf(value) - truth) / (abs(truth) or 1))
            for value, truth in zip(values, truths, strict=True)
        ]
    return float(-np.log10(np.clip(np.nan_to_num(errors, nan=1).max(), 1e-15, 1))) + 0.0


def read(path):
    return pd.read_csv(path).astype(float)


def regression_problem(folder, name):
    entry = json.loads((folder / "regression_certified.json").read_text())[name]
    rows = read(folder / entry["file"])
    terms = [term.partition("^") for term in entry["terms"] if term != "1"]
    X = np.column_stack([rows[column].to_numpy() ** int(power or 1) for column, _, power in terms])
    certified = (entry["estimates"], entry["estimate_sds"], [entry["residual_sd"]])
    return Problem(X, rows["y"].to_numpy(), entry["intercept"], certified)


def exact_arithmetic(problem):
    """Solve the normal equations of the float64 data with 120 digits."""
    with mpmath.workdps(120):
        X, y = mpmath.matrix(problem.design.tolist()), mpmath.matrix(problem.y.tolist())
        inverse = (X.T * X) ** -1
        estimates = inverse * (X.T * y)
        sd = mpmath.norm(y - X * estimates) / mpmath.sqrt(X.rows - X.cols)
        return list(estimates), [sd * mpmath.sqrt(inverse[k, k]) for k in range(X.cols)], [sd]


def bayestwin(problem, batches=1):
    model = bt.BayesianLinearRegression("reference", fit_intercept=problem.intercept)
    for rows in np.array_split(np.arange(len(problem.y)), batches):
        model.partial_fit(problem.X[rows], problem.y[rows])
    table = model.least_squares()
    estimates = [model.intercept_] * problem.intercept + list(model.coef_)
    return estimates, table["standard_error"], [table.attrs["residual_sd"]]


def statsmodels(problem):
    from statsmodels.regression.linear_model import OLS

    with warnings.catch_warnings(action="ignore"):
        fit = OLS(problem.y, problem.design).fit(method="qr")
        return fit.params, fit.bse, [np.sqrt(fit.scale)]


def scikit_learn(problem):
    from sklearn.linear_model import LinearRegression

    fit = LinearRegression(fit_intercept=problem.intercept).fit(problem.X, problem.y)
    return ([fit.intercept_] * problem.intercept + list(fit.coef_),)


METHODS = {
    "Exact arithmetic": exact_arithmetic,
    "bayestwin": bayestwin,
    "In three batches": lambda problem: bayestwin(problem, batches=3),
    "statsmodels (QR)": statsmodels,
    "scikit-learn": scikit_learn,
}


def main(folder):
    names = list(json.loads((folder / "regression_certified.json").read_text()))
    problems = [regression_problem(folder, name) for name in names]
    scores = [
        [problem.digits(method(problem)) for problem in problems] for method in METHODS.values()
    ]
    print(f"| Data | {' | '.join(METHODS)} |\n|---|{'---|' * len(METHODS)}")
    means = ("Mean", *(np.mean(each, axis=0) for each in scores))
    for name, *cells in [*zip(names, *scores, strict=True), means]:
        print(f"| {name} | {' | '.join(' / '.join(f'{d:.1f}' for d in cell) for cell in cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
