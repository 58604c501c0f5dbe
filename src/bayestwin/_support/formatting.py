"""Numbers whose digits follow their uncertainty."""

import math

MISSING = "–"

_FLOAT_DIGITS = 16


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def rounded(value: float, uncertainty: float, *, digits: int = 3, sign: bool = False) -> str:
    """Write a value down to the place of the last of ``digits`` digits of its uncertainty.

    Where the uncertainty is zero or unknown, write six significant digits.

    Examples
    --------
    >>> rounded(1000.004, 0.001), rounded(1000.004, 40.0), rounded(3.14159e-9, 2e-10)
    ('1000.00400', '1000.0', '3.142e-09')
    """
    plus = "+" if sign else ""
    if math.isnan(value):
        return MISSING
    if math.isinf(value) or not 0 < uncertainty < math.inf:
        return f"{value:{plus}z.6g}"
    place = _exponent(uncertainty) - digits + 1
    size = _exponent(max(abs(value), uncertainty))
    place = max(place, size - _FLOAT_DIGITS + 1)
    value = round(float(value), -place)
    if size >= -4 and place <= 4:
        return f"{value:{plus if value else ''}z.{max(-place, 0)}f}"
    return f"{value:{plus}.{max(_exponent(value) - place, 0)}e}" if value else "0"


def fixed(value: float, decimals: int) -> str:
    """Write a diagnostic, such as an ESS or an R-hat, with a set number of decimals."""
    return MISSING if math.isnan(value) else f"{value:,.{decimals}f}"
