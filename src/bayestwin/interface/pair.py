"""The one record through which comparisons, plots, reports and commands see a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.description import Description
from bayestwin.errors import ImproperPosteriorError
from bayestwin.interface.summaries import summarise
from bayestwin.layout import Layout
from bayestwin.marginals import ConfidenceLimits, Marginals
from bayestwin.posterior import Density, Posterior
from bayestwin.target import Target

if TYPE_CHECKING:
    from bayestwin.closed_form.solution import Estimate, Solution


def _absent() -> None:
    return None


def _isolated[**P](build: Callable[P, Target]) -> Callable[P, Target]:
    """Return the builder, made safe inside a user's open model, in threads and under any floatX."""

    def guarded(*args: P.args, **kwargs: P.kwargs) -> Target:
        from bayestwin.inference.isolation import isolated

        with isolated():
            return build(*args, **kwargs)

    return guarded


@dataclass(frozen=True, kw_only=True, eq=False)
class TwinPair:
    """A fitted model's two twins: a reference posterior, and the PyMC model that should match it.

    A fitted estimator yields one from ``twin_pair()``, and so does `bayestwin.twin`. What takes
    time or loads PyMC is held as a function, and runs only when it is called.

    Attributes
    ----------
    layout
        The parameters.
    solution
        The reference posterior, with the prior in force, the log evidence (NaN if there is none)
        and notes.
    describe
        Returns the model in words and formulas.
    textbook
        Called as ``textbook(X, y, sample_weight, **per_row)``. Returns the PyMC model, with stock
        distributions on those rows.
    collapsed
        Returns a faster form of the same density, which needs no rows. None if there is none.
    mle
        Returns the maximum likelihood estimate, or None.
    log_likelihood
        Returns the log density of the fitted rows at each of some points. None if it is unknown.
    prior_distribution
        Returns the prior as a distribution, or None if it is improper or has no such form.
    confidence_distribution
        Returns distributions whose quantiles are classical confidence limits, or None.
    """

    layout: Layout
    solution: "Solution[Any]"
    describe: Callable[[], Description]
    textbook: Callable[..., Target]
    collapsed: Callable[[], Target] | None = None
    mle: "Callable[[], Estimate | None]" = _absent
    log_likelihood: Callable[[Floats], Floats] | None = None
    prior_distribution: Callable[[], Posterior | None] = _absent
    confidence_distribution: Callable[[], Marginals | ConfidenceLimits | None] = _absent

    def __post_init__(self) -> None:
        for name in ("textbook", "collapsed"):
            if (build := getattr(self, name)) is not None:
                object.__setattr__(self, name, _isolated(build))

    @property
    def reference(self) -> Density:
        """The reference posterior: a `Posterior`, or a `Density` if only its mode is known."""
        if self.solution.posterior is None:
            raise ImproperPosteriorError(self.solution.notes[-1])
        return self.solution.posterior

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each parameter's MLE, MAP, posterior mean, sd and equal-tailed interval."""
        mle = self.mle()
        point = np.full(self.layout.size, np.nan) if mle is None else mle.point
        table = summarise(self.layout, self.solution.posterior, point, level)
        remarks = [] if mle is None else mle.notes
        table.attrs["notes"] = [*self.solution.notes, *remarks, *table.attrs["notes"]]
        return table
