"""From class-conditional distributions to class probabilities, their explanation and new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, issparse

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.naive_bayes import counts
from bayestwin.closed_form.naive_bayes.columns import Categorical, Conditional, Gaussian, Unseen
from bayestwin.closed_form.naive_bayes.posterior import NaiveBayesPosterior, mle, sample_moments
from bayestwin.errors import InputError, listing
from bayestwin.sufficient_statistics.naive_bayes.cells import in_jobs, row_blocks
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.tables.table import Schema, Table

ESTIMATES = ("predictive", "mean", "map", "mle")


@dataclass(frozen=True, eq=False)
class Predictive:
    """A joint distribution of a row and its class."""

    class_probability: Floats
    conditionals: list[Conditional]

    @property
    def _log_prior(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.class_probability)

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

        The prior comes first, then every column of the table, then any terms of whole blocks.
        """
        names = ["(prior)", *table.names]
        places = []
        for each in self.conditionals:
            extra = each.term_names(table.names)[len(each.columns) :]
            places.append(np.append(1 + each.columns, len(names) + np.arange(len(extra))))
            names += extra
        terms = np.zeros((table.n_rows, len(names)))
        terms[:, 0] = self._log_prior[favoured] - self._log_prior[against]
        for each, place in zip(self.conditionals, places, strict=True):
            for rows in row_blocks(table.n_rows, len(place) * len(self.class_probability)):
                found, every = each.terms(table, rows, {}), np.arange(rows.stop - rows.start)
                terms[rows, place] = found[favoured[rows], every] - found[against[rows], every]
        return names, terms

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
        found = dict(zip(columns, (frame[at] for frame in frames for at in frame), strict=True))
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
                    f"the row at position {rows.start + possible.argmin()} is impossible in every "
                    "class under these plug-in estimates; a prior mends that, so use "
                    "estimate='predictive'"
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
        sd = np.sqrt(tables["variance"])
        found.append(Gaussian(statistics.gaussian.columns, tables["location"], sd))
    if "level_probability" in tables:
        columns = np.array([each.column for each in statistics.categorical])
        levels = [each.levels for each in statistics.categorical]
        probabilities = _split(tables["level_probability"], list(map(len, levels)))
        found.append(Categorical(columns, levels, probabilities))
    if "success_probability" in tables:
        found.append(counts.Bernoulli(statistics.bernoulli.columns, tables["success_probability"]))
    if "rate" in tables:
        found.append(counts.Poisson(statistics.poisson.columns, tables["rate"]))
    if "word_probability" in tables:
        blocks = statistics.multinomial
        shares = _split(tables["word_probability"], list(map(len, blocks)))
        found += [
            counts.Multinomial(block.columns, share, block.total.sum() / statistics.count)
            for block, share in zip(blocks, shares, strict=True)
        ]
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
    """Replace the distributions whose predictive is not that at the posterior mean."""
    n_classes, factors = len(plugged.class_probability), posterior.factors

    def tables(*vectors: Any) -> list[Floats]:
        return [vector.reshape(n_classes, -1) for vector in vectors]

    strengths: list[Floats] = []
    if (words := factors.get("word_probability")) is not None:
        (concentration,) = tables(words.concentration)
        widths = list(map(len, posterior.statistics.multinomial))
        strengths = [part.sum(axis=1) for part in _split(concentration, widths)]

    def integrate(each: Conditional) -> Conditional:
        if isinstance(each, Gaussian) and gaussian:
            student = factors["location"].predictive()
            return Gaussian(each.columns, *tables(student.location, student.scale, student.dof))
        if isinstance(each, counts.Poisson):
            rates = factors["rate"]
            return counts.NegativeBinomial(each.columns, *tables(rates.shape, rates.rate))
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
            "or no spread; use estimate='predictive', without variance_ddof"
        )
    plugged = plug_in(statistics, values)
    if estimate != "predictive":
        return plugged
    return _integrated(plugged, posterior, gaussian=variance_ddof is None)
