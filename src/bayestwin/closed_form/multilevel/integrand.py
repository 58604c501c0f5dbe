"""A multilevel regression as the engine sees it: hyperparameters, and a Gaussian latent field."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel import starts
from bayestwin.closed_form.multilevel.covariances import Covariances, RelativeFactors
from bayestwin.closed_form.multilevel.estimates import Likelihood, highest
from bayestwin.closed_form.multilevel.field import LatentField, Sums
from bayestwin.closed_form.multilevel.hyperparameters import Hyperparameters
from bayestwin.closed_form.multilevel.interpolation import MOST_AXES, Interpolation
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import ImproperPosteriorError
from bayestwin.integration import Integrand, IntegrationError, Mode, Nodes, climb, find_modes
from bayestwin.integration.many_mixtures import many_mixtures
from bayestwin.integration.modes import NEGLIGIBLE
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Joined, Marginals
from bayestwin.priors.multilevel import Multilevel, completed
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics

# The methods below are documented on `Integrand`.
# ruff: noqa: D102

_COSTLY = 100_000  # the work of an elimination, past which it is interpolated
_AIM_IF_COSTLY = 0.04  # for importance sampling, where it cannot be
_SEARCH_WORK = 1e7  # of one step towards a mode, past which others are sought only for a reason
_RIVALS_WORK, _FEWEST_RIVALS = 1e9, 4  # the work of one step from all, and the fewest even so
_UNSETTLED = "the search for the highest mode did not settle"
_MOST_KEPT = 2**21  # sums times corner unknowns, whose interpolation is kept
_SINGULAR = (
    "The MLE is singular, with a group sd of 0 or a correlation of ±1. The posterior is not."
)


def _layout(statistics: MultilevelStatistics, correlated: bool) -> Layout:
    factors, labels = statistics.factors, statistics.coef_labels
    pairs = [f"{each.labels[j]}, {each.labels[k]}" for each in factors for j, k in each.pairs]
    sds = tuple(label for each in statistics.all_factors for label in each.labels)
    terms = [(label, each.levels) for each in factors for label in each.labels]
    effects = tuple(f"{label}={level}" for label, levels in terms for level in levels)
    parameters = [
        (Parameter("intercept"), True),
        (Parameter("coef", {"term": labels}), labels),
        (Parameter("noise_variance"), not statistics.known_noise),
        (Parameter("group_sd", {"group_term": sds}), True),
        (Parameter("group_correlation", {"group_pair": tuple(pairs)}), correlated and pairs),
        (Parameter("group_effect", {"effect": effects}), True),
    ]
    return Layout(tuple(parameter for parameter, wanted in parameters if wanted))


class MultilevelIntegrand(Integrand):
    """The posterior under a prior that has no gaps, and if ``automatic`` is the default.

    ``centred`` chooses the coordinates, as for `Hyperparameters`.

    Attributes
    ----------
    statistics, hyperparameters, field
        The rows as they are modelled, and the two parts of the model.
    """

    mode_is_joint = False

    def __init__(
        self,
        prior: Multilevel,
        statistics: MultilevelStatistics,
        arrangement: Arrangement,
        *,
        correlated: bool,
        automatic: bool,
        centred: bool = False,
    ) -> None:
        self.statistics, self._arrangement, self._automatic = statistics, arrangement, automatic
        self.hyperparameters = own = Hyperparameters(prior, statistics, correlated, centred)
        self.layout = _layout(statistics, correlated)
        self._start = starts.rough(own, statistics, arrangement.noise_sd)
        self.field = LatentField(statistics, arrangement, prior, own.covariances(self._start))
        self.direct = self.field.n_fixed + np.arange(own.size)
        self.latent = np.delete(np.arange(self.layout.size), self.direct)
        self.names = Layout(self.layout.parameters[:-1]).labels[-own.size :]
        self._factors, self._best = RelativeFactors(statistics, prior, correlated), None
        axes = ~np.isin(self._factors.owners, arrangement.ordering.small)
        if self.field.exact.work > _COSTLY and axes.sum() <= MOST_AXES:
            with np.errstate(all="ignore"):
                self._best, centre, given = Likelihood(self.field, self._factors).rough_mode(axes)
                if self._interpolate(centre, given.noise[0]):
                    logs = own.from_named(given.named(statistics, correlated=correlated))
                    usable = np.where(
                        np.arange(own.size) < len(own.priors), logs > self._start - 4, abs(logs) < 2
                    )
                    self._start = np.where(usable, logs, self._start)
        self.cost = self.field.cost
        if self.field.exact.work > _COSTLY and not self.field.interpolation:
            self.aim = _AIM_IF_COSTLY

    def _interpolate(self, centre: Mode, noise: float) -> bool:
        """Interpolate the elimination about a centre, and say whether that was exact enough."""
        found = Interpolation(self.field.exact, self._factors, centre, noise)
        self.field.interpolation = found if np.isfinite(found.error) else None
        return self.field.interpolation is not None

    # The hyperparameters.

    @cached_property
    def modes(self) -> Sequence[Mode]:
        own, field = self.hyperparameters, self.field
        rivals = own.from_logs(starts.rivals(self._start, own, self.statistics))
        start = own.from_logs(self._start)
        # The default prior suits the rows, unless it makes slopes independent of the heights at 0.
        suits = self._automatic and (own.correlated or own.size == len(own.factors) + own.n_noise)
        if field.interpolation or field.exact.work * own.size**2 > _SEARCH_WORK:
            found = self._search_frugally(start, rivals[:0] if suits else rivals)
        else:
            found = self._search(start if suits else rivals)
        if known := field.interpolation:  # a prior may have drawn the posterior from its centre
            given = self.covariances(x := found[0].point[None])
            if self._distances(x)[0] > 1.5:
                point = self._factors.entries(given.roots)[0, known.axes]
                with np.errstate(all="ignore"):
                    self._interpolate(replace(known.centre, point=point), given.noise[0])
        return found

    def _search(self, x: Floats) -> list[Mode]:
        try:
            return find_modes(self.log_density, x, names=self.names)
        except ImproperPosteriorError:  # which it is not, since every prior is proper
            raise IntegrationError(_UNSETTLED) from None

    def _distances(self, x: Floats) -> Floats:
        """Return points' sds from the interpolation's centre, or infinity without one."""
        if not (known := self.field.interpolation):
            return np.full(len(x), np.inf)
        entries = self._factors.entries(self.covariances(x).roots)[:, known.axes]
        return np.linalg.norm(known.centre.whiten(entries), axis=1)

    def _search_frugally(self, start: Floats, rivals: Floats) -> list[Mode]:
        """Climb from one start, and from a few rivals if the prior could make up for their fit."""
        own, found = self.hyperparameters, climb(self.log_density, start)[0]
        if not found:
            raise IntegrationError(_UNSETTLED)
        x, top = np.vstack([found[0].point, start]), found[0].log_density
        # Another mode can gain no more from the prior than this one, or the start, has lost.
        lines, logs = self.conditional(x)[1], own.to_logs(x)
        gain = max(self.field.prior_fall(lines[at]) + own.prior_fall(logs[[at]]) for at in (0, 1))
        if len(rivals) and self.statistics.far_slopes(own.prior.origin_of):
            gain = np.inf
        if len(rivals) and gain > NEGLIGIBLE:
            with np.errstate(all="ignore"):
                falls, cheap = top - self.log_density(rivals), self._distances(rivals) < 3
            hopeful = np.flatnonzero(~cheap & (falls < 10 * gain))
            most = max(_RIVALS_WORK // (self.field.exact.work * own.size**2), _FEWEST_RIVALS)
            chosen = hopeful[np.argsort(falls[hopeful])[:: int(len(hopeful) // most) + 1]]
            x = np.vstack([rivals[cheap], rivals[chosen]])
            found += climb(self.log_density, x, known=found)[0]
        found.sort(key=lambda mode: -mode.log_mass)
        return [mode for mode in found if mode.log_mass > found[0].log_mass - NEGLIGIBLE]

    def covariances(self, x: Floats) -> Covariances:
        """Return the covariances at rows of coordinates."""
        return self.hyperparameters.covariances(self.hyperparameters.to_logs(x))

    def _log_prior(self, x: Floats, logs: Floats) -> Floats:
        own = self.hyperparameters
        return own.log_prior(logs, jacobian=True) + own.log_jacobian(x, logs)

    def log_density(self, x: Floats) -> Floats:
        logs = self.hyperparameters.to_logs(x)
        given = self.hyperparameters.covariances(logs)
        return self.field.log_marginal(given) + self._log_prior(x, logs)

    def values(self, x: Floats) -> Floats:
        return self.hyperparameters.named(self.hyperparameters.to_logs(x))

    # The latent field.

    def conditional(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        logs = self.hyperparameters.to_logs(x)
        log_marginal, means, variances = self.field.fixed(self.hyperparameters.covariances(logs))
        return log_marginal + self._log_prior(x, logs), means, variances

    def mixtures(
        self, nodes: Nodes, weights: sparse.csr_array, extra: Floats | None = None
    ) -> Marginals:
        """Return the distributions of weighted sums of the field, plus any noise.

        The noise has a variance of ``extra`` (sums, entries) times `Covariances.flat`.
        """
        return many_mixtures(nodes, _GivenNodes(self, weights, extra), weights.shape[0])

    def latent_marginals(self, nodes: Nodes) -> Marginals:
        at = np.arange(self.field.n_fixed, len(self.latent))
        effects = sparse.csr_array((np.ones(len(at)), at, np.arange(len(at) + 1)))
        return Joined([super().latent_marginals(nodes), self.mixtures(nodes, effects)])

    def combination(self, weights: Floats, nodes: Nodes) -> Marginals | None:
        if weights[self.direct].any():
            return None
        return self.mixtures(nodes, sparse.csr_array(weights[None, self.latent]))

    # Points.

    def draw(self, x: Floats, rng: np.random.Generator | None) -> Floats:
        """Complete hyperparameters with draws of the field or, without ``rng``, its means."""
        field = self.field.draw(self.covariances(x), rng, prior=True)
        fixed, effects = np.hsplit(field, [self.field.n_fixed])
        return np.hstack([fixed, self.values(x), effects])

    def _standardised(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return points' coordinates, their field's normal scores, and their log density."""
        own, named = self.hyperparameters, points[:, self.direct]
        with np.errstate(all="ignore"):
            x = own.from_logs(logs := own.from_named(named))
            outside = ~np.isfinite(x).all(axis=1)
            logs[outside] = self._start
            scores, log_density = self.field.scores(own.covariances(logs), points[:, self.latent])
            log_density += own.log_prior(logs) + own.log_shift(logs, named)
        x[outside], scores[outside], log_density[outside] = np.nan, np.nan, -np.inf
        return x, scores, log_density

    def standardise(self, points: Floats) -> tuple[Floats, Floats]:
        return self._standardised(points)[:2]

    def _logpdf(self, points: Floats) -> Floats:
        log_density = self._standardised(points.reshape(-1, self.layout.size))[2]
        return log_density.reshape(points.shape[:-1])

    def log_likelihood(self, points: Floats) -> Floats:
        """Return the log density of the rows, with the points' effects integrated out."""
        own, flat = self.hyperparameters, points.reshape(-1, self.layout.size)
        # The MLE may be singular, where the logs are infinite, so step just inside.
        named = np.where(flat[:, self.direct] == 0, 1e-100, flat[:, self.direct])
        named[:, len(own.priors) :] *= 1 - 1e-12
        given = own.covariances(own.from_named(named))
        values = self.field.log_likelihood(given, flat[:, : self.field.n_fixed])
        return values.reshape(points.shape[:-1])

    # Point estimates.

    @property
    def confounded(self) -> bool:
        """Whether the rows cannot tell the noise from the groups."""
        return bool(self.hyperparameters.n_noise and self._arrangement.dof < 0.5)

    @cached_property
    def _map(self) -> Floats:
        own = self.hyperparameters
        if self.confounded:
            return np.full(self.layout.size, np.nan)

        def height(x: Floats) -> Floats:
            logs = own.to_logs(x)
            rest, squares = self.field.profile(own.covariances(logs), prior=True)
            return rest - squares / 2 + own.log_prior(logs)

        points = np.array([mode.point for mode in self.modes])
        sds = np.linalg.norm(self.modes[0].root, axis=1)
        walls = np.where(np.arange(own.size) < len(own.priors), -np.inf, np.inf)
        with np.errstate(all="ignore"):
            return self.draw(highest(height, points, sds, walls)[0][None], None)[0]

    def mode(self) -> Floats:
        """Return the mode with the effects integrated out, and their means given that."""
        return self._map.copy()

    @property
    def notes(self) -> list[str]:
        if self.confounded:
            return ["The rows cannot tell the noise from the groups, so there is no MAP or MLE."]
        return [
            "The joint density has no mode, since it grows without limit as a group sd falls to 0. "
            "The MAP and the MLE integrate the group effects out, and give their means at that "
            "mode."
        ]

    @cached_property
    def mle(self) -> Estimate:
        """The maximum likelihood fit, as lme4 gives it with ``REML = FALSE``."""
        own, statistics, arrangement = self.hyperparameters, self.statistics, self._arrangement
        pooled, blank = statistics.pooled_fit, np.full(self.layout.size, np.nan)
        if self.confounded:
            return Estimate(blank)
        if pooled.redundant:
            return Estimate(blank, ["The columns are collinear, so the MLE is not unique."])
        if own.n_noise and (arrangement.exact or pooled.exact):
            return Estimate(blank, ["The fit is exact, so the likelihood has no maximum."])
        if not self._automatic:  # a stated prior sets the field's scale, and so its rounding
            origin = {} if own.correlated else own.prior.origin
            labels = {label for each in own.factors for label in each.labels}
            plain = Multilevel(origin={key: x for key, x in origin.items() if key in labels})
            prior = completed(plain, statistics, arrangement, correlated=own.correlated)[0]
            options = {"correlated": own.correlated, "automatic": True}
            return MultilevelIntegrand(prior, statistics, arrangement, **options).mle
        with np.errstate(all="ignore"):
            likelihood = Likelihood(self.field, self._factors)
            point, singular = likelihood.maximum(self._best, correlated=own.correlated)
        return Estimate(point, [_SINGULAR] if singular else [])


class _GivenNodes:
    """The means and variances of some of many sums, as `many_mixtures` asks for them."""

    def __init__(
        self, integrand: MultilevelIntegrand, weights: sparse.csr_array, extra: Floats | None
    ) -> None:
        self._integrand, self._weights, self._extra = integrand, weights, extra

    @cached_property
    def _all(self) -> Sums | None:
        """All the sums, if preparing any takes factorisations and they are few enough to keep."""
        field = self._integrand.field
        size = self._weights.shape[0] * field.exact.stages[-1].size
        return field.sums(self._weights) if field.interpolation and size <= _MOST_KEPT else None

    def __call__(self, entries: Integers, x: Floats) -> tuple[Floats, Floats]:
        field, given = self._integrand.field, self._integrand.covariances(x)
        sums = self._all.take(entries) if self._all else field.sums(self._weights[entries])
        means, covariances = field.moments(sums, given)
        if self._extra is None:
            return means, covariances[:, 0]
        return means, covariances[:, 0] + given.flat() @ self._extra[entries].T
