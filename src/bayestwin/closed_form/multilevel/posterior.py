"""The posterior of a multilevel regression: a mixture, over the scalars, of Gaussians."""

from dataclasses import replace
from functools import cached_property, partial
from math import prod

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.gaussian import GaussianBlock
from bayestwin.closed_form.multilevel.linear import Linear
from bayestwin.closed_form.multilevel.modes import highest
from bayestwin.closed_form.solution import Estimate
from bayestwin.integration import Rule
from bayestwin.integration.few_nodes import LEAST_ERROR
from bayestwin.integration.many_mixtures import many_mixtures
from bayestwin.layout import Layout
from bayestwin.marginals import Joined, Marginals
from bayestwin.posterior import Posterior
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics

# The methods below are documented on `Posterior`.
# ruff: noqa: D102


class MultilevelPosterior(Posterior):
    """Coefficients, noise variance, group sds and correlations, and group effects.

    The *linear* components are the intercept, the coefficients and the effects, in that order.

    Attributes
    ----------
    rule
        The integral over the scalars. Its ``method`` is quadrature or importance sampling.
    given
        The linear components given the scalars.
    """

    mode_is_joint = False

    def __init__(
        self, layout: Layout, statistics: MultilevelStatistics, block: GaussianBlock, rule: Rule
    ) -> None:
        self.layout, self.rule, self._statistics, self._block = layout, rule, statistics, block
        self._scalars, self._n_fixed = block.scalars, len(block.centre) - 1
        self._scalar_at = self._n_fixed + np.arange(self._scalars.size)
        self.linear = np.delete(np.arange(layout.size), self._scalar_at)
        self.given = Linear(block)
        self._cost = block.cost + 2 * block.blocks.shared.size

    @property
    def error(self) -> float:
        return max(self.rule.error, LEAST_ERROR)

    # Linear combinations.

    def mixtures(self, weights: sparse.csr_array, extra: Floats | None = None) -> Marginals:
        """Return the distributions of combinations, plus noise as in `Linear.with_noise`."""
        conditional = partial(self.given.with_noise, weights, extra)
        return many_mixtures(self.rule, conditional, weights.shape[0])

    def predictive(self, terms: Floats, codes: Integers, noise: Floats) -> Marginals:
        """Return the distributions of new rows, given their multiples of the noise variance."""
        extra, centred = [noise[:, None]], terms - self._block.centre[:-1]
        for factor, own in zip(self._statistics.factors, codes.T, strict=True):
            fresh = centred[:, factor.terms] * (own < 0)[:, None]
            extra += [fresh * column[:, None] for column in fresh.T]
        return self.mixtures(self._statistics.spread_out(terms, codes), np.hstack(extra))

    def combination(self, weights: Floats) -> Marginals | None:
        """Return the distribution of a weighted sum of components, if all are linear."""
        if weights[self._scalar_at].any():
            return None
        return self.mixtures(sparse.csr_array(weights[None, self.linear]))

    @cached_property
    def fixed(self) -> Marginals:
        """The distributions of the intercept and the coefficients."""
        means, variances = self.rule.means, self.rule.variances
        return self.rule.mixture(means[:, : self._n_fixed], variances[:, : self._n_fixed])

    @cached_property
    def effects(self) -> Marginals:
        """The distributions of the group effects."""
        at = np.arange(self._n_fixed, len(self.linear))
        return self.mixtures(sparse.csr_array((np.ones(len(at)), at, np.arange(len(at) + 1))))

    @property
    def linear_means(self) -> Floats:
        """The means of the linear components."""
        return np.append(self.fixed.mean(), self.effects.mean())

    @cached_property
    def marginals(self) -> Marginals:
        scalars = self.rule.marginals(lambda x: self._scalars.named(self._scalars.to_logs(x)))
        # A correlation has a mean, even if it is so near ±1 that rare values decide its sd.
        (mean, sd), first = scalars.moments, len(self._scalars.priors)
        averages = self.rule.weights @ self.rule.means[:, self._n_fixed + first :]
        scalars = replace(scalars, moments=(np.append(mean[:first], averages), sd))
        return Joined([self.fixed, scalars, self.effects])

    # Points.

    def _points(self, x: Floats, rng: np.random.Generator | None, *, prior: bool = True) -> Floats:
        """Complete scalars with draws of the linear components or, without ``rng``, their means."""
        logs = self._scalars.to_logs(x)
        linear = self.given.draw(logs, rng, prior=prior)
        fixed, effects = np.hsplit(linear, [self._n_fixed])
        return np.hstack([fixed, self._scalars.named(logs), effects])

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        x = self.rule.sample(prod(shape), rng)
        return blockwise(partial(self._points, rng=rng), self._cost, x).reshape(*shape, -1)

    def _standardised(self, points: Floats) -> Floats:
        """Return points with coordinates for scalars and scores for the rest, and log densities."""
        named = points[:, self._scalar_at]
        logs = self._scalars.from_named(named)
        x = self._scalars.from_logs(logs)
        outside = ~np.isfinite(x).all(axis=1)
        logs[outside] = self._scalars.to_logs(self.rule.points[[self.rule.weights.argmax()]])
        linear, log_density = self.given.scores(logs, points[:, self.linear])
        log_density += self._scalars.log_prior(logs) + self._scalars.log_shift(logs, named)
        result = np.column_stack([points, log_density - self.rule.log_integral])
        result[:, self._scalar_at], result[:, self.linear] = x, linear
        result[outside] = np.append(np.full(self.layout.size, np.nan), -np.inf)
        return result

    def _each_standardised(self, points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return blockwise(self._standardised, self._cost, points.reshape(-1, self.layout.size))

    def _logpdf(self, points: Floats) -> Floats:
        return self._each_standardised(points)[:, -1].reshape(points.shape[:-1])

    def _normal_scores(self, points: Floats) -> Floats:
        scores = self._each_standardised(points)
        inside = np.flatnonzero(np.isfinite(scores[:, self._n_fixed]))[:, None]
        found = self.rule.normal_scores(scores[inside, self._scalar_at])
        scores[inside, self._scalar_at[self.rule.scored()]] = found
        return scores[:, self.scored()].reshape(*points.shape[:-1], -1)

    def scored(self) -> Integers:
        return np.union1d(self.linear, self._scalar_at[self.rule.scored()])

    def log_likelihood(self, points: Floats) -> Floats:
        """Return the log density of the rows, with the points' effects integrated out."""
        flat = points.reshape(-1, self.layout.size)
        fixed, named = flat[:, : self._n_fixed].copy(), flat[:, self._scalar_at]
        fixed[:, 0] += fixed @ self._block.centre[:-1] - self._block.centre[-1]
        logs = self._scalars.from_named(np.where(named == 0, 1e-100, named))
        values = blockwise(self._block.log_likelihood, self._block.cost, logs, fixed)
        return values.reshape(points.shape[:-1])

    # Modes.

    @property
    def _modeless(self) -> bool:
        return bool(self._scalars.n_noise and self._block.blocks.dof < 0.5)

    def _peak(self, *, prior: bool) -> tuple[Floats, bool]:
        """Return the highest point, and whether a covariance is singular there."""

        def height(x: Floats) -> Floats:
            logs = self._scalars.to_logs(x)
            profile = self._block.log_profile(logs, prior=prior)
            return profile + self._scalars.log_prior(logs) if prior else profile

        with np.errstate(all="ignore"):
            x = highest(height, *self.rule.moments(self.rule.points), len(self._scalars.priors))
            return self._points(x[None], None, prior=prior)[0], bool(np.isinf(x).any())

    @cached_property
    def _mode(self) -> Floats:
        return super().mode() if self._modeless else self._peak(prior=True)[0]

    def mode(self) -> Floats:
        """Return the mode with the effects integrated out, and their means given that."""
        return self._mode.copy()

    @property
    def notes(self) -> list[str]:
        if self._modeless:
            return ["The rows cannot tell the noise from the groups, so there is no MAP or MLE."]
        return [
            "The joint density has no mode, since it grows without limit as a group sd falls to 0. "
            "The MAP and the MLE integrate the group effects out, and give their means at that "
            "peak."
        ]

    @cached_property
    def mle(self) -> Estimate:
        """The maximum likelihood fit, as lme4 gives it with ``REML = FALSE``."""
        pooled, blank = self._statistics.pooled_fit, np.full(self.layout.size, np.nan)
        if self._modeless:
            return Estimate(blank)
        if pooled.collinear:
            return Estimate(blank, ["The columns are collinear, so the MLE is not unique."])
        if self._scalars.n_noise and (self._block.blocks.exact or pooled.exact):
            return Estimate(blank, ["The fit is exact, so the likelihood has no maximum."])
        point, singular = self._peak(prior=False)
        if singular:
            note = (
                "The MLE is singular, with a group sd of 0 or a correlation of ±1. The "
                "posterior is not."
            )
            return Estimate(point, [note])
        return Estimate(point)
