"""Draws become scores that are standard normal if, and only if, the draws are right.

Marginal scores come from each component's exact CDF, so no moment need exist. Joint scores come
from each component's CDF given the earlier ones (Rosenblatt's transform).

Atoms of probability, at a discrete value or where a tiny probability rounds to 0 or 1, are spread
evenly over their range of scores. So are draws that pile up within 0.05 sd of either end of a
numerical marginal, as those of ``1 - r**2`` do at 1: beside such a spike, a tiny error in the value
is a great one in the score.

Where even exact draws round onto a boundary, as with concentrations near 0.01 or below, those
components get no joint score. Their dependence is not tested, and the audit's reasons say so.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.auditing import rounding
from bayestwin.auditing.reading import Draws
from bayestwin.marginals import Marginals
from bayestwin.posterior import Posterior

IMPOSSIBLE = 37.0  # the score of a value with no probability beyond it
_SATURATED = 7.0  # a score that chance gives once in 1e12 draws
_FAR = 4.0  # a score past which a tabulated CDF may be coarse
_SCORED_AT_ONCE = 2**21  # values
_END_WIDTH = 0.05  # in sds: how much of each end of such a table is taken as one bin


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """Normal scores, of shape (score, chain, draw), and the component behind each.

    Attributes
    ----------
    marginal, marginal_of
        Scores under each component's own distribution.
    joint, joint_of
        Scores given the earlier components (Rosenblatt's), which are also mutually independent.
    left_out
        Components with no joint score, because even exact draws round onto their boundary.
    blurred
        Components whose posterior is too narrow for floating point to resolve.
    outside
        Components that leave the joint support, as in a matrix that is not positive definite.
    """

    marginal: NDArray[np.floating]
    marginal_of: Integers
    joint: NDArray[np.floating]
    joint_of: Integers
    left_out: Integers
    blurred: Integers
    outside: Integers


def normal_scores(draws: Draws, posterior: Posterior, free: Mask) -> Scores:
    """Score finite draws in the components marked ``free``."""
    rng = np.random.default_rng(0)  # the same draws must always get the same verdict
    points, precision = draws.points, np.finfo(draws.precision)
    marginal_of, joint_of = np.flatnonzero(free), posterior.scored()
    spread, marginals = posterior.spread(), posterior.marginals
    rows = points.reshape(-1, points.shape[-1])
    # Scores are of order 1, so single precision is ample, and halves the memory.
    marginal = np.empty((len(marginal_of), len(rows)), np.float32)
    joint = np.empty((len(joint_of), len(rows)), np.float32)
    usable = free[joint_of]
    saturated, undefined, left_out = np.zeros((3, len(joint_of)), bool)
    at_zero = False
    with np.errstate(all="ignore"):
        # A numerical marginal costs much for each call, and little for each draw.
        runs = blocks(*rows.shape, _SCORED_AT_ONCE) if posterior.error else blocks(*rows.shape)
        for block in runs:
            atoms = _Atoms(rows[block], spread, precision)
            at_zero |= bool((atoms.found & (atoms.nearest == 0) & free).any())
            scores = _marginal_scores(rows[block], atoms, marginals, rng)
            marginal[:, block] = _bounded(scores[:, free]).T
            scores = _joint_scores(rows[block], posterior)
            saturated |= usable & _saturated(scores)
            undefined |= usable & np.isnan(scores).any(axis=0)
            joint[:, block] = _bounded(scores).T
        if posterior.error:
            widths = max(_END_WIDTH, 2 * posterior.error) * spread
            _bin_ends(marginal, rows, marginals, marginal_of, widths, rng)
        for block in blocks(*rows.shape) if at_zero or saturated.any() else ():
            exact = posterior.sample(len(rows[block]), rng)
            rounded = _Atoms(exact, spread, precision)
            exact = np.where(rounded.found, rounded.nearest, exact)
            left_out |= usable & _saturated(_joint_scores(exact, posterior))
        # At zero, 0/0 is bad luck. Elsewhere a score is undefined only outside the support.
        left_out |= undefined & at_zero
        usable &= ~(left_out | undefined)
        blur = rounding.sensitivity(
            lambda probes: _joint_scores(probes, posterior),
            posterior.sample(32, rng),
            rng,
            float(precision.eps),
        )
    return Scores(
        marginal=marginal.reshape(-1, *points.shape[:2]),
        marginal_of=marginal_of,
        joint=(joint if usable.all() else joint[usable]).reshape(-1, *points.shape[:2]),
        joint_of=joint_of[usable],
        left_out=joint_of[left_out],
        blurred=joint_of[usable & (np.median(blur, axis=0) > rounding.COARSEST)],
        outside=joint_of[undefined & ~left_out],
    )


class _Atoms:
    """The values that lie within rounding of a whole number.

    There a single float can carry real probability: as a value of a discrete parameter, or as the
    0 or 1 onto which a probability rounds under a tiny concentration.
    """

    def __init__(self, points: Floats, spread: Floats, precision: np.finfo[Any]) -> None:
        epsilon = float(precision.eps)
        self.nearest = np.rint(points)
        # A share computed as 1 minus the others has no digits below epsilon.
        size = np.maximum(abs(self.nearest), spread > np.sqrt(epsilon))
        self.width = np.maximum(4 * epsilon * size, float(precision.smallest_normal))
        self.found = abs(points - self.nearest) <= self.width


def _bounded(scores: Floats) -> Floats:
    return np.clip(np.nan_to_num(scores, nan=IMPOSSIBLE), -IMPOSSIBLE, IMPOSSIBLE)


def _saturated(scores: Floats) -> Mask:
    return ~(abs(scores) < _SATURATED).all(axis=0)


def _joint_scores(points: Floats, posterior: Posterior) -> Floats:
    try:
        return posterior.normal_scores(points)
    except np.linalg.LinAlgError:
        return np.full((*points.shape[:-1], len(posterior.scored())), np.nan)


def _marginal_scores(
    points: Floats, atoms: _Atoms, marginals: Marginals, rng: np.random.Generator
) -> Floats:
    """Return normal scores, spreading each atom's probability evenly over its range of scores."""
    scores = marginals.normal_scores(points)
    if (columns := np.flatnonzero(atoms.found.any(axis=0))).size:
        some = marginals.take(columns)
        at, width = atoms.nearest[..., columns], atoms.width[..., columns]
        share = rng.random(at.shape)
        below = share * some.cdf(at - width) + (1 - share) * some.cdf(at + width)
        above = share * some.sf(at - width) + (1 - share) * some.sf(at + width)
        spread_out = np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))
        scores[..., columns] = np.where(atoms.found[..., columns], spread_out, scores[..., columns])
    return scores


