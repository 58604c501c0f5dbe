"""From statistics and a prior to the posterior, and what follows from that and the rows."""

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.gaussian import GaussianBlock
from bayestwin.closed_form.multilevel.posterior import MultilevelPosterior
from bayestwin.closed_form.multilevel.scalars import Scalars, moved
from bayestwin.integration import find_peaks, integrate
from bayestwin.integration.few_nodes import log_averages
from bayestwin.layout import Layout, Parameter
from bayestwin.limits import Limit
from bayestwin.priors.multilevel import Multilevel
from bayestwin.sufficient_statistics.multilevel.blocks import Blocks
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics, split

SCALARS = Limit(
    16, "sds and correlations", "let fewer slopes vary, or leave out their correlations"
)


def _layout(statistics: MultilevelStatistics, correlated: bool) -> Layout:
    factors, labels = statistics.factors, statistics.coef_labels
    pairs = [f"{each.labels[j]}, {each.labels[k]}" for each in factors for j, k in each.pairs]
    terms = [(label, each.levels) for each in factors for label in each.labels]
    effects = tuple(f"{label}={level}" for label, levels in terms for level in levels)
    parameters = [
        (Parameter("intercept"), True),
        (Parameter("coef", {"term": labels}), labels),
        (Parameter("noise_variance"), not statistics.known_noise),
        (Parameter("group_sd", {"group_term": tuple(label for label, _ in terms)}), True),
        (Parameter("group_correlation", {"group_pair": tuple(pairs)}), correlated and pairs),
        (Parameter("group_effect", {"effect": effects}), True),
    ]
    return Layout(tuple(parameter for parameter, wanted in parameters if wanted))


def _rival_starts(start: Floats, scalars: Scalars, statistics: MultilevelStatistics) -> Floats:
    """Return logs from which to seek the modes that a conflict of prior and rows creates.

    Any sd, or all the groups' together, may swell to take up the conflict. A group sd may shrink
    and leave its share to the noise, and correlations may run to ±1. With many rows those modes
    lie hundreds of sds apart.
    """
    places, n_sds = np.arange(scalars.size), len(scalars.priors)
    groups = (scalars.n_noise <= places) & (places < n_sds)
    steps = np.vstack([np.eye(scalars.size)[:n_sds], groups, places >= n_sds])
    noisy = start.copy()
    if scalars.n_noise:
        noisy[:, 0] = np.log(statistics.rough_sds(0.0)[0])
    rivals = [start + size * steps for size in (-7, -3, 0, 3, 7)]
    return np.unique(np.vstack([*rivals, noisy - 3 * steps, noisy - 7 * steps]), axis=0)


def update(
    prior: Multilevel,
    statistics: MultilevelStatistics,
    blocks: Blocks,
    *,
    correlated: bool,
    automatic: bool,
) -> MultilevelPosterior:
    """Integrate over the scalars. The prior has no gaps, and if ``automatic`` is the default."""
    scalars = Scalars(prior, statistics, correlated)
    SCALARS.check(scalars.size)
    noise, spreads = statistics.rough_sds(blocks.noise_sd)
    sds = np.append(noise, spreads) if scalars.n_noise else spreads
    start = np.pad(np.log(sds), (0, scalars.size - len(sds)))[None]
    block = GaussianBlock(statistics, blocks, scalars, start)

    def log_prior(x: Floats, logs: Floats) -> Floats:
        return scalars.log_prior(logs, jacobian=True) + scalars.log_jacobian(x)

    def log_density(x: Floats) -> Floats:
        logs = scalars.to_logs(x)
        return block.log_marginal(logs) + log_prior(x, logs)

    def moments(logs: Floats) -> Floats:
        fixed = block.shared(logs, fixed_only=True)
        means, root = moved(fixed.mean, -block.centre[1:-1]), moved(fixed.root, -block.centre[1:-1])
        means[:, 0] += block.centre[-1]
        variances = np.vecdot(root, root)
        named = scalars.named(logs)
        return np.column_stack([fixed.log_marginal, means, named, variances, np.zeros_like(named)])

    def conditional(x: Floats) -> tuple[Floats, Floats, Floats]:
        logs = scalars.to_logs(x)
        values = blockwise(moments, block.cost, logs)
        means, variances = values[:, 1:].reshape(len(x), 2, -1).swapaxes(0, 1)
        return values[:, 0] + log_prior(x, logs), means, variances

    layout = _layout(statistics, correlated)
    names = Layout(layout.parameters[:-1]).labels[-scalars.size :]
    # The default prior suits the rows, unless it makes slopes independent of the heights at 0.
    suits = automatic and (correlated or not any(each.slopes for each in statistics.factors))
    starts = start if suits else _rival_starts(start, scalars, statistics)
    peaks = find_peaks(log_density, scalars.from_logs(starts), names=names)
    rule = integrate(log_density, peaks, conditional=conditional, names=names)
    return MultilevelPosterior(layout, statistics, block, rule)


def leave_one_out(
    posterior: MultilevelPosterior, design: sparse.csr_array, y: Floats, precisions: Floats
) -> Floats:
    """Return each target's log density given the other rows.

    Given the scalars that is Gaussian, and its reciprocal averages to the reciprocal of the answer.
    """

    def losses(part: Integers, x: Floats) -> Floats:
        means, variances = posterior.given.conditional(design[part], x)
        noise = posterior.given.variances(x)[:, :1] / precisions[part]
        left = np.maximum(1 - variances / noise, 1e-15)
        return ((y[part] - means) ** 2 / (noise * left) + np.log(2 * np.pi * noise / left)) / 2

    return -log_averages(posterior.rule, losses, len(y))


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


def fitted_squares(statistics: MultilevelStatistics, linear: Floats) -> Floats:
    """Return, for each draw, the weighted sum of squares of the fitted values about their mean."""
    terms = statistics.uncentred[:, :-1]
    design, unit = statistics.spread_out(terms, statistics.codes), terms[:, 0]

    def some(draws: Floats) -> Floats:
        fitted = design @ draws.T
        return ((fitted - np.outer(unit, unit @ fitted / (unit @ unit))) ** 2).sum(axis=0)

    return blockwise(some, len(terms), linear)
