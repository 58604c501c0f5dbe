"""Compare the twin of a user's own PyMC or Bambi model with a sampler on the model as written."""

from dataclasses import replace

import numpy as np

from bayestwin.auditing import Check, check_mode
from bayestwin.comparison import tabulation
from bayestwin.comparison.predictive import check_twin
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows, digest_of_groups
from bayestwin.comparison.sampling import Plan
from bayestwin.errors import quote
from bayestwin.inference.as_written import AsWritten
from bayestwin.model_twin.twin import Twin

_MOST_NOTES = 4
_OWN_DENSITY = "The twin comes from the model's own density, so there is no second one to compare."
_NO_MODE = "The optimiser found no smooth mode: it may lie on a kink or a boundary."


def _discrete_notes(twin: Twin, shown: int) -> list[str]:
    """Return a sentence on each of the first rows of the summary that follow those ``shown``."""
    return [
        f"The twin's mean of {quote(label)} is {mean:.4g}; its draws were not audited."
        for label, mean in twin.summary()["mean"].iloc[shown : shown + _MOST_NOTES].items()
    ]


def compare_written(twin: Twin, plan: Plan) -> Comparison:
    """Optimise and sample the twin's model with the sampler's own defaults, and audit both."""
    pair = twin.twin_pair()
    summary = pair.summary()
    posterior, target = pair.reference, pair.textbook()
    engine, found = AsWritten(target), np.full(pair.layout.size, np.nan)

    plan.announce("Finding the MAP")
    if not posterior.mode_is_joint or np.isnan(posterior.mode()).all():
        mode_check = Check("mode", "skipped", ["There is no joint mode to compare with."])
    elif (mode := engine.find_map()) is None:
        mode_check = Check("mode", "skipped", [_NO_MODE])
    else:
        found, mode_check = mode, check_mode(mode, posterior)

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
    notes = [*engine.notes, *_discrete_notes(twin, len(found))]
    return Comparison(
        estimator=twin,
        table=tabulation.side_by_side(summary, found, audited, notes),
        intervals=tabulation.credible_intervals(twin, summary, draws),
        predictive_check=check_twin(twin),
        draws=draws,
        audit=audited,
        diagnostics=None,
        description=pair.describe(),
        rows=Rows(None),
        data_hash=digest_of_groups(data.children),
        settings=engine.settings_used(settings),
        form="written",
        seed=plan.seed,
    )
