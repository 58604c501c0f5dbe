"""From statistics and a prior to the posterior, and what follows from that and the rows."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.integrand import MultilevelIntegrand
from bayestwin.integration import IntegratedPosterior, IntegrationError, Nodes, integrate
from bayestwin.integration.few_nodes import LEAST_ERROR, usable_points
from bayestwin.integration.posterior import GOOD_ENOUGH
from bayestwin.limits import Limit
from bayestwin.marginals import Marginals
from bayestwin.priors.multilevel import Multilevel
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics, split

HYPERPARAMETERS = Limit(
    32, "sds and correlations", "let fewer slopes vary, or leave out their correlations"
)


def check_size(statistics: MultilevelStatistics, *, correlated: bool) -> None:
    """Refuse too many hyperparameters."""
    counts = (len(each.terms) + correlated * len(each.pairs) for each in statistics.all_factors)
    HYPERPARAMETERS.check(sum(counts) + (not statistics.known_noise))


def update(
    prior: Multilevel,
    statistics: MultilevelStatistics,
    arrangement: Arrangement,
    *,
    correlated: bool,
    automatic: bool,
) -> IntegratedPosterior:
    """Return the posterior. The prior has no gaps, and if ``automatic`` is the default."""
    integrand = partial(
        MultilevelIntegrand,
        prior,
        statistics,
        arrangement,
        correlated=correlated,
        automatic=automatic,
    )
    # Coordinates at the columns' means suit the rows, and those at a far origin a narrow prior.
    found = []
    if correlated and statistics.far_slopes(prior.origin_of):
        with suppress(IntegrationError):
            found.append(_integrated(integrand(centred=True)))
    if not found or found[0].error > GOOD_ENOUGH:
        with suppress(*([IntegrationError] if found else [])):
            found.append(_integrated(integrand()))
    return min(found, key=lambda posterior: posterior.error)


def _integrated(model: MultilevelIntegrand) -> IntegratedPosterior:
    nodes, interpolation = integrate(model).nodes, model.field.interpolation
    error = max(nodes.error + (interpolation.error if interpolation else 0), LEAST_ERROR)
    mean, sd = nodes.tabulated.moments
    # A correlation has a mean, even if it is so near ±1 that rare values decide its sd.
    if (lost := np.isnan(mean) & (np.arange(len(mean)) >= len(model.hyperparameters.priors))).any():
        mean = np.where(lost, nodes.weights @ model.values(usable_points(nodes)), mean)
    tabulated = replace(nodes.tabulated, moments=(mean, sd))
    return IntegratedPosterior(model, replace(nodes, error=error, tabulated=tabulated))


def predictive(
    model: MultilevelIntegrand, nodes: Nodes, terms: Floats, codes: Integers, noise: Floats
) -> Marginals:
    """Return the distributions of new rows.

    ``codes`` has -1 for a new group, in each of ``all_factors``. ``noise`` holds the rows'
    multiples of the noise variance.
    """
    statistics = model.statistics
    extra, centred = [noise[:, None]], terms - statistics.centre[:-1]
    for factor, own in zip(statistics.all_factors, codes.T, strict=True):
        fresh = centred[:, factor.terms] * (own < 0)[:, None]
        extra += [fresh * column[:, None] for column in fresh.T]
    weights = statistics.spread_out(terms, codes[:, : len(statistics.factors)])
    return model.mixtures(nodes, weights, np.hstack(extra))


def unpooled(statistics: MultilevelStatistics, linear: Floats) -> Floats:
    """Return each group's least-squares effects with all else as in ``linear``, or NaN."""
    raw, centre, codes = statistics.uncentred, statistics.centre, statistics.codes
    rows = statistics.rows[:, statistics.columns]
    residuals = raw[:, -1] - statistics.spread_out(raw[:, :-1], codes) @ linear
    changes = []
    for factor, own in zip(statistics.factors, codes.T, strict=True):
        q = len(factor.terms)
        columns = np.column_stack([rows[:, factor.terms], residuals])
        lengths = np.linalg.norm(columns[:, :q], axis=0)
        roots, _ = split(columns, own, len(factor.levels), list(range(q)))
        known = (np.diagonal(roots, 0, 1, 2) > 1e-10 * lengths).all(axis=1)
        change = np.full((len(roots), q), np.nan)
        change[known] = np.linalg.solve(roots[known, :, :q], roots[known, :, q:])[..., 0]
        change[:, 0] -= change @ centre[factor.terms]
        changes.append(change.T)
    return linear[len(centre) - 1 :] + np.concatenate(changes, None)


def variance_parts(model: MultilevelIntegrand, flat: Floats) -> Floats:
    """Return the noise variance, and the variance that each of ``all_factors`` adds to a row.

    ``flat`` comes from `Covariances.flat`. Where slopes vary, that is the average over the fitted
    rows (Johnson, Methods in Ecology and Evolution 5, 2014). Rows are weighted by their precisions.
    """
    statistics = model.statistics
    rows, parts, start = statistics.rows[:, statistics.columns], [flat[:, 0]], 1
    for factor in statistics.all_factors:
        squares = (rows[:, factor.terms].T @ rows[:, factor.terms]).ravel() / statistics.count
        parts.append(flat[:, start : (start := start + len(squares))] @ squares)
    return np.transpose(parts)


def fitted_variances(statistics: MultilevelStatistics, field: Floats) -> Floats:
    """Return each draw's weighted variance of the fitted values, with the effects and without."""
    terms = statistics.uncentred[:, :-1]
    design, unit = statistics.spread_out(terms, statistics.codes), terms[:, 0]
    centred = statistics.rows[:, statistics.columns[1:-1]]
    root = np.linalg.qr(centred - np.outer(unit, unit @ centred / (unit @ unit)), mode="r")

    def some(draws: Floats) -> Floats:
        fitted = design @ draws.T
        return ((fitted - np.outer(unit, unit @ fitted / (unit @ unit))) ** 2).sum(axis=0)

    fixed = ((field[:, 1 : terms.shape[1]] @ root.T) ** 2).sum(axis=1)
    return np.array([blockwise(some, len(terms), field), fixed]) / max(statistics.count - 1, 1)
