"""Ways in which real data can differ from simulated copies of them, measured without a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.sparse import csr_array

from bayestwin._support.typing import Floats
from bayestwin.comparison.remedies import Fault
from bayestwin.comparison.replicas import Replicas
from bayestwin.comparison.rows import Rows
from bayestwin.errors import quote

_MOST_PAIRS_KEPT = 8
_FEWEST_NEIGHBOURS = 10
_FEWEST_DOF = 5


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """A statistic of each data set, the real one first, and what a large value would mean.

    If it measures a curve in one column, ``curves`` holds the shapes that it looks for.
    """

    statistic: Floats
    fault: Fault
    meaning: str
    curves: Floats | None = None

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


def _both_ways(statistic: Floats, fault: Fault, high: str, low: str) -> list[Discrepancy]:
    return [Discrepancy(statistic, fault, high), Discrepancy(-statistic, fault, low)]


def _trend(values: Floats, along: Floats) -> Floats:
    return values @ (along - along.mean())


def _curvature(replicas: Replicas) -> list[Discrepancy]:
    centre = replicas.prediction[0]
    bent = "the residuals bend with the prediction, as when a term is missing or not linear"
    return _both_ways(_trend(replicas.residuals, (centre - centre.mean()) ** 2), "bend", bent, bent)


def _unit_residuals(replicas: Replicas) -> Floats:
    """Return each data set's residuals, clipped, centred and of length 1, ready to correlate."""
    residuals = np.clip(replicas.residuals, -4, 4)
    residuals -= residuals.mean(axis=1, keepdims=True)
    length = np.linalg.norm(residuals, axis=1, keepdims=True)
    return residuals / np.where(length > 1e-9, length, np.inf)


def _standardised(replicas: Replicas) -> dict[str, Floats]:
    """Return the predictors that vary, with mean 0 and sd 1."""
    return {name: (x - x.mean()) / x.std() for name, x in replicas.predictors.items() if np.ptp(x)}


def _bends(replicas: Replicas) -> Iterator[Discrepancy]:
    """Yield for each column how much of the residuals follows its square and its cube."""
    columns = _standardised(replicas)
    if not columns or (replicas.kind == "label" and replicas.values.max() > 1):
        return
    # The fit has taken from the real residuals, and not from the copies, whatever is linear.
    linear = orth(np.column_stack([np.ones(len(replicas.rows)), *columns.values()]))
    if len(linear) - linear.shape[1] < _FEWEST_DOF:
        return
    residuals = _unit_residuals(replicas)
    residuals -= residuals @ linear @ linear.T
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-9)
    for name, x in columns.items():
        powers = np.column_stack([x**2, x**3])
        shapes, sizes, _ = np.linalg.svd(powers - linear @ (linear.T @ powers), full_matrices=False)
        if (curves := shapes[:, sizes > 1e-6 * np.linalg.norm(powers)]).size:
            meaning = f"the residuals bend with {quote(name)}, whose effect is a curve"
            yield Discrepancy(np.linalg.norm(residuals @ curves, axis=1), "bend", meaning, curves)


def _fans(replicas: Replicas, sizes: Floats) -> Iterator[Discrepancy]:
    """Yield the strongest trend of the residuals' ``sizes`` along any one column."""
    if columns := _standardised(replicas):
        trends = sizes @ np.column_stack([*columns.values()])
        worst = int(abs(trends[0]).argmax())
        change = "grows" if trends[0, worst] > 0 else "shrinks"
        meaning = f"the noise {change} as {quote([*columns][worst])} grows"
        yield Discrepancy(abs(trends).max(axis=1), "fan", meaning)


def _between_rows(replicas: Replicas, rows: Rows) -> Iterator[Discrepancy]:
    """Yield the likeness of neighbouring rows, and of rows that share an index label."""
    if len(np.unique(replicas.rows)) < len(replicas.rows):
        return
    # The copies of a weighted row are alike by construction, so only one of them counts.
    places = replicas.rows if rows.positions is None else rows.positions[replicas.rows]
    replicas = replicas.take(np.unique(places, return_index=True)[1])
    if len(replicas.rows) < _FEWEST_NEIGHBOURS:
        return
    residuals, index = _unit_residuals(replicas), rows.labels()
    levels = (
        [] if index is None else map(index[replicas.rows].get_level_values, range(index.nlevels))
    )
    for labels in levels:
        codes, groups = pd.factorize(labels, use_na_sentinel=False)
        if 1 < len(groups) <= len(codes) / 2:
            members = csr_array((np.bincount(codes)[codes] ** -0.5, (np.arange(len(codes)), codes)))
            share = np.linalg.norm(residuals @ members, axis=1)
            name = "index label" if labels.name is None else quote(labels.name)
            yield Discrepancy(share, "groups", f"rows with the same {name} have like residuals")
    steps = np.diff(replicas.values[0])
    if steps.min() < 0 < steps.max():  # sorting makes neighbours alike too
        lagged = (residuals[:, 1:] * residuals[:, :-1]).sum(axis=1)
        yield Discrepancy(
            lagged,
            "serial",
            f"the rows are not independent: neighbours' residuals have a serial correlation of "
            f"{lagged[0]:.2f}, so the intervals are too narrow",
        )


