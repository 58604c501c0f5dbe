"""Importance sampling from a Student-t distribution that is adapted to the density."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.marginals import Curve, Interpolated
from bayestwin.integration.peaks import Peak
from bayestwin.integration.rule import (
    WORST_ERROR,
    Batched,
    Conditional,
    IntegrationError,
    Rule,
    name_of,
    weighted_moments,
)
from bayestwin.limits import IMPORTANCE_SCALARS

_DOF = 7.0
_BATCH = 4096
_FEWEST_BATCHES = 16
_MOST_VALUES = 2**24
_WORST_K = 0.7
_STANDARD_ERRORS = 2.5  # in the error that is reported


def _propose(proposal: Peak, uniform: Floats) -> tuple[Floats, Floats]:
    """Turn uniform variates (m, d + 1) into Student-t points, and give their log density."""
    size, uniform = len(proposal.point), np.clip(uniform, 1e-15, 1 - 1e-15)
    divisor = np.sqrt(special.gammaincinv(_DOF / 2, uniform[:, :1]) * 2 / _DOF)
    scores = special.ndtri(uniform[:, 1:]) / divisor
    top = log_gamma_ratio(_DOF / 2, size / 2) - size / 2 * np.log(np.pi * _DOF)
    fall = (_DOF + size) / 2 * np.log1p(np.vecdot(scores, scores) / _DOF)
    logs = top - fall - np.linalg.slogdet(proposal.root)[1]
    return proposal.point + scores @ proposal.root.T, logs


def _sobol(proposal: Peak, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    from scipy.stats import qmc

    return _propose(proposal, qmc.Sobol(len(proposal.point) + 1, rng=rng).random(count) + 2**-31)


def _log_ratios(log_density: Floats, log_proposal: Floats) -> Floats:
    return np.where(np.isfinite(log_density), log_density - log_proposal, -np.inf)


def pareto_k(ratios: Floats) -> float:
    """Estimate the shape of the ratios' tail. Their variance is infinite past 0.5.

    The estimator is that of Zhang and Stephens (Technometrics 51, 2009), on the tail chosen by
    Vehtari, Simpson, Gelman, Yao and Gabry ("Pareto smoothed importance sampling", JMLR 25, 2024).
    """
    count = int(min(len(ratios) / 5, 3 * np.sqrt(len(ratios))))
    top = np.sort(np.partition(ratios, -count - 1)[-count - 1 :])
    tail = top[1:] - top[0]
    if not tail[count // 4] > 0:
        return np.inf if top[0] < top[-1] / 2 else -np.inf
    grid = np.arange(30 + int(np.sqrt(count))) + 0.5
    rates = 1 / tail[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * tail[count // 4])
    shapes = np.log1p(-rates[:, None] * tail).mean(axis=1)
    rate = special.softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float(np.log1p(-rate * tail).mean())


def _moments(weights: Floats, means: Floats, variances: Floats | float) -> tuple[Floats, Floats]:
    """Return means and sds, with NaN for any that a few draws from an unbounded tail decide."""
    mean, sd, squares = weighted_moments(weights, means, variances)
    shares = weights[:, None] * squares
    for entry in np.flatnonzero(shares.max(axis=0) > 0.02):
        if pareto_k(shares[:, entry]) > 0.9:
            sd[entry] = np.nan
            if pareto_k(weights * np.sqrt(squares[:, entry])) > 0.9:
                mean[entry] = np.nan
    return mean, sd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImportanceSample(Rule):
    """A density integrated by importance sampling.

    Only the first scalar has a normal score, since no conditional distribution is known.

    Attributes
    ----------
    pareto_k
        The shape of the weights' tail.
    count
        How many points were proposed, including any of no weight.
    """

    method = "importance sampling"
    log_density: Batched
    proposal: Peak
    pareto_k: float
    count: int

    def moments(self, means: Floats, variances: Floats | float = 0.0) -> tuple[Floats, Floats]:  # noqa: D102
        return _moments(self.weights, means, variances)

    def marginals(self, function: Batched) -> Interpolated:  # noqa: D102
        values, curves = function(self.points), []
        levels = special.ndtr(np.linspace(-4.5, 4.5, 37))
        for value in values.T:
            order = np.argsort(value)
            below = self.weights[order].cumsum() - self.weights[order] / 2
            ranks = np.minimum(np.searchsorted(below, levels), len(order) - 1)
            curves.append(Curve(value[order[ranks]], below[ranks]))
        return Interpolated(curves, self.moments(values))

    @cached_property
    def _ceiling(self) -> float:
        """The weight above which lies too little mass to matter beside the error."""
        ordered = np.sort(self.weights)[::-1]
        above = ordered.cumsum() - ordered * np.arange(1, len(ordered) + 1)
        return float(ordered[np.searchsorted(above, self.error / 10) - 1])

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Return independent draws, by rejection from fresh proposals, so that none is repeated."""
        ceiling, dimension = np.log(self._ceiling * self.count), self.points.shape[1]
        kept = [self.points[:0]]
        while sum(map(len, kept)) < size:
            points, logs = _propose(self.proposal, rng.random((_BATCH, dimension + 1)))
            with np.errstate(all="ignore"):
                ratios = _log_ratios(self.log_density(points), logs) - self.log_integral
            kept.append(points[ratios - ceiling > -rng.standard_exponential(_BATCH)])
        return np.concatenate(kept)[:size]

    @cached_property
    def _first(self) -> Interpolated:
        return self.marginals(lambda points: points[:, :1])

    def normal_scores(self, points: Floats) -> Floats:  # noqa: D102
        return self._first.normal_scores(points[:, :1])

    def scored(self) -> Integers:  # noqa: D102
        return np.arange(1)


