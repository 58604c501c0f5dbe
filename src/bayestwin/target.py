"""What `pymc_models` hands to `inference`: a PyMC model and a few facts about its shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from bayestwin._support.typing import Floats, Integers
from bayestwin.layout import Layout

if TYPE_CHECKING:
    import pymc as pm

LOG_JACOBIAN = "log_jacobian"
"""The name of a ``pm.Potential`` that counts when sampling, and not in the density or the MAP."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Target:
    """A PyMC model to optimise, sample or evaluate.

    Compiled functions are cached by the structure of the model's graph. One function therefore
    serves every data set if all numbers enter through ``pm.Data`` and all sizes come from ``dims``
    or from the shapes of those data.

    Attributes
    ----------
    model
        Its log density without Jacobians is the log of prior times likelihood, with all constants,
        as a density in the parameters of ``layout``.
    layout
        The parameters. Each is a free variable or a ``pm.Deterministic`` of the model.
    starts
        Rough values for the free variables, untransformed, from the data and the prior alone. Give
        several where the posterior may have several modes.
    scaled_by
        Free variables whose conditional sd is proportional to the root of a log-transformed free
        variance, which lets the sampler avoid their funnel. The value is the variance's name, if
        it broadcasts against the variable; or its name and, for each entry of the variable, a
        position in the flattened variance.
    separable
        Whether the Hessian is diagonal at the mode, so that the cost can be linear in the number
        of parameters.
    kinked
        Free, untransformed variables in which the log density has a kink at zero.
    to_free
        Maps values of the parameters to values of the free variables, keeping any leading axes.
        Needed only where the two differ.
    rows
        For an observed variable whose first axis does not run over the data's rows, the row that
        each of its entries belongs to.
    columns
        For an observed variable that pools cells of several columns, the position among the fitted
        columns of each entry's, broadcast to its shape. Without it, a variable other than ``y`` has
        the columns on its last axis.
    log_volume
        Maps values of the parameters to the log Jacobian of ``to_free``, where the model's density
        is one in its free variables. Such a model has no MAP.
    """

    model: "pm.Model"
    layout: Layout
    starts: Sequence[Mapping[str, ArrayLike]]
    scaled_by: Mapping[str, str | tuple[str, Integers]] = field(default_factory=dict)
    separable: bool = False
    kinked: tuple[str, ...] = ()
    to_free: Callable[[dict[str, Floats]], dict[str, Floats]] = dict
    rows: Mapping[str, Integers] = field(default_factory=dict)
    columns: Mapping[str, Integers] = field(default_factory=dict)
    log_volume: Callable[[dict[str, Floats]], Floats] | None = None

    def for_rows(self, positions: Integers) -> "Target":
        """Say where this model's rows lie among the user's, of which some were left out."""
        if positions[-1] < len(positions):
            return self
        names = [rv.name for rv in self.model.observed_RVs]
        return replace(self, rows={name: positions[self.rows.get(name, ...)] for name in names})
