"""Linear regression under priors in natural units, by quadrature over the noise variance."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.gamma import log_normaliser
from bayestwin.closed_form.regression import (
    FLAT_INTERCEPT,
    RegressionSolution,
    collinear,
    line_through,
    too_wide,
    with_intercept_prior,
)
from bayestwin.closed_form.regression_given_variance import NAMES, GivenVariance
from bayestwin.closed_form.regression_posterior import Line
from bayestwin.closed_form.solution import NO_EVIDENCE
from bayestwin.errors import ImproperPosteriorError
from bayestwin.integration import Lattice, quadrature
from bayestwin.integration.many_mixtures import many_mixtures
from bayestwin.integration.rule import of_the_scalars
from bayestwin.layout import Layout
from bayestwin.marginals import Joined, Marginals
from bayestwin.posterior import Posterior
from bayestwin.priors import Improper, NormalCoefficients
from bayestwin.sufficient_statistics.extended import Extended, cross
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products
from bayestwin.sufficient_statistics.moments import Moments

# The methods that lack a docstring are documented on `Posterior` and `RegressionPosterior`.
# ruff: noqa: D102

_ROWS_AT_ONCE = 4096
_NO_POSTERIOR = "so an improper prior on the rest gives no posterior; use rest='auto'"


@dataclass(frozen=True, eq=False, repr=False)
class NaturalPosterior(Posterior):
    """A line that is normal given the noise variance, which ``rule`` integrates."""

    layout: Layout
    given: GivenVariance
    rule: Lattice

    @property
    def error(self) -> float:
        return self.rule.error

    def _moments(self, projected: Floats, entries: Integers, t: Floats) -> tuple[Floats, Floats]:
        return self.given.moments(t, projected[entries])

    def _mixtures(self, projected: Floats) -> Marginals:
        return many_mixtures(self.rule, partial(self._moments, projected), len(projected))

    @cached_property
    def marginals(self) -> Marginals:
        noise = self.rule.marginals(self.given.variance)
        return Joined([self._mixtures(self.given.parameters), noise])

    def mode(self) -> Floats:
        return self.given.mode()

    def _scores(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return t, and given t the standard scores and the sds of z, for rows of points."""
        t = np.log(points[:, -1:] / self.given.unit)
        means, sds = self.given.of_z(t)
        return t, ((points[:, :-1] - self.given.origin) @ self.given.root.T - means) / sds, sds

    def _logpdf(self, points: Floats) -> Floats:
        rows, given = points.reshape(-1, self.layout.size), self.given
        with np.errstate(all="ignore"):
            t, scores, sds = self._scores(rows)
            logs = given.log_density(t) - self.rule.log_integral - np.log(rows[:, -1])
            logs += given.log_root_determinant - (scores**2 + np.log(2 * np.pi * sds**2)).sum(1) / 2
        return np.where(rows[:, -1] <= 0, -np.inf, logs).reshape(points.shape[:-1])

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        given, t = self.given, self.rule.sample(prod(shape), rng)
        line = given.origin + rng.normal(*given.of_z(t)) @ given.basis.T
        return np.hstack([line, given.variance(t)]).reshape(*shape, self.layout.size)

    def _normal_scores(self, points: Floats) -> Floats:
        t, scores, _ = self._scores(points.reshape(-1, self.layout.size))
        return np.hstack([scores, self.rule.normal_scores(t)]).reshape(points.shape)

    def _project_rows(self, rows: Floats) -> Floats:
        ones = np.ones((len(rows), int("intercept" in self.layout.slices)))
        return self.given.project(np.hstack([ones, rows]))

    def at(self, blocks: Iterable[Floats], noise: Floats) -> Marginals:
        projected = np.vstack([self._project_rows(block) for block in blocks])
        projected[:, 1] += noise
        return self._mixtures(projected)

    def combination(self, weights: Floats) -> Marginals | None:
        if weights[-1]:
            return None
        return self._mixtures(self.given.project(weights[None, :-1]))

    def leave_one_out(self, rows: Floats, y: Floats, leaving: Floats, precisions: Floats) -> Floats:
        projected = self._project_rows(rows)
        rows = np.column_stack([y, precisions, leaving, projected])
        t = self.rule.points[[self.rule.weights.argmax()]]
        variances = (self.given.moments(t, projected)[1] / self.given.variance(t))[0]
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

        def log_density(t: Floats) -> Floats:
            return given.log_density(t) + given.without(t, row)[0][:, 0]

        try:
            rule = quadrature(of_the_scalars(log_density), given.peaks(log_density), names=NAMES)
        except ImproperPosteriorError:
            return np.nan
        if row[0, 2] == 1:  # a ratio of evidences, whose nodes lie where each needs them
            return self.rule.log_integral - rule.log_integral - np.log(2 * np.pi) / 2
        return float(special.logsumexp(given.without(rule.points, row)[1][:, 0], b=rule.weights))


