"""The posterior of a multilevel regression: a mixture, over the scalars, of Gaussians."""

from dataclasses import replace
from functools import cached_property, partial
from math import prod

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.gaussian import (
    GaussianBlock,
    log_diagonal,
    whitener,
)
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
    """

    mode_is_joint = False

    def __init__(
        self, layout: Layout, statistics: MultilevelStatistics, block: GaussianBlock, rule: Rule
    ) -> None:
        self.layout, self.rule, self._statistics, self._block = layout, rule, statistics, block
        self._scalars, self._n_fixed = block.scalars, len(block.centre) - 1
        self._scalar_at = self._n_fixed + np.arange(self._scalars.size)
        self.linear = np.delete(np.arange(layout.size), self._scalar_at)

        # The block's unknowns are heights at the columns' means, where the parameters are at 0.
        # `_to_zero` takes the first to the second, and twice the identity less it takes them back.
        places, start = [np.arange(self._n_fixed)[:, None]], self._n_fixed
        for factor in statistics.factors:
            places.append(start + np.arange(factor.size).reshape(len(factor.terms), -1))
            start += factor.size
        terms = [range(self._n_fixed), *(factor.terms for factor in statistics.factors)]
        entries = [
            np.broadcast_arrays(-block.centre[list(own), None], at[0], at)
            for own, at in zip(terms, places, strict=True)
        ]
        entries.append((np.ones(start), np.arange(start), np.arange(start)))
        values, rows, columns = (np.concatenate(each, None) for each in zip(*entries, strict=True))
        self._to_zero = sparse.csr_array((values, (rows, columns)), (start, start))
        self._offset = block.centre[-1] * (np.arange(start) == 0)
        self._own_at = places.pop(1 + block.blocks.main)
        self._shared_at = np.concatenate([*places[1:], places[0]], None)
        # Main effects count from the start of their array, and shared unknowns from its end.
        self._places = np.argsort(np.append(self._own_at, self._shared_at))
        self._places[self._shared_at] -= start
        self._cost = block.cost + 2 * block.blocks.shared.size

    @property
    def error(self) -> float:
        return max(self.rule.error, LEAST_ERROR)

    # Linear combinations.

    def _sorted_out(self, weights: sparse.csr_array) -> tuple[Floats, Integers, Floats]:
        """Express r sums of linear components in the block's unknowns.

        Return their weights (d, r) on the shared ones, the k main groups (k, r) whose effects enter
        each, and the weights (q, k, r) on those. A sum with fewer groups has weights of 0.
        """
        (q, n_groups), count = self._own_at.shape, weights.shape[0]
        entries = (weights @ self._to_zero).tocoo(copy=False)
        places = self._places[entries.col]
        own = places >= 0
        on_shared = np.zeros((len(self._shared_at), count))
        on_shared[places[~own], entries.row[~own]] = entries.data[~own]
        term, group = np.divmod(places[own], n_groups)
        owner = entries.row[own].astype(np.int64)
        links, link = np.unique(owner * n_groups + group, return_inverse=True)
        slot = link - np.searchsorted(links, owner * n_groups)
        groups = np.zeros((slot.max(initial=0) + 1, count), np.intp)
        loads = np.zeros((q, *groups.shape))
        groups[slot, owner], loads[term, slot, owner] = group, entries.data[own]
        return on_shared, groups, loads

    def conditional(self, weights: sparse.csr_array, x: Floats) -> tuple[Floats, Floats]:
        """Return the means and variances (m, r) of r sums of linear components, given scalars."""
        block, offset = self._block, weights @ self._offset
        on_shared, groups, loads = self._sorted_out(weights)
        rows = np.ascontiguousarray(block.blocks.shared[groups].transpose(2, 3, 0, 1))

        def some(logs: Floats) -> Floats:
            shared = block.shared(logs)
            root, gain = (
                np.einsum("akr,abmkr->bmkr", loads, each.reshape(*each.shape[:3], *groups.shape))
                for each in block.own(logs, groups.ravel())
            )
            pulled = np.einsum("cmkr,cwkr->mwr", gain, rows)
            net = on_shared - pulled[:, :-1]
            spread = shared.root.mT @ net
            mean = offset + pulled[:, -1] + np.vecmat(shared.mean, net)
            variance = np.einsum("bmkr,bmkr->mr", root, root)
            return np.stack([mean, variance + np.einsum("mdr,mdr->mr", spread, spread)], axis=1)

        both = blockwise(some, block.cost + rows.size, self._scalars.to_logs(x))
        return both[:, 0], both[:, 1]

    def mixtures(self, weights: sparse.csr_array, extra: Floats | None = None) -> Marginals:
        """Return the distributions of combinations, plus noise of ``extra`` times `variances`."""
        return many_mixtures(self.rule, partial(self._with_noise, weights, extra), weights.shape[0])

    def _with_noise(
        self, weights: sparse.csr_array, extra: Floats | None, entries: Integers, x: Floats
    ) -> tuple[Floats, Floats]:
        means, variances = self.conditional(weights[entries], x)
        if extra is not None:
            variances += self.variances(x) @ extra[entries].T
        return means, variances

    def variances(self, x: Floats) -> Floats:
        """Return the noise variance, and then each grouping's covariance at the centre."""
        logs = self._scalars.to_logs(x)
        roots = self._scalars.roots(logs, self._block.centre)
        covariances = [(root @ root.mT).reshape(len(x), -1) for root in roots]
        return np.column_stack([self._scalars.noise_variance(logs), *covariances])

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

    def _own(self, logs: Floats, shared: Floats) -> tuple[Floats, Floats]:
        """Return the main groups' means (q, m, groups) and covariances, given all else."""
        rows = self._block.blocks.shared
        residuals = rows[..., -1:] - rows[..., :-1] @ shared.T
        root, gain = self._block.own(logs, slice(None))
        covariance = np.einsum("admg,bdmg->abmg", root, root)
        return np.einsum("acmg,gcm->amg", gain, residuals), covariance

    def _points(self, x: Floats, rng: np.random.Generator | None, *, prior: bool = True) -> Floats:
        """Complete scalars with draws of the linear components or, without ``rng``, their means."""
        logs, linear = self._scalars.to_logs(x), np.empty((len(x), len(self.linear)))
        given = self._block.shared(logs, prior=prior)
        shared = given.mean
        if rng:
            shared = shared + np.matvec(given.root, rng.standard_normal(shared.shape))
        own, covariance = self._own(logs, shared)
        if rng:
            steps = np.einsum("abmg,cbmg->acmg", covariance, whitener(covariance))
            own += np.einsum("acmg,cmg->amg", steps, rng.standard_normal(own.shape))
        linear[:, self._shared_at], linear[:, self._own_at] = shared, own.swapaxes(0, 1)
        linear = self._offset + (self._to_zero @ linear.T).T
        fixed, effects = np.hsplit(linear, [self._n_fixed])
        return np.hstack([fixed, self._scalars.named(logs), effects])

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        x = self.rule.sample(prod(shape), rng)
        return blockwise(partial(self._points, rng=rng), self._cost, x).reshape(*shape, -1)

    def _standardised(self, points: Floats) -> Floats:
        """Return points with coordinates for scalars and scores for the rest, and log densities."""
        named, linear = points[:, self._scalar_at], points[:, self.linear] - self._offset
        logs = self._scalars.from_named(named)
        x = self._scalars.from_logs(logs)
        outside = ~np.isfinite(x).all(axis=1)
        logs[outside] = self._scalars.to_logs(self.rule.points[[self.rule.weights.argmax()]])
        linear += linear - (self._to_zero @ linear.T).T
        given, shared = self._block.shared(logs), linear[:, self._shared_at]
        mean, covariance = self._own(logs, shared)
        white, gaps = whitener(covariance), linear[:, self._own_at].swapaxes(0, 1) - mean
        linear[:, self._own_at] = np.einsum("abmg,bmg->mag", white, gaps)
        scores = np.linalg.solve(given.root, (shared - given.mean)[..., None])
        linear[:, self._shared_at] = scores[..., 0]
        log_density = (
            given.log_marginal
            + self._scalars.log_prior(logs)
            + self._scalars.log_shift(logs, named)
            - self.rule.log_integral
            + log_diagonal(white).sum(axis=1)
            - np.linalg.slogdet(given.root)[1]
            - (linear**2 + np.log(2 * np.pi)).sum(axis=1) / 2
        )
        result = np.column_stack([points, log_density])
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
        fixed[:, 0] += fixed @ self._block.centre[:-1] - self._offset[0]
        logs = self._scalars.from_named(np.where(named == 0, 1e-100, named))
        values = blockwise(self._block.log_likelihood, self._block.cost, logs, fixed)
        return values.reshape(points.shape[:-1])

    # Modes.

    @property
    def _modeless(self) -> bool:
        return bool(self._scalars.n_noise and self._block.blocks.dof < 0.5)

    def _peak(self, *, prior: bool) -> Floats:
        def height(x: Floats) -> Floats:
            logs = self._scalars.to_logs(x)
            profile = self._block.log_profile(logs, prior=prior)
            return profile + self._scalars.log_prior(logs) if prior else profile

        with np.errstate(all="ignore"):
            x = highest(height, *self.rule.moments(self.rule.points), len(self._scalars.priors))
            return self._points(x[None], None, prior=prior)[0]

    @cached_property
    def _mode(self) -> Floats:
        return super().mode() if self._modeless else self._peak(prior=True)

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
        point = self._peak(prior=False)
        singular = np.isclose(abs(point[self.layout.slices.get("group_correlation", slice(0))]), 1)
        if singular.any() or not point[self.layout.slices["group_sd"]].all():
            note = (
                "The MLE is singular, with a group sd of 0 or a correlation of ±1. The "
                "posterior is not."
            )
            return Estimate(point, [note])
        return Estimate(point)
