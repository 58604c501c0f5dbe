"""Importance sampling, as a correction to the proposal's own answer.

The proposal's marginals come from many draws that need no density. The weights of fewer draws then
give the difference between the density's marginals and those, which is small and has little noise
(a control variate, in two levels as in Giles, "Multilevel Monte Carlo methods", 2015).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.integration.integrand import Integrand
from bayestwin.integration.marginals import Interpolated
from bayestwin.integration.nodes import (
    WORST_ERROR,
    Batched,
    IntegrationError,
    Nodes,
    name_of,
    weighted_moments,
)
from bayestwin.integration.proposal import (
    REPLICATES,
    Proposal,
    adapt,
    batches,
    log_ratios,
    normals,
    stretched,
)
from bayestwin.integration.tally import (
    Tally,
    choose_knots,
    estimate,
    pseudovalues,
    standard_errors,
)
from bayestwin.integration.weights import mixture_errors, pareto_k, tailed_moments, unseen_error
from bayestwin.limits import IMPORTANCE_DIMENSIONS

_STANDARD_ERRORS = 3.0  # in the error that is stated
_CHEAP, _WEIGHED, _KNOTS = 1, 2, 3  # the sequences of draws, after the pilot's
_ERROR_BY_DIVERGENCE = 15.0  # the least error of one draw, over the root of its divergence
_CLOSE_ENOUGH = 1.5  # times the default aim, which is settled for after `_PLENTY` of draws

# Numbers of draws in one replicate.
_FEWEST_EVEN, _FEWEST, _FEWEST_CHEAP = 16, 128, 1024
_FEWEST_HEAVY = 2048  # before a moment is given up as one that rare values decide
_PLENTY, _MOST = 2**13, 2**15
# The values that those may hold, take to weigh, and take as cheap draws.
_MOST_HELD, _MOST_WORK, _MOST_CHEAP_WORK = 2**22, 2**29, 2**23


@dataclass(frozen=True, eq=False)
class _Sampler:
    """The proposals of all the modes, each of which maps every row of variates."""

    proposals: Sequence[Proposal]
    seed: int

    @cached_property
    def log_mass(self) -> float:
        """The pilot's estimate of the log integral, to which all weights are relative."""
        return float(special.logsumexp([each.log_mass for each in self.proposals]))

    @property
    def divergence(self) -> float:
        return max(each.divergence for each in self.proposals)

    @property
    def size(self) -> int:
        return len(self.proposals[0].modes[0].point)

    def propose(self, variates: Floats, *, cheap: bool = False) -> tuple[Floats, Floats, Floats]:
        """Return points, their weights under the proposals, and offsets for `log_ratios`."""
        z, log_base = stretched(variates, 0.0 if cheap else self.divergence)
        points, offsets = zip(*(proposal(z) for proposal in self.proposals), strict=True)
        log_masses = np.array([[proposal.log_mass] for proposal in self.proposals])
        base = np.exp(log_base + log_masses - self.log_mass).ravel()
        return np.concatenate(points), base, np.ravel(offsets + log_base - self.log_mass)

    def draws(
        self, level: int, start: int, stop: int, cost: int
    ) -> Iterator[tuple[int, Floats, Floats, Floats]]:
        """Yield a level's draws in blocks: the replicate, and the results of `propose`."""
        for replicate, variates in normals(self.size + 1, start, stop, (self.seed, level)):
            for at in batches(len(variates), cost * len(self.proposals)):
                yield replicate, *self.propose(variates[at], cheap=level == _CHEAP)


