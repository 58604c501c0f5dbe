"""The distribution of a regression's parameters, and of its predictions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayestwin._support.typing import Floats
from bayestwin.layout import Layout
from bayestwin.marginals import InverseGamma, Joined, Marginals, Normal, StudentT
from bayestwin.posterior import Posterior


@dataclass(frozen=True, kw_only=True, eq=False)
class Line:
    """The Gaussian distribution of the intercept and coefficients, at a noise variance of 1.

    Attributes
    ----------
    coef, intercept
        The means.
    root
        The upper Cholesky factor of the coefficients' precision.
    centre
        The row at which the line's height is independent of the coefficients.
    height, height_count
        The mean of that height, and its precision. Without an intercept the height is zero, and
        its precision is infinite.
    """

    coef: Floats
    intercept: float
    root: Floats
    centre: Floats
    height: float
    height_count: float

    @property
    def has_intercept(self) -> bool:
        """Whether the intercept is a parameter."""
        return bool(self.height_count < np.inf)

    @property
    def mean(self) -> Floats:
        """The intercept, if there is one, and then the coefficients."""
        return np.concatenate([[self.intercept], self.coef]) if self.has_intercept else self.coef

    @cached_property
    def sd(self) -> Floats:
        """The standard deviations that go with `mean`."""
        variances = self._variances(np.eye(len(self.coef)))
        if self.has_intercept:
            variances = np.concatenate([self.at(np.zeros((1, len(self.coef))))[1], variances])
        return np.sqrt(variances)

    @property
    def log_root_determinant(self) -> float:
        """Half the log determinant of the joint precision."""
        height = np.log(self.height_count) / 2 if self.has_intercept else 0.0
        return float(np.log(self.root.diagonal()).sum() + height)

    def _variances(self, directions: Floats) -> Floats:
        whitened = solve_triangular(self.root, directions.T, trans="T", check_finite=False)
        return np.einsum("ij,ij->j", whitened, whitened)

    def at(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of the line's height at each row."""
        gaps = rows - self.centre
        return self.height + gaps @ self.coef, self._variances(gaps) + 1 / self.height_count

    def along(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of ``values @ row``, for each row of weights."""
        share = weights[:, 0] if self.has_intercept else np.zeros(len(weights))
        gaps = weights[:, self.has_intercept :] - share[:, None] * self.centre
        means = share * self.height + gaps @ self.coef
        return means, self._variances(gaps) + share**2 / self.height_count

    def whiten(self, values: Floats) -> Floats:
        """Map values, laid out as `mean` is, to independent standard scores."""
        gaps = values - self.mean
        if not self.has_intercept:
            return gaps @ self.root.T
        height = (gaps[..., :1] + gaps[..., 1:] @ self.centre[:, None]) * self.height_count**0.5
        return np.concatenate([height, gaps[..., 1:] @ self.root.T], axis=-1)

    def unwhiten(self, scores: Floats) -> Floats:
        """Invert `whiten`, for a matrix of scores."""
        gaps = solve_triangular(self.root, scores.T[self.has_intercept :], check_finite=False).T
        if self.has_intercept:
            intercept = scores[:, 0] / self.height_count**0.5 - gaps @ self.centre
            gaps = np.column_stack([intercept, gaps])
        return self.mean + gaps


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionPosterior(Posterior):
    """A `Line` whose variances are multiplied by a noise variance, inverse-gamma or known."""

    layout: Layout
    line: Line
    noise: InverseGamma | float

    def _family(self, location: Floats, unit_sd: Floats) -> StudentT | Normal:
        """Return normals whose sds scale with the noise, with its variance integrated out."""
        if not isinstance(self.noise, InverseGamma):
            return Normal(location, unit_sd * np.sqrt(self.noise))
        shape, scale = self.noise.shape, self.noise.scale
        return StudentT(2 * shape, location, unit_sd * np.sqrt(scale / shape))

    def predictive(
        self, height: Floats, variance: Floats, *, noise: bool | Floats
    ) -> StudentT | Normal:
        """Return the distribution of new observations, or of the line, from `Line.at`."""
        return self._family(height, np.sqrt(variance + noise))

    def at(self, blocks: Iterable[Floats], noise: Floats) -> Marginals:
        """Return each row's predictive distribution, with ``noise`` times the noise variance."""
        means, variances = np.hstack([self.line.at(block) for block in blocks])
        return self.predictive(means, variances, noise=noise)

    def combination(self, weights: Floats) -> Marginals | None:
        """Return the distribution of ``point @ weights``, unless it involves the noise variance."""
        size = len(self.line.mean)
        if weights[size:].any():
            return None
        return self.predictive(*self.line.along(weights[None, :size]), noise=False)

    def leave_one_out(self, rows: Floats, y: Floats, leaving: Floats, precisions: Floats) -> Floats:
        """Return each fitted target's log density once ``leaving`` copies of its row have left.

        It is NaN where the other rows leave the posterior improper, or too nearly so to compute.
        """
        means, variances = self.line.at(rows)
        remaining = 1 - leaving * precisions * variances  # a rank-one downdate
        remaining[remaining < 1e-11] = np.nan
        residuals, spreads = (y - means) / remaining, 1 / precisions + variances / remaining
        if not isinstance(self.noise, InverseGamma):
            return Normal(0, np.sqrt(spreads * self.noise)).logpdf(residuals)
        shape = self.noise.shape - leaving / 2
        scale = self.noise.scale - leaving * precisions * remaining * residuals**2 / 2
        shape[(shape <= 0) | (scale < 1e-11 * self.noise.scale)] = np.nan
        return StudentT(2 * shape, 0, np.sqrt(spreads * scale / shape)).logpdf(residuals)

    @cached_property
    def marginals(self) -> Marginals:  # noqa: D102
        line = self._family(self.line.mean, self.line.sd)
        # Joined hands out copies, so that writing to a mean cannot move the line.
        return Joined([line, self.noise] if isinstance(self.noise, InverseGamma) else [line])

    def mode(self) -> Floats:  # noqa: D102
        mean = self.line.mean
        if not isinstance(self.noise, InverseGamma):
            return mean.copy()
        return np.concatenate([mean, self.noise.scale / (self.noise.shape + 1 + len(mean) / 2)])

    def _logpdf(self, points: Floats) -> Floats:
        if isinstance(self.noise, InverseGamma):
            values, variance = points[..., :-1], np.where(points[..., -1] > 0, points[..., -1], 1)
            log_density = self.noise.logpdf(points[..., -1:])[..., 0]
        else:
            values, variance, log_density = points, np.array(self.noise), np.zeros(())
        squares = (self.line.whiten(values) ** 2).sum(axis=-1) / variance
        volume = values.shape[-1] * np.log(2 * np.pi * variance)
        return log_density + self.line.log_root_determinant - (squares + volume) / 2

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        scores = rng.standard_normal((int(np.prod(shape)), len(self.line.mean)))
        if isinstance(self.noise, InverseGamma):
            variance = self.noise.scale / rng.standard_gamma(self.noise.shape, (len(scores), 1))
            points = np.hstack([self.line.unwhiten(scores * np.sqrt(variance)), variance])
        else:
            points = self.line.unwhiten(scores * np.sqrt(self.noise))
        return points.reshape(*shape, self.layout.size)

    def _normal_scores(self, points: Floats) -> Floats:
        if not isinstance(self.noise, InverseGamma):
            return self.line.whiten(points) / np.sqrt(self.noise)
        variance = points[..., -1:]
        scores = self.line.whiten(points[..., :-1]) / np.sqrt(variance)
        return np.concatenate([scores, self.noise.normal_scores(variance)], axis=-1)
