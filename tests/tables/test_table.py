from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import bayestwin as bt
from bayestwin.tables.digest import digest
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_classes, as_measurements, as_weights

COLUMNS = {"n": [3, None, 1], "word": ["b", "a", None], "flag": [True, None, False]}
FRAMES = [pd.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes(), pl.DataFrame, pa.table, dict]


@pytest.mark.parametrize("build", FRAMES)
def test_every_library_gives_the_same_columns(build):
    table = as_table(build(COLUMNS))
    assert table.names == ("n", "word", "flag")
    assert table.kinds == ("number", "text", "boolean")
    assert_array_equal(table.numbers(0), [3, np.nan, 1])
    assert_array_equal(table.numbers(2), [1, np.nan, 0])
    assert (table.labels(1).levels, table.labels(1).codes.tolist()) == (("a", "b"), [1, 0, -1])
    assert digest(table) == digest(COLUMNS) != digest(COLUMNS | {"n": [3, None, 2]})


def test_numbers_are_not_copied(rng):
    X = rng.normal(size=(50, 3))
    assert as_table(X).parts()[0] is X
    frame = pd.DataFrame(X)
    assert np.shares_memory(as_table(frame).numbers(1), frame[1].to_numpy())


def test_numbers_beside_text_in_a_list_stay_numbers():
    assert as_table([[1.5, "a"], [2, "b"]]).kinds == ("number", "text")


def test_masked_cells_are_missing():
    masked = np.ma.array([[1], [2]], mask=[[0], [1]])
    assert_array_equal(as_table(masked).numbers(0), [1, np.nan])


@pytest.mark.parametrize("levels", [[0, 1, 2], [127, 128, 1499], [-1, 0, 5], [3, 7, 10**12]])
def test_a_long_column_of_integers_as_labels(rng, levels):
    column = rng.choice(levels, 1500)
    labels = as_table({"group": column}).labels(0)
    assert labels.levels == tuple(levels)
    assert_array_equal(np.take(levels, labels.codes), column)


def test_columns_are_matched_by_name():
    schema = as_table({"a": [1], "b": [2]}).schema
    assert as_table({"b": [2], "a": [1]}).aligned(schema, "it").numbers(0) == 1
    with pytest.raises(bt.InputError, match="lacks 'b'"):
        as_table({"a": [1], "c": [2]}).aligned(schema, "it")
    with pytest.raises(bt.InputError, match="not fitted on 'c'"):
        as_table({"a": [1], "b": [2], "c": [3]}).aligned(schema, "it")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"a": [1, "n/a"]}, "'a' mixes numbers with the text 'n/a'"),
        ({"when": pd.to_datetime(["2020-01-01"])}, "'when' holds dates"),
        (pa.table({"when": [date(2020, 1, 1)]}), "'when' holds dates"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column is called 'a'"),
        ([[1, 2], [3]], "differ in length"),
        ([1, 2], "Reshape your data"),
        ("y ~ x", "formula"),
        ("~/data.csv", "read_table"),
        (np.zeros((2, 2, 2)), "rows and columns"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_bad_tables_are_refused(X, message):
    with pytest.raises(bt.InputError, match=message):
        assert as_table(X).kinds


@pytest.mark.parametrize(
    ("read", "values", "message"),
    [
        (
            as_measurements,
            pd.Series([1, np.nan], name="price"),
            "'price'.* 1 missing .* position 1",
        ),
        (as_measurements, [1, np.inf], "infinite"),
        (as_measurements, [1, 2, 3], "X has 2 rows but the target y has 3"),
        (as_measurements, ["a", "b"], "must hold numbers"),
        (as_classes, ["a", None], "1 missing"),
        (as_classes, [0.5, 1.0], "use a regression"),
        (as_classes, None, "y is None"),
        (as_classes, [1, "a"], "the target y mixes numbers with the text 'a'"),
        (as_weights, [1, "a"], "sample_weight mixes numbers with the text 'a'"),
        (as_weights, [1, -1], "negative at position 1"),
    ],
)
def test_bad_targets_and_weights_are_refused(read, values, message):
    with pytest.raises(bt.InputError, match=message):
        read(values, 2)


LONG_IDS = [10**17, 10**17 + 1, None]


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", object])
def test_long_identifiers_stay_apart(dtype):
    labels = as_table({"id": pd.Series(LONG_IDS, dtype=dtype)}).labels(0)
    assert labels.levels == tuple(LONG_IDS[:2])
    assert labels.codes.tolist() == [0, 1, -1]


@pytest.mark.parametrize("build", [pa.table, pl.DataFrame])
def test_long_identifiers_stay_apart_in_other_libraries(build):
    assert as_table(build({"id": LONG_IDS})).labels(0).levels == tuple(LONG_IDS[:2])


def test_long_identifiers_that_became_floats_are_refused():
    with pytest.raises(bt.InputError, match="'id' are floats of 16 digits"):
        as_table(pd.DataFrame({"id": LONG_IDS})).labels(0)


X_E = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 6]})
Y_E = pd.Series([2.1, 3.9, 6.2, 7.8, 10.1, 12.2])


def test_inverse_variances_given_as_counts_are_told():
    weights = np.repeat([0.1, 0.2, 0.3], 2) ** -2
    with pytest.warns(bt.BayestwinWarning, match="6 rows count as 272.* precision_weight"):
        bt.BayesianLinearRegression().fit(X_E, Y_E, weights)


def test_an_index_is_checked_in_arrow_and_at_prediction():
    shuffled = X_E.iloc[[3, 0, 5, 1, 2, 4]]
    with pytest.warns(bt.BayestwinWarning, match="X and y .* different orders"):
        model = bt.BayesianLinearRegression().fit(pa.table(shuffled), Y_E)
    with pytest.warns(bt.BayestwinWarning, match="X and precision_weight .* different orders"):
        model.predict_interval(shuffled, precision_weight=Y_E)


def test_counts_and_indexes_of_other_labels_are_not_told():
    model = bt.BayesianLinearRegression("reference")
    model.fit(X_E.set_axis(range(10, 16)), Y_E, sample_weight=[300, 1, 2, 1, 1, 4])
    assert not any("count as" in note for note in model.notes_)


def test_a_frame_without_columns_fits_an_intercept():
    assert bt.BayesianLinearRegression().fit(X_E[[]], Y_E).intercept_ == pytest.approx(7.05)


def test_a_data_array_gives_its_labels():
    X = xr.DataArray([[1.0, 2], [3, 4]], coords={"row": [5, 6], "name": ["a", "b"]})
    assert as_table(X).names == ("a", "b")
    assert_array_equal(as_table(X).numbers(1), [2, 4])
    assert_array_equal(as_measurements(X.sel(name="a"), 2), [1, 3])


@pytest.mark.parametrize("ordered", [False, True])
def test_integer_classes_in_a_dictionary_stay_integers(ordered):
    y = pa.DictionaryArray.from_arrays([0, 1, 0], [10, 2], ordered=ordered)
    assert as_classes(y, 3).levels == (2, 10)
