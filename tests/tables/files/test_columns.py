from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_series_equal

import bayestwin as bt
from bayestwin.errors import InputError

nan = np.nan


@pytest.fixture
def column(read):
    """Read cells as column x of a table with semicolons, or another delimiter."""

    def read_cells(cells, between=";", **options):
        rows = [("id", "x"), *((f"r{at}", cell) for at, cell in enumerate(cells))]
        return read("".join(f'{a}{between}"{b}"\n' for a, b in rows), **options)["x"]

    return read_cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "+2", "-3"], [1, 2, -3]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["1e3", ".5", "2.", "-inf"], [1000, 0.5, 2, -np.inf]),
        (["1", "NA", "n/a", "None", "-", "?", "#DIV/0!", "NaN", " "], [1, *[nan] * 8]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["12,34,567", "1"], [1234567, 1]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["12,5 %", "3 %"], [12.5, 3]),
        (["01", "1", "10"], ["01", "1", "10"]),
        (["000000", "00E100", "112233"], ["000000", "00E100", "112233"]),
        (["000000", "112233", "FF0000"], ["000000", "112233", "FF0000"]),
        (["9300000000000000001", "1"], ["9300000000000000001", "1"]),
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"]),
        (["1E5", "2E5", "25"], [1e5, 2e5, 25]),
        (["1e10", "1e11"], [1e10, 1e11]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["None", "Mild", "-", "Na"], ["None", "Mild", "-", "Na"]),
        (["male", "NA", "?", "female"], ["male", nan, nan, "female"]),
        (["a", "b", "c", "1"], ["a", "b", "c", "1"]),
        (["big\xa0one", " big one "], ["big one", "big one"]),
        (["=1+1", "__import__('os')"], ["=1+1", "__import__('os')"]),
        (["", "NA"], [nan, nan]),
    ],
)
def test_cells_get_their_values_and_type(column, cells, values):
    assert_series_equal(column(cells), pd.Series(values, name="x"), check_exact=True)


@pytest.mark.parametrize(
    ("cells", "row", "option", "values"),
    [
        (["1", "1,234"], 3, {"decimal": ","}, [1, 1.234]),
        (["1", "1,234"], 3, {"thousands": ","}, [1, 1234]),
        (["1.234", "5"], 2, {"decimal": "."}, [1.234, 5]),
        (["1.234", "2.345", "1,5"], 2, {"decimal": ","}, [1234, 2345, 1.5]),
        (["1.5", "2.5", "1,5"], 4, {"skip_rows": [4]}, [1.5, 2.5]),
        (["1", "oops", "3"], 3, {"missing": ["oops"]}, [1, nan, 3]),
        (["ND", "ND", "ND", "0.5", "0.7"], 2, {"missing": "ND"}, [nan, nan, nan, 0.5, 0.7]),
        (["1", "1", "1", "a", "b"], 5, {"types": {"x": "text"}}, ["1", "1", "1", "a", "b"]),
        (["1", "2", "10²"], 4, {"skip_rows": [4]}, [1, 2]),
        (["1", "2", "0x1F"], 4, {"skip_rows": [4]}, [1, 2]),
        (["112233", "12E345"], 3, {"types": {"x": "text"}}, ["112233", "12E345"]),
        (["7", "2310009E13"], 3, {"types": {"x": "text"}}, ["7", "2310009E13"]),
        (["5%", "0.05"], 3, {"skip_rows": [3]}, [5]),
        (["Yes", "no", "yes"], 4, {"letter_case": "lower"}, ["yes", "no", "yes"]),
        (["AA", "Aa"], 3, {"letter_case": "keep"}, ["AA", "Aa"]),
        (["EU", "NA"], 3, {"not_missing": ["NA"]}, ["EU", "NA"]),
        (["EU", "NA"], 3, {"missing": ["NA"]}, ["EU", nan]),
    ],
)
def test_doubtful_cells_are_refused_with_the_option_that_settles_them(
    column, cells, row, option, values
):
    (name,) = option
    named = "decimal" if name == "thousands" else name
    with pytest.raises(InputError, match=f"row {row}, column 'x'.*({named}=|'keep')"):
        column(cells)
    assert_series_equal(column(cells, **option), pd.Series(values, name="x"), check_exact=True)


def test_a_point_is_the_decimal_mark_between_commas(column):
    assert column(["1.234", "2.345"], between=",").tolist() == [1.234, 2.345]


