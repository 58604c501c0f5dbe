"""What draws say about themselves: whether there are enough, and whether chains agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Mask
from bayestwin.auditing.autocorrelation import (
    autocorrelation_times,
    r_hat,
    rank_scores,
    series_blocks,
)
from bayestwin.auditing.rounding import EPSILON
from bayestwin.errors import listing

FEWEST_EFFECTIVE = 400
SHORTEST_CHAIN = 8
_R_HAT_ALWAYS_FINE = 1.01
_R_HAT_NEVER_FINE = 1.05
_R_HAT_FALSE_ALARMS = 1e-3  # how often it may reject converged chains, over all components together


@dataclass(frozen=True, eq=False)
class Convergence:
    """Each component's bulk ESS and rank R-hat (NaN if it has none), and what is wrong.

    ``only_slow`` says that there are problems, and that longer chains might cure them all.
    """

    ess: Floats
    r_hat: Floats
    problems: list[str]
    only_slow: bool = False


def convergence_problems(points: Floats, labels: Sequence[str]) -> list[str]:
    """Return a sentence for each reason not to trust draws of shape (chain, draw, component).

    A component that has one value throughout is taken to be fixed by the model, unless all do.
    """
    return diagnose(np.asarray(points, dtype=float), labels).problems


def diagnose(points: Floats, labels: Sequence[str], free: Mask | None = None) -> Convergence:
    """Judge draws of shape (chain, draw, component). ``free`` marks those that ought to vary."""
    chains, length, size = points.shape
    names = np.array(labels, dtype=object)
    ess, r_hats = np.full((2, size), np.nan)
    if length < SHORTEST_CHAIN:
        reason = f"Too few draws: {length} in each chain. Draw at least {FEWEST_EFFECTIVE} in all."
        return Convergence(ess, r_hats, [reason])

    low, high = points.min(axis=(0, 1)), points.max(axis=(0, 1))
    finite = np.isfinite(low) & np.isfinite(high)
    with np.errstate(invalid="ignore", over="ignore"):
        moves = finite & (high - low > 4 * EPSILON * abs(high))
    if free is None:
        free = moves if moves.any() else finite
    problems = []
    if not finite.all():
        problems.append(f"Some draws of {listing(names[~finite])} are NaN or infinite.")
    if (stuck := free & finite & ~moves).any():
        problems.append(f"The sampler never moved in {listing(names[stuck])}.")
    if not (judged := free & moves).any():
        return Convergence(ess, r_hats, problems)

    names = names[judged]
    if len({sha256(chain.compress(judged, axis=1)).digest() for chain in points}) < chains:
        problems.append("Some chains are copies of each other. Give each its own seed.")
    broken = bool(problems)
    pieces = [_mixing(each[judged[at]]) for at, each in series_blocks(points) if judged[at].any()]
    times, ratios = np.concatenate(pieces, axis=-1)
    effective = chains * length / times
    ess[judged], r_hats[judged] = effective[0], np.fmax(*ratios)

    if (apart := (ratios > _r_hat_limit(times, chains, length)).any(axis=0)).any():
        order = np.argsort(-r_hats[judged][apart])
        problems.append(
            f"The chains have not converged: R-hat reaches {r_hats[judged][apart].max():.3f} in "
            f"{listing(names[apart][order], 3)}. Tune and draw for longer; if the posterior has "
            "several modes, use SMC."
        )
    least = effective.min(axis=0)
    if (scarce := least < FEWEST_EFFECTIVE).any():
        order = np.argsort(least[scarce])
        problems.append(
            f"Too few effective draws: as few as {int(least.min())} in "
            f"{listing(names[scarce][order], 3)}, where {FEWEST_EFFECTIVE} are needed. Draw more."
        )
    return Convergence(ess, r_hats, problems, only_slow=bool(problems) and not broken)


def _mixing(series: Floats) -> Floats:
    """Return times and R-hats, each of the ranks and of the ranks of distances from the median."""
    distances = abs(series - np.median(series, axis=(1, 2), keepdims=True))
    ranks = rank_scores(series), rank_scores(distances)
    return np.array([[autocorrelation_times(each).time for each in ranks], list(map(r_hat, ranks))])


def _r_hat_limit(times: Floats, chains: int, length: int) -> Floats:
    """Return the largest R-hat that chance explains.

    Among hundreds of components a few converged ones exceed the customary 1.01. The variance of
    the means of half chains is a scaled chi-square, which says by how much they may.
    """
    dof = 2 * chains - 1
    excess = special.chdtri(dof, _R_HAT_FALSE_ALARMS / times.size) / dof
    limit = np.sqrt(1 + (excess * times - 1) / (length // 2))
    # Chains that disagree have long times for that very reason, which must not excuse them.
    limit[times * FEWEST_EFFECTIVE > chains * length] = 1
    return np.clip(limit, _R_HAT_ALWAYS_FINE, _R_HAT_NEVER_FINE)
