"""The sds and correlations of a multilevel model, in the coordinates that are integrated over."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats, Mask
from bayestwin.closed_form.multilevel.covariances import Covariances, information, moved, named
from bayestwin.priors.multilevel import Multilevel
from bayestwin.priors.scales import Exponential, HalfStudentT, InverseGammaVariance, ScalePrior
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import Factor
from bayestwin.sufficient_statistics.multilevel.ordering import parents

_BEND = 2.0  # the span of log ratios over which a coordinate bends

type _Places = list[tuple[int, int, int]]
"""The position of each partial correlation among the logs, and of its two terms."""


def log_scale_prior(prior: ScalePrior, sd: Floats) -> Floats:
    """Return the log density of an sd."""
    unit = sd / prior.scale
    if isinstance(prior, InverseGammaVariance):
        variate = prior.scale / sd**2
        return (
            prior.shape * np.log(variate) - variate - special.gammaln(prior.shape) - np.log(sd / 2)
        )
    if isinstance(prior, Exponential):
        return -unit - np.log(prior.scale)
    if isinstance(prior, HalfStudentT):
        top = log_gamma_ratio(prior.dof / 2, 0.5) - np.log(np.pi * prior.dof / 4) / 2
        return top - (prior.dof + 1) / 2 * np.log1p(unit**2 / prior.dof) - np.log(prior.scale)
    return -0.5 * unit**2 - math.log(prior.scale * math.sqrt(math.pi / 2))


def _log_sech_squared(x: Floats) -> Floats:
    return 2 * (np.log(2) - np.logaddexp(x, -x))


def _root(logs: Floats, sds: slice, places: _Places) -> Floats:
    """Return the Cholesky factors (m, q, q) of one grouping's covariances."""
    root = np.exp(logs[:, sds, None]) * np.eye(sds.stop - sds.start)
    for at, first, second in places:
        root[:, second, first] = root[:, second, second] * np.tanh(logs[:, at])
        root[:, second, second] /= np.cosh(logs[:, at])
    return root


def _write_logs(logs: Floats, root: Floats, sds: slice, places: _Places) -> None:
    """Set one grouping's logs, given any roots of its covariances."""
    logs[:, sds] = np.log(np.linalg.norm(root, axis=2))
    upper = np.linalg.qr(root.mT, mode="r")
    upper *= np.sign(np.diagonal(upper, 0, 1, 2))[:, :, None]
    for at, first, second in places:
        rest = np.linalg.norm(upper[:, first + 1 :, second], axis=1)
        logs[:, at] = np.arcsinh(upper[:, first, second] / rest)


def _held_terms(statistics: MultilevelStatistics) -> Mask:
    """Say, for each pair of group sds, whether they are of one term and the first's groups nest."""
    factors, cells = statistics.all_factors, list(statistics.all_cells.T)
    nests = np.array([[a is b or parents(a, b) is not None for b in cells] for a in cells])
    owners = np.repeat(np.arange(len(factors)), [len(each.terms) for each in factors])
    terms = np.concatenate([each.terms for each in factors])
    return nests[np.ix_(owners, owners)] & (terms[:, None] == terms)


