"""What a model hands to the engine."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayestwin._support.typing import Floats, Integers, Seed
from bayestwin.integration.modes import Mode
from bayestwin.integration.nodes import Nodes
from bayestwin.marginals import Marginals
from bayestwin.posterior import Density


class Integrand(Density):
    """An unnormalised posterior, as a log density of the variables on which nodes are laid.

    Those variables are unconstrained, and methods take m rows of them as ``x``. They are the
    hyperparameters if there is a Gaussian latent field, and otherwise all but any leaves.

    A subclass sets ``layout``, and supplies `modes`, `log_density`, `values` and ``_logpdf``. With
    a latent field it also supplies `conditional`, `draw` and `standardise`. With leaves it supplies
    `sum_leaves` and `draw`.

    Attributes
    ----------
    names
        Of the columns of ``x``, for messages.
    latent
        The components that are normal given ``x``.
    leaves, leaf_of
        The components that `sum_leaves` gives on nodes of their own, and the leaf of each.
    cost
        Roughly how many values one row of ``x`` takes to evaluate. It bounds the work.
    aim
        The error at which importance sampling stops, unless a tolerance is given.
    """

    names: Sequence[str] | None = None
    latent: Integers = np.arange(0)
    leaves: Integers = np.arange(0)
    leaf_of: Integers = np.arange(0)
    cost: int = 1
    aim: float = 0.02

    @property
    @abstractmethod
    def modes(self) -> Sequence[Mode]:
        """The modes of `log_density` that hold any mass, the greatest first."""

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """Return the log density of ``x``, Jacobians included and all else integrated out."""

    @abstractmethod
    def values(self, x: Floats) -> Floats:
        """Return the `direct` components, with shape (m, components)."""

    @cached_property
    def direct(self) -> Integers:
        """The components that are functions of ``x`` alone."""
        return np.delete(np.arange(self.layout.size), np.append(self.latent, self.leaves))

    def conditional(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return `log_density`, and the means and variances (m, k) of the `latent` components.

        If they are many, give only some, and override `latent_marginals`.
        """
        return self.log_density(x), x[:, :0], x[:, :0]

    def latent_marginals(self, nodes: Nodes) -> Marginals:
        """Return the distributions of the `latent` components."""
        return nodes.mixture(nodes.means, nodes.variances)

    def sum_leaves(self, x: Floats, *, ample: bool) -> tuple[Floats, Floats, Floats]:
        """Return `log_density`, and the values and the weights of the `leaves` at their nodes.

        The values have the shape (node * m, component), and the weights (leaf, node, m).
        ``ample`` asks for more nodes than the sums need, which the quantiles repay on few rows.
        """
        raise NotImplementedError

    def draw(self, x: Floats, rng: np.random.Generator) -> Floats:
        """Return a point of the layout for each row of ``x``, with all else drawn given it."""
        return self.values(x)

    def sample(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Floats:
        """Return independent points of the posterior."""
        return nodes.completed(self.draw, count, rng)

    def standardise(self, points: Floats) -> tuple[Floats, Floats] | None:
        """Return ``x`` for rows of points, and the latent field's normal scores given ``x``.

        A point outside the support has NaN. Without this method, only one component has a score.
        """
        return None

    def score_positions(self) -> tuple[Integers, Integers]:
        """Return the component behind each column of the two arrays of `standardise`."""
        return self.direct, self.latent

    def combination(self, weights: Floats, nodes: Nodes) -> Marginals | None:
        """Return the distribution of ``point @ weights``, or None if it takes draws."""
        if np.delete(weights, self.direct).any():
            return None
        return nodes.marginals(lambda x: self.values(x) @ weights[self.direct, None])

    def _near_mode(self, size: int, rng: np.random.Generator) -> Floats:
        """Return points of the layout, drawn from the normal approximation at the first mode."""
        mode = self.modes[0]
        return self.draw(mode.unwhiten(rng.standard_normal((size, len(mode.point)))), rng)

    def spread(self) -> Floats:  # noqa: D102
        lower, upper = np.quantile(self._near_mode(400, np.random.default_rng(0)), [0.16, 0.84], 0)
        return (upper - lower) / 2

    def probes(self, size: int, seed: Seed = None) -> Floats:  # noqa: D102
        return self._near_mode(size, np.random.default_rng(seed))