def test_a_column_that_is_not_read_still_shows_the_decimal_mark(read):
    assert read("a;b\n0,5;1.234\n", columns=["b"])["b"].tolist() == [1234]
    assert read("a;b\n0.5;1.234\n", columns=["b"])["b"].tolist() == [1.234]


def test_types_overrule_the_guess(column):
    assert column(["1", "1.0"], types={"x": "text"}).tolist() == ["1", "1.0"]
    assert column(["01", "02"], types={"x": "number"}).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["10", "2", "-3"], [10, 2, -3]),
        (["1.0", "-", "2.0"], [1, nan, 2]),
        (["1.1", "1.10", ".", "2"], ["1.1", "1.10", nan, "2"]),
        (["1", "1.0", "1e0", "+1"], ["1", "1.0", "1e0", "+1"]),
        (["1", "2", "control"], ["1", "2", "control"]),
    ],
)
def test_labels_are_integers_only_where_that_keeps_their_text(column, cells, values):
    assert_series_equal(column(cells, types={"x": "label"}), pd.Series(values, name="x"))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("late", "types"), [("00E100", {}), ("1" * 21, {}), ("1.10", {"x": "label"})]
)
def test_a_late_code_or_label_is_refused(column, late, types):
    with pytest.raises(InputError, match=r"row 22, column 'x'.*types=\{'x': 'text'\}"):
        column(["112233"] * 20 + [late], types=types)


def test_long_integers_among_holes_are_not_rounded(column):
    assert column([2**53 + 1, "NA", 2**53]).dropna().tolist() == [2**53 + 1, 2**53]


def test_numbers_that_ran_together_cannot_become_labels(saved):
    path = saved("plot,y\n1.1,a\n1.10,b\n1.2,a\n1.2,b\n")
    frame = bt.read_table(path)
    with pytest.raises(InputError, match=r"'1\.1' and '1\.10' were read as one number.*types="):
        bt.NaiveBayes("categorical").fit(frame[["plot"]], frame["y"])
    assert bt.NaiveBayes().fit(frame[["plot"]], frame["y"]).likelihoods_ == {"plot": "gaussian"}
    frame = bt.read_table(path, types={"plot": "text"})
    model = bt.NaiveBayes().fit(frame[["plot"]], frame["y"])
    assert bt.read_table(path, like=model.readings_)["plot"].tolist()[:2] == ["1.1", "1.10"]


def test_a_missing_code_is_compared_as_a_number(column):
    assert column(["-999", "-999.0", "2"], missing=[-999]).isna().tolist() == [True, True, False]


@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_correctly_rounded(column, rng, mark):
    cells = [f"{a}.{b:018}" for a, b in rng.integers(0, 10**18, size=(300, 2)) // [10**15, 1]]
    cells.append("9007199254740993.0000000000000001")  # just past a tie
    exact = [float(Fraction(cell)) for cell in cells]
    assert column([cell.replace(".", mark) for cell in cells]).tolist() == exact


def test_notes_name_each_judgement(read):
    assert read("dose,zip,size\nNone,01,NA\nlow,02,NA\nlow.,03,1\n").attrs["notes"] == [
        "Column 'zip' was read as text, to keep codes like '01'.",
        "In column 'dose', 'None' is a level, not missing.",
        "In column 'dose', 'low.' and 'low' are two levels.",
        "In column 'size', 'NA' was read as missing (2 cells).",
    ]


def test_numbers_with_units_stay_text_with_a_note(read):
    notes = read("id,mass\n1,12 kg\n2,900 g\n").attrs["notes"]
    assert notes == ["Column 'mass' is text, as '12 kg' is no plain number."]


def test_dates_become_days_on_request(read):
    text = "day,n\n1970-01-02,1\nNA,2\n2024-03-01T18:00,3\n"
    days = read(text, types={"day": "date"})["day"]
    np.testing.assert_array_equal(days, [1, np.nan, 54 * 365 + 13 + 31 + 29 + 0.75])
    with pytest.raises(InputError, match="row 5, column 'day': '01/02/2024' is not a date"):
        read(text + "01/02/2024,4\n", types={"day": "date"})


def test_a_percentage_is_points_or_a_fraction(read):
    assert read("p,n\n12%,12\n").to_dict("list") == {"p": [12], "n": [12]}
    assert read("p,n\n12%,12\n", percent="fraction").to_dict("list") == {"p": [0.12], "n": [12]}
