"""Where the search for the posterior's modes begins, as rows of the hyperparameters' logs."""

from dataclasses import replace

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.closed_form.multilevel.hyperparameters import Hyperparameters
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics


def rough(own: Hyperparameters, statistics: MultilevelStatistics, noise_sd: float) -> Floats:
    """Return one start, near the mode unless the prior is at odds with the rows."""
    noise, spreads = statistics.rough_sds(noise_sd)
    sds = np.append(noise, spreads) if own.n_noise else spreads
    return np.pad(np.log(sds), (0, own.size - len(sds)))[None]


def _carried(start: Floats, own: Hyperparameters, statistics: MultilevelStatistics) -> Floats:
    """Return the logs for a start's sds where the rows lie, and not at the prior's origin."""
    given = own.covariances(start)
    sds = np.split(np.exp(start[0, own.n_noise :]), np.cumsum([len(x.terms) for x in own.factors]))
    given = replace(given, roots=[np.diag(each) / given.sd for each in sds[:-1]])
    with np.errstate(all="ignore"):
        logs = own.from_named(given.named(statistics, correlated=own.correlated))
    return np.where(np.isfinite(logs), logs, start)


def rivals(start: Floats, own: Hyperparameters, statistics: MultilevelStatistics) -> Floats:
    """Return starts for the modes that a conflict of prior and rows creates.

    Any sd, or all the groups' together, may swell to take up the conflict, or give way to its
    prior. A group sd may shrink and leave its share to the noise, and correlations may run to ±1.
    With many rows those modes lie hundreds of sds apart.
    """
    places, n_sds = np.arange(own.size), len(own.priors)
    groups = (own.n_noise <= places) & (places < n_sds)
    steps = np.vstack([np.eye(own.size)[:n_sds], groups, places >= n_sds])
    noisy = start.copy()
    if own.n_noise:
        noisy[:, 0] = np.log(statistics.rough_sds(0.0)[0])
    found = [start + size * steps for size in (-7, -3, 0, 3, 7)]
    found += [noisy - 3 * steps, noisy - 7 * steps]
    believed, bases = np.pad(own.prior_modes(), (0, own.size - n_sds)), [start, noisy]
    if statistics.far_slopes(own.prior.origin_of):
        bases.append(carried := _carried(start, own, statistics))
        found += [carried, carried - 3 * steps[: own.n_noise]]
    found += [np.where(steps, believed, base) for base in bases]
    return np.unique(np.vstack(found), axis=0)
