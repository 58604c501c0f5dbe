"""The lasso's exact mode, by an active-set method, its log density and its predictions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.known_mode import KnownMode
from bayestwin.closed_form.regression_classical import Classical
from bayestwin.errors import listing
from bayestwin.layout import Layout
from bayestwin.marginals import Normal
from bayestwin.priors import Laplace
from bayestwin.priors.shrinkage_default import Unshrunk
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products

_SLACK = 1e-10  # in the optimality conditions, and in deciding that a column depends on others


class _ActiveSet:
    """Minimises ``|matrix @ coef - target|**2 / 2 + sum(abs(coef))`` in finitely many steps.

    With the signs of the nonzero coefficients fixed, the problem is least squares. The method moves
    towards that solution, dropping any coefficient that reaches zero on the way; then it admits the
    column that the residual pulls hardest. The active columns stay independent, and their QR
    factors are updated as they come and go.
    """

    def __init__(self, matrix: Floats, target: Floats, start: Floats) -> None:
        self.matrix, self.target, self.coef = matrix, target, start.copy()
        self.signs, self.active = np.sign(start), np.flatnonzero(start).tolist()
        self.q, self.r = qr(matrix[:, self.active])

    def _triangle(self, right: Floats, *, transposed: bool = False) -> Floats:
        size = len(self.active)
        return solve_triangular(self.r[:size], right[:size], trans=int(transposed))

    def _advance(self, direction: Floats, longest: float) -> float | None:
        """Move the active coefficients. If one reaches zero, drop it and return the distance."""
        now = self.coef[self.active]
        shrinking = direction * self.signs[self.active] < 0
        room = np.divide(-now, direction, out=np.full(len(now), np.inf), where=shrinking)
        if room.min(initial=np.inf) > longest:
            return None
        place = int(room.argmin())
        self.coef[self.active] = now + room[place] * direction
        self.coef[self.active.pop(place)] = 0
        self.q, self.r = qr_delete(self.q, self.r, place, which="col")
        return float(room[place])

    def _settle(self) -> Floats:
        """Reach the minimum over the active columns, and return the residual's pull on each."""
        while True:
            rotated = self.q.T @ self.target
            held_back = self._triangle(self.signs[self.active], transposed=True)
            best = self._triangle(rotated[: len(held_back)] - held_back)
            if self._advance(best - self.coef[self.active], 1.0) is None:
                self.coef[self.active] = best
                # Built from its parts, the residual keeps its digits however close the fit is.
                rotated[: len(held_back)] = held_back
                return self.matrix.T @ (self.q @ rotated)

    def _combination(self, column: int) -> Floats | None:
        """Express a column by the active ones, if it depends on them."""
        rotated = self.q.T @ self.matrix[:, column]
        if np.linalg.norm(rotated[len(self.active) :]) > _SLACK * np.linalg.norm(rotated):
            return None
        weights = self._triangle(rotated)
        shares = np.abs(weights) * np.linalg.norm(self.r, axis=0)
        return np.where(shares > _SLACK * np.linalg.norm(rotated), weights, 0)

    def solve(self) -> tuple[Floats, Mask]:
        """Return a minimiser, and the coefficients in which other minimisers differ from it."""
        visited = set()
        while True:
            pull = self._settle()
            pull[self.active] = 0
            column, pattern = int(np.abs(pull).argmax()), np.sign(self.coef).astype(np.int8)
            # Each round lowers the objective, so only rounding can bring a pattern back.
            if abs(pull[column]) <= 1 + _SLACK or pattern.tobytes() in visited:
                return self.coef, self._interchangeable(pull)
            visited.add(pattern.tobytes())
            self.signs[column] = sign = np.sign(pull[column])
            if (weights := self._combination(column)) is not None:
                # Trade it for the active columns: the fit stays, and the penalty falls.
                self.coef[column] = sign * self._advance(-sign * weights, np.inf)
            place = len(self.active)
            self.q, self.r = qr_insert(self.q, self.r, self.matrix[:, column], place, which="col")
            self.active.append(column)

    def _interchangeable(self, pull: Floats) -> Mask:
        """Find columns that could stand in for active ones at no change in fit or penalty."""
        found = np.zeros(len(pull), dtype=bool)
        for column in np.flatnonzero(np.abs(pull) >= 1 - _SLACK):
            if (weights := self._combination(int(column))) is not None:
                found[column] = True
                found[self.active] |= weights != 0
        return found