def _outliers(replicas: Replicas, rows: Rows) -> Iterator[Discrepancy]:
    """Yield the farthest residual on each side, in sds of the others."""
    for sign, side in ((-1, "below"), (1, "above")):
        ordered = np.sort(sign * replicas.residuals, axis=1)
        farthest, others = ordered[:, -1], ordered[:, :-1]
        spread = np.maximum(others.std(axis=1), 1e-6) if others.size else np.ones(1)
        rest = f", where the rest scatter by {spread[0]:.1g}" if spread[0] < 0.5 else ""
        cell = np.argmax(sign * replicas.residuals[0])
        yield Discrepancy(
            np.arcsinh((farthest - ordered.mean(axis=1)) / spread),
            "tails",
            f"the value {replicas.values[0, cell]:.10g} ({rows.place(replicas.rows[cell])}) is an "
            f"outlier, {abs(farthest[0]):.1f} sds {side} its prediction{rest}",
        )


def _of_measurements(replicas: Replicas, n_parameters: int) -> Iterator[Discrepancy]:
    residuals = replicas.residuals
    mean, sd = residuals.mean(axis=1), residuals.std(axis=1)
    shifted = "the values lie {} their predictions on the whole, as when a prior is far off"
    yield from _both_ways(mean, "prior", shifted.format("above"), shifted.format("below"))
    yield Discrepancy(np.arcsinh(sd), "prior", "the values spread more widely than predicted")
    # Fitting many parameters shrinks the real residuals, and that is no fault of the model.
    if n_parameters**2 < residuals.shape[1]:
        yield Discrepancy(-sd, "prior", "the values spread less widely than predicted")

    shape = (residuals - mean[:, None]) / np.where(sd > 0, sd, np.inf)[:, None]
    squares = shape**2
    skew, skewed = np.arcsinh((squares * shape).mean(axis=1)), "the values are skewed {}wards"
    yield Discrepancy(skew, "skew", skewed.format("up"))
    yield Discrepancy(-skew, "tails", skewed.format("down"))  # a logarithm would make it worse
    kurtosis = -1 / (1 + (squares**2).mean(axis=1))  # with its own long tail pulled in
    yield Discrepancy(kurtosis, "tails", "the tails are heavier than the model's")
    lighter = "the tails are lighter than the model's, as when there are two clusters"
    yield Discrepancy(-kurtosis, "clusters", lighter)
    if replicas.predictions_differ:
        yield from _curvature(replicas)
        changes = "the noise {} as the prediction grows"
        fan = _trend(abs(shape), replicas.prediction[0])
        yield from _both_ways(fan, "fan", changes.format("grows"), changes.format("shrinks"))
    yield from _fans(replicas, abs(shape))


def _of_counts(replicas: Replicas) -> Iterator[Discrepancy]:
    values = replicas.values
    distance = np.linalg.norm(values - replicas.prediction[0], axis=1)
    for statistic, meaning in (
        (distance, "the counts vary more than predicted (overdispersion)"),
        ((values == 0).sum(axis=1), "there are more zeros than predicted"),
        (values.max(axis=1), f"the largest count, {values[0].max():g}, is too large"),
    ):
        yield Discrepancy(statistic, "counts", meaning)


def _of_labels(replicas: Replicas) -> Iterator[Discrepancy]:
    codes = replicas.values.astype(int)
    size = codes.max() + 1
    roots = np.sqrt([np.bincount(each, minlength=size) for each in codes])
    distance = np.linalg.norm(roots - roots.mean(axis=0), axis=1)
    yield Discrepancy(distance, "prior", "the levels are not as frequent as predicted")
    if size == 2 and replicas.predictions_differ:
        yield from _curvature(replicas)


def discrepancies(replicas: Replicas, rows: Rows, n_parameters: int) -> list[Discrepancy]:
    """Return the statistics that suit the kind of cells, causes before their symptoms."""
    found = list(_bends(replicas))
    if replicas.kind == "label":  # tables are often sorted by their labels
        return [*found, *_of_labels(replicas)]
    found += _between_rows(replicas, rows)
    if replicas.kind == "count":
        return [*found, *_of_counts(replicas)]
    return [*found, *_outliers(replicas, rows), *_of_measurements(replicas, n_parameters)]


def causes(
    faults: list[Discrepancy], replicas: Replicas, rows: Rows, n_parameters: int, limit: float
) -> list[Discrepancy]:
    """Return the ``faults`` without those that a curve in some column explains.

    A curve skews the residuals, and makes neighbours alike if the rows are sorted. So the other
    faults must pass the ``limit`` again once the worst curve is taken out.
    """
    if not (bends := [each for each in faults if each.curves is not None]):
        return faults
    worst = max(bends, key=lambda each: each.scores()[0])
    again = discrepancies(replace(replicas, curves=worst.curves), rows, n_parameters)
    kinds = {each.fault for each in faults if each is not worst}
    return [worst, *(each for each in again if each.fault in kinds and each.scores()[0] > limit)]


def dependence(variables: Sequence[Replicas]) -> Dependence | None:
    """Correlate the residuals of every two columns, if there are two."""
    columns = [each for each in variables if len(np.unique(each.rows)) == len(each.rows)]
    if len(columns) < 2:
        return None
    n_rows = 1 + max(column.rows.max() for column in columns)
    cube = np.zeros((len(columns[0].values), len(columns), n_rows))
    for at, column in enumerate(columns):
        cube[:, at, column.rows] = _unit_residuals(column)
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
        discrepancy=Discrepancy(gaps.max(axis=1), "correlation", meaning),
    )
