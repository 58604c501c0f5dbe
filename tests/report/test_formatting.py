import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayestwin._support.formatting import MISSING, rounded
from bayestwin._support.printable import printable


@pytest.mark.parametrize(
    ("value", "uncertainty", "text"),
    [
        (1000.004, 0.001, "1000.00400"),
        (299.852, 0.008, "299.85200"),
        (-3482258.6, 890420.0, "-3482000"),
        (1e9 + 0.0123456, 0.02, "1000000000.0123"),
        (2.34567e-12, 1e-13, "2.346e-12"),
        (6.02214e23, 1e21, "6.0221e+23"),
        (-1e-9, 0.5, "0.000"),
        (1 / 3, math.nan, "0.333333"),
        (1.0, 0.0, "1"),
        (math.inf, 1.0, "inf"),
        (math.nan, 1.0, MISSING),
    ],
)
def test_digits_follow_the_uncertainty(value, uncertainty, text):
    assert rounded(value, uncertainty) == text


@given(st.floats(-1e200, 1e200), st.floats(1e-200, 1e200))
def test_rounding_loses_a_small_part_of_the_uncertainty(value, uncertainty):
    text = rounded(value, uncertainty)
    assert abs(float(text) - value) <= max(0.0051 * uncertainty, 1e-15 * abs(value))
    assert len(text) <= 24


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2Jb\n密度") == r"a\x1b[2Jb\n密度"
