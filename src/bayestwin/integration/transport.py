"""A monotone, triangular map from standard normal scores to a density, fitted to its logs.

Each coordinate is a score with its own two tails (Yeo and Johnson, Biometrika 87, 2000), whose
location and width depend on the first few coordinates. That takes up skew, bends and funnels. The
fit is by least squares on log densities (Richard and Zhang, "Efficient high-dimensional importance
sampling", 2007), which needs far fewer draws than matching weighted moments does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayestwin._support.typing import Floats, Integers

_LEADING = 80  # coordinates on which the later ones may depend
_KNEE = 2.0  # in sds: where a tail's power takes over
_MOST_STEPS = 6


def _conditioners(y: Floats) -> Floats:
    """Return y, and bounded likenesses of ``y**2`` and of y, on a new first axis."""
    bounded = 8 * y / np.sqrt(y * y + 64)
    return np.array([y, bounded * bounded, bounded])


@dataclass(frozen=True, eq=False)
class Transport:
    """The map. Where all its ``numbers`` are 0, it is the identity.

    They are four rows of each coordinate's own: its shift, log width, and the log powers of its two
    tails. Then come rows for the `_conditioners` of the leading coordinates, of which the first two
    shift the later ones, and the third widens them.
    """

    numbers: Floats

    @classmethod
    def identity(cls, size: int) -> "Transport":
        """Return the map that changes nothing."""
        return cls(np.zeros((4 + 3 * min(size - 1, _LEADING), size)))

    @cached_property
    def _pairs(self) -> Floats:
        return self.numbers[4:].reshape(3, -1, self.numbers.shape[1])

    def _powers(self, signs: Floats) -> Floats:
        left, right = np.exp(self.numbers[2:4])
        return np.where(signs < 0, left, right)

    def _placing(self, given: Floats, columns: slice) -> tuple[Floats, Floats]:
        """Return the shifts and log widths of some coordinates, given the first conditioners."""
        tilts, bends, funnels = given @ self._pairs[:, : given.shape[2], columns]
        return self.numbers[0, columns] + tilts + bends, self.numbers[1, columns] + funnels

    def __call__(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the mapped rows, and the log Jacobian at each."""
        if not self.numbers.any():
            return z, np.zeros(len(z))
        powers = self._powers(z)
        logs = np.log1p(powers * abs(z) / _KNEE) / powers
        y, log_slopes = np.copysign(_KNEE * np.expm1(logs), z), np.vecdot(1 - powers, logs)
        # Each run of coordinates depends only on those before it.
        firsts = np.flatnonzero(self._pairs.any(axis=(0, 2))) + 1
        given = np.empty((3, len(z), firsts.max(initial=0)))
        for start, stop in zip([0, *firsts], [*firsts, None], strict=True):
            shifts, log_widths = self._placing(given[..., :start], run := slice(start, stop))
            y[:, run] = shifts + np.exp(log_widths) * y[:, run]
            log_slopes += log_widths.sum(axis=1)
            if stop:
                given[..., run] = _conditioners(y[:, run])
        return y, log_slopes

    def _expand(self, y: Floats, given: Floats) -> tuple[Floats, Floats]:
        """Return the log density at y less a constant, and its slopes in the four own numbers."""
        shifts, log_widths = self._placing(given, slice(None))
        gaps = (y - shifts) * np.exp(-log_widths)
        powers, logs = self._powers(gaps), np.log1p(abs(gaps) / _KNEE)
        grown = np.exp(powers * logs)
        z = _KNEE * (grown - 1) / powers
        log_density = ((powers - 1) * logs - z * z / 2 - log_widths).sum(axis=1)
        fall = (z * grown * _KNEE + 1 - powers) / (_KNEE + abs(gaps))
        by_power = powers * logs - z * (_KNEE * grown * logs - z)
        by_shift, by_width = np.sign(gaps) * fall * np.exp(-log_widths), fall * abs(gaps) - 1
        return log_density, np.array(
            [by_shift, by_width, by_power * (gaps < 0), by_power * (gaps >= 0)]
        )

    def fitted(self, y: Floats, logs: Floats, weights: Floats) -> "Transport":
        """Return a map whose log density at y is nearer to ``logs``, by Gauss-Newton steps."""
        fit, given = self, _conditioners(y[:, : self._pairs.shape[1]])
        roots = np.sqrt(weights)
        chosen: Integers = np.flatnonzero(self.numbers)

        def expand(transport: Transport) -> tuple[Floats, Floats]:
            own, slopes = transport._expand(y, given)
            return roots * (logs - own - weights @ (logs - own)), slopes

        residuals, slopes = expand(fit)
        for step in range(_MOST_STEPS):
            if step < 3:
                chosen = _admitted(chosen, residuals / (roots + 1e-300), weights, slopes, given)
            design = _columns(chosen, slopes, given)
            design = (design - (design @ weights)[:, None]) * roots
            # A weak prior on the step steadies the numbers that the draws hardly determine.
            before = residuals @ residuals
            ridge = (4 * before * (weights @ weights) + 1e-9) * np.eye(len(chosen))
            change = np.zeros(fit.numbers.shape)
            change.flat[chosen] = np.linalg.solve(design @ design.T + ridge, design @ residuals)
            change /= abs(change).max(axis=0, initial=1)
            for share in (1, 0.5, 0.2):
                trial = Transport(fit.numbers + share * change)
                if (found := expand(trial))[0] @ found[0] < before:
                    fit, (residuals, slopes) = trial, found
                    break
            if not residuals @ residuals < 0.85 * before:
                break
        return fit


def _admitted(
    chosen: Integers, residuals: Floats, weights: Floats, slopes: Floats, given: Floats
) -> Integers:
    """Add the numbers that bear significantly on the residuals, or all if the draws allow."""
    count, moved = len(weights), slopes[[0, 0, 1]]
    pulls, noise = weights * residuals, weights**2 * (weights @ residuals**2)
    own = (pulls @ slopes) ** 2 / (noise @ slopes**2 + 1e-300)
    pairs = ((given.mT * pulls) @ moved) ** 2 / ((given.mT**2 * noise) @ moved**2 + 1e-300)
    later = np.triu(np.ones(pairs.shape, dtype=bool), 1)
    own = own + np.inf if 5 * own.size < count else own / 4
    pairs = pairs + np.inf if 8 * later.sum() < count else pairs / (2 * np.log(pairs.size))
    if 8 * later[:1].sum() < count:
        pairs[0] = np.inf
    strength = np.append(own, np.where(later, pairs, 0))
    strength[chosen] = np.inf
    return np.sort(np.argsort(-strength)[: min((strength > 1).sum(), max(count // 4, len(chosen)))])


def _columns(chosen: Integers, slopes: Floats, given: Floats) -> Floats:
    """Return the slope of the log density in each chosen number, as (number, draw)."""
    rows, columns = np.divmod(chosen, slopes.shape[2])
    own = rows < 4
    kinds, firsts = np.divmod(rows[~own] - 4, max(given.shape[2], 1))
    pairs = given[kinds, :, firsts] * slopes[kinds // 2, :, columns[~own]]
    return np.vstack([slopes[rows[own], :, columns[own]], pairs])
