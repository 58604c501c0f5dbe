"""Each column's log density of a fitted row, given all the other rows.

Taking a row back out of a conjugate posterior is algebra, so no refit is needed; the prior and the
choice of likelihoods stay as they are.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayestwin._support.numerics import log_gamma_ratio, log_negative_binomial
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.naive_bayes import counts
from bayestwin.closed_form.naive_bayes.columns import Categorical, Conditional, Gaussian
from bayestwin.closed_form.naive_bayes.posterior import NaiveBayesPosterior
from bayestwin.closed_form.naive_bayes.predictive import predictive
from bayestwin.priors.naive_bayes import NaiveBayesPrior
from bayestwin.sufficient_statistics.naive_bayes.cells import Cells
from bayestwin.tables.table import Table


def _student(
    posterior: NaiveBayesPosterior, prior: NaiveBayesPrior, x: Floats, own: Integers, copy: Floats
) -> Floats:
    """Return the Student-t log density of each cell, with ``copy`` of it left out of its class."""
    fields = posterior.tables("location", "mean", "mean_count", "variance_shape", "variance_scale")
    mean, count, shape, scale = (table[own] for table in fields)
    count_left = np.maximum(count - copy, prior.mean_count)
    gap = (x - mean) * (count / count_left)
    shape = np.maximum(shape - copy / 2, prior.variance_shape)
    scale = np.maximum(scale - copy * gap * (x - mean) / 2, prior.variance_scale)
    width = 2 * scale * (1 + 1 / count_left)
    log_normaliser = (
        special.gammaln(shape + 0.5) - special.gammaln(shape) - np.log(np.pi * width) / 2
    )
    return log_normaliser - (shape + 0.5) * np.log1p(gap**2 / width)


def _log_share(part: Floats, whole: Floats, copy: Floats, least: Floats | float) -> Floats:
    """Return the log of a part's share in the whole, with ``copy`` taken from both."""
    part = np.maximum(part - copy, least)
    return np.log(part / np.maximum(whole - copy, part))


def _words(table: Floats, cells: Cells, own: Integers, copy: Floats, least: float) -> Floats:
    """Return the Dirichlet-multinomial log density of each row, with ``copy`` of it left out."""
    words, _ = cells.counts(slice(0, len(own)), "multinomial")
    words = words.only(words.values > 0)
    left = table[words.repeated(own), words.columns] - words.repeated(copy) * words.values
    of_words = words.row_sums(log_gamma_ratio(np.maximum(left, least), words.values))
    lengths = words.row_sums(words.values)
    total = np.maximum(table.sum(axis=1)[own] - copy * lengths, least)
    return of_words - np.where(lengths > 0, log_gamma_ratio(total, lengths + (lengths == 0)), 0)


def _own_terms(
    posterior: NaiveBayesPosterior,
    prior: NaiveBayesPrior,
    conditionals: list[Conditional],
    table: Table,
    own: Integers,
    copies: Floats,
) -> Iterator[Floats]:
    """Yield the `terms_by_weight` of each row's own class, without that row. NaN marks a hole."""
    every, copy = slice(0, table.n_rows), copies[:, None]
    vocabularies = posterior.concentrations("word_probability")
    for each in conditionals:
        cells = Cells(table, each.columns)
        if isinstance(each, Gaussian):
            yield _student(posterior, prior, each.values(cells, every, {}), own, copy)
        elif isinstance(each, Categorical):
            shares, least = [], prior.concentration_of(each.columns)
            for at, levels in enumerate(posterior.concentrations("level_probability")):
                codes = each.codes(table, at, {})
                part = np.where(codes < 0, np.nan, levels[own, codes])
                shares.append(_log_share(part, levels.sum(axis=1)[own], copies, least[at]))
            yield np.column_stack(shares)
        elif isinstance(each, counts.Bernoulli):
            yes, no = posterior.tables("success_probability", "successes", "failures")
            x, least = cells.dense(every), prior.concentration_of(each.columns)
            part = np.where(np.isnan(x), np.nan, np.where(x != 0, yes[own], no[own]))
            yield _log_share(part, (yes + no)[own], copy, least)
        elif isinstance(each, counts.NegativeBinomial):
            x = cells.dense(every)
            shape = np.maximum(each.shape[own] - copy * x, prior.shape)
            found = log_negative_binomial(x, shape, np.maximum(each.rate[own] - copy, prior.rate))
            yield found if each.large else found + special.gammaln(x + 1)
        elif isinstance(each, counts.DirichletMultinomial) and each.large:
            x = np.nan_to_num(cells.dense(every))
            left = np.maximum(vocabularies.pop(0)[own] - copy * x, prior.concentration)
            yield counts.log_dirichlet_multinomial(x, left).sum(axis=1, keepdims=True)
        else:
            if isinstance(each, counts.Text):
                cells = Cells(each.source.words(table), each.block.columns)
            yield _words(vocabularies.pop(0), cells, own, copies, prior.concentration)[:, None]


def weight_groups(posterior: NaiveBayesPosterior) -> Integers:
    """Return the position of each column's weight, or -1. A multinomial block has one weight."""
    statistics = posterior.statistics
    leaders = np.where(statistics.groups() < 0, -1, np.arange(len(statistics.schema.names)))
    for block in statistics.multinomial:
        leaders[block.columns] = block.columns[0]
    return np.where(leaders < 0, -1, np.searchsorted(np.unique(leaders[leaders >= 0]), leaders))


def leave_one_out(
    posterior: NaiveBayesPosterior,
    prior: NaiveBayesPrior,
    table: Table,
    own: Integers,
    copies: Floats,
) -> tuple[Floats, Floats]:
    """Score fitted rows, each without ``copies`` of itself in its ``own`` class.

    Returns the log class probabilities by class and row, and the log densities by class, row and
    weight. Each lacks a term that is the same in every class.
    """
    groups, rows = weight_groups(posterior), np.arange(table.n_rows)
    offsets = np.repeat(posterior.tables("class_probability", "concentration")[0], len(rows), 1)
    offsets[own, rows] = np.maximum(offsets[own, rows] - copies, prior.concentration)
    conditionals = predictive(posterior, "predictive", None, None).conditionals
    terms = np.zeros((len(offsets), len(rows), groups.max() + 1))
    without = _own_terms(posterior, prior, conditionals, table, own, copies)
    for each, own_terms in zip(conditionals, without, strict=True):
        columns, found = each.terms_by_weight(table, slice(0, len(rows)))
        found[own, rows] = np.where(np.isnan(own_terms), 0.0, own_terms)
        terms[..., groups[columns]] += found
    return np.log(offsets), terms