class _Direct:
    """The tallies of a function of the points: its cheap draws, and the weighed ones both ways."""

    def __init__(self, sampler: _Sampler, function: Batched) -> None:
        self._sampler, self._function, self.n_cheap = sampler, function, 0
        first = [function(points) for _, points, *_ in sampler.draws(_CHEAP, 0, 256, 1)]
        by_mode = zip(*(np.vsplit(each, len(sampler.proposals)) for each in first), strict=True)
        self._knots = choose_knots([np.vstack(values) for values in by_mode])
        self._reach = self._knots[:, -1] - self._knots[:, -2]
        self._cheap, self._weighted, self._base = (Tally(self._knots) for _ in range(3))

    def _clipped(self, values: Floats) -> Floats:
        """Return the control variate, which leaves out any wild tail that the proposal has."""
        return np.clip(values, self._knots[:, 0], self._knots[:, -1] + self._reach)

    def extend(self, count: int) -> None:
        """Bring the cheap draws up to so many in each replicate."""
        draws = self._sampler.draws(_CHEAP, self.n_cheap, count, len(self._knots))
        for replicate, points, base, _ in draws:
            self._cheap.add(replicate, self._clipped(self._function(points)), base)
        self.n_cheap = count

    def add(self, replicate: int, points: Floats, weights: Floats, base: Floats) -> None:
        """Count some weighed draws."""
        values = self._function(points)
        self._weighted.add(replicate, values, weights)
        self._base.add(replicate, self._clipped(values), base)

    def estimate(self) -> tuple[Interpolated, Floats]:
        """Return the marginals, and the standard errors from the cheap and the weighed draws."""
        correction = self._weighted.averages() - self._base.averages()
        return estimate(self._knots, [self._cheap.averages(), correction])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImportanceSample(Nodes):
    """A density integrated by importance sampling.

    Attributes
    ----------
    base
        The nodes' weights under the proposal, which sum to 1.
    replicates
        The replicate of each node.
    n_cheap
        How many draws of each replicate gave the proposal's own marginals.
    """

    method = "importance sampling"
    integrand: Integrand
    sampler: _Sampler
    base: Floats
    replicates: Integers
    n_cheap: int

    def moments(self, means: Floats, variances: Floats | float = 0.0) -> tuple[Floats, Floats]:  # noqa: D102
        return tailed_moments(self.weights, means, variances)

    def marginals(self, function: Batched) -> Interpolated:  # noqa: D102
        with np.errstate(all="ignore"):
            direct = _Direct(self.sampler, function)
            direct.extend(self.n_cheap)
            for replicate in range(REPLICATES):
                at = self.replicates == replicate
                direct.add(replicate, self.points[at], self.weights[at], self.base[at])
            return direct.estimate()[0]

    @cached_property
    def _ceiling(self) -> float:
        """The importance ratio above which lies too little mass to matter beside the error."""
        ordered = np.sort(self.weights)[::-1]
        above = ordered.cumsum() - ordered * np.arange(1, len(ordered) + 1)
        count = len(ordered) / len(self.sampler.proposals)
        # A usual error is rounded down, so that a change of units, which stirs it, moves no draw.
        aim = self.integrand.aim
        error = aim / 4 if aim / 4 < self.error <= aim else self.error
        return float(ordered[np.searchsorted(above, error / 10) - 1] * count)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Return independent draws, by rejection from fresh proposals, so that none is repeated."""
        sampler, proposal = self.sampler, self.sampler.proposals[0]
        # No mean under the proposal is off by more sds than the sd of its importance ratios.
        chi_squared = np.sum((self.weights - self.base) ** 2 / np.maximum(self.base, 1e-300))
        if len(sampler.proposals) == 1 and np.sqrt(chi_squared) < self.error:
            return proposal(rng.standard_normal((size, sampler.size)))[0]
        return self.by_rejection(lambda x: (self.integrand.log_density(x), x), size, rng)

    def by_rejection(
        self, weigh: Callable[[Floats], tuple[Floats, Floats]], size: int, rng: np.random.Generator
    ) -> Floats:
        """Return the rows of accepted proposals. ``weigh`` gives their log densities and rows."""
        sampler, kept = self.sampler, list[Floats]()
        log_ceiling = np.log(self._ceiling) + self.log_integral - sampler.log_mass
        while (wanted := size - sum(map(len, kept))) > 0 or not kept:
            count = batches(int(min(wanted * self._ceiling + 8, 4096)), self.integrand.cost)[0].stop
            with np.errstate(all="ignore"):
                points, _, offsets = sampler.propose(rng.standard_normal((count, sampler.size + 1)))
                heights, rows = weigh(points)
                logs = log_ratios(heights, offsets)
            kept.append(rows[logs - log_ceiling > -rng.standard_exponential(len(logs))])
        return rng.permutation(np.concatenate(kept))[:size]


def _ratios(log_density: Floats, offsets: Floats) -> Floats:
    """Return importance ratios, capped where one would overflow and has all the weight anyway."""
    return np.exp(np.minimum(log_ratios(log_density, offsets), 300))


class _Run:
    """The draws that have been weighed, and all that is tallied from them."""

    def __init__(self, integrand: Integrand, sampler: _Sampler) -> None:
        self.integrand, self.sampler, self.count = integrand, sampler, 0
        self.direct = _Direct(sampler, integrand.values)
        self._blocks: list[tuple[np.ndarray, ...]] = []
        if len(integrand.leaves):
            # An uneven proposal takes so many draws that a few nodes for each are enough.
            self._sum = partial(integrand.sum_leaves, ample=sampler.divergence < 0.04)
            first = [
                self._sum(points)[1]
                for _, points, *_ in sampler.draws(_KNOTS, 0, 8, integrand.cost)
            ]
            self._leaves = Tally(choose_knots([np.vstack(first)]))

    def extend(self, count: int) -> None:
        """Bring the weighed draws up to so many in each replicate."""
        draws = self.sampler.draws(_WEIGHED, self.count, count, self.integrand.cost)
        for replicate, points, base, offsets in draws:
            if len(self.integrand.leaves):
                heights, values, shares = self._sum(points)
                weights = _ratios(heights, offsets)
                shares = (shares * weights).reshape(len(shares), -1)
                self._leaves.add(replicate, values, shares, self.integrand.leaf_of)
                means = variances = points[:, :0]
            else:
                heights, means, variances = self.integrand.conditional(points)
                heights = heights + 0 * (means + variances).sum(axis=1)
                weights = _ratios(heights, offsets)
            self.direct.add(replicate, points, weights, base)
            replicates = np.full(len(points), replicate)
            self._blocks.append((points, weights, base, means, variances, replicates))
        self.count = count

    def result(self) -> tuple[ImportanceSample, Floats]:
        """Return the sample so far, and the errors that the cheap and the weighed draws add."""
        self._blocks = [tuple(map(np.concatenate, zip(*self._blocks, strict=True)))]
        points, weights, base, means, variances, replicates = self._blocks[0]
        total = weights.sum()
        # Points of no weight stay, as the proposal has them, but their moments must do no harm.
        lost, best = weights <= 1e-14 * total, weights.argmax()
        means, variances = (
            np.where(lost[:, None], each[best], each) for each in (means, variances)
        )

        tabulated, errors = self.direct.estimate()
        others = [mixture_errors(weights, replicates, means, variances)]
        totals = (np.bincount(replicates, each) for each in (weights, base))
        others.append(standard_errors(pseudovalues(*totals)) * base.sum() / total)
        if len(self.integrand.leaves):
            leaves, own = estimate(self._leaves.knots, [self._leaves.averages()])
            order = np.argsort(np.append(self.integrand.direct, self.integrand.leaves))
            tabulated, others = tabulated.joined(leaves, order), [*others, own]
        unseen = unseen_error(weights / total, len(self.sampler.proposals)) / _STANDARD_ERRORS
        errors[1], others = errors[1] + unseen, [each + unseen for each in others]
        weighed = np.max([np.max(each, initial=0) for each in (errors[1], *others)])
        sample = ImportanceSample(
            points=points,
            weights=weights / total,
            means=means,
            variances=variances,
            tabulated=tabulated,
            log_integral=float(self.sampler.log_mass + np.log(total / base.sum())),
            error=_STANDARD_ERRORS * float(np.hypot(*errors).max(initial=weighed)),
            integrand=self.integrand,
            sampler=self.sampler,
            base=base / base.sum(),
            replicates=replicates,
            n_cheap=self.direct.n_cheap,
        )
        return sample, _STANDARD_ERRORS * np.array([errors[0].max(initial=0), weighed])


def _next(count: int) -> int:
    """Return the next of 2, 3, 4, 6, 8, 12..., at which Sobol's points are well balanced."""
    return count + 2 ** (count.bit_length() - 2)


