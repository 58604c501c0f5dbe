"""Coefficients and group effects given the scalars, for many values of those at once.

The largest grouping's effects are integrated out one group at a time. What remains is one small
system in the *shared* unknowns: the other groupings' effects, and the coefficients. Arrays of small
matrices, one for each group, keep their two matrix axes first, so that arithmetic runs along rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats
from bayestwin.closed_form.multilevel.scalars import Scalars
from bayestwin.sufficient_statistics.multilevel.blocks import BLOCK_VALUES, Blocks
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics


def whitener(covariance: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor of matrices on the first two axes."""
    result = np.zeros(covariance.shape)
    for k in range(len(covariance)):
        result[k, k], variance = 1, covariance[k, k]
        for j in range(k):
            overlap = (result[j, : j + 1] * covariance[: j + 1, k]).sum(axis=0)
            result[k, : j + 1] -= overlap * result[j, : j + 1]
            variance = variance - overlap**2
        result[k, : k + 1] /= np.sqrt(variance)
    return result


def log_diagonal(matrices: Floats) -> Floats:
    """Return the log determinants of triangular matrices on the first two axes."""
    return np.log(matrices.diagonal().T).sum(axis=0).T


def _cholesky(matrices: Floats) -> Floats:
    """Return lower factors, and NaN where scalars far in the tails leave too few digits for one."""
    try:
        lower = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])
    if (lost := lower.diagonal(0, 1, 2) ** 2 < 1e-11 * matrices.diagonal(0, 1, 2)).any():
        lower[lost.any(axis=1)] = np.nan
    return lower


def _inverted(lower: Floats) -> Floats:
    """Invert triangular matrices: one at a time or, if they are small and many, a row at a time."""
    size = lower.shape[-1]
    if size >= min(12, len(lower)):
        return np.array([lapack.dtrtri(each.T)[0].T for each in lower]).reshape(lower.shape)
    rows, result = lower.transpose(1, 2, 0).copy(), np.zeros((size, size, len(lower)))
    for k, row in enumerate(rows):
        result[k] = -np.einsum("jm,jim->im", row[:k], result[:k])
        result[k, k] = 1
        result[k] /= row[k]
    return result.transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class Shared:
    """The shared unknowns' means (m, d) and a root (m, d, d) of their covariance."""

    mean: Floats
    root: Floats
    log_marginal: Floats


