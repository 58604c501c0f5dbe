"""One Gaussian column under a mixture of conjugate priors, exactly.

Each component is updated on its own, and its weight is multiplied by its evidence.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bayestwin import priors
from bayestwin._support.typing import Floats
from bayestwin.closed_form import gaussian
from bayestwin.closed_form.gaussian import GaussianPosterior, LocationPosterior
from bayestwin.marginals import InverseGamma, Joined, Mixture
from bayestwin.posterior import Posterior
from bayestwin.sufficient_statistics.moments import Moments

_NEGLIGIBLE = 1e-9  # a mode with less probability than this is not reported


class MixturePosterior(Posterior):
    """A mixture of posteriors of one kind.

    Attributes
    ----------
    weights
        The probability of each component.
    """

    def __init__(
        self, weights: Floats, components: Sequence[GaussianPosterior | LocationPosterior]
    ) -> None:
        self.weights, self.components = weights / weights.sum(), tuple(components)
        self.layout = components[0].layout

    def _each(self, name: str) -> Floats:
        return np.array([getattr(component, name) for component in self.components])

    @property
    def _variance_is_known(self) -> bool:
        return isinstance(self.components[0], LocationPosterior)

    def _shares(self, log_densities: Floats) -> Floats:
        """Return each component's probability, given its log density on the last axis."""
        with np.errstate(divide="ignore"):
            return special.softmax(log_densities + np.log(self.weights), axis=-1)

    def _log_densities(self, points: Floats) -> Floats:
        return np.stack([component.logpdf(points) for component in self.components], axis=-1)

    @property
    def marginals(self) -> Joined:  # noqa: D102
        each = [component.families() for component in self.components]
        return Joined([Mixture.of_parts(self.weights, parts) for parts in zip(*each, strict=True)])

    def predictive(self) -> Mixture:
        """Return the distribution of a new row."""
        return Mixture.of_parts(self.weights, [each.predictive() for each in self.components])

    def _logpdf(self, points: Floats) -> Floats:
        return special.logsumexp(self._log_densities(points), b=self.weights, axis=-1)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        draws = np.stack([component.sample(shape, rng) for component in self.components])
        chosen = rng.choice(len(self.weights), size=(1, *shape, 1), p=self.weights)
        return np.take_along_axis(draws, chosen, axis=0)[0]

    def _normal_scores(self, points: Floats) -> Floats:
        scores = self.marginals.normal_scores(points)
        if not self._variance_is_known:
            variances = InverseGamma(self._each("variance_shape"), self._each("variance_scale"))
            shares = self._shares(variances.logpdf(points[..., 1:]))
            own = np.stack([each.normal_scores(points)[..., 0] for each in self.components], -1)
            below, above = ((shares * special.ndtr(side * own)).sum(axis=-1) for side in (1, -1))
            tail = np.maximum(np.minimum(below, above), np.finfo(float).tiny)
            scores[..., 0] = np.where(below < above, 1, -1) * special.ndtri(tail)
        return scores

    def _ascend(self, points: Floats) -> Floats:
        """Return the points after an expectation-maximisation step, which cannot descend."""
        shares, means = self._shares(self._log_densities(points)), self._each("mean")
        known = self._variance_is_known
        pull = shares * (1 / self._each("mean_variance") if known else self._each("mean_count"))
        location = means[0] + pull @ (means - means[0]) / pull.sum(axis=1)
        if known:
            return location[:, None]
        strain = (pull * (location[:, None] - means) ** 2).sum(axis=1) / 2
        scale = shares @ self._each("variance_scale") + strain
        return np.column_stack([location, scale / (shares @ (self._each("variance_shape") + 1.5))])

    @cached_property
    def _local_modes(self) -> tuple[Floats, Floats]:
        """The local modes, highest first, and the total weight of the components under each."""
        points = np.array([component.mode() for component in self.components])
        unit = np.min([component.spread() for component in self.components], axis=0)
        for _ in range(5000):
            points, before = self._ascend(points), points
            if (np.abs(points - before) <= np.maximum(1e-11 * unit, np.spacing(abs(points)))).all():
                break
        first_alike = (np.abs(points[:, None] - points) < 1e-2 * unit).all(axis=-1).argmax(axis=1)
        probability = np.bincount(first_alike, self.weights, len(points))
        order = [at for at in np.argsort(-self.logpdf(points)) if probability[at] > _NEGLIGIBLE]
        return points[order], probability[order]

    def modes(self) -> pd.DataFrame:
        """Tabulate the local modes, the MAP first, with their densities and probabilities.

        A mode's probability is the weight of the components whose own modes lie on its hill.
        """
        points, probability = self._local_modes
        table = pd.DataFrame(points, columns=self.layout.labels).rename_axis("mode")
        return table.assign(log_density=self.logpdf(points), probability=probability)

    @property
    def _tied(self) -> bool:
        heights = self.logpdf(self._local_modes[0])
        return len(heights) > 1 and bool(heights[0] - heights[1] < 1e-9)

    def mode(self) -> Floats:  # noqa: D102
        return super().mode() if self._tied else self._local_modes[0][0].copy()

    @property
    def notes(self) -> list[str]:  # noqa: D102
        points, probability = self._local_modes
        if len(points) == 1:
            return []
        places = " and ".join(
            f"{point[0]:.6g} (probability {share:.3g})"
            for point, share in zip(points, probability, strict=True)
        )
        return [
            f"The posterior has {len(points)} modes, at location {places}. "
            + (
                "Two are equally high, so there is no MAP. "
                if self._tied
                else "The MAP is the first. "
            )
            + "An interval may span the gap between them. Sample with sampler='smc'."
        ]


def distribution(prior: priors.Mixture) -> MixturePosterior:
    """Return the distribution that a mixture prior describes."""
    return MixturePosterior(prior.weights, [gaussian.distribution(c) for c in prior.components])


def solve(prior: priors.Mixture, moments: Moments) -> tuple[MixturePosterior, float]:
    """Return the posterior and the log evidence."""
    evidences = [gaussian.log_evidence(component, moments) for component in prior.components]
    joint = np.log(prior.weights / prior.weights.sum()) + evidences
    updated = [gaussian.update(component, moments) for component in prior.components]
    posterior = MixturePosterior(special.softmax(joint), list(map(gaussian.distribution, updated)))
    return posterior, float(special.logsumexp(joint))
