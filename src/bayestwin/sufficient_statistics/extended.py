"""Double-double arrays: about 30 digits from pairs of floats, the same on every platform.

Cross products square the condition number of the data. Twice the digits pay for that.
"""

from math import fsum
from typing import Any

import numpy as np

from bayestwin._support.typing import Floats

_SPLITTER = 2.0**27 + 1


class Extended:
    """An array of unevaluated sums ``high + low``, where ``high`` is the nearest float.

    Operators broadcast, and take floats or float arrays on their right.
    """

    __slots__ = ("high", "low")
    __array_ufunc__ = None

    def __init__(self, high: Any, low: Any = None) -> None:
        self.high = high
        self.low = np.zeros(np.shape(high)) if low is None else low

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, index: Any) -> "Extended":
        return Extended(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: "Extended") -> None:
        self.high[index], self.low[index] = value.high, value.low

    @property
    def T(self) -> "Extended":
        """The transpose."""
        return Extended(self.high.T, self.low.T)

    def copy(self) -> "Extended":
        """Return a copy."""
        return Extended(self.high.copy(), self.low.copy())

    def scaled(self, factor: Any) -> "Extended":
        """Multiply by powers of two, which is exact."""
        return Extended(self.high * factor, self.low * factor)

    def __neg__(self) -> "Extended":
        return Extended(-self.high, -self.low)

    def __add__(self, other: Any) -> "Extended":
        if isinstance(other, Extended):
            total = exact_sum(self.high, other.high)
            return _normalised(total.high, total.low + (self.low + other.low))
        total = exact_sum(self.high, other)
        return _normalised(total.high, total.low + self.low)

    def __sub__(self, other: Any) -> "Extended":
        return self + -other

    def __mul__(self, other: Any) -> "Extended":
        if isinstance(other, Extended):
            product = exact_product(self.high, other.high)
            rest = self.high * other.low + self.low * other.high
        else:
            product, rest = exact_product(self.high, other), self.low * other
        return _normalised(product.high, product.low + rest)

    def __truediv__(self, other: "Extended") -> "Extended":
        quotient = self.high / other.high
        back = exact_product(quotient, other.high)
        rest = (self.high - back.high) - back.low + self.low - quotient * other.low
        return _normalised(quotient, rest / other.high)

    def sqrt(self) -> "Extended":
        """Return the roots of positive values."""
        root = self.high**0.5
        square = exact_product(root, root)
        return _normalised(root, ((self.high - square.high) - square.low + self.low) / (2 * root))


def _normalised(large: Any, small: Any) -> Extended:
    high = large + small
    return Extended(high, small - (high - large))


def exact_sum(a: Any, b: Any) -> Extended:
    """Add floats, keeping the rounding error (Knuth's two-sum)."""
    total = a + b
    b_rounded = total - a
    return Extended(total, (a - (total - b_rounded)) + (b - b_rounded))


def _halves(a: Any) -> tuple[Any, Any]:
    spread = _SPLITTER * a
    top = spread - (spread - a)
    return top, a - top


def exact_product(a: Any, b: Any) -> Extended:
    """Multiply floats, keeping the rounding error (Dekker's product)."""
    (a_top, a_rest), (b_top, b_rest) = _halves(a), _halves(b)
    product = a * b
    error = ((a_top * b_top - product) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return Extended(product, error)


def rounded_dot(matrix: Extended, vector: Floats) -> Floats:
    """Return ``matrix @ vector`` to a float's precision, even where its terms nearly cancel."""
    terms = exact_product(matrix.high, vector)
    leading = np.array([fsum(row.tolist()) for row in terms.high])
    return leading + (terms.low.sum(axis=1) + matrix.low @ vector)


def _slices(matrix: Extended) -> tuple[Floats, Floats, Floats]:
    """Cut each column into two short slices, each on a grid of its own, and a remainder.

    The slices have so few bits that BLAS sums their products over the rows without rounding.
    """
    bits = (53 - len(matrix).bit_length()) // 2
    exponent = np.frexp(np.abs(matrix.high).max(axis=0, initial=0))[1]
    rounder = np.ldexp(1.5 * 2.0 ** (52 - bits), exponent)
    first = (matrix.high + rounder) - rounder
    rest = matrix.high - first
    rounder *= 2.0**-bits
    second = (rest + rounder) - rounder
    rest -= second
    rest += matrix.low
    return first, second, rest


def cross(left: Extended, right: Extended | None = None) -> Extended:
    """Return ``left.T @ right`` (by default ``left.T @ left``), by six float products or four.

    Errors are about 1e-28 of the product of the largest entries in the two columns concerned.
    """
    a1, a2, a3 = _slices(left)
    if right is None:
        middle, tail = a1.T @ a2, a1.T @ a3
        a3 += a2
        large = exact_sum(a1.T @ a1, middle + middle.T)
        return exact_sum(large.high, large.low + ((tail + tail.T) + a3.T @ a3))
    b1, b2, b3 = _slices(right)
    large = exact_sum(a1.T @ b1, a1.T @ b2 + a2.T @ b1)
    return exact_sum(large.high, large.low + (a1.T @ b3 + a3.T @ b1 + (a2 + a3).T @ (b2 + b3)))
