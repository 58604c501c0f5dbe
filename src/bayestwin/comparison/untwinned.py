"""Sample a user's model that has no twin, and judge the chains by convergence alone."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pymc.exceptions import SamplingError

from bayestwin._support.typing import Floats, Seed
from bayestwin.auditing import Check, audit
from bayestwin.closed_form.solution import Solution
from bayestwin.comparison import tabulation
from bayestwin.comparison.predictive import PredictiveCheck, check_observed
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows, digest_of_groups
from bayestwin.comparison.sampling import Plan
from bayestwin.description import Description
from bayestwin.errors import InputError, Message
from bayestwin.inference.as_written import AsWritten
from bayestwin.interface.pair import TwinPair
from bayestwin.layout import Layout
from bayestwin.model_twin.model_copy import ModelCopy, copied
from bayestwin.model_twin.quantities import SMALL
from bayestwin.posterior import Density
from bayestwin.target import Target

if TYPE_CHECKING:
    from xarray import DataTree


class _Drawn(Density):
    """A posterior that is known only by a sampler's draws."""

    mode_is_joint = False

    def __init__(self, original: ModelCopy, names: list[str], draws: "DataTree") -> None:
        variables = draws["posterior"].to_dataset()
        self.layout = Layout(tuple(original.parameter(n, variables[n].shape[2:]) for n in names))
        self._points = self.layout.flatten(variables).reshape(-1, self.layout.size)
        self._continuous = [
            name
            for name in names
            if name in original.parameters and variables[name].dtype.kind == "f"
        ]

    def _logpdf(self, points: Floats) -> Floats:
        raise InputError("this model has no twin, so only its draws are known")

    def spread(self) -> Floats:
        with np.errstate(invalid="ignore"):
            spread = np.nan_to_num((self._points - self._points[0]).std(axis=0))
        # The audit takes no spread for a constant, which would excuse a sampler that never moved.
        for place in map(self.layout.slices.get, self._continuous):
            spread[place] = spread[place] if spread[place].any() else 1
        return spread

    def probes(self, size: int, seed: Seed = None) -> Floats:
        return np.random.default_rng(seed).choice(self._points, size)


@dataclass(frozen=True, eq=False, repr=False)
class NoTwin:
    """Stands for the twin in the comparison of a model that has none."""

    original: ModelCopy
    posterior: Density

    def twin_pair(self) -> TwinPair:
        """Return the model, beside a reference of which only rough scales are known."""
        return TwinPair(
            layout=self.posterior.layout,
            solution=Solution(posterior=self.posterior, prior=None, log_evidence=np.nan),
            describe=lambda: Description("Your PyMC model", self.original.formulas),
            textbook=lambda *_, **__: _target(self.original, self.posterior.layout),
        )


def _target(original: ModelCopy, layout: Layout) -> Target:
    def typed(values: dict[str, Floats]) -> dict[str, Floats]:
        return {rv.name: values[rv.name].astype(rv.dtype) for rv in original.model.free_RVs}

    return Target(model=original.model, layout=layout, starts=[], to_free=typed)


def check_draws(original: ModelCopy, draws: "DataTree") -> PredictiveCheck:
    """Return the predictive check from a sampler's draws of all the model's free variables."""
    drawn = NoTwin(original, _Drawn(original, [rv.name for rv in original.model.free_RVs], draws))
    return check_observed(drawn, drawn.twin_pair().textbook(), original.data.get("constant_data"))


def compare_untwinned(model: Any, refusal: InputError, plan: Plan) -> Comparison:
    """Sample a PyMC or Bambi model for which `bayestwin.twin` raised ``refusal``.

    That is raised again if the model cannot be sampled either.
    """
    plan.announce("Compiling and sampling")
    try:
        original = copied(model)
        shapes = original.model.eval_rv_shapes()
        free = [original.parameter(rv.name, shapes[rv.name]) for rv in original.model.free_RVs]
        engine = AsWritten(_target(original, Layout(tuple(free))))
        draws = engine.sample(plan.settings, plan.seed)
    except InputError:
        raise
    except (ValueError, LookupError, RuntimeError, AssertionError, SamplingError) as error:
        raise refusal from error

    plan.announce("Simulating data from the model")
    predictive_check, variables = check_draws(original, draws), draws["posterior"].to_dataset()
    small = [name for name in original.deterministics if 0 < variables[name][0, 0].size <= SMALL]
    stand_in = NoTwin(original, _Drawn(original, [*original.parameters, *small], draws))
    draws["posterior"] = variables[[*original.parameters, *original.deterministics]]
    for group, values in original.data.items():
        draws[group] = values

    audited = audit(draws, stand_in)
    reason = Check("twin", "inconclusive", [Message("There is no twin: ", refusal, ".")])
    # Whether the chains converged is all that is known, so it must stand beside the verdict.
    convergence = [replace(check, verdict="inconclusive") for check in audited.checks]
    audited = replace(audited, checks=(reason, *convergence))
    layout = stand_in.posterior.layout
    summary = pd.DataFrame({"map": np.nan}, pd.Index(layout.labels, name="parameter"))
    return Comparison(
        estimator=stand_in,
        table=tabulation.side_by_side(summary, np.full(layout.size, np.nan), audited, engine.notes),
        intervals=tabulation.credible_intervals(stand_in, summary, draws),
        predictive_check=predictive_check,
        draws=draws,
        audit=audited,
        diagnostics=None,
        description=stand_in.twin_pair().describe(),
        rows=Rows(None),
        data_hash=digest_of_groups(original.data),
        settings=engine.settings_used(plan.settings),
        form="written",
        seed=plan.seed,
    )
