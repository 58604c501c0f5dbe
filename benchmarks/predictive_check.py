"""How often the predictive check warns of right models, and of wrong ones.

Run ``python benchmarks/predictive_check.py [RUNS]``. Nothing is timed.
"""

import sys

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayestwin as bt
from bayestwin.comparison.predictive import check_predictions
from bayestwin.comparison.rows import Rows


def column(values):
    return bt.BayesianGaussian(), values, None


def regression(rng, n, p, *, bend=0.0, fan=0.0, serial=0.0):
    X = rng.normal(size=(n, p))
    line = X @ rng.normal(size=p)
    line /= line.std()
    noise = lfilter([1], [1, -serial], rng.normal(size=n)) * np.exp(fan * line)
    return bt.BayesianLinearRegression(), X, 2 * line + bend * line**2 + noise


def parabola(rng, n):
    x = rng.uniform(-2, 2, n)
    return bt.BayesianLinearRegression(), x[:, None], x**2 + 0.5 * rng.normal(size=n)


def classes(rng, n, *, shared=0.0, overdispersion=0.0):
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    X = pd.DataFrame(rng.normal(size=(n, 2)) + shared * rng.normal(size=(n, 1)) + y[:, None])
    X["count"] = rng.poisson((2 + y) * np.exp(overdispersion * rng.normal(size=n)))
    X["flag"] = rng.random(n) < 0.2 + 0.3 * y
    return bt.NaiveBayes({"count": "poisson"}), X.rename(columns=str), y


RIGHT = {
    "Gaussian, 10 rows": lambda rng: column(rng.normal(size=10)),
    "Gaussian, 300 rows": lambda rng: column(rng.normal(size=300)),
    "Regression, 100 rows, 4 columns": lambda rng: regression(rng, 100, 4),
    "Regression, 25 rows, 15 columns": lambda rng: regression(rng, 25, 15),
    "Naive Bayes, 60 rows, 4 mixed columns": lambda rng: classes(rng, 60),
}
WRONG = {
    "Student-t with 3 degrees of freedom, 100 rows": lambda rng: column(rng.standard_t(3, 100)),
    "Exponential, 50 rows": lambda rng: column(rng.exponential(size=50)),
    "Regression with a square left out, 100 rows": lambda rng: regression(rng, 100, 4, bend=0.5),
    "A line through a parabola, 100 rows": lambda rng: parabola(rng, 100),
    "Regression with growing noise, 100 rows": lambda rng: regression(rng, 100, 4, fan=0.5),
    "Regression, serial correlation 0.5, 100 rows": lambda rng: regression(rng, 100, 4, serial=0.5),
    "Naive Bayes, correlation 0.6, 60 rows": lambda rng: classes(rng, 60, shared=1.5**0.5),
    "Naive Bayes, overdispersed counts, 60 rows": lambda rng: classes(rng, 60, overdispersion=0.7),
}


def warnings_in(make, runs):
    count = 0
    for seed in range(runs):
        model, X, y = make(np.random.default_rng([1, seed]))
        check = check_predictions(model.fit(X, y), Rows(X, y), np.empty(0), seed)
        count += bool(check.warnings)
    return count


if __name__ == "__main__":
    most = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for cases, runs in ((RIGHT, most), (WRONG, most // 5)):
        for name, make in cases.items():
            print(f"| {name} | {warnings_in(make, runs)} of {runs} |", flush=True)
