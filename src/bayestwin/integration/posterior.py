"""The engine's entrance, and the one kind of posterior that it returns."""

from contextlib import suppress
from functools import cached_property
from math import prod

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.importance import importance_sample
from bayestwin.integration.integrand import Integrand
from bayestwin.integration.lattice import MOST_AXES, Lattice, quadrature
from bayestwin.integration.nodes import WORST_ERROR, IntegrationError, Nodes
from bayestwin.marginals import Joined, Marginals
from bayestwin.posterior import Posterior

# The methods of `IntegratedPosterior` are documented on `Posterior`.
# ruff: noqa: D102

GOOD_ENOUGH = 0.03
"""An error, in sds, that no other way of integrating is tried to better."""

# Of a lattice: its nodes, the values in each array that it holds, and the values that it evaluates.
_MOST_NODES, _MOST_VALUES, _MOST_WORK = 60_000, 8_000_000, 300_000_000


class IntegratedPosterior(Posterior):
    """An integrand, normalised by its nodes.

    Attributes
    ----------
    method
        ``"quadrature"`` or ``"importance sampling"``.
    log_integral
        The log of the integral of the integrand's density.
    """

    def __init__(self, integrand: Integrand, nodes: Nodes) -> None:
        self.integrand, self.nodes, self.layout = integrand, nodes, integrand.layout
        self.method, self.log_integral = nodes.method, nodes.log_integral
        self.mode_is_joint = integrand.mode_is_joint

    @property
    def error(self) -> float:
        return self.nodes.error

    @cached_property
    def marginals(self) -> Marginals:
        if not len(self.integrand.latent):
            return self.nodes.tabulated
        with np.errstate(all="ignore"):
            kinds = self.nodes.tabulated, self.integrand.latent_marginals(self.nodes)
        latent = np.isin(np.arange(self.layout.size), self.integrand.latent)
        ranks = np.where(latent, latent.cumsum(), (~latent).cumsum()) - 1
        runs = np.split(np.arange(len(latent)), np.flatnonzero(np.diff(latent)) + 1)
        return Joined([kinds[int(latent[run[0]])].take(ranks[run]) for run in runs])

    def combination(self, weights: Floats) -> Marginals | None:
        """Return the distribution of ``point @ weights``, or None if it takes draws."""
        return self.integrand.combination(weights, self.nodes)

    def mode(self) -> Floats:
        return self.integrand.mode()

    @property
    def notes(self) -> list[str]:
        return self.integrand.notes

    @property
    def rounding_remedy(self) -> str:
        return self.integrand.rounding_remedy

    def _logpdf(self, points: Floats) -> Floats:
        return self.integrand.logpdf(points) - self.log_integral

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        with np.errstate(all="ignore"):
            points = self.integrand.sample(self.nodes, prod(shape), rng)
        return points.reshape(*shape, self.layout.size)

    @cached_property
    def _scoring(self) -> tuple[Integers, Integers, Integers]:
        """The components that are scored by their marginal, by the lattice, and by the field.

        Only a lattice knows the conditional distributions of the variables under its nodes.
        Otherwise one component stands for them.
        """
        integrand, none = self.integrand, np.arange(0)
        of_x, of_field = integrand.score_positions()
        varies = self.marginals.sd() != 0
        with np.errstate(all="ignore"):
            if integrand.standardise(integrand.probes(1, 0)) is None:
                return np.flatnonzero(varies)[:1], none, none
        if isinstance(self.nodes, Lattice):
            return none, of_x, of_field
        return of_x[varies[of_x]][:1], none, of_field

    def scored(self) -> Integers:
        return np.sort(np.concatenate(self._scoring))

    def unscored(self) -> Integers:
        free = np.concatenate([*self.integrand.score_positions(), self.integrand.leaves])
        return np.setdiff1d(free, self.scored())

    def _normal_scores(self, points: Floats) -> Floats:
        rows, (first, of_x, of_field) = points.reshape(-1, self.layout.size), self._scoring
        scores = np.full(rows.shape, np.nan)
        with np.errstate(all="ignore"):
            if len(first):
                scores[:, first] = self.marginals.take(first).normal_scores(rows[:, first])
            if parts := self.integrand.standardise(rows):
                x, scores[:, of_field] = parts
                if isinstance(self.nodes, Lattice):
                    inside = np.flatnonzero(np.isfinite(x).all(axis=1))
                    scores[inside[:, None], of_x] = self.nodes.normal_scores(x[inside])
        return scores[:, self.scored()].reshape(*points.shape[:-1], -1)


def integrate(
    integrand: Integrand,
    *,
    tolerance: float | None = None,
    worst: float = WORST_ERROR,
    seed: int = 0,
) -> IntegratedPosterior:
    """Integrate on a lattice, or by importance sampling where that cannot be done as well.

    Parameters
    ----------
    tolerance
        The error to aim for, in sds. By default it grows with the dimension, from 1e-6 to 0.02.
    worst
        The greatest error to accept, if the work that the aim needs is too much.
    seed
        For importance sampling.

    Raises
    ------
    IntegrationError
        If no answer can be trusted to ``worst``.
    ImproperPosteriorError
        If the density seems to have no integral.
    """
    modes, found = integrand.modes, list[Nodes]()
    if len(modes[0].point) <= MOST_AXES and not len(integrand.leaves):
        width = len(integrand.direct) + integrand.conditional(modes[0].point[None])[1].size
        most_nodes = min(_MOST_NODES, _MOST_VALUES // width, _MOST_WORK // integrand.cost)
        with suppress(IntegrationError):
            lattice = quadrature(
                integrand.conditional,
                modes,
                values=integrand.values,
                names=integrand.names,
                tolerance=tolerance,
                most_nodes=most_nodes,
            )
            found += [lattice] if lattice.error <= worst else []
    if not found or found[0].error > max(GOOD_ENOUGH, tolerance or 0):
        with suppress(*([IntegrationError] if found else [])):
            found.append(importance_sample(integrand, tolerance=tolerance, worst=worst, seed=seed))
    return IntegratedPosterior(integrand, min(found, key=lambda nodes: nodes.error))
