import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayestwin.errors import InputError

CLEAN = "name,size,count\nAnn,1.25,1200\nZoë,-1234.5,3\nBo,,45\n"
TABLE = pd.DataFrame(
    {"name": ["Ann", "Zoë", "Bo"], "size": [1.25, -1234.5, np.nan], "count": [1200, 3, 45]}
)
SAVED_AS = {
    "clean": CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "german": "name;size;count\nAnn;1,25;1.200\nZoë;-1.234,5;3\nBo;;45\n",
    "french": "name;size;count\nAnn;1,25;1\u202f200\nZoë;−1\xa0234,5;3\nBo;;45\n",
    "swiss": "name;size;count\nAnn;1.25;1'200\nZoë;-1'234.5;3\nBo;;45\n",
    "american": 'name,size,count\nAnn,1.25,"1,200"\nZoë,"-1,234.5",3\nBo,#N/A,45\n',
    "aligned": "name     size  count\n Ann     1.25   1200\n Zoë  -1234.5      3\n  Bo  NA  45 \n",
    "long title, spaces": "A count of some sizes in the field\n"
    + CLEAN.replace(",,", ",.,").replace(",", " "),
    "write.table": '"name" "size" "count"\n"1" "Ann" 1.25 1200\n"2" "Zoë" -1234.5 3\n'
    '"3" "Bo" NA 45\n',
    "write.table, commas": '"name","size","count"\n"u","Ann",1.25,1200\n"v","Zoë",-1234.5,3\n'
    '"w","Bo",NA,45\n',
    "counted rows": "name;size;count\n1;Ann;1.25;1200\n2;Zoë;-1234.5;3\n3;Bo;;45\n",
    "savetxt": "# " + CLEAN.replace(",,", ",nan,").replace(",", " "),
    "row labels": ",name,size,count\n0,Ann,1.25,1200\n1,Zoë,-1234.5,3\n2,Bo,,45\n",
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("Ann", ' "Ann" '),
    "title": "Sizes, spring\n\n" + CLEAN,
    "padded title": "Sizes,,\n,,\n" + CLEAN,
    "comments": "# made by a, b, c, d, e, f and g\n# on a Monday\n" + CLEAN,
    "group names": ",measured,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("Zoë", "\n  \n,,\nZoë") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("3\n", "3,,\n"),
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "wide digits": CLEAN.replace("1.25", "１．２５"),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=list(SAVED_AS))
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text):
    assert_frame_equal(read(text), TABLE, check_exact=True)


def test_notes_say_what_was_left_out(read):
    assert read(CLEAN).attrs["notes"] == []
    assert read("Sizes\n" + CLEAN + "\n\n").attrs["notes"] == [
        "The header is row 2; the text above it, from 'Sizes' on, was left out (1 row).",
        "Empty rows were left out (2 rows).",
    ]


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("x\n1.5\n2\n", "x", [1.5, 2]),
        ("x\n1,5\n2,25\n", "x", [1.5, 2.25]),
        ("x,\n1,\n2,\n", "x", [1, 2]),
        ("wing length, mm\n1.5\n2\n", "wing length, mm", [1.5, 2]),
        ("Midges of the north\n\nx\n1.5\n2\n", "x", [1.5, 2]),
        ("# Exported: today\n# By: us\nx\n1.5\n2\n", "x", [1.5, 2]),
        ("full name\nAnn Lee\nBo Kim\n", "full name", ["Ann Lee", "Bo Kim"]),
        ("day\n1 May 2024\n2 May 2024\n", "day", ["1 May 2024", "2 May 2024"]),
        ("x\n\n1\n\n2\n\n\n", "x", [np.nan, 1, np.nan, 2]),
    ],
)
def test_one_column(read, text, name, values):
    assert_frame_equal(read(text), pd.DataFrame({name: values}))


