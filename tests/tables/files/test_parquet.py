from datetime import date
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from bayestwin.errors import InputError
from bayestwin.tables.files import open_table, parquet, read_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.parquet"


def test_declared_types_are_believed(path):
    columns = {
        "small": (pa.array([1, 2], pa.uint8()), [1, 2]),
        "holes": ([1, None], [1, np.nan]),
        "single": (pa.array([0.5, np.nan], pa.float32()), [0.5, np.nan]),
        "money": ([Decimal("0.10"), Decimal("2.30")], [0.1, 2.3]),
        "digits": (["1", "2"], ["1", "2"]),
        "region": (pa.array(["NA", None]).dictionary_encode(), ["NA", np.nan]),
        "ok": ([True, False], ["True", "False"]),
        "day": ([date(2024, 1, 2), None], ["2024-01-02", np.nan]),
    }
    pq.write_table(pa.table({name: stored for name, (stored, _) in columns.items()}), path)
    expected = pd.DataFrame({name: values for name, (_, values) in columns.items()})
    assert_frame_equal(read_table(path), expected, check_exact=True)
    swapped = read_table(path, types={"small": "text", "digits": "number"})
    assert swapped.loc[0, ["small", "digits"]].tolist() == ["1", 1]


def test_batches_cut_across_a_row_group(path, monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 8)
    pd.DataFrame({"x": range(10), "g": ["a"] * 9 + ["A"]}, index=[*range(9), 20]).to_parquet(path)
    table = open_table(path, letter_case="keep")
    assert table.columns == ("x", "g")
    assert [(len(batch), table.progress) for batch in table.batches()] == [
        (4, 0.4),
        (4, 0.8),
        (2, 1),
    ]
    with pytest.raises(InputError, match="row 10, column 'g'"):
        read_table(path)


def test_a_nested_column_matters_only_if_it_is_read(path):
    pq.write_table(pa.table({"x": [1], "tags": [["a"]]}), path)
    with pytest.raises(InputError, match="column 'tags' holds list"):
        read_table(path)
    assert read_table(path, columns=["x"])["x"].tolist() == [1]


def test_repeated_names_can_be_numbered(path):
    pq.write_table(pa.table([[1], [2]], names=["x", "x"]), path)
    assert read_table(path, repeated_names="number").to_dict("list") == {"x": [1], "x_2": [2]}
    assert read_table(path, repeated_names="number", columns=["x_2"]).iloc[0, 0] == 2


@pytest.mark.parametrize("index", [None, "id"])
def test_an_index_that_dask_stored_is_left_out_unless_asked_for(tmp_path, index):
    frame = pd.DataFrame({"x": [1.5, 2.5]}, pd.Index([7, 9], name=index))
    dd.from_pandas(frame, npartitions=1).to_parquet(tmp_path)
    (path,) = tmp_path.iterdir()
    assert read_table(path).to_dict("list") == {"x": [1.5, 2.5]}
    if index:
        assert read_table(path, columns=["id"])["id"].tolist() == [7, 9]


def test_ordered_integers_stay_numbers(tmp_path):
    levels = pa.DictionaryArray.from_arrays([1, 0], [10, 2], ordered=True)
    pq.write_table(pa.table({"dose": levels}), tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet")["dose"].tolist() == [2, 10]
