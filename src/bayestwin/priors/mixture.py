"""A mixture of conjugate priors, for one Gaussian column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin.priors._fields import Record
from bayestwin.priors.gaussian import KnownVariance, NormalInverseGamma


@dataclass(frozen=True, kw_only=True, eq=False)
class Mixture(Record):
    """Rival opinions about one Gaussian column. The posterior is a mixture too.

    Each component is updated on its own, and its weight is multiplied by its evidence. The
    posterior may have several modes, which ``posterior_.modes()`` lists. If the highest two tie,
    the MAP is NaN.

    Attributes
    ----------
    components
        Two or more `NormalInverseGamma` records, or `KnownVariance` records of one variance.
    weights
        Their prior probabilities, or anything proportional. By default they are equal.
    """

    components: Sequence[Any]
    weights: Any = None

    def __post_init__(self) -> None:
        given = self.components if isinstance(self.components, Sequence) else ()
        kinds = {type(component) for component in given}
        if len(given) < 2 or kinds not in ({NormalInverseGamma}, {KnownVariance}):
            raise self._refuse(
                "components",
                "two or more NormalInverseGamma, or two or more KnownVariance, records",
            )
        if kinds == {KnownVariance} and len({component.variance for component in given}) > 1:
            raise self._refuse("components", "records that agree on the known variance")
        object.__setattr__(self, "components", tuple(given))
        if self.weights is None:
            object.__setattr__(self, "weights", np.ones(len(given)))
        if len(self._array("weights", (1,), positive=True)) != len(given):
            raise self._refuse("weights", f"{len(given)} numbers, one for each component")
