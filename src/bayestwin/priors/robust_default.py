"""The ``"auto"`` prior of a robust regression, and the resistant lines that it is scaled by.

Moments alone would not do: one wild cell inflates them, and the prior would then overrule the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from bayestwin._support.typing import Floats
from bayestwin.priors.gaussian import LEAST_SHARE
from bayestwin.priors.shrinkage import Robust
from bayestwin.priors.shrinkage_default import WIDTH, per_sd
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments

_REWEIGHTINGS = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class ResistantLine:
    """A rough fit that outliers hardly move.

    Attributes
    ----------
    centre, height
        The means of the terms over the rows that the line follows, and its height there. Without
        an intercept they are zero.
    scale
        The noise sd that a little over half of the rows suggest.
    trust
        Each row's weight in the fit, from 0 for a wild row to 1.
    """

    centre: Floats
    height: float
    coef: Floats
    scale: float
    trust: Floats

    def line(self, *, intercept: bool) -> Floats:
        """Return the intercept, if there is one, and then the coefficients."""
        return np.append(self.height - self.centre @ self.coef, self.coef)[not intercept :]


def resistant_lines(
    *,
    terms: Floats,
    targets: Floats,
    copies: Floats,
    precisions: Floats,
    moments: Moments,
    intercept: bool,
) -> list[ResistantLine]:
    """Return Cauchy M-estimates from three starts, that of least scale first.

    The starts are least squares, least squares without the rows of high leverage, and a flat line.
    Every step is continuous in the rows, so that their order cannot matter.
    """
    weights, fit = copies * precisions, LeastSquares.resolved(moments, centred=intercept)
    kept, mean = fit.independent, moments.mean if intercept else np.zeros_like(moments.mean)
    root = fit.root[kept][:, kept]
    design = solve_triangular(root, (terms - mean[:-1])[:, kept].T, trans=1).T
    if intercept:
        design = np.column_stack([np.full(len(targets), moments.count**-0.5), design])
    count, rank = copies.sum(), design.shape[1]
    # A line can pass through as many rows as it has parameters, so those say nothing of the noise.
    level = ((count + rank) / 2 + 0.25) / count

    def quantile(values: Floats, share: float) -> float:
        counted = None if (copies == 1).all() else copies
        return float(np.quantile(values, share, method="inverted_cdf", weights=counted))

    # One huge target would take the others' digits through the mean, and set the least scale.
    median = quantile(targets, 0.501) * int(intercept)
    y = targets - median
    spread = np.sqrt(weights @ (targets - mean[-1]) ** 2 / count) or 1.0
    least = np.sqrt(LEAST_SHARE) * (quantile(np.abs(y) * np.sqrt(precisions), 0.751) or spread)

    def judged(residuals: Floats) -> tuple[float, Floats]:
        sizes = np.abs(residuals) * np.sqrt(precisions)
        scale = quantile(sizes, level) / special.ndtri(0.75) if level < 1 else spread
        scale = max(scale, least)
        return scale, 1 / (1 + (sizes / scale) ** 2)

    leverage = (design**2).sum(axis=1)
    central = 1 / (1 + leverage / (quantile(leverage, 0.501) or 1.0)) ** 3
    lines = []
    for trust in (np.ones(len(y)), central, judged(y)[1]):
        line, residuals = np.zeros(rank), y
        for _ in range(_REWEIGHTINGS):
            weighted = design.T * (weights * trust)
            line += np.linalg.lstsq(weighted @ design, weighted @ residuals)[0]
            scale, trust = judged(residuals := y - design @ line)
        coef = np.zeros(len(kept))
        coef[kept] = solve_triangular(root, line[intercept:])
        centre, height = mean[:-1], 0.0
        if intercept:
            centre = np.average(terms, axis=0, weights=weights * trust)
            height = median + np.average(y - residuals, weights=weights * trust)
        lines.append(
            ResistantLine(centre=centre, height=height, coef=coef, scale=scale, trust=trust)
        )
    return sorted(lines, key=lambda each: each.scale)


def default_robust_prior(
    moments: Moments, line: ResistantLine, labels: tuple[str, ...], *, intercept: bool
) -> tuple[Robust, list[str]]:
    """Return the prior for terms and a target (the last) with these moments, and notes on it.

    A standardised coefficient has sd 10, or ten times its size in the resistant ``line`` if that is
    more. The line also gives the prior's height, origin and guess of the noise scale.
    """
    spreads = moments.spreads(centred=intercept)
    sd, notes = per_sd(WIDTH * (spreads[-1] or 1.0), spreads[:-1], labels)
    if not spreads[-1]:
        notes.append("The target is constant, so the default prior assumes a unit scale for it.")
    prior = Robust(
        coef_sd=np.maximum(sd, WIDTH * np.abs(line.coef)),
        intercept_mean=line.height,
        intercept_variance=(WIDTH * (spreads[-1] or 1.0)) ** 2 if intercept else None,
        origin=line.centre,
        scale_guess=line.scale,
    )
    return prior, notes
