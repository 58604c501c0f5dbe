"""The continuous density behind a lattice's weights, for draws, normal scores and marginals.

The square root of the density is interpolated by sinc functions. Its square is never negative, and
since the sinc functions are orthonormal, an axis is integrated out by summing squares along it.
"""

from functools import cached_property

import numpy as np
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.marginals import Curve
from bayestwin.integration.nodes import Batched

_KNOTS = 161


class Interpolant:
    """A density over the lattice's indices, which here take any real value."""

    def __init__(self, indices: Integers, weights: Floats, detail: int) -> None:
        self._detail = detail
        self._low = indices.min(axis=0)
        self._nodes = tuple((indices - self._low).T)
        self._root = np.zeros(np.ptp(indices, axis=0) + 1)
        self._root[self._nodes] = np.sqrt(weights) if self._nodes else 1

    def _cells(self, axis: int, parts: int) -> tuple[Floats, Floats]:
        """Cut each step of an axis into parts. Return their ends, and sincs at their middles."""
        length = self._root.shape[axis]
        ends = np.arange(parts * (length - 1) + 1) / parts
        return ends, _sincs((ends[:-1] + ends[1:]) / 2, length)

    @cached_property
    def _first_cdf(self) -> tuple[Floats, Floats]:
        """Places along the first axis, and the probabilities below them."""
        (ends, sincs), first = self._cells(0, 32), self._root.reshape(len(self._root), -1)
        masses = np.vecdot(sincs @ (first @ first.T), sincs)
        return ends + self._low[0], np.append(0, masses.cumsum() / masses.sum())

    def transport(self, given: Floats, *, to_uniform: bool) -> Floats:
        """Apply Rosenblatt's transform to rows of indices, or its inverse to uniform variates."""
        result = np.empty_like(given)
        size = given.shape[1]
        if not given.size:
            return result
        (ends, cdf), first = self._first_cdf, self._root.reshape(len(self._root), -1)
        cells = {axis: self._cells(axis, 8) for axis in range(1, size)}
        result[:, 0] = np.interp(given[:, 0], *((ends, cdf) if to_uniform else (cdf, ends)))
        for rows in blocks(len(given), first.shape[1]):
            root: Floats = first
            for axis in range(1, size):
                length = self._root.shape[axis - 1]
                place = (given if to_uniform else result)[rows, axis - 1] - self._low[axis - 1]
                at = _sincs(np.clip(place, 0, length - 1), length)
                root = at @ root if axis == 1 else np.vecmat(at, root)
                root = root.reshape(len(at), self._root.shape[axis], -1)
                result[rows, axis] = self._along(
                    axis, root, cells[axis], given[rows, axis], to_uniform
                )
        return result

    def _along(
        self, axis: int, root: Floats, cells: tuple[Floats, Floats], given: Floats, to_uniform: bool
    ) -> Floats:
        """Apply each row's conditional CDF along one axis, or its inverse."""
        ends, sincs = cells
        if root.shape[2] == 1:
            masses = (root[..., 0] @ sincs.T) ** 2
        else:
            masses = np.vecdot(sincs @ (root @ root.mT), sincs)
        cdf, rows = masses.cumsum(axis=1), np.arange(len(given))
        if to_uniform:
            place = np.clip(given - self._low[axis], 0, ends[-1]) / ends[1]
            cell = np.minimum(np.nan_to_num(place).astype(int), len(sincs) - 1)
            return (cdf[rows, cell] - (cell + 1 - place) * masses[rows, cell]) / cdf[:, -1]
        wanted = given * cdf[:, -1]
        cell = (cdf < wanted[:, None]).sum(axis=1)
        short = (cdf[rows, cell] - wanted) / masses[rows, cell]
        return self._low[axis] + (cell + 1 - short) * ends[1]

    def curves(self, function: Batched, stretch: Batched, values: Floats) -> list[Curve]:
        """Return the distribution of each value of a function of the indices, each stretched.

        Each is integrated along the lines of the axis on which it changes most. What is left to sum
        over the other axes is then smooth, although the region below a quantile has a sharp edge.
        """
        if not self._nodes:
            return [Curve(value, np.ones(1)) for value in values.T]
        box, changes = np.full(self._root.shape, np.nan), []
        for value in values.T:
            box[self._nodes] = value
            changes.append([
                np.nansum(abs(np.diff(box, axis=axis, prepend=np.nan)) * self._root**2)
                for axis in range(box.ndim)
            ])  # fmt: skip
        axes, curves = np.argmax(changes, axis=1), {}
        for axis in np.unique(axes).tolist():
            ends, sincs = self._cells(axis, self._detail * 128 >> box.ndim)
            masses = (np.moveaxis(self._root, axis, -1) @ sincs.T) ** 2
            kept = masses > 1e-10 * masses.max()
            # Neighbouring cells share an end, at which the function is called once.
            starts = np.insert(kept, len(sincs), False, axis=-1)
            *line, end = np.nonzero(needed := starts | np.roll(starts, 1, axis=-1))
            line.insert(axis, end)
            ticks = [ends if at == axis else np.arange(size) for at, size in enumerate(box.shape)]
            places = [
                stretch(low + each)[at]
                for low, each, at in zip(self._low, ticks, line, strict=True)
            ]
            heights, between = function(np.transpose(places)).T, np.zeros(len(end))
            between[starts[needed]] = masses[kept]
            for entry in np.flatnonzero(axes == axis).tolist():
                curves[entry] = _spread(heights[entry], between[:-1], self._detail * _KNOTS)
        return [curves[entry] for entry in range(len(axes))]


def _sincs(places: Floats, length: int) -> Floats:
    """Return ``sinc(place - node)`` for each node, with one sine for each place."""
    places = np.where(places == np.rint(places), places + 1e-9, places)
    signs = 1 - 2 * (np.arange(length) % 2)
    return np.sin(np.pi * places)[:, None] / np.pi * signs / (places[:, None] - np.arange(length))


def _knots(values: Floats, masses: Floats, count: int) -> Floats:
    """Choose values even in logit, which follow the tails, and even in value, for any gap."""
    order, levels = np.argsort(values), special.expit(np.sinh(np.linspace(-3.6, 3.6, count)))
    knots = values[order[np.searchsorted(masses[order].cumsum(), levels)]]
    return np.union1d(knots, np.linspace(knots[count // 6], knots[-count // 6], count // 2))


def _spread(ends: Floats, masses: Floats, n_knots: int) -> Curve:
    """Return the distribution of masses, each spread evenly between one end and the next."""
    highs = np.maximum(ends[:-1], ends[1:])
    masses = np.where(counted := (masses > 0) & np.isfinite(np.diff(ends)), masses, 0)
    masses /= masses.sum()
    knots = _knots(highs[counted], masses[counted], n_knots)
    passed = np.searchsorted(knots, ends)
    first, last = np.minimum(passed[:-1], passed[1:]), np.maximum(passed[:-1], passed[1:])
    cdf = np.bincount(last, masses, len(knots) + 1).cumsum()[:-1]
    # A cell adds a share of its mass at each knot that cuts it.
    cut = np.flatnonzero((first < last) & counted)
    cell = np.repeat(cut, counts := last[cut] - first[cut])
    knot = np.arange(len(cell)) + np.repeat(last[cut] - counts.cumsum(), counts)
    one, other = ends[cell], ends[cell + 1]
    shares = (knots[knot] - np.minimum(one, other)) / abs(other - one)
    return Curve(knots, cdf + np.bincount(knot, masses[cell] * shares, len(knots)))
