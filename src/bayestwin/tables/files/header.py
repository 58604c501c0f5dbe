"""Find the row of column names among the first rows of a file or sheet."""

from collections import Counter
from collections.abc import Sequence
from statistics import mode

from bayestwin.errors import InputError, Option, listing
from bayestwin.tables.files.cells import Row
from bayestwin.tables.files.spellings import is_word, marks_that_fit
from bayestwin.tables.labels import DATE

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 30
_SAMPLE_COLUMNS = 300
_FEWEST_RECURRING = 6


def find_header(rows: Sequence[Row], expected: Sequence[str], given: int | None) -> int:
    """Return the header's row number (from 1; 0 for none), checking the one ``given`` if any."""
    if not any(map(any, rows)):
        raise InputError("there is nothing in it; check that the export finished")
    if given is not None:
        if given and not (given <= len(rows) and any(rows[given - 1])):
            raise InputError(
                f"row {given} is empty; set ", Option("header"), " to the row of column names"
            )
        return given
    index = likely_header(rows, expected)
    if looks_like_data(rows, index, expected) or _recurs_below(rows, index, expected):
        raise InputError(
            f"row {index + 1} ({listing(rows[index], 4)}) looks like data, not column names; set ",
            Option("header", 0),
            " if there are no names, or ",
            Option("header", index + 1),
            " if these are the names",
        )
    rival = _rival(rows, index)
    if (
        rival is None
        and not set(expected) & set(rows[index])
        and _names_the_levels(rows, index + 1)
    ):
        rival, index = index, index + 1
    if rival is not None and not set(expected) & set(rows[index]):
        raise InputError(
            f"the column names could be row {rival + 1} ({listing(rows[rival], 4)}) or row "
            f"{index + 1} ({listing(rows[index], 4)}); set ",
            Option("header", rival + 1),
            " or ",
            Option("header", index + 1),
        )
    return index + 1


def likely_header(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """Return the index of the first row that spans the table and is not a preamble to it."""
    spans = [_span(row) for row in rows]
    length = mode(len(row) for row in reversed(rows) if any(row))
    width = max(span for span, row in zip(spans, rows, strict=True) if len(row) == length)
    first = next(index for index, span in enumerate(spans) if span > width / 2)
    if set(expected) & set(rows[first]):
        return first
    numeric = number_columns(rows[first + 1 :])

    def names_numbers(index: int) -> bool:
        cells = [_cell(rows[index], column) for column in numeric]
        return bool(cells) and all(map(is_word, cells))

    for index in range(first + 1, min(len(rows) - 1, first + _MOST_TITLE_ROWS)):
        if not any(rows[index]) or rows[index] == rows[first]:
            continue
        if names_numbers(first) and any(marks_that_fit(_cell(rows[index], at)) for at in numeric):
            break  # the data have begun
        if expected and set(expected) <= set(rows[index]):
            return index
        above = rows[index - 1]
        set_apart = not any(above) or above[0].startswith("# ") or spans[index - 1] > length
        fuller = index == first + 1 and spans[index] > spans[first]
        spanning = spans[index] >= min(width, spans[first]) and not rows[index][0].startswith("# ")
        if names_numbers(index) and spanning and (set_apart or fuller):
            return index
    return first


def looks_like_data(rows: Sequence[Row], index: int, expected: Sequence[str]) -> bool:
    """Whether a row has numbers, and no word, above the columns of numbers."""
    row = rows[index]
    names = [cell for cell in row if cell]
    counted = len(names) > 1 and names == [str(place) for place in range(len(names))]
    if counted or set(expected) & set(row):  # pandas names columns 0, 1, 2, ...
        return False
    cells = [_cell(row, column) for column in number_columns(rows[index + 1 :] or [row])]
    return any(map(marks_that_fit, cells)) and not any(map(is_word, cells))


def _recurs_below(rows: Sequence[Row], index: int, expected: Sequence[str]) -> bool:
    """Whether, in a table without numbers, half of a row's cells are like those below them."""
    row, body = rows[index][:_SAMPLE_COLUMNS], rows[index + 1 :]
    if set(expected) & set(rows[index]) or any(
        is_word(_cell(row, at)) for at in number_columns(body)
    ):
        return False
    body = [each for each in body if each != rows[index]]  # those may repeat the header
    alike = [
        any(_cell(each, at) == cell for each in body) or bool(DATE.fullmatch(cell))
        for at, cell in enumerate(row)
        if cell
    ]
    return 2 * sum(alike) >= len(alike)


def number_columns(rows: Sequence[Row]) -> list[int]:
    """Return the columns in which the last of these rows hold mostly numbers."""
    filled = [row for row in rows if any(row)]
    last = filled[len(filled) // 2 :][-12:]
    return [
        column
        for column in range(min(max(map(len, last), default=0), _SAMPLE_COLUMNS))
        if (cells := [_cell(row, column) for row in last])
        and sum(bool(marks_that_fit(cell)) for cell in cells) >= max(sum(map(is_word, cells)), 1)
    ]


def _rival(rows: Sequence[Row], index: int) -> int | None:
    """Return an earlier row that is as good a header, if one stray word could explain this one."""
    width = _span(rows[index])
    if width == 1 or len(number_columns(rows[index + 1 :])) > 1:
        return None
    alike = (at for at in range(index) if _span(rows[at]) == width)
    return next((at for at in alike if not rows[at][0].startswith("# ")), None)


def _names_the_levels(rows: Sequence[Row], index: int) -> bool:
    """Whether, in a table without numbers, a row alone has cells that recur nowhere below it."""
    body = [row for row in rows[index + 1 :] if any(row)]
    if len(body) < _FEWEST_RECURRING or not all(rows[index]) or number_columns(body):
        return False
    columns = [Counter(_cell(row, at) for row in body) for at in range(len(rows[index]))]
    return all(
        cell not in counts and min(counts.values()) > 2
        for cell, counts in zip(rows[index], columns, strict=True)
    )


def _span(row: Row) -> int:
    """Count the filled cells. The corner above a column of row labels is often left empty."""
    filled = sum(map(bool, row))
    return filled + (len(row) > 1 and not row[0] and all(row[1:]))


def _cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""
