"""Every estimator is a good citizen of scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayestwin as bt
from tests.families import FAMILIES, fitted, overlapping, plainest

TYPES = sorted({type(family.estimator()) for family in FAMILIES.values()}, key=str)
ONE_COLUMN = "a one-dimensional array is one column here, on purpose"
FRACTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "it feeds fractions, which are no counts"
}


class OutOfAHundred(bt.BayesianBinomial):
    """scikit-learn's checks supply whole numbers, and cannot be told to keep to 0 and 1."""

    def statistics_of(self, table, weights):
        return super().statistics_of(table, weights, 100)

    def score_samples(self, X):
        return super().score_samples(X, trials=100)


EXPECTED_FAILURES = {
    bt.BayesianGaussian: {"check_fit1d": ONE_COLUMN},
    bt.BayesianPoisson: FRACTIONS,
    OutOfAHundred: FRACTIONS,
}


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.__name__)
def test_check_estimator(kind):
    kind = OutOfAHundred if kind is bt.BayesianBinomial else kind
    expected = EXPECTED_FAILURES.get(kind, {})
    model = plainest(kind)
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None, on_skip=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert not failed
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == set(expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_clone_pickle_and_cross_validation(name):
    model, X, y = fitted(name, 60)
    assert clone(model).get_params() == model.get_params()
    score, summary = model.score(X, y), model.summary()  # these fill caches, which must pickle too
    copy = pickle.loads(pickle.dumps(model))
    assert copy.score(X, y) == score
    assert copy.summary().equals(summary)
    assert np.isfinite(cross_val_score(model, X, y, cv=3, error_score="raise")).all()


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.__name__)
def test_pipelines_and_searches_keep_feature_names(kind, rng):
    X, y = overlapping(2, 2)(rng, 60)
    X = pd.DataFrame(abs(X).round(), columns=["width", "depth"])
    y = y if is_classifier(kind()) else X["width"] + rng.normal(size=60)
    X = X % 2 if kind is bt.BayesianBinomial else X
    scaler = (
        "passthrough" if kind in (bt.BayesianPoisson, bt.BayesianBinomial) else StandardScaler()
    )
    pipeline = make_pipeline(scaler, plainest(kind)).set_output(transform="pandas")
    proper = bt.BayesianLasso, bt.BayesianMultilevelRegression, bt.BayesianRobustRegression
    priors = ["auto"] if is_classifier(kind()) or kind in proper else ["auto", "reference"]
    grid = {f"{kind.__name__.lower()}__prior": priors}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert_array_equal(search.best_estimator_[-1].feature_names_in_, X.columns)
    if is_classifier(kind()):
        calibrated = CalibratedClassifierCV(kind(), cv=3).fit(X, y)
        assert calibrated.score(X, y) > 0.6
