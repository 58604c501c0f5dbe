"""Coordinates in which a posterior looks like a standard normal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin._support.typing import Floats, Integers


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
        """The fields, in the order that `unwhiten` takes them."""
        return self.centre, self.matrix, self.scaled_by, self.power

    def __call__(self, z: Floats) -> Floats:
        """Map whitened points, along the last axis, to unconstrained ones."""
        return unwhiten(np, z, *self.arrays)[0]


def unwhiten(
    xp: Any, z: Any, centre: Any, matrix: Any, scaled_by: Any, power: Any
) -> tuple[Any, Any]:
    """Return the unconstrained point and the varying part of the map's log Jacobian.

    ``xp`` is `numpy` or `pytensor.tensor`, so that sampler and draws share one definition.
    """
    shift = z * matrix if matrix.ndim == 1 else xp.dot(z, matrix.T)
    log_stretch = power * shift[..., scaled_by]
    return centre + shift * xp.exp(log_stretch), log_stretch.sum(axis=-1)
