"""Logistic regression's exact mode and MLE, by Newton's method, and its log density.

A *weight matrix* has a row for the intercept, if any, and one for each term. With two classes it
has one column: the log odds of the second. With more, it has a column for each class, and its rows
add up to zero; the solver works in orthonormal contrasts, of which there is one fewer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import block_diag, cho_solve, helmert, lapack, solve_triangular

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.known_mode import OfRows, row_blocks, upper_root
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import ImproperPosteriorError, Option, listing
from bayestwin.integration import newton
from bayestwin.layout import Layout
from bayestwin.priors import Normal
from bayestwin.priors.shrinkage_default import FREE_NATS, Unshrunk
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments

SEPARABLE = (
    "The classes are separable: some combination of the columns splits them, or some of them, "
    "without error. The likelihood rises for ever in that direction, so no MLE exists."
)
_FLAT = 1e-13  # a curvature this small, in whitened terms, is lost in rounding
_BLOCK_CELLS = 2**17
_LINEAR = 40.0  # log odds past which log(1 + exp(odds)) is the odds


def class_contrasts(layout: Layout) -> Floats:
    """Return the matrix that maps the solver's columns to those of a weight matrix."""
    return helmert(len(layout.coords["class"])) if "class" in layout.coords else np.ones((1, 1))


def weight_matrices(layout: Layout, points: Floats) -> Floats:
    """Arrange points, with any leading axes, as weight matrices."""
    values, leading = layout.unflatten(points), points.shape[:-1]
    width = class_contrasts(layout).shape[1]
    coef = values["coef"].reshape(*leading, width, len(layout.coords["column"])).swapaxes(-1, -2)
    if "intercept" not in values:
        return coef
    return np.concatenate([values["intercept"].reshape(*leading, 1, width), coef], axis=-2)


def _points(layout: Layout, matrices: Floats) -> Floats:
    start, leading = int("intercept" in layout.slices), matrices.shape[:-2]
    pieces = matrices[..., :start, :], matrices[..., start:, :].swapaxes(-1, -2)
    return np.concatenate([piece.reshape(*leading, -1) for piece in pieces], axis=-1)


