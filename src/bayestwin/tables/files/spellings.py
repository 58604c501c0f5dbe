"""How people write numbers and missing cells. The patterns suit both `re` and Arrow."""

import re
from collections.abc import Iterable
from functools import cache

# Among numbers, any of these can only mean that there is no number. Compared in lower case.
MISSING_AMONG_NUMBERS = (
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "nil", "missing", "\\n"),
    *("?", ".", "..", "-", "--", "---", "–", "—"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
# Among text the list is shorter and case counts: None is a dose, Na an element, - a test result.
MISSING_AMONG_TEXT = (
    *("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)

UNITS = "$€£¥₹%"
SPACES = " \xa0\u2009\u202f"
APOSTROPHES = "'’"
# A thousand and more to some, a little over one to others.
TWO_READINGS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def other_mark(mark: str) -> str:
    """Return the comma for the point, and the point for the comma."""
    return "," if mark == "." else "."


def group_marks(decimal: str, thousands: str | None) -> str:
    """Return the characters that may stand between groups of digits."""
    if thousands is None:
        return other_mark(decimal) + SPACES + APOSTROPHES
    return {" ": SPACES, "'": APOSTROPHES}.get(thousands, thousands)


@cache
def number_pattern(decimal: str, thousands: str | None = None) -> str:
    """Return the pattern of a whole cell that is a number with these marks."""
    marks = group_marks(decimal, thousands)
    groups = [f"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+" for mark in marks]
    if "," in marks:
        groups.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # lakhs and crores
    whole = "|".join(["[0-9]+", *groups])
    digits = f"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"^[+-]?(?:(?:{digits})(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))$"


def marks_that_fit(cell: str) -> set[str]:
    """Return the decimal marks under which a cell is a number."""
    bare = cell.strip(UNITS + SPACES).replace("−", "-")
    return {mark for mark in ".," if re.match(number_pattern(mark), bare)}


def is_word(cell: str) -> bool:
    """Whether a cell is neither empty, nor a number, nor a spelling of missing."""
    return bool(cell) and cell.lower() not in MISSING_AMONG_NUMBERS and not marks_that_fit(cell)


def proven_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks without which some of the cells would not be numbers."""
    fitting = (marks_that_fit(cell) for cell in cells if "." in cell or "," in cell)
    return {marks.pop() for marks in fitting if len(marks) == 1}
