"""Naive Bayes with stock distributions on raw rows. Missing cells are dropped one by one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers
from bayestwin.priors.naive_bayes import NaiveBayesPrior
from bayestwin.pymc_models._shared import observe
from bayestwin.sufficient_statistics.naive_bayes.cells import Cells
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.sufficient_statistics.naive_bayes.sections import MultinomialBlock
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn
from bayestwin.tables.table import Table
from bayestwin.target import Target

_DENSE_BLOCK_CELLS = 1_000_000  # a sparse block beyond this enters by its nonzero cells
_MANY_LEVELS, _MOST_VARIABLES = 100, 100


@dataclass(eq=False)
class _Rows:
    """The data, and what has been added to the model so far.

    Attributes
    ----------
    owners, columns
        The row and the column behind each entry of each observed variable.
    simplexes
        For each free Dirichlet variable, its parameter and its places on that one's last axis.
    """

    table: Table
    classes: Integers
    weights: Floats | None
    owners: dict[str, Integers] = field(default_factory=dict)
    columns: dict[str, Integers] = field(default_factory=dict)
    simplexes: dict[str, tuple[str, Integers]] = field(default_factory=dict)

    def observe(
        self, name: str, family: Any, rows: Integers, columns: Any, values: Any, **given: Any
    ) -> None:
        if len(rows):
            observe(
                name, family, values, None if self.weights is None else self.weights[rows], **given
            )
            self.owners[name] = rows
            if columns is not None:
                self.columns[name] = np.asarray(columns)

    def cells(self, columns: Integers) -> tuple[Integers, tuple[Integers, Integers], Floats]:
        """Return each present cell's row, its class and column, and its value."""
        limits.SAMPLED_VALUES.check(self.table.n_rows * len(columns))
        cells, every = Cells(self.table, columns), slice(0, self.table.n_rows)
        values = cells.dense(every)
        cells.require_finite(values, every)
        rows, at = np.nonzero(~np.isnan(values))
        return rows, (self.classes[rows], at), values[rows, at]


def _take(tensor: Any, *indices: Integers) -> Any:
    """Index by tensors, since PyTensor inspects a NumPy index one element at a time."""
    return tensor[tuple(pt.constant(index) for index in indices)]


def _gaussian(data: _Rows, statistics: NaiveBayesStatistics, prior: NaiveBayesPrior) -> None:
    dims = ("class", "gaussian_column")
    variance = pm.InverseGamma(
        "variance", alpha=prior.variance_shape, beta=prior.variance_scale, dims=dims
    )
    sd = pt.sqrt(variance)
    location = pm.Normal("location", mu=prior.mean, sigma=sd / np.sqrt(prior.mean_count), dims=dims)
    rows, (classes, at), values = data.cells(statistics.gaussian.columns)
    columns = statistics.gaussian.columns[at]
    counted = (values != 0) | ~np.isin(columns, statistics.inflated)
    logged = np.isin(columns, statistics.logged)
    for name, family, own in (
        ("gaussian", pm.Normal, ~logged),
        ("lognormal", pm.LogNormal, logged),
    ):
        own, place = own & counted, (classes[own & counted], at[own & counted])
        given = {"mu": _take(location, *place), "sigma": _take(sd, *place)}
        data.observe(name, family, rows[own], columns[own], values[own], **given)


def _observe_levels(data: _Rows, size: int, columns: Integers, codes: Integers, p: Any) -> None:
    """Observe columns of one size. Each cell's own vector of many levels would fill memory."""
    rows, at = np.nonzero(codes >= 0)
    name, classes, n_classes = f"categorical_{size}", data.classes[rows], data.classes.max() + 1
    if size < _MANY_LEVELS or n_classes * len(columns) > _MOST_VARIABLES:
        limits.SAMPLED_VALUES.check(len(rows) * size)
        p = _take(p, classes, at)
        data.observe(name, pm.Categorical, rows, columns[at], codes[rows, at], p=p)
        return
    for own, index in np.ndindex(n_classes, len(columns)):
        some = rows[(classes == own) & (at == index)]
        observed = some, np.full(len(some), columns[index]), codes[some, index]
        data.observe(f"{name}_{own}_{index}", pm.Categorical, *observed, p=p[own, index])


def _categorical(data: _Rows, statistics: NaiveBayesStatistics, prior: NaiveBayesPrior) -> None:
    """Give the columns that have the same number of levels one batched Dirichlet."""
    sizes = np.array([len(each.levels) for each in statistics.categorical])
    starts, n_classes = np.cumsum(sizes) - sizes, len(statistics.classes)
    pieces, places = [], []
    for size in np.unique(sizes).tolist():
        members = [each for each in statistics.categorical if len(each.levels) == size]
        name = f"probability_of_{size}_levels"
        columns = np.array([each.column for each in members])
        concentration = prior.concentration_of(columns)[:, None]
        p = pm.Dirichlet(name, np.full((n_classes, len(members), size), concentration))
        codes = [data.table.labels(each.column).recode(each.levels) for each in members]
        _observe_levels(data, size, columns, np.column_stack(codes).astype(np.int64), p)
        data.simplexes[name] = "level_probability", starts[sizes == size, None] + np.arange(size)
        pieces.append(p.reshape((n_classes, len(members) * size)))
        places.append(data.simplexes[name][1].ravel())
    in_order = pt.concatenate(pieces, axis=1)[:, np.argsort(np.concatenate(places))]
    pm.Deterministic("level_probability", in_order, dims=("class", "level"))


