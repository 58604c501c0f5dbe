"""Speed as a ratio to a peer in the same run. Run it on an otherwise idle machine.

    python -m benchmarks.speed             # everything
    python -m benchmarks.speed sampling    # some of: exact, logistic, small, sampling, startup

Each time is the least of a few runs after a warm-up, so compiled code is cached on both sides.
"""

import logging
import os
import platform
import subprocess
import sys
import warnings
from importlib.metadata import version
from timeit import Timer

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

import bayestwin as bt

ROWS = 1_000_000

BY_HAND = """
import pymc as pm
from sklearn.datasets import load_diabetes

X, y = load_diabetes(return_X_y=True, scaled=False)
with pm.Model():
    variance = pm.InverseGamma("noise_variance", 0.5, 3000)
    intercept = pm.Normal("intercept", 0, 100 * variance**0.5)
    coef = pm.Normal("coef", 0, 10 * variance**0.5, shape=X.shape[1])
    pm.Normal("y", intercept + X @ coef, variance**0.5, observed=y)
    pm.find_MAP(return_inferencedata=True, jitter=False, progressbar=False)
    pm.sample(1000, chains=4, random_seed=1, progressbar=False)
"""
TWINS = """
import bayestwin as bt
from sklearn.datasets import load_diabetes

X, y = load_diabetes(return_X_y=True, scaled=False)
assert bt.compare(bt.BayesianLinearRegression(), X, y, seed=1).verdict == "pass"
"""


def seconds(work, repeat=3, number=1):
    work()
    return min(Timer(work).repeat(repeat, number)) / number


def duration(value):
    return f"{value:.3g} s" if value >= 0.01 else f"{value * 1e3:.3g} ms"


def race(work, ours, peers, **options):
    own = seconds(ours, **options)
    for name, peer in peers.items():
        theirs = seconds(peer, **options)
        yield work, duration(own), name, duration(theirs), theirs / own


def race_classifiers(work, ours, peer, X, y):
    name = type(peer).__name__
    yield from race(f"{work}: fit", lambda: ours.fit(X, y), {name: lambda: peer.fit(X, y)})
    predictions = lambda: ours.predict_proba(X), {name: lambda: peer.predict_proba(X)}
    yield from race(f"{work}: `predict_proba`", *predictions)


def exact():
    rng = np.random.default_rng(0)
    X, classes = rng.normal(size=(ROWS, 50)), rng.integers(5, size=ROWS)
    y = X @ rng.normal(size=50) + rng.normal(size=ROWS)
    peers = {
        "BayesianRidge": lambda: BayesianRidge().fit(X, y),
        "Ridge": lambda: Ridge().fit(X, y),
        "bare `X.T @ X`": lambda: X.T @ X,
    }
    yield from race("Regression, 1e6 × 50", lambda: bt.BayesianLinearRegression().fit(X, y), peers)

    X += 0.1 * classes[:, None]
    work = "Gaussian naive Bayes, 1e6 × 50, 5 classes"
    yield from race_classifiers(work, bt.NaiveBayes(), GaussianNB(), X, classes)
    peers = {"GaussianNB": lambda: GaussianNB().fit(X, classes)}
    weighted = bt.WeightedNaiveBayes()
    yield from race(
        "`WeightedNaiveBayes` on the same: fit", lambda: weighted.fit(X, classes), peers
    )
    frame = pd.DataFrame(X).add_prefix("x")
    yield from race_classifiers(
        "The same as a frame", bt.NaiveBayes(), GaussianNB(), frame, classes
    )

    levels, work = rng.integers(8, size=(ROWS, 20)), "Categorical, 1e6 × 20, 8 levels"
    yield from race_classifiers(
        work, bt.NaiveBayes("categorical"), CategoricalNB(), levels, classes
    )

    words = sparse.random_array((ROWS, 100_000), density=2e-4, format="csr", rng=rng).ceil()
    ours, work = bt.NaiveBayes(estimate="mean"), "Sparse plug-in, 1e6 × 1e5, 20 words a row"
    yield from race_classifiers(work, ours, MultinomialNB(), words, classes)


