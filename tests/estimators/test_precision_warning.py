"""New rows need precision weights on the scale of the fitted ones."""

import numpy as np
import pytest

import bayestwin as bt


@pytest.mark.parametrize(
    "kind", [bt.BayesianLinearRegression, bt.BayesianLasso, bt.BayesianRobustRegression]
)
def test_an_interval_without_the_fitted_kind_of_weight_is_told(kind, rng):
    X = rng.normal(size=(40, 1))
    model = kind().fit(X, X[:, 0] + rng.normal(size=40), precision_weight=np.full(40, 1e-4))
    with pytest.warns(bt.BayestwinWarning, match="noise sd 0.01 times theirs"):
        narrow = np.diff(model.predict_interval(X[:1]))
    assert narrow < np.diff(model.predict_interval(X[:1], precision_weight=1e-4)) / 2
