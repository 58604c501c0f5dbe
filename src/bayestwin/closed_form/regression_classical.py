"""What the rows say without a prior: the likelihood, its maximum and the sampling distribution."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayestwin._support.typing import Floats, Mask
from bayestwin.closed_form.regression import collinear, line_through
from bayestwin.closed_form.regression_posterior import Line
from bayestwin.closed_form.solution import Estimate
from bayestwin.marginals import InverseGamma, Joined, Marginals, Normal, StudentT
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments


@dataclass(frozen=True, kw_only=True, eq=False)
class Classical:
    """Least squares on terms with these ``moments``. ``noise_variance`` is None unless known."""

    moments: Moments
    labels: tuple[str, ...]
    intercept: bool
    noise_variance: float | None

    @cached_property
    def _fit(self) -> LeastSquares:
        return LeastSquares.resolved(self.moments, centred=self.intercept, precise_root=True)

    @cached_property
    def _line(self) -> Line:
        return line_through(self.moments, self._fit, intercept=self.intercept)

    @cached_property
    def _determined(self) -> Mask:
        """Which of the intercept and coefficients are the same in every least-squares solution."""
        return ~self._fit.undetermined(self._line.centre if self.intercept else None)

    @property
    def dof(self) -> float:
        """The residual degrees of freedom."""
        return self.moments.n_observations - self._fit.rank - self.intercept

    @property
    def residual_sd(self) -> float:
        """The root of the unbiased estimate of the noise variance, or NaN."""
        return float(np.sqrt(self._fit.squares / self.dof)) if self.dof > 0 else np.nan

    def estimates(self) -> Estimate:
        """Return the intercept and coefficients, NaN where the rows do not determine them."""
        point = np.where(self._determined, self._line.mean, np.nan)
        if self._determined.all():
            return Estimate(point)
        return Estimate(point, [f"The MLE is not unique: {collinear(self._fit, self.labels)}."])

    @cached_property
    def _basic(self) -> Line:
        """The line in the independent columns alone."""
        line, kept = self._line, self._fit.independent
        return replace(
            line, coef=line.coef[kept], centre=line.centre[kept], root=line.root[kept][:, kept]
        )

    def standard_errors(self) -> Floats:
        """Return the standard errors of the `estimates`."""
        kept, sd = self._fit.independent, np.full(len(self._line.mean), np.nan)
        sd[np.append(True, kept) if self.intercept else kept] = self._basic.sd
        noise_sd = self.residual_sd if self.noise_variance is None else self.noise_variance**0.5
        return np.where(self._determined, sd * noise_sd, np.nan)

    def mle(self) -> Estimate:
        """Return the `estimates` and, unless it is known, the noise variance with divisor n."""
        line = self.estimates()
        if self.noise_variance is not None:
            return line
        if self._fit.squares:
            variance = self._fit.squares / self.moments.n_observations
            return Estimate(np.append(line.point, variance), line.notes)
        note = "The fit is exact, so the likelihood is unbounded and noise_variance has no MLE."
        return Estimate(np.append(line.point, np.nan), [*line.notes, note])

    def confidence_distribution(self) -> Marginals | None:
        """Return the pivots' distributions, whose quantiles are the classical confidence limits."""
        centres, errors = self.estimates().point, self.standard_errors()
        if self.noise_variance is not None:
            return Normal(centres, errors)
        if self.dof <= 0 or not self._fit.squares:
            return None
        noise = InverseGamma(self.dof / 2, self._fit.squares / 2)
        return Joined([StudentT(self.dof, centres, errors), noise])

    def log_likelihood(self, points: Floats) -> Floats:
        """Return the log density of the rows at each point."""
        size, moments = len(self._line.mean), self.moments
        variance = points[..., size] if self.noise_variance is None else self.noise_variance
        squares = self._squares(points[..., :size])
        volume = moments.n_observations * np.log(2 * np.pi * variance) - moments.log_precision
        return -(squares / variance + volume) / 2

    def _squares(self, lines: Floats) -> Floats:
        """Return the residual sum of squares of each line, given as intercept and coefficients."""
        moments = self.moments
        if moments.epsilons is None:
            return self._fit.squares + (self._line.whiten(lines) ** 2).sum(axis=-1)
        # The fit took nearly collinear columns as collinear. A density is of the cells as they are.
        weights = np.concatenate([-lines[..., self.intercept :], np.ones_like(lines[..., :1])], -1)
        mean = weights @ moments.mean - (lines[..., 0] if self.intercept else 0)
        return ((weights @ moments.root().T) ** 2).sum(axis=-1) + moments.count * mean**2
