import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import bayestwin as bt
from bayestwin.decision.diagnostics import diagnose


def rows(rng, n):
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return rng.normal(y[:, None], 1.5, (n, 2)), np.array(list("abc"))[y]


def check(X, y, weights=None, *, model=None, seed=1):
    return diagnose(model or GaussianNB(), X, y, weights, seed, duplicates=True)


def test_scores_are_scikit_learns_on_the_same_predictions(rng):
    X, y = rows(rng, 200)
    weights = rng.integers(4, size=200)
    scores = check(X, y, weights).held_out
    assert_array_equal(scores.rows, np.flatnonzero(weights))
    truth, given = y[scores.rows], {"sample_weight": weights[scores.rows]}
    predicted = np.array(scores.classes)[scores.probabilities.argmax(axis=1)]
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, scores.probabilities, **given))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted, **given))
    assert_allclose(scores.confusion.T, metrics.confusion_matrix(truth, predicted, **given))
    shares = np.tile(scores.confusion.sum() / weights.sum(), (len(truth), 1))
    assert scores.baseline_log_loss == pytest.approx(metrics.log_loss(truth, shares, **given))


class Memoriser(KNeighborsClassifier):
    def predict_log_proba(self, X):
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


def test_no_row_is_predicted_by_a_clone_that_saw_it(rng):
    result = check(rng.normal(size=(300, 2)), rng.integers(2, size=300), model=Memoriser(1))
    assert result.held_out.accuracy < 0.65
    assert result.held_out.log_loss == np.inf
    assert any("probability 0" in note for note in result.notes)


def test_copies_of_a_row_are_held_out_with_it(rng):
    X, y = rng.normal(size=(300, 2)), rng.integers(2, size=300)
    rows = rng.permutation(np.repeat(np.arange(300), rng.integers(1, 6, 300)))
    assert check(X[rows], y[rows], model=Memoriser(1)).held_out.accuracy < 0.65


def test_rows_that_agree_by_chance_are_held_out_apart(rng):
    y = rng.integers(2, size=400)
    X = (y ^ (rng.random(400) < 0.2))[:, None]
    found = check(X, y, model=bt.NaiveBayes("categorical")).held_out
    assert found.accuracy == pytest.approx(np.mean(X[:, 0] == y))


def test_copied_columns_make_a_calibrated_model_overconfident(rng):
    X, y = rows(rng, 3000)
    honest, copied = check(X, y), check(np.tile(X, 4), y)
    assert honest.held_out.calibration_error < 0.04
    assert len(honest.notes) == 1
    table = copied.held_out.calibration
    assert table.rows.sum() == 3000
    assert (table.upper < table.predicted).iloc[-3:].all()
    assert len(copied.near_duplicates) == 12
    assert "overconfident" in copied.notes[1]
    assert "WeightedNaiveBayes" in copied.notes[1]
    assert "and 7 more" in copied.notes[2]


def test_the_seed_fixes_the_folds(rng):
    X, y = rows(rng, 60)
    losses = [check(pd.DataFrame(X), list(y), seed=seed).held_out.log_loss for seed in (1, 1, 2)]
    assert losses[0] == losses[1] != losses[2]


def test_tiny_classes_are_known_to_every_clone(rng):
    result = check(rng.normal(size=(9, 1)), list("aaaaaabbc"))
    assert result.held_out.rows.tolist() == list(range(8))
    assert np.isfinite(result.held_out.log_loss)
    assert "one row: 'c'" in result.notes[-1]
    assert check([[0.0], [1.0]], ["a", "b"]).held_out is None


def test_a_fold_that_cannot_be_fitted_becomes_a_note(rng):
    class Choosy(GaussianNB):
        def fit(self, X, y):
            raise bt.InputError("too few rows")

    result = check(*rows(rng, 30), model=Choosy())
    assert result.held_out is None
    assert "too few rows" in result.notes[0]
