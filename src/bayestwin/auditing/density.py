"""Bayes' rule as a test: prior times likelihood over the posterior is the same everywhere."""

from collections.abc import Callable
from math import isfinite, nan

import numpy as np

from bayestwin._support.typing import Floats, Seed
from bayestwin.auditing import rounding
from bayestwin.auditing.verdicts import Check, Finding, failure
from bayestwin.errors import InputError
from bayestwin.posterior import Density, Posterior

_PROBES = 24
_FEWEST_PROBES = 8
_MARGIN = 8  # the tolerance, in multiples of the measured rounding
# Both twins start from statistics that were rounded once and for all, which no nudge can reveal.
_FINEST = 1e-9
_EVIDENCE_DIGITS = 1e-11


def check_density(
    log_joint: Callable[[Floats], Floats],
    density: Density,
    *,
    name: str = "density",
    log_evidence: float = nan,
    seed: Seed = None,
) -> Check:
    """Check that a model's log density is the exact log posterior plus a constant.

    No sampler is involved, so this sees slips far below Monte Carlo error, such as one row too
    many. The two are compared at 24 typical points. The tolerance is 1e-9 plus eight times the
    rounding of both functions, which is measured there by moving each point a few units in the last
    place and by second differences. If that comes to over 0.05, the problem is beyond float64.

    Parameters
    ----------
    log_joint
        Maps points of shape (m, k) to the m logs of prior times likelihood, without Jacobians.
    density
        The exact posterior.
    name
        The name of the check.
    log_evidence
        Where finite, the value that the constant must have.
    seed
        Chooses the points.
    """
    rng = np.random.default_rng(seed)

    def gap(points: Floats) -> Floats:
        values = np.asarray(log_joint(points), dtype=float)
        if values.shape != points.shape[:1]:
            raise InputError(
                f"log_joint must return one value for each of {len(points)} points, "
                f"but returned shape {values.shape}"
            )
        with np.errstate(all="ignore"):
            return values - density.logpdf(points)

    points = _interior_probes(density, rng)
    if len(points) < _FEWEST_PROBES:
        reason = "The problem is beyond float64: the exact density overflows at its own draws."
        return Check(name, "inconclusive", [reason])
    gaps = gap(points)
    if undefined := np.isnan(gaps).sum():
        reason = f"The model's log density is NaN at {undefined} of {len(gaps)} typical points."
        return Check(name, "inconclusive", [reason])

    exact = density.logpdf(points)
    noise = rounding.sensitivity(density.logpdf, points, rng) + rounding.roughness(gap, points)
    noise += rounding.EPSILON * (abs(exact) + abs(gaps))
    noise = np.where(np.isfinite(noise), noise, np.inf)
    tolerance = _FINEST + _MARGIN * (noise + np.median(noise))
    if np.isinf(gaps).any():
        return failure(name, [_support_finding(gaps)])
    usable = tolerance < rounding.COARSEST
    if usable.sum() < _FEWEST_PROBES:
        reason = (
            "The problem is beyond float64: rounding alone moves the log density by "
            f"{np.median(noise):.1g}. {density.rounding_remedy}"
        )
        return Check(name, "inconclusive", [reason])

    points, gaps, tolerance = points[usable], gaps[usable], tolerance[usable]
    constant, typical = float(np.median(gaps)), float(np.median(tolerance))
    if (abs(gaps - constant) > tolerance).any():
        return failure(name, _shape_findings(gap, density, points, gaps, tolerance))
    agreement = (
        f"The log densities differ by a constant at {len(gaps)} points, to within "
        f"{abs(gaps - constant).max():.1g} (rounding allows {tolerance.max():.1g})"
    )
    if not isfinite(log_evidence):
        return Check(name, "pass", [f"{agreement}."])
    if abs(constant - log_evidence) > typical + _EVIDENCE_DIGITS * abs(log_evidence):
        return failure(name, [_evidence_finding(constant, log_evidence)])
    return Check(name, "pass", [f"{agreement}, and the constant is the log evidence."])


def _interior_probes(density: Density, rng: np.random.Generator) -> Floats:
    """Return typical points of finite density.

    Under a tiny concentration exact draws round onto the boundary, where no density keeps its
    digits. The identity holds everywhere, so continuous components move a little towards the mean.
    """
    with np.errstate(all="ignore"):
        points = density.probes(_PROBES, rng)
        if isinstance(density, Posterior):
            underflowed = ((points > 0) & (points < rounding.EPSILON)).any()
            rounded = underflowed or not np.isfinite(density.logpdf(points)).all()
            inward = np.nan_to_num(density.marginals.mean() - points)
            inward[:, rounding.whole(points) & (not rounded)] = 0
            points = points + inward * rng.uniform(0.01, 0.03, (len(points), 1))
        points = points[np.isfinite(points).all(axis=1)]
        return points[np.isfinite(density.logpdf(points))]


def _shape_findings(
    gap: Callable[[Floats], Floats],
    density: Density,
    points: Floats,
    gaps: Floats,
    tolerance: Floats,
) -> list[Finding]:
    """Return a finding for each parameter on which the gap depends, moving one at a time.

    A tilt of the log density with sd s moves a mean by up to s posterior sds, which gives the size.
    """
    allowed = 2 * (tolerance + np.roll(tolerance, 1))
    findings = []
    for name, span in density.layout.slices.items():
        moved = points.copy()
        moved[:, span] = np.roll(points[:, span], 1, axis=0)
        change = gap(moved) - gaps
        if np.isfinite(change).all() and (abs(change) > allowed).any():
            size = float(np.sqrt(np.mean(change**2) / 2))
            power = _power(points[:, span], moved[:, span], change, allowed)
            findings.append(_shape_finding(name, size, power))
    findings.sort(key=lambda finding: -finding.size)
    return findings or [_shape_finding("all parameters", float(gaps.std()), None)]


def _power(before: Floats, after: Floats, change: Floats, allowed: Floats) -> float | None:
    """Return c if the densities differ by just a factor of the parameter to the power c."""
    if (before <= 0).any():
        return None
    step = np.log(after / before).sum(axis=1)
    if not step.any():
        return None
    power = float(step @ change / (step @ step))
    return power if (abs(change - power * step) <= allowed).all() else None


def _shape_finding(parameter: str, size: float, power: float | None) -> Finding:
    cause = (
        "the prior, the likelihood or the rows differ, as with a rate for a scale, a variance for "
        "an sd, swapped labels or wrong statistics"
        if power is None
        else f"the model has an extra factor of {parameter} to the power {power:.3g}, as from a "
        "Jacobian, a wrong shape or concentration, or a miscount of rows"
    )
    return Finding(
        parameter=parameter,
        property="density",
        size=size,
        detail=f"the two densities differ in shape, by enough to move a mean {size:.2g} sd",
        cause=cause,
    )


def _evidence_finding(constant: float, log_evidence: float) -> Finding:
    return Finding(
        parameter="all parameters",
        property="density",
        size=0.0,
        detail=f"the posteriors are 0 sd apart, but the model's log evidence is {constant:.8g}, "
        f"which is {constant - log_evidence:+.3g} from the exact one",
        cause="a normalising constant is missing from the model or from the evidence",
    )


def _support_finding(gaps: Floats) -> Finding:
    return Finding(
        parameter="all parameters",
        property="density",
        size=np.inf,
        detail=f"the model's log density is infinite at {np.isinf(gaps).sum()} of {len(gaps)} "
        "typical points",
        cause="the model bounds a parameter that the exact posterior does not",
    )
