import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayestwin as bt
from bayestwin.errors import InputError
from bayestwin.tables.files import read_table


@pytest.fixture
def book(tmp_path):
    def save(**sheets):
        workbook = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_a_table_is_found_away_from_the_corner(book):
    rows = [
        [],
        [None, "Trial"],
        [None, "n", "size", "code", "ok", "day"],
        [None, 1, 1.234, "01", True, date(2024, 1, 2)],
        [],
        [None, "2", "n/a", "02", False, date(2024, 3, 4)],
    ]
    expected = {
        "n": [1, 2],
        "size": [1.234, np.nan],
        "code": ["01", "02"],
        "ok": ["TRUE", "FALSE"],
        "day": ["2024-01-02", "2024-03-04"],
    }
    assert_frame_equal(read_table(book(data=rows)), pd.DataFrame(expected), check_exact=True)


def test_errors_give_the_row_that_the_sheet_shows(book):
    with pytest.raises(InputError, match="row 5, column 'x'"):
        read_table(book(data=[[], [], ["x"], [1], ["oops"], [2]]))


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([[1.234, 0], ["1.234,5", 0]], [1.234, 1234.5]),
        ([[0.5, 0], ["1,234", 0]], [0.5, 1.234]),
        ([["1.200", "0,5"], [3, 0]], [1200, 3]),
    ],
)
def test_numbers_typed_as_text_do_not_change_real_ones(book, rows, values):
    path = book(data=[["x", "y"], *rows])
    with pytest.raises(InputError, match=r"column 'x'.*decimal"):
        read_table(path)
    assert read_table(path, decimal=",")["x"].tolist() == values


def test_a_sheet_is_chosen_by_name_or_by_its_columns(book):
    path = book(notes=[["Read me"], ["first"]], data=[["x"], [1]])
    with pytest.raises(InputError, match=r"'notes', 'data' .* sheet="):
        read_table(path)
    with pytest.raises(InputError, match="did you mean 'data'"):
        read_table(path, sheet="date")
    assert read_table(path, sheet="data")["x"].tolist() == [1]
    assert read_table(path, expected=["x"])["x"].tolist() == [1]


def edited(path, change):
    workbook = openpyxl.load_workbook(path)
    change(workbook["data"])
    workbook.save(path)
    return path


def test_a_label_merged_down_its_rows_belongs_to_each(book):
    rows = [["g", "y"], ["a", 10], [None, 11], [None, 12], ["b", 20], [None, 22], [None, 24]]
    path = edited(book(data=rows), lambda sheet: [*map(sheet.merge_cells, ["A2:A4", "A5:A7"])])
    frame = read_table(path)
    model = bt.BayesianLinearRegression("reference").fit(frame[["g"]], frame["y"])
    assert model.coef_ == pytest.approx([11])


@pytest.mark.parametrize("cell", ["A1048576", "XFD2000", "XFD1048576"])
def test_a_stray_cell_far_away_is_named(book, cell):
    rows = [["x", "y"], *([row, row] for row in range(20))]
    path = edited(book(data=rows), lambda sheet: sheet.__setitem__(cell, " "))
    with pytest.raises(InputError, match=f"as far as cell {cell}"):
        read_table(path)


def test_a_format_far_away_is_no_stray_cell(book):
    path = book(data=[["x", "y"], [1, 2]])
    edited(path, lambda sheet: setattr(sheet["Z1048576"], "number_format", "0%"))
    assert read_table(path).to_dict("list") == {"x": [1], "y": [2]}


def test_an_empty_workbook_is_refused(book):
    with pytest.raises(InputError, match="nothing in it"):
        read_table(book())


def test_an_opendocument_sheet_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in "x12")
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    assert read_table(path).to_dict("list") == {"x": [1, 2]}
