"""How often 90% predictive intervals hold a new observation, after fitting 25 rows.

Usage: python benchmarks/interval_coverage.py [REPEATS]

Columns are independent standard normals, and the coefficients point in a random direction. Each fit
is judged on 50 new rows, by the exact probability that the noise leaves the observation inside.
"""

import sys

import numpy as np
from scipy import stats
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


def main(repeats):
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


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