def _minimise(matrix: Floats, target: Floats, start: Floats, shrunk: Mask) -> tuple[Floats, Mask]:
    """Do as `_ActiveSet.solve` does, with a penalty on the ``shrunk`` coefficients alone."""
    coef, tied = start.copy(), np.zeros(len(start), dtype=bool)
    if shrunk.all():
        return _ActiveSet(matrix, target, start).solve() if len(matrix) else (coef, tied)
    # Least squares settles the others, so project their columns out.
    q, r = qr(matrix[:, ~shrunk])
    size, matrix, target = r.shape[1], q.T @ matrix[:, shrunk], q.T @ target
    rest = matrix[size:], target[size:], start[shrunk], shrunk[shrunk]
    coef[shrunk], tied[shrunk] = _minimise(*rest)
    coef[~shrunk] = solve_triangular(r[:size], target[:size] - matrix[:size] @ coef[shrunk])
    return coef, tied


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LassoDensity(KnownMode):
    """Prior times likelihood. ``undetermined`` marks the components in which the modes differ."""

    likelihood: Classical
    prior: Laplace
    undetermined: Mask
    kinked = ("coef",)

    def _logpdf(self, points: Floats) -> Floats:
        prior, coef = self.prior, points[..., self.layout.slices["coef"]]
        logs = -np.abs(coef) / prior.coef_scale - np.log(2 * prior.coef_scale)
        at, means, sds = prior.normal_part(self.layout.coords["column"])
        logs[..., at] = Normal(means, sds).logpdf(coef[..., at])
        total = logs.sum(axis=-1)
        if (variance := prior.intercept_variance) is not None:
            gap = points[..., 0] + coef @ prior.origin - prior.intercept_mean
            total = total - (gap**2 / variance + np.log(2 * np.pi * variance)) / 2
        return total + self.likelihood.log_likelihood(points)

    def mode(self) -> Floats:  # noqa: D102
        return np.where(self.undetermined, np.nan, self.peak)

    @property
    def notes(self) -> list[str]:  # noqa: D102
        tied = listing(self.layout.labels[index] for index in np.flatnonzero(self.undetermined))
        note = (
            f"The mode is not unique in {tied}: collinear columns can trade places. coef_ holds "
            "one of the modes, which all fit the rows alike."
        )
        return [note, *super().notes] if tied else super().notes


