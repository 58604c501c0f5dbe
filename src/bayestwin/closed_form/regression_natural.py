"""Linear regression under priors in natural units, by quadrature over the noise variance."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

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
from bayestwin.integration import Lattice, Mode, quadrature
from bayestwin.integration.integrand import Integrand
from bayestwin.integration.many_mixtures import many_mixtures
from bayestwin.integration.nodes import Nodes, without_field
from bayestwin.integration.posterior import IntegratedPosterior
from bayestwin.layout import Layout
from bayestwin.marginals import InverseGamma, Joined, Marginals, Normal
from bayestwin.posterior import Posterior
from bayestwin.priors import Improper, NormalCoefficients, RegressionNormalInverseGamma
from bayestwin.sufficient_statistics.extended import Extended, cross
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products
from bayestwin.sufficient_statistics.moments import Moments

# The methods that lack a docstring are documented on `Integrand` and `Predictor`.
# ruff: noqa: D102

_ROWS_AT_ONCE = 4096
_NO_POSTERIOR = "so an improper prior on the rest gives no posterior; use rest='auto'"


class NaturalRegression(Integrand):
    """A line, the latent field, that is normal ``given`` t, the log of the noise variance."""

    names = NAMES

    def __init__(self, layout: Layout, given: GivenVariance) -> None:
        self.layout, self.given, self.latent = layout, given, np.arange(layout.size - 1)

    @cached_property
    def modes(self) -> list[Mode]:
        return self.given.modes(self.log_density)

    def mode(self) -> Floats:
        return self.given.mode()

    def log_density(self, x: Floats) -> Floats:
        return self.given.log_density(x)

    def values(self, x: Floats) -> Floats:
        return self.given.variance(x)

    def conditional(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        return self.log_density(x), *self.given.moments(x, self.given.parameters)

    def _moments(self, projected: Floats, entries: Integers, t: Floats) -> tuple[Floats, Floats]:
        return self.given.moments(t, projected[entries])

    def mixtures(self, projected: Floats, nodes: Nodes) -> Marginals:
        """Return the distributions of quantities that `GivenVariance.project` has reduced."""
        return many_mixtures(nodes, partial(self._moments, projected), len(projected))

    def latent_marginals(self, nodes: Nodes) -> Marginals:
        return self.mixtures(self.given.parameters, nodes)

    def combination(self, weights: Floats, nodes: Nodes) -> Marginals | None:
        return None if weights[-1] else self.mixtures(self.given.project(weights[None, :-1]), nodes)

    def draw(self, x: Floats, rng: np.random.Generator) -> Floats:
        line = self.given.origin + rng.normal(*self.given.of_z(x)) @ self.given.basis.T
        return np.hstack([line, self.values(x)])

    def standardise(self, points: Floats) -> tuple[Floats, Floats]:
        t = np.log(points[:, -1:] / self.given.unit)
        means, sds = self.given.of_z(t)
        return t, ((points[:, :-1] - self.given.origin) @ self.given.root.T - means) / sds

    def _logpdf(self, points: Floats) -> Floats:
        rows, given = points.reshape(-1, self.layout.size), self.given
        with np.errstate(all="ignore"):
            t, scores = self.standardise(rows)
            logs = given.log_density(t) - np.log(rows[:, -1]) + given.log_root_determinant
            logs -= (scores**2 + np.log(2 * np.pi * given.of_z(t)[1] ** 2)).sum(axis=1) / 2
        return np.where(rows[:, -1] <= 0, -np.inf, logs).reshape(points.shape[:-1])


@dataclass(frozen=True, eq=False)
class NaturalPredictor:
    """The predictions of a `NaturalRegression`, averaged over the ``nodes`` of its variance."""

    model: NaturalRegression
    nodes: Lattice

    def _project_rows(self, rows: Floats) -> Floats:
        ones = np.ones((len(rows), int("intercept" in self.model.layout.slices)))
        return self.model.given.project(np.hstack([ones, rows]))

    def at(self, blocks: Iterable[Floats], noise: Floats) -> Marginals:
        projected = np.vstack([self._project_rows(block) for block in blocks])
        projected[:, 1] += noise
        return self.model.mixtures(projected, self.nodes)

    def leave_one_out(self, rows: Floats, y: Floats, leaving: Floats, precisions: Floats) -> Floats:
        projected, given, nodes = self._project_rows(rows), self.model.given, self.nodes
        rows = np.column_stack([y, precisions, leaving, projected])
        t = nodes.points[[nodes.weights.argmax()]]
        variances = (given.moments(t, projected)[1] / given.variance(t))[0]
        possible = np.flatnonzero(1 - leaving * precisions * variances >= 1e-11)
        densities = np.full(len(y), np.nan)
        for at in np.array_split(possible, len(possible) // _ROWS_AT_ONCE + 1):
            change, given_t = given.without(nodes.points, rows[at])
            logs = special.log_softmax(np.log(nodes.weights)[:, None] + change, axis=0)
            densities[at] = special.logsumexp(logs + given_t, axis=0)
            # An outlier takes much of the noise variance with it, to where the nodes are few.
            moved = (logs[nodes.edge].max(axis=0) > -16) | (logs.max(axis=0) > -1.5)
            densities[at[moved]] = [self._integrate_without(rows[[row]]) for row in at[moved]]
        return densities

    def _integrate_without(self, row: Floats) -> float:
        """Return one row's log density given the others, on nodes of its own."""
        given = self.model.given

        def log_density(t: Floats) -> Floats:
            return given.log_density(t) + given.without(t, row)[0][:, 0]

        try:
            nodes = quadrature(without_field(log_density), given.modes(log_density), names=NAMES)
        except ImproperPosteriorError:
            return np.nan
        if row[0, 2] == 1:  # a ratio of evidences, whose nodes lie where each needs them
            return self.nodes.log_integral - nodes.log_integral - np.log(2 * np.pi) / 2
        return float(special.logsumexp(given.without(nodes.points, row)[1][:, 0], b=nodes.weights))


