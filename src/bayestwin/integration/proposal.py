"""Proposals for importance sampling: quasi-random normal scores, mapped onto a density's modes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd

import numpy as np
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats
from bayestwin.integration.modes import Mode
from bayestwin.integration.nodes import Batched
from bayestwin.integration.transport import Transport

REPLICATES = 16
"""Independent copies of a set of quasi-random points. Their scatter gives the error."""

_JOINTLY_EVEN = 16  # columns
_MOST_PILOTS, _PILOT_WORK = 10, 2**26
_MOST_MATCHED = 64  # dimensions whose covariance a pilot can estimate
_CLOSE = 0.005  # a variance of the weights that is not worth another pilot


def normals(size: int, start: int, stop: int, seed: Sequence[int]) -> Iterator[tuple[int, Floats]]:
    """Yield blocks of normal variates (m, size), from Sobol's points, each with its replicate.

    ``start`` and ``stop`` count within one replicate. The same seed gives the same sequence.
    """
    from scipy.stats import qmc

    rng = np.random.default_rng(seed)
    shifts, sobol = rng.integers(2**30, size=(REPLICATES, size)), qmc.Sobol(size, rng=rng)
    if start:
        sobol.fast_forward(start)
        rng = np.random.default_rng([*seed, start])
    count = gcd(stop - start, max(2**17 >> size.bit_length(), 16))
    for _ in range(start, stop, count):
        digits = (sobol.random(count) * 2**30).astype(int)
        for replicate, shift in enumerate(shifts):
            variates = special.ndtri(((digits ^ shift) + 0.5) / 2**30)
            # Sobol's later columns are even one by one, but some pairs of them are far from it.
            rng.permuted(variates[:, _JOINTLY_EVEN:], axis=0, out=variates[:, _JOINTLY_EVEN:])
            yield replicate, variates


def stretched(variates: Floats, divergence: float = 0.0) -> tuple[Floats, Floats]:
    """Return scores with long tails, and the log weights under which they are standard normal.

    Each column is stretched by itself. Hyperparameters come first, and are stretched most, so that
    many columns cost little weight. The greater a proposal's ``divergence``, the more the rows are
    also scaled as Student's t is, by the first column of ``variates``, which gives no score.
    """
    radial, variates = variates[:, 0], variates[:, 1:]
    size, squares = variates.shape[1], np.vecdot(variates, variates)
    log_density = -squares / 2
    if divergence > _CLOSE:
        half = 2 + size / (10 * divergence)  # of the degrees of freedom
        shrink = special.gammaincinv(half, special.ndtr(radial)) / half
        variates = variates / np.sqrt(shrink)[:, None]
        log_density = log_gamma_ratio(half, size / 2) - size / 2 * np.log(half)
        log_density = log_density - (half + size / 2) * np.log1p(squares / shrink / (2 * half))
    rates = np.minimum(1, 4 / np.arange(1, size + 1)) ** 0.75 / 2
    grown = np.exp(rates * variates)
    scores, slopes = (grown - 1 / grown) / (2 * rates), (grown + 1 / grown) / 2
    return scores, np.log(slopes.prod(axis=1)) - np.vecdot(scores, scores) / 2 - log_density


@dataclass(frozen=True, eq=False)
class Proposal:
    """A map of scores onto the region about one of a density's modes, which share it out.

    Attributes
    ----------
    modes, own
        All the modes, and the position of this one.
    frame, transport
        A normal approximation, and the map from scores to deviations in its sds.
    log_mass, divergence
        From the pilot: the region's log integral, and roughly the variance of its weights.
    """

    modes: Sequence[Mode]
    own: int
    frame: Mode
    transport: Transport
    log_mass: float = -np.inf
    divergence: float = np.inf

    def __call__(self, z: Floats) -> tuple[Floats, Floats]:
        """Return points, and what to add to the log density there for its log importance ratio."""
        frame, (deviations, log_slopes) = self.frame, self.transport(z)
        points, logs = frame.unwhiten(deviations), np.vecdot(z, z) + z.shape[1] * np.log(2 * np.pi)
        return points, logs / 2 + log_slopes + frame.log_volume + self.log_share(points)

    def log_share(self, points: Floats) -> Floats | float:
        """Return the log of this mode's share of the density, by Student-t claims on each point."""
        if len(self.modes) == 1:
            return 0.0
        claims = []
        for mode in self.modes:
            squares = np.sum(mode.whiten(points) ** 2, axis=1)
            claims.append(mode.log_density - (10 + points.shape[1]) / 2 * np.log1p(squares / 10))
        return special.log_softmax(claims, axis=0)[self.own]