def _observe_words(data: _Rows, name: str, block: MultinomialBlock | TextColumn, p: Any) -> None:
    if isinstance(block, TextColumn):
        cells = Cells(block.words(data.table), np.arange(len(block)))
        columns = np.full(len(block), block.column)
    else:
        cells, columns = Cells(data.table, block.columns), block.columns
    n_rows = data.table.n_rows
    words, _ = cells.counts(slice(0, n_rows), "multinomial")
    owners, lengths = words.repeated(np.arange(n_rows)), words.row_sums(words.values)
    fits = not cells.table.sparse or n_rows * len(columns) <= _DENSE_BLOCK_CELLS
    if fits and (words.values % 1 == 0).all():
        counts = np.zeros((n_rows, len(columns)), dtype=np.int64)
        counts[owners, words.columns] = words.values
        rows, total = np.arange(n_rows), counts.sum(axis=1)
        data.observe(name, pm.Multinomial, rows, columns, counts, n=total, p=_take(p, data.classes))
        return
    # pm.Multinomial takes neither sparse nor fractional counts.
    weights = np.ones(n_rows) if data.weights is None else data.weights
    by_word = words.values * pt.log(_take(p, data.classes[owners], words.columns))
    by_word -= gammaln(words.values + 1)
    pm.Potential(name, (weights[owners] * by_word).sum() + weights @ gammaln(lengths + 1))


def _multinomial(data: _Rows, statistics: NaiveBayesStatistics, concentration: float) -> None:
    pieces, start = [], 0
    for index, block in enumerate(statistics.blocks):
        name = f"probability_in_block_{index}"
        pieces.append(pm.Dirichlet(name, np.full(block.total.shape, concentration)))
        _observe_words(data, f"multinomial_{index}", block, pieces[-1])
        data.simplexes[name] = "word_probability", start + np.arange(len(block))
        start += len(block)
    pm.Deterministic("word_probability", pt.concatenate(pieces, axis=1), dims=("class", "word"))


def textbook(
    table: Table,
    classes: Integers,
    weights: Floats | None,
    statistics: NaiveBayesStatistics,
    prior: NaiveBayesPrior,
) -> Target:
    """Return the model on rows of positive weight. ``statistics`` gives only columns and levels."""
    data, layout = _Rows(table, classes.astype(np.int64), weights), statistics.layout
    concentration, n_classes = prior.concentration, len(statistics.classes)
    with pm.Model(coords=layout.coords, model=None) as model:
        if n_classes == 1:
            pm.Deterministic("class_probability", pt.ones(1), dims="class")
        else:
            p = pm.Dirichlet("class_probability", np.full(n_classes, concentration), dims="class")
            rows: Integers = np.arange(table.n_rows)
            data.observe("y", pm.Categorical, rows, None, data.classes, p=p)
        if statistics.gaussian:
            _gaussian(data, statistics, prior)
        if statistics.categorical:
            _categorical(data, statistics, prior)
        if statistics.bernoulli:
            dims = ("class", "bernoulli_column")
            own = prior.concentration_of(columns := statistics.bernoulli.columns)
            p = pm.Beta("success_probability", own, own, dims=dims)
            rows, at, values = data.cells(columns)
            data.observe(
                "bernoulli", pm.Bernoulli, rows, columns[at[1]], 1 * (values != 0), p=_take(p, *at)
            )
        if statistics.poisson:
            dims = ("class", "poisson_column")
            rate = pm.Gamma("rate", alpha=prior.shape, beta=prior.rate, dims=dims)
            rows, at, values = data.cells(columns := statistics.poisson.columns)
            counts = values.astype(np.int64)
            data.observe("poisson", pm.Poisson, rows, columns[at[1]], counts, mu=_take(rate, *at))
        if statistics.blocks:
            _multinomial(data, statistics, concentration)

    simplexes = data.simplexes

    def to_free(values: dict[str, Floats]) -> dict[str, Floats]:
        cut = {name: values[whole][..., places] for name, (whole, places) in simplexes.items()}
        return {rv.name: (values | cut)[rv.name] for rv in model.free_RVs}

    rough: dict[str, Any] = {"location": prior.mean, "variance": prior.variance_scale, "rate": 1.0}
    start = to_free(
        {each.name: np.full(each.shape, rough.get(each.name, 0.5)) for each in layout.parameters}
    )
    for name in start.keys() & {"class_probability", *simplexes}:
        start[name] /= start[name].sum(axis=-1, keepdims=True)
    return Target(
        model=model,
        layout=layout,
        starts=[start],
        scaled_by={"location": "variance"} if statistics.gaussian else {},
        to_free=to_free,
        rows=data.owners,
        columns=data.columns,
    )
