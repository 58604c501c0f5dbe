"""The prior of a multilevel regression, and its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.errors import ImproperPosteriorError, InputError, Option, listing, unknown
from bayestwin.priors._fields import Record
from bayestwin.priors.regression_natural import NormalCoefficients
from bayestwin.priors.scales import HalfNormal, InverseGammaVariance, ScalePrior
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics

_COEF_WIDTH = 10.0
_SD_WIDTH = 2.5
_LEAST_NOISE = 1e-4  # of the target's sd
_SCALES = "a HalfNormal, HalfStudentT, Exponential or InverseGammaVariance record"


@dataclass(frozen=True, kw_only=True, eq=False)
class Multilevel(Record):
    """Independent priors in natural units. Whatever is left out keeps its default.

    Attributes
    ----------
    coefficients
        A `NormalCoefficients` record, for the intercept and any coefficients.
    group_sd
        A prior for every group sd, or a dict by label, such as ``"Subject"`` or ``"Days|Subject"``.
        Each is a `HalfNormal`, `HalfStudentT`, `Exponential` or `InverseGammaVariance` record.
    noise_sd
        Such a record, for the root of the noise variance.
    concentration
        That of the LKJ prior on each grouping's correlations: 1 is uniform, and more favours 0.
    origin
        Where the priors of the intercepts apply, if not at zero: a dict with keys such as
        ``"Days"`` for the line's height, and ``"Days|Subject"`` for the subjects' heights.

    Notes
    -----
    Let s be the target's sd, to which a meta-analysis adds the typical standard error in
    quadrature. The defaults, for standardised columns, are these.

    - Coefficients have an sd of 10 s, or ten times the length of the pooled fit if that is more.
    - Each group sd and the noise sd is half-normal with scale 2.5 s. For heights at an origin z sds
      from the rows, the scale is √(1 + z²) times that.
    - The concentration is 2.
    - The origin is at the columns' means, except that independent slopes keep theirs at 0.
    """

    coefficients: Any = None
    group_sd: Any = None
    noise_sd: Any = None
    concentration: float = 2.0
    origin: Any = None

    def __post_init__(self) -> None:
        self._positive("concentration")
        if self.coefficients is not None and not (
            isinstance(self.coefficients, NormalCoefficients) and self.coefficients.rest == "auto"
        ):
            raise self._refuse("coefficients", "a NormalCoefficients record whose rest is 'auto'")
        if not isinstance(self.noise_sd, ScalePrior | None):
            raise self._refuse("noise_sd", _SCALES)
        if not (isinstance(self.group_sd, ScalePrior | None) or _holds(self.group_sd, ScalePrior)):
            raise self._refuse("group_sd", f"{_SCALES}, or a dict of them")
        if self.origin is not None and not (
            _holds(self.origin, int | float) and np.isfinite([*self.origin.values()]).all()
        ):
            raise self._refuse("origin", "a dict of finite numbers")

    def origin_of(self, labels: list[str]) -> Floats:
        """Return the origin along some terms."""
        return np.array([(self.origin or {}).get(label, 0.0) for label in labels], dtype=float)


def _holds(value: Any, kind: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(each, kind) for each in value.values())


def completed(
    prior: Multilevel,
    statistics: MultilevelStatistics,
    arrangement: Arrangement,
    *,
    correlated: bool,
) -> tuple[Multilevel, bool, list[str]]:
    """Return the prior with its defaults filled in, whether it had none, and notes."""
    pooled, labels, notes = statistics.pooled_fit, statistics.coef_labels, []
    centre, sd, units = statistics.centre, pooled.spreads, pooled.units[:-1]
    spread = float(sd[-1])
    if statistics.known_noise:
        spread = float(np.hypot(spread, statistics.precision**-0.5))
    if not spread:
        spread = 1.0
        notes.append("The target is constant, so the default prior assumes a unit scale.")
    if constant := [label for label, each in zip(labels, sd[1:-1], strict=True) if not each]:
        notes.append(f"The rows do not vary in {listing(constant)}; only the prior speaks there.")

    means, origin = np.append(centre[-1], np.zeros(len(labels))), {}
    sds, stated = _COEF_WIDTH * max(spread, pooled.length) / units, np.zeros(0, dtype=np.intp)
    if prior.coefficients is not None:
        stated, *values = prior.coefficients.stated(labels, intercept=True)
        means[stated], sds[stated] = values
    if 0 not in stated:
        origin = dict(zip(labels, centre[1:-1].tolist(), strict=True))

    names = [label for factor in statistics.all_factors for label in factor.labels]
    given = prior.group_sd or {}
    given = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names, given)
    slopes = [label for factor in statistics.factors for label in factor.labels[1:]]
    for field, keys, known in (("group_sd", given, names), ("origin", prior.origin, slopes)):
        for key in keys or ():
            if key not in known and (field == "group_sd" or key not in labels):
                raise unknown(f"label in the prior's {field}:", key, known)
    group_sd: dict[str, ScalePrior] = {}
    for factor in statistics.all_factors:
        means_there = centre[factor.terms[1:]]
        if correlated and factor.name not in given:
            origin |= dict(zip(factor.labels[1:], means_there.tolist(), strict=True))
        there = replace(prior, origin=origin | (prior.origin or {})).origin_of(factor.labels[1:])
        # Heights far from the rows differ by as much as the slopes carry them apart.
        widths = 1 / units[factor.terms]
        widths[0] = np.linalg.norm([1, *(means_there - there) * widths[1:]])
        for label, width in zip(factor.labels, widths, strict=True):
            group_sd[label] = given.get(label, HalfNormal(scale=float(_SD_WIDTH * spread * width)))

    noise_sd, unit = prior.noise_sd, spread * statistics.precision**0.5
    if statistics.known_noise:
        if noise_sd is not None:
            raise InputError(Option("standard_error"), " gives the noise; drop the noise_sd prior")
    elif not (arrangement.exact or pooled.exact):
        noise_sd = noise_sd or HalfNormal(scale=_SD_WIDTH * unit)
    elif noise_sd is None:
        share, scale = "1e-4", (_LEAST_NOISE * unit) ** 2
        if arrangement.effects is not None:  # the rows must not draw it down to their rounding
            share, scale = "1e-3", (10 * _LEAST_NOISE * unit) ** 2 * (2 + arrangement.dof / 2)
        noise_sd = InverseGammaVariance(shape=3, scale=scale)
        notes.append(
            f"The fit is exact, so the default prior assumes a noise sd of {share} of the target's."
        )
    elif not isinstance(noise_sd, InverseGammaVariance):
        raise ImproperPosteriorError(
            "the fit is exact, so this prior lets the noise sd fall to 0; leave noise_sd to its "
            "default, or use an InverseGammaVariance"
        )
    coefficients = NormalCoefficients(
        coef_mean=dict(zip(labels, means[1:], strict=True)),
        coef_sd=dict(zip(labels, sds[1:], strict=True)),
        intercept_mean=float(means[0]),
        intercept_sd=float(sds[0]),
    )
    whole = len(stated) == len(means) and len(given) == len(names) and noise_sd is prior.noise_sd
    origin |= prior.origin or {}
    filled = {"coefficients": coefficients, "group_sd": group_sd, "noise_sd": noise_sd}
    return replace(prior, **filled, origin=origin), whole, notes
