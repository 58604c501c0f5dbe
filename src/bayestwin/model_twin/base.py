"""What a twin offers whether it has its model or was loaded from a file."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Seed
from bayestwin.closed_form.solution import Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, Option, listing, unknown
from bayestwin.interface import contrasts
from bayestwin.interface.pair import TwinPair
from bayestwin.marginals import Marginal
from bayestwin.model_twin.probabilities import DiscreteRows
from bayestwin.target import Target

if TYPE_CHECKING:
    import xarray as xr

    from bayestwin.integration import IntegratedPosterior


class BaseTwin(ABC):
    """The posterior of a user's model.

    Attributes
    ----------
    method
        ``"quadrature"`` or ``"importance sampling"``.
    error
        The estimated greatest error of a mean, an sd or an end of a 95% interval in `summary`, in
        posterior sds. Of a discrete row, it is the error of the mean.
    log_evidence
        The log marginal likelihood, or NaN unless every density is known to integrate to 1.
    log_integral
        The log of the integral of the model's density, whatever the prior. Its difference between
        two models that share their improper priors is a log Bayes factor.
    gaussian
        The variables that were integrated by algebra.
    notes
        Sentences on what the summary leaves out, and on the evidence.
    posterior
        The joint density, the mode, the marginals and normal scores of the continuous rows.
    """

    def __init__(
        self,
        posterior: "IntegratedPosterior",
        discrete: DiscreteRows,
        *,
        error: float,
        log_evidence: float,
        gaussian: list[str],
        notes: list[str],
    ) -> None:
        self.posterior, self.gaussian, self.notes = posterior, gaussian, notes
        self.method, self._discrete = posterior.method, discrete
        # The posterior's error is set by its interval ends, and a mean has under half of that.
        self.error = max(error, float(np.hypot(error / 2, discrete.error)))
        self.log_integral, self.log_evidence = posterior.log_integral, log_evidence

    def __repr__(self) -> str:
        kind, names = type(self).__name__, ", ".join(self.posterior.layout.slices)
        return f"<{kind} of {names}, by {self.method}, with an error of {self.error:.1g} sd>"

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each component's joint mode, mean, sd and equal-tailed interval.

        Discrete rows come last, with their likeliest value as ``map``. The mean of an indicator is
        its probability. What does not exist is NaN, and ``attrs["notes"]`` says why.
        """
        continuous = self.twin_pair().summary(level).drop(columns="mle")
        table = pd.concat([continuous, self._discrete.summary(level)])
        table.attrs = continuous.attrs
        return table

    def marginal(self, label: str) -> Marginal:
        """Return a row's distribution: ``mean``, ``sd``, ``pdf``, ``cdf`` and ``quantile``."""
        if label in (labels := self._discrete.layout.labels):
            return Marginal(self._discrete.marginals.take([labels.index(label)]))
        if label not in self.posterior.layout.labels:
            raise unknown("parameter", label, [*self.posterior.layout.labels, *labels])
        return self.posterior.marginal(label)

    def contrast(self, weights: Mapping[str, float], *, seed: Seed = 0) -> contrasts.Contrast:
        """Return the posterior of a linear combination, such as ``{"beta[1]": 1, "beta[2]": -1}``.

        The result has ``mean()``, ``sd()``, ``pdf``, ``cdf``, ``quantile``, ``interval(level)`` and
        ``probability_above(0)``, and states its ``method`` and ``error``. The seed is for the
        twin's own draws, which are made where it knows no better way.
        """
        if isinstance(weights, Mapping) and (rows := weights.keys() & self._discrete.layout.labels):
            raise InputError(f"a contrast takes continuous rows; for {listing(rows)}, use sample()")
        return contrasts.contrast(self.posterior, weights, None, seed)

    def sample(
        self, draws: int = 1000, chains: int = 4, seed: Seed = None, *, log_likelihood: bool = False
    ) -> "xr.DataTree":
        """Return independent draws, named and shaped as ``pm.sample`` or Bambi's ``fit`` does.

        ``log_likelihood`` adds the group of that name, which ``az.loo`` reads.
        """
        for name, count in (("draws", draws), ("chains", chains)):
            if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
                raise InputError(Option(name), f" must be a positive whole number, not {count!r}")
        return self._draws(chains, draws, np.random.default_rng(seed), log_likelihood)

    def twin_pair(self) -> TwinPair:
        """Return this posterior beside the model that it came from."""
        solution = Solution(
            posterior=self.posterior, prior=None, log_evidence=self.log_evidence, notes=self.notes
        )
        return TwinPair(
            layout=self.posterior.layout,
            solution=solution,
            describe=self._describe,
            textbook=self._target,
        )

    @abstractmethod
    def _draws(
        self, chains: int, draws: int, rng: np.random.Generator, log_likelihood: bool
    ) -> "xr.DataTree": ...

    @abstractmethod
    def _describe(self) -> Description: ...

    @abstractmethod
    def _target(self, *_: Any, **__: Any) -> Target:
        """Return the model as it was written. It holds its own rows, so none is read."""