def batches(count: int, cost: int) -> list[slice]:
    """Cut rows into batches for a density that takes ``cost`` values for each."""
    return blocks(count, min(cost, 2**14), 2**19)


def log_ratios(log_density: Floats, offsets: Floats) -> Floats:
    """Add the two, with no weight for a point at which either cannot be computed."""
    return np.where(np.isfinite(total := log_density + offsets), total, -np.inf)


type _Move = Callable[[Proposal, Floats, Floats, Floats], Proposal]
"""Improves a proposal, given a pilot's points, their log densities and their weights."""


def _reshaped(proposal: Proposal, points: Floats, heights: Floats, weights: Floats) -> Proposal:
    """Return the proposal with its transport fitted to the log densities."""
    y, target = proposal.frame.whiten(points), heights + proposal.log_share(points)
    return replace(proposal, transport=proposal.transport.fitted(y, target, weights))


def _recentred(proposal: Proposal, points: Floats, _: Floats, weights: Floats) -> Proposal:
    """Return a normal proposal with the points' weighted moments, as far as those are known."""
    y, size = proposal.frame.whiten(points), points.shape[1]
    gaps, trust = y - weights @ y, 1 / (1 + 5 * size * (weights @ weights))
    root = np.linalg.cholesky(trust * (weights * gaps.T) @ gaps + (1 - trust) * np.eye(size))
    frame = Mode(weights @ points, proposal.frame.root @ root)
    return replace(proposal, frame=frame, transport=Transport.identity(size))


def _improved(
    log_density: Batched, proposal: Proposal, move: _Move, most: int, cost: int, seed: int
) -> Proposal:
    """Apply a move after pilots of up to ``2**most`` draws, and return the best proposal."""
    size, failures = len(proposal.frame.point), 0
    divergence, best = (
        np.nan_to_num(proposal.divergence, posinf=0),
        replace(proposal, divergence=np.inf),
    )
    for pilot in range(_MOST_PILOTS):
        # Enough draws for each coordinate's own shape, and for pairs as far as they will repay it.
        wanted = min(32 * size**2, 2**15 * divergence, _PILOT_WORK / cost)
        count = 2 ** int(np.clip(np.log2(max(wanted, 64 * size)), 9, most)) if divergence else 256
        drawn = normals(size + 1, 0, count // REPLICATES, (seed, 0, proposal.own, pilot))
        z, log_base = stretched(np.concatenate([block for _, block in drawn]), divergence)
        points, offsets = proposal(z)
        heights = np.concatenate([log_density(points[at]) for at in batches(count, cost)])
        logs, base = log_ratios(heights, offsets), special.softmax(log_base)
        if (finite := np.isfinite(logs)).sum() < count / 20:
            break
        divergence = 4 * np.sum((special.softmax(log_base + logs) ** 0.5 - base**0.5) ** 2)
        # A close fit reaches into the tails. Weights that lie on a few points are flattened.
        for power in 0.7 ** np.arange(40):
            weights = special.softmax(
                (log_base * min(0.5 + 2 * divergence, 1) + power * logs)[finite]
            )
            if 1 / (weights @ weights) > min(len(weights) / 2.5, 30 * size):
                break
        # The first pilot is small, and flatters a poor proposal.
        failures = failures + 1 if pilot > 1 and divergence > 0.8 * best.divergence else 0
        if divergence < best.divergence or (pilot == 1 and divergence > 1):
            log_mass = float(special.logsumexp(logs, b=base))
            best = replace(proposal, log_mass=log_mass, divergence=divergence)
        if divergence < _CLOSE or failures > min(divergence, 2):
            break
        proposal = move(proposal, points[finite], heights[finite], weights)
    return best


def adapt(log_density: Batched, modes: Sequence[Mode], own: int, cost: int, seed: int) -> Proposal:
    """Return a proposal for one of the modes, fitted to pilot draws."""
    size = len(modes[own].point)
    first = Proposal(modes, own, modes[own], Transport.identity(size))
    best = _improved(log_density, first, _reshaped, 13, cost, seed)
    if 0.7 < best.divergence < np.inf and size <= _MOST_MATCHED:
        # Where the skew runs across the axes, as with separable classes, moments do better.
        matched = _improved(log_density, best, _recentred, 14, cost, seed)
        other = _improved(log_density, matched, _reshaped, 13, cost, seed)
        best = min(best, matched, other, key=lambda proposal: proposal.divergence)
    return best
