"""Least squares with a penalty on absolute values, solved exactly by an active-set method."""

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

from bayestwin._support.typing import Floats, Mask

_SLACK = 1e-10  # in the optimality conditions, and in deciding that a column depends on others


class _ActiveSet:
    """Minimises ``|matrix @ coef - target|**2 / 2 + sum(abs(coef))`` in finitely many steps.

    With the signs of the nonzero coefficients fixed, the problem is least squares. The method moves
    towards that solution, dropping any coefficient that reaches zero on the way; then it admits the
    column that the residual pulls hardest. The active columns stay independent, and their QR
    factors are updated as they come and go.
    """

    def __init__(self, matrix: Floats, target: Floats, start: Floats) -> None:
        self.matrix, self.target, self.coef = matrix, target, start.copy()
        self.signs, self.active = np.sign(start), np.flatnonzero(start).tolist()
        self.q, self.r = qr(matrix[:, self.active])

    def _triangle(self, right: Floats, *, transposed: bool = False) -> Floats:
        size = len(self.active)
        return solve_triangular(self.r[:size], right[:size], trans=int(transposed))

    def _advance(self, direction: Floats, longest: float) -> float | None:
        """Move the active coefficients. If one reaches zero, drop it and return the distance."""
        now = self.coef[self.active]
        shrinking = direction * self.signs[self.active] < 0
        room = np.divide(-now, direction, out=np.full(len(now), np.inf), where=shrinking)
        if room.min(initial=np.inf) > longest:
            return None
        place = int(room.argmin())
        self.coef[self.active] = now + room[place] * direction
        self.coef[self.active.pop(place)] = 0
        self.q, self.r = qr_delete(self.q, self.r, place, which="col")
        return float(room[place])

    def _settle(self) -> Floats:
        """Reach the minimum over the active columns, and return the residual's pull on each."""
        while True:
            rotated = self.q.T @ self.target
            held_back = self._triangle(self.signs[self.active], transposed=True)
            best = self._triangle(rotated[: len(held_back)] - held_back)
            if self._advance(best - self.coef[self.active], 1.0) is None:
                self.coef[self.active] = best
                # Built from its parts, the residual keeps its digits however close the fit is.
                rotated[: len(held_back)] = held_back
                return self.matrix.T @ (self.q @ rotated)

    def _combination(self, column: int) -> Floats | None:
        """Express a column by the active ones, if it depends on them."""
        rotated = self.q.T @ self.matrix[:, column]
        if np.linalg.norm(rotated[len(self.active) :]) > _SLACK * np.linalg.norm(rotated):
            return None
        weights = self._triangle(rotated)
        shares = np.abs(weights) * np.linalg.norm(self.r, axis=0)
        return np.where(shares > _SLACK * np.linalg.norm(rotated), weights, 0)

    def solve(self) -> tuple[Floats, Mask]:
        """Return a minimiser, and the coefficients in which other minimisers differ from it."""
        visited = set()
        while True:
            pull = self._settle()
            pull[self.active] = 0
            column, pattern = int(np.abs(pull).argmax()), np.sign(self.coef).astype(np.int8)
            # Each round lowers the objective, so only rounding can bring a pattern back.
            if abs(pull[column]) <= 1 + _SLACK or pattern.tobytes() in visited:
                return self.coef, self._interchangeable(pull)
            visited.add(pattern.tobytes())
            self.signs[column] = sign = np.sign(pull[column])
            if (weights := self._combination(column)) is not None:
                # Trade it for the active columns: the fit stays, and the penalty falls.
                self.coef[column] = sign * self._advance(-sign * weights, np.inf)
            place = len(self.active)
            self.q, self.r = qr_insert(self.q, self.r, self.matrix[:, column], place, which="col")
            self.active.append(column)

    def _interchangeable(self, pull: Floats) -> Mask:
        """Find columns that could stand in for active ones at no change in fit or penalty."""
        found = np.zeros(len(pull), dtype=bool)
        for column in np.flatnonzero(np.abs(pull) >= 1 - _SLACK):
            if (weights := self._combination(int(column))) is not None:
                found[column] = True
                found[self.active] |= weights != 0
        return found


def minimise(matrix: Floats, target: Floats, start: Floats, shrunk: Mask) -> tuple[Floats, Mask]:
    """Minimise ``|matrix @ coef - target|**2 / 2 + sum(abs(coef[shrunk]))``.

    The columns in which ``start`` is not zero must be independent. Return a minimiser, and the
    coefficients in which other minimisers differ from it.
    """
    coef, tied = start.copy(), np.zeros(len(start), dtype=bool)
    if shrunk.all():
        return _ActiveSet(matrix, target, start).solve() if len(matrix) else (coef, tied)
    # Least squares settles the others, so project their columns out.
    q, r = qr(matrix[:, ~shrunk])
    size, matrix, target = r.shape[1], q.T @ matrix[:, shrunk], q.T @ target
    rest = matrix[size:], target[size:], start[shrunk], shrunk[shrunk]
    coef[shrunk], tied[shrunk] = minimise(*rest)
    coef[~shrunk] = solve_triangular(r[:size], target[:size] - matrix[:size] @ coef[shrunk])
    return coef, tied
