"""On any table, an estimator gives a finite answer or an InputError, and NumPy stays quiet."""

import copy
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone, is_classifier

import bayestwin as bt
from tests.families import FAMILIES, fitted, plainest

TYPES = sorted({type(family.estimator()) for family in FAMILIES.values()}, key=str)
LINEAR = [bt.BayesianLinearRegression, bt.BayesianLasso, bt.BayesianLogisticRegression]
SLOW = (bt.BayesianLasso, bt.BayesianMultilevelRegression)
REASONS = {"mle": "MLE", "map": "MAP|mode", "mean": r"\bmean\b", "sd": r"\bsd\b"}
CELLS = [
    ("float64", [0.0, 1.0, 2.0, 7.0]),
    ("float64", [-2.5, 0.1, 0.3, 1e9]),
    ("float64", [1e9, 1e9 + 1, 1e9 + 3]),
    ("float64", [0.0, 1e-200, 1e-30, 1e30, 1e200]),
    ("float64", [0.0, 1.0, 3.0, np.nan, np.inf]),
    ("float32", [0.0, 1.0, 3e38]),
    ("int8", [-128, 0, 127]),
    ("uint8", [0, 1, 255]),
    ("int64", [0, 2**40, 2**63 - 1]),
    ("bool", [False, True]),
    ("Int64", [0, 1, 5, None]),
    ("boolean", [False, True, None]),
    ("str", ["a", "b", "", None]),
    (pd.CategoricalDtype(["low", "high", "unused"]), ["low", "high"]),
    ("object", [None]),
]


@st.composite
def tables(draw):
    n = draw(st.integers(0, 8))

    def column(cells):
        return draw(st.lists(st.sampled_from(cells), min_size=n, max_size=n))

    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=2, max_size=4))
    y, *columns = (pd.Series(column(cells), dtype=dtype) for dtype, cells in kinds)
    X = pd.DataFrame(dict(zip("abc", columns, strict=False)))
    return X, y, column([0, 1e-6, 0.5, 1, 3, 1e9, 1e300]) if draw(st.booleans()) else None


def answers(model, X):
    if is_classifier(model):
        return model.predict_proba(X)
    return model.predict(X) if hasattr(model, "predict") else model.score_samples(X)


def check_fit(model, X, y, weights):
    """A fit answers for the rows that it counted, and names the reason for each NaN."""
    counted = model.row_weights(X, y, weights) > 0
    assert np.isfinite(answers(model, X[counted])).all()
    # Quadrature is too slow to repeat so often, and has tests of its own.
    if not hasattr(model, "partial_fit") or isinstance(model, SLOW):
        return
    table = model.summary()
    assert table[["lower", "upper"]].notna().all(axis=None)
    assert (table["lower"] <= table["upper"]).all()
    for column in table.columns[table.isna().any()]:
        assert any(re.search(REASONS[column], note) for note in table.attrs["notes"]), column


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.__name__)
@given(rows=tables(), drop=st.booleans())
def test_a_finite_answer_or_an_input_error(kind, rows, drop):
    model, (X, y, weights) = plainest(kind), rows
    if drop and kind in LINEAR:
        model.set_params(missing="drop")
    before = copy.deepcopy(rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bt.BayestwinWarning)
        try:
            model.fit(X, y, weights)
        except bt.InputError:
            assert not model.__sklearn_is_fitted__()
        else:
            check_fit(model, X, y, weights)
    assert X.equals(before[0])
    assert y.equals(before[1])


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.__name__)
def test_a_row_of_weight_zero_may_hold_anything(kind, rng):
    X, y = rng.poisson(4, (12, 3)).astype(float), np.arange(12.0) % 2
    if kind is bt.BayesianBinomial:
        X %= 2
    expected = answers(plainest(kind).fit(X[2:], y[2:]), X[2:])
    X[:2, 0], y[:2] = [np.nan, np.inf], [np.nan, 0.5]
    weights = [0, 0] + [1] * 10
    assert_allclose(answers(plainest(kind).fit(X, y, weights), X[2:]), expected)
    X[7, -1] = np.inf
    with pytest.raises(bt.InputError, match="position 7"):
        plainest(kind).fit(X, y, weights)


