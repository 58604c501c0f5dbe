"""The prior for a Poisson rate."""

from dataclasses import dataclass

from bayestwin.priors._fields import Record


@dataclass(frozen=True, kw_only=True, eq=False)
class Gamma(Record):
    """The conjugate prior for a Poisson rate, with mean ``shape / rate``.

    It weighs as much as ``rate`` rows whose counts add up to ``shape``.
    """

    shape: float
    rate: float

    def __post_init__(self) -> None:
        self._positive("shape", "rate")


def default_poisson_prior(mean: float, exposure: float = 1.0) -> Gamma:
    """Return the ``"auto"`` prior: an exponential worth one count, and under one row.

    ``mean`` and ``exposure`` are those of an average row, so it follows the exposure's units.
    It expects ``1 + mean`` counts in such a row.
    """
    return Gamma(shape=1, rate=exposure / (1 + mean))
