"""Small tables on which naive Bayes is easy to get wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import bayestwin as bt
from tests.families import COUNT_LIKELIHOODS, five_likelihoods, mixed_with_holes

Y = [0, 0, 1, 1]
WORDS = np.array([[2, 0], [0, 2]])


def column(*values):
    return np.array(values)[:, None]


def log_odds(model, X):
    return -np.diff(model.predict_log_proba(X))[:, 0]


def assert_same_fit(first, second):
    expected = second.summary()
    pd.testing.assert_frame_equal(first.summary().loc[expected.index], expected, rtol=1e-10)
    assert first.posterior_.layout.size == len(expected)
    assert_allclose(first.log_evidence_, second.log_evidence_, rtol=1e-12)


def test_mixed_columns_count_the_class_prior_once():
    X, y = pd.DataFrame({"h": [1, 2, 5, 6, 7], "colour": list("rrbrb")}), [*Y, 1]
    model = bt.NaiveBayes().fit(X, y)
    apart = sum(log_odds(bt.NaiveBayes().fit(X[[name]], y), X[[name]]) for name in X)
    assert model.likelihoods_ == {"h": "gaussian", "colour": "categorical"}
    assert_allclose(log_odds(model, X), apart - np.log(3 / 4))
    assert_allclose(model.predict_proba(X[["colour", "h"]]), model.predict_proba(X))


def test_an_unseen_level_is_left_out_with_one_warning():
    model = bt.NaiveBayes().fit({"x": list("aabb")}, Y)
    with pytest.warns(bt.BayestwinWarning, match="'c', 'd' in 'x'") as caught:
        assert_allclose(model.predict_proba({"x": list("cdc")}), 0.5)
    assert len(caught) == 1
    assert caught[0].filename == __file__


def test_a_declared_level_counts_without_rows():
    model = bt.NaiveBayes().fit({"x": pd.Categorical(list("aabb"), list("abc"))}, Y)
    assert_allclose(model.class_conditional("x").loc["c"], 1 / 5)
    assert_allclose(model.predict_proba({"x": ["c"]}), 0.5)


def test_missing_cells_are_skipped_one_by_one():
    X = np.array([[1, 10], [2, np.nan], [5, 20], [6, 22], [7, 21]])
    model = bt.NaiveBayes().fit(X, [*Y, 1])
    assert model.summary().loc["location[0, x0]", "mle"] == 1.5
    assert_allclose(model.predict_proba([[np.nan, np.nan]]), [[3 / 7, 4 / 7]])


def test_a_row_of_nothing_gets_the_class_probabilities_under_every_likelihood(rng):
    X, y = five_likelihoods(rng, 30)
    model = bt.NaiveBayes(COUNT_LIKELIHOODS).fit(X, y)
    blank = {name: [None] for name in X}
    assert_allclose(model.predict_proba(blank), np.array([[16, 11, 6]]) / 33)
    assert not model.explain(blank).drop(columns="(prior)").to_numpy().any()


def test_a_class_without_spread_is_no_spike():
    model = bt.NaiveBayes().fit(column(1, 1, 0, 4), Y)
    at, near = model.predict_proba(column(1, 1.001))[:, 0]
    assert 0.5 < at < 0.9
    assert abs(at - near) < 1e-3


@pytest.mark.parametrize("estimate", ["predictive", "mean", "map"])
def test_a_class_of_one_row_is_recognised(estimate):
    model = bt.NaiveBayes(estimate=estimate).fit(column(0.1, 0.4, -0.3, 9), [0, 0, 0, 1])
    assert model.predict(column(0, 8.5)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([0.1] * 30, "constant"),
        (["same"] * 30, "one level"),
        ([np.nan] * 30, "missing"),
        ([None] * 30, "missing"),
        ([f"tree {index}" for index in range(30)], "identifier"),
    ],
)
def test_columns_that_say_nothing_change_nothing(rng, cells, reason):
    X, y = mixed_with_holes(rng, 30)
    model = bt.NaiveBayes().fit(X.assign(extra=cells), y)
    assert_same_fit(model, bt.NaiveBayes().fit(X, y))
    assert model.likelihoods_["extra"] == "ignored"
    assert [reason in note for note in model.notes_ if "'extra'" in note] == [True]
    assert (model.explain(X.assign(extra=7.0))["extra"] == 0).all()


def test_a_constant_stays_constant_through_fractional_weights_and_batches(rng):
    model = bt.NaiveBayes()
    for size in (7, 1, 40):
        X = np.column_stack([np.full(size, 1e9 + 0.1), rng.normal(size=size)])
        model.partial_fit(X, rng.integers(3, size=size), sample_weight=rng.random(size))
    assert model.likelihoods_ == {"x0": "ignored", "x1": "gaussian"}


def test_identifiers_that_stay_in_get_a_note():
    X = pd.DataFrame({"name": list("abcdefghijkl"), "number": range(1, 13)})
    model = bt.NaiveBayes({"name": "categorical"}).fit(X, [0, 1] * 6)
    assert model.likelihoods_ == {"name": "categorical", "number": "gaussian"}
    assert sum("identifier" in note for note in model.notes_) == 2


def test_units_and_origin_do_not_matter():
    X, new = np.array([[0, -1], [0.1, 1], [1, -1], [1.1, 1]]), np.array([[0.05, 0]])
    plain = bt.NaiveBayes().fit(X, Y).predict_proba(new)
    moved = bt.NaiveBayes().fit(X * [1, 1e6] + 300, Y).predict_proba(new * [1, 1e6] + 300)
    assert plain[0, 0] > 0.99
    assert_allclose(moved, plain, rtol=1e-8)


@pytest.mark.parametrize("gap", [0, 3, 1e6])
def test_the_default_prior_is_weak_however_far_apart_the_classes_lie(rng, gap):
    y = np.arange(400) % 2
    table = bt.NaiveBayes().fit(column(*rng.normal(gap * y)), y).summary()
    assert ((table["mean"] - table["mle"]).abs() < 0.3 * table["sd"]).all()


def test_a_row_at_a_time():
    X, model = column(1, 1, 0, 4), bt.NaiveBayes()
    for row, label in zip(X, Y, strict=True):
        model.partial_fit([row], [label])
    assert_same_fit(model, bt.NaiveBayes().fit(X, Y))


def test_merging_other_orders_classes_and_levels_and_columns_of_unknown_type(rng):
    X, y = five_likelihoods(rng, 40)
    early = (y != "ash") & (X["bark"] != "flaky").to_numpy()
    first = X[early].assign(hollow=np.nan, height=None, nests=np.nan)
    second = X[~early].iloc[:, ::-1]
    parts = [(first, y[early]), (X[:0], y[:0]), (second, y[~early])]
    models = [bt.NaiveBayes(COUNT_LIKELIHOODS).partial_fit(*part) for part in parts]
    whole = X.astype({"hollow": "boolean", "nests": float})
    whole.loc[early, ["hollow", "height", "nests"]] = None
    expected = bt.NaiveBayes(COUNT_LIKELIHOODS).fit(whole, y)
    assert_same_fit(models[0].merge(models[1]).merge(models[2]), expected)
    assert_same_fit(models[2].merge(models[0]), expected)


def test_weight_zero_deletes_classes_levels_and_bad_cells():
    X = pd.DataFrame({"h": [1, 2, 5, 6, np.inf], "c": list("rrbrg"), "n": [0, 1, 4, 2, -1]})
    model = bt.NaiveBayes({"n": "poisson"}).fit(X, [*Y, -1], sample_weight=[1, 1, 1, 1, 0])
    assert_same_fit(model, bt.NaiveBayes({"n": "poisson"}).fit(X[:4], Y))


@pytest.mark.parametrize(("estimate", "share"), [("predictive", 1 / 7), ("mle", 0)])
def test_a_declared_class_counts_without_rows(estimate, share):
    model = bt.NaiveBayes(estimate=estimate).partial_fit(column(1, 2, 5, 7), Y, classes=[0, 1, 2])
    assert model.classes_.tolist() == [0, 1, 2]
    assert_allclose(model.predict_proba([[np.nan]])[0, 2], share)
    assert model.predict([[6]]) == [1]


def test_two_thousand_columns_do_not_underflow():
    X = np.tile(column(-1, 1, 0, 2), 2000)
    logs = bt.NaiveBayes().fit(X, Y).predict_log_proba(X)
    assert np.isfinite(logs).all()
    assert_allclose(special.logsumexp(logs, axis=1), 0, atol=1e-12)


def test_a_value_too_far_out_to_square_goes_to_the_heavier_tail():
    model = bt.NaiveBayes().fit(column(1, 2, 3, 5, 6), [0, 0, 0, 1, 1])
    near, far = log_odds(model, column(1e100, 1e200))
    assert_allclose(far - near, -np.log(1e100))  # the classes differ by one degree of freedom


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(("estimate", "expected"), [("predictive", 21 / 22), ("mean", 243 / 244)])
def test_few_counts(form, estimate, expected):
    model = bt.NaiveBayes("multinomial", estimate=estimate).fit(form(WORDS), [0, 1])
    assert_allclose(model.predict_proba(form([[5, 0]]))[0, 0], expected)


def test_zero_probability():
    model = bt.NaiveBayes("multinomial", estimate="mle").fit(WORDS, [0, 1])
    assert model.predict_proba([[1, 0]]).tolist() == [[1, 0]]
    with pytest.raises(bt.InputError, match=r"position 1 is impossible in every class.*prior"):
        model.predict_proba([[1, 0], [1, 1]])


def test_a_certain_success_makes_a_zero_impossible_but_not_a_hole():
    model = bt.NaiveBayes("bernoulli", estimate="mle").fit(column(1, 1, 0, 1), Y)
    assert_allclose(model.predict_proba(column(0, 1, np.nan))[:, 0], [0, 2 / 3, 1 / 2])


def test_explanation():
    terms = bt.NaiveBayes("multinomial").fit(WORDS, [0, 1]).explain([[1, 0]])
    assert terms.index.tolist() == [(0, 0, 1)]
    assert_allclose(terms, [[0, np.log(3), 0, 0]], atol=1e-14)


def test_costs():
    y = list("AAAAAABBBC")
    model = bt.NaiveBayes(class_prior="empirical").fit(np.arange(10)[:, None], y)
    blank = [[np.nan]]
    loss = pd.DataFrame((1 - np.eye(3)) * [1, 1, 20], list("ABC"), list("ABC"))
    assert_allclose(model.risk(blank, loss), [[2.3, 2.6, 0.9]])
    assert model.decide(blank, loss) == ["C"]
    loss.loc["refer"] = 0.5
    assert model.decide(blank, loss) == ["refer"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_frames(rng, convert):
    X, y = mixed_with_holes(rng, 30)
    X["hollow"] = pd.array(rng.choice([True, False, None], 30), dtype="boolean")
    model, expected = bt.NaiveBayes().fit(convert(X), y), bt.NaiveBayes().fit(X, y)
    assert_same_fit(model, expected)
    assert_allclose(model.predict_proba(convert(X)), expected.predict_proba(X))


@pytest.mark.parametrize("name", ["gaussian", "categorical", "bernoulli", "poisson", "multinomial"])
def test_sparse_input_equals_dense_even_with_holes_and_repeated_entries(rng, name):
    X, y = 1.0 * rng.poisson(0.8, (40, 5)), rng.integers(3, size=40)
    X[rng.random(X.shape) < 0.1] = np.nan
    tidy = sparse.csr_array(X)
    halves = (np.repeat(tidy.data / 2, 2), np.repeat(tidy.indices, 2), 2 * tidy.indptr)
    untidy = sparse.csr_array(halves, X.shape)
    model, expected = bt.NaiveBayes(name).fit(untidy, y), bt.NaiveBayes(name).fit(X, y)
    assert_same_fit(model, expected)
    assert_allclose(model.predict_proba(untidy), expected.predict_proba(X))
    assert untidy.nnz == 2 * tidy.nnz
