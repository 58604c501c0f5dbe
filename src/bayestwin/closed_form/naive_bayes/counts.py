"""Class-conditional distributions of columns of counts, which are scored by their nonzero cells."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csr_array

from bayestwin import limits
from bayestwin._support.numerics import log_gamma_ratio, log_negative_binomial, log_poisson
from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.naive_bayes.columns import Conditional, Unseen, choose
from bayestwin.errors import listing
from bayestwin.sufficient_statistics.naive_bayes.cells import Cells, Entries, in_jobs, row_blocks
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn
from bayestwin.tables.table import Table

_PRODUCT_ENTRIES = 2_000  # from here on, a sparse product repays building the matrix
_LARGE_MEAN = 1e6  # from here on, a correction to the score of zero would lose digits
_LARGE_LENGTH = 1e9  # and so would a difference of log gamma functions
_FEW = 6  # counts up to this are multiplied out


def _log_rising(start: Floats, counts: Floats) -> Floats:
    """Return ``log(Gamma(start + count) / Gamma(start))``, by class and count."""
    product, growing = start.copy(), np.arange(len(counts))
    with np.errstate(over="ignore"):
        for step in range(1, _FEW):
            growing = growing[counts[growing] > step]
            product[:, growing] *= start[:, growing] + step
    logs = np.log(product)
    if (other := (counts > _FEW) | (counts % 1 > 0) | np.isinf(logs).any(axis=0)).any():
        logs[:, other] = log_gamma_ratio(start[:, other], counts[other])
    return logs


def log_dirichlet_multinomial(counts: Floats, concentration: Floats) -> Floats:
    """Return terms that add up to the log probability, and keep their digits at any length.

    The counts are independent negative binomials, given their total: a term for each, and a last.
    """
    length, strength = (each.sum(axis=-1, keepdims=True) for each in (counts, concentration))
    rate = strength / np.maximum(length, 1)
    of_words = log_negative_binomial(counts, concentration, rate)
    return np.concatenate([of_words, -log_negative_binomial(length, strength, rate)], axis=-1)


# The methods below are documented on `Conditional` and `Counts`.
# ruff: noqa: D102


@dataclass(frozen=True, eq=False)
class Counts(Conditional):
    """Columns whose score is that of a row of zeros, corrected for each cell that is not zero."""

    likelihood: ClassVar[str]
    linear: ClassVar[bool] = False
    """Whether the correction for a count is the count times the correction for 1."""

    @abstractmethod
    def of_zero(self) -> Floats:
        """Return the score of a zero, by class and column."""

    @abstractmethod
    def of_positive(self, values: Floats, columns: Integers) -> Floats:
        """Return the scores of positive values in the given columns, by class and value."""

    def of_row(self, entries: Entries) -> Floats | None:
        """Return the term, if there is one, that belongs to no single column."""
        return None

    @cached_property
    def large(self) -> bool:
        """Whether counts are so large that the scores must be whole log probabilities."""
        return False

    def _whole_terms(self, values: Floats) -> Floats:
        """Return the `terms` of dense rows, where counts are `large`."""
        raise NotImplementedError

    @cached_property
    def _zero(self) -> tuple[Floats, Floats, Floats | None]:
        """The finite scores of zeros, their sums, and ones where a zero is impossible, if any."""
        scores = self._weighted(self.of_zero())
        barred = np.isinf(scores)
        finite = np.where(barred, 0.0, scores)
        return finite, finite.sum(axis=1, keepdims=True), 1.0 * barred if barred.any() else None

    @cached_property
    def _unit(self) -> Floats | None:
        """The correction for a count of 1, by column and class, if all of them are finite."""
        every = np.arange(len(self.columns))
        unit = self._weighted(self.of_positive(np.ones(len(every)), every)) - self._zero[0]
        return np.ascontiguousarray(unit.T) if np.isfinite(unit).all() else None

    def _read(self, cells: Cells, rows: slice) -> tuple[Entries, Entries | None]:
        return cells.counts(rows, self.likelihood)

    def _scores(self, entries: Entries, holes: Entries | None) -> Floats:
        zero, scores, barred = self._zero
        rest = entries
        if len(entries.values) >= _PRODUCT_ENTRIES and self._unit is not None:
            easy = np.full(len(entries.values), True) if self.linear else entries.values == 1
            values = entries.values if self.linear else 1.0 * easy
            shape = (len(entries.row_starts) - 1, len(self.columns))
            matrix = csr_array((values, entries.columns, entries.row_starts), shape)
            scores, rest = scores + (matrix @ self._unit).T, entries.only(~easy)
        found = self._weighted(self.of_positive(rest.values, rest.columns), rest.columns)
        scores = scores + rest.row_sums(found - zero[:, rest.columns])
        if holes is not None:
            scores -= holes.row_sums(zero[:, holes.columns])
        if barred is not None:
            filled = [entries] if holes is None else [entries, holes]
            avoided = sum(each.row_sums(barred[:, each.columns]) for each in filled)
            scores[avoided < barred.sum(axis=1, keepdims=True)] = -np.inf
        shared = self.of_row(entries)
        return scores if shared is None else scores + self._weighted(shared, 0)

    def _block_scores(self, cells: Cells, rows: slice) -> Floats:
        if self.large:
            return self.terms(cells.table, rows, {}).sum(axis=-1)
        return self._scores(*self._read(cells, rows))

    def add_scores(self, scores: Floats, table: Table, unseen: Unseen) -> None:
        cells = Cells(table, self.columns)

        def job(blocks: list[slice]) -> None:
            for rows in blocks:
                scores[:, rows] += self._block_scores(cells, rows)

        # Blocks shrink only where there are so many classes that their scores would fill memory.
        in_jobs(job, row_blocks(table.n_rows, cells.entries_per_row * max(len(scores) / 10, 1)))

    def terms(self, table: Table, rows: slice, unseen: Unseen) -> Floats:
        entries, holes = self._read(cells := Cells(table, self.columns), rows)
        if self.large:
            return self._whole_terms(cells.dense(rows))
        every = np.arange(rows.stop - rows.start)
        terms = np.repeat(self.of_zero()[:, None], len(every), axis=1)
        found = self.of_positive(entries.values, entries.columns)
        terms[:, entries.repeated(every), entries.columns] = found
        if holes is not None:
            terms[:, holes.repeated(every), holes.columns] = 0.0
        shared = self.of_row(entries)
        terms = self._weighted(terms)
        return terms if shared is None else np.dstack([terms, self._weighted(shared, 0)])


@dataclass(frozen=True, eq=False)
class Bernoulli(Counts):
    """Columns in which any positive value is a success, or any but zero in the ``signed`` ones."""

    likelihood = "bernoulli"
    linear = True
    probability: Floats
    signed: Mask | None = None

    def _read(self, cells: Cells, rows: slice) -> tuple[Entries, Entries | None]:
        entries, holes = cells.counts(rows, self.likelihood, signed=self.signed)
        return Entries(np.ones_like(entries.values), entries.columns, entries.row_starts), holes

    def of_zero(self) -> Floats:
        return special.xlog1py(1, -self.probability)

    def of_positive(self, values: Floats, columns: Integers) -> Floats:
        return special.xlogy(1, self.probability[:, columns])

    def simulate(self, classes: Integers, rng: np.random.Generator) -> Any:
        return rng.random((len(classes), len(self.columns))) < self.probability[classes]


@dataclass(frozen=True, eq=False)
class Rates(Counts):
    """Columns of whole counts. Scores leave out log(x!), unless a mean is large."""

    likelihood = "poisson"

    @property
    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance of a count, by class and column."""

    @abstractmethod
    def log_probability(self, values: Floats, columns: Any = slice(None)) -> Floats:
        """Return the whole log probability of rows of counts, by class, row and column."""

    @cached_property
    def large(self) -> bool:
        return bool(self.moments[0].max() >= _LARGE_MEAN)

    def _whole_terms(self, values: Floats) -> Floats:
        return self._weighted(np.where(np.isnan(values), 0.0, self.log_probability(values)))