class GaussianBlock:
    """The likelihood with the effects integrated out, and the Gaussian posterior that goes with it.

    Terms and target are measured from their means throughout. ``typical`` is one row of the
    scalars' logs near the posterior: the coefficients are whitened there, so that no digits are
    lost to collinear columns or to a strong signal.
    """

    def __init__(
        self, statistics: MultilevelStatistics, blocks: Blocks, scalars: Scalars, typical: Floats
    ) -> None:
        self.blocks, self.scalars, self.centre = blocks, scalars, statistics.centre
        n_groups, q, width = blocks.shared.shape
        self.n_others = width - len(self.centre)
        self._constant = (statistics.log_precision - statistics.count * np.log(2 * np.pi) + 1) / 2

        prior, labels = scalars.prior, list(statistics.coef_labels)
        _, means, sds = prior.coefficients.stated(labels, intercept=True)
        belief = np.column_stack([np.eye(len(sds)), means])
        belief[0, 1:] += np.append(prior.origin_of(labels), 0) - self.centre[1:]
        self._prior_rows = belief / sds[:, None]
        belief = np.pad(self._prior_rows, ((0, 0), (self.n_others, 0)))

        noise = scalars.noise_variance(typical)[0]
        root = scalars.roots(typical, self.centre)[blocks.main][0]
        between = blocks.shared / np.sqrt(noise + ((blocks.own @ root) ** 2).sum(2, keepdims=True))
        rows = np.vstack([belief, blocks.within / np.sqrt(noise), between.reshape(-1, width)])
        upper = np.linalg.qr(rows[:, self.n_others :], mode="r")
        upper[-1, -1] = 1
        self._basis = np.eye(width)
        self._basis[self.n_others :, self.n_others :] = np.linalg.inv(upper)
        self._log_volume = -np.log(np.abs(upper.diagonal()[:-1]) * sds).sum()
        belief, within = (
            (each @ self._basis).T @ (each @ self._basis) for each in (belief, blocks.within)
        )

        # Groups with the same design are weighted alike, so their cross products are added first.
        keys = blocks.own.ravel().view(f"V{8 * q * q}" if q > 1 else float)
        _, first, design, counts = np.unique(keys, True, True, True)
        size = q * width
        BLOCK_VALUES.check(len(first) * size**2)
        flat = (blocks.shared @ self._basis).reshape(n_groups, size)
        columns = (design[:, None] * size + np.arange(size)).ravel()
        spread = csr_array((flat.ravel(), columns, size * np.arange(n_groups + 1)))
        products = (spread.T @ flat).reshape(len(first), q, width, q, width)
        # The rows within groups count as one more design, on which no effect bears.
        products = np.concatenate([products, np.zeros_like(products[:1])])
        products[-1, 0, :, 0] = within
        self._products = products.transpose(1, 3, 0, 2, 4).reshape(-1, width**2)
        self._designs = np.dstack([blocks.own[first].transpose(1, 2, 0), np.zeros((q, q))])
        self._counts = np.append(counts, statistics.count / q - n_groups)
        # The target's extra 1 keeps the system definite where the residuals vanish.
        self._ones = np.diag(np.r_[np.ones(self.n_others), np.zeros(len(sds)), 1])
        self._belief = belief + self._ones
        self.cost = len(first) * q * q + width**2

    def _mixed(self, matrices: Floats, roots: list[Floats]) -> Floats:
        """Multiply the rows of the other groupings' effects by a small matrix for each grouping."""
        start = 0
        for at, (factor, root) in enumerate(zip(self.scalars.factors, roots, strict=True)):
            if at != self.blocks.main:
                rows = matrices[:, start : start + factor.size]
                if len(factor.terms) == 1:
                    rows *= root
                else:
                    by_term = rows.reshape(len(root), len(factor.terms), -1)
                    rows[:] = (root @ by_term).reshape(rows.shape)
                start += factor.size
        return matrices

    def _weights(self, noise: Floats, root: Floats) -> tuple[Floats, Floats]:
        """Return the precisions of each design's rows, flattened, and their log determinants."""
        q, _, n_designs = self._designs.shape
        if q == 1:
            weights = 1 / (noise[:, None] + (root[:, 0] * self._designs[0]) ** 2)
            return weights, np.log(weights)
        loading = (root.mT.reshape(-1, q) @ self._designs).reshape(q, -1, q, n_designs)
        covariance = np.einsum("amcp,bmcp->abmp", loading, loading)
        np.einsum("aamp->amp", covariance)[:] += noise[:, None]
        white = whitener(covariance)
        weights = np.einsum("camp,cbmp->mabp", white, white).reshape(len(noise), -1)
        return weights, 2 * log_diagonal(white)

    def _factorised(self, logs: Floats, prior: bool) -> tuple[Floats, Floats]:
        """Return the factor of the shared system, and the log likelihood's other terms."""
        noise, roots = self.scalars.noise_variance(logs), self.scalars.roots(logs, self.centre)
        weights, log_determinants = self._weights(noise, roots[self.blocks.main])
        system = (weights @ self._products).reshape(-1, *self._basis.shape)
        if self.n_others:
            transposed = [root.mT for root in roots]
            system = self._mixed(self._mixed(system, transposed).mT, transposed).mT
        system += self._belief if prior else self._ones
        lower = _cholesky(system)
        return lower, self._constant + (log_determinants @ self._counts - lower[:, -1, -1] ** 2) / 2

    def _integrated(self, lower: Floats, rest: Floats) -> Floats:
        return rest + self._log_volume - log_diagonal(lower[:, :-1, :-1].T)

    def log_marginal(self, logs: Floats) -> Floats:
        """Return the log likelihood of scalars, with effects and coefficients integrated out."""
        return blockwise(lambda at: self._integrated(*self._factorised(at, True)), self.cost, logs)

    def log_profile(self, logs: Floats, *, prior: bool) -> Floats:
        """Return it with the coefficients at their best values, with or without their prior."""

        def some(logs: Floats) -> Floats:
            lower, rest = self._factorised(logs, prior)
            return rest - log_diagonal(lower[:, : self.n_others, : self.n_others].T)

        return blockwise(some, self.cost, logs)

    def log_likelihood(self, logs: Floats, fixed: Floats) -> Floats:
        """Return it with the intercept and coefficients at these values."""
        given = self.shared(logs, fixed_only=True)
        scores = np.linalg.solve(given.root, (fixed - given.mean)[..., None])
        doubts = fixed @ self._prior_rows[:, :-1].T - self._prior_rows[:, -1]
        change = (doubts**2 - scores[..., 0] ** 2).sum(axis=1) / 2
        return self.log_profile(logs, prior=True) + change

    def shared(self, logs: Floats, *, prior: bool = True, fixed_only: bool = False) -> Shared:
        """Return the distribution of the shared unknowns, or of just their coefficients."""
        lower, rest = self._factorised(logs, prior)
        log_marginal = self._integrated(lower, rest)
        lower[:, -1, -1], at = 1, slice(self.n_others if fixed_only else 0, None)
        corner, basis = lower[:, at, at], self._basis[self.n_others :, self.n_others :]
        corner[~np.isfinite(log_marginal)] = np.eye(corner.shape[-1])
        both = np.ascontiguousarray(_inverted(corner).mT)
        both[:, -len(basis) :] = basis @ both[:, -len(basis) :]
        if not fixed_only:
            both = self._mixed(both, self.scalars.roots(logs, self.centre))
        return Shared(-both[:, :-1, -1], both[:, :-1, :-1], log_marginal)

    def own(self, logs: Floats, groups: slice | np.ndarray) -> tuple[Floats, Floats]:
        """Return roots of some main groups' covariances, and their gains: (q, q, m, groups).

        Given the shared unknowns, a group's mean is its gain times the residuals of its rows.
        """
        sd = np.sqrt(self.scalars.noise_variance(logs))[:, None]
        root = self.scalars.roots(logs, self.centre)[self.blocks.main]
        design, q = self.blocks.own[groups].transpose(1, 2, 0), root.shape[-1]
        if q == 1:
            variance = root[:, 0] ** 2 / (1 + (root[:, 0] / sd * design) ** 2)
            return np.sqrt(variance)[None], (variance * design / sd**2)[None]
        # Gram-Schmidt on the rows and the prior. Their cross products would lose the prior where
        # a group has fewer rows than terms, and the noise is slight.
        columns = np.zeros((q, 2 * q, len(logs), design.shape[-1]))
        columns[:, :q] = np.matmul(root.mT / sd[:, None], design[:, None]).transpose(2, 0, 1, 3)
        for k, column in enumerate(columns):
            column[q + k] = 1
            for earlier in columns[:k]:
                column -= np.einsum("amg,amg->mg", earlier, column) * earlier
            column /= np.sqrt(np.einsum("amg,amg->mg", column, column))
        half = np.einsum("mac,dcmg->admg", root, columns[:, q:])
        return half, np.einsum("admg,dcmg->acmg", half, columns[:, :q]) / sd