def _adapt(log_density: Batched, proposal: Peak, rng: np.random.Generator) -> Peak:
    """Match the proposal to the weighted moments, until that no longer helps."""
    size, last = len(proposal.point), 0.0
    for _ in range(20):
        points, logs = _sobol(proposal, _BATCH << (size > 16) + (size > 48), rng)
        ratios = _log_ratios(log_density(points), logs)
        # While a few points have all the weight, flatten the weights and go part of the way.
        for power in 0.7 ** np.arange(20):
            weights = special.softmax(power * ratios)
            if (effective := 1 / (weights @ weights)) > 50 + 10 * size:
                break
        else:
            return proposal
        scores = proposal.whiten(points)
        shift = weights @ scores
        covariance = (weights * (scores - shift).T) @ (scores - shift) * 0.85
        trust = effective / (effective + 5 * size)
        root = proposal.root @ np.linalg.cholesky(trust * covariance + (1 - trust) * np.eye(size))
        proposal = Peak(proposal.point + proposal.root @ shift, root)
        if power == 1 and last > 0.9 * effective:
            break
        last = effective if power == 1 else 0.0
    return proposal


def _standard_error(weights: Floats, means: Floats, variances: Floats, batch: Integers) -> float:
    """Return the greatest standard error of a mean, an sd or the log integral, from the batches."""
    mean, sd = _moments(weights, means, variances)
    known = sd > 1e-13 * abs(mean)
    scores = (means[:, known] - mean[known]) / sd[known]
    squares = (scores**2 + variances[:, known] / sd[known] ** 2 - 1) / 2
    starts = np.flatnonzero(np.diff(batch, prepend=-1))
    sums = [np.add.reduceat(weights * each.T, starts, axis=-1) for each in (scores, squares)]
    spread = np.vstack([*sums, np.add.reduceat(weights, starts)]).std(axis=1, ddof=1)
    return float(spread.max() * np.sqrt(len(starts)))


def importance_sample(
    log_density: Batched,
    conditional: Conditional,
    peaks: Sequence[Peak],
    *,
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
) -> ImportanceSample:
    """Integrate with batches of scrambled Sobol points, until the error is below ``tolerance``.

    The batches are independent, and their scatter gives the error. The points are the same in every
    run. See `integrate` for the arguments.
    """
    IMPORTANCE_SCALARS.check(len(peaks[0].point))
    if len(peaks) > 1 and peaks[1].log_mass > peaks[0].log_mass - 12:
        raise IntegrationError(
            f"the posterior has at least {len(peaks)} modes, which differ in "
            f"{name_of(peaks[1].point - peaks[0].point, names)}, and importance sampling cannot "
            "weigh them"
        )
    rng = np.random.default_rng(0)
    batches: list[list[Floats]] = []
    with np.errstate(all="ignore"):
        proposal = _adapt(log_density, peaks[0], rng)
        for total in _FEWEST_BATCHES * 2 ** np.arange(4):
            for number in range(len(batches), total):
                points, logs = _sobol(proposal, _BATCH, rng)
                values, means, variances = conditional(points)
                logs = _log_ratios(values, logs)
                kept = (logs > logs.max() - 30) & np.isfinite(means + variances).all(axis=1)
                columns = (points, logs, means, variances, np.full(_BATCH, number))
                batches.append([column[kept] for column in columns])
            points, logs, means, variances, batch = map(np.concatenate, zip(*batches, strict=True))
            if len(logs) < _BATCH:
                raise IntegrationError("importance sampling found too few points of any density")
            weights = special.softmax(logs)
            shape = pareto_k(weights)
            # Weights that are all alike have no tail, whatever shape is fitted to it.
            sound = shape <= _WORST_K or weights.max() * len(weights) < 10
            error = _STANDARD_ERRORS * _standard_error(weights, means, variances, batch)
            if (sound and error <= (tolerance or 0.01)) or 2 * means.size > _MOST_VALUES:
                break
    if not (sound and error <= WORST_ERROR):
        worst = (points[weights.argmax()] - proposal.point) / np.linalg.norm(proposal.root, axis=1)
        raise IntegrationError(
            f"importance sampling cannot be trusted here (Pareto k is {shape:.2f} and the error "
            f"{error:.2g} sd): the posterior is too far from normal, most of all in "
            f"{name_of(worst, names)}"
        )
    return ImportanceSample(
        points=points,
        weights=weights,
        means=means,
        variances=variances,
        log_integral=float(special.logsumexp(logs) - np.log(total * _BATCH)),
        error=error,
        log_density=log_density,
        proposal=proposal,
        pareto_k=shape,
        count=int(total * _BATCH),
    )
