"""`twin` and what it returns. PyMC is loaded only by the model that the caller brings."""

import sys
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestwin import limits
from bayestwin._support.typing import Seed
from bayestwin.closed_form.solution import Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, Option, listing
from bayestwin.interface.pair import TwinPair
from bayestwin.marginals import Marginal
from bayestwin.target import Target

if TYPE_CHECKING:
    import xarray as xr

    from bayestwin.model_twin.posterior import ModelPosterior
    from bayestwin.model_twin.quantities import Quantities

_ORIGIN = (
    "This twin comes from the model's own density. It checks the sampler and the optimiser, not "
    "whether the model is the one that was meant."
)


def is_user_model(model: object) -> bool:
    """Say whether something is a PyMC or a Bambi model, importing neither library."""
    loaded = [sys.modules[name] for name in ("pymc", "bambi") if name in sys.modules]
    return any(isinstance(model, library.Model) for library in loaded)


def twin(model: Any, *, progress: bool = True) -> "Twin":
    """Compute the posterior of a PyMC or Bambi model without a Markov chain.

    The variables that are jointly Gaussian given the rest are integrated by algebra. Up to four
    other scalars are integrated by quadrature, and more by adapted importance sampling. The twin
    comes from the model's own density: it checks a sampler or an optimiser, and not whether the
    model is the one that was meant.

    Parameters
    ----------
    model
        A ``pymc.Model`` or a ``bambi.Model``. It is left unchanged, and later changes to it do not
        reach the twin.
    progress
        Whether long work shows a line on a terminal or in a notebook.

    Raises
    ------
    InputError
        If no twin can be trusted. The message names the variable and the reason.
    """
    if not is_user_model(model):
        raise InputError(
            f"twin takes a pymc.Model or a bambi.Model, not a {type(model).__name__}; the exact "
            "posterior of a fitted estimator is its posterior_"
        )
    from bayestwin.model_twin.progress import Progress
    from bayestwin.model_twin.solver import compiled, solve

    line = Progress(shown=progress)
    return Twin(*solve(compiled(model, line), line))


class Twin:
    """The posterior of a user's model, from `bayestwin.twin`.

    Attributes
    ----------
    method
        ``"quadrature"`` or ``"importance sampling"``.
    error
        The estimated greatest error of a mean or an sd in `summary`, in posterior sds.
    log_evidence
        The log marginal likelihood, or NaN under an improper prior.
    log_integral
        The log of the integral of the model's density, whatever the prior. Its difference between
        two models that share their improper priors is a log Bayes factor.
    gaussian
        The variables that were integrated by algebra.
    model
        A frozen copy of the PyMC model. For Bambi it also has the uncentred intercept.
    posterior
        The joint density, the mode, the marginals and normal scores, by components.
    """

    def __init__(self, posterior: "ModelPosterior", quantities: "Quantities") -> None:
        self.posterior, self._quantities, self._graph = posterior, quantities, quantities.graph
        self.model, source = self._graph.model, self._graph.source
        self.method, self.error = posterior.rule.method, posterior.error
        self.log_integral = posterior.rule.log_integral
        self.log_evidence = np.nan if source.improper else self.log_integral
        self.gaussian = [
            reported
            for name, reported in zip(self._graph.slices, source.parameters, strict=True)
            if name in quantities.block.names
        ]

    def __repr__(self) -> str:
        names = ", ".join(self.posterior.layout.slices)
        return f"<Twin of {names}, by {self.method}, with an error of {self.error:.1g} sd>"

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each component's joint mode, mean, sd and equal-tailed interval.

        What does not exist is NaN, and ``attrs["notes"]`` says why.
        """
        return self.twin_pair().summary(level).drop(columns="mle")

    def marginal(self, label: str) -> Marginal:
        """Return a row's distribution: ``mean``, ``sd``, ``pdf``, ``cdf`` and ``quantile``."""
        return self.posterior.marginal(label)

    def sample(self, draws: int = 1000, chains: int = 4, seed: Seed = None) -> "xr.DataTree":
        """Return independent draws, named and shaped as ``pm.sample`` or Bambi's ``fit`` does."""
        for name, count in (("draws", draws), ("chains", chains)):
            if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
                raise InputError(Option(name), f" must be a positive whole number, not {count!r}")
        graph = self._graph
        names = [*graph.source.parameters, *graph.source.deterministics]
        limits.SAMPLED_VALUES.check(chains * draws * sum(map(graph.count, names)))
        vectors = self.posterior.vectors(chains * draws, np.random.default_rng(seed))
        return graph.source.tree({
            name: np.array(value).reshape(chains, draws, *value.shape[1:])
            for name, value in graph.values(names, vectors).items()
        })  # fmt: skip

    def twin_pair(self) -> TwinPair:
        """Return this posterior beside the model that it came from."""
        notes = self._quantities.notes
        if improper := self._graph.source.improper:
            notes.append(f"The prior of {listing(improper)} is improper, so there is no evidence.")
        solution = Solution(
            posterior=self.posterior, prior=None, log_evidence=self.log_evidence, notes=notes
        )
        return TwinPair(
            layout=self.posterior.layout,
            solution=solution,
            describe=self._describe,
            textbook=self._target,
        )

    def _describe(self) -> Description:
        formulas = [" ".join(line.split()) for line in self.model.str_repr().splitlines()]
        details = [f"The twin is by {self.method}, with an error of {self.error:.1g} sd.", _ORIGIN]
        if self.gaussian:
            details.insert(0, f"Integrated by algebra: {listing(self.gaussian)}.")
        return Description("Your PyMC model", formulas, details)

    def _target(self, *_: Any, **__: Any) -> Target:
        """Return the model as it was written. It holds its own rows, so none is read."""
        graph = self._graph
        return Target(
            model=graph.model,
            layout=self.posterior.layout,
            starts=[{name: graph.initial[name] for name in graph.slices}],
            to_free=lambda values: graph.to_free(values)[0],
            log_volume=(lambda values: graph.to_free(values)[1]) if graph.source.rescaled else None,
        )
