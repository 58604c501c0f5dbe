import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayestwin as bt
from tests.families import fitted

X = pd.DataFrame({"h": [1.5, 2, 5, 6], "n": [0, 3, -1, 2], "colour": list("rrbr")})
Y = [0, 0, 1, 1]
GAMMA = bt.priors.Gamma(shape=2.6, rate=0.7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihoods": "gausian"}, "did you mean 'gaussian'"),
        ({"likelihoods": ["gaussian"]}, "likelihoods must be"),
        ({"likelihoods": {"color": "categorical"}}, "did you mean 'colour'"),
        ({"likelihoods": {"n": "poisson", ("n", "h"): "multinomial"}}, "'n' is named twice"),
        ({"likelihoods": {"colour": "gaussian"}}, "'colour' must hold numbers"),
        ({"likelihoods": {"h": "poisson"}}, "'h' has 1.5 at position 0.*whole"),
        ({"likelihoods": {"n": "bernoulli"}}, "'n' has -1 at position 2"),
        ({"likelihoods": {("h", "n"): "multinomial"}}, "'n' has -1 at position 2"),
        ({"concentration": 0}, "concentration must be a positive"),
        ({"estimate": "mode"}, "unknown estimate"),
        ({"variance_ddof": -1}, "variance_ddof must be"),
        ({"prior": "reference"}, "prior must be 'auto'"),
        ({"prior": {"h": GAMMA}}, "prior of column 'h'"),
        ({"prior": GAMMA}, "no column takes"),
        ({"class_prior": "equal"}, "unknown class_prior"),
        ({"class_prior": [0.5, 0.6]}, "adding up to 1"),
        ({"class_prior": {0: 0.5, 2: 0.5}}, "the classes are 0, 1"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(bt.InputError, match=message):
        bt.NaiveBayes(**options).fit(X, Y)


@pytest.mark.parametrize(
    ("batch", "labels", "message"),
    [
        (X.assign(h=np.inf), Y, "'h' has inf at position 0"),
        (X.assign(h=1e200), Y, "variance of 'h' is beyond"),
        (X.assign(colour=1), Y, "'colour' has 'b', 'r' in one batch and 1 in another"),
        (X, list("aabb"), "text in both"),
        (X[["h", "n"]], Y, "lacks 'colour'"),
    ],
)
def test_a_bad_batch_leaves_the_fit_as_it_was(batch, labels, message):
    model = bt.NaiveBayes().fit(X, Y)
    before = model.summary()
    with pytest.raises(bt.InputError, match=message):
        model.partial_fit(batch, labels)
    pd.testing.assert_frame_equal(model.summary(), before)


def test_merging_a_column_read_in_two_ways_is_refused():
    other = bt.NaiveBayes().fit(X.assign(n=list("abab")), Y)
    with pytest.raises(bt.InputError, match="'n' is gaussian in one batch and categorical in"):
        bt.NaiveBayes().fit(X, Y).merge(other)


def test_fixed_class_probabilities_may_name_classes_that_a_batch_lacks():
    model = bt.NaiveBayes(class_prior={1: 0.9, 0: 0.1}).partial_fit(X[:2], Y[:2])
    blank = model.partial_fit(X[2:], Y[2:]).predict_proba({name: [None] for name in X})
    np.testing.assert_allclose(blank, [[0.1, 0.9]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict(X.assign(h=-np.inf)), "'h' has -inf at position 0"),
        (lambda model: model.explain(X, favoured=2), "unknown class 2"),
        (lambda model: model.explain(X, favoured=1, against=1), "name two classes"),
        (lambda model: model.predict_proba(X, draws=[1]), "what sample"),
        (lambda model: model.predict_proba_interval(X, 95), "level must"),
        (lambda model: model.predict_proba_interval(X, draws=0), "draws must"),
        (lambda model: model.class_conditional("colour", ["g"]), "'g' is not among"),
        (lambda model: model.set_params(variance_ddof=2).predict(X), r"estimate of 'variance\[0"),
    ],
)
def test_bad_questions_are_refused(call, message):
    with pytest.raises(bt.InputError, match=message):
        call(bt.NaiveBayes().fit(X, Y))


def test_the_description_names_every_column_and_explicit_prior():
    model, rows, _ = fitted("naive-bayes-informative")
    text = " ".join(model._describe().details)
    assert all(repr(name) in text for name in rows)
    assert "prior rate of 3.714 ± 2.304" in text


def test_a_small_fit_imports_neither_numba_nor_pymc():
    script = (
        "import sys, bayestwin as bt; X = {'h': [1, 2, 5], 'c': list('aab'), 'b': [True] * 3}; "
        "bt.NaiveBayes().fit(X, [0, 0, 1]).predict(X); "
        "print(*{'numba', 'pymc', 'pytensor'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == []
