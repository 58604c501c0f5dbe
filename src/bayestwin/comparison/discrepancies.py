"""Ways in which real data can differ from simulated copies of them, measured without a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.comparison.replicas import Replicas

type Place = Callable[[int], str]

_MOST_PAIRS_KEPT = 8


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """A statistic of each data set, the real one first, and what a large value would mean."""

    statistic: Floats
    meaning: str

    def scores(self) -> Floats:
        """Put the statistic on a scale that others share, treating all data sets alike."""
        middle, high = np.quantile(self.statistic, [0.5, 0.97])
        unit = max(high - middle, 1.5 * np.sort(self.statistic)[1:-1].std())
        return (self.statistic - middle) / (unit or 2 * self.statistic.std() or np.inf)


@dataclass(frozen=True, kw_only=True, eq=False)
class Dependence:
    """The pairs of columns whose residuals go together least as predicted, worst first.

    ``correlations`` has a row for each data set, the real one first, and a column for each pair.
    """

    pairs: list[tuple[str, str]]
    correlations: Floats
    discrepancy: Discrepancy


def _both_ways(statistic: Floats, high: str, low: str) -> list[Discrepancy]:
    return [Discrepancy(statistic, high), Discrepancy(-statistic, low)]


def _trend(values: Floats, along: Floats) -> Floats:
    return values @ (along - along.mean())


def _curvature(replicas: Replicas) -> list[Discrepancy]:
    centre = replicas.prediction[0]
    bent = "the residuals bend with the prediction, as when a term is missing or not linear"
    return _both_ways(_trend(replicas.residuals, (centre - centre.mean()) ** 2), bent, bent)


def _of_measurements(replicas: Replicas, place: Place, n_parameters: int) -> Iterator[Discrepancy]:
    residuals = replicas.residuals
    for sign, side in ((-1, "below"), (1, "above")):
        cell = np.argmax(sign * residuals[0])
        yield Discrepancy(
            np.arcsinh((sign * residuals).max(axis=1)),
            f"the value {replicas.values[0, cell]:.10g} ({place(replicas.rows[cell])}) is an "
            f"outlier, {abs(residuals[0, cell]):.1f} sds {side} its prediction",
        )
    mean, sd = residuals.mean(axis=1), residuals.std(axis=1)
    shifted = "the values lie {} their predictions on the whole, as when a prior is far off"
    yield from _both_ways(mean, shifted.format("above"), shifted.format("below"))
    yield Discrepancy(np.arcsinh(sd), "the values spread more widely than predicted")
    # Fitting many parameters shrinks the real residuals, and that is no fault of the model.
    if n_parameters**2 < residuals.shape[1]:
        yield Discrepancy(-sd, "the values spread less widely than predicted")

    shape = (residuals - mean[:, None]) / np.where(sd > 0, sd, np.inf)[:, None]
    squares = shape**2
    skew = np.arcsinh((squares * shape).mean(axis=1))
    yield from _both_ways(skew, "the values are skewed upwards", "the values are skewed downwards")
    yield from _both_ways(
        -1 / (1 + (squares**2).mean(axis=1)),  # kurtosis, with its own long tail pulled in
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
    distance = np.linalg.norm(values - replicas.prediction[0], axis=1)
    yield Discrepancy(distance, "the counts vary more than predicted (overdispersion)")
    yield Discrepancy((values == 0).sum(axis=1), "there are more zeros than predicted")
    yield Discrepancy(values.max(axis=1), f"the largest count, {values[0].max():g}, is too large")


def _of_labels(replicas: Replicas) -> Iterator[Discrepancy]:
    codes = replicas.values.astype(int)
    counts = np.array([np.bincount(each, minlength=codes.max() + 1) for each in codes])
    roots = np.sqrt(counts)
    distance = np.linalg.norm(roots - roots.mean(axis=0), axis=1)
    yield Discrepancy(distance, "the levels are not as frequent as predicted")
    if codes.max() == 1 and replicas.predictions_differ:
        yield from _curvature(replicas)


def discrepancies(replicas: Replicas, place: Place, n_parameters: int) -> list[Discrepancy]:
    """Return the statistics that suit the kind of cells. ``place`` says where a row is."""
    if replicas.kind == "measurement":
        return list(_of_measurements(replicas, place, n_parameters))
    return list(_of_counts(replicas) if replicas.kind == "count" else _of_labels(replicas))


def dependence(variables: Sequence[Replicas]) -> Dependence | None:
    """Correlate the residuals of every two columns, if there are two."""
    columns = [each for each in variables if len(np.unique(each.rows)) == len(each.rows)]
    if len(columns) < 2:
        return None
    n_rows = 1 + max(column.rows.max() for column in columns)
    cube = np.zeros((len(columns[0].values), len(columns), n_rows))
    for at, column in enumerate(columns):
        residuals = np.clip(column.residuals, -4, 4)
        residuals -= residuals.mean(axis=1, keepdims=True)
        length = np.linalg.norm(residuals, axis=1, keepdims=True)
        cube[:, at, column.rows] = residuals / np.where(length > 1e-9, length, np.inf)
    first, second = np.triu_indices(len(columns), 1)
    correlations = (cube @ cube.swapaxes(1, 2))[:, first, second]
    sd = correlations.std(axis=0)
    gaps = abs(correlations - correlations.mean(axis=0)) / np.where(sd > 0, sd, np.inf)
    worst = np.argsort(-gaps[0], kind="stable")[:_MOST_PAIRS_KEPT]
    pairs = [(columns[first[at]].name, columns[second[at]].name) for at in worst]
    real, *copies = correlations[:, worst[0]]
    meaning = (
        f"The residuals of {pairs[0][0]!r} and {pairs[0][1]!r} have a correlation of {real:z.2f}, "
        f"where the model expects {np.median(copies):z.1f}."
    )
    return Dependence(
        pairs=pairs,
        correlations=correlations[:, worst],
        discrepancy=Discrepancy(gaps.max(axis=1), meaning),
    )
