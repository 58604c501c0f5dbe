"""What quadrature and importance sampling both yield: nodes and weights for a density."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, quote
from bayestwin.integration.marginals import Interpolated
from bayestwin.marginals import Mixture, Normal

type Batched = Callable[[Floats], Floats]
"""A function of points of shape (m, d), with one value or one row of values for each."""

type Conditional = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""Gives the log density (m,), and the means and variances (m, k) of k quantities at each point."""

WORST_ERROR = 0.15
"""In posterior sds, past which an answer is refused. Means then err by a third as much."""

ENDS = np.array([[0.025], [0.975]])
"""The probabilities below the ends of the interval whose error is stated."""

_DENSITY_AT_ENDS = 0.04  # in 1 / sds: a normal has 0.058 there, and heavy tails have less


class IntegrationError(InputError):
    """A density cannot be integrated to an accuracy that can be trusted.

    ``nodes`` are those of the attempt, if it came so far, in which a caller may find the cause.
    """

    nodes: "Nodes | None" = None


@contextmanager
def with_remedy(remedy: str, kind: type[InputError] = IntegrationError) -> Iterator[None]:
    """Complete the integrator's refusals with advice, which only the model's owner can give."""
    try:
        yield
    except IntegrationError as error:
        raise kind(error, "; ", remedy) from None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Nodes(ABC):
    """A density on d unconstrained variables, integrated.

    Attributes
    ----------
    points, weights
        The nodes, of shape (m, d), and their weights, which sum to 1.
    means, variances
        Of shape (m, k): the conditional moments of the latent field at each node.
    tabulated
        The marginals of the components that are not in the latent field, in the layout's order.
    log_integral
        The log of the density's integral.
    error
        The estimated greatest error of a mean, an sd or an end of a 95% interval, in sds, or of
        ``log_integral``.
    """

    method: ClassVar[str]
    points: Floats
    weights: Floats
    means: Floats
    variances: Floats
    tabulated: Interpolated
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
        """Return independent draws, of shape (size, d). They are not nodes."""

    def completed(
        self,
        complete: Callable[[Floats, np.random.Generator], Floats],
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        """Return independent draws, each completed by a function such as `Integrand.draw`."""
        rows = complete(self.sample(size, rng), rng)
        # A draw may lie a little past the last nodes, where a field's algebra can fail.
        for _ in range(10):
            if (lost := np.isnan(rows).any(axis=1)).any():
                rows[lost] = complete(self.sample(int(lost.sum()), rng), rng)
        return rows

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


def end_figures(means: Floats, variances: Floats, mean: Floats, sd: Floats) -> Floats:
    """Return figures (2, m, k) whose averages change as the ends of mixtures' intervals do, in sds.

    They are each node's probability below ``mean`` less and plus 1.96 ``sd``, rescaled.
    """
    ends = mean + special.ndtri(ENDS[..., None]) * sd
    return special.ndtr((ends - means) / np.sqrt(variances)) / _DENSITY_AT_ENDS


def without_field(log_density: Batched) -> Conditional:
    """Return the `Conditional` of a density that has no latent field."""
    return lambda points: (log_density(points), points[:, :0], points[:, :0])


def name_of(direction: Floats, names: Sequence[str] | None) -> str:
    """Name, for a message, the variable that moves most in a direction."""
    axis = int(np.nan_to_num(np.abs(direction)).argmax())
    return quote(names[axis]) if names else f"variable {axis}"
