"""Exact draws of just the parameters that some rows use, a few columns at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.dirichlet import draw
from bayestwin.closed_form.naive_bayes import counts
from bayestwin.closed_form.naive_bayes.columns import Categorical, Conditional
from bayestwin.closed_form.naive_bayes.posterior import NaiveBayesPosterior
from bayestwin.closed_form.naive_bayes.predictive import Predictive, normal_columns
from bayestwin.sufficient_statistics.naive_bayes.cells import Cells, row_blocks
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn
from bayestwin.tables.table import Table

_TINY = np.finfo(float).tiny


def _shares(
    concentration: Floats, used: Integers, n_draws: int, rng: np.random.Generator
) -> Iterator[tuple[Integers, Floats]]:
    """Draw some cells of each class's Dirichlet, in runs.

    The cells not yet drawn merge into one, whose share they later divide among themselves.
    """
    rest, left = concentration.sum(axis=1), np.ones((n_draws * len(concentration), 1))
    for run in row_blocks(len(used), len(left) / 5):
        cells = concentration[:, used[run]]
        rest = np.maximum(rest - cells.sum(axis=1), 1e-300)
        sizes = np.full(len(cells), cells.shape[1] + 1)
        drawn = draw(np.column_stack([cells, rest]).ravel(), sizes, (n_draws,), rng)
        drawn = np.maximum(drawn.reshape(len(left), -1) * left, _TINY)
        left = drawn[:, -1:]
        yield used[run], drawn[:, :-1]


def _parts(
    posterior: NaiveBayesPosterior, table: Table, n_draws: int, rng: np.random.Generator
) -> Iterator[tuple[Integers, Conditional, Table]]:
    """Yield columns of the table, their distribution by draw and class, and the rows to score."""
    statistics = posterior.statistics

    def runs(factor: str, columns: Integers, *fields: str) -> Iterator[list[np.ndarray]]:
        for run in row_blocks(len(columns), n_draws * len(statistics.classes) / 5):
            tables = posterior.tables(factor, *fields)
            yield [columns[run], *(np.tile(each[:, run], (n_draws, 1)) for each in tables)]

    fields = "mean", "mean_count", "variance_shape", "variance_scale"
    for at, mean, count, shape, scale in runs("location", statistics.gaussian.columns, *fields):
        variance = scale / np.maximum(rng.standard_gamma(shape), _TINY)
        location = rng.normal(mean, np.sqrt(variance / count))
        yield at, normal_columns(statistics, at, location, variance), table
    binary = statistics.bernoulli.columns
    for at, successes, failures in runs("success_probability", binary, "successes", "failures"):
        p = rng.beta(successes, failures).clip(_TINY, 1 - np.finfo(float).epsneg)
        yield at, counts.Bernoulli(at, p, np.isin(at, statistics.inflated)), table
    for at, shape, rate in runs("rate", statistics.poisson.columns, "shape", "rate"):
        yield at, counts.Poisson(at, np.maximum(rng.standard_gamma(shape) / rate, _TINY)), table
    levels = posterior.concentrations("level_probability")
    for each, concentration in zip(statistics.categorical, levels, strict=True):
        at, codes = np.array([each.column]), table.labels(each.column).recode(each.levels)
        for used, p in _shares(concentration, np.unique(codes[codes >= 0]), n_draws, rng):
            yield at, Categorical(at, [tuple(each.levels[code] for code in used)], [p]), table
    vocabularies = posterior.concentrations("word_probability")
    columns: Integers
    owners: Integers
    for block, concentration in zip(statistics.blocks, vocabularies, strict=True):
        if isinstance(block, TextColumn):
            rows, columns = block.words(table), np.arange(len(block))
            owners = np.full(len(block), block.column)
        else:
            rows, columns, owners = table, block.columns, block.columns
        found = np.unique(Cells(rows, columns).entries(slice(0, table.n_rows)).columns)
        for used, p in _shares(concentration, found, n_draws, rng):
            yield owners[used], counts.Multinomial(columns[used], p, 0.0), rows


def drawn_scores(
    posterior: NaiveBayesPosterior,
    table: Table,
    n_draws: int,
    rng: np.random.Generator,
    class_probability: Floats | None,
    weights: Floats | None,
) -> Floats:
    """Return the log joint density by draw, class and row, up to a constant for each row."""
    if class_probability is None:
        class_probability = posterior.factors["class_probability"].sample(n_draws, rng)
    shape = (n_draws, len(posterior.statistics.classes))
    scores = Predictive(np.broadcast_to(class_probability, shape).ravel(), []).scores(table, {})
    for columns, each, rows in _parts(posterior, table, n_draws, rng):
        replace(each, weights=None if weights is None else weights[columns]).add_scores(
            scores, rows, {}
        )
    return scores.reshape(*shape, table.n_rows)
