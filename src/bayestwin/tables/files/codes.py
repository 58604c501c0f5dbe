"""Find the cells that parse as numbers but name something, and would not survive as numbers."""

import pyarrow.compute as pc

from bayestwin.tables.files.cells import Cells, matching

_DIGITS = "^[0-9]+(?:[eE][0-9]+)?$"  # an E among digits would be taken for an exponent
# 007, 00E100, or an account number.
_CODE = "^(?:0[0-9]+(?:[eE][0-9]+)?|0[eE][0-9]{2,}|[0-9]{20,})$"
_POWER = "^[1-9][eE][1-9][0-9]?$"  # as people write 1e6
_FEWEST_CHARACTERS = 4
_MOST_BANDS = 12
_MOST_DECIMALS = 3


def _first(cells: Cells, pattern: str) -> str | None:
    found = matching(cells, pattern)
    return cells[int(found.argmax())].as_py() if found.any() else None


def _same_width(cells: Cells) -> bool:
    return len(pc.binary_length(cells).unique()) == 1


def sure_code(cells: Cells) -> str | None:
    """Return a cell that shows distinct, trimmed cells to be codes, if there is one."""
    banded = len(cells) <= _MOST_BANDS and matching(cells, r"^[0-9]+\+?$").all()
    if banded and (band := _first(cells, r"\+")):  # as in 0, 1, 2, 3+
        return band
    beyond_int64 = _first(cells.filter(pc.greater(cells, str(2**63 - 1))), "^[0-9]{19}$")
    if (code := _first(cells, _CODE) or beyond_int64) is None:
        return None
    hexadecimal = _same_width(cells) and matching(cells, "^[0-9A-Fa-f]+$").all()
    return code if hexadecimal or matching(cells, _DIGITS).all() else None


def doubtful_code(cells: Cells) -> str | None:
    """Return a cell such as 12E345, which could be a number or, among these cells, a code."""
    code = _first(cells, "^[0-9]+[eE][0-9]+$")
    if code is None or not matching(cells, _DIGITS).all():
        return None
    if _same_width(cells) and len(code) >= _FEWEST_CHARACTERS and not matching(cells, _POWER).all():
        return code
    return _first(cells, "[eE]0*(?:30[89]|3[1-9][0-9]|[4-9][0-9]{2}|[1-9][0-9]{3,})$|[0-9]{5}[eE]")


def merged_spellings(cells: Cells) -> tuple[str, str] | None:
    """Return two cells, such as 1.1 and 1.10, that differ only in their final zeros."""
    if len((cells[0].as_py() or "").partition(".")[2]) > _MOST_DECIMALS:
        return None  # a measurement, whose many distinct cells would take long to compare
    padded = cells.filter(pc.and_not(pc.ends_with(cells, "0"), pc.ends_with(cells, ".0")))
    if not len(padded):
        return None
    padded = padded.unique()
    padded = padded.filter(matching(padded, r"^-?[0-9]+[.,][0-9]*[1-9]0+$"))
    shorter = pc.ascii_rtrim(padded, "0")
    if not len(found := cells.filter(pc.is_in(cells, shorter))):
        return None
    return found[0].as_py(), padded[pc.index(shorter, found[0]).as_py()].as_py()
