"""Conjugate linear regression, exactly.

A Gaussian prior acts as extra rows. Adding their cross products to the data's turns the posterior
into a least-squares problem, whose residual sum of squares updates the noise variance. Throughout,
``moments`` holds the terms and, last, the target.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.linalg import solve_triangular

from bayestwin._support.typing import Floats
from bayestwin.closed_form.gamma import log_normaliser
from bayestwin.closed_form.regression_posterior import Line, RegressionPosterior
from bayestwin.closed_form.solution import NO_EVIDENCE, Solution
from bayestwin.errors import ImproperPosteriorError, Message, Option, listing
from bayestwin.layout import Layout
from bayestwin.marginals import InverseGamma, Marginals
from bayestwin.priors import Improper, RegressionKnownVariance, RegressionNormalInverseGamma
from bayestwin.sufficient_statistics.extended import Extended, cross, rounded_dot
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products
from bayestwin.sufficient_statistics.moments import Moments

type GaussianPrior = RegressionNormalInverseGamma | RegressionKnownVariance

FLAT_INTERCEPT = "The intercept's prior is flat, so there is no evidence; set intercept_variance."
_AUTO = Option("prior", "auto")
_EXACT_FIT = Message(
    "The fit is exact, so an improper prior gives no posterior. The coefficients are those of "
    "least squares; use ",
    _AUTO,
    " for a posterior.",
)


class Predictor(Protocol):
    """What predicts a regression's rows. `RegressionPosterior` documents the arguments."""

    def at(self, blocks: Iterable[Floats], noise: Floats) -> Marginals:
        """Return each new row's predictive distribution."""

    def leave_one_out(self, rows: Floats, y: Floats, leaving: Floats, precisions: Floats) -> Floats:
        """Return each fitted target's log density given the other rows."""


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionSolution(Solution[Any]):
    """An exact fit. It has a ``layout`` and a ``line`` even where it has no posterior.

    A conjugate posterior makes its own predictions. Another comes with a ``predictor``.
    """

    layout: Layout
    line: Line
    predictor: Predictor | None = None


def line_through(moments: Moments, fit: LeastSquares, *, intercept: bool) -> Line:
    """Return the line with the fit's coefficients, through the means or else through zero."""
    coef = fit.coef.high
    centre, height, height_count, at_zero = np.zeros(len(coef)), 0.0, np.inf, 0.0
    if intercept:
        centre, height, height_count = moments.mean[:-1], float(moments.mean[-1]), moments.count
        means = moments.extended()[1][None]
        at_zero = rounded_dot(means, np.concatenate([-coef, [1.0]]))[0] - centre @ fit.coef.low
    return Line(
        coef=coef,
        intercept=float(at_zero),
        root=fit.root,
        centre=centre,
        height=height,
        height_count=height_count,
    )


def _terms(layout: Layout) -> tuple[bool, tuple[str, ...]]:
    """Return whether there is an intercept, and the coefficients' labels."""
    return layout.parameters[0].name == "intercept", layout.coords["column"]


def with_intercept_prior(moments: Moments, prior: GaussianPrior, unit: float = 1.0) -> Moments:
    """Add the one weighted row that the intercept's prior amounts to."""
    if prior.intercept_variance is None:
        return moments
    row = np.full(len(moments.mean), prior.intercept_mean)
    row[:-1] = prior.origin
    return moments.with_row(row, unit / prior.intercept_variance)


def _coef_prior_products(prior: GaussianPrior, size: int, unit: float) -> tuple[Extended, float]:
    """Return the cross products of the coefficients' prior, and its log root determinant."""
    covariance, mean = prior.coef_covariance / unit, np.full(size, prior.coef_mean)
    if np.ndim(covariance) == 2:
        root = solve_triangular(np.linalg.cholesky(covariance), np.eye(size), lower=True)
    else:
        precision = np.zeros(size + 1)
        precision[:-1] = 1 / covariance
        if not mean.any():  # the usual case needs no products
            return Extended(np.diag(precision)), float(np.log(precision[:-1]).sum() / 2)
        root = np.diag(np.sqrt(precision[:-1]))
    rows = np.column_stack([root, root @ mean])
    return cross(Extended(rows)), float(np.log(root.diagonal()).sum())


