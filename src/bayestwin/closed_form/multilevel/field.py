"""The latent field: the intercept, the coefficients and the group effects, given the covariances.

`Elimination` leaves a small system in the *corner* unknowns: the small groupings' effects, the
intercept and the coefficients. Here the noise and the priors are added to it, and it is solved.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blocks, blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.covariances import Covariances, moved
from bayestwin.closed_form.multilevel.elimination import Eliminated, Elimination
from bayestwin.closed_form.multilevel.interpolation import Interpolation
from bayestwin.closed_form.multilevel.matrices import cholesky, log_diagonal, mix, solve_lower
from bayestwin.priors.multilevel import Multilevel
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics

_DRAWN_TOGETHER = 2**22  # values, where one set of factorisations serves any number of draws


@dataclass(frozen=True, eq=False)
class _Corner:
    """The corner unknowns' means (m, k), which end with -1, and a root (m, k, k - 1)."""

    mean: Floats
    root: Floats
    log_marginal: Floats


@dataclass(frozen=True, eq=False)
class Sums:
    """Weighted sums of the field: their constants, weights (k, r) on the corner, and all else."""

    offset: Floats
    corner: Floats
    eliminated: Any
    bundle: int

    def take(self, entries: Integers) -> "Sums":
        """Return some interpolated sums that are not in bundles."""
        return Sums(self.offset[entries], self.corner[:, entries], self.eliminated.take(entries), 1)


