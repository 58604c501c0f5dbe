"""`twin` and what it returns. PyMC is loaded only by the model that the caller brings."""

import sys
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
import pandas as pd

from bayestwin import limits
from bayestwin._support.typing import Floats, Seed
from bayestwin.description import Description
from bayestwin.errors import InputError, Option, listing
from bayestwin.integration.stored import PosteriorDigest
from bayestwin.model_twin.base import BaseTwin
from bayestwin.model_twin.probabilities import DiscreteRows
from bayestwin.model_twin.saved import TwinState
from bayestwin.settings import fixed_seed
from bayestwin.target import Target

if TYPE_CHECKING:
    import xarray as xr

    from bayestwin.integration import IntegratedPosterior
    from bayestwin.model_twin.integrands import ModelIntegrand
    from bayestwin.model_twin.structure import Structure

_SHARE_FOR_DRAWS = 0.85  # of the error, which leaves room for half of it from the integral
_FEWEST_SAVED = 2**12  # draws: enough for `sample` to repeat none by default
_ORIGIN = (
    "This twin comes from the model's own density. It checks the sampler and the optimiser, not "
    "whether the model is the one that was meant."
)


def is_user_model(model: object) -> bool:
    """Say whether something is a PyMC or a Bambi model, importing neither library."""
    classes = {"pymc.model.core": "BaseModel", "bambi": "Model"}.items()
    return any(
        isinstance(model, getattr(sys.modules.get(home), name, ())) for home, name in classes
    )


def twin(
    model: Any, *, tolerance: float | None = None, seed: Seed = 0, progress: bool = True
) -> "Twin":
    """Compute the posterior of a PyMC or Bambi model without a Markov chain.

    Discrete variables of finite support are summed out, and get their posteriors back.

    Variables that are jointly Gaussian given the rest are integrated by algebra, and group effects
    that are independent given the rest by quadrature, one group at a time. What is left is
    integrated by importance sampling or, if it is small and no group is summed, on a lattice.
    The twin comes from the model's own density: it checks a sampler or an optimiser, and not
    whether the model is the one that was meant.

    Parameters
    ----------
    model
        A ``pymc.Model`` or a ``bambi.Model``. It is left unchanged, and later changes to it do not
        reach the twin.
    tolerance
        The `Twin.error` to work down to, in posterior sds, or else refuse. By default it is at
        most 0.03, and far less where that comes cheaply.
    seed
        For importance sampling. Another seed gives an independent check of the stated error.
    progress
        Whether long work shows a line on a terminal or in a notebook.

    Raises
    ------
    InputError
        If no twin can be trusted. The message names the variable and the reason.

    Notes
    -----
    The twin computes in float64, whatever ``floatX`` is, and stops on Ctrl-C. It evaluates the
    density in NumPy on as many threads as are allowed, with the same digits at any number. Only a
    loop such as ``scan`` is compiled. For a lattice, modes are sought from 17 starts and then from
    far out along each axis, and several are weighed.

    A Bambi model is reported as its ``fit`` reports it, with the uncentred intercept and without
    offsets. An angle with a circular transform is reported between -π and π. A centred hierarchical
    model has no joint mode, so its ``map`` is NaN.

    Draws hold every deterministic, and one that holds a distribution is drawn afresh. The summary
    holds those that are small, and either linear in the Gaussian variables or a function of one
    group's effects at a time. A note names the others. The error of an indicator is in its own sds,
    so an error of 0.01 is at most 0.005 in its probability.

    A discrete row's ``map`` is its likeliest value, and ``error`` covers its mean. The other rows'
    ``map`` has the discrete variables summed out, and so has the draws' log likelihood. The model
    needs a continuous variable, and no variable's bounds may depend on a discrete one.

    ``log_evidence`` is NaN under an improper prior, a ``Potential``, a ``CustomDist`` with its own
    ``logp``, ``CAR``, ``total_size``, a censored or hurdle prior, or a transform that cuts off part
    of a prior, such as ``ordered``.
    """
    if not is_user_model(model):
        raise InputError(
            f"twin takes a pymc.Model or a bambi.Model, not a {type(model).__name__}; the exact "
            "posterior of a fitted estimator is its posterior_"
        )
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < 1):
        raise InputError(
            Option("tolerance"), f" is in posterior sds, between 0 and 1, not {tolerance!r}"
        )
    from bayestwin.model_twin.compiling import compiled
    from bayestwin.model_twin.discrete_rows import discrete_rows
    from bayestwin.model_twin.progress import Progress
    from bayestwin.model_twin.solve import solve

    line, seed = Progress(shown=progress), fixed_seed(seed)
    posterior, structure = solve(compiled(model, line), line, tolerance, seed)
    with line.stage("Drawing"), np.errstate(all="ignore"):
        aim = _SHARE_FOR_DRAWS * (tolerance or limits.TWIN_ERROR)
        integrand = cast("ModelIntegrand", posterior.integrand)
        return Twin(posterior, discrete_rows(integrand, posterior.nodes, aim, seed), structure)


