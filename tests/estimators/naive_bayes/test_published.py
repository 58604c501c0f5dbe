"""Published examples, and scikit-learn's plug-in classifiers."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import confusion_matrix

import bayestwin as bt


@pytest.fixture(scope="module")
def answers(data):
    return json.loads((data / "classification/answers.json").read_text(encoding="utf-8"))


def read(path, target):
    X = pd.read_csv(path)
    return X, X.pop(target)


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("laplace", [0, 1])
def test_watermelons(data, laplace, ddof):
    book = json.loads((data / "watermelon/section_7_3.json").read_text(encoding="utf-8"))
    X, y = read(data / "watermelon/watermelon3.csv", "好瓜")
    model = bt.NaiveBayes(estimate="mean" if laplace else "mle", variance_ddof=ddof)
    model.fit(X.drop(columns="编号"), y)
    melon = book["test_sample"]
    expected = book["recomputed_only"][f"laplace={laplace}, variance divisor n{'-1' * ddof}"]
    assert_allclose(model.predict_proba(pd.DataFrame([melon]))[0, 1], expected["posterior 是"])
    factors = {name: model.class_conditional(name, [cell]).iloc[0] for name, cell in melon.items()}
    prior = model.predict_proba({name: [None] for name in melon})[0]
    products = prior * pd.DataFrame(factors).prod(axis=1)
    assert_allclose(products, [expected["product 否"], expected["product 是"]], rtol=1e-12)
    if (laplace, ddof) == (0, 1):
        assert f"{products['是']:.3f}" == "0.052"
        for name, classes in book["gaussians"].items():
            for label, figures in classes.items():
                assert f"{factors[name][label]:.3f}" == figures["density_at_test"]["printed"]
    if laplace:
        assert f"{prior[1]:.3f}" == book["laplace"]["prior 是"]["printed"]
        assert f"{factors['色泽']['是']:.3f}" == book["laplace"]["色泽=青绿|是"]["printed"]


def test_house_votes_as_in_e1071(data, answers):
    X, y = read(data / "classification/housevotes84.csv", "Class")
    votes = answers["housevotes84"]
    plain = bt.NaiveBayes(estimate="mle").fit(X, y)
    smoothed = bt.NaiveBayes(estimate="mean", concentration=3, class_prior="empirical").fit(X, y)
    for laplace, model in ((0, plain), (3, smoothed)):
        table = confusion_matrix(model.predict(X), y)
        assert table.tolist() == votes[f"confusion_laplace_{laplace}"]["printed"]
    for party, share in smoothed.class_conditional("V1").loc["y"].items():
        assert f"{share:.7f}" == votes["p_V1_is_y_laplace_3"][party]["printed"]
    first_rows = votes["recomputed_only"]["p_democrat_first_10_rows_laplace_0"]
    assert_allclose(plain.predict_proba(X[:10])[:, 0], first_rows, rtol=1e-10)


def test_penguins_as_in_think_bayes(data, answers):
    X, y = read(data / "classification/penguins.csv", "species")
    book, measured = answers["penguins"]["think_bayes"], X["bill_length_mm"].notna()
    X, y = X.loc[measured, ["flipper_length_mm", "bill_length_mm"]], y[measured]
    model = bt.NaiveBayes(class_prior="uniform", variance_ddof=1).fit(X, y)
    birds = {"flipper_193": (193, None), "bill_48": (None, 48), "flipper_193_bill_48": (193, 48)}
    for name, bird in birds.items():
        row = pd.DataFrame([bird], columns=X.columns)
        printed = [figure["printed"] for figure in book[f"posterior_{name}"].values()]
        assert [f"{share:.6f}" for share in model.predict_proba(row)[0]] == printed
    assert str(model.score(X, y)) == book["training_accuracy_flipper_and_bill_length"]["printed"]


def test_penguins_as_in_e1071(data, answers):
    X, y = read(data / "classification/penguins.csv", "species")
    X = X[["bill_length_mm"]]
    predicted = bt.NaiveBayes(estimate="mle", variance_ddof=1).fit(X, y).predict(X)
    expected = answers["penguins"]["e1071"]["confusion"]["printed"]
    assert confusion_matrix(y, predicted).tolist() == expected


@pytest.mark.parametrize("likelihood", ["multinomial", "bernoulli"])
def test_china(data, answers, likelihood):
    documents, y = read(data / "classification/iir_china.csv", "china")
    X = CountVectorizer().fit_transform(documents["text"])
    model = bt.NaiveBayes(likelihood, estimate="mean", class_prior="empirical").fit(X[:4], y[:4])
    expected = answers["iir_china"][likelihood]
    assert_allclose(model.predict_proba(X[4:])[0, 1], expected["recomputed_posterior_yes"])
    assert model.predict(X[4:]) == [expected["predicted"]]


@pytest.mark.parametrize("likelihood", ["multinomial", "bernoulli"])
def test_text_messages(data, answers, likelihood):
    files = [str(data / f"classification/sms_counts_{part}.svmlight") for part in ("train", "test")]
    X, y, new, truth = datasets.load_svmlight_files(files, n_features=7039, zero_based=True)
    model = bt.NaiveBayes(likelihood, estimate="mean", class_prior="empirical").fit(X, y)
    expected = answers["sms_spam"]["recomputed_only"][likelihood]["confusion"]
    assert confusion_matrix(truth, model.predict(new)).tolist() == expected


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("likelihood", "estimate", "peer"),
    [
        ("gaussian", "mle", naive_bayes.GaussianNB(var_smoothing=0)),
        ("categorical", "mean", naive_bayes.CategoricalNB(alpha=0.7)),
        ("multinomial", "mean", naive_bayes.MultinomialNB(alpha=0.7)),
        ("bernoulli", "mean", naive_bayes.BernoulliNB(alpha=0.7)),
    ],
)
def test_plug_ins_match_scikit_learn(rng, likelihood, estimate, peer, weighted):
    y = rng.choice(3, 600, p=[0.5, 0.3, 0.2])
    X = rng.binomial(4, rng.uniform(0.3, 0.7, (3, 7))[y])
    weights = rng.uniform(0.2, 3, 600) if weighted else None
    model = bt.NaiveBayes(likelihood, concentration=0.7, estimate=estimate, class_prior="empirical")
    assert_allclose(
        model.fit(X, y, weights).predict_log_proba(X),
        peer.fit(X, y, weights).predict_log_proba(X),
        rtol=0,
        atol=1e-9,
    )


def test_the_map_at_concentration_two_is_laplaces_rule():
    X, y = np.array([[3, 0, 1], [0, 2, 2], [1, 0, 0]]), [0, 1, 0]
    model = bt.NaiveBayes("multinomial", concentration=2, estimate="map", class_prior=[0.3, 0.7])
    peer = naive_bayes.MultinomialNB(class_prior=[0.3, 0.7])
    assert_allclose(model.fit(X, y).predict_proba(X), peer.fit(X, y).predict_proba(X))
