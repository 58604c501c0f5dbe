import csv
import io

import numpy as np
import pandas as pd
import pytest

from bayestwin.tables.files import write_csv


def written(*frames):
    stream = io.StringIO(newline="")
    for at, frame in enumerate(frames):
        write_csv(frame, stream, header=at == 0)
    return list(csv.reader(io.StringIO(stream.getvalue(), newline="")))


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_text_is_never_a_formula(dtype):
    risky = ["=1+1", "+1", "-x", "@SUM(A1)", "\tx", "\rx", " =1"]
    safe = ["a=b", 'say "a,b"', "好瓜", "two\nlines"]
    frame = pd.DataFrame({"=name": pd.Series(risky + safe, dtype=dtype)})
    assert [cell for (cell,) in written(frame)] == ["'=name", *("'" + c for c in risky), *safe]


def test_numbers_stay_numbers_to_the_last_digit(rng):
    values = rng.normal(size=50) * 10.0 ** rng.integers(-300, 300, size=50)
    assert [float(cell) for (cell,) in written(pd.DataFrame({"x": values}))[1:]] == list(values)
    assert written(pd.DataFrame({"x": [-1, "-a"]}))[1:] == [["-1"], ["'-a"]]


def test_batches_share_one_header_and_missing_cells_are_empty():
    frame = pd.DataFrame({"x": [-1.5, np.nan], "g": [None, "a"], 3: [True, False]})
    rows = [["x", "g", "3"], ["-1.5", "", "True"], ["", "a", "False"]]
    assert written(frame[:1], frame[1:]) == rows
