"""A twin with its own draws in place of a sampler's, for the plots that need no chain."""

import numpy as np
import pandas as pd

from bayestwin.auditing import Audit
from bayestwin.comparison import tabulation
from bayestwin.comparison.predictive import PredictiveCheck
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows
from bayestwin.model_twin.base import BaseTwin
from bayestwin.settings import SamplerSettings


def unsampled(twin: BaseTwin) -> Comparison:
    """Return a comparison in which nothing was checked, and only the exact columns are filled."""
    pair, draws = twin.twin_pair(), twin.sample(seed=0)
    summary = pair.summary(tabulation.LEVEL)
    exact = {f"exact_{name}": summary[name] for name in ("map", "mean", "sd")}
    table = pd.DataFrame(exact | dict.fromkeys(("mle", "sampled_mean", "ess", "r_hat"), np.nan))
    table.attrs["notes"] = summary.attrs["notes"]
    return Comparison(
        estimator=twin,
        table=table,
        intervals=tabulation.credible_intervals(twin, summary, draws),
        predictive_check=PredictiveCheck(notes=[]),
        draws=draws,
        audit=Audit(()),
        diagnostics=None,
        description=pair.describe(),
        rows=Rows(None),
        data_hash="",
        settings=SamplerSettings(),
        form="written",
        seed=0,
    )