def solve(
    likelihood: Classical, prior: Laplace, layout: Layout, fit: LeastSquares | None = None
) -> LassoDensity:
    """Return the posterior density, for an expanded prior and a known noise variance.

    ``fit`` is `LeastSquares.resolved` of the likelihood's moments, if that is at hand.
    """
    moments, intercept, scale = likelihood.moments, likelihood.intercept, prior.coef_scale
    assert likelihood.noise_variance is not None
    if fit is None or moments.epsilons is not None:  # the mode is that of the rows as rounded
        fit = LeastSquares.of(cross_products(moments, centred=intercept))
    # In units of the noise and of the prior's scales, every penalty is 1.
    matrix = fit.root[fit.independent] * scale / np.sqrt(likelihood.noise_variance)
    start = fit.coef.high / scale
    target = matrix @ start

    # The rows say how high the line is at their centre, and the prior how high at its origin.
    centre, height = moments.mean[:-1], moments.mean[-1]
    variance = likelihood.noise_variance / moments.count
    if prior.intercept_variance is not None:
        run, rise = prior.origin - centre, prior.intercept_mean - height
        both = variance + prior.intercept_variance
        if run.any():  # two heights imply a slope, which counts as one more row
            matrix = np.vstack([matrix, run * scale / np.sqrt(both)])
            target = np.append(target, rise / np.sqrt(both))
        share = variance / both
        centre, height = centre + share * run, height + share * rise
        variance = share * prior.intercept_variance

    at, means, sds = prior.normal_part(layout.coords["column"])
    identity, shrunk = np.eye(len(start)), np.ones(len(start), dtype=bool)
    if len(at):  # a normal prior counts as a row too
        matrix = np.vstack([identity[at] * scale / sds[:, None], matrix])
        target, shrunk[at] = np.append(means / sds, target), False
    peak, undetermined = _minimise(matrix, target, start, shrunk)
    peak = peak * scale
    # A normal prior of the same variance stands in for the Laplace one.
    root = np.linalg.qr(np.vstack([matrix, identity[shrunk] / np.sqrt(2)]), "r") / scale
    if intercept:
        level = np.append(1, centre) / np.sqrt(variance)
        root = np.vstack([level, np.column_stack([np.zeros(len(root)), root])])
        peak = np.append(height - centre @ peak, peak)
        shifts = centre[undetermined].any() and np.isnan(likelihood.estimates().point[0])
        undetermined = np.append(shifts, undetermined)
    return LassoDensity(
        layout=layout,
        peak=peak,
        curvature_root=root,
        likelihood=likelihood,
        prior=prior,
        undetermined=undetermined,
    )


def unshrunk(density: LassoDensity, fit: LeastSquares) -> Unshrunk:
    """Return what this least-squares fit makes of the rows, beside this mode."""
    likelihood, coef = density.likelihood, density.peak[density.layout.slices["coef"]]
    moments, intercept = likelihood.moments, likelihood.intercept
    assert likelihood.noise_variance is not None
    misfit = fit.root @ (fit.coef.high - coef)
    spreads = moments.spreads(centred=intercept)[:-1]
    spreads = np.where(spreads > 0, spreads, 1)
    sizes = np.abs(fit.shortest_coef(spreads)) / spreads
    sizes[density.prior.normal_part(density.layout.coords["column"])[0]] = 0
    return Unshrunk(
        sizes=sizes,
        gain=misfit @ misfit / (2 * likelihood.noise_variance),
        extra_dof=fit.rank - int(np.count_nonzero(coef)),
        n_rows=moments.n_observations,
        rank=fit.rank + intercept,
    )


def path(density: LassoDensity) -> tuple[Floats, Floats]:
    """Return multiples of the penalty, up to one that leaves only zeros, and the coef at each."""
    likelihood, prior, layout = density.likelihood, density.prior, density.layout
    pulls = cross_products(likelihood.moments, centred=likelihood.intercept).high[:-1, -1]
    last = (np.abs(pulls) * prior.coef_scale).max(initial=0) / likelihood.noise_variance or 1.0
    multiples = np.geomspace(min(last / 1000, 0.5), max(1.5 * last, 2), 40)
    priors = [replace(prior, coef_scale=prior.coef_scale / multiple) for multiple in multiples]
    peaks = np.array([solve(likelihood, each, layout).peak for each in priors])
    return multiples, peaks[:, layout.slices["coef"]]


def noisy_quantiles(heights: Floats, sd: Floats, probabilities: Floats) -> Floats:
    """Return quantiles of a new observation, from draws of the line's height: (row, draw).

    ``sd`` is each row's noise sd. ``probabilities`` is a column, and the result has a row for each.
    """
    from scipy.optimize import elementwise  # slow to import

    def excess(at: Floats, row: Integers, probability: Floats) -> Floats:
        return special.ndtr(at[..., None] - scaled[row]).mean(axis=-1) - probability

    centre = heights.mean(axis=1)
    scaled, scores = (heights - centre[:, None]) / sd[:, None], special.ndtri(probabilities)
    bracket = scaled.min(axis=1) + scores - 1, scaled.max(axis=1) + scores + 1
    found = elementwise.find_root(
        excess, bracket, args=(np.arange(len(heights)), probabilities), tolerances={"xatol": 1e-4}
    )
    return centre + sd * found.x