@dataclass(frozen=True, eq=False)
class Poisson(Rates):
    """Poisson columns of known rates."""

    linear = True
    rate: Floats

    @property
    def moments(self) -> tuple[Floats, Floats]:
        return self.rate, self.rate

    def log_probability(self, values: Floats, columns: Any = slice(None)) -> Floats:
        return log_poisson(values, self.rate[:, None, columns])

    def of_zero(self) -> Floats:
        return -self.rate

    def of_positive(self, values: Floats, columns: Integers) -> Floats:
        return special.xlogy(values, self.rate[:, columns]) - self.rate[:, columns]

    def simulate(self, classes: Integers, rng: np.random.Generator) -> Any:
        return rng.poisson(self.rate[classes])


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Rates):
    """Poisson columns whose rates have Gamma distributions."""

    shape: Floats
    rate: Floats

    @property
    def moments(self) -> tuple[Floats, Floats]:
        return self.shape / self.rate, self.shape / self.rate * (1 + 1 / self.rate)

    def log_probability(self, values: Floats, columns: Any = slice(None)) -> Floats:
        shape, rate = self.shape[:, None, columns], self.rate[:, None, columns]
        return log_negative_binomial(values, shape, rate)

    def of_zero(self) -> Floats:
        return -self.shape * np.log1p(1 / self.rate)

    def of_positive(self, values: Floats, columns: Integers) -> Floats:
        shape, rate = self.shape[:, columns], self.rate[:, columns]
        return _log_rising(shape, values) - values * np.log1p(rate) - shape * np.log1p(1 / rate)

    def simulate(self, classes: Integers, rng: np.random.Generator) -> Any:
        return rng.poisson(rng.standard_gamma(self.shape[classes]) / self.rate[classes])