class Twin(BaseTwin):
    """The posterior of a user's model, from `bayestwin.twin`.

    Attributes
    ----------
    model
        A frozen copy of the PyMC model. For Bambi it also has the uncentred intercept.
    """

    def __init__(
        self, posterior: "IntegratedPosterior", discrete: DiscreteRows, structure: "Structure"
    ) -> None:
        self._integrand = cast("ModelIntegrand", posterior.integrand)
        self._graph = self._integrand.graph
        self.model, original = self._graph.model, self._graph.original
        names = zip(self._graph.slices, original.parameters, strict=True)
        notes = [
            *self._integrand.quantities.notes(discrete.layout.slices),
            *original.evidence_notes,
        ]
        if original.summed:
            posterior.mode_is_joint = False
            notes.append(
                f"The mode of the continuous rows has {listing(original.summed)} summed out."
            )
        super().__init__(
            posterior,
            discrete,
            error=posterior.error,
            log_evidence=np.nan if original.no_evidence else posterior.log_integral,
            gaussian=[reported for name, reported in names if name in structure.gaussian],
            notes=notes,
        )

    def __getstate__(self) -> NoReturn:
        raise InputError(
            "a twin holds its compiled model, so it cannot be pickled or copied; keep it with "
            "bayestwin.save(twin, path). What bayestwin.load returns can be pickled"
        )

    def observations(self) -> list[np.ndarray]:
        """Return the values of each observed variable. Discrete ones are integers."""
        if not self.model.observed_RVs:
            raise InputError("the model observes nothing, so it has no log likelihood")
        return self._graph.original.observations

    def leave_one_out(self) -> pd.Series:
        """Return the log density of each observation given the others, in the model's order.

        They come from Pareto smoothed importance sampling on 8,000 draws, and ``attrs["notes"]``
        says how well. For each of up to 30 observations whose Pareto k is above 0.7, the model is
        integrated again without it. More are refused.
        """
        from bayestwin.model_twin.leave_out import leave_one_out

        self.observations()
        return leave_one_out(self._integrand, self.posterior)

    def saved_state(self) -> TwinState:
        """Return what `bayestwin.save` writes, which leaves out all that would give rows away."""
        posterior, original = self.posterior, self._graph.original
        layout, notes = posterior.layout, list(self.notes)
        summarised = layout.slices | self._discrete.layout.slices
        if private := [name for name in original.by_row if name in summarised]:
            notes.append(f"The file leaves out {listing(private)}, which would disclose the rows.")
        parameters = tuple(each for each in layout.parameters if each.name not in private)
        kept = np.concatenate([np.r_[layout.slices[each.name]] for each in parameters])
        with self._integrand.progress.stage("Drawing"):
            digest = PosteriorDigest.of(posterior, fewest=_FEWEST_SAVED).take(kept)
        return TwinState(
            parameters=parameters,
            digest=digest,
            discrete=self._discrete.without(private),
            mode=posterior.mode()[kept],
            mode_is_joint=posterior.mode_is_joint,
            mode_notes=posterior.notes,
            coords=original.labels(parameters),
            last_dims=original.last_dims,
            description=self._describe(),
            log_evidence=self.log_evidence,
            gaussian=self.gaussian,
            notes=notes,
        )

    def _draws(
        self, chains: int, draws: int, rng: np.random.Generator, log_likelihood: bool
    ) -> "xr.DataTree":
        graph = self._graph
        names = [
            *graph.original.parameters,
            *graph.original.deterministics,
            *graph.original.with_summed,
        ]
        width = sum(map(graph.count, names))
        width += sum(each.size for each in self.observations()) if log_likelihood else 0
        limits.SAMPLED_VALUES.check(chains * draws * width)
        with self._integrand.progress.stage("Drawing"), np.errstate(all="ignore"):
            vectors = self._integrand.sample_vectors(self.posterior.nodes, chains * draws, rng)

        def by_chain(values: dict[str, Floats]) -> dict[str, Floats]:
            return {
                name: np.array(value).reshape(chains, draws, *value.shape[1:])
                for name, value in values.items()
            }

        pointwise = graph.log_likelihood(vectors) if log_likelihood else {}
        return graph.original.tree(by_chain(graph.reported(vectors, rng)), by_chain(pointwise))

    def _describe(self) -> Description:
        details = [f"The twin is by {self.method}, with an error of {self.error:.1g} sd.", _ORIGIN]
        if self.gaussian:
            details.insert(0, f"Integrated by algebra: {listing(self.gaussian)}.")
        return Description("Your PyMC model", self._graph.original.formulas, details)

    def _free_values(self, values: dict[str, Floats]) -> dict[str, Floats]:
        """Return the free variables for the reported ones, with any discrete ones drawn."""
        graph = self._graph
        free, log_volume = graph.to_free(values)
        if graph.summed:
            names, rng = list(graph.original.summed), np.random.default_rng(0)
            for name, drawn in graph.summed.draw(names, graph.unconstrain(free), rng).items():
                free[name] = drawn.reshape(log_volume.shape + drawn.shape[1:])
        return free

    def _target(self, *_: Any, **__: Any) -> Target:
        graph = self._graph
        return Target(
            model=graph.model,
            layout=self.posterior.layout,
            starts=[{name: graph.initial[name] for name in graph.slices}],
            to_free=self._free_values,
            log_volume=(lambda values: graph.to_free(values)[1])
            if graph.original.rescaled
            else None,
        )
