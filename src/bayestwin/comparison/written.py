"""Compare the twin of a user's own PyMC or Bambi model with a sampler on the model as written."""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayestwin.auditing import Check, check_mode
from bayestwin.comparison import tabulation
from bayestwin.comparison.predictive import check_observed
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows
from bayestwin.comparison.sampling import Plan
from bayestwin.inference.as_written import AsWritten
from bayestwin.model_twin import Twin

if TYPE_CHECKING:
    from xarray import DataTree

_OWN_DENSITY = "The twin comes from the model's own density, so there is no second one to compare."
_NO_PEAK = "The optimiser found no smooth peak: the mode may lie on a kink or a boundary."


def _digest(data: "DataTree") -> str:
    """Return a SHA-256 digest of the named arrays in every group."""
    found = hashlib.sha256()
    for group in data.children.values():
        for name, values in sorted(group.data_vars.items()):
            found.update(f"{name} {values.shape}".encode() + np.asarray(values, float).tobytes())
    return found.hexdigest()


def compare_written(twin: Twin, plan: Plan) -> Comparison:
    """Optimise and sample the twin's model with the sampler's own defaults, and audit both."""
    pair, summary = twin.twin_pair(), twin.summary()
    posterior, target = pair.reference, pair.textbook()
    engine, found = AsWritten(target), np.full(pair.layout.size, np.nan)

    plan.announce("Finding the MAP")
    if np.isnan(posterior.mode()).all():
        mode_check = Check("mode", "skipped", ["There is no joint mode to compare with."])
    elif (peak := engine.find_map()) is None:
        mode_check = Check("mode", "skipped", [_NO_PEAK])
    else:
        found, mode_check = peak, check_mode(peak, posterior)

    plan.announce("Compiling and sampling")
    draws, audited, settings = plan.carry_out(engine.sample, posterior)
    checks = (Check("density", "skipped", [_OWN_DENSITY]), mode_check, *audited.checks)
    audited = replace(audited, checks=checks)

    # The draws keep what the model's own ``sample`` or ``fit`` reports, and the data with them.
    example = twin.sample(draws=1, chains=1, seed=0)
    data = example.drop_nodes("posterior")
    draws["posterior"] = draws["posterior"].to_dataset()[list(example["posterior"].data_vars)]
    draws.update(data.copy().children)

    plan.announce("Simulating data from the model")
    return Comparison(
        estimator=twin,
        table=tabulation.side_by_side(summary, found, audited, []),
        intervals=tabulation.credible_intervals(twin, summary, draws),
        predictive_check=check_observed(twin, target),
        draws=draws,
        audit=audited,
        diagnostics=None,
        description=pair.describe(),
        rows=Rows(None),
        data_hash=_digest(data),
        settings=settings,
        form="written",
        seed=plan.seed,
    )
