"""Large counts keep their digits, and wide tables take memory in proportion to the job."""

import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayestwin as bt
from bayestwin.estimators import classifier, naive_bayes
from bayestwin.tables.table import Table
from tests.families import fitted


def with_peak(work):
    """Return a result, and the most megabytes that were held to get it."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@mpmath.workdps(50)
@pytest.mark.parametrize("size", [3 * 10**9, 10**15])
def test_large_counts(size):
    step, log_gamma = int(size**0.5), mpmath.loggamma
    X = [[size, size + step], [size + 3 * step, size - 2 * step]]
    first, second = new = [size + step, size - step]

    def log_beta(a, b):
        return log_gamma(a) + log_gamma(b) - log_gamma(a + b)

    of_words = [log_beta(a + 1 + first, b + 1 + second) - log_beta(a + 1, b + 1) for a, b in X]
    words = bt.NaiveBayes("multinomial").fit(X, [0, 1])
    expected = float(of_words[1] - of_words[0])
    assert_allclose(np.diff(words.predict_log_proba([new])), expected, atol=1e-6)
    assert_allclose(words.explain([new], favoured=1).sum(axis=1), expected, atol=1e-6)

    rates = bt.NaiveBayes("poisson").fit(X, [0, 1])
    rate = 1 + mpmath.mpf(rates.prior_.rate[0])
    of_counts = [
        log_gamma(a + 1 + first)
        - log_gamma(a + 1)
        - log_gamma(first + 1)
        + (a + 1) * mpmath.log(rate)
        - (a + 1 + first) * mpmath.log(rate + 1)
        for a, _ in X
    ]
    found = np.log(rates.class_conditional(0, [first]).iloc[0])
    assert_allclose(found, np.array(of_counts, float), atol=1e-6)
    assert_allclose(np.diff(rates.predict_log_proba([[first, None]])), np.diff(found)[0], atol=1e-6)
    observed = rates.pymc_model(X, [0, 1])
    cells = observed.rvs_to_values[observed["poisson"]].eval(mode="FAST_COMPILE")
    assert_array_equal(cells, np.ravel(X))


def test_one_rows_interval_draws_only_what_the_row_uses(rng):
    levels = pd.DataFrame({"a": pd.Categorical(np.arange(200_000) % 100_000)})
    for X in (rng.normal(size=(20, 10_000)), levels):
        model = bt.NaiveBayes().fit(X, np.arange(len(X)) % 2)
        ends, peak = with_peak(
            lambda X=X, model=model: model.predict_proba_interval(X[:1], draws=500)
        )
        assert ends.shape == (1, 2, 2)
        assert peak < 120  # all the draws would take 150 and 760


@pytest.mark.parametrize("name", ["naive-bayes-five-likelihoods", "weighted-naive-bayes"])
def test_drawing_in_parts_gives_the_same_intervals(name, monkeypatch):
    model, X, _ = fitted(name)
    whole = model.predict_proba_interval(X[:6], 0.5, draws=20_000)
    monkeypatch.setattr(naive_bayes, "_DRAWN_AT_ONCE", 0)
    assert_allclose(model.predict_proba_interval(X[:6], 0.5, draws=20_000), whole, atol=0.02)


def test_explain_reads_each_column_a_fixed_number_of_times(rng, monkeypatch):
    reads, labels = [], Table.labels
    monkeypatch.setattr(Table, "labels", lambda self, at: reads.append(at) or labels(self, at))
    for width in (50, 1000):
        X = pd.DataFrame(rng.choice(["a", "b", "c"], (120, width)))
        model = bt.NaiveBayes().fit(X, np.arange(120) % 2)
        reads.clear()
        model.explain(X)
        assert len(reads) == 2 * width


def test_many_classes_are_predicted_in_blocks(rng):
    y = np.arange(20_000) // 2
    X = rng.normal(y, 0.01)[:, None]
    model = bt.NaiveBayes().fit(X, y)
    found, peak = with_peak(lambda: model.predict(X[:2500]))
    assert_array_equal(found, y[:2500])
    assert peak < 100  # the scores of all the rows would take 190


@pytest.mark.parametrize("kind", [bt.NaiveBayes, bt.GaussianBayesClassifier])
def test_blocks_change_no_answer_and_no_rows_position(rng, monkeypatch, kind):
    y = np.arange(200) % 20
    X = rng.normal(y)[:, None]
    model = kind().fit(X, y)
    expected = model.classes_[model.predict_proba(X).argmax(axis=1)]
    monkeypatch.setattr(classifier, "SCORES_AT_ONCE", 150)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.decide(X, "zero-one"), expected)
    X[171] = np.inf
    with pytest.raises(bt.InputError, match="position 171"):
        model.predict(X)


def test_the_pymc_model_holds_no_vector_of_levels_for_each_cell(rng):
    codes, y = rng.permutation(20_000) % 2000, np.arange(20_000) % 2
    X = pd.DataFrame({"a": pd.Categorical(codes)})
    model = bt.NaiveBayes().fit(X, y).pymc_model(X, y)
    (levels,) = (each for each in model.free_RVs if each.name != "class_probability")
    cells = [each for each in model.observed_RVs if each.name.startswith("categorical")]
    p = rng.dirichlet(np.ones(2000), size=(2, 1))

    def log_likelihood():
        terms = [pm.logp(each, model.rvs_to_values[each]).sum() for each in cells]
        return sum(term.eval({levels: p}, mode="FAST_COMPILE") for term in terms)

    found, peak = with_peak(log_likelihood)
    assert_allclose(found, np.log(p[y, 0, codes]).sum())
    assert peak < 50  # a vector for each cell would take 305
