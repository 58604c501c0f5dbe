"""What quadrature and importance sampling both yield: weighted points that stand for a density."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError, quote
from bayestwin.integration.marginals import Interpolated, Mixture
from bayestwin.marginals import Normal

type Batched = Callable[[Floats], Floats]
"""A function of points of shape (m, d), with one value or one row of values for each."""

type Conditional = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""Gives the log density (m,), and the means and variances (m, k) of k quantities at each point."""

WORST_ERROR = 0.05
"""In posterior sds. An answer whose error is greater is refused."""


class IntegrationError(InputError):
    """A density cannot be integrated to an accuracy that can be trusted."""


@contextmanager
def with_remedy(remedy: str, kind: type[InputError] = IntegrationError) -> Iterator[None]:
    """Complete the integrator's refusals with advice, which only the model's owner can give."""
    try:
        yield
    except IntegrationError as error:
        raise kind(error, "; ", remedy) from None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rule(ABC):
    """A density on d unconstrained scalars, integrated.

    Attributes
    ----------
    points, weights
        The nodes, of shape (m, d), and their weights, which sum to 1.
    means, variances
        Of shape (m, k): the conditional moments of the quantities that the error covers.
    log_integral
        The log of the density's integral.
    error
        The estimated greatest error of a quantity's mean or sd, in sds, or of ``log_integral``.
    """

    method: ClassVar[str]
    points: Floats
    weights: Floats
    means: Floats
    variances: Floats
    log_integral: float
    error: float

    @abstractmethod
    def moments(self, means: Floats, variances: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Return means and sds from those given each node; NaN where the tail is too heavy."""

    @abstractmethod
    def marginals(self, function: Batched) -> Interpolated:
        """Return the distributions of the k values that a smooth function gives for each point."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Return independent draws of the scalars, of shape (size, d). They are not nodes."""

    @abstractmethod
    def normal_scores(self, points: Floats) -> Floats:
        """Map points (m, d) to independent standard normal scores, one for each of `scored`."""

    @abstractmethod
    def scored(self) -> Integers:
        """Return the scalars that have a normal score."""

    def mixture(self, means: Floats, variances: Floats) -> Mixture:
        """Return the distributions of quantities that are normal given each node."""
        fields = (means, np.sqrt(variances))
        return Mixture(self.weights, Normal, fields, self.moments(means, variances))


def weighted_moments(
    weights: Floats, means: Floats, variances: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Return the means, the sds, and each node's mean squared deviation in units of variance."""
    with np.errstate(all="ignore"):
        origin = means[weights.argmax()]
        mean = origin + weights @ (means - origin)
        squares = (means - mean) ** 2 + variances
        variance = weights @ squares
        return mean, np.sqrt(variance), squares / np.where(variance > 0, variance, 1)


def of_the_scalars(log_density: Batched) -> Conditional:
    """Return the `Conditional` whose quantities are the scalars themselves."""
    return lambda points: (log_density(points), points, np.zeros_like(points))


def name_of(direction: Floats, names: Sequence[str] | None) -> str:
    """Name, for a message, the scalar that moves most in a direction."""
    axis = int(np.nan_to_num(np.abs(direction)).argmax())
    return quote(names[axis]) if names else f"scalar {axis}"