class Hyperparameters:
    """Maps rows (m, size) of hyperparameters to covariances, and to the parameters as named.

    *Logs* are those of the sds, and then the inverse hyperbolic tangents of partial correlations,
    which under the LKJ prior are independent (Lewandowski, Kurowicka and Joe, 2009). All are at the
    prior's origin. *Coordinates* replace the sds, to make the posterior nearly normal, by:

    - If the noise is unknown, the log sd of a row, groups included. Where groups have a row or two
      the data fix only that, and the separate sds lie on a curved ridge.
    - The log of each group sd over that of a row with only the finer groupings included, which is
      what it is seen against. It is bent so as to shorten its long tail towards 0.

    If ``centred``, the coordinates are those of correlated terms at the columns' means. At an
    origin far from the rows, what the rows determine is a narrow, curved ridge.
    """

    def __init__(
        self, prior: Multilevel, statistics: MultilevelStatistics, correlated: bool, centred: bool
    ) -> None:
        self._centred = centred
        self.prior, self.correlated, self.factors = prior, correlated, statistics.all_factors
        self._centre = statistics.centre
        self.n_noise = int(prior.noise_sd is not None)
        groups = [prior.group_sd[label] for each in self.factors for label in each.labels]
        self.priors = [prior.noise_sd, *groups] if self.n_noise else groups
        # Half the number of terms that follow each partial correlation's first two.
        pairs = [(len(each.terms), first) for each in self.factors for first, _ in each.pairs]
        self._powers = np.array([(size - 2 - first) / 2 for size, first in pairs if correlated])
        self.size = len(self.priors) + len(self._powers)

        self._groups = slice(self.n_noise, len(self.priors))
        counts = np.array([len(each.levels) for each in self.factors for _ in each.terms])
        precisions = np.concatenate(information(statistics))
        # Below about this log ratio, the rows cannot tell a group sd from 0.
        self._knee = -np.log(precisions * np.sqrt(counts)) / 2
        sizes = np.array([len(each.levels) for each in self.factors])
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        own = np.repeat(ranks, [len(each.terms) for each in self.factors])
        self._information = precisions[:, None] * (own[:, None] == ranks)
        self._shares = np.minimum(sizes / statistics.count, 1)
        # An effect is seen against the mean of the same term's in any groups that it holds.
        self._precisions, self._held = precisions, _held_terms(statistics) & (own[:, None] < own)
        self._finer = (ranks[:, None] < own) & ~((self._information > 0).T @ self._held)

    def _backgrounds(self, ratios: Floats) -> Floats:
        """Return the log of the sd against which each group sd is seen, over the noise sd."""
        held = np.log(1 + np.exp(2 * ratios) * self._precisions) / 2
        return self._excess(ratios).dot(self._finer) + held.dot(self._held)

    def _excess(self, ratios: Floats) -> Floats:
        """Return roughly the log of how far each grouping raises the rows' geometric mean sd."""
        return self._shares / 2 * np.log(1 + np.exp(2 * ratios).dot(self._information))

    def from_logs(self, logs: Floats) -> Floats:
        """Return the coordinates."""
        logs = self._recentred(logs, 1) if self._centred else logs
        x = logs.copy()
        ratios = to_noise = logs[:, self._groups] - logs[:, :1] * self.n_noise
        for _ in self.factors[1:]:  # each pass settles the next grouping
            ratios = to_noise - self._backgrounds(ratios)
        x[:, 0] += self._excess(ratios).sum(axis=1)
        above = ratios - self._knee
        x[:, self._groups] = above + _BEND * special.wrightomega(-above / _BEND)
        return x

    def to_logs(self, x: Floats) -> Floats:
        """Invert `from_logs`."""
        logs = self._unbent(x)
        return self._recentred(logs, -1) if self._centred else logs

    def _unbent(self, x: Floats) -> Floats:
        logs, bent = np.copy(x), x[:, self._groups]
        ratios = self._knee + bent - _BEND * np.exp(-bent / _BEND)
        logs[:, 0] -= self._excess(ratios).sum(axis=1)
        to_noise = ratios + self._backgrounds(ratios) if self.factors[1:] else ratios
        logs[:, self._groups] = to_noise + logs[:, :1] if self.n_noise else to_noise
        return logs

    def log_jacobian(self, x: Floats, logs: Floats) -> Floats:
        """Return what turns a log density of the logs into one of the coordinates."""
        total = np.logaddexp(0, -x[:, self._groups] / _BEND).sum(axis=1)
        if self._centred:  # a change of origin keeps the volume of covariance matrices
            total += self._log_volume(self._unbent(x)) - self._log_volume(logs)
        return total

    def _log_volume(self, logs: Floats) -> Floats:
        """Return the log Jacobian of the map from logs to covariance matrices, less a constant."""
        powers = [len(each.terms) + 1 for each in self.factors for _ in each.terms]
        turns = _log_sech_squared(logs[:, len(self.priors) :])
        return logs[:, self._groups] @ powers + turns @ (self._powers + 1)

    def _recentred(self, logs: Floats, sign: int) -> Floats:
        """Move logs from the prior's origin to the columns' means or, with a sign of -1, back."""
        result = logs.copy()
        for factor, sds, places, origin in self._parts:
            shift = sign * (self._centre[factor.terms[1:]] - origin)
            _write_logs(result, moved(_root(logs, sds, places), shift), sds, places)
        return result

    @cached_property
    def _parts(self) -> list[tuple[Factor, slice, _Places, Floats]]:
        """Each grouping, its sds, the place and terms of its correlations, and its origin."""
        start, at, parts = self.n_noise, len(self.priors), []
        for factor in self.factors:
            pairs = factor.pairs if self.correlated else []
            places = [(at + k, *pair) for k, pair in enumerate(pairs)]
            sds = slice(start, start + len(factor.terms))
            parts.append((factor, sds, places, self.prior.origin_of(factor.labels[1:])))
            start, at = sds.stop, at + len(pairs)
        return parts

    def noise_variance(self, logs: Floats) -> Floats:
        """Return the variance of a row of unit precision."""
        return np.exp(2 * logs[:, 0]) if self.n_noise else np.ones(len(logs))

    def _roots(self, logs: Floats, centre: Floats | None = None) -> list[Floats]:
        """Return a root of each grouping's covariance, for terms measured from ``centre`` or 0."""
        roots = []
        for factor, sds, places, origin in self._parts:
            root = _root(logs, sds, places)
            there = 0.0 if centre is None else centre[factor.terms[1:]]
            roots.append(moved(root, there - origin) if factor.slopes else root)
        return roots

    def covariances(self, logs: Floats) -> Covariances:
        """Return the noise variance and the groupings' covariances."""
        noise = self.noise_variance(logs)
        sd = np.sqrt(noise)[:, None, None]
        return Covariances(noise, [root / sd for root in self._roots(logs, self._centre)])

    def named(self, logs: Floats) -> Floats:
        """Return the noise variance, the group sds and the correlations."""
        noise = self.noise_variance(logs) if self.n_noise else None
        return named(noise, self._roots(logs), correlated=self.correlated)

    def from_named(self, values: Floats) -> Floats:
        """Return the logs. Values outside the support give NaN."""
        logs = np.empty_like(values)
        logs[:, 0] = np.log(values[:, 0]) / 2
        for factor, sds, places, origin in self._parts:
            root = np.tile(np.eye(len(factor.terms)), (len(logs), 1, 1))
            for at, first, second in places:
                known = (root[:, first, :first] * root[:, second, :first]).sum(axis=1)
                root[:, second, first] = (values[:, at] - known) / root[:, first, first]
                root[:, second, second] = np.sqrt(1 - (root[:, second, :second] ** 2).sum(axis=1))
            root *= np.where(values[:, sds] > 0, values[:, sds], np.nan)[:, :, None]
            if not places:  # the terms are independent at the origin, wherever that lies
                squares = np.einsum("maa->ma", root) ** 2
                squares[:, 0] -= squares[:, 1:] @ origin**2
                logs[:, sds] = np.log(squares) / 2
                continue
            _write_logs(logs, moved(root, origin), sds, places)
        return logs

    def log_prior(self, logs: Floats, *, jacobian: bool = False) -> Floats:
        """Return the log density of the noise variance, sds and correlations at the origin.

        With the ``jacobian`` it is that of the logs.
        """
        sds, turns = logs[:, : len(self.priors)], logs[:, len(self.priors) :]
        total = sum(map(log_scale_prior, self.priors, np.exp(sds.T)), np.zeros(len(logs)))
        for turn, shape in zip(turns.T, self.prior.concentration + self._powers, strict=True):
            power = shape if jacobian else self.prior.concentration - 1
            total += power * _log_sech_squared(turn) - special.betaln(shape, 0.5)
        if jacobian:
            return total + sds.sum(axis=1)
        return total - np.log(2) - sds[:, 0] if self.n_noise else total

    def prior_modes(self) -> Floats:
        """Return roughly the most probable log of each sd under the prior."""
        return np.log(
            [
                np.sqrt(each.scale / each.shape)
                if isinstance(each, InverseGammaVariance)
                else each.scale
                for each in self.priors
            ]
        )

    def prior_fall(self, logs: Floats) -> float:
        """Return how far the log prior of one row of logs lies below its greatest value."""
        sds, turns = np.split(logs[0], [len(self.priors)])
        scaled = np.exp(sds[:, None] + np.linspace(-20, 20, 161))
        heights = np.array(list(map(log_scale_prior, self.priors, scaled)))
        bends = (1 - self.prior.concentration) * _log_sech_squared(turns)
        return float((heights.max(axis=1) - heights[:, 80]).sum() + abs(bends).sum())

    def log_shift(self, logs: Floats, values: Floats) -> Floats:
        """Return what turns that log density into one of the ``values`` as named."""
        each = [(len(own.terms) if places else 1, sds.start) for own, sds, places, _ in self._parts]
        return np.sum([size * (np.log(values[:, at]) - logs[:, at]) for size, at in each], axis=0)
