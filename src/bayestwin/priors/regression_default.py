"""The ``"auto"`` prior of a linear regression."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayestwin.errors import listing
from bayestwin.priors.gaussian import LEAST_SHARE, NEGLIGIBLE_COUNT, VAGUE_SHAPE
from bayestwin.priors.improper import Improper
from bayestwin.priors.regression import GaussianCoefficients, RegressionNormalInverseGamma
from bayestwin.priors.regression_natural import NormalCoefficients
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments

_WIDTH = 10.0  # prior sds of the coefficients, in lengths of the least-squares solution
_REACH = 30.0  # in estimates: the noise sd's upper 95% limit on one degree of freedom
_LEAST_SPARE = 4  # the residual degrees of freedom that the conjugate prior needs
_MOST_INTEGRATED = 500  # coefficients; integration costs seconds beyond


def prior_in_force(
    prior: Any,
    moments: Moments,
    labels: tuple[str, ...],
    *,
    intercept: bool,
    widen: bool,
    n_stated: int = 0,
) -> tuple[Any, list[str]]:
    """Return the record that a name or a record stands for on these terms, and notes on it."""
    if isinstance(prior, NormalCoefficients):
        n_stated = len(prior.stated(labels, intercept=intercept)[0])
        rest, notes = prior_in_force(
            prior.rest, moments, labels, intercept=intercept, widen=widen, n_stated=n_stated
        )
        return replace(prior, rest=rest), notes
    if isinstance(prior, GaussianCoefficients):
        prior.require_fitting(labels, intercept=intercept)
        return prior.aligned(labels), []
    if prior == "auto":
        return default_regression_prior(
            moments, labels, intercept=intercept, widen=widen, n_stated=n_stated
        )
    return Improper(variance_power=1) if prior == "reference" else prior, []


def default_regression_prior(
    moments: Moments, labels: tuple[str, ...], *, intercept: bool, widen: bool, n_stated: int = 0
) -> tuple[RegressionNormalInverseGamma, list[str]]:
    """Return the prior for terms with these moments (the target's last), and notes on it.

    Coefficients are centred on zero, and so wide that they cost the fit next to nothing. A proper
    prior spends no degrees of freedom on them, so the scale of the noise variance makes those up:
    its posterior mean is then the one that the reference prior gives. The ``n_stated`` parameters
    whose prior is in natural units do spend theirs.

    No scale makes up for them where they are most of the rows' degrees of freedom. There, if
    ``widen``, the whole prior is in natural units, and vague about the noise.

    Notes
    -----
    Let r be the rank of the design, intercept included, and ν = n - r.

    - The noise estimate s² is the residual sum of squares over ν - 2 (over ν/3 when ν < 3), and at
      least 1e-18 of the target's variance. The residuals set the scale, so precise data stay
      precise.
    - The noise variance is InverseGamma(1/2, (r + 1) s² / 2).
    - At a noise sd of s, a standardised coefficient's sd is ten times the length of the
      least-squares solution, or ten times the target's sd if that is more. It never weighs more
      than one row.
    - The line's height at the columns' means is centred on the target's mean, with the weight of
      0.001 rows.

    That posterior has n + 1 degrees of freedom, which is too many where ν is under 4, or at most r.
    The widened prior then has ``scaled=False``: the normal priors are those above at a noise sd of
    30 s, and the noise variance is InverseGamma(0.05, 0.05 × the residual sum of squares / ν). It
    is not used for an exact fit, or for over 500 coefficients.

    When ν is 0, each coefficient's prior weighs one row, and s² is the target's variance times 4 /
    (1 + columns), or times 1 if that is less. A constant column or target gets a unit scale.
    """
    fit = LeastSquares.resolved(moments, centred=intercept)
    count, notes = moments.n_observations, []
    precision = moments.count / count  # of an average row, so that the weights' scale is free
    variances = moments.spreads(centred=intercept) ** 2 * precision
    constant = variances == 0
    variances[constant] = precision
    total, rank = float(variances[-1]), fit.rank
    spare, scaled = count - rank - intercept, True

    if constant[-1]:
        noise, coef_count = precision, 1.0
        notes.append("The target is constant, so the default prior assumes a noise sd of 1.")
    elif spare < 0.5:
        # Noise and columns share a prior predictive sd of at most twice the target's.
        noise, coef_count = total * min(4 / (1 + np.count_nonzero(~constant[:-1])), 1), 1.0
        notes.append(
            "The rows leave no degrees of freedom to tell noise from signal, so the noise variance "
            "rests on the default prior, which takes it from the target's whole spread."
        )
        if count < 0.9 * (rank + intercept):  # rounding alone can add one to a great rank
            notes.append(f"A weight counts copies of a row, and these add up to only {count:.3g}.")
    else:
        noise = fit.squares / max(spare - 2, spare / 3)
        if noise < LEAST_SHARE * total:
            noise = LEAST_SHARE * total
            notes.append(
                "The fit is exact, so the default prior assumes a noise sd of 1e-9 of the target's."
            )
        elif widen and len(labels) <= _MOST_INTEGRATED:
            scaled = spare >= _LEAST_SPARE and spare > rank + intercept
        length = float(np.sum(fit.shortest_coef(np.sqrt(variances[:-1])) ** 2))
        coef_count = min(noise / (_WIDTH**2 * max(length, total)), 1.0)
        if rank < len(labels):  # the prior alone must keep the precision matrix definite
            coef_count = max(coef_count, LEAST_SHARE * count)

    if constant[:-1].any():
        names = listing(label for label, flat in zip(labels, constant, strict=False) if flat)
        notes.append(
            f"The rows do not vary in {names}, so the coefficient is the default prior's, which "
            "assumes a unit scale."
        )
    if spare >= 0.5 and rank < np.count_nonzero(~constant[:-1]):
        involved = fit.undetermined() & ~constant[:-1]
        names = listing(labels[index] for index in np.flatnonzero(involved))
        notes.append(f"The columns {names} are collinear; only the prior tells them apart.")

    unit, shape, scale = 1.0, 0.5, max(rank + intercept + 1 - n_stated, 1) * noise / 2
    if not scaled:  # as wide as the conjugate prior is at the largest plausible noise
        unit, shape, scale = _REACH**2 * noise, VAGUE_SHAPE, VAGUE_SHAPE * fit.squares / spare
    prior = RegressionNormalInverseGamma(
        coef_covariance=unit / (coef_count * variances[:-1]),
        intercept_mean=moments.mean[-1] if intercept else 0.0,
        intercept_variance=unit / (NEGLIGIBLE_COUNT * precision) if intercept else None,
        origin=moments.mean[:-1] if intercept else 0.0,
        variance_shape=shape,
        variance_scale=scale,
        scaled=scaled,
    )
    return prior, notes