@dataclass(frozen=True, eq=False)
class Multinomial(Counts):
    """A block of counts of known probabilities. Scores leave out the multinomial coefficient.

    The model takes a row's length as given. Simulated lengths are Poisson, with ``mean_length``.
    """

    likelihood = "multinomial"
    linear: ClassVar[bool] = True
    probability: Floats
    mean_length: float

    def of_zero(self) -> Floats:
        return np.broadcast_to(0.0, self.probability.shape)

    def of_positive(self, values: Floats, columns: Integers) -> Floats:
        with np.errstate(divide="ignore"):
            return values * np.log(self.probability[:, columns])

    def _block_scores(self, cells: Cells, rows: slice) -> Floats:
        if self.linear and cells.large_and_sparse and self._unit is not None:
            from bayestwin.closed_form.naive_bayes.kernels import word_scores

            if np.isfinite(scores := word_scores(*cells.compressed(rows), self._unit)).all():
                return scores
        return super()._block_scores(cells, rows)

    def terms_by_weight(self, table: Table, rows: slice) -> tuple[Integers, Floats]:
        return self.columns[:1], self._block_scores(Cells(table, self.columns), rows)[..., None]

    def _shares(self, classes: Integers, rng: np.random.Generator) -> Floats:
        return self.probability[classes]

    def _repeat_words(self, words: Integers, classes: Integers, rng: np.random.Generator) -> None:
        """Make the words of a row, drawn independently, as dependent as they should be."""

    def simulate(self, classes: Integers, rng: np.random.Generator) -> Any:
        lengths = rng.poisson(self.mean_length, len(classes))
        if self.mean_length > len(self.columns):
            return csr_array(rng.multinomial(lengths, self._shares(classes, rng)))
        # Short rows of a large vocabulary are cheaper to draw word by word.
        used = np.arange(lengths.max()) < lengths[:, None]
        words = choose(self.probability, np.repeat(classes, used.shape[1]), rng).reshape(used.shape)
        self._repeat_words(words, classes, rng)
        cells = (np.ones(lengths.sum()), (np.nonzero(used)[0], words[used]))
        return csr_array(cells, (len(classes), len(self.columns)))


