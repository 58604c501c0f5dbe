"""How well a regression fits, and how much of its estimates is the prior's doing."""

import numpy as np
import pandas as pd
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.marginals import Marginal


def _root(variance: Marginal | float, tails: Floats) -> list[float]:
    """Return the mean, the sd and the interval of a variance's square root."""
    if not isinstance(variance, Marginal):
        return [variance**0.5, 0.0, variance**0.5, variance**0.5]
    scores = np.arange(-8, 8.1, 0.125)
    terms = special.softmax(-(scores**2) / 2) * np.sqrt(variance.quantile(special.ndtr(scores)))
    mean = terms.sum() if terms[-1] < 1e-4 * terms.sum() else np.nan  # or the tail is too heavy
    return [mean, np.sqrt(abs(variance.mean() - mean**2)), *np.sqrt(variance.quantile(tails))]


def fit_quality(
    noise_variance: Marginal | float,
    fitted_variances: Floats,
    noise_variances: Floats,
    level: float,
) -> pd.DataFrame:
    """Tabulate the posterior of the noise sd, and of Bayesian R².

    R² is the variance of the fitted values over that plus the noise variance, as in Gelman,
    Goodrich, Gabry and Vehtari, "R-squared for Bayesian regression models", 2019.

    Parameters
    ----------
    noise_variance
        Its posterior, or its known value.
    fitted_variances, noise_variances
        Those two variances at each of some draws, with shape (draws,).
    """
    tails = tail_probabilities(level)[:, 0]
    share = fitted_variances / (fitted_variances + noise_variances)
    table = pd.DataFrame(
        [_root(noise_variance, tails), [share.mean(), share.std(), *np.quantile(share, tails)]],
        index=pd.Index(["noise_sd", "r_squared"], name="quantity"),
        columns=["mean", "sd", "lower", "upper"],
    )
    table.attrs["notes"] = [f"r_squared is estimated from {len(share):,} draws."]
    table.attrs["notes"] += [
        f"The posterior {moment} of noise_sd does not exist: the tail is too heavy."
        for moment in ("mean", "sd")
        if np.isnan(table.loc["noise_sd", moment])
    ]
    return table


def prior_influence(summary: pd.DataFrame) -> pd.DataFrame:
    """Tabulate how far the prior moves the intercept and each coefficient, given a summary."""
    line = summary[summary.index.str.match(r"intercept|coef\[")]
    shift = line["map"] - line["mle"]
    table = line[["mle", "map"]].assign(shift=shift, shift_in_sds=shift / line["sd"])
    table.attrs["notes"] = list(summary.attrs["notes"])
    if table.isna().any(axis=None):
        table.attrs["notes"].append("The shift does not exist where the MLE, MAP or sd does not.")
    return table
