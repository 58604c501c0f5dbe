"""Ways in which real data can differ from simulated copies of them, measured without a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayestwin._typing import Floats, Integers

_FARTHEST = 1e6  # in sds; so that powers of draws from very heavy tails stay finite


@dataclass(frozen=True, kw_only=True, eq=False)
class Replicas:
    """One observed variable, and copies of it drawn from the posterior predictive.

    Attributes
    ----------
    values
        A row for each data set, the real one first, and a column for each cell.
    rows
        The position in the user's table of each cell's row.
    """

    name: str
    values: Floats
    rows: Integers
    discrete: bool

    @cached_property
    def prediction(self) -> tuple[Floats, Floats]:
        """The centre and spread of each cell's copies: from quantiles, if tails may be heavy."""
        copies = self.values[1:]
        if self.discrete:
            return copies.mean(axis=0), copies.std(axis=0)
        lower, centre, upper = np.quantile(copies, special.ndtr([-1, 0, 1]), axis=0)
        return centre, (upper - lower) / 2

    @cached_property
    def residuals(self) -> Floats:
        """`values` less their predictions, in predictive sds."""
        centre, spread = self.prediction
        scaled = (self.values - centre) / np.where(spread > 0, spread, np.inf)
        return np.clip(scaled, -_FARTHEST, _FARTHEST)

    @property
    def predictions_differ(self) -> bool:
        """Whether cells' centres differ by more than the noise of simulation."""
        centre, spread = self.prediction
        return bool(centre.var() > 8 * np.mean(spread**2) / len(self.values))


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """A statistic of each data set, the real one first, and what a large value would mean."""

    statistic: Floats
    meaning: str

    def scores(self) -> Floats:
        """Put the statistic on a scale that others share, treating all data sets alike."""
        middle, high = np.quantile(self.statistic, [0.5, 0.97])
        unit = high - middle if high > middle else 2 * self.statistic.std()
        return (self.statistic - middle) / (unit or np.inf)


def _both_ways(statistic: Floats, high: str, low: str) -> list[Discrepancy]:
    return [Discrepancy(statistic, high), Discrepancy(-statistic, low)]


def _trend(values: Floats, along: Floats) -> Floats:
    return values @ (along - along.mean())


def _curvature(replicas: Replicas) -> list[Discrepancy]:
    centre = replicas.prediction[0]
    bent = "the residuals bend with the prediction, as when a term is missing or not linear"
    return _both_ways(_trend(replicas.residuals, (centre - centre.mean()) ** 2), bent, bent)


def _of_measurements(replicas: Replicas, n_parameters: int) -> Iterator[Discrepancy]:
    residuals = replicas.residuals
    for sign, side in ((-1, "below"), (1, "above")):
        cell = np.argmax(sign * residuals[0])
        yield Discrepancy(
            (sign * residuals).max(axis=1),
            f"the value {replicas.values[0, cell]:.6g} (at position {replicas.rows[cell]}) is an "
            f"outlier, {abs(residuals[0, cell]):.1f} sds {side} its prediction",
        )
    mean, sd = residuals.mean(axis=1), residuals.std(axis=1)
    shifted = "the values lie {} their predictions on the whole, as when a prior is far off"
    yield from _both_ways(mean, shifted.format("above"), shifted.format("below"))
    yield Discrepancy(sd, "the values spread more widely than predicted")
    # Fitting many parameters shrinks the real residuals, and that is no fault of the model.
    if n_parameters**2 < residuals.shape[1]:
        yield Discrepancy(-sd, "the values spread less widely than predicted")

    shape = (residuals - mean[:, None]) / np.where(sd > 0, sd, np.inf)[:, None]
    squares = shape**2
    skew = np.arcsinh((squares * shape).mean(axis=1))
    yield from _both_ways(skew, "the values are skewed upwards", "the values are skewed downwards")
    yield from _both_ways(
        np.log1p((squares**2).mean(axis=1)),
        "the tails are heavier than the model's",
        "the tails are lighter than the model's, as when there are two clusters",
    )
    if replicas.predictions_differ:
        yield from _curvature(replicas)
        changes = "the noise {} as the prediction grows"
        fan = _trend(abs(shape), replicas.prediction[0])
        yield from _both_ways(fan, changes.format("grows"), changes.format("shrinks"))


def _of_counts(replicas: Replicas) -> Iterator[Discrepancy]:
    values = replicas.values
    # Centres that include the real data keep it on a par with the copies, however many cells.
    squares = ((values - values.mean(axis=0)) ** 2).sum(axis=1)
    yield Discrepancy(np.sqrt(squares), "the values vary more than predicted (overdispersion)")
    if values.max() > 1:
        yield Discrepancy((values == 0).sum(axis=1), "there are more zeros than predicted")
        yield Discrepancy(
            values.max(axis=1), f"the largest value, {values[0].max():g}, is too large"
        )
    elif replicas.predictions_differ:
        yield from _curvature(replicas)


def discrepancies(replicas: Replicas, n_parameters: int) -> list[Discrepancy]:
    """Return the statistics that suit the variable's kind."""
    if replicas.discrete:
        return list(_of_counts(replicas))
    return list(_of_measurements(replicas, n_parameters))
