"""From class-conditional distributions to class probabilities, their explanation and new rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, issparse

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.naive_bayes import counts
from bayestwin.closed_form.naive_bayes.columns import Categorical, Conditional, Gaussian, Unseen
from bayestwin.closed_form.naive_bayes.posterior import NaiveBayesPosterior, mle, sample_moments
from bayestwin.errors import InputError, Option, Row, listing
from bayestwin.sufficient_statistics.naive_bayes.cells import in_jobs, row_blocks
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.sufficient_statistics.naive_bayes.sections import MultinomialBlock
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn
from bayestwin.tables.table import Schema, Table

ESTIMATES = ("predictive", "mean", "map", "mle")


@dataclass(frozen=True, eq=False)
class Predictive:
    """A joint distribution of a row and its class."""

    class_probability: Floats
    conditionals: list[Conditional]

    @cached_property
    def _log_prior(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.class_probability)

    def weighted(self, weights: Floats | None) -> "Predictive":
        """Raise each column's density to a power, given one for every column of the table."""
        found = [
            replace(each, weights=None if weights is None else weights[each.columns])
            for each in self.conditionals
        ]
        return Predictive(self.class_probability, found)

    def scores(self, table: Table, unseen: Unseen) -> Floats:
        """Return the log joint density by class and row, up to a constant for each row."""
        scores = np.repeat(self._log_prior[:, None], table.n_rows, axis=1)
        for conditional in self.conditionals:
            conditional.add_scores(scores, table, unseen)
        return scores

    def log_odds_terms(
        self, table: Table, favoured: Integers, against: Integers
    ) -> tuple[list[str], Floats]:
        """Split each row's log odds of one class against another into named terms.

        The prior comes first, then every column of the table, then any others.
        """
        names = ["(prior)", *table.names]
        terms, others = np.zeros((table.n_rows, len(names))), []
        terms[:, 0] = self._log_prior[favoured] - self._log_prior[against]
        for each in self.conditionals:
            extra, found = each.log_odds(table, favoured, against, len(self.class_probability))
            terms[:, 1 + each.columns] += found[:, : len(each.columns)]
            if extra:
                names += extra
                others.append(found[:, len(each.columns) :])
        return names, np.hstack([terms, *others]) if others else terms

    def simulate(
        self, schema: Schema, n_rows: int, rng: np.random.Generator
    ) -> tuple[Table, Integers]:
        """Draw independent rows and their classes. Columns that are not modelled are blank."""
        classes = rng.choice(len(self.class_probability), n_rows, p=self.class_probability)
        drawn = [each.simulate(classes, rng) for each in self.conditionals]
        columns = [column for each in self.conditionals for column in each.columns.tolist()]
        if drawn and all(map(issparse, drawn)):
            words = hstack(drawn, format="csr")
            cells = (words.data, np.array(columns)[words.indices], words.indptr)
            return Table(schema, n_rows, csr_array(cells, (n_rows, len(schema.names)))), classes
        frames = [pd.DataFrame(part.toarray() if issparse(part) else part) for part in drawn]
        found: dict[int, Any] = {}
        for column, cells in zip(columns, (f[at] for f in frames for at in f), strict=True):
            found[column] = found[column] * cells if column in found else cells  # zero-inflated
        blank = pd.Series(np.full(n_rows, np.nan))
        series = tuple(found.get(column, blank) for column in range(len(schema.names)))
        return Table(schema, n_rows, series=series), classes


def normalise(scores: Floats, *, log: bool) -> Floats:
    """Turn scores by class and row into probabilities, in place."""

    def job(blocks: list[slice]) -> None:
        for rows in blocks:
            block = scores[:, rows]
            if not (possible := np.isfinite(best := block.max(axis=0))).all():
                raise InputError(
                    "the row ",
                    Row(rows.start + int(possible.argmin())),
                    " is impossible in every class under these plug-in estimates; a prior mends "
                    "that, so use ",
                    Option("estimate", "predictive"),
                )
            block -= best
            if log:
                block -= np.log(np.exp(block).sum(axis=0))
            else:
                np.exp(block, out=block)
                block /= block.sum(axis=0)

    in_jobs(job, row_blocks(scores.shape[1], 4 * len(scores)))
    return scores


def _split(table: Floats, widths: list[int]) -> list[Floats]:
    return np.split(table, np.cumsum(widths)[:-1], axis=1)


def marked(columns: Integers, among: tuple[int, ...]) -> Mask | None:
    """Mark the columns that are among others, or return None if none is."""
    return found if among and (found := np.isin(columns, among)).any() else None


def normal_columns(
    statistics: NaiveBayesStatistics, columns: Integers, location: Floats, variance: Floats
) -> Gaussian:
    """Return the distribution of some Gaussian columns, or of their logarithms or nonzero cells."""
    masks = marked(columns, statistics.logged), marked(columns, statistics.inflated)
    return Gaussian(columns, location, np.sqrt(variance), None, *masks)


