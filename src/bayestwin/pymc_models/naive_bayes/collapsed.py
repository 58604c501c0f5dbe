"""Naive Bayes from its statistics, in one graph that serves every table.

All probabilities (of classes, levels, successes and words) lie in one flat vector of cells, cut
into simplexes. A simplex is built by breaking a stick: each cell but the last takes the share
``sigmoid(logit)`` of what the earlier ones left. The log of a cell is then a sum of log shares, so
the density is a sum of terms in one logit each, with the Jacobian or without it. A likelihood that
the table lacks is an empty array. A log-normal column is a Gaussian one of logarithms, and a
zero-inflated column is a Bernoulli one beside that of its other cells.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln

from bayestwin._support.typing import Floats, Integers
from bayestwin.priors.naive_bayes import NaiveBayesPrior
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.target import LOG_JACOBIAN, Target


@dataclass(frozen=True, eq=False)
class _Sticks:
    """Simplexes of the given sizes, end to end."""

    sizes: Integers

    @cached_property
    def breaks(self) -> Integers:
        """The cells that have a logit: all but the last of each simplex."""
        return np.delete(np.arange(self.sizes.sum()), np.cumsum(self.sizes) - 1)

    def later(self, cells: Floats) -> Floats:
        """Sum, for each break, the cells that follow it in its simplex."""
        sums, starts = np.zeros_like(cells), np.cumsum(self.sizes) - self.sizes
        for size in np.unique(self.sizes):
            places = starts[self.sizes == size, None] + np.arange(size)
            sums[..., places[:, -2::-1]] = np.cumsum(cells[..., places[:, :0:-1]], axis=-1)
        return sums[..., self.breaks]

    def logits(self, cells: Floats) -> Floats:
        """Return the logits at which the simplexes are proportional to these cells."""
        cells = np.maximum(cells, np.finfo(float).tiny)
        return np.log(cells[..., self.breaks]) - np.log(self.later(cells))

    def cells(self, logits: Any) -> Any:
        """Return the graph of the cells, in operations that NumPy runs quickly over many draws."""
        simplex = np.repeat(np.arange(len(self.sizes)), self.sizes)
        starts = np.cumsum(self.sizes) - self.sizes
        own = np.zeros(len(simplex), dtype=np.int64)  # a last cell takes all that is left
        own[self.breaks] = 1 + np.arange(len(self.breaks))
        overlap = pt.log(1 + pt.exp(-pt.abs(logits)))
        nothing = pt.zeros(1)
        log_taken = pt.concatenate([nothing, pt.minimum(logits, 0) - overlap])
        log_left = pt.cumsum(pt.concatenate([nothing, pt.minimum(-logits, 0) - overlap]))
        # A simplex has one break fewer than cells, which gives the number of earlier breaks.
        before_cell = pm.Data("breaks_before_cell", np.arange(len(simplex)) - simplex)
        before_simplex = pm.Data("breaks_before_simplex", starts[simplex] - simplex)
        left = log_left[before_cell] - log_left[before_simplex]
        return pt.exp(log_taken[pm.Data("own_break", own)] + left)


def _count_tables(statistics: NaiveBayesStatistics) -> list[list[Floats]]:
    """Return the counts of classes, levels, successes and words: tables with a simplex to a row."""
    bernoulli = statistics.bernoulli
    pairs = np.stack([bernoulli.successes, bernoulli.failures], axis=-1)
    return [
        [statistics.class_counts[None]],
        [column.counts for column in statistics.categorical],
        list(pairs.swapaxes(0, 1)),
        [block.total for block in statistics.blocks],
    ]


def _probabilities(
    statistics: NaiveBayesStatistics, prior: NaiveBayesPrior, widths: Any
) -> tuple[_Sticks, Floats, float]:
    """Add the logits, their density and the probabilities. Return sticks, counts and a constant."""
    counts, sizes = [], []
    concentrations: list[Any] = []
    of_tables = (
        [prior.concentration],
        prior.concentration_of([each.column for each in statistics.categorical]).tolist(),
        prior.concentration_of(statistics.bernoulli.columns).tolist(),
        [prior.concentration] * len(statistics.blocks),
    )
    for tables, own in zip(_count_tables(statistics), of_tables, strict=True):
        table = np.hstack(tables) if tables else np.zeros((0, 0))
        counts.append(table.ravel())
        sizes += [each.shape[1] for each in tables] * len(table)
        concentrations += own * len(table)
    sticks, cell_counts = _Sticks(np.array(sizes)), np.concatenate(counts)

    concentration = np.array(concentrations)
    powers = cell_counts + np.repeat(concentration - 1, sticks.sizes)
    taken = pm.Data("power_of_taken", powers[sticks.breaks])
    left = pm.Data("power_of_left", sticks.later(powers))
    logits = pm.Flat("logits", shape=taken.shape)
    log_taken, log_left = -pt.softplus(-logits), -pt.softplus(logits)
    pm.Potential("probabilities", (taken * log_taken + left * log_left).sum())
    later_cells = pm.Data("later_cells", sticks.later(np.ones(len(powers))))
    pm.Potential(LOG_JACOBIAN, (log_taken + later_cells * log_left).sum())

    cells, n_classes = sticks.cells(logits), widths[0]
    ends = n_classes * (1 + widths[1]), n_classes * (1 + widths[1] + 2 * widths[2])
    pm.Deterministic("class_probability", cells[:n_classes])
    pm.Deterministic("level_probability", cells[n_classes : ends[0]].reshape((n_classes, -1)))
    pm.Deterministic("success_probability", cells[ends[0] : ends[1] : 2].reshape((n_classes, -1)))
    pm.Deterministic("word_probability", cells[ends[1] :].reshape((n_classes, -1)))
    constant = gammaln(sticks.sizes * concentration).sum() - sticks.sizes @ gammaln(concentration)
    return sticks, cell_counts, constant + sum(b.log_coefficients for b in statistics.blocks)


def _data(prefix: str, shape: tuple[int, ...], **arrays: Floats) -> list[Any]:
    """Return the arrays as graph inputs of one shape, so that nothing needs broadcasting."""
    return [
        pm.Data(f"{prefix}_{name}", np.broadcast_to(array, shape).copy())
        for name, array in arrays.items()
    ]


def _gaussian(
    statistics: NaiveBayesStatistics, prior: NaiveBayesPrior, size: tuple[Any, Any]
) -> float:
    """Add the locations, the variances and their density. Return its constant."""
    seen = statistics.gaussian
    count, mean, scatter, prior_mean, prior_count, shape, scale = _data(
        "gaussian",
        seen.count.shape,
        count=seen.count,
        mean=seen.mean,
        scatter=seen.scatter,
        prior_mean=prior.mean,
        prior_count=prior.mean_count,
        prior_shape=prior.variance_shape,
        prior_scale=prior.variance_scale,
    )
    location = pm.Flat("location", shape=size)
    variance = pm.HalfFlat("variance", shape=size)
    prior_squares = prior_count * (location - prior_mean) ** 2
    log_prior = -(shape + 1.5) * pt.log(variance) - (scale + prior_squares / 2) / variance
    squares = scatter + count * (location - mean) * (location - mean)
    pm.Potential(
        "gaussian", (log_prior - (count * pt.log(variance) + squares / variance) / 2).sum()
    )
    per_class = (
        prior.variance_shape * np.log(prior.variance_scale)
        - gammaln(prior.variance_shape)
        + np.log(prior.mean_count / (2 * np.pi)) / 2
    )
    of_cells = np.log(2 * np.pi) / 2 + np.isin(seen.columns, statistics.logged) * seen.mean
    return len(seen.count) * per_class.sum() - (seen.count * of_cells).sum()


def _poisson(
    statistics: NaiveBayesStatistics, prior: NaiveBayesPrior, size: tuple[Any, Any]
) -> float:
    """Add the rates and their density. Return its constant."""
    seen = statistics.poisson
    count, total, prior_shape, prior_rate = _data(
        "poisson",
        seen.count.shape,
        count=seen.count,
        total=seen.total,
        prior_shape=prior.shape,
        prior_rate=prior.rate,
    )
    rate = pm.HalfFlat("rate", shape=size)
    density = (prior_shape - 1 + total) * pt.log(rate) - (prior_rate + count) * rate
    pm.Potential("poisson", density.sum())
    per_class = prior.shape * np.log(prior.rate) - gammaln(prior.shape)
    return len(seen.count) * per_class.sum() - seen.log_factorials


def collapsed(statistics: NaiveBayesStatistics, prior: NaiveBayesPrior) -> Target:
    """Return the model on statistics, at a cost that no number of rows changes."""
    gaussian, poisson = statistics.gaussian, statistics.poisson
    levels = [level for column in statistics.categorical for level in column.levels]
    axes = (statistics.classes, levels, statistics.bernoulli, gaussian, poisson)
    with pm.Model(model=None) as model:
        # Every parameter takes its shape from this one input, so the inputs are found in the same
        # order, and the compiled function is the same, whichever parameters the table has.
        widths = pm.Data("widths", np.array([len(axis) for axis in axes]))
        sticks, counts, constant = _probabilities(statistics, prior, widths)
        constant += _gaussian(statistics, prior, (widths[0], widths[3]))
        constant += _poisson(statistics, prior, (widths[0], widths[4]))
        pm.Potential("constants", pm.Data("log_constant", np.float64(constant)).copy())

    def to_free(values: dict[str, Floats]) -> dict[str, Floats]:
        classes = values["class_probability"]
        leading = classes.shape[:-1]
        absent = np.zeros((*classes.shape, 0))
        success = values.get("success_probability", absent)
        pieces = (
            classes,
            values.get("level_probability", absent),
            np.stack([success, 1 - success], axis=-1),
            values.get("word_probability", absent),
        )
        cells = np.concatenate([piece.reshape(*leading, -1) for piece in pieces], axis=-1)
        others = {name: values.get(name, absent) for name in ("location", "variance", "rate")}
        return {"logits": sticks.logits(cells), **others}

    start = {
        "logits": sticks.logits(counts + 0.5),
        "location": np.where(gaussian.count > 0, gaussian.mean, prior.mean),
        "variance": np.where(
            gaussian.scatter > 0,
            gaussian.scatter / np.maximum(gaussian.count, 1),
            prior.variance_scale,
        ),
        "rate": (poisson.total + 0.5) / (poisson.count + 0.5),
    }
    return Target(
        model=model,
        layout=statistics.layout,
        starts=[start],
        scaled_by={"location": "variance"},
        separable=True,
        to_free=to_free,
    )