def _untrusted(sample: ImportanceSample) -> IntegrationError:
    """Return the refusal, naming the variable in which the heaviest draw lies farthest out."""
    (mean, sd, _), weights = weighted_moments(sample.base, sample.points, 0.0), sample.weights
    name = name_of((sample.points[weights.argmax()] - mean) / sd, sample.integrand.names)
    error = IntegrationError(
        f"importance sampling leaves an error of {sample.error:.2g} sd, and more draws would not "
        f"mend that in time: of {len(weights):,} draws {1 / (weights @ weights):,.0f} are "
        f"effective, Pareto k is {pareto_k(weights):.2f}, and the heaviest is most extreme in "
        f"{name}"
    )
    error.nodes = sample
    return error


def _refined(run: _Run, aim: float, worst: float, *, insisted: bool) -> ImportanceSample:
    """Add the kind of draws that the error calls for, until it is met or cannot be.

    An aim that is ``insisted`` on is never relaxed, and gets four times the work.
    """
    integrand, sampler, effort = run.integrand, run.sampler, 4 if insisted else 1
    run.extend(_FEWEST_EVEN if sampler.divergence < aim**2 else _FEWEST)
    run.direct.extend(_FEWEST_CHEAP)
    while True:
        sample, (cheap, weighed) = run.result()
        held = _MOST_HELD // (sampler.size + 2 * sample.means.shape[1])
        most = min(held, effort * min(_MOST, _MOST_WORK // integrand.cost)) / len(sampler.proposals)
        target = aim if insisted or run.count < _PLENTY else min(_CLOSE_ENOUGH * aim, worst)
        doubtful = np.isnan(sample.tabulated.sd()).any() and run.count < min(_FEWEST_HEAVY, most)
        # Early on, one heavy draw can swell the error, and the divergence foretells it better.
        foretold = _ERROR_BY_DIVERGENCE * np.sqrt(sampler.divergence / (REPLICATES * most))
        if run.count >= most / 8:
            foretold = weighed * np.sqrt(min(run.count / most, 1)) / 2
        if (sample.error <= target and not doubtful) or not foretold < worst:
            return sample
        # Rather than refuse an answer that is nearly good enough, do up to twice the work.
        most *= 2 if sample.error > worst else 1
        weigh = (weighed > 0.7 * target or doubtful) and run.count < most
        add_cheap = cheap > max(0.7 * target, weighed / 2)
        add_cheap &= run.direct.n_cheap * sampler.size < effort**2 * _MOST_CHEAP_WORK
        if not (weigh or add_cheap):
            return sample
        if weigh:
            run.extend(_next(run.count))
        if add_cheap:
            run.direct.extend(_next(run.direct.n_cheap))


def importance_sample(
    integrand: Integrand,
    *,
    tolerance: float | None = None,
    worst: float = WORST_ERROR,
    seed: int = 0,
) -> ImportanceSample:
    """Fit a proposal to each mode, and weigh its draws. The arguments are `integrate`'s."""
    IMPORTANCE_DIMENSIONS.check(len(integrand.modes[0].point))
    modes, density = [mode.triangular() for mode in integrand.modes], integrand.log_density
    with np.errstate(all="ignore"):
        proposals = [adapt(density, modes, own, integrand.cost, seed) for own in range(len(modes))]
        if not all(np.isfinite(each.log_mass) for each in proposals):
            raise IntegrationError("importance sampling found too few points of any density")
        run, aim = (
            _Run(integrand, _Sampler(proposals, seed)),
            min(tolerance or integrand.aim, worst),
        )
        sample = _refined(run, aim, worst, insisted=tolerance is not None)
        if not sample.error <= worst:
            raise _untrusted(sample)
    return sample
