"""Tables of estimates and intervals, for any exact posterior."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from bayestwin._support.numerics import bisect
from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, listing, unknown
from bayestwin.layout import Layout
from bayestwin.marginals import ConfidenceLimits, Marginals
from bayestwin.posterior import Density, Posterior


def tail_probabilities(level: float) -> Floats:
    """Return the probabilities below each end of an equal-tailed interval, as a column."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return np.array([[(1 - level) / 2], [(1 + level) / 2]])


def _table(columns: Mapping[str, Floats], layout: Layout, notes: list[str]) -> pd.DataFrame:
    index = pd.Index(layout.labels, name="parameter")
    table = pd.DataFrame(np.transpose([*columns.values()]), index, [*columns])
    table.attrs["notes"] = notes
    return table


def _missing_moment(moment: str, values: Floats, posterior: Posterior) -> list[str]:
    absent = [posterior.layout.labels[index] for index in np.flatnonzero(np.isnan(values))]
    lack = "does not exist, or cannot be computed" if posterior.error else "does not exist"
    note = f"The posterior {moment} of {listing(absent, 4)} {lack}: the tail is too heavy."
    return [note] if absent else []


def summarise(layout: Layout, posterior: Density | None, mle: Floats, level: float) -> pd.DataFrame:
    """Set the MLE beside whatever is known of the posterior."""
    tails = tail_probabilities(level)
    blank = np.full(layout.size, np.nan)
    columns = {"mle": mle} | dict.fromkeys(("map", "mean", "sd", "lower", "upper"), blank)
    notes = []
    if posterior is not None:
        columns["map"] = posterior.mode()
        notes += posterior.notes
    if isinstance(posterior, Posterior):
        marginals = posterior.marginals
        columns["mean"], columns["sd"] = marginals.mean(), marginals.sd()
        columns["lower"], columns["upper"] = marginals.quantile(tails)
        notes += _missing_moment("mean", columns["mean"], posterior)
        notes += _missing_moment("sd", columns["sd"], posterior)
    elif posterior is not None:
        notes.append("The posterior's moments have no closed form here; sample() estimates them.")
    return _table(columns, layout, notes)


def shortest_intervals(marginals: Marginals, level: float) -> Floats:
    """Return the ends of each distribution's shortest interval, as two rows.

    For a distribution with one mode, this is the region of highest density.
    """
    spare = 2 * tail_probabilities(level)[0, 0]

    def ends(below: Floats) -> Floats:
        return marginals.quantile(np.stack([below, np.minimum(below + level, 1)]))

    grid = np.linspace(0, spare, 33)
    best = np.diff(ends(grid[:, None]), axis=0)[0].argmin(axis=0)
    low, high = grid[np.maximum(best - 1, 0)], grid[np.minimum(best + 1, len(grid) - 1)]
    # Moving up narrows the interval for as long as its lower end is the less dense.
    low, high = bisect(lambda middle: np.less(*marginals.logpdf(ends(middle))), low, high)
    # Where the density is highest at an edge of the support, the interval reaches that edge.
    edge = np.where(low == 0, 0, spare)
    at_edge = ((low == 0) | (high == spare)) & np.isfinite(ends(edge)).all(axis=0)
    return ends(np.where(at_edge, edge, (low + high) / 2))


def intervals(
    posterior: Posterior, confidence: Marginals | ConfidenceLimits | None, level: float
) -> pd.DataFrame:
    """Set both kinds of credible interval beside the classical confidence interval."""
    tails = tail_probabilities(level)
    blank = np.full((2, posterior.layout.size), np.nan)
    kinds = {
        "equal_tailed": posterior.marginals.quantile(tails),
        "highest_density": shortest_intervals(posterior.marginals, level),
        "confidence": blank if confidence is None else confidence.quantile(tails),
    }
    columns = {
        f"{kind}_{end}": values
        for kind, ends in kinds.items()
        for end, values in zip(("lower", "upper"), ends, strict=True)
    }
    notes = list(posterior.notes)
    if np.isnan(kinds["confidence"]).any():
        notes.append("Where the confidence limits are NaN, no exact classical interval exists.")
    return _table(columns, posterior.layout, notes)


def bayes_estimate(
    posterior: Posterior, loss: str | Callable[..., Floats], *, under: float, over: float
) -> pd.Series:
    """Return each component's estimate of least posterior expected loss."""
    if loss != "linear" and (under, over) != (1, 1):
        raise InputError("under and over are the costs of loss='linear', and no other loss")
    marginals, notes = posterior.marginals, []
    if callable(loss):
        values = _least_expected_loss(posterior, loss)
    elif loss == "squared":
        values = marginals.mean()
        notes = _missing_moment("mean", values, posterior)
    elif loss in ("absolute", "linear"):
        if not (0 < under < np.inf and 0 < over < np.inf):
            raise InputError(f"under and over must be positive costs, not {under!r} and {over!r}")
        values = marginals.quantile(under / (under + over))
    else:
        raise unknown("loss", loss, ("squared", "absolute", "linear"))
    return _table({"estimate": values}, posterior.layout, notes)["estimate"]


def _least_expected_loss(posterior: Posterior, loss: Callable[..., Floats]) -> Floats:
    """Return each component's best estimate, integrating the loss over a grid of normal scores."""
    from scipy.optimize import minimize_scalar

    scores = np.linspace(-7.5, 7.5, 6001)
    weights = special.softmax(-(scores**2) / 2)

    def risk(estimate: float, truths: Floats, label: str) -> float:
        losses = np.asarray(loss(estimate, truths), dtype=float)
        if losses.shape != truths.shape or np.isnan(losses).any():
            raise InputError(
                "loss(estimate, truth) must give a number for each entry of the array truth, "
                f"but did not for {label} at estimate {estimate:g}"
            )
        return float(weights @ losses)

    estimates = []
    for index, label in enumerate(posterior.layout.labels):
        marginal = posterior.marginals.take([index])
        truths = marginal.quantile(special.ndtr(scores)[:, None])[:, 0]
        candidates = truths[::25]
        best = int(np.argmin([risk(each, truths, label) for each in candidates]))
        low, high = candidates[max(best - 1, 0)], candidates[min(best + 1, len(candidates) - 1)]
        refined = minimize_scalar(
            lambda share, low, high, *rest: risk(low + share * (high - low), *rest),
            bounds=(0, 1),
            args=(low, high, truths, label),
        )
        estimates.append(low + refined.x * (high - low))
    return np.array(estimates)
