"""The plots of a report, in order, and how to read each. One that does not apply is left out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayestwin import plots
from bayestwin.comparison.ranking import cut_note, notable
from bayestwin.comparison.result import Comparison
from bayestwin.plots._canvas import Plot
from bayestwin.report.pictures import Section
from bayestwin.settings import Figures


@dataclass(frozen=True)
class Entry:
    """A plot and its words. ``brief`` puts it in the brief set of figures too.

    Attributes
    ----------
    enough
        How many parameters it shows after a pass, when few readers will unfold it.
    takes_loss
        Whether it is given the comparison's loss.
    """

    plot: Callable[..., Plot]
    section: Section
    title: str
    caption: str
    brief: bool = False
    enough: int | None = None
    takes_loss: bool = False

    def belongs(self, result: Comparison, figures: Figures) -> bool:
        """Say whether this set of figures has the plot, if it applies."""
        if self.plot is plots.prior_posterior:
            return (
                figures == "full" and result.estimator.twin_pair().prior_distribution() is not None
            )
        diverged = self.plot is plots.pairs and result.audit.divergences is not None
        return figures == "full" or self.brief or diverged

    def arguments(self, result: Comparison) -> tuple[dict[str, Any], str]:
        """Return the plot's options for a result, and a note if they leave parameters out."""
        if self.takes_loss and result.decisions is not None:
            return {"loss": result.decisions.loss}, ""
        if self.enough is None or result.verdict != "pass":
            return {}, ""
        labels = list(result.table.index[notable(result, self.enough)])
        return {"parameters": labels}, cut_note(len(labels), len(result.table))


CATALOGUE = (
    Entry(
        plots.confusion,
        "findings",
        "Confusion",
        "Each row of the data is predicted by a model fitted without it.",
    ),
    Entry(
        plots.class_densities,
        "findings",
        "Columns within each class",
        "The less the classes overlap, the more a column says about the class.",
        brief=True,
    ),
    Entry(
        plots.intervals,
        "findings",
        "The estimates, in their own units",
        "An interval that keeps clear of the line at zero is an effect whose sign the data settle.",
        brief=True,
    ),
    Entry(
        plots.groups,
        "findings",
        "The groups",
        "A group whose interval keeps clear of zero differs from the population.",
        brief=True,
    ),
    Entry(
        plots.fit,
        "findings",
        "The fit, column by column",
        "The narrow band is the uncertainty of the line. A wide one adds the noise, and should "
        "hold about 95% of the rows.",
        brief=True,
    ),
    Entry(
        plots.explanation,
        "findings",
        "A close call, explained",
        "The terms add up to the log odds of the likeliest class against the next.",
    ),
    Entry(
        plots.decision_regions,
        "findings",
        "Decision regions",
        "The action of least risk under the loss or, if none was given, the most probable class.",
        takes_loss=True,
    ),
    Entry(
        plots.predictive,
        "data",
        "Real against simulated data",
        "If the model suits the data, nearly all of the points lie within the band.",
        brief=True,
    ),
    Entry(
        plots.residuals, "data", "Residuals", "Look for a bend, a fan, or points far from the rest."
    ),
    Entry(
        plots.calibration,
        "data",
        "Calibration",
        "Points below the diagonal are overconfident probabilities.",
    ),
    Entry(
        plots.prior_posterior,
        "model",
        "Prior and posterior",
        "Where the prior is level across the posterior, the data have decided the answer.",
        enough=6,
    ),
    Entry(
        plots.pooling,
        "model",
        "Partial pooling",
        "The less a group's own rows say, the farther it is pulled towards the population.",
    ),
    Entry(
        plots.shrinkage,
        "model",
        "Shrinkage path",
        "How the coefficients would move under a stronger or weaker pull towards zero.",
    ),
    Entry(
        plots.overview,
        "evidence",
        "Draws against the exact posterior",
        "The draws should fill the exact density, if there is one, and each chain's ranks stay in "
        "the band.",
        brief=True,
        enough=6,
    ),
    Entry(
        plots.pairs,
        "evidence",
        "Pairs",
        "Divergences that gather in one place mark a region that the sampler cannot enter.",
        enough=3,
    ),
    Entry(
        plots.forest,
        "evidence",
        "MAP, sampled mean and exact mean",
        "The two MAPs should coincide, and most bars should reach the exact mean. A MAP away from "
        "the mean is skew, not error.",
    ),
    Entry(
        plots.quantiles,
        "evidence",
        "Sampled against exact quantiles",
        "A level offset is a wrong centre, a slope is a wrong spread, and a bend is a wrong tail.",
        enough=3,
    ),
    Entry(
        plots.running_mean,
        "evidence",
        "The running mean",
        "The mean of all chains should close on the exact one as the band narrows.",
        enough=3,
    ),
    Entry(
        plots.trace,
        "evidence",
        "Trace",
        "Chains should look alike, with no drift and no flat stretches.",
        enough=4,
    ),
    Entry(
        plots.ess,
        "evidence",
        "Effective sample size",
        "How many independent draws the chains are worth, for each quantile.",
        enough=3,
    ),
    Entry(
        plots.autocorrelation,
        "evidence",
        "Autocorrelation",
        "It should fall into the band within a few lags.",
        enough=3,
    ),
    Entry(
        plots.energy,
        "evidence",
        "Energy",
        "Changes much narrower than the energy itself mean that the sampler reaches the tails "
        "slowly.",
    ),
)