def logistic():
    from statsmodels.api import Logit, add_constant

    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 20))
    y = X @ rng.normal(0, 0.3, 20) + rng.logistic(size=ROWS) > 0.5
    ours, plug_in = bt.BayesianLogisticRegression(), bt.BayesianLogisticRegression(estimate="map")
    peers = {"statsmodels' `Logit`": lambda: Logit(y, add_constant(X)).fit(disp=0).summary()}
    work = "Logistic, 1e6 × 20"
    yield from race(f"{work}: fit and `summary`", lambda: ours.fit(X, y).summary(), peers, repeat=1)
    plug_in.fit(X, y)
    peers = {"itself at the mode": lambda: plug_in.predict_proba(X)}
    yield from race(f"{work}: `predict_proba`", lambda: ours.predict_proba(X), peers)


def small():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 5))
    y = X.sum(axis=1) + rng.normal(size=100)
    pairs = [
        ("Regression", bt.BayesianLinearRegression(), BayesianRidge(), y, "predict"),
        ("Naive Bayes", bt.NaiveBayes(), GaussianNB(), y > 0, "predict_proba"),
    ]
    for work, ours, peer, target, method in pairs:
        for what, call in [
            ("fit 100 × 5", lambda model, target=target: model.fit(X, target)),
            ("predict one row", lambda model, method=method: getattr(model, method)(X[:1])),
        ]:
            own, theirs = (
                seconds(lambda model=model, call=call: call(model), 7, 100)
                for model in (ours, peer)
            )
            yield (
                f"{work}: {what}",
                duration(own),
                type(peer).__name__,
                duration(theirs),
                theirs / own,
            )


def neighbours(rng, n_rows):
    correlation = 0.9 ** np.abs(np.subtract.outer(np.arange(20), np.arange(20)))
    X = rng.normal(size=(n_rows, 20)) @ np.linalg.cholesky(correlation).T
    return X, X @ rng.normal(size=20) + rng.normal(size=n_rows)


def least_ess_per_second(fit):
    import arviz as az

    fit(1)
    trees = []
    elapsed = Timer(lambda: trees.append(fit(2))).timeit(1)
    return min(float(each.min()) for each in az.ess(trees[0]).values()) / elapsed


def sampling():
    import bambi
    import pymc as pm

    for library in ("pymc", "bambi"):
        logging.getLogger(library).setLevel(logging.ERROR)
    rng = np.random.default_rng(0)
    X, y = neighbours(rng, 10_000)
    frame = pd.DataFrame(X).add_prefix("x")
    options = {"draws": 1000, "chains": 4, "progressbar": False}

    def by_hand(seed):
        with pm.Model():
            line = pm.Normal("intercept", 0, 10) + X @ pm.Normal("coef", 0, 10, shape=20)
            pm.Normal("y", line, pm.HalfNormal("sd", 10), observed=y)
            return pm.sample(nuts_sampler="nutpie", random_seed=seed, **options)

    def with_bambi(seed):
        model = bambi.Model(f"y ~ {' + '.join(frame)}", frame.assign(y=y))
        return model.fit(random_seed=seed, **options)

    own = least_ess_per_second(
        lambda seed: bt.BayesianLinearRegression().fit(X, y).sample(seed=seed)
    )
    for name, fit in (("PyMC by hand, nutpie", by_hand), ("Bambi", with_bambi)):
        with warnings.catch_warnings(action="ignore"):
            theirs = least_ess_per_second(fit)
        work = "Least ESS a second, 1e4 × 20, fit included"
        yield work, f"{own:,.0f}", name, f"{theirs:,.0f}", own / theirs

    many, few = (bt.BayesianLinearRegression().fit(*neighbours(rng, n)) for n in (2 * ROWS, 1000))
    peers = {"itself at 1e3 rows": lambda: few.sample(seed=1)}
    yield from race("`sample` at 2e6 rows", lambda: many.sample(seed=1), peers, repeat=5)


def startup():
    def run(script):
        return lambda: subprocess.run(
            [sys.executable, "-c", script], check=True, capture_output=True
        )

    peers = {"PyMC by hand: `find_MAP`, `sample`": run(BY_HAND)}
    yield from race("A new process to a finished `compare`", run(TWINS), peers, repeat=2)


def main():
    sections = {
        section.__name__: section for section in (exact, logistic, small, sampling, startup)
    }
    libraries = ", ".join(f"{n} {version(n)}" for n in ("numpy", "scikit-learn", "pymc", "nutpie"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {libraries}\n")
    print("| Work | bayestwin | Peer | Peer's | Times faster |\n|---|--:|---|--:|--:|")
    for name in sys.argv[1:] or sections:
        for *cells, ratio in sections[name]():
            print(f"| {' | '.join(cells)} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
