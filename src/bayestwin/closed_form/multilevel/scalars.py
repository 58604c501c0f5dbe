"""The sds and correlations of a multilevel model, in the coordinates that are integrated over."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats
from bayestwin.priors.multilevel import Multilevel
from bayestwin.priors.scales import Exponential, HalfStudentT, InverseGammaVariance, ScalePrior
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import Factor

_BEND = 2.0  # the span of log ratios over which a coordinate bends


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
        peak = log_gamma_ratio(prior.dof / 2, 0.5) - np.log(np.pi * prior.dof / 4) / 2
        return peak - (prior.dof + 1) / 2 * np.log1p(unit**2 / prior.dof) - np.log(prior.scale)
    return -0.5 * unit**2 - math.log(prior.scale * math.sqrt(math.pi / 2))


def moved(root: Floats, shift: Floats) -> Floats:
    """Turn rows for an intercept and slopes into those for the height at ``shift``, and slopes."""
    result = root.copy()
    result[:, 0] += np.einsum("ms...,s->m...", root[:, 1:], shift)
    return result


def _log_sech_squared(x: Floats) -> Floats:
    return 2 * (np.log(2) - np.logaddexp(x, -x))


class Scalars:
    """Maps rows of scalars, of shape (m, size), to covariances and to the parameters as named.

    *Logs* are those of the sds, and then the inverse hyperbolic tangents of partial correlations,
    which under the LKJ prior are independent (Lewandowski, Kurowicka and Joe, 2009). All are at the
    prior's origin. *Coordinates* replace the sds, to make the posterior nearly normal, by:

    - If the noise is unknown, the log sd of a row, groups included. Where groups have a row or two
      the data fix only that, and the separate sds lie on a curved ridge.
    - The log of each group sd over that of a row with only the finer groupings included, which is
      what it is seen against. It is bent so as to shorten its long tail towards 0.
    """

    def __init__(
        self, prior: Multilevel, statistics: MultilevelStatistics, correlated: bool
    ) -> None:
        self.prior, self.correlated, self.factors = prior, correlated, statistics.factors
        self.n_noise = int(prior.noise_sd is not None)
        groups = [prior.group_sd[label] for each in self.factors for label in each.labels]
        self.priors = [prior.noise_sd, *groups] if self.n_noise else groups
        # Half the number of terms that follow each partial correlation's first two.
        pairs = [(len(each.terms), first) for each in self.factors for first, _ in each.pairs]
        self._powers = np.array([(size - 2 - first) / 2 for size, first in pairs if correlated])
        self.size = len(self.priors) + len(self._powers)

        self._groups = slice(self.n_noise, len(self.priors))
        counts = np.array([len(each.levels) for each in self.factors for _ in each.terms])
        units = np.concatenate([statistics.pooled_fit.units[each.terms] for each in self.factors])
        information = units**2 * statistics.count * statistics.precision / counts
        # Below about this log ratio, the rows cannot tell a group sd from 0.
        self._knee = -np.log(information * np.sqrt(counts)) / 2
        sizes = np.array([len(each.levels) for each in self.factors])
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        own = np.repeat(ranks, [len(each.terms) for each in self.factors])
        self._information = information[:, None] * (own[:, None] == ranks)
        self._shares = np.minimum(sizes / statistics.count, 1)
        self._finer = (ranks[:, None] < own).astype(float)

    def _excess(self, ratios: Floats) -> Floats:
        """Return roughly the log of how far each grouping raises the rows' geometric mean sd."""
        return self._shares / 2 * np.log(1 + np.exp(2 * ratios).dot(self._information))

    def from_logs(self, logs: Floats) -> Floats:
        """Return the coordinates."""
        x = logs.copy()
        ratios = to_noise = logs[:, self._groups] - logs[:, :1] * self.n_noise
        for _ in self.factors[1:]:  # each pass settles the next grouping
            ratios = to_noise - self._excess(ratios).dot(self._finer)
        x[:, 0] += self._excess(ratios).sum(axis=1)
        above = ratios - self._knee
        x[:, self._groups] = above + _BEND * special.wrightomega(-above / _BEND)
        return x

    def to_logs(self, x: Floats) -> Floats:
        """Invert `from_logs`."""
        logs, bent = np.copy(x), x[:, self._groups]
        ratios = self._knee + bent - _BEND * np.exp(-bent / _BEND)
        excess = self._excess(ratios)
        logs[:, 0] -= excess.sum(axis=1)
        to_noise = ratios + excess.dot(self._finer)
        logs[:, self._groups] = to_noise + logs[:, :1] if self.n_noise else to_noise
        return logs

    def log_jacobian(self, x: Floats) -> Floats:
        """Return what turns a log density of the logs into one of the coordinates."""
        return np.logaddexp(0, -x[:, self._groups] / _BEND).sum(axis=1)

    @cached_property
    def _parts(self) -> list[tuple[Factor, slice, list[tuple[int, int, int]], Floats]]:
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

    def roots(self, logs: Floats, centre: Floats | None = None) -> list[Floats]:
        """Return a root of each grouping's covariance, for terms measured from ``centre`` or 0."""
        roots = []
        for factor, sds, places, origin in self._parts:
            root = np.exp(logs[:, sds, None])
            if not factor.slopes:
                roots.append(root)
                continue
            root = root * np.eye(len(factor.terms))
            for at, first, second in places:
                root[:, second, first] = root[:, second, second] * np.tanh(logs[:, at])
                root[:, second, second] /= np.cosh(logs[:, at])
            there = 0.0 if centre is None else centre[factor.terms[1:]]
            roots.append(moved(root, there - origin))
        return roots

    def named(self, logs: Floats) -> Floats:
        """Return the noise variance, the group sds and the correlations."""
        values = np.empty_like(logs)
        values[:, 0] = self.noise_variance(logs)
        for (_, sds, places, _), root in zip(self._parts, self.roots(logs), strict=True):
            values[:, sds] = sd = np.linalg.norm(root, axis=2)
            for at, first, second in places:
                product = (root[:, first] * root[:, second]).sum(axis=1)
                values[:, at] = product / (sd[:, first] * sd[:, second])
        return values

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
            root = moved(root, origin)
            logs[:, sds] = np.log(np.linalg.norm(root, axis=2))
            upper = np.linalg.qr(root.mT, mode="r")
            upper *= np.sign(np.diagonal(upper, 0, 1, 2))[:, :, None]
            for at, first, second in places:
                rest = np.linalg.norm(upper[:, first + 1 :, second], axis=1)
                logs[:, at] = np.arcsinh(upper[:, first, second] / rest)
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

    def log_shift(self, logs: Floats, values: Floats) -> Floats:
        """Return what turns that log density into one of the ``values`` as named."""
        each = [(len(factor.terms), sds.start) for factor, sds, *_ in self._parts]
        return np.sum([size * (np.log(values[:, at]) - logs[:, at]) for size, at in each], axis=0)
