"""The joint mode of a user's model, in its variables as named and without Jacobians."""

from functools import partial

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import listing
from bayestwin.integration import Peak, climb
from bayestwin.model_twin.block import Block
from bayestwin.model_twin.quantities import Quantities

_LEAP = 12.0  # in an unconstrained scalar: five powers of ten in an sd
_UNBOUNDED = (
    "There is no joint mode: the density grows without bound towards the edge of a variable's "
    "range, as when a group sd goes to 0."
)


def _profile(block: Block, scalars: Floats) -> tuple[Floats, Floats]:
    """Return the log density with the block at its best, and its gradient in the scalars."""
    values, slopes = np.empty(len(scalars)), np.empty_like(scalars)
    for part in block.parts(len(scalars)):
        vectors = block.given(scalars[part]).vectors if block.names else scalars[part]
        values[part], gradient = block.graph.density(vectors, jacobian=False)
        slopes[part] = gradient[:, block.outside]
    return values, slopes


def _summits(block: Block, peaks: list[Peak]) -> list[Peak]:
    """Climb from the peaks of the marginal density. Return where the climbs end, highest first."""
    profile, axes = partial(_profile, block), np.eye(len(block.outside))
    # Leaps find the neck of a funnel, which is higher than any peak.
    leaps = peaks[0].point + _LEAP * np.vstack([axes, -axes])
    starts = np.vstack([*(peak.point for peak in peaks), leaps[np.argsort(-profile(leaps)[0])[:4]]])
    found, ends = climb(lambda at: profile(at)[0], starts, lambda at: profile(at)[1])
    return sorted(found + ends, key=lambda peak: -peak.log_density)


def _is_interior(block: Block, summit: Peak) -> bool:
    """Tell a peak from a shelf that runs to infinity, or from the wall where float64 ends."""
    around = _profile(block, summit.point + 0.1 * np.vstack([summit.root.T, -summit.root.T]))[0]
    return bool((np.isfinite(around) & (around < summit.log_density - 1e-5)).all())


def joint_mode(quantities: Quantities, peaks: list[Peak], spread: Floats) -> Estimate:
    """Return the mode, or NaN and the reason. ``spread`` is each component's yardstick."""
    block, absent = quantities.block, np.full(quantities.layout.size, np.nan)

    def points(scalars: Floats) -> Floats:
        return quantities.points(block.given(scalars).vectors)

    if block.graph.source.rescaled:
        return Estimate(absent, [_UNBOUNDED])
    if not len(block.outside):
        return Estimate(points(np.zeros((1, 0)))[0])
    with block.progress.stage("Finding the mode"), np.errstate(all="ignore"):
        best, *others = _summits(block, peaks)
        if _is_interior(block, best):
            ties = [each for each in others if each.log_density > best.log_density - 1e-6]
            if any(np.linalg.norm(best.whiten(each.point[None])) > 1 for each in ties):
                return Estimate(absent, ["There is no one joint mode: several are equally high."])
            return Estimate(points(best.point[None])[0])
        # A mode on the boundary is a limit, at which the density and the variables both settle.
        away = best.point - peaks[0].point
        far = abs(away) > _LEAP / 2
        nearer = np.where(far, peaks[0].point + np.sign(away) * [[25], [30]], best.point)
        values, (first, second) = _profile(block, nearer)[0], points(nearer)
        settled = np.ptp([*values, best.log_density]) < 1e-3
        if not (far.any() and settled and (abs(second - first) <= 1e-6 * spread).all()):
            return Estimate(absent, [_UNBOUNDED])
    labels = listing(block.labels[at] for at in np.flatnonzero(far))
    point = np.where(abs(second) < 1e-9 * spread, 0, second)
    return Estimate(point, [f"The joint mode is on the edge of the range of {labels}."])
