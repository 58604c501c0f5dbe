"""The lasso as a scale mixture of normals, which has no kink.

A Laplace prior of scale b is a normal one whose variance is exponential, with mean 2b² (Andrews and
Mallows, JRSS B 36, 1974). Given those variances and the noise's, the line is Gaussian.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration import Integrand, Mode, Nodes, find_modes
from bayestwin.marginals import InverseGamma, Marginals

if TYPE_CHECKING:
    from bayestwin.closed_form.lasso import LassoDensity

_TOLERANCES = {1: 1e-9, 2: 1e-6, 3: None, 4: None}  # by the number of hyperparameters
_LONGEST_LINE = 12  # every node factors a matrix of this size


class ScaleMixture(Integrand):
    """A lasso whose latent field is its line.

    The hyperparameters are the log of each shrunk coefficient's variance over its mean and, unless
    it is known, the log of the noise variance over that at the mode.
    """

    def __init__(self, density: "LassoDensity") -> None:
        self.density, self.layout, prior = density, density.layout, density.prior
        self.latent = np.arange(len(density.line))
        first, identity = int(density.likelihood.intercept), np.eye(len(self.latent))
        stated, means, sds = prior.normal_part(self.layout.coords["column"])
        self._shrunk = np.delete(self.latent[first:], stated)
        self._scales = np.delete(prior.coef_scale, stated)
        self._size = len(self._shrunk) + (density.likelihood.noise_variance is None)
        # Each prior is a normal one on a combination of the line's entries, the shrunk ones last.
        rows = np.vstack([identity[stated + first], identity[self._shrunk]])
        means = np.append(means, np.zeros(len(self._shrunk)))
        if prior.intercept_variance is not None:
            rows = np.vstack([np.append(1, prior.origin), rows])
            means = np.append(prior.intercept_mean, means)
            sds = np.append(np.sqrt(prior.intercept_variance), sds)
        self._priors, self._sds = np.column_stack([rows, means - rows @ density.line]), sds

    @property
    def is_small(self) -> bool:
        """Whether a lattice can integrate it."""
        return self._size in _TOLERANCES and len(self.latent) <= _LONGEST_LINE

    @property
    def tolerance(self) -> float | None:
        """The error to aim for, which is tight where nodes are few and nothing is tabulated."""
        return _TOLERANCES[self._size] if self._size == len(self._shrunk) else None

    def _factored(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's log density, and the line's mean and a root of its covariance."""
        density, prior, size = self.density, self.density.prior, len(self.latent)
        logs, moments = x[:, : len(self._shrunk)], density.likelihood.moments
        log_ratio = x[:, len(self._shrunk) :].sum(axis=1)
        variance = density.noise_variance * np.exp(log_ratio)
        sds = np.hstack(
            [np.tile(self._sds, (len(x), 1)), np.sqrt(2) * self._scales * np.exp(logs / 2)]
        )
        rows = np.column_stack(density.misfit) / np.sqrt(variance)[:, None, None]
        stacked = np.hstack([rows, self._priors / sds[..., None], np.zeros((len(x), 1, size + 1))])
        factor = np.linalg.qr(stacked, "r")
        pivots = np.abs(factor.diagonal(axis1=1, axis2=2))
        log_density = (
            (logs - np.exp(logs)).sum(axis=1)
            - np.log(sds).sum(axis=1)
            - np.log(pivots[:, :size]).sum(axis=1)
            + (size - sds.shape[1]) * np.log(2 * np.pi) / 2
            - (pivots[:, size] ** 2 + density.fit.squares / variance) / 2
            - (moments.n_observations * np.log(2 * np.pi * variance) - moments.log_precision) / 2
        )
        if density.likelihood.noise_variance is None:
            noise = InverseGamma(prior.variance_shape, prior.variance_scale)
            log_density += noise.logpdf(variance) + np.log(variance)
        usable = np.isfinite(log_density)[:, None, None]
        root = np.linalg.inv(np.where(usable, factor[:, :size, :size], np.eye(size)))
        return log_density, density.line + np.matvec(root, factor[:, :size, size]), root

    def log_density(self, x: Floats) -> Floats:  # noqa: D102
        return self._factored(x)[0]

    def values(self, x: Floats) -> Floats:  # noqa: D102
        return self.density.noise_variance * np.exp(x[:, len(self._shrunk) :])

    def conditional(self, x: Floats) -> tuple[Floats, Floats, Floats]:  # noqa: D102
        log_density, means, root = self._factored(x)
        return log_density, means, np.vecdot(root, root)

    def draw(self, x: Floats, rng: np.random.Generator) -> Floats:  # noqa: D102
        _, means, root = self._factored(x)
        lines = means + np.matvec(root, rng.standard_normal(means.shape))
        return np.hstack([lines, self.values(x)])

    def score_positions(self) -> tuple[Integers, Integers]:
        """Return no latent component: a point does not determine the hyperparameters."""
        return np.arange(self.layout.size), np.arange(0)

    def combination(self, weights: Floats, nodes: Nodes) -> Marginals | None:  # noqa: D102
        if weights[self.direct].any():
            return super().combination(weights, nodes)
        _, means, root = self._factored(nodes.points)
        changes = weights[self.latent] @ root
        return nodes.mixture(
            means @ weights[self.latent, None], np.vecdot(changes, changes)[:, None]
        )

    @cached_property
    def modes(self) -> list[Mode]:
        """The modes that are found from each of the lasso's own."""
        starts = [
            np.append(
                np.log1p(np.abs(each.line[self._shrunk]) / (2 * self._scales)),
                np.log(each.noise_variance / self.density.noise_variance),
            )[: self._size]
            for each in (self.density, *self.density.rivals)
        ]
        return find_modes(self.log_density, np.array(starts))

    def _logpdf(self, points: Floats) -> Floats:
        return self.density.logpdf(points)

    def mode(self) -> Floats:  # noqa: D102
        return self.density.mode()

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return self.density.notes
