import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import BaseEstimator, is_classifier

import bayestwin as bt
from bayestwin.estimators.classifier import BayesClassifierMixin
from tests.families import FAMILIES, fitted

SHARES, GAP = np.array([0.7, 0.3]), 1.6
LOSS = pd.DataFrame({"low": [0, 1.5], "high": [4, 0]}, index=["low", "high"])


class Discriminative(BayesClassifierMixin, BaseEstimator):
    """The class given a row, for two known Gaussians of sd 1 whose means are GAP apart."""

    classes_ = np.array(["high", "low"])
    n_features_in_ = 1
    per_row = ()

    def fit(self, X, y):
        return self

    def row_weights(self, X, y, sample_weight=None):
        return np.ones(len(X)) if sample_weight is None else sample_weight

    def _scores_by_draw(self, X, points):
        raise NotImplementedError

    def predict_log_proba(self, X):
        joint = np.log(SHARES[::-1]) - (np.asarray(X)[:, :1] - [GAP, 0]) ** 2 / 2
        return special.log_softmax(joint, axis=1)


class Generative(Discriminative):
    assumes_independence = True

    def simulate(self, n_rows, rng):
        low = rng.random(n_rows) < SHARES[0]
        return rng.normal(GAP * ~low)[:, None], low.astype(int)


def exact_bayes_risk():
    """The best rule cuts at a point, and each error is a Gaussian tail beyond it."""
    false_alarm, miss = 1.5 * SHARES[0], 4 * SHARES[1]
    cut = GAP / 2 + np.log(false_alarm / miss) / GAP
    return false_alarm * stats.norm.sf(cut) + miss * stats.norm.cdf(cut - GAP)


def labelled(rng, n):
    X, codes = Generative().simulate(n, rng)
    return X, Generative.classes_[codes]


@pytest.mark.parametrize("model", [Generative(), Discriminative()])
def test_bayes_risk_of_two_known_gaussians(model, rng):
    table = model.bayes_risk(LOSS, *labelled(rng, 50_000))
    assert table.index.tolist() == ["bayes_risk", "realised_loss"]
    assert (abs(table.estimate - exact_bayes_risk()) < 4 * table.standard_error).all()
    assert table.standard_error.iloc[0] < 0.002


def test_the_standard_error_is_the_spread_over_seeds():
    runs = [Generative().bayes_risk(LOSS, n_simulated=200, seed=seed) for seed in range(100)]
    scores = [(run.estimate - exact_bayes_risk()) / run.standard_error for run in runs]
    assert 0.75 < np.std(scores) < 1.25  # 3.5 standard errors of an sd of 100 values


@pytest.mark.parametrize(
    "name", [name for name, family in FAMILIES.items() if is_classifier(family.estimator())]
)
def test_the_bayes_risk_is_what_decisions_cost_where_the_model_is_right(name, rng):
    model, X, _ = fitted(name)
    if (simulated := model.simulate(20_000, rng)) is None:
        X = pd.concat([X] * 600) if hasattr(X, "columns") else np.tile(X, (600, 1))
        simulated = X, rng.multinomial(1, model.predict_proba(X)).argmax(axis=1)
    table = model.bayes_risk(
        "zero-one", simulated[0], model.classes_[simulated[1]], n_simulated=20_000
    )
    assert abs(np.diff(table.estimate)) < 4 * np.hypot(*table.standard_error)


def test_a_weight_counts_as_copies(rng):
    (X, y), weights = labelled(rng, 30), rng.integers(4, size=30)
    assert_allclose(
        Discriminative().bayes_risk(LOSS, X, y, sample_weight=weights),
        Discriminative().bayes_risk(LOSS, X.repeat(weights, axis=0), y.repeat(weights)),
    )


def test_decisions_follow_from_the_probabilities(rng):
    model, X = Generative(), pd.DataFrame({"x": rng.normal(size=50)}, index=range(100, 150))
    probabilities = pd.DataFrame(model.predict_proba(X), X.index, model.classes_)
    pd.testing.assert_frame_equal(model.risk(X, LOSS), probabilities @ LOSS.T)
    assert_array_equal(model.decide(X, LOSS), model.risk(X, LOSS).idxmin(axis=1))
    assert_array_equal(model.decide(X, "zero-one"), model.predict(X))
    assert (model.decide(X, LOSS) != model.predict(X)).any()


def test_only_a_naive_model_is_told_of_duplicates(rng):
    X, y = labelled(rng, 100)
    assert Generative().diagnose(np.tile(X, 2), y, None, 1).near_duplicates
    assert not Discriminative().diagnose(np.tile(X, 2), y, None, 1).near_duplicates


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Discriminative().bayes_risk(LOSS), "pass X"),
        (lambda: Discriminative().bayes_risk(LOSS, np.empty((0, 1))), "no rows"),
        (lambda: Generative().bayes_risk(LOSS, y=["low"]), "pass X too"),
        (lambda: Generative().bayes_risk(LOSS, n_simulated=1), "n_simulated"),
        (lambda: Discriminative().bayes_risk(LOSS, [[0.0]], ["mid"]), "y has 'mid'"),
        (lambda: Generative().decide([[0.0]], LOSS[["low"]]), "lacks 'high'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(bt.InputError, match=message):
        call()
