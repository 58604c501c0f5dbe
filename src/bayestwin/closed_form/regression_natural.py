"""Linear regression where some priors do not scale with the noise, by quadrature over its variance.

Given the noise variance v the posterior is normal, and a stated prior of sd s acts as a row of
weight v / s². The rows are solved once, at a typical v. Any other v changes the precision only
along one axis for each stated prior, so a node costs no factorisation.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.closed_form.gamma import log_normaliser
from bayestwin.closed_form.regression import (
    FLAT_INTERCEPT,
    RegressionSolution,
    collinear,
    line_through,
    with_intercept_prior,
)
from bayestwin.closed_form.regression_posterior import Line
from bayestwin.closed_form.solution import NO_EVIDENCE
from bayestwin.errors import ImproperPosteriorError
from bayestwin.integration import Lattice, find_peaks, quadrature
from bayestwin.integration.rule import Batched, of_the_scalars
from bayestwin.layout import Layout
from bayestwin.marginals import Joined, Marginals
from bayestwin.posterior import Posterior
from bayestwin.priors import Improper, NormalCoefficients
from bayestwin.sufficient_statistics.extended import Extended, cross
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products
from bayestwin.sufficient_statistics.moments import Moments

# The methods that lack a docstring are documented on `Marginals`, `Posterior` and
# `RegressionPosterior`.
# ruff: noqa: D102

_NAMES = ("noise_variance",)
_ROWS_AT_ONCE = 4096
_NO_POSTERIOR = "so an improper prior on the rest gives no posterior; use rest='auto'"


@dataclass(frozen=True, kw_only=True, eq=False)
class GivenVariance:
    """The posterior at each ``t = log(v / typical)``, which methods take with shape (m, 1).

    Attributes
    ----------
    line
        The solution at the typical variance.
    axes, curvatures, gaps
        The k orthonormal rows along which the stated priors act, in the line's whitened
        coordinates; the priors' precisions along them, times ``typical``; and how many prior sds
        the line lies from the priors' means.
    shape, scale
        Those of the inverse-gamma factor of the density of ``v / typical``.
    """

    line: Line
    typical: float
    axes: Floats
    curvatures: Floats
    gaps: Floats
    shape: float
    scale: float

    def precisions(self, t: Floats) -> Floats:
        """Return the precision along each axis, relative to the line's."""
        return np.maximum(1 - self.curvatures, 0) + np.exp(t) * self.curvatures

    def shifts(self, t: Floats) -> Floats:
        """Return how far the mean has moved along each axis."""
        pulls = np.sqrt(self.curvatures * self.typical) * self.gaps
        return -np.expm1(t) * pulls / self.precisions(t)

    def log_peak(self, t: Floats) -> Floats:
        """Return the log density of t with the line at its mean, less its value at 0."""
        misfit = np.expm1(-t) * (
            self.scale - (self.gaps**2 / self.precisions(t)).sum(1)[:, None] / 2
        )
        return -(self.shape * t + misfit)[:, 0]

    def log_density(self, t: Floats) -> Floats:
        """Return the log density of t with the line integrated out, less its value at 0."""
        return self.log_peak(t) - np.log(self.precisions(t)).sum(axis=1) / 2

    def project(self, weights: Floats) -> Floats:
        """Reduce each row of weights on the line to a mean, a variance off the axes, and loadings."""
        means, loadings = self.line.loadings(weights)
        along = loadings @ self.axes.T
        return np.column_stack([means, ((loadings - along @ self.axes) ** 2).sum(axis=1), along])

    def moments(self, t: Floats, projected: Floats) -> tuple[Floats, Floats]:
        """Return the means and variances of projected quantities, with shape (m, quantities)."""
        means, off, along = projected[:, 0], projected[:, 1], projected[:, 2:]
        variances = self.typical * np.exp(t) * (off + (1 / self.precisions(t)) @ along.T**2)
        return means + self.shifts(t) @ along.T, variances

    @cached_property
    def parameters(self) -> Floats:
        """The projections of the intercept and the coefficients."""
        return self.project(np.eye(len(self.line.mean)))

    def conditional(self, t: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log density, and the means and variances of all the parameters."""
        means, variances = self.moments(t, self.parameters)
        means = np.hstack([means - self.line.mean, np.exp(t)])
        return self.log_density(t), means, np.hstack([variances, np.zeros_like(t)])

    @property
    def starts(self) -> Floats:
        """Values of t up to where the priors prevail. Rows that contradict them give two peaks."""
        conflict = (self.gaps**2 / np.maximum(self.curvatures, 1e-300)).sum() / 2
        return np.linspace(-1, np.log1p(conflict / max(self.shape, 0.5)) + 1, 7)[:, None]

    def integrate(self, log_density: Batched, conditional: Any = None) -> Lattice:
        """Integrate a density of t."""
        peaks = find_peaks(log_density, self.starts, names=_NAMES)
        return quadrature(conditional or of_the_scalars(log_density), peaks, names=_NAMES)

    def without(self, t: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Return how rows' leaving changes the log density of t, and their log densities after.

        A row holds a target, its precision weight, the copies that leave, and its projection.
        """
        (y, precisions, leaving), (means, variances) = rows[:, :3].T, self.moments(t, rows[:, 3:])
        noise = self.typical * np.exp(t) / precisions
        remaining = np.maximum(1 - leaving * variances / noise, 1e-300)
        residuals, spreads = (y - means) / remaining, noise + variances / remaining
        change = leaving * (np.log(noise) + remaining * residuals**2 / noise) - np.log(remaining)
        return change / 2, -(residuals**2 / spreads + np.log(2 * np.pi * spreads)) / 2


@dataclass(frozen=True, eq=False)
class Combinations(Marginals):
    """Projected quantities, as mixtures of normals that are built a few at a time."""

    given: GivenVariance
    rule: Lattice
    projected: Floats

    def __len__(self) -> int:
        return len(self.projected)

    def take(self, indices: ArrayLike) -> "Combinations":
        return replace(self, projected=self.projected[np.atleast_1d(indices).astype(int)])

    def _each(self, method: str, *arguments: Any) -> Floats:
        arguments = tuple(np.add(each, np.zeros(len(self))) for each in arguments)
        pieces = [each[..., :0] for each in arguments] or [np.empty(0)]
        for start in range(0, len(self), _ROWS_AT_ONCE):
            span = slice(start, start + _ROWS_AT_ONCE)
            mixture = self.rule.mixture(*self.given.moments(self.rule.points, self.projected[span]))
            pieces.append(getattr(mixture, method)(*(each[..., span] for each in arguments)))
        return np.concatenate(pieces, axis=-1)

    def mean(self) -> Floats:
        return self._each("mean")

    def sd(self) -> Floats:
        return self._each("sd")

    def logpdf(self, x: Any) -> Floats:
        return self._each("logpdf", x)

    def cdf(self, x: Any) -> Floats:
        return self._each("cdf", x)

    def sf(self, x: Any) -> Floats:
        return self._each("sf", x)

    def quantile(self, probability: Any) -> Floats:
        return self._each("quantile", self._checked(probability))

    def normal_scores(self, x: Floats) -> Floats:
        return self._each("normal_scores", x)


@dataclass(frozen=True, eq=False, repr=False)
class NaturalPosterior(Posterior):
    """A line that is normal given the noise variance, which ``rule`` integrates."""

    layout: Layout
    given: GivenVariance
    rule: Lattice

    @property
    def error(self) -> float:
        return self.rule.error

    @cached_property
    def marginals(self) -> Marginals:
        noise = self.rule.marginals(lambda t: self.given.typical * np.exp(t))
        return Joined([Combinations(self.given, self.rule, self.given.parameters), noise])

    def mode(self) -> Floats:
        from scipy.optimize import brentq

        given, power = self.given, 1 + len(self.given.line.mean) / 2

        def log_joint(t: Floats) -> Floats:
            return given.log_peak(t) - power * t[:, 0]

        def slope(t: float) -> float:  # by a complex step, which loses no digits
            return float(log_joint(np.array([[t + 1e-30j]]))[0].imag * 1e30)

        peak = max(find_peaks(log_joint, given.starts), key=lambda peak: peak.log_density)
        reach = abs(peak.root.item()) / 20
        t = np.array([[brentq(slope, peak.point[0] - reach, peak.point[0] + reach)]])
        return np.append(given.moments(t, given.parameters)[0], given.typical * np.exp(t))

    def _scores(self, points: Floats) -> tuple[Floats, Floats]:
        """Return t, and the line's standard scores given t, for rows of points."""
        given, t = self.given, np.log(points[:, -1:] / self.given.typical)
        gaps = given.line.whiten(points[:, :-1]) - given.shifts(t) @ given.axes
        gaps += (gaps @ given.axes.T * (np.sqrt(given.precisions(t)) - 1)) @ given.axes
        return t, gaps / np.sqrt(points[:, -1:])

    def _logpdf(self, points: Floats) -> Floats:
        rows, given = points.reshape(-1, self.layout.size), self.given
        with np.errstate(all="ignore"):
            t, scores = self._scores(rows)
            volume = scores.shape[1] * np.log(2 * np.pi * rows[:, -1]) + 2 * np.log(rows[:, -1])
            logs = given.log_peak(t) - ((scores**2).sum(axis=1) + volume) / 2
        logs += given.line.log_root_determinant - self.rule.log_integral
        return np.where(rows[:, -1] <= 0, -np.inf, logs).reshape(points.shape[:-1])

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        given, t = self.given, self.rule.sample(prod(shape), rng)
        variance = given.typical * np.exp(t)
        gaps = rng.standard_normal((len(t), self.layout.size - 1)) * np.sqrt(variance)
        along = gaps @ given.axes.T * (given.precisions(t) ** -0.5 - 1) + given.shifts(t)
        line = given.line.unwhiten(gaps + along @ given.axes)
        return np.hstack([line, variance]).reshape(*shape, self.layout.size)

    def _normal_scores(self, points: Floats) -> Floats:
        t, scores = self._scores(points.reshape(-1, self.layout.size))
        return np.hstack([scores, self.rule.normal_scores(t)]).reshape(points.shape)

    def _project_rows(self, rows: Floats) -> Floats:
        ones = np.ones((len(rows), int(self.given.line.has_intercept)))
        return self.given.project(np.hstack([ones, rows]))

    def at(self, blocks: Iterable[Floats], noise: Floats) -> Marginals:
        projected = np.vstack([self._project_rows(block) for block in blocks])
        projected[:, 1] += noise
        return Combinations(self.given, self.rule, projected)

    def combination(self, weights: Floats) -> Marginals | None:
        if weights[-1]:
            return None
        return Combinations(self.given, self.rule, self.given.project(weights[None, :-1]))

    def leave_one_out(self, rows: Floats, y: Floats, leaving: Floats, precisions: Floats) -> Floats:
        projected = self._project_rows(rows)
        rows = np.column_stack([y, precisions, leaving, projected])
        variances = self.given.moments(np.zeros((1, 1)), projected)[1][0] / self.given.typical
        possible = np.flatnonzero(1 - leaving * precisions * variances >= 1e-11)
        densities = np.full(len(y), np.nan)
        for at in np.array_split(possible, len(possible) // _ROWS_AT_ONCE + 1):
            change, given_t = self.given.without(self.rule.points, rows[at])
            logs = special.log_softmax(np.log(self.rule.weights)[:, None] + change, axis=0)
            densities[at] = special.logsumexp(logs + given_t, axis=0)
            # An outlier takes much of the noise variance with it, to where the nodes are few.
            moved = (logs[self.rule.edge].max(axis=0) > -16) | (logs.max(axis=0) > -1.5)
            densities[at[moved]] = [self._integrate_without(rows[[row]]) for row in at[moved]]
        return densities

    def _integrate_without(self, row: Floats) -> float:
        given = self.given
        try:
            rule = given.integrate(lambda t: given.log_density(t) + given.without(t, row)[0][:, 0])
        except ImproperPosteriorError:
            return np.nan
        if row[0, 2] == 1:  # a ratio of evidences, whose nodes lie where each needs them
            return self.rule.log_integral - rule.log_integral - np.log(2 * np.pi) / 2
        return float(special.logsumexp(given.without(rule.points, row)[1][:, 0], b=rule.weights))


def update(prior: NormalCoefficients, moments: Moments, layout: Layout) -> RegressionSolution:
    """Return the fit under a prior whose ``rest`` is a record, with plain arrays."""
    intercept, labels, rest = "intercept" in layout.slices, layout.coords["column"], prior.rest
    at, means, sds = prior.stated(labels, intercept=intercept)
    n, size = moments.n_observations, intercept + len(labels)
    rows_alone = LeastSquares.resolved(moments, centred=intercept)

    # Each parameter's prior is a row. The intercept's is added apart, since it moves the means.
    centres, precisions, joined = np.zeros(size), np.zeros(size), moments
    if isinstance(rest, Improper):
        shape, scale = rest.variance_power - 1, 0.0
    else:
        shape, scale = rest.variance_shape, rest.variance_scale
        centres[intercept:], precisions[intercept:] = rest.coef_mean, 1 / rest.coef_covariance
        if rest.intercept_variance is not None and prior.intercept_sd is None:
            precisions[0], joined = 1 / rest.intercept_variance, with_intercept_prior(moments, rest)
    dof = n - rows_alone.rank - intercept
    typical = (2 * scale + rows_alone.squares) / max(2 * shape + dof, 1)
    centres[at], precisions[at] = means, typical / sds**2
    shape += (n - len(at) - np.count_nonzero(precisions == 0)) / 2
    if not typical or shape + len(at) / 2 <= 0:
        raise ImproperPosteriorError(f"the line can pass through every row, {_NO_POSTERIOR}")
    if prior.intercept_sd is not None:
        joined = moments.with_row(np.append(np.zeros(len(labels)), means[0]), precisions[0])
    roots = np.sqrt(precisions[intercept:])
    penalty = cross(Extended(np.column_stack([np.diag(roots), roots * centres[intercept:]])))
    fit = LeastSquares.of(cross_products(joined, centred=intercept) + penalty)
    if fit.rank < len(labels):
        raise ImproperPosteriorError(f"{collinear(fit, labels)}, {_NO_POSTERIOR}")

    line = line_through(joined, fit, intercept=intercept)
    found, loadings = line.loadings(np.eye(size)[at])
    turn, strengths, axes = np.linalg.svd(loadings / sds[:, None], full_matrices=False)
    given = GivenVariance(
        line=line,
        typical=typical,
        axes=axes,
        curvatures=typical * strengths**2,
        gaps=(found - means) / sds @ turn,
        shape=shape,
        scale=(scale + fit.squares / 2) / typical,
    )
    rule = given.integrate(given.log_density, given.conditional)

    evidence, notes = np.nan, [NO_EVIDENCE if isinstance(rest, Improper) else FLAT_INTERCEPT]
    if precisions.all():
        evidence, notes = rule.log_integral - given.scale - line.log_root_determinant, []
        evidence += (np.log(precisions).sum() + moments.log_precision - n * np.log(2 * np.pi)) / 2
        evidence -= (shape + len(at) / 2) * np.log(typical)
        evidence -= log_normaliser(rest.variance_shape, rest.variance_scale)
    mean = line.mean + rule.weights @ rule.means[:, :-1]
    return RegressionSolution(
        posterior=NaturalPosterior(layout, given, rule),
        prior=prior,
        log_evidence=float(evidence),
        notes=notes,
        layout=layout,
        line=replace(line, coef=mean[intercept:], intercept=float(mean[0]) if intercept else 0.0),
    )
