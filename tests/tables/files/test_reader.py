import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from bayestwin.errors import InputError
from bayestwin.tables.files import delimited, open_table, read_table


def test_columns_are_chosen_and_faults_in_others_do_not_matter(read):
    frame = read("a,b,c,d,d\n1,x,2,u,v\noops,X,3,u,v\n2,x,4,u,v\n", columns=["c"])
    assert frame.to_dict("list") == {"c": [2, 3, 4]}
    assert list(read("a,b\n1,2\n", columns=["b", "a"])) == ["b", "a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["hieght"]}, "did you mean 'height'"),
        ({"types": {"hieght": "text"}}, "did you mean 'height'"),
        ({"columns": []}, "at least one"),
        ({"delimeter": ";"}, "did you mean 'delimiter'"),
        ({"types": {"height": "numbers"}}, "did you mean 'number'"),
        ({"letter_case": "merge"}, "value of letter_case"),
        ({"encoding": "utf-9"}, "unknown encoding"),
        ({"delimiter": "tabs"}, "did you mean 'tab'"),
        ({"delimiter": 9}, "must be text"),
        ({"decimal": ",", "thousands": ","}, "both"),
        ({"header": -1}, "row number"),
        ({"header": 9}, "row 9 is empty"),
        ({"skip_rows": ["2"]}, "row numbers"),
    ],
)
def test_wrong_options_are_refused(read, options, message):
    with pytest.raises(InputError, match=message):
        read("height,b\n1,2\n", **options)


def test_a_wrong_path_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: there is no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read_table(tmp_path)


def test_reference_files_read_as_pandas_reads_them(data):
    paths = [path for path in data.rglob("*.csv") if path.parent.name != "as_found"]
    assert len(paths) > 30
    for path in paths:
        assert_frame_equal(read_table(path), pd.read_csv(path, na_values=["?"]), rtol=1e-15)


def test_a_small_csv_imports_no_other_reader(saved):
    code = (
        "import sys; from bayestwin.tables.files import read_table; read_table(sys.argv[1]); "
        "print(*{'python_calamine', 'pyarrow.parquet', 'scipy', 'sklearn'}"
        " & set(sys.modules))"
    )
    run = [sys.executable, "-c", code, saved("a,b\n1,x\n")]
    assert subprocess.run(run, capture_output=True, check=True).stdout.strip() == b""


def test_ten_thousand_columns(saved, rng):
    frame = pd.DataFrame(rng.normal(size=(20, 10_000))).add_prefix("c")
    found = read_table(saved(frame.to_csv(index=False)))
    assert found.columns.equals(frame.columns)
    np.testing.assert_array_equal(found, frame)


def long_file(cells):
    return "id;x\n" + "".join(f"r{at};{cell}\n" for at, cell in enumerate(cells))


@pytest.mark.usefixtures("small_blocks")
class TestBatches:
    def test_they_cover_the_file_and_can_be_read_again(self, saved):
        table = open_table(saved(long_file([*range(30), "NA", "0,5"])))
        for _ in range(2):
            batches = list(table.batches())
            assert len(batches) > 3
            expected = pd.Series([*range(30), np.nan, 0.5], name="x")
            pd.testing.assert_series_equal(pd.concat(batches)["x"], expected)
            assert "In column 'x', 'NA' was read as missing (1 cell)." in table.notes

    def test_progress_rises_to_one(self, saved):
        table = open_table(saved(long_file(["x" * 3000] * 12)))
        shares = [table.progress for _ in table.batches()]
        assert shares == sorted(shares)
        assert 0 < shares[0] < 0.5
        assert table.progress == 1

    def test_a_column_that_starts_empty_has_its_type_from_the_first_batch(self, saved):
        table = open_table(saved(long_file([""] * 30 + ["red"])))
        assert {str(batch["x"].dtype) for batch in table.batches()} == {"str"}

    @pytest.mark.parametrize(
        ("early", "late", "message"),
        [
            ("1", ["oops"], "row 32, column 'x': 'oops' is not a number"),
            ("1", ["007"], "row 32, column 'x': '007' looks like a code"),
            ("1", ["1.234"], "row 32, column 'x': '1.234' could mean"),
            ("0.5", ["0,5"], "row 32, column 'x': '0,5' is not a number"),
            ("1", ["5%"], "row 32, column 'x': '5%' differs in its unit"),
            ("red", ["Red"], "row 32, column 'x': 'Red' .* in row 2"),
            ("unknown", ["1.5", "2.5"], "row 2, column 'x': 'unknown' is not a number"),
            ("1", ["1;2"], "row 32 has 3 cells"),
        ],
    )
    def test_a_late_change_is_never_misread(self, read, early, late, message):
        with pytest.raises(InputError, match=message):
            read(long_file([early] * 30 + late))

    def test_a_gap_in_one_column_may_span_batches(self, read):
        frame = read("x\n1\n" + "\n" * 150 + "2\n" + "\n" * 150)
        assert frame["x"].isna().tolist() == [False, *[True] * 150, False]


CELLS = {
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(allow_infinity=False),
    "text": st.text("abé青 ,;\t\n\"'|=", max_size=6).map(lambda middle: f"q{middle}z"),
}


@st.composite
def tables(draw):
    size = draw(st.integers(1, 8))
    kinds = draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=3))
    columns = {
        f"{kind}{at}": draw(st.lists(CELLS[kind], min_size=size, max_size=size))
        for at, kind in enumerate(kinds)
    }
    return pd.DataFrame({"first": np.arange(size) + 0.5, **columns})


@given(
    frame=tables(),
    dialect=st.sampled_from([(",", "."), (",", ","), (";", ","), (";", "."), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from([[], [["Results"], []]]),
    block=st.sampled_from([1, 50, 1 << 20]),
)
def test_any_table_comes_back_as_it_was_saved(
    tmp_path_factory, frame, dialect, encoding, ending, title, block
):
    delimiter, decimal = dialect

    def written(cell):
        if not isinstance(cell, float):
            return cell
        return "" if np.isnan(cell) else repr(cell).replace(".", decimal)

    text = io.StringIO()
    rows = [map(written, row) for row in frame.itertuples(index=False)]
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(
        [*title, frame.columns, *rows]
    )
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        assert_frame_equal(read_table(path), frame, check_exact=True)


PIECES = [*b'1 07 . , , ; \t " - e a A NA nan % \xe9 \xc3\xa9 \x00 \r'.split(b" "), b" ", b"\n"]


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map(b"".join), max_size=6))
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "bytes.csv"
    path.write_bytes(b"\n".join(lines))
    try:
        frame, message = read_table(path), ""
    except InputError as error:
        frame, message = None, str(error)
    if frame is None:
        assert "; " in message  # a cause, then a remedy
    else:
        assert frame.size
        assert frame.columns.is_unique
        assert {str(dtype) for dtype in frame.dtypes} <= {"int64", "float64", "str"}
