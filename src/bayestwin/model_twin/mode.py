"""The joint mode of a user's model, in its variables as named and without Jacobians."""

from collections.abc import Callable

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import listing
from bayestwin.integration import Mode, climb
from bayestwin.model_twin.quantities import Quantities

_LEAP = 12.0  # in an unconstrained hyperparameter: five powers of ten in an sd
_STRIDES = np.array([[0], [0.5], [1], [1.5], [2], [3], [4.5], [6], [9], [12], [16], [21]])
_WORTH_A_CLIMB = 30.0  # the fall in log density, after a leap
_LIMITS = np.array([[25.0], [30.0]])  # leaps at which a limit on the boundary has been reached
_UNBOUNDED = (
    "There is no joint mode: the density grows without bound towards the edge of a variable's "
    "range, as when a group sd goes to 0."
)
_NOT_FOUND = "No joint mode was found: the search for it did not settle."


class JointMode:
    """Searches the hyperparameters, with everything else at its best given them.

    Parameters
    ----------
    best
        Maps rows of hyperparameters to whole vectors of greatest density.
    outside
        The coordinates of the hyperparameters.
    """

    def __init__(
        self, quantities: Quantities, best: Callable[[Floats], Floats], outside: Integers
    ) -> None:
        self._quantities, self._best, self._outside = quantities, best, outside

    def _heights(self, x: Floats) -> Floats:
        return self._quantities.graph.log_density(self._best(x), jacobian=False)

    def _slopes(self, x: Floats) -> Floats:
        return self._quantities.graph.density(self._best(x), jacobian=False)[1][:, self._outside]

    def _points(self, x: Floats) -> Floats:
        return self._quantities.points(self._best(x))

    def _absent(self, reason: str) -> Estimate:
        return Estimate(np.full(self._quantities.layout.size, np.nan), [reason])

    def _is_interior(self, summit: Mode) -> bool:
        """Tell a mode from a shelf that runs to infinity, or from the wall where float64 ends."""
        around = self._heights(summit.point + 0.1 * np.vstack([summit.root.T, -summit.root.T]))
        return bool((np.isfinite(around) & (around < summit.log_density - 1e-5)).all())

    def _rises_for_ever(self, centre: Floats, direction: Floats) -> bool:
        """Say whether the density gains steadily, as far as it can be followed."""
        heights = self._heights(centre + direction * _STRIDES)
        gains = np.diff(heights[np.logical_and.accumulate(np.isfinite(heights))])
        return bool(len(gains) > 1 and (gains[-2:] > 1).all() and gains.sum() > 1)

    def find(self, starts: Floats, spread: Callable[[], Floats]) -> Estimate:
        """Return the mode, or NaN and the reason. ``spread`` gives each component's yardstick."""
        if self._quantities.graph.original.rescaled:
            return self._absent(_UNBOUNDED)
        if not len(self._outside):
            point = self._points(np.zeros((1, 0)))[0]
            return self._absent(_NOT_FOUND) if np.isnan(point).any() else Estimate(point)
        # Leaps find the neck of a funnel, which is higher than any mode of the marginal density.
        centre, axes = starts[0], np.eye(len(self._outside))
        directions = np.vstack([axes, -axes])
        if any(self._rises_for_ever(centre, direction) for direction in directions):
            return self._absent(_UNBOUNDED)
        leaps = centre + _LEAP * directions
        falls = self._heights(centre[None]) - self._heights(leaps)
        leaps = leaps[np.argsort(falls)[: min((falls < _WORTH_A_CLIMB).sum(), 4)]]
        found, ends = climb(self._heights, np.vstack([starts, leaps]), self._slopes, iterations=30)
        if not found + ends:
            return self._absent(_NOT_FOUND)
        best, *others = sorted(found + ends, key=lambda summit: -summit.log_density)
        if not self._is_interior(best):
            return self._on_boundary(best, centre, spread())
        ties = [each for each in others if each.log_density > best.log_density - 1e-6]
        if any(np.linalg.norm(best.whiten(each.point[None])) > 1 for each in ties):
            return self._absent("There is no one joint mode: several are equally high.")
        return Estimate(self._points(best.point[None])[0])

    def _on_boundary(self, end: Mode, centre: Floats, spread: Floats) -> Estimate:
        """Return the limit at which the density and the variables both settle, if there is one."""
        away = end.point - centre
        far = abs(away) > _LEAP / 2
        nearer = np.where(far, centre + np.sign(away) * _LIMITS, end.point)
        heights, (first, second) = self._heights(nearer), self._points(nearer)
        if heights[1] - heights[0] > 1e-3 and heights[1] > self._heights(centre[None])[0]:
            return self._absent(_UNBOUNDED)
        settled = np.ptp([*heights, end.log_density]) < 1e-3
        if not (far.any() and settled and (abs(second - first) <= 1e-6 * spread).all()):
            return self._absent(_NOT_FOUND)
        labels = listing(self._quantities.graph.labels[at] for at in self._outside[far])
        point = np.where(abs(second) < 1e-9 * spread, 0, second)
        return Estimate(point, [f"The joint mode is on the edge of the range of {labels}."])
