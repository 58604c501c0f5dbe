import pytest

from bayestwin.errors import InputError

ROWS = "a,10 b,12 c,14 d,16"


def table(rows):
    return "name,x\n" + "".join(f"{row.replace('_', ' ')}\n" for row in rows.split())


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (f"{ROWS} Total,52 Mean,13", "rows 6, 7"),
        ("a,10 b,12 Subtotal,22 c,14 d,16 Subtotal,30", "rows 4, 7"),
        ("a,10 b,12 Total,22 c,14 d,16 Total,30 Grand_Total,52", "rows 4, 7, 8"),
        ("a,10 b,12 North_total,22 c,14 d,16 South_total,30", "rows 4, 7"),
        ("a,10 b,12 Mean,11 c,14 d,16 Mean,15", "rows 4, 7"),
        (f"Total,52 {ROWS}", "row 2"),
        (f"{ROWS} Average:,13", "row 6"),
        (f"{ROWS} Mean,13 SD,2.58 Min,10 Max,16 n,4", "rows 6, 7, 8, 9, 10"),
        (f"{ROWS} All,52", "row 6"),
        (f"{ROWS} 合计,52 平均,13", "rows 6, 7"),
        (f"{ROWS} ,52", "row 6"),
        (f"{ROWS} Total,999", "row 6"),
    ],
)
def test_summary_rows_are_refused_by_number_or_left_out(read, rows, named):
    with pytest.raises(InputError, match=f"{named} seems? to sum up.*totals='skip'"):
        read(table(rows))
    assert read(table(rows), totals="skip")["x"].tolist() == [10, 12, 14, 16]
    assert len(read(table(rows), totals="keep")) == len(rows.split())


@pytest.mark.parametrize(
    "rows",
    [
        "Poor,2 Average,3 Good,5 Average,4 Good,4 Poor,1 Average,2",
        "Poor,2 Good,5 Average,3",
        "Ann,31 Bob,45 Max,28",
        "Shell,381 Total,263 BP,241",
        "partial,4 total,9 total,7 partial,5 total,6",
        "a,1 b,2 c,3 d,6",
    ],
)
def test_the_same_words_may_be_data(read, rows):
    assert len(read(table(rows))) == len(rows.split())


def test_a_sum_under_any_label_and_marks(read):
    rows = "".join(f"r{at};1.00{at},5;{at}\n" for at in range(1, 6))
    with pytest.raises(InputError, match="row 7 seems"):
        read(f"name;x;n\n{rows}Yhteensä;5.017,5;15\n")


def test_totals_within_each_year(read):
    text = "year,sex,n\n2020,f,3\n2020,m,5\n2020,Total,8\n2021,f,4\n2021,m,7\n2021,Total,11\n"
    assert read(text, totals="skip")["n"].tolist() == [3, 5, 4, 7]


@pytest.mark.usefixtures("small_blocks")
def test_totals_of_groups_longer_than_a_block(read):
    group = " ".join(f"r,{10 + at}" for at in range(20))
    found = read(table(f"{group} Total,390 {group} Total,390 Mean,19.5"), totals="skip")
    assert found["x"].tolist() == [*range(10, 30)] * 2
