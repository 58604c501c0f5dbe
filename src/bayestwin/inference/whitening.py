"""Coordinates in which a posterior looks like a standard normal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin._support.typing import Floats, Integers

type Objective = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Whitening:
    """The map ``u = centre + stretch * (matrix @ z)`` to a model's unconstrained coordinates.

    ``stretch`` is 1 except where a coordinate is scaled by a variance. There it is the root of
    that variance, relative to its value at the centre, which removes the funnel between the two.

    Attributes
    ----------
    matrix
        A square matrix, or a vector that stands for a diagonal one.
    scaled_by
        For each coordinate, the position of its log variance.
    power
        For each coordinate, 0.5 if it is scaled and 0 if not.
    """

    centre: Floats
    matrix: Floats
    scaled_by: Integers
    power: Floats

    @property
    def arrays(self) -> tuple[Any, ...]:
        """The fields, in order."""
        return self.centre, self.matrix, self.scaled_by, self.power

    def _shift(self, z: Floats) -> tuple[Floats, Floats]:
        shift = z * self.matrix if self.matrix.ndim == 1 else z @ self.matrix.T
        return shift, self.power * shift[..., self.scaled_by]

    def __call__(self, z: Floats) -> Floats:
        """Map whitened points, along the last axis, to unconstrained ones."""
        shift, log_stretch = self._shift(z)
        return self.centre + shift * np.exp(log_stretch)

    def pull_back(self, objective: Objective, z: Floats) -> tuple[float, Floats]:
        """Return the log density of ``z`` and its gradient, given those of ``u``."""
        with np.errstate(all="ignore"):
            shift, log_stretch = self._shift(z)
            stretch = np.exp(log_stretch)
            value, gradient = objective(self.centre + shift * stretch)
            slope = gradient * stretch
            slope += np.bincount(self.scaled_by, self.power * (slope * shift + 1), len(z))
            gradient = slope * self.matrix if self.matrix.ndim == 1 else slope @ self.matrix
            return value + log_stretch.sum(), gradient
