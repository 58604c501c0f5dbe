"""The paths that large tables take, against those of small ones."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayestwin as bt
from bayestwin.closed_form.naive_bayes import counts
from bayestwin.sufficient_statistics.naive_bayes import cells

each_layout = pytest.mark.parametrize("layout", [np.asarray, pd.DataFrame], ids=["rows", "columns"])


@pytest.fixture
def as_if_large(monkeypatch):
    def switch():
        monkeypatch.setattr(cells, "KERNEL_CELLS", 1)
        monkeypatch.setattr(cells, "_BLOCK_CELLS", 10_000)
        monkeypatch.setattr(counts, "_PRODUCT_ENTRIES", 1)

    return switch


def with_holes(rng, X):
    return np.where(rng.random(X.shape) < 0.1, np.nan, X)


def outcome(model, X, y, weights, new):
    model.fit(X, y, weights)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        logs = model.predict_log_proba(new)
    point = np.append(model.posterior_.mode(), model.log_evidence_)
    return model.likelihoods_, [str(each.message) for each in caught], point, logs


def assert_paths_agree(switch, *arguments, atol=1e-10):
    *words, point, logs = outcome(*arguments)
    switch()
    *large_words, large_point, large_logs = outcome(*arguments)
    assert large_words == words
    assert_allclose(large_point, point, rtol=1e-9)
    assert_allclose(large_logs, logs, rtol=1e-9, atol=atol)


@pytest.mark.parametrize("estimate", ["predictive", "map"])
@pytest.mark.parametrize("ragged", [False, True])
@each_layout
def test_gaussian_kernels(rng, as_if_large, estimate, ragged, layout):
    y = rng.integers(3, size=900)
    X = rng.normal(0.1 * y[:, None], size=(900, 70))
    X[:, :4] = X[:, :4] * [1e-120, 1e120, 0, 1] + [0, 0, 0.1, 1e4]
    new = with_holes(rng, X)
    new[5, 4:], new[400, 4] = 1e12, 1e200 if estimate == "predictive" else 1e100
    weights = rng.choice([0, 0.3, 2], 900) if ragged else None
    X = with_holes(rng, X) if ragged else X
    model = bt.NaiveBayes(estimate=estimate)
    assert_paths_agree(as_if_large, model, layout(X), y, weights, layout(new))


@each_layout
def test_kernels_keep_their_digits_far_from_zero_and_refuse_infinity(rng, as_if_large, layout):
    as_if_large()
    near = np.round(rng.normal(size=(30_000, 2)) * 1024) / 1024
    y = np.arange(30_000) % 2
    model = bt.NaiveBayes().fit(layout(near + 1e9), y)
    variances = model.summary()["mle"].filter(like="variance")
    assert_allclose(variances, pd.DataFrame(near).groupby(y).var(ddof=0).stack(), rtol=1e-8)
    near[12_345, 1] = np.inf
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(bt.InputError, match="'x1' has inf at position 12345"):
            call(layout(near))


@pytest.mark.parametrize("odd", [3, 63, 64, -1, 0.5, 1e300])
def test_categorical_kernels(rng, as_if_large, odd):
    y = rng.integers(3, size=3000)
    X = with_holes(rng, rng.binomial(4, 0.3 + 0.1 * y[:, None], (3000, 9)))
    X[2900, 2] = odd
    new = X.copy()
    new[:6, 1] = [40, 64, -2, 2.5, 1e300, np.inf]
    weights = np.resize([1.5, 0, 0.3], 3000)
    assert_paths_agree(as_if_large, bt.NaiveBayes("categorical"), X, y, weights, new)


@pytest.mark.parametrize("estimate", ["predictive", "mean", "mle"])
@pytest.mark.parametrize("likelihood", ["bernoulli", "poisson", "multinomial"])
def test_sparse_products(rng, as_if_large, likelihood, estimate):
    y = rng.integers(3, size=150)
    X = with_holes(rng, rng.poisson(0.4, (150, 12)))
    X[0, 0], X[y == 1, 1], X[y == 2, 2] = 1e6, 0, 1
    X = sparse.csr_array(X)
    assert_paths_agree(as_if_large, bt.NaiveBayes(likelihood, estimate=estimate), X, y, None, X)


@pytest.mark.parametrize("stored", ["sorted", "reversed", "twice"])
def test_word_kernels(rng, as_if_large, stored):
    X = sparse.csr_array(rng.poisson(0.6, (3000, 12)) * rng.choice([1, 1, 0.37, 300], 12))
    if stored == "reversed":
        X = sparse.csr_array((X.data, 11 - X.indices, X.indptr))
    if stored == "twice":
        X = sparse.csr_array((np.repeat(X.data, 2), np.repeat(X.indices, 2), 2 * X.indptr))
    y, weights = rng.integers(3, size=3000), rng.choice([0, 0.3, 2], 3000)
    model = bt.NaiveBayes(estimate="mean")
    assert_paths_agree(as_if_large, model, X, y, weights, X)
    X.data[-1] = -1e4
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(bt.InputError, match="at position 2999"):
            call(X)


def peak_bytes(call):
    call()  # compiling is not part of the fit
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_dense_fit_makes_no_full_copy(rng, form):
    values, y = rng.random((200_000, 40), dtype=np.float32), rng.integers(3, size=200_000)
    X = form(values)
    assert peak_bytes(lambda: bt.NaiveBayes().fit(X, y)) < values.nbytes / 2


def test_a_sparse_fit_needs_less_memory_than_its_input(rng):
    words = np.sort(rng.integers(1000, size=(100_000, 30)) + 1000 * np.arange(30)).ravel()
    X = sparse.csr_array((np.ones(len(words)), words, 30 * np.arange(100_001)))
    y = rng.integers(3, size=100_000)
    assert peak_bytes(lambda: bt.NaiveBayes().fit(X, y)) < X.data.nbytes + X.indices.nbytes


@pytest.mark.parametrize("ragged", [False, True])
def test_the_kernel_for_skewed_and_zero_columns(rng, as_if_large, ragged):
    y = rng.integers(3, size=900)
    X = rng.normal(0.3 * y[:, None], size=(900, 30))
    X[:, :20] = np.exp(X[:, :20])
    X[:, 10:25] *= rng.random((900, 15)) < 0.6
    X, weights = (with_holes(rng, X), rng.choice([0.3, 2], 900)) if ragged else (X, None)
    assert_paths_agree(as_if_large, bt.WeightedNaiveBayes(), X, y, weights, X, atol=1e-7)