@pytest.mark.parametrize("kind", LINEAR, ids=lambda kind: kind.__name__)
def test_the_baseline_is_the_first_declared_level_with_rows(kind):
    doses = ["none", "low", "mid", "high"]
    X = pd.DataFrame({"dose": pd.Categorical(["high", "mid", "low"] * 4, doses)})
    y = np.arange(12) % 2
    expected = ["intercept", "coef[dose=none]", "coef[dose=mid]", "coef[dose=high]"]
    model = kind().fit(X, y)
    assert list(model.summary().index[:4]) == expected
    polars = pl.DataFrame({"dose": X["dose"].tolist()}, schema={"dose": pl.Enum(doses)})
    assert_frame_equal(kind().fit(polars, y).summary(), model.summary())
    if hasattr(kind, "partial_fit"):
        batches = kind().partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:])
        assert_allclose(batches.coef_, model.coef_, atol=1e-12)


def test_columns_are_paired_by_position_whatever_their_indexes(rng):
    a, b, y = rng.normal(size=12), rng.normal(size=12), np.arange(12) % 2
    a[3] = np.nan
    model = bt.BayesianLogisticRegression(missing="drop")
    indexed = clone(model).fit({"a": pd.Series(a, index=range(11, -1, -1)), "b": b}, y)
    assert_allclose(indexed.coef_, model.fit({"a": a, "b": b}, y).coef_)


@pytest.mark.parametrize("name", FAMILIES)
def test_set_params_waits_for_the_next_fit(name, tmp_path):
    model, X, _ = fitted(name)
    expected = answers(model, X)
    changes = {"prior": "reference", "concentration": 40.0, "fit_intercept": False}
    model.set_params(**{key: changes[key] for key in changes.keys() & model.get_params().keys()})
    assert_array_equal(answers(model, X), expected)
    bt.save(model, tmp_path / "model.btwin")
    assert_array_equal(answers(bt.load(tmp_path / "model.btwin"), X), expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_writing_to_a_result_leaves_the_model_alone(name):
    model, X, _ = fitted(name)
    expected, table = answers(model, X).copy(), model.summary().copy()
    results = [getattr(model, each, None) for each in ("coef_", "intercept_", "classes_")]
    results.append(model.posterior_.mode())
    if marginals := getattr(model.posterior_, "marginals", None):
        results += [marginals.mean(), marginals.sd()]
    for result in results:
        if isinstance(result, np.ndarray) and result.flags.writeable:
            result[...] = 0
    assert_array_equal(answers(model, X), expected)
    assert_frame_equal(model.summary(), table)


@pytest.mark.parametrize("kind", [bt.BayesianGaussian, bt.BayesianPoisson])
def test_no_rows_have_no_score(kind):
    with pytest.raises(bt.InputError, match="no rows"):
        kind().fit([1, 2, 4]).score([])


def test_text_keys_of_a_class_prior_match_numbered_classes():
    model = bt.NaiveBayes(class_prior={"1": 0.8, "0": 0.2}).fit(
        [[1.0], [2], [5], [6]], [0, 0, 1, 1]
    )
    assert_allclose(model.predict_proba([[np.nan]]), [[0.2, 0.8]])


@pytest.mark.parametrize("kind", [bt.NaiveBayes, bt.GaussianBayesClassifier])
def test_classes_are_text_in_every_batch_or_in_none(kind):
    model = kind().fit([[1.0], [2.0], [4.0]], [1, 1, 2])
    with pytest.raises(bt.InputError, match="text in both, or numbers in both"):
        model.partial_fit([[3.0]], ["1"])
    assert model.classes_.tolist() == [1, 2]


@pytest.mark.parametrize("column", ["size", "town"])
def test_an_error_quotes_only_the_start_of_a_long_cell(column):
    X = pd.DataFrame({"size": np.arange(6.0), "town": list("ababab")})
    model = bt.BayesianLinearRegression().fit(X, [2.1, 3.9, 6.2, 7.8, 10.1, 12.2])
    with pytest.raises(bt.InputError, match=f"'{column}'.* 'z{{10,100}}…'"):
        model.predict(X.assign(**{column: "z" * 5000}))
