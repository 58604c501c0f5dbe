"""The notes and tables of a multilevel fit."""

from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.closed_form.multilevel import fit as exact
from bayestwin.closed_form.multilevel.integrand import MultilevelIntegrand
from bayestwin.errors import InputError, Message, Option, listing, quote
from bayestwin.integration import IntegratedPosterior
from bayestwin.interface import goodness
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.priors.multilevel import Multilevel
from bayestwin.settings import check_choice
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import ROW

type Confounded = Literal["raise", "prior"]


def design_notes(
    statistics: MultilevelStatistics, prior: Multilevel, *, correlated: bool
) -> list[str]:
    """Return what a user must know about the model that these groups make."""
    notes = [
        f"{quote(each.name)} has so few groups that its sd rests mostly on the prior."
        for each in statistics.factors
        if len(each.levels) < 3
    ]
    if statistics.row_effects:
        notes.append(
            f"Groups hold several rows, so the rows' true effects vary within a group, by "
            f"group_sd[{ROW}]."
        )
    if not correlated and (far := statistics.far_slopes(prior.origin_of)):
        notes.append(
            Message(
                "With ",
                Option("correlated", False),
                f" the model depends on the origin: the slopes {listing(far)} are independent of "
                "the groups' heights at the origin, which lies far from the rows. Centre those "
                "columns, or let slopes and heights be correlated.",
            )
        )
    return notes


def group_effects(
    model: MultilevelIntegrand, posterior: IntegratedPosterior, level: float
) -> pd.DataFrame:
    """Return the table of `BayesianMultilevelRegression.group_effects`."""
    tails, statistics, counts = tail_probabilities(level), model.statistics, []
    effects = posterior.marginals.take(model.latent[model.field.n_fixed :])
    keys: list[tuple[Any, ...]] = []
    for factor, cells in zip(statistics.factors, statistics.cells.T, strict=True):
        keys += product([factor.name], ["intercept", *factor.slopes], factor.levels)
        counts += [np.bincount(cells, statistics.sizes)] * len(factor.terms)
    lower, upper = effects.quantile(tails)
    columns = {"mean": effects.mean(), "sd": effects.sd(), "lower": lower, "upper": upper}
    columns["unpooled"] = exact.unpooled(statistics, posterior.marginals.mean()[model.latent])
    index = pd.MultiIndex.from_tuples(keys, names=["grouping", "term", "group"])
    return pd.DataFrame(columns | {"rows": np.concatenate(counts)}, index=index)


def require_distinct_noise(model: MultilevelIntegrand, confounded: Confounded) -> None:
    """Refuse groups that cannot be told from the noise, unless the prior may decide."""
    check_choice("confounded", confounded, Confounded)
    if model.confounded and confounded == "raise":
        names = listing(each.name for each in model.statistics.factors)
        raise InputError(
            f"the groups of {names} have as many effects as there are rows, so they cannot be told "
            "from the noise; give groups more rows, let fewer slopes vary, give each row's ",
            Option("standard_error"),
            ", or set ",
            Option("confounded", "prior"),
            " to let the prior share out the variance",
        )


def fit_quality(
    model: MultilevelIntegrand, posterior: IntegratedPosterior, points: Floats, level: float
) -> pd.DataFrame:
    """Return the table of `BayesianMultilevelRegression.fit_quality`, given some draws."""
    statistics, own, tails = model.statistics, model.hyperparameters, tail_probabilities(level)

    def shares(x: Floats) -> Floats:
        parts = exact.variance_parts(model, model.covariances(x).flat())
        return parts[:, 1:] / parts.sum(axis=1, keepdims=True)

    given = own.covariances(own.from_named(points[:, model.direct]))
    parts = exact.variance_parts(model, given.flat())
    whole, fixed = exact.fitted_variances(statistics, points[:, model.latent])
    noise: Any = 1.0 if statistics.known_noise else posterior.marginal("noise_variance")
    unexplained = parts[:, 0] + parts[:, -1] * statistics.row_effects
    table = goodness.fit_quality(noise, whole, unexplained, level)
    share = fixed / (fixed + parts.sum(axis=1))
    table.loc["marginal_r_squared"] = [share.mean(), share.std(), *np.quantile(share, tails[:, 0])]
    icc = posterior.nodes.marginals(shares)
    rows = np.vstack([icc.mean(), icc.sd(), icc.quantile(tails)]).T
    for factor, row in zip(statistics.all_factors, rows, strict=True):
        table.loc[f"icc[{factor.name}]"] = row
    table.attrs["notes"] = [
        f"r_squared and marginal_r_squared are estimated from {len(points):,} draws."
    ]
    return table