def _bin_ends(
    scores: NDArray[np.floating],
    rows: Floats,
    marginals: Marginals,
    components: Integers,
    widths: Floats,
    rng: np.random.Generator,
) -> None:
    """Spread the scores of draws that pile up at an end of a numerical marginal, in place.

    Where a density has a spike at a bound, as that of ``1 - r**2`` has, an error in the value that
    is far below the reference's own is a great one in the score. So the draws within a width of
    such an end are known only to lie in that bin, and share its probability evenly.
    """
    for side, extremes in ((-1, rows.min(axis=0)), (1, rows.max(axis=0))):
        piled = (rows == extremes).mean(axis=0)[components] > 0.002
        far = (scores.max(axis=1) if side > 0 else -scores.min(axis=1)) > _FAR
        if not (suspect := np.flatnonzero(piled | far)).size:
            continue
        ends = marginals.take(components[suspect]).quantile(special.ndtr(side * _SATURATED))
        for at, component, end in zip(suspect, components[suspect], ends, strict=True):
            if (inside := abs(rows[:, component] - end) <= widths[component]).any():
                marginal, edge = marginals.take([component]), end - side * widths[[component]]
                share = marginal.sf(edge) if side > 0 else marginal.cdf(edge)
                beyond = share * (1 - rng.random(inside.sum()))
                scores[at, inside] = _bounded(-side * special.ndtri(beyond))