def log_probabilities(scores: Floats) -> Floats:
    """Turn rows times a weight matrix into the log probability of every class."""
    if scores.shape[-1] == 1:
        shared = np.log1p(np.exp(-np.abs(scores)))  # several times faster than log_expit
        return np.minimum(np.concatenate([-scores, scores], axis=-1), 0) - shared
    return special.log_softmax(scores, axis=-1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """The terms, classes and positive weights of the rows.

    Successes of trials are two weighted rows each, and ``log_ways`` is the log of the product of
    their binomial coefficients. ``epsilons`` are those of `Moments`.
    """

    terms: Floats
    codes: Integers
    weights: Floats
    n_classes: int
    intercept: bool
    log_ways: float = 0.0
    epsilons: Floats | None = None

    @classmethod
    def of_trials(
        cls, terms: Floats, successes: Floats, trials: Floats, weights: Floats, *, intercept: bool
    ) -> "Rows":
        """Return the rows of failures, which are class 0, and of successes."""
        counts = weights * np.stack([trials - successes, successes])
        codes, rows = np.nonzero(counts)
        ways = -special.betaln(successes + 1, trials - successes + 1) - np.log1p(trials)
        return cls(
            terms=terms[rows],
            codes=codes,
            weights=counts[codes, rows],
            n_classes=2,
            intercept=intercept,
            log_ways=float(weights @ ways),
        )

    @cached_property
    def moments(self) -> Moments:
        """The moments of the terms and, last, of the class codes."""
        return replace(Moments.of([self.terms, self.codes], self.weights), epsilons=self.epsilons)

    @cached_property
    def centred(self) -> Floats:
        """The terms; with an intercept, a column of ones and then the terms less their means."""
        if not self.intercept:
            return self.terms
        return np.column_stack([np.ones(len(self.terms)), self.terms - self.moments.mean[:-1]])

    @cached_property
    def centring(self) -> Floats:
        """The matrix that turns a weight matrix into the one for `centred`."""
        matrix = np.eye(self.terms.shape[1] + self.intercept)
        if self.intercept:
            matrix[0, 1:] = self.moments.mean[:-1]
        return matrix

    @cached_property
    def span(self) -> LeastSquares:
        """The Cholesky factor of the terms' cross products, and which terms are independent."""
        return LeastSquares.resolved(self.moments, centred=self.intercept)

    def _scores(self, matrices: Floats) -> Iterator[tuple[slice, slice, Floats]]:
        """Yield blocks of weight matrices and of rows, and their scores as (class, point, row)."""
        by_class = np.ascontiguousarray((self.centring @ matrices).transpose(2, 0, 1))
        for at, rows in row_blocks(len(matrices), len(self.codes), len(by_class)):
            yield at, rows, np.tensordot(by_class[:, at], self.centred[rows].T, 1)

    def log_likelihood(self, matrices: Floats) -> Floats:
        """Return the log probability of the rows' classes, for each weight matrix."""
        flat = matrices.reshape(-1, *matrices.shape[-2:])
        totals = np.full(len(flat), self.log_ways)
        for at, rows, scores in self._scores(flat):
            if self.n_classes == 2:  # integration's inner loop, so it works in place
                against = np.multiply(scores[0], 1 - 2.0 * self.codes[rows], out=scores[0])
                losses = np.minimum(against, _LINEAR)
                np.maximum(np.log1p(np.exp(losses, out=losses), out=losses), against, out=losses)
            else:
                scores -= scores.max(axis=0)
                own = np.take_along_axis(scores, self.codes[None, None, rows], axis=0)[0]
                losses = np.log(np.exp(scores).sum(axis=0)) - own
            totals[at] -= losses @ self.weights[rows]
        return totals.reshape(matrices.shape[:-2])

    def gradients(self, matrices: Floats) -> Floats:
        """Return the gradient of `log_likelihood` at each matrix, in the weights of `centred`."""
        totals = np.zeros(matrices.shape)
        classes = np.arange(self.n_classes)[-matrices.shape[-1] :, None, None]
        for at, rows, scores in self._scores(matrices):
            if self.n_classes == 2:
                chances = 0.5 + np.tanh(scores / 2) / 2  # several times as fast as expit
            else:
                chances = np.exp(scores - scores.max(axis=0))
                chances /= chances.sum(axis=0)
            errors = ((self.codes[rows] == classes) - chances) * self.weights[rows]
            totals[at] += np.tensordot(errors, self.centred[rows], 1).transpose(1, 2, 0)
        return totals


def _curvature(design: Floats, weights: Floats, probabilities: Floats, basis: Floats) -> Floats:
    """Return the Hessian of the cross-entropy, as a sum of squares so that nothing cancels."""
    n_terms, (width, n_classes) = design.shape[1], basis.shape
    if n_classes == 2:
        scaled = design * np.sqrt(weights * probabilities.prod(axis=1))[:, None]
        return scaled.T @ scaled
    hessian = np.zeros((n_terms, width, n_terms, width))
    gaps = probabilities @ basis.T
    for one in range(width):
        spread = weights[:, None] * probabilities * (basis[one] - gaps[:, [one]])
        for other in range(one + 1):
            covariance = (spread * (basis[other] - gaps[:, [other]])).sum(axis=1)
            block = design.T @ (covariance[:, None] * design)
            hessian[:, one, :, other] = hessian[:, other, :, one] = block
    return hessian.reshape(n_terms * width, -1)


def _slope(
    design: Floats, codes: Integers, weights: Floats, probabilities: Floats, basis: Floats
) -> Floats:
    """Return the gradient of the cross-entropy."""
    own, errors = (np.arange(len(design)), codes), probabilities.copy()
    errors[own] = 0
    errors[own] = -errors.sum(axis=1)  # unlike p - 1, this keeps its digits where p is near 1
    return design.T @ (weights[:, None] * errors @ basis.T)


def _basis(rows: Rows, contrasts: Floats) -> Floats:
    """Return what each of the solver's columns adds to the score of each class."""
    return np.array([[0.0, 1.0]]) if rows.n_classes == 2 else contrasts


def _spread(rows: Rows) -> Floats:
    """Return the triangular root of the cross products of `Rows.centred`."""
    return block_diag(np.sqrt(rows.moments.count) * np.eye(int(rows.intercept)), rows.span.root)


def _penalty(rows: Rows, prior: Normal | None) -> tuple[Floats, Floats]:
    """Return `Normal.whitened` for the coefficients of `Rows.centred`. A flat prior has zeros."""
    if prior is None:
        return np.zeros_like(rows.centring), np.zeros(len(rows.centring))
    return prior.whitened(rows.moments.mean[:-1], intercept=rows.intercept)


def _minimum(
    design: Floats, penalty: Floats, centre: Floats, rows: Rows, contrasts: Floats, start: Floats
) -> tuple[Floats, Floats] | None:
    """Minimise cross-entropy plus ``|penalty @ solution - centre|**2 / 2``, on a whitened design.

    Return the solution and the Cholesky factor of the Hessian there, or None if the objective goes
    on falling until it is flat. That is what separation looks like: Newton's steps then keep
    moving some row's log odds by 1 or more, where otherwise they shrink to nothing.
    """
    basis, runs = (
        _basis(rows, contrasts),
        blocks(len(design), 1, max(_BLOCK_CELLS // design.shape[1], design.shape[1])),
    )
    precision = np.kron(penalty.T @ penalty, np.eye(len(basis)))
    root: Floats = np.empty((0, 0))
    flat = 0 if penalty.any() else _FLAT

    def height(points: Floats, _: Integers) -> Floats:
        at = points.reshape(start.shape)
        logs = log_probabilities(design @ (at @ contrasts))[np.arange(len(design)), rows.codes]
        return np.array([rows.weights @ logs - np.sum((penalty @ at - centre) ** 2) / 2])

    def step(points: Floats, _: Integers) -> tuple[Floats, Floats]:
        nonlocal root
        at, hessian = points.reshape(start.shape), precision.copy()
        slope = penalty.T @ (penalty @ at - centre)
        for run in runs:
            probabilities = np.exp(log_probabilities(design[run] @ (at @ contrasts)))
            hessian += _curvature(design[run], rows.weights[run], probabilities, basis)
            slope += _slope(design[run], rows.codes[run], rows.weights[run], probabilities, basis)
        root, failed = lapack.dpotrf(hessian)
        if failed or root.diagonal().min() ** 2 <= flat:
            return points, np.array([np.nan])
        move = -cho_solve((root, False), slope.ravel())
        # A step counts by how far it moves the log odds: under separation its true gain vanishes.
        return move[None], np.array([np.abs(design @ move.reshape(start.shape)).max() ** 2])

    (solution,), _, (settled,) = newton(height, step, start.reshape(1, -1), tolerance=1e-16)
    return (solution.reshape(start.shape), root) if settled else None


def _maximise(
    rows: Rows, prior: Normal | None, contrasts: Floats, start: Floats | None = None
) -> tuple[Floats, Floats] | None:
    """Return the best weight matrix, and the root of the curvature in its contrasts.

    With no ``prior``, terms that depend on earlier ones get zero.
    """
    spread, (penalty, scores) = _spread(rows), _penalty(rows, prior)
    kept = (spread.diagonal() > 0) | (penalty.diagonal() > 0)
    matrix = np.zeros((len(kept), contrasts.shape[1]))
    if not kept.any():
        return matrix, np.empty((0, 0))
    # Whitening first keeps the condition of the columns from being squared in the Hessian.
    whitener = upper_root(np.vstack([spread, penalty])[:, kept])
    inverse = np.zeros((len(kept), len(whitener)))
    inverse[kept] = solve_triangular(whitener, np.eye(len(whitener)))
    natural = whitener @ rows.centring[kept][:, kept]
    first = natural @ (matrix if start is None or not kept.all() else start)[kept] @ contrasts.T
    found = _minimum(
        rows.centred @ inverse, penalty @ inverse, scores[:, None], rows, contrasts, first
    )
    if found is None:
        return None
    matrix[kept] = solve_triangular(natural, found[0]) @ contrasts
    return matrix, found[1] @ np.kron(natural, np.eye(len(contrasts)))


def _collinear(rows: Rows, layout: Layout) -> str:
    involved = np.flatnonzero(rows.span.undetermined())
    names = listing(layout.coords["column"][at] for at in involved)
    return f"the terms {names} are collinear or constant"


def solve(rows: Rows, prior: Normal | None, layout: Layout) -> "LogisticDensity":
    """Return the posterior density, for an expanded prior, or None for a flat one."""
    if prior is None and not rows.span.independent.all():
        raise ImproperPosteriorError(
            f"{_collinear(rows, layout)}, so a flat prior gives no posterior; drop "
            "one of them, or use ",
            Option("prior", "auto"),
        )
    if (found := _maximise(rows, prior, class_contrasts(layout))) is None:
        width = "a flat prior gives no posterior" if prior is None else "this prior is too wide"
        raise ImproperPosteriorError(
            f"the classes are separable, and {width}; use ", Option("prior", "auto")
        )
    point, root = _points(layout, found[0]), found[1]
    return LogisticDensity(
        layout=layout, map_point=point, curvature_root=root, prior=prior, rows=rows
    )


def unshrunk(density: "LogisticDensity") -> Unshrunk | None:
    """Return what one Newton step on the likelihood alone makes of the mode, if it may gain much.

    Unlike the MLE, that is finite for separable classes. An intercept's size is that of the log
    odds at the prior's origin.
    """
    rows, prior, layout = density.require_rows(), density.prior, density.layout
    assert prior is not None
    contrasts, (penalty, scores) = class_contrasts(layout), _penalty(rows, prior)
    basis, matrix = (
        _basis(rows, contrasts),
        rows.centring @ weight_matrices(layout, density.map_point),
    )
    natural = np.kron(penalty @ rows.centring, np.eye(len(basis)))
    # The prior's share of the precision, summed over directions, bounds the gain at little cost.
    held = np.sum(solve_triangular(density.curvature_root, natural.T, trans=1) ** 2)
    if held * np.sum((penalty @ matrix - scores[:, None]) ** 2) < 2 * FREE_NATS * (1 - held):
        return None
    spread, probabilities = _spread(rows), np.exp(log_probabilities(rows.centred @ matrix))
    n_rows = 2 * rows.weights @ (1 - (probabilities**2).sum(axis=1))  # even odds count as one row
    kept = spread.diagonal() > 0
    if not 0 < (rank := int(kept.sum()) * len(basis)) < n_rows:
        return None
    whitener = spread[kept][:, kept]
    design = solve_triangular(whitener, rows.centred[:, kept].T, trans=1).T
    hessian = _curvature(design, rows.weights, probabilities, basis) + _FLAT * np.eye(rank)
    slope = _slope(design, rows.codes, rows.weights, probabilities, basis)
    step = -np.linalg.solve(hessian, slope.ravel()).reshape(slope.shape)
    matrix[kept] += solve_triangular(whitener, step) @ contrasts
    if rows.intercept:
        matrix[0] += (prior.origin - rows.moments.mean[:-1]) @ matrix[1:]
    return Unshrunk(
        sizes=np.sqrt((matrix**2).sum(axis=1) / len(basis)),
        gain=-np.sum(slope * step) / 2,
        extra_dof=held - len(natural) + rank,
        n_rows=n_rows,
        rank=rank,
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LogisticDensity(OfRows[Rows]):
    """Prior times likelihood.

    With more than two classes, ``curvature_root`` is that of the contrasts, term by term.
    """

    prior: Normal | None

    @property
    def cost(self) -> int:  # type: ignore[override]  # noqa: D102
        rows = self.require_rows()
        return len(rows.codes) * (rows.n_classes - 1)

    def deviations(self, x: Floats) -> Floats:  # noqa: D102
        contrasts = class_contrasts(self.layout)
        terms = len(self.curvature_root) // len(contrasts)
        free = super().deviations(x).reshape(len(x), terms, len(contrasts))
        return _points(self.layout, free @ contrasts)

    def scores(self, points: Floats) -> Floats:  # noqa: D102
        free = (
            weight_matrices(self.layout, points - self.map_point) @ class_contrasts(self.layout).T
        )
        return self.whitened(free.reshape(len(points), len(self.curvature_root)))

    def gradient(self, x: Floats) -> Floats:
        """Return the gradient of `log_density` at rows of scores."""
        rows, matrices = self.require_rows(), weight_matrices(self.layout, self.values(x))
        (penalty, centre), contrasts = _penalty(rows, self.prior), class_contrasts(self.layout).T
        pulls = penalty.T @ (penalty @ (rows.centring @ matrices @ contrasts) - centre[:, None])
        slopes = rows.centring.T @ (rows.gradients(matrices) @ contrasts - pulls)
        return self.in_scores(slopes.reshape(len(x), -1))

    def mle(self) -> Estimate:
        """Return the minimiser of the cross-entropy, NaN where there is none or more than one."""
        rows, layout = self.require_rows(), self.layout
        start = weight_matrices(layout, self.map_point)
        if (found := _maximise(rows, None, class_contrasts(layout), start)) is None:
            return Estimate(np.full(layout.size, np.nan), [SEPARABLE])
        matrix = found[0]
        undetermined = rows.span.undetermined(rows.moments.mean[:-1] if rows.intercept else None)
        matrix[undetermined] = np.nan
        notes = [f"The MLE is not unique: {_collinear(rows, layout)}."]
        return Estimate(_points(layout, matrix), notes if undetermined.any() else [])

    def log_likelihood(self, points: Floats) -> Floats:
        """Return the log probability of the rows' classes at each point."""
        return self.require_rows().log_likelihood(weight_matrices(self.layout, points))

    def _logpdf(self, points: Floats) -> Floats:
        total = self.log_likelihood(points)
        if (prior := self.prior) is None:
            return total
        free = weight_matrices(self.layout, points) @ class_contrasts(self.layout).T
        coef = free[..., int("intercept" in self.layout.slices) :, :]
        gaps = coef.swapaxes(-1, -2) - prior.coef_mean
        total = total + _log_normal(gaps, prior.coef_sd**2).sum(axis=(-1, -2))
        if prior.intercept_variance is None:
            return total
        heights = free[..., 0, :] + prior.origin @ coef - prior.intercept_mean
        return total + _log_normal(heights, prior.intercept_variance).sum(axis=-1)


def _log_normal(values: Floats, variance: Floats | float) -> Floats:
    return -(values**2 / variance + np.log(2 * np.pi * variance)) / 2