def _update(prior: GaussianPrior, moments: Moments, layout: Layout) -> RegressionSolution:
    intercept, labels = _terms(layout)
    unit = prior.noise_variance if isinstance(prior, RegressionKnownVariance) else 1.0
    flat, n = intercept and prior.intercept_variance is None, moments.n_observations

    joined = with_intercept_prior(moments, prior, unit)
    penalty, prior_volume = _coef_prior_products(prior, len(labels), unit)
    fit = LeastSquares.of(cross_products(joined, centred=intercept) + penalty)
    if fit.rank < len(labels):
        raise too_wide(fit, labels)
    line = line_through(joined, fit, intercept=intercept)

    noise: InverseGamma | float
    if isinstance(prior, RegressionKnownVariance):
        noise = unit
        evidence = -(n * np.log(unit) + fit.squares / unit) / 2
    else:
        shape = prior.variance_shape + (n - flat) / 2
        if shape <= 0:
            raise ImproperPosteriorError(
                "a flat intercept needs rows that weigh 1 in all; set intercept_variance"
            )
        scale = prior.variance_scale + fit.squares / 2
        noise = InverseGamma(shape, scale)
        evidence = log_normaliser(shape, scale)
        evidence -= log_normaliser(prior.variance_shape, prior.variance_scale)
    if prior.intercept_variance is not None:
        prior_volume += np.log(unit / prior.intercept_variance) / 2
    evidence += prior_volume - line.log_root_determinant
    evidence += (moments.log_precision - n * np.log(2 * np.pi)) / 2
    return RegressionSolution(
        posterior=RegressionPosterior(layout=layout, line=line, noise=noise),
        prior=prior,
        log_evidence=np.nan if flat else float(evidence),
        notes=[FLAT_INTERCEPT] if flat else [],
        layout=layout,
        line=line,
    )


def collinear(fit: LeastSquares, labels: tuple[str, ...]) -> str:
    """Name the columns whose coefficients the rows do not determine."""
    involved = np.flatnonzero(fit.undetermined())
    names = listing(labels[index] for index in involved)
    if len(involved) == 1:
        return f"column {names} is constant"
    return f"columns {names} are {'collinear' if fit.root[:, involved].any() else 'constant'}"


def too_wide(fit: LeastSquares, labels: tuple[str, ...]) -> ImproperPosteriorError:
    """Return the error for columns that are still collinear with a proper prior's rows added."""
    return ImproperPosteriorError(
        f"{collinear(fit, labels)}, and the prior is too wide to tell them apart in floating "
        "point; make coef_covariance smaller, or use ",
        _AUTO,
    )


def _update_improper(prior: Improper, moments: Moments, layout: Layout) -> RegressionSolution:
    intercept, labels = _terms(layout)
    n, needed = moments.n_observations, len(labels) + intercept + 2 - 2 * prior.variance_power
    if n <= needed:
        parts = ["an intercept"] if intercept else []
        parts += [f"the coefficients of {listing(labels)}"] if labels else []
        raise ImproperPosteriorError(
            f"for {' and '.join(parts)}, this improper prior needs more than {needed:g} rows, but "
            f"n_samples={n:g}; add rows, drop columns, or use ",
            _AUTO,
        )
    fit = LeastSquares.resolved(moments, centred=intercept, precise_root=True)
    if fit.rank < len(labels):
        raise ImproperPosteriorError(
            f"{collinear(fit, labels)}, so an improper prior gives no posterior; drop what is "
            "redundant, or use ",
            _AUTO,
        )
    line = line_through(moments, fit, intercept=intercept)
    noise = InverseGamma((n - needed) / 2, fit.squares / 2)
    return RegressionSolution(
        posterior=RegressionPosterior(layout=layout, line=line, noise=noise)
        if fit.squares
        else None,
        prior=prior,
        log_evidence=np.nan,
        notes=[NO_EVIDENCE] if fit.squares else [NO_EVIDENCE, _EXACT_FIT],
        layout=layout,
        line=line,
    )


def update(prior: GaussianPrior | Improper, moments: Moments, layout: Layout) -> RegressionSolution:
    """Return the exact fit. With the moments of no rows, a proper prior comes back unchanged."""
    if isinstance(prior, Improper):
        return _update_improper(prior, moments, layout)
    return _update(prior, moments, layout)