@pytest.mark.parametrize(
    ("text", "message", "option", "settled"),
    [
        ("1,2\n3,4\n", "row 1 .* header=0", {"header": 0},
         {"column_1": [1, 3], "column_2": [2, 4]}),
        ("red,round,apple\nyellow,long,banana\ngreen,round,apple\n", "looks like data",
         {"header": 0}, {"column_1": ["red", "yellow", "green"],
         "column_2": ["round", "long", "round"], "column_3": ["apple", "banana", "apple"]}),
        ("a,2019\nx,4\n", "header=1", {"header": 1}, {"a": ["x"], "2019": [4]}),
        ("by,me\n\ng,x\nu,1\n", "row 1 .* or row 3 .* header=3", {"header": 3},
         {"g": ["u"], "x": [1]}),
        ("a,a\n1,2\n", "columns 1, 2 .* repeated_names", {"repeated_names": "number"},
         {"a": [1], "a_2": [2]}),
        ("a,b\n1,2\na,b\n3,4\n", "row 3 .* repeated_header", {"repeated_header": "skip"},
         {"a": [1, 3], "b": [2, 4]}),
        ("a,b\nx,2\ny,3\nTotal,5\n", "row 4.* totals", {"totals": "skip"},
         {"a": ["x", "y"], "b": [2, 3]}),
        ("a,b\nx,2\nTotal,5\n", "'keep'", {"totals": "keep"}, {"a": ["x", "Total"], "b": [2, 5]}),
        ("a,b\ncm,kg\n1,2\n3,4\n", r"row 2, column 'a'.* skip_rows=\[2\]", {"skip_rows": [2]},
         {"a": [1, 3], "b": [2, 4]}),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells", {"skip_rows": [3]},
         {"a": [1, 6], "b": [2, 7]}),
        ("a,b\n1,2\n3\n", "row 3 has only 1 .* short_rows", {"short_rows": "pad"},
         {"a": [1, 3], "b": [2, np.nan]}),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 3 .* quote='none'", {"quote": "none"},
         {"a": [1, 2, 3], "b": ["x", '"y', "z"]}),
    ],
)  # fmt: skip
def test_a_doubtful_layout_is_refused_with_the_option_that_settles_it(
    read, text, message, option, settled
):
    with pytest.raises(InputError, match=message):
        read(text)
    assert_frame_equal(read(text, **option), pd.DataFrame(settled))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a;b\n1,5;2,5\n", {"a": [1.5], "b": [2.5]}),
        ("a,b\nu,x;y\nv,z;w\n", {"a": ["u", "v"], "b": ["x;y", "z;w"]}),
        ('a;b;c\n0,5;"x\ny";1,5\n1,5;"x\ny";2,5\n', {"a": [0.5, 1.5], "c": [1.5, 2.5]}),
        ("a\tb, c\nu\tx, y\n", {"a": ["u"], "b, c": ["x, y"]}),
    ],
)
def test_a_rival_delimiter_within_cells_does_not_mislead(read, text, columns):
    assert read(text)[list(columns)].to_dict("list") == columns


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize("first", [2001, 1])
def test_rows_wider_than_the_header_are_refused(read, delimiter, first):
    rows = "".join(f"{first + at}\t{50 + at}\t7\n" for at in range(3))
    with pytest.raises(InputError, match=r"row 2 has 3 cells .* header names 2"):
        read(f"year\tsize count\n{rows}".replace("\t", delimiter))


@pytest.mark.parametrize("irregular", ["", "\n", "z,3,\n", ' "z" ,3\n'])
def test_quoted_cells_are_read_as_rfc_4180_says(read, irregular):
    cell, quoted = 'say "hi" , ok', '"say ""hi"" , ok"'
    frame = read(f"{quoted},n\n{quoted},1\n{irregular}y,2\n")
    assert frame[cell].iloc[[0, -1]].tolist() == [cell, "y"]


@pytest.mark.parametrize("above", ["", "a,b\n" + "1,2\n" * 300])
def test_a_line_of_a_million_cells_is_refused(read, above):
    with pytest.raises(InputError, match="1,000,000 cells in a row is more than the limit"):
        read(above + ",".join("1" * 1_000_000))


def test_totals_are_noticed_in_a_column_that_is_not_read(read):
    with pytest.raises(InputError, match="totals"):
        read("a,b\nx,2\ny,3\nTotal,5\n", columns=["b"])


def test_a_title_as_wide_as_a_table_of_words_is_not_its_header(read):
    text = "Survey,May\ncolour,size\n" + "red,big\nblue,small\n" * 3
    with pytest.raises(InputError, match=r"could be row 1 .* or row 2"):
        read(text)
    assert list(read(text, expected=["size"])) == ["colour", "size"]


def test_rows_are_counted_as_a_spreadsheet_counts_them(read):
    with pytest.raises(InputError, match="row 6, column 'b'"):
        read('Title\na,b\n"two\nlines",1\n\nx,2\ny,oops\nz,3\n')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "nothing in it"),
        (" \n\n", "nothing in it"),
        ("a,b\n", "no rows"),
        ("first\0name,b\nx,2\n", "holds a NUL"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        (bytes(range(256)), "not a table"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (b"PAR1\x15\x04 cut short", "damaged"),
    ],
)
def test_what_is_no_table_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
