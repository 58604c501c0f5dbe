"""Priors on a standard deviation, in its own units."""

from dataclasses import dataclass, fields

from bayestwin.priors._fields import Record


@dataclass(frozen=True, kw_only=True, eq=False)
class ScalePrior(Record):
    """A prior on an sd. All its fields are positive numbers."""

    scale: float

    def __post_init__(self) -> None:
        self._positive(*(field.name for field in fields(self)))


@dataclass(frozen=True, kw_only=True, eq=False)
class HalfNormal(ScalePrior):
    """The sd is the size of a normal variable with mean 0 and sd ``scale``."""


@dataclass(frozen=True, kw_only=True, eq=False)
class HalfStudentT(ScalePrior):
    """The sd is ``scale`` times the size of a Student-t variable. One ``dof`` is half-Cauchy."""

    dof: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Exponential(ScalePrior):
    """The sd is exponential with mean ``scale``."""


@dataclass(frozen=True, kw_only=True, eq=False)
class InverseGammaVariance(ScalePrior):
    """The square of the sd is ``scale`` over a standard gamma variable of this ``shape``."""

    shape: float