@dataclass(frozen=True, eq=False, repr=False)
class _IndependentPrior(Posterior):
    """A normal line, ``given`` no rows, beside an inverse-gamma noise variance."""

    layout: Layout
    given: GivenVariance
    noise: InverseGamma

    @property
    def marginals(self) -> Marginals:
        line = Normal(self.given.origin, np.linalg.norm(self.given.basis, axis=1))
        return Joined([line, self.noise])

    def mode(self) -> Floats:
        return np.append(self.given.origin, self.noise.scale / (self.noise.shape + 1))

    def _whiten(self, points: Floats) -> Floats:
        return (points[..., :-1] - self.given.origin) @ self.given.root.T

    def _logpdf(self, points: Floats) -> Floats:
        line = -(self._whiten(points) ** 2 + np.log(2 * np.pi)).sum(axis=-1) / 2
        return line + self.given.log_root_determinant + self.noise.logpdf(points[..., -1:])[..., 0]

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        gaps = rng.standard_normal((*shape, self.layout.size - 1)) @ self.given.basis.T
        variance = self.noise.scale / rng.standard_gamma(self.noise.shape, (*shape, 1))
        return np.concatenate([self.given.origin + gaps, variance], axis=-1)

    def _normal_scores(self, points: Floats) -> Floats:
        scores = [self._whiten(points), self.noise.normal_scores(points[..., -1:])]
        return np.concatenate(scores, axis=-1)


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


def _given_variance(
    line: Line, origin: Floats, stated: tuple[Integers, Floats, Floats], shape: float, scale: float
) -> GivenVariance:
    """Add the ``stated`` priors to a line. One on the intercept is on the height at ``origin``."""
    if not line.has_intercept:
        return GivenVariance.of(line.coef, line.root, stated, shape, scale)
    gaps = line.centre - origin
    # At 0, the line has the intercept to more digits.
    solution = np.append(line.height - gaps @ line.coef, line.coef) if origin.any() else line.mean
    height = np.append(1, gaps) * line.height_count**0.5
    factor = np.vstack([height, np.pad(line.root, ((0, 0), (1, 0)))])
    return GivenVariance.of(solution, factor, stated, shape, scale).from_height(origin)


def update(
    prior: NormalCoefficients | RegressionNormalInverseGamma, moments: Moments, layout: Layout
) -> RegressionSolution:
    """Return the fit under a record that is not ``scaled``, or one whose ``rest`` is a record."""
    intercept, labels = "intercept" in layout.slices, layout.coords["column"]
    n, size = moments.n_observations, intercept + len(labels)
    rest = prior.rest if isinstance(prior, NormalCoefficients) else prior
    origin = np.zeros(len(labels))

    # Each parameter's prior is stated in natural units, or scales with the noise, or is flat.
    centres, widths, stated = np.zeros(size), np.full(size, np.inf), np.zeros(size, dtype=bool)
    if isinstance(rest, Improper):
        shape, scale = rest.variance_power - 1, 0.0
    else:
        shape, scale = rest.variance_shape, rest.variance_scale
        centres[intercept:], widths[intercept:] = rest.coef_mean, np.sqrt(rest.coef_covariance)
        if rest.intercept_variance is not None:
            centres[0], widths[0] = rest.intercept_mean, rest.intercept_variance**0.5
        stated = np.isfinite(widths) & (not rest.scaled)
    if isinstance(prior, NormalCoefficients):
        at, means, sds = prior.stated(labels, intercept=intercept)
        centres[at], widths[at], stated[at] = means, sds, True
    unstated, flat, joined = ~stated, np.isinf(widths), moments

    # A prior that scales with the noise is a row. The intercept's moves the means, so goes apart.
    if intercept and not flat[0] and getattr(prior, "intercept_sd", None) is None:
        if stated[0]:
            origin[:] = rest.origin
        else:
            joined = with_intercept_prior(moments, rest)
    roots = (unstated / widths)[intercept:]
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
    natural = np.flatnonzero(stated), centres[stated], widths[stated]
    given = _given_variance(line, origin, natural, shape, scale)
    if not n and stated.all():  # a vague prior's tail is too long for quadrature, and needs none
        alone = _IndependentPrior(layout, given, InverseGamma(shape, scale))
        return RegressionSolution(
            posterior=alone, prior=prior, log_evidence=0.0, layout=layout, line=line
        )
    model = NaturalRegression(layout, given)
    nodes = quadrature(model.conditional, model.modes, values=model.values, names=NAMES)

    if isinstance(rest, Improper):
        evidence, notes = np.nan, [NO_EVIDENCE]
    elif flat.any():
        evidence, notes = np.nan, [FLAT_INTERCEPT]
    else:
        evidence, notes = nodes.log_integral - shape * (1 + np.log(given.unit)), []
        evidence -= np.log(widths).sum()
        evidence += (moments.log_precision - n * np.log(2 * np.pi)) / 2 - given.log_root_determinant
        evidence -= log_normaliser(rest.variance_shape, rest.variance_scale)
    mean = nodes.weights @ nodes.means
    return RegressionSolution(
        posterior=IntegratedPosterior(model, nodes),
        predictor=NaturalPredictor(model, nodes),
        prior=prior,
        log_evidence=float(evidence),
        notes=notes,
        layout=layout,
        line=replace(line, coef=mean[intercept:], intercept=float(mean[0]) if intercept else 0.0),
    )