class LatentField:
    """The likelihood with the effects integrated out, and the Gaussian posterior that goes with it.

    The field's components are in the layout's order. Inside, terms and target are measured from
    their means, and the coefficients are whitened at some ``typical`` covariances, so that no
    digits are lost to collinear columns or to a strong signal.

    Attributes
    ----------
    exact, interpolation
        The elimination, and what stands in for it if that is set.
    """

    def __init__(
        self,
        statistics: MultilevelStatistics,
        arrangement: Arrangement,
        prior: Multilevel,
        typical: Covariances,
    ) -> None:
        self.statistics, self.centre = statistics, statistics.centre
        k, labels = arrangement.corner.shape[-1], list(statistics.coef_labels)
        self.n_fixed, self._n_small = len(self.centre) - 1, k - len(self.centre)
        self._constant = (statistics.log_precision - statistics.count * np.log(2 * np.pi)) / 2

        _, means, sds = prior.coefficients.stated(labels, intercept=True)
        belief = np.column_stack([np.eye(len(sds)), means])
        belief[0, 1:] += np.append(prior.origin_of(labels), 0) - self.centre[1:]
        self._prior_rows = belief / sds[:, None]

        line = slice(self._n_small, None)
        loadings = arrangement.own @ typical.roots[arrangement.ordering.first][0]
        between = arrangement.corner[..., line] / np.sqrt(1 + (loadings**2).sum(2, keepdims=True))
        rows = np.vstack([arrangement.within[:, line], between.reshape(-1, len(self.centre))])
        upper = np.linalg.qr(np.vstack([self._prior_rows, rows / typical.sd[0]]), mode="r")
        upper[-1, -1] = 1
        self._basis = np.eye(k)
        self._basis[line, line] = np.linalg.inv(upper)
        self._log_volume = -np.log(np.abs(upper.diagonal()[:-1]) * sds).sum()
        belief = self._prior_rows @ self._basis[line]
        # The target's extra 1 keeps the system definite where the residuals vanish.
        self._ones = np.diag(np.r_[np.ones(self._n_small), np.zeros(len(sds)), 1])
        self._belief = belief.T @ belief + self._ones
        self.exact = Elimination(arrangement, statistics.all_factors, self._basis)
        self.interpolation: Interpolation | None = None

    @property
    def cost(self) -> int:
        """The number of values held for one value of the hyperparameters."""
        return 4 * self._basis.size + 200 if self.interpolation else self.exact.cost

    # The corner.

    def _eliminated(self, given: Covariances) -> Eliminated[Any]:
        return (self.interpolation or self.exact).at(given.roots)

    def _mixed(self, matrices: Floats, given: Covariances, *, transposed: bool) -> Floats:
        """Multiply the small groupings' rows, in place, by the roots of their covariances."""
        stage = self.exact.stages[-1]
        roots = [given.roots[at] * given.sd for at in stage.factors]
        roots = [root.mT if transposed else root for root in roots]
        return mix(matrices[:, None], roots, stage.counts)[:, 0]

    def _factor(self, given: Covariances, eliminated: Eliminated[Any], prior: bool) -> Floats:
        """Return the Cholesky factor of the corner's system, whose last pivot holds the squares."""
        system = eliminated.corner / given.noise[:, None, None]
        if self._n_small:
            system = self._mixed(system, given, transposed=True)
            self._mixed(system.mT, given, transposed=True)
        system += self._belief if prior else self._ones
        return cholesky(system)

    def _log_terms(
        self, given: Covariances, eliminated: Eliminated[Any], lower: Floats, n_integrated: int
    ) -> tuple[Floats, Floats]:
        """Return the two terms of `profile`, with so many corner unknowns integrated out."""
        volume = eliminated.log_determinant + self.statistics.count * np.log(given.noise)
        pivots = log_diagonal(lower[:, :n_integrated, :n_integrated].T)
        return self._constant - volume / 2 - pivots, lower[:, -1, -1] ** 2 - 1

    def _integrated(self, given: Covariances, eliminated: Eliminated[Any], lower: Floats) -> Floats:
        rest, squares = self._log_terms(given, eliminated, lower, -1)
        return rest - squares / 2 + self._log_volume

    def _corner(
        self,
        given: Covariances,
        eliminated: Eliminated[Any],
        *,
        prior: bool = True,
        fixed_only: bool = False,
    ) -> _Corner:
        """Return the whitened corner unknowns' distribution, or just the coefficients'."""
        lower = self._factor(given, eliminated, prior)
        log_marginal = self._integrated(given, eliminated, lower)
        lower[:, -1, -1], at = 1, slice(self._n_small if fixed_only else 0, None)
        lower, identity = lower[:, at, at], np.eye(len(self._basis))[at, at]
        lower[~np.isfinite(log_marginal)] = identity
        both = np.ascontiguousarray(solve_lower(lower, identity, transposed=True))
        if not fixed_only:
            self._mixed(both, given, transposed=False)
        return _Corner(-both[..., -1], both[..., :-1], log_marginal)

    def _line(self, given: Covariances) -> _Corner:
        """Return the distribution of the height at the centre, and of the coefficients."""
        found = self._corner(given, self._eliminated(given), fixed_only=True)
        basis = self._basis[self._n_small : -1, self._n_small :]
        return _Corner(found.mean @ basis.T, basis @ found.root, found.log_marginal)

    # Likelihoods.

    def log_marginal(self, given: Covariances) -> Floats:
        """Return the log likelihood with the whole field integrated out."""

        def some(given: Covariances) -> Floats:
            eliminated = self._eliminated(given)
            return self._integrated(given, eliminated, self._factor(given, eliminated, True))

        return blockwise(some, self.cost, given)

    def profile(self, given: Covariances, *, prior: bool) -> tuple[Floats, Floats]:
        """Return ``a`` and ``b`` of the log likelihood ``a - b / 2``, effects integrated out.

        The coefficients are at their best values, with or without their ``prior``. ``b`` is a sum
        of squares over the noise variance.
        """

        def some(given: Covariances) -> Floats:
            eliminated = self._eliminated(given)
            lower = self._factor(given, eliminated, prior)
            return np.transpose(self._log_terms(given, eliminated, lower, self._n_small))

        rest, squares = blockwise(some, self.cost, given).T
        return rest, squares

    def log_likelihood(self, given: Covariances, fixed: Floats) -> Floats:
        """Return it with the intercept and the coefficients at these values."""

        def change(given: Covariances, fixed: Floats) -> Floats:
            line = self._line(given)
            scores = np.linalg.solve(line.root, (fixed - line.mean)[..., None])
            doubts = fixed @ self._prior_rows[:, :-1].T - self._prior_rows[:, -1]
            return (doubts**2 - scores[..., 0] ** 2).sum(axis=1) / 2

        fixed = moved(fixed, self.centre[1:-1])
        fixed[:, 0] -= self.centre[-1]
        rest, squares = self.profile(given, prior=True)
        return rest - squares / 2 + blockwise(change, self.cost, given, fixed)

    def prior_fall(self, fixed: Floats) -> float:
        """Return how far the log prior of an intercept and coefficients lies below its greatest."""
        centred = np.append(moved(fixed[None], self.centre[1:-1]), -1)
        centred[0] -= self.centre[-1]
        return float(np.sum((self._prior_rows @ centred) ** 2) / 2)

    def fixed(self, given: Covariances) -> tuple[Floats, Floats, Floats]:
        """Return `log_marginal`, and the means and variances of the intercept and coefficients."""

        def some(given: Covariances) -> Floats:
            line = self._line(given)
            means, root = (moved(each, -self.centre[1:-1]) for each in (line.mean, line.root))
            means[:, 0] += self.centre[-1]
            return np.column_stack([line.log_marginal, means, np.vecdot(root, root)])

        values = blockwise(some, self.cost, given)
        return values[:, 0], values[:, 1 : 1 + self.n_fixed], values[:, 1 + self.n_fixed :]

    # The whole field.

    @cached_property
    def _places(self) -> list[Integers]:
        """The components (terms, groups) of the line, and then of each grouping."""
        places: list[Integers] = [np.arange(self.n_fixed)[:, None]]
        start = self.n_fixed
        for factor in self.statistics.factors:
            places.append(start + np.arange(factor.size).reshape(len(factor.terms), -1))
            start += factor.size
        return places

    @cached_property
    def _order(self) -> Integers:
        """The component behind each eliminated effect, and then behind each corner unknown."""
        (line, *effects), order = self._places, self.exact.arrangement.ordering
        by_group = [effects[at].T for at in (order.first, *order.nested) if at < len(effects)]
        by_term = [effects[at] for at in (*order.crossed, *order.small)]
        return np.concatenate([*by_group, *by_term, line], None)

    @cached_property
    def _to_zero(self) -> sparse.csr_array:
        """Maps heights at the centre to those at 0. Twice the identity less it maps them back."""
        terms, size = (
            [range(self.n_fixed), *(x.terms for x in self.statistics.factors)],
            len(self._order),
        )
        entries = [
            np.broadcast_arrays(-self.centre[list(own), None], at[0], at)
            for own, at in zip(terms, self._places, strict=True)
        ]
        entries.append((np.ones(size), np.arange(size), np.arange(size)))
        values, rows, columns = (np.concatenate(each, None) for each in zip(*entries, strict=True))
        return sparse.csr_array((values, (rows, columns)), (size, size))

    def sums(self, weights: sparse.csr_array, *, centred: bool = False, bundle: int = 1) -> Sums:
        """Prepare weighted sums of the components, in bundles as `Elimination.sums` takes them.

        If ``centred``, the terms and the target are measured from their means.
        """
        offset = np.zeros(weights.shape[0])
        if not centred:
            offset, weights = (
                self.centre[-1] * weights[:, [0]].toarray()[:, 0],
                weights @ self._to_zero,
            )
        ordered, split = weights[:, self._order], self.exact.size
        eliminated = (self.interpolation or self.exact).sums(ordered[:, :split], bundle)
        corner = (ordered[:, split:] @ self._basis[:-1]).T
        return Sums(offset, np.ascontiguousarray(corner), eliminated, bundle)

    def moments(self, sums: Sums, given: Covariances) -> tuple[Floats, Floats]:
        """Return r sums' means (m, r), and their covariances (m, t, r) within their bundles."""
        (k, count), t = sums.corner.shape, sums.bundle

        def some(given: Covariances) -> Floats:
            eliminated = self._eliminated(given)
            corner, both = self._corner(given, eliminated), eliminated.project(sums.eliminated)
            net, result = both[:, :k] + sums.corner, both[:, k - 1 :]
            spread = corner.root.mT @ net
            result[:, 0] = sums.offset + np.einsum("md,mdr->mr", corner.mean, net)
            result[:, 1:] *= given.noise[:, None, None]
            if t == 1:
                result[:, 1] += np.einsum("mdr,mdr->mr", spread, spread)
            else:
                bundled = spread.reshape(len(given), k - 1, -1, t).swapaxes(1, 2)
                result[:, 1:] += (bundled.mT @ bundled).reshape(len(given), count, t).mT
            result[~np.isfinite(corner.log_marginal)] = np.nan
            return result.copy()

        width = k if self.interpolation else self.exact.width
        both = blockwise(some, self.cost + count * (width + t), given)
        return both[:, 0], both[:, 1:]

    def draw(self, given: Covariances, rng: np.random.Generator | None, *, prior: bool) -> Floats:
        """Return a draw for each value of the hyperparameters or, without ``rng``, the means."""
        size = len(self._order)
        runs = blocks(len(given), self.cost + 2 * self.exact.products.corner.size)
        if self.interpolation:
            runs = blocks(
                len(given), self.cost + len(self.exact.products.corner) + size, _DRAWN_TOGETHER
            )
        values = np.empty((len(given), size))
        for at in runs:
            eliminated = self._eliminated(some := given[at])
            shape = len(some), size, 1
            scores = rng.standard_normal(shape) if rng else np.zeros(shape)
            first, last = np.split(scores, [self.exact.size], axis=1)
            found = self._corner(some, eliminated, prior=prior)
            corner = found.mean[..., None] + found.root @ last
            both = eliminated.complete(corner, first * some.sd), self._basis[:-1] @ corner
            values[at, self._order] = np.concatenate(both, axis=1)[..., 0]
        values = (self._to_zero @ values.T).T
        values[:, 0] += self.centre[-1]
        return values

    def scores(self, given: Covariances, values: Floats) -> tuple[Floats, Floats]:
        """Return the field's normal scores, and the log density of the field and the rows."""

        def some(given: Covariances, values: Floats) -> Floats:
            eliminated = self.exact.at(given.roots)
            found, (effects, last) = self._corner(given, eliminated), np.hsplit(values, [split])
            corner = np.linalg.solve(self._basis, np.column_stack([last, -np.ones(len(last))]).T).T
            first, volume = eliminated.scores(corner[..., None], effects[..., None])
            root = found.root[:, :-1]
            second = np.linalg.solve(root, (corner - found.mean)[:, :-1, None])
            scores = np.concatenate([first / given.sd, second], axis=1)[..., 0]
            volume -= (
                split * np.log(given.noise) / 2 + np.linalg.slogdet(self._basis[:-1, :-1] @ root)[1]
            )
            normal = (scores**2 + np.log(2 * np.pi)).sum(axis=1) / 2
            return np.column_stack([scores, found.log_marginal + volume - normal])

        values, split = values.copy(), self.exact.size
        values[:, 0] -= self.centre[-1]
        values += values - (self._to_zero @ values.T).T
        cost = self.exact.cost + 2 * self.exact.products.corner.size
        both = blockwise(some, cost, given, values[:, self._order])
        values[:, self._order] = both[:, :-1]
        return values, both[:, -1]
