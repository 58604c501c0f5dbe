"""A Gaussian near the latent field given the hyperparameters, with the leaves summed out.

Newton's method first finds the joint mode of the field and the leaves. That can lie far from the
field's own mode, which is found next by the gradient and the curvature of the summed density.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.integration import sparsity
from bayestwin.integration.field import Differentiable
from bayestwin.integration.leaves import SHIFTS, Leaves, Summed
from bayestwin.integration.newton import newton
from bayestwin.integration.precision import SparsePrecision

_STEP = 1e-5  # of differences of gradients, in conditional sds
_DAMPINGS = (0.01, 0.1, 0.5, 3.0, 100.0)
_AT_ONCE = 2**22  # values


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaussians:
    """The field and the leaves at each of m values of the hyperparameters, on the first axis.

    Attributes
    ----------
    vectors
        The hyperparameters, the field at its mode, and each leaf at its mean given that.
    scales
        Each coordinate's rough sd, given all the others.
    factor
        Of the field's precision.
    roots
        Of shape (m, leaf, width, width): the Cholesky factors of the leaves' covariances.
    slopes
        Of shape (m, leaf, width, neighbour): how the leaves' means follow the field.
    pulls
        Of shape (m, leaf, width): the gradient at the leaves' means, times their roots.
    log_density
        Roughly that of the hyperparameters. NaN where no mode was found.
    """

    vectors: Floats
    scales: Floats
    factor: Floats
    roots: Floats
    slopes: Floats
    pulls: Floats
    log_density: Floats

    @classmethod
    def joined(cls, parts: Sequence["Gaussians"], kept: Any = slice(None)) -> "Gaussians":
        """Return the rows of all the parts, or those of them that are ``kept``."""
        names = [field.name for field in fields(cls)]
        return cls(**{n: np.concatenate([getattr(p, n) for p in parts])[kept] for n in names})


class Laplace:
    """Fits `Gaussians` to a density, each from the nearest that was fitted before.

    ``readings`` marks the coordinates that each term reads, and ``start`` is a vector.

    Attributes
    ----------
    field
        Its coordinates, in the order of its factor.
    neighbours
        Of shape (leaf, most): the entries of the field that each leaf meets, padded with zeros.
    """

    def __init__(
        self,
        leaves: Leaves,
        hyperparameters: Integers,
        field: Integers,
        readings: Any,
        start: Floats,
    ) -> None:
        self.leaves, self.hyperparameters, self._start = leaves, hyperparameters, start
        self._own = own = leaves.coordinates
        met = (leaves.terms @ readings[:, field].astype(float))[:-1]
        apart = readings[leaves.terms[[-1]].indices][:, field].astype(float)
        self.precision = SparsePrecision((met.T @ met + apart.T @ apart).astype(bool))
        self.field, met = field[self.precision.order], met[:, self.precision.order].tocsr()
        degrees = np.diff(met.indptr)
        self._meets = np.arange(degrees.max(initial=0)) < degrees[:, None]
        self.neighbours = np.zeros(self._meets.shape, dtype=int)
        self.neighbours[self._meets] = met.indices
        entries = np.ones(met.nnz), (met.indices, np.flatnonzero(self._meets))
        self._scatter = sparse.csr_array(entries, shape=(len(field), self._meets.size))

        self._colours = sparsity.indicators(self.precision.colours)
        self._moves = np.zeros((len(self._colours) + own.shape[1], len(start)))
        self._moves[: len(self._colours), self.field] = self._colours
        self._moves[len(self._colours) + np.arange(own.shape[1]), own] = 1
        self._shifts = np.random.default_rng(0).integers(
            SHIFTS // 8, SHIFTS * 7 // 8, (len(own), 1)
        )
        self._cost = len(self._moves) * (
            self.leaves.ample * readings.shape[0] + self.neighbours.size
        )
        self._fitted = np.empty((0, 2, len(start)))

    def _reduced(self, slopes: Floats, gradients: Floats) -> Floats:
        """Return gradients (m, any, field) of the field, if the leaves follow it."""
        pulls = np.einsum("mnaw,mcna->nwmc", slopes, gradients[..., self._own])
        pulled = self._scatter @ pulls.reshape(self.neighbours.size, prod(gradients.shape[:2]))
        return gradients[..., self.field] + pulled.T.reshape(*gradients.shape[:2], len(self.field))

    def _followed(self, slopes: Floats, moves: Floats) -> Floats:
        """Return moves of whole vectors, in which the leaves follow these (m, any, field)."""
        whole = np.zeros((*moves.shape[:2], len(self._start)))
        whole[..., self.field] = moves
        whole[..., self._own] = np.einsum("mnaw,mcnw->mcna", slopes, moves[..., self.neighbours])
        return whole

    def _factor(self, slopes: Floats, gradients: Floats, steps: Floats) -> Floats:
        """Return factors (m, entries) from gradients at a point and a step along each colour.

        Where the density is not concave, the diagonal is raised until there is a factor.
        """
        changes = self._reduced(slopes, gradients[:, :1] - gradients[:, 1:])
        factor = self.precision.factorise(changes, steps)
        for damping in _DAMPINGS:
            if (failed := np.isnan(factor).any(axis=0)).any():
                factor = np.where(failed, self.precision.factorise(changes, steps, damping), factor)
        return factor.T

    def _expand(self, density: Differentiable, near: Gaussians, rows: Integers) -> Floats:
        """Match some rows to the joint density's curvature, and return its gradient there."""
        own, colours, n_rows = self._own, self.precision.colours, len(self._colours)
        vectors, scales = near.vectors[rows], near.scales[rows]
        steps = np.maximum(_STEP * scales, 1e-11 * abs(vectors))
        moved = vectors[:, None] + self._moves * steps[:, None]
        gradients = density(moved.reshape(-1, vectors.shape[1]))[1].reshape(moved.shape)
        changes = gradients[:, :1] - gradients[:, 1:]
        curvatures = np.moveaxis(changes[:, n_rows - 1 :, own], 1, -1) / steps[:, own][:, :, None]
        curvatures = np.where(np.isfinite(curvatures), curvatures, np.eye(own.shape[1]))
        sharpness = 1 / scales**2
        sharpness[:, own] = np.diagonal(curvatures, 0, 2, 3)
        sharpness[:, self.field] = changes[:, colours, self.field] / steps[:, self.field]
        near.scales[rows] = scales = np.where(abs(sharpness) > 0, abs(sharpness) ** -0.5, scales)

        units = scales[:, own, None]
        values, axes = np.linalg.eigh(np.nan_to_num(units * curvatures * units.mT))
        covariances = (axes / np.clip(abs(values), 1e-10, 1e2)[..., None, :]) @ axes.mT
        near.roots[rows] = roots = units * np.linalg.cholesky(covariances)
        links = changes[:, colours[self.neighbours][:, None], own[..., None]]
        links *= (self._meets / steps[:, self.field[self.neighbours]])[:, :, None]
        near.slopes[rows] = slopes = -roots @ (roots.mT @ links)
        near.factor[rows] = self._factor(slopes, gradients[:, :n_rows], steps[:, self.field])
        return gradients[:, 0]

    def _field_step(
        self, near: Gaussians, rows: Integers, gradient: Floats
    ) -> tuple[Floats, Floats]:
        """Return Newton's step for the field, which the leaves follow, and its gain."""
        reduced = self._reduced(near.slopes[rows], gradient[:, None])[:, 0]
        step = self.precision.solve(np.ascontiguousarray(near.factor[rows].T), reduced)
        return self._followed(near.slopes[rows], step[:, None])[:, 0], np.vecdot(step, reduced)

    def _begin(self, x: Floats, starts: Floats | None) -> Gaussians:
        """Return Gaussians at the ``starts``, or else at the nearest fit or the first start."""
        first = np.array([self._start, np.ones(len(self._start))])
        vectors, scales = np.repeat(first[:, None], len(x), axis=1)
        if starts is not None:
            vectors = starts.copy()
        vectors[:, self.hyperparameters] = x
        if starts is None and len(self._fitted):
            gaps = self._fitted[:, 0, self.hyperparameters] - x[:, None]
            warm, scales = self._fitted[np.vecdot(gaps, gaps).argmin(axis=1)].swapaxes(0, 1)
            warm[:, self.hyperparameters] = x
            heights = self.leaves.density.density(np.vstack([warm, vectors]))[0].reshape(2, -1)
            vectors = np.where((heights[0] > heights[1])[:, None], warm, vectors)
        shape = len(x), *self._own.shape
        return Gaussians(
            vectors=vectors,
            scales=scales,
            factor=np.full((len(x), len(self.precision.columns)), np.nan),
            roots=np.full((*shape, shape[-1]), np.nan),
            slopes=np.zeros((*shape, self.neighbours.shape[1])),
            pulls=np.zeros(shape),
            log_density=np.zeros(len(x)),
        )

    def _climb_jointly(self, density: Differentiable, near: Gaussians, tolerance: float) -> Mask:
        """Move the vectors to the joint mode of field and leaves. Say which have settled."""

        def step(vectors: Floats, rows: Integers) -> tuple[Floats, Floats]:
            near.vectors[rows] = vectors
            gradient = self._expand(density, near, rows)
            moves, gains = self._field_step(near, rows, gradient)
            pulls = np.vecmat(gradient[:, self._own], near.roots[rows])
            moves[:, self._own] += np.matvec(near.roots[rows], pulls)
            return moves, gains + np.sum(pulls**2, axis=(1, 2))

        ends, _, settled = newton(
            lambda vectors, _: density(vectors)[0],
            step,
            near.vectors,
            tolerance=tolerance,
            most_steps=40,
        )
        near.vectors[:] = ends
        return settled

    def _summed(self, vectors: Floats, roots: Floats) -> Summed:
        roots, shifts = np.moveaxis(roots, 0, -1).copy(), self._shifts.repeat(len(vectors), axis=1)
        return self.leaves.summed(vectors, roots, self.leaves.ample, shifts)

    def _match_leaves(self, near: Gaussians, rows: Integers, vectors: Floats) -> Floats:
        """Give some rows' leaves the covariances that their nodes show, and return their means."""
        summed = self._summed(vectors, roots := near.roots[rows])
        weights, matched = np.nan_to_num(summed.weights), vectors.copy()
        means = np.einsum("nkm,nakm->nam", weights, summed.scores)
        gaps = summed.scores - means[:, :, None]
        covariances = np.einsum("nkm,nakm,nbkm->mnab", weights, gaps, gaps)
        # The floor keeps a leaf whose weight lies on one node from collapsing onto it.
        near.roots[rows] = roots @ np.linalg.cholesky(covariances + 0.05 * np.eye(means.shape[1]))
        matched[:, self._own] += np.matvec(roots, means.transpose(2, 0, 1))
        return matched

    def _summed_step(
        self, near: Gaussians, vectors: Floats, rows: Integers, *, measure: bool
    ) -> tuple[Floats, Floats]:
        """Return Newton's step on the summed density, by an old curvature or a measured one."""
        matched, slopes = self._match_leaves(near, rows, vectors), near.slopes[rows]
        steps = 100 * _STEP * near.scales[rows][:, self.field]
        colours = self._colours if measure else self._colours[:1]
        moved = matched[:, None] + self._followed(slopes, colours * steps[:, None])
        roots = near.roots[rows].repeat(len(colours), axis=0)
        summed = self._summed(moved.reshape(-1, vectors.shape[1]), roots)
        gradients = self.leaves.gradient(summed).reshape(moved.shape)
        if measure:
            near.factor[rows] = self._factor(slopes, gradients, steps)
        moves, gains = self._field_step(near, rows, gradients[:, 0])
        return moves + matched - vectors, gains

    def _fit(self, x: Floats, starts: Floats | None) -> Gaussians:
        near, density, every = (
            self._begin(x, starts),
            self.leaves.density.density,
            np.arange(len(x)),
        )
        found = self._climb_jointly(density, near, 0.1 if len(self._own) else 1e-4)
        self._fitted = np.vstack([self._fitted, np.stack([near.vectors, near.scales], 1)[found]])

        def height(vectors: Floats, rows: Integers) -> Floats:
            return self._summed(vectors, near.roots[rows]).log_density

        vectors = near.vectors
        if len(self._own):
            vectors = self._match_leaves(near, every, vectors)
            for measure, most_steps in ((False, 2), (True, 15)):
                step = partial(self._summed_step, near, measure=measure)
                vectors, _, settled = newton(
                    height, step, vectors, tolerance=0.5, most_steps=most_steps
                )
            found |= settled & (len(self.field) > 0)  # the field's own mode is what matters
            near.vectors[:], roots, factor = vectors, near.roots.copy(), near.factor.copy()
            near.pulls[:] = np.vecmat(self._expand(density, near, every)[:, self._own], roots)
            near.roots[:], near.factor[:] = roots, factor
        near.log_density[:] = height(vectors, every) + self.precision.log_volume(near.factor.T)
        near.log_density[~(found & np.isfinite(near.log_density))] = np.nan
        return near

    def fit(self, x: Floats, starts: Floats | None = None) -> Gaussians:
        """Return the Gaussians at rows of hyperparameters, climbing from any given vectors."""
        parts = blocks(len(x), self._cost, _AT_ONCE)
        return Gaussians.joined(
            [self._fit(x[at], starts if starts is None else starts[at]) for at in parts]
        )

    def joint_modes(self, density: Differentiable, x: Floats) -> Floats:
        """Return the vectors at which another density of the same structure is highest, given x."""
        nears = [
            self._begin(x[at], None)
            for at in blocks(len(x), self._cost / self.leaves.ample, _AT_ONCE)
        ]
        for near in nears:
            near.vectors[~self._climb_jointly(density, near, 1e-9)] = np.nan
        return Gaussians.joined(nears).vectors
