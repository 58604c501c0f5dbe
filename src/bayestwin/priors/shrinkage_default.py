"""The ``"auto"`` priors of the lasso and of logistic regression.

Each starts from a scale for standardised columns. That is too narrow for a steep effect, and for
columns that matter only by their small differences, as a year and its square do. So where it costs
the fit more than overfitting could explain, it is widened: see `Unshrunk`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Mask
from bayestwin.errors import listing
from bayestwin.priors.gaussian import LEAST_SHARE, NEGLIGIBLE_COUNT
from bayestwin.priors.shrinkage import Laplace, Normal
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments

_LOG_ODDS_PER_SD = 2.5  # this weighs 0.64 of a row whose two classes are equally likely
_LOG_ODDS_AT_CENTRE = 10.0  # the sd of the log odds at the columns' means
FREE_NATS = 2.0  # what a prior may always cost the fit
_AMPLE_ROWS = 5  # spare ones for each parameter, past which overfitting is no excuse
_AMPLE_DOF = 1e4  # past which a t distribution is all but normal
WIDTH = 10.0  # a widened scale, in sizes of the estimate that outgrew it


@dataclass(frozen=True, kw_only=True, eq=False)
class Unshrunk:
    """What a fit would become without its prior.

    Attributes
    ----------
    sizes
        The magnitude of each parameter that the prior gives a scale.
    gain
        The rise in the log likelihood.
    extra_dof
        The degrees of freedom that the prior held back.
    n_rows, rank
        The rows' effective number, and the number of parameters that they determine.
    """

    sizes: Floats
    gain: float
    extra_dof: float
    n_rows: float
    rank: int

    def widened(self, scales: Floats) -> Floats | None:
        """Return the scales with room for the estimates, or None if the rows do not call for it.

        On ample rows they do where the gain passes `FREE_NATS`. On fewer, it must also pass
        Akaike's corrected penalty, which grows without bound as the spare rows run out. So a wide
        table, or a few separable rows, keeps its shrinkage. Rows are ample from five spare ones a
        parameter. A scale that its estimate outgrew becomes ten times that estimate.
        """
        spare, outgrown = self.n_rows - self.rank - 1, self.sizes > scales
        if spare <= 0 or self.gain <= FREE_NATS:
            return None
        if spare < _AMPLE_ROWS * self.rank and self.gain <= self.extra_dof * self.n_rows / spare:
            return None
        return np.where(outgrown, WIDTH * self.sizes, scales) if outgrown.any() else None


def widening_note(labels: Sequence[str], widened: Mask) -> str:
    """Say for which parameters the default prior was widened."""
    names = listing(labels[index] for index in np.flatnonzero(widened).tolist())
    return f"The default prior was widened for {names}, where it would overrule the rows."


def per_sd(effect: float, spreads: Floats, labels: tuple[str, ...]) -> tuple[Floats, list[str]]:
    """Turn an effect of one sd of each column into a coefficient, and note the constant columns."""
    constant = listing(labels[index] for index in np.flatnonzero(spreads == 0))
    note = f"The rows do not vary in {constant}, so the default prior assumes a unit scale there."
    return effect / np.where(spreads > 0, spreads, 1), [note] if constant else []


def default_lasso_prior(
    moments: Moments, labels: tuple[str, ...], noise_variance: float, *, intercept: bool
) -> tuple[Laplace, list[str]]:
    """Return the prior of scale 1 for standardised terms and target (the last), and notes on it.

    At the terms' means, the line's height is normal about the target's mean, with the weight of
    0.001 rows.
    """
    spreads = moments.spreads(centred=intercept)
    scale, notes = per_sd(spreads[-1] or 1.0, spreads[:-1], labels)
    if not spreads[-1]:
        notes.append("The target is constant, so the default prior assumes a unit scale for it.")
    if not intercept:
        return Laplace(coef_scale=scale), notes
    mean_precision = moments.count / moments.n_observations
    prior = Laplace(
        coef_scale=scale,
        intercept_mean=moments.mean[-1],
        intercept_variance=noise_variance / (NEGLIGIBLE_COUNT * mean_precision),
        origin=moments.mean[:-1],
    )
    return prior, notes


def default_logistic_prior(
    moments: Moments, labels: tuple[str, ...], *, intercept: bool
) -> tuple[Normal, list[str]]:
    """Return the prior of sd 2.5 for standardised terms, and notes on it."""
    sd, notes = per_sd(_LOG_ODDS_PER_SD, moments.spreads(centred=intercept), labels)
    if not intercept:
        return Normal(coef_sd=sd), notes
    return Normal(coef_sd=sd, intercept_variance=_LOG_ODDS_AT_CENTRE**2, origin=moments.mean), notes


@dataclass(frozen=True, kw_only=True)
class NoiseGuess:
    """An estimate of the lasso's noise variance, and the default inverse-gamma prior about it."""

    variance: float
    shape: float
    scale: float
    notes: tuple[str, ...] = ()


def default_noise(moments: Moments, fit: LeastSquares, *, intercept: bool) -> NoiseGuess:
    """Return the least-squares estimate of the noise variance, and a prior that weighs two rows.

    Those would narrow the intervals, so their residuals are as large as restores the width of the
    classical 95% ones. Where the rows cannot tell the noise, the prior has a guess as its mean and
    as its sd.

    The prior's shape is 1, or 3 if it rests on a guess. The guess is the target's whole variance
    if no degrees of freedom are spare, or 1e-18 of that if the fit is exact.
    """
    total = float(moments.spreads(centred=intercept)[-1] ** 2)
    total *= moments.count / moments.n_observations  # that of a row of precision weight 1
    spare = moments.n_observations - fit.rank - intercept
    if not total:
        variance, source = 1.0, "as the target is constant"
    elif spare < 0.5:
        variance, source = total, "the target's whole variance, as no degrees of freedom are spare"
    elif fit.squares / spare < LEAST_SHARE * total:
        variance, source = LEAST_SHARE * total, "1e-18 of the target's, as the fit is exact"
    else:
        dof = float(np.clip(spare, 1, _AMPLE_DOF))
        narrowing = special.stdtrit(dof, 0.975) / special.stdtrit(dof + 2, 0.975)
        variance = fit.squares / spare
        scale = variance * (narrowing**2 * (dof + 2) - dof) / 2
        return NoiseGuess(variance=variance, shape=1.0, scale=scale)
    note = f"The noise variance rests on its default prior, whose mean is {variance:.4g}, {source}."
    return NoiseGuess(variance=variance, shape=3.0, scale=2 * variance, notes=(note,))
