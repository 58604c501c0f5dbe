"""What could exhaust memory is refused before it does, in a process that has little to give."""

import subprocess
import sys

import pytest

CAPPED = """
import resource, sys, warnings
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
import numpy as np, pandas as pd, bayestwin as bt
warnings.simplefilter("ignore", bt.BayestwinWarning)
rng = np.random.default_rng(0)
small, y = rng.normal(size=(20, 3)), np.arange(20) % 2
wide, ids = rng.normal(size=(20, 30_000)), pd.DataFrame({"id": np.arange(60_000).astype(str)})
for call in sys.argv[1:]:
    try:
        eval(call)
    except bt.InputError as error:
        print("limit" in str(error) or error)
    else:
        print("accepted")
"""
CALLS = [
    "bt.BayesianGaussian().fit(small).posterior_.sample(10**9)",
    "bt.BayesianGaussian().fit(small).sample(tune=10**9)",
    "bt.compare(bt.BayesianGaussian(), small, draws=10**9)",
    "bt.BayesianGaussian().fit(wide)",
    "bt.GaussianBayesClassifier().fit(wide, y)",
    "bt.GaussianBayesClassifier().fit(rng.normal(size=(4000, 1000)), np.arange(4000) // 2)",
    "bt.BayesianLinearRegression().fit(wide, y)",
    "bt.BayesianLinearRegression().fit(ids, np.arange(60_000.0))",
    "bt.BayesianLasso().fit(wide, y)",
    "bt.BayesianLogisticRegression().fit(wide, y)",
    "bt.BayesianBinomial().fit(y).predict_interval(trials=10**10)",
    "bt.NaiveBayes().fit(np.ones((60_000, 1)), np.arange(60_000))",
    "bt.NaiveBayes().fit(wide, y).sample()",
    "bt.NaiveBayes().fit(small, y).predict_proba_interval(small, draws=10**9)",
    "bt.NaiveBayes().fit(small, y).bayes_risk('zero-one', n_simulated=10**10)",
    "bt.BayesianLinearRegression().fit(small, y).contrast({'noise_variance': 1}, draws=10**9)",
]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_each_is_refused_under_a_memory_cap():
    command = [sys.executable, "-c", CAPPED, *CALLS]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    answers = dict(zip(CALLS, done.stdout.splitlines(), strict=False))
    assert answers == dict.fromkeys(CALLS, "True"), done.stderr