def _require_determined(moments: Moments, labels: tuple[str, ...], flat: Mask) -> None:
    """Refuse rows that do not determine the parameters whose priors are ``flat``."""
    intercept = len(flat) > len(labels)
    columns = np.flatnonzero(flat[intercept:]).tolist()
    kept = [*columns, len(labels)]
    epsilons = None if moments.epsilons is None else moments.epsilons[kept]
    part = replace(moments.take(kept), epsilons=epsilons)
    fit = LeastSquares.resolved(part, centred=bool(intercept and flat[0]))
    if fit.rank < len(columns):
        names = tuple(labels[at] for at in columns)
        raise ImproperPosteriorError(f"{collinear(fit, names)}, {_NO_POSTERIOR}")


def _joint_root(line: Line) -> Floats:
    """Return the upper Cholesky factor of the precision of the intercept and the coefficients."""
    if not line.has_intercept:
        return line.root
    height = np.append(1, line.centre) * line.height_count**0.5
    return np.vstack([height, np.pad(line.root, ((0, 0), (1, 0)))])


def update(prior: NormalCoefficients, moments: Moments, layout: Layout) -> RegressionSolution:
    """Return the fit under a prior whose ``rest`` is a record, with plain arrays."""
    intercept, labels, rest = "intercept" in layout.slices, layout.coords["column"], prior.rest
    at, _, sds = stated = prior.stated(labels, intercept=intercept)
    n, size = moments.n_observations, intercept + len(labels)

    # A prior that scales with the noise is a row. The intercept's moves the means, so goes apart.
    centres, precisions, joined = np.zeros(size), np.zeros(size), moments
    if isinstance(rest, Improper):
        shape, scale = rest.variance_power - 1, 0.0
    else:
        shape, scale = rest.variance_shape, rest.variance_scale
        centres[intercept:], precisions[intercept:] = rest.coef_mean, 1 / rest.coef_covariance
        if rest.intercept_variance is not None and prior.intercept_sd is None:
            precisions[0], joined = 1 / rest.intercept_variance, with_intercept_prior(moments, rest)
    precisions[at], unstated = 0, ~np.isin(np.arange(size), at)
    flat = unstated & (precisions == 0)
    roots = np.sqrt(precisions[intercept:])
    penalty = cross(Extended(np.column_stack([np.diag(roots), roots * centres[intercept:]])))
    products = cross_products(joined, centred=intercept) + penalty
    fit = LeastSquares.of(products, precise_root=True)

    if isinstance(rest, Improper):
        _require_determined(moments, labels, flat)
    elif fit.rank < len(labels):
        columns = np.flatnonzero(unstated[intercept:])
        part = LeastSquares.of(products[np.ix_([*columns, -1], [*columns, -1])])
        if part.rank < len(columns):
            raise too_wide(part, tuple(labels[at] for at in columns))
    shape, scale = shape + (n - flat.sum()) / 2, scale + fit.squares / 2
    if shape <= 0 or not scale:
        raise ImproperPosteriorError(f"the line can pass through every row, {_NO_POSTERIOR}")
    line = line_through(joined, fit, intercept=intercept)
    given = GivenVariance.of(line.mean, _joint_root(line), stated, shape, scale)
    rule = quadrature(given.conditional, given.peaks(given.log_density), names=NAMES)

    if isinstance(rest, Improper):
        evidence, notes = np.nan, [NO_EVIDENCE]
    elif flat.any():
        evidence, notes = np.nan, [FLAT_INTERCEPT]
    else:
        evidence, notes = rule.log_integral - shape * (1 + np.log(given.unit)), []
        evidence += np.log(precisions[unstated]).sum() / 2 - np.log(sds).sum()
        evidence += (moments.log_precision - n * np.log(2 * np.pi)) / 2 - given.log_root_determinant
        evidence -= log_normaliser(rest.variance_shape, rest.variance_scale)
    mean = rule.weights @ rule.means[:, :-1]
    return RegressionSolution(
        posterior=NaturalPosterior(layout, given, rule),
        prior=prior,
        log_evidence=float(evidence),
        notes=notes,
        layout=layout,
        line=replace(line, coef=mean[intercept:], intercept=float(mean[0]) if intercept else 0.0),
    )