@dataclass(frozen=True, eq=False)
class DirichletMultinomial(Multinomial):
    """A block with Dirichlet probabilities, of mean ``probability`` and total ``strength``."""

    linear = False
    strength: Floats

    @cached_property
    def large(self) -> bool:
        return bool(self.mean_length >= _LARGE_LENGTH)

    def _whole_terms(self, values: Floats) -> Floats:
        concentration = (self.strength[:, None] * self.probability)[:, None]
        return self._weighted(log_dirichlet_multinomial(np.nan_to_num(values), concentration), 0)

    def of_positive(self, values: Floats, columns: Integers) -> Floats:
        strength = self.strength[:, None]
        rising = _log_rising(strength * self.probability[:, columns], values)
        return rising - values * np.log(strength)

    def of_row(self, entries: Entries) -> Floats:
        # With the powers of the strength moved here, a word that occurs once scores the log of
        # its mean probability, and this term is nothing for a row of one word.
        lengths, inverse = np.unique(entries.row_sums(entries.values), return_inverse=True)
        strength = self.strength[:, None]
        rising = log_gamma_ratio(strength, np.where(lengths > 0, lengths, 1))
        return np.where(lengths > 0, lengths * np.log(strength) - rising, 0.0)[:, inverse]

    def log_odds(
        self, table: Table, favoured: Integers, against: Integers, n_classes: int
    ) -> tuple[list[str], Floats]:
        words = listing((table.names[column] for column in self.columns.tolist()), 2)
        return [f"(length of {words})"], super().log_odds(table, favoured, against, n_classes)[1]

    def _shares(self, classes: Integers, rng: np.random.Generator) -> Floats:
        shares = np.empty((len(classes), len(self.columns)))
        for own in np.unique(classes):
            at = classes == own
            shares[at] = rng.dirichlet(self.strength[own] * self.probability[own], at.sum())
        return shares

    def _repeat_words(self, words: Integers, classes: Integers, rng: np.random.Generator) -> None:
        """Run Pólya's urn: after k words, the next copies one of them at odds k to strength."""
        for step in range(1, words.shape[1]):
            rows = np.flatnonzero(rng.random(len(words)) * (self.strength[classes] + step) < step)
            words[rows, step] = words[rows, rng.integers(step, size=len(rows))]


@dataclass(frozen=True, eq=False)
class Text(Conditional):
    """A column of text, whose known words are a multinomial ``block``. It ignores the others."""

    source: TextColumn
    block: Multinomial

    @cached_property
    def _block(self) -> Multinomial:
        weights = None if self.weights is None else np.repeat(self.weights, len(self.source))
        return replace(self.block, weights=weights)

    def add_scores(self, scores: Floats, table: Table, unseen: Unseen) -> None:
        self._block.add_scores(scores, self.source.words(table), unseen)

    def terms(self, table: Table, rows: slice, unseen: Unseen) -> Floats:
        words = self.source.words(table.take(rows))
        return self._block.terms_by_weight(words, slice(0, words.n_rows))[1]

    def log_odds(
        self, table: Table, favoured: Integers, against: Integers, n_classes: int
    ) -> tuple[list[str], Floats]:
        """Name a term for each word that the rows use. The column keeps that of their length."""
        words = self.source.words(table)
        used = np.unique(words.matrix.indices)
        limits.EXPLAINED_CELLS.check(table.n_rows * len(used))
        block = self._block
        weights = None if block.weights is None else block.weights[: len(used) or 1]
        block = replace(
            block, columns=used, probability=block.probability[:, used], weights=weights
        )
        terms = block.log_odds(words, favoured, against, n_classes)[1]
        length = terms[:, len(used) :].sum(axis=1)
        names = [f"{table.names[self.source.column]}: {words.names[at]}" for at in used]
        return names, np.column_stack([length, terms[:, : len(used)]])

    def simulate(self, classes: Integers, rng: np.random.Generator) -> Any:
        drawn, words = self.block.simulate(classes, rng), np.array(self.source.levels, dtype=object)
        rows = (slice(*ends) for ends in pairwise(drawn.indptr))
        texts = [
            " ".join(words[drawn.indices[at]].repeat(drawn.data[at].astype(int))) for at in rows
        ]
        return pd.DataFrame({0: texts})
