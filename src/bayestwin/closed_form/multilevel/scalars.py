"""The sds and correlations of a multilevel model, in the coordinates that are integrated over."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats
from bayestwin.priors.multilevel import Multilevel
from bayestwin.priors.scales import Exponential, HalfStudentT, InverseGammaVariance, ScalePrior
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import Factor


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
    return -(unit**2 + np.log(np.pi / 2)) / 2 - np.log(prior.scale)


def moved(root: Floats, shift: Floats) -> Floats:
    """Turn rows for an intercept and slopes into those for the height at ``shift``, and slopes."""
    result = root.copy()
    result[:, 0] += np.moveaxis(root[:, 1:], 1, -1) @ shift
    return result


def _log_sech_squared(x: Floats) -> Floats:
    return 2 * (np.log(2) - np.logaddexp(x, -x))


class Scalars:
    """Maps *coordinates*, of shape (m, size), to covariances and to the parameters as named.

    They are the `sheared` logs of the noise sd (if it is unknown) and of the group sds, and then
    the inverse hyperbolic tangents of partial correlations, all at the prior's origin. Under the
    LKJ prior those are independent (Lewandowski, Kurowicka and Joe, 2009).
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

        self._ratios = slice(1, len(self.priors))
        self._share = min(max(len(each.levels) for each in self.factors) / statistics.count, 1)
        units, total = statistics.pooled_fit.units, statistics.count * statistics.precision
        self._information = np.concatenate(
            [units[each.terms] ** 2 * total / len(each.levels) for each in self.factors]
        )

    def _excess(self, x: Floats) -> Floats:
        """Return roughly the log of how far the groups raise the rows' geometric mean sd."""
        return self._share / 2 * np.log1p(np.exp(2 * x[:, self._ratios]) @ self._information)

    def sheared(self, logs: Floats) -> Floats:
        """Turn log sds into that of the rows, and logs of ratios to the noise. No volume changes.

        Where groups have a row or two, the rows fix only a sum of variances. This straightens the
        ridge that the sds then lie on.
        """
        x = logs.copy()
        if self.n_noise:
            x[:, self._ratios] -= x[:, :1]
            x[:, 0] += self._excess(x)
        return x

    def _unsheared(self, x: Floats) -> Floats:
        logs = x.copy()
        if self.n_noise:
            logs[:, 0] -= self._excess(x)
            logs[:, self._ratios] += logs[:, :1]
        return logs

    def _each(self) -> Iterator[tuple[Factor, slice, list[tuple[int, int, int]]]]:
        """Yield each grouping, where its sds lie, and the place and terms of its correlations."""
        start, at = self.n_noise, len(self.priors)
        for factor in self.factors:
            pairs = factor.pairs if self.correlated else []
            places = [(at + k, *pair) for k, pair in enumerate(pairs)]
            yield factor, slice(start, start + len(factor.terms)), places
            start, at = start + len(factor.terms), at + len(pairs)

    def noise_variance(self, x: Floats) -> Floats:
        """Return the variance of a row of unit precision."""
        return np.exp(2 * (x[:, 0] - self._excess(x))) if self.n_noise else np.ones(len(x))

    def roots(self, x: Floats, centre: Floats | None = None) -> list[Floats]:
        """Return a root of each grouping's covariance, for terms measured from ``centre`` or 0."""
        x, roots = self._unsheared(x), []
        for factor, sds, places in self._each():
            root = np.exp(x[:, sds])[:, :, None] * np.eye(len(factor.terms))
            for at, first, second in places:
                root[:, second, first] = root[:, second, second] * np.tanh(x[:, at])
                root[:, second, second] /= np.cosh(x[:, at])
            there = 0.0 if centre is None else centre[factor.terms[1:]]
            roots.append(moved(root, there - self.prior.origin_of(factor.labels[1:])))
        return roots

    def named(self, x: Floats) -> Floats:
        """Return the noise variance, the group sds and the correlations."""
        values = np.empty_like(x)
        values[:, 0] = self.noise_variance(x)
        for (_, sds, places), root in zip(self._each(), self.roots(x), strict=True):
            values[:, sds] = sd = np.linalg.norm(root, axis=2)
            for at, first, second in places:
                product = (root[:, first] * root[:, second]).sum(axis=1)
                values[:, at] = product / (sd[:, first] * sd[:, second])
        return values

    def coordinates(self, values: Floats) -> Floats:
        """Invert `named`. Values outside the support give NaN."""
        x = np.empty_like(values)
        x[:, 0] = np.log(values[:, 0]) / 2
        for factor, sds, places in self._each():
            root = np.tile(np.eye(len(factor.terms)), (len(x), 1, 1))
            for at, first, second in places:
                known = (root[:, first, :first] * root[:, second, :first]).sum(axis=1)
                root[:, second, first] = (values[:, at] - known) / root[:, first, first]
                root[:, second, second] = np.sqrt(1 - (root[:, second, :second] ** 2).sum(axis=1))
            root *= np.where(values[:, sds] > 0, values[:, sds], np.nan)[:, :, None]
            root = moved(root, self.prior.origin_of(factor.labels[1:]))
            x[:, sds] = np.log(np.linalg.norm(root, axis=2))
            upper = np.linalg.qr(root.mT, mode="r")
            upper *= np.sign(np.diagonal(upper, 0, 1, 2))[:, :, None]
            for at, first, second in places:
                rest = np.linalg.norm(upper[:, first + 1 :, second], axis=1)
                x[:, at] = np.arcsinh(upper[:, first, second] / rest)
        return self.sheared(x)

    def log_prior(self, x: Floats, *, jacobian: bool = False) -> Floats:
        """Return the log density of the noise variance, sds and correlations at the origin.

        With the ``jacobian`` it is that of the coordinates.
        """
        logs, turns = np.hsplit(self._unsheared(x), [len(self.priors)])
        shapes = self.prior.concentration + self._powers
        total = sum(map(log_scale_prior, self.priors, np.exp(logs.T)))
        total -= special.betaln(shapes, 0.5).sum()
        if jacobian:
            return total + logs.sum(axis=1) + _log_sech_squared(turns) @ shapes
        total += (self.prior.concentration - 1) * _log_sech_squared(turns).sum(axis=1)
        return total - np.log(2) - logs[:, 0] if self.n_noise else total

    def log_shift(self, x: Floats, values: Floats) -> Floats:
        """Return the log Jacobian of the map from those on to the ``values`` as named."""
        x = self._unsheared(x)
        each = [(len(factor.terms), sds.start) for factor, sds, _ in self._each()]
        return np.sum([size * (x[:, at] - np.log(values[:, at])) for size, at in each], axis=0)
