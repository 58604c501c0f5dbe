"""The check of an optimiser's result against the exact joint mode."""

import numpy as np

from bayestwin.auditing import rounding
from bayestwin.auditing.verdicts import Check, Finding, failure
from bayestwin.errors import InputError, listing
from bayestwin.posterior import Density, Points

_TOLERANCE = 1e-3  # posterior sds


def check_mode(found: Points, density: Density) -> Check:
    """Check that a point lies within 0.001 posterior sds of the exact joint mode.

    What the optimiser said of its own success plays no part. Components that have no unique mode,
    or that cannot vary, are left out.
    """
    point = density.layout.flatten(found)
    if point.ndim != 1:
        raise InputError(f"the mode must be one point, not an array of shape {point.shape}")
    if not density.mode_is_joint:
        return Check("mode", "skipped", ["There is no joint mode to compare with."])
    labels = np.array(density.layout.labels, dtype=object)
    mode, spread = density.mode(), density.spread()
    modeless, fixed = np.isnan(mode), spread == 0
    notes = [
        f"Left out, {why}: {listing(labels[which])}."
        for which, why in [(modeless, "having no unique mode"), (fixed, "being constant")]
        if which.any()
    ]
    kept = ~(modeless | fixed)
    if not kept.any():
        return Check("mode", "skipped", ["There is no exact mode to compare with.", *notes])
    labels, point, mode, spread = labels[kept], point[kept], mode[kept], spread[kept]
    if (lost := ~np.isfinite(point)).any():
        reason = f"The optimiser gave no finite value for {listing(labels[lost])}."
        return Check("mode", "inconclusive", [reason, *notes])

    errors = (point - mode) / spread
    worst = abs(errors).max()
    grain = float((np.spacing(abs(mode)) / spread).max())
    if worst > _TOLERANCE:
        grain = max(grain, _blur(density))
    if max(worst, _TOLERANCE) < 4 * grain:
        reason = (
            f"The problem is beyond float64: rounding alone moves the mode by {grain:.1g} sd. "
            + rounding.RESCALE
        )
        return Check("mode", "inconclusive", [reason, *notes])
    if worst <= _TOLERANCE:
        reason = f"The MAP is within {worst:.1g} sd of the exact mode ({_TOLERANCE:g} is allowed)."
        return Check("mode", "pass", [reason, *notes])
    findings = [
        Finding(
            parameter=labels[at],
            property="mode",
            size=float(errors[at]),
            detail=f"the MAP is {point[at]:.8g} and the exact mode {mode[at]:.8g}, "
            f"{abs(errors[at]):.2g} sd apart",
            cause="if the densities agree, the optimiser stopped early or maximised in other "
            "variables (an sd or a log variance has another mode than a variance)",
        )
        for at in np.argsort(-abs(errors))
        if abs(errors[at]) > _TOLERANCE
    ]
    return failure("mode", findings, notes)


def _blur(density: Density) -> float:
    """Return the rounding of a typical point in sds, in which the log density has about slope 1."""
    rng = np.random.default_rng(0)
    moves = rounding.sensitivity(density.logpdf, density.probes(16, rng), rng)
    moves = moves[np.isfinite(moves)]
    return float(np.median(moves)) if moves.size else 0.0
