"""Validation shared by the prior records, which are frozen and check themselves when built."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from bayestwin.errors import InputError


def require_positive(**values: Any) -> None:
    """Refuse any of these arguments that is not a positive, finite number."""
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise InputError(f"{name} must be a positive, finite number, not {value!r}")


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """A prior. Subclasses are frozen dataclasses with ``eq=False``, equal when their fields are."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def _refuse(self, name: str, requirement: str) -> InputError:
        return InputError(
            f"{type(self).__name__}: {name} must be {requirement}, not {getattr(self, name)!r}"
        )

    def _array(self, name: str, ndims: tuple[int, ...], *, positive: bool = False) -> Any:
        """Replace a field by a float, or a read-only float array, of an allowed dimension."""
        value = getattr(self, name)
        if type(value) is float and 0 in ndims and (0 if positive else -np.inf) < value < np.inf:
            return value
        try:
            array = np.array(value)
        except ValueError:
            array = np.array(None)
        numeric = array.dtype.kind in "iuf" and array.ndim in ndims
        if not (numeric and ((array > (0 if positive else -np.inf)) & (array < np.inf)).all()):
            kinds = " or ".join(("number", "vector", "matrix")[ndim] for ndim in ndims)
            raise self._refuse(name, f"a {'positive, ' if positive else ''}finite {kinds}")
        array = array.astype(float, copy=False)
        array.flags.writeable = False
        object.__setattr__(self, name, array if array.ndim else float(array))
        return getattr(self, name)

    def _finite(self, *names: str) -> None:
        for name in names:
            self._array(name, (0,))

    def _positive(self, *names: str) -> None:
        for name in names:
            self._array(name, (0,), positive=True)

    def _positive_definite(self, name: str) -> None:
        matrix = self._array(name, (2,))
        requirement = "a symmetric, positive definite matrix"
        if matrix.shape[0] != matrix.shape[1] or (np.diag(matrix) <= 0).any():
            raise self._refuse(name, requirement)
        sd = np.sqrt(np.diag(matrix))
        correlation = matrix / sd / sd[:, None]
        if np.abs(correlation - correlation.T).max(initial=0) > 1e-10:
            raise self._refuse(name, requirement)
        try:
            np.linalg.cholesky(correlation)
        except np.linalg.LinAlgError:
            raise self._refuse(name, requirement) from None
