"""What a user is told of columns that do not suit, and of labels that match no class."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import get_scorer
from sklearn.preprocessing import OneHotEncoder

import bayestwin as bt

Y = np.arange(200) % 2
each_classifier = pytest.mark.parametrize(
    "kind", [bt.NaiveBayes, bt.WeightedNaiveBayes, bt.GaussianBayesClassifier]
)


def test_a_measurement_beside_sparse_indicators_is_not_taken_for_a_word_in_silence(rng):
    X = pd.DataFrame({"town": rng.integers(12, size=200), "height": rng.normal(160 + 15 * Y, 6)})
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    thin = encoder.fit_transform(X)
    with pytest.warns(bt.BayestwinWarning, match="measurements in 'x12'.*likelihoods='evidence'"):
        assert bt.NaiveBayes().fit(thin, Y).score(thin, Y) < 0.7
    assert bt.NaiveBayes("evidence").fit(thin, Y).score(thin, Y) > 0.85


def test_fit_notes_the_columns_that_are_plainly_not_gaussian_or_not_levels(rng):
    X = pd.DataFrame(
        {
            "height": rng.normal(size=200),
            "flag": rng.integers(2, size=200),
            "claims": rng.exponential(size=200) * (rng.random(200) < 0.2),
            "income": rng.lognormal(0, 2, 200),
            "remark": [f"the door of room {at % 50} was left open" for at in range(200)],
        }
    )
    notes = " ".join(bt.NaiveBayes().fit(X, Y).notes_)
    for words in ("zeros and ones of 'flag'", "zero values of 'claims'", "values of 'income'"):
        assert f"{words}. Set likelihoods='evidence', or use WeightedNaiveBayes" in notes
    assert "sentence is a level in 'remark'" in notes
    assert "height" not in notes
    assert "does not suit" not in " ".join(bt.NaiveBayes("evidence").fit(X, Y).notes_)


@pytest.mark.parametrize("kind", [bt.NaiveBayes, bt.WeightedNaiveBayes])
def test_nothing_left_to_learn_from(kind):
    X = pd.DataFrame({"body": [f"{('hello', 'prize')[at % 2]} number{at}" for at in range(200)]})
    with pytest.warns(bt.BayestwinWarning, match="every row gets the same answer.*'text'"):
        model = kind().fit(X, Y)
    with pytest.warns(bt.BayestwinWarning, match="every row gets the same answer"):
        model.predict(X)
    assert any("same answer" in note for note in kind().partial_fit(X, Y).notes_)
    assert kind("text").fit(X, Y).score(X, Y) == 1


@each_classifier
def test_labels_that_match_no_class(rng, kind):
    X = rng.normal(Y)[:, None]
    model = kind().fit(X, Y)
    assert model.score(X, Y.astype(object)) == np.mean(model.predict(X) == Y)
    with pytest.warns(bt.BayestwinWarning, match="y has '0', '1', but the fitted classes are 0, 1"):
        assert model.score(X, Y.astype(str)) == 0
    with pytest.raises(bt.InputError, match="y has 2"):
        model.bayes_risk("zero-one", X, Y + 1, n_simulated=10)
    with pytest.raises(bt.InputError, match="y has 2"):
        model.pymc_model(X, Y + 1)


@each_classifier
@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss"])
def test_a_class_without_rows_is_named_with_a_remedy_that_the_scorers_accept(rng, kind, scoring):
    X, y = rng.normal(Y)[:, None], pd.Series(pd.Categorical(Y, [0, 1, 2]))
    with pytest.warns(bt.BayestwinWarning, match="declares 2.*remove_unused_categories"):
        assert kind().fit(X, y).classes_.tolist() == [0, 1, 2]
    scorer, y = get_scorer(scoring), y.cat.remove_unused_categories()
    assert scorer(kind().fit(X, y), X, y) == scorer(kind().fit(X, Y), X, Y)
