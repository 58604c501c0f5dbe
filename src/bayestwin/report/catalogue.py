"""The plots of a report, in order, and how to read each. One that does not apply is left out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayestwin import plots
from bayestwin.comparison.result import Comparison
from bayestwin.plots._canvas import Plot
from bayestwin.report.pictures import Section


@dataclass(frozen=True)
class Entry:
    """A plot and its words. ``brief`` puts it in the brief set of figures too.

    ``options`` gives the plot's other arguments for a result.
    """

    plot: Callable[..., Plot]
    section: Section
    title: str
    caption: str
    brief: bool = False
    options: Callable[[Comparison], dict[str, Any]] = lambda _: {}


def _its_loss(result: Comparison) -> dict[str, Any]:
    return {} if result.decisions is None else {"loss": result.decisions.loss}


CATALOGUE = (
    Entry(
        plots.overview,
        "twins",
        "Draws against the exact posterior",
        "The draws should fill the exact density, if there is one, and each chain's ranks stay in "
        "the band.",
        brief=True,
    ),
    Entry(
        plots.forest,
        "twins",
        "MAP, sampled mean and exact mean",
        "The two MAPs should coincide, and most bars should reach the exact mean. A MAP away from "
        "the mean is skew, not error.",
        brief=True,
    ),
    Entry(
        plots.prior_posterior,
        "twins",
        "Prior and posterior",
        "Where the prior is level across the posterior, the data have decided the answer.",
    ),
    Entry(
        plots.quantiles,
        "twins",
        "Sampled against exact quantiles",
        "A level offset is a wrong centre, a slope is a wrong spread, and a bend is a wrong tail.",
    ),
    Entry(
        plots.running_mean,
        "twins",
        "The running mean",
        "The mean of all chains should close on the exact one as the band narrows.",
    ),
    Entry(
        plots.predictive,
        "data",
        "Real against simulated data",
        "If the model suits the data, nearly all of the points lie within the band.",
        brief=True,
    ),
    Entry(
        plots.fit,
        "data",
        "The fit, column by column",
        "The narrow band is the uncertainty of the line. The wide one adds the noise, and should "
        "hold about 95% of the rows.",
        brief=True,
    ),
    Entry(
        plots.residuals, "data", "Residuals", "Look for a bend, a fan, or points far from the rest."
    ),
    Entry(
        plots.shrinkage,
        "data",
        "Shrinkage path",
        "How the coefficients would move under a stronger or weaker pull towards zero.",
    ),
    Entry(
        plots.class_densities,
        "data",
        "Columns within each class",
        "The less the classes overlap, the more a column says about the class.",
        brief=True,
    ),
    Entry(
        plots.calibration,
        "data",
        "Calibration",
        "Points below the diagonal are overconfident probabilities.",
    ),
    Entry(
        plots.confusion,
        "data",
        "Confusion",
        "Each row of the data is predicted by a model fitted without it.",
    ),
    Entry(
        plots.explanation,
        "data",
        "A close call, explained",
        "The terms add up to the log odds of the likeliest class against the next.",
    ),
    Entry(
        plots.decision_regions,
        "data",
        "Decision regions",
        "The action of least risk under the loss or, if none was given, the most probable class.",
        options=_its_loss,
    ),
    Entry(
        plots.trace,
        "sampler",
        "Trace",
        "Chains should look alike, with no drift and no flat stretches.",
    ),
    Entry(
        plots.ess,
        "sampler",
        "Effective sample size",
        "How many independent draws the chains are worth, for each quantile.",
    ),
    Entry(
        plots.autocorrelation,
        "sampler",
        "Autocorrelation",
        "It should fall into the band within a few lags.",
    ),
    Entry(
        plots.energy,
        "sampler",
        "Energy",
        "Changes much narrower than the energy itself mean that the sampler reaches the tails "
        "slowly.",
    ),
    Entry(
        plots.pairs,
        "sampler",
        "Pairs",
        "Divergences that gather in one place mark a region that the sampler cannot enter.",
    ),
)
