"""The check of an optimiser's result against the exact joint mode."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bayestwin.auditing import rounding
from bayestwin.auditing.reading import Names, Transform, groups, read_draws
from bayestwin.auditing.references import as_density, of_model
from bayestwin.auditing.verdicts import Audit, Check, Finding, failure
from bayestwin.errors import InputError, NotSavedError, Option, listing
from bayestwin.posterior import Density, Points

_TOLERANCE = 1e-3  # posterior sds


def audit_map(
    found: Any,
    posterior: Any,
    *,
    tolerance: float = _TOLERANCE,
    names: Names | None = None,
    transforms: Mapping[str, Transform] | None = None,
) -> Audit:
    """Test whether an optimiser found the joint mode, whatever it said of its own success.

    Parameters
    ----------
    found
        The result of ``pm.find_MAP``, as a DataTree or a dict; or any values by name.
    posterior
        A fitted estimator, its ``posterior_``, or the result of `bayestwin.twin`.
    tolerance
        How far each component may lie from the exact mode, in posterior sds.
    names, transforms
        As for `audit`. A mode depends on the variables in which the density is written, and
        ``transforms`` converts only the values: `audit_model` converts the density too.

    Returns
    -------
    Audit
        Its verdict is ``"inconclusive"`` where there is no joint mode, as in a centred
        hierarchical model.

    Examples
    --------
    >>> import bayestwin as bt
    >>> fit = bt.BayesianGaussian("reference").fit([4.0, 5.0, 6.0])
    >>> audit_map({"location": 5.0, "variance": 0.4}, fit).verdict
    'pass'
    """
    density = as_density(posterior)
    if not (isinstance(tolerance, Real) and 0 < float(tolerance) < np.inf):
        raise InputError(Option("tolerance"), f" must be a number above 0, not {tolerance!r}")
    if not (by_name := isinstance(found, Mapping | str | os.PathLike)):
        found = density.layout.unflatten(density.layout.flatten(found))
    if isinstance(found, dict) and "posterior" not in found:
        found = {name: np.asarray(value)[None, None] for name, value in found.items()}
    points = read_draws(found, density.layout, names or {}, transforms or {}, density).points
    if points[..., 0].size != 1:
        raise InputError(f"a MAP is one point, not {points[..., 0].size}; for draws, use audit")
    if by_name and (model := of_model(density)) and not (names or transforms):
        # Bambi's PyMC model, which is what find_MAP sees, has another intercept than its draws.
        points = model.from_free(dict(groups(found)[0]))
    return Audit([check_mode(points[0, 0], density, tolerance=tolerance)])


def check_mode(found: Points, density: Density, *, tolerance: float = _TOLERANCE) -> Check:
    """Check that a point lies within ``tolerance`` posterior sds of the exact joint mode.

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
    left_out = list(labels[modeless & ~fixed])
    kept = ~(modeless | fixed)
    if not kept.any():
        why = density.notes or notes
        return Check("mode", "skipped", ["There is no exact mode to compare with.", *why])
    labels, point, mode, spread = labels[kept], point[kept], mode[kept], spread[kept]
    if (lost := ~np.isfinite(point)).any():
        reason = f"The optimiser gave no finite value for {listing(labels[lost])}."
        return Check("mode", "inconclusive", [reason, *notes])

    errors = (point - mode) / spread
    worst = abs(errors).max()
    grain = float((np.spacing(abs(mode)) / spread).max())
    if worst > tolerance:
        grain = max(grain, _blur(density))
    if max(worst, tolerance) < 4 * grain:
        reason = (
            f"The problem is beyond float64: rounding alone moves the mode by {grain:.1g} sd. "
            + density.rounding_remedy
        )
        return Check("mode", "inconclusive", [reason, *notes])
    if worst <= tolerance:
        reason = f"The MAP is within {worst:.1g} sd of the exact mode ({tolerance:g} is allowed)."
        return Check("mode", "pass", [reason, *notes], left_out=left_out)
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
        if abs(errors[at]) > tolerance
    ]
    return replace(failure("mode", findings, notes), left_out=left_out)


def _blur(density: Density) -> float:
    """Return the rounding of a typical point in sds, in which the log density has about slope 1."""
    rng = np.random.default_rng(0)
    try:
        moves = rounding.sensitivity(density.logpdf, density.probes(16, rng), rng)
    except NotSavedError:
        return 0.0
    moves = moves[np.isfinite(moves)]
    return float(np.median(moves)) if moves.size else 0.0