def _words(block: MultinomialBlock | TextColumn, shares: Floats, n_rows: float) -> Conditional:
    length = block.total.sum() / n_rows
    if isinstance(block, MultinomialBlock):
        return counts.Multinomial(block.columns, shares, length)
    words = counts.Multinomial(np.arange(len(block)), shares, length)
    return counts.Text(np.array([block.column]), block, words)


def plug_in(statistics: NaiveBayesStatistics, values: dict[str, Floats]) -> Predictive:
    """Return the distribution at known parameters, leaving out the columns that have none.

    Leading axes (of draws) are folded into the axis of classes.
    """
    tables = {
        name: value.reshape(-1, value.shape[-1])
        for name, value in values.items()
        if name != "class_probability"
    }
    found: list[Conditional] = []
    if "location" in tables:
        columns = statistics.gaussian.columns
        found.append(normal_columns(statistics, columns, tables["location"], tables["variance"]))
    if "level_probability" in tables:
        columns = np.array([each.column for each in statistics.categorical])
        levels = [each.levels for each in statistics.categorical]
        probabilities = _split(tables["level_probability"], list(map(len, levels)))
        found.append(Categorical(columns, levels, probabilities))
    if "success_probability" in tables:
        columns = statistics.bernoulli.columns
        signed = marked(columns, statistics.inflated)
        found.append(counts.Bernoulli(columns, tables["success_probability"], signed))
    if "rate" in tables:
        found.append(counts.Poisson(statistics.poisson.columns, tables["rate"]))
    if "word_probability" in tables:
        shares = _split(tables["word_probability"], list(map(len, statistics.blocks)))
        pairs = zip(statistics.blocks, shares, strict=True)
        found += [_words(block, share, statistics.count) for block, share in pairs]
    return Predictive(values["class_probability"].ravel(), found)


def _posterior_means(posterior: NaiveBayesPosterior) -> dict[str, Floats]:
    values = posterior.layout.unflatten(posterior.marginals.mean())
    if (gaussian := posterior.factors.get("location")) is not None:
        # With one cell or none the tails are too heavy for a mean. The centre of the location
        # and the reciprocal of the mean precision exist always.
        shape = values["variance"].shape
        stand_in = (gaussian.variance_scale / gaussian.variance_shape).reshape(shape)
        values["variance"] = np.where(np.isnan(values["variance"]), stand_in, values["variance"])
        values["location"] = gaussian.mean.reshape(shape)
    return values


def _integrated(plugged: Predictive, posterior: NaiveBayesPosterior, gaussian: bool) -> Predictive:
    """Return the posterior predictive, given the distributions at the posterior mean."""
    n_classes, factors = len(plugged.class_probability), posterior.factors

    def tables(*vectors: Any) -> list[Floats]:
        return [vector.reshape(n_classes, -1) for vector in vectors]

    strengths = [part.sum(axis=1) for part in posterior.concentrations("word_probability")]

    def integrate(each: Conditional) -> Any:
        if isinstance(each, counts.Text):
            return replace(each, block=integrate(each.block))
        if isinstance(each, Gaussian) and gaussian:
            student = factors["location"].predictive()
            location, scale, dof = tables(student.location, student.scale, student.dof)
            return replace(each, location=location, scale=scale, dof=dof)
        if isinstance(each, counts.Poisson):
            return counts.NegativeBinomial(each.columns, *posterior.tables("rate", "shape", "rate"))
        if isinstance(each, counts.Multinomial):
            return counts.DirichletMultinomial(
                each.columns, each.probability, each.mean_length, strengths.pop(0)
            )
        return each

    return Predictive(plugged.class_probability, list(map(integrate, plugged.conditionals)))


def predictive(
    posterior: NaiveBayesPosterior,
    estimate: str,
    class_probability: Floats | None,
    variance_ddof: float | None,
) -> Predictive:
    """Return the distribution that an estimator's options ask for; `NaiveBayes` explains them."""
    statistics, layout = posterior.statistics, posterior.layout
    if estimate in ("predictive", "mean"):
        values = _posterior_means(posterior)
    else:
        values = layout.unflatten(posterior.mode() if estimate == "map" else mle(statistics).point)
    if class_probability is not None:
        values["class_probability"] = class_probability
    if variance_ddof is not None and statistics.gaussian:
        values |= sample_moments(statistics, variance_ddof)
    if (never := values["class_probability"] == 0).any():
        for name in values.keys() - {"class_probability"}:  # any value will do for such a class
            values[name] = np.where(never[:, None] & np.isnan(values[name]), 0.5, values[name])
    if any(np.isnan(value).any() for value in values.values()):
        absent = [layout.labels[at] for at in np.flatnonzero(np.isnan(layout.flatten(values)))]
        raise InputError(
            f"there is no plug-in estimate of {listing(absent, 4)}, as a class has too few cells "
            "or no spread; use ",
            Option("estimate", "predictive"),
            ", without ",
            Option("variance_ddof"),
        )
    plugged = plug_in(statistics, values)
    if estimate != "predictive":
        return plugged
    return _integrated(plugged, posterior, gaussian=variance_ddof is None)
