"""Which likelihood each column gets, and which columns are worth modelling."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayestwin._support.typing import Integers
from bayestwin.errors import InputError, Message, Option, listing, unknown
from bayestwin.sufficient_statistics.naive_bayes.cells import Cells
from bayestwin.sufficient_statistics.naive_bayes.records import (
    BERNOULLI,
    CATEGORICAL,
    EVIDENCE,
    GAUSSIAN,
    LIKELIHOODS,
    MULTINOMIAL,
    UNKNOWN,
    NaiveBayesStatistics,
)
from bayestwin.sufficient_statistics.naive_bayes.sections import CategoricalColumn
from bayestwin.sufficient_statistics.naive_bayes.suitability import words
from bayestwin.tables.labels import IDENTIFIER_LEVELS, note_on_numbers_as_text
from bayestwin.tables.table import Schema, Table

_BY_KIND = {
    "number": GAUSSIAN,
    "boolean": BERNOULLI,
    "text": CATEGORICAL,
    "category": CATEGORICAL,
    "empty": UNKNOWN,
}
_IDENTIFIER_SHARE = 0.9
_PROSE_LEVELS, _PROSE_SPACES = 30, 5
NO_COLUMNS = Message(
    "Every column is left out, so every row gets the same answer. For the words of free text, "
    "name the column as 'text' in ",
    Option("likelihoods"),
    ".",
)


def _code(name: Any) -> int:
    if not isinstance(name, str) or name not in LIKELIHOODS:
        raise unknown("likelihood", name, LIKELIHOODS)
    return LIKELIHOODS.index(name)


def declared(schema: Schema, likelihoods: Any) -> Integers:
    """Return the code that the ``likelihoods`` argument gives each column, or UNKNOWN.

    Each tuple of multinomial columns is a block with a code of its own. Multinomial columns that
    are named singly form one block together. ``"evidence"`` for a whole table is left to `choose`.
    """
    if isinstance(likelihoods, str) and likelihoods != "evidence":
        return np.full(len(schema.names), _code(likelihoods))
    groups = np.full(len(schema.names), UNKNOWN)
    if likelihoods is None or isinstance(likelihoods, str):
        return groups
    if not isinstance(likelihoods, Mapping):
        raise InputError(
            Option("likelihoods"),
            f" must be None, one of {listing(LIKELIHOODS, 10)}, or a dict from columns to those, "
            f"not {likelihoods!r}",
        )
    for index, (key, columns) in enumerate(
        zip(likelihoods, schema.locate(likelihoods), strict=True), start=1
    ):
        code = _code(likelihoods[key])
        own_block = code == MULTINOMIAL and isinstance(key, tuple | range)
        groups[columns] = code + index if own_block else code
    return groups


def choose(
    table: Table, likelihoods: Any, earlier: NaiveBayesStatistics | None, *, by_evidence: bool
) -> Integers:
    """Return each column's code: as declared, or else as in earlier batches, or else by its dtype.

    ``by_evidence`` leaves numbers to the evidence, except those that look like counts of words.
    """
    groups = declared(table.schema, likelihoods)
    if earlier is not None:
        before = earlier.groups()
        before[before >= MULTINOMIAL] += groups.max(initial=MULTINOMIAL)
        groups = np.where(groups == UNKNOWN, before, groups)
    if len(undecided := np.flatnonzero(groups == UNKNOWN)) == 0:
        return groups
    if table.sparse:
        groups[undecided] = MULTINOMIAL
    else:
        groups[undecided] = [_BY_KIND[table.kinds[column]] for column in undecided.tolist()]
    if by_evidence:
        numbers = undecided[np.isin(groups[undecided], (GAUSSIAN, MULTINOMIAL))]
        groups[numbers] = UNKNOWN
        if table.n_rows:
            groups[numbers] = np.where(words(Cells(table, numbers)), MULTINOMIAL, EVIDENCE)
    return groups


def _is_identifier(column: CategoricalColumn) -> bool:
    if len(column.levels) < IDENTIFIER_LEVELS:
        return False
    counts = column.counts.sum(axis=0)
    return bool((counts == 1).sum() >= max(IDENTIFIER_LEVELS, _IDENTIFIER_SHARE * counts.sum()))


def _is_prose(column: CategoricalColumn) -> bool:
    spaces = [str(level).count(" ") for level in column.levels[:: len(column.levels) // 99 + 1]]
    return len(spaces) >= _PROSE_LEVELS and bool(np.median(spaces) >= _PROSE_SPACES)


def _varying(statistics: NaiveBayesStatistics) -> np.ndarray:
    """Mark the Gaussian columns that are not constant; refuse those that floats cannot square."""
    gaussian = statistics.gaussian
    mean, variance = gaussian.pooled
    usable = (variance > 1e-290) & (variance < 1e290)
    if usable.all():
        return usable
    constant = (variance == 0) & ((gaussian.mean == mean) | (gaussian.count == 0)).all(axis=0)
    if len(extreme := gaussian.columns[~usable & ~constant]):
        raise InputError(
            f"the variance of {listing(statistics.names(extreme))} is beyond the range of "
            "floating point; change the units"
        )
    return usable


def informative(
    statistics: NaiveBayesStatistics, likelihoods: Any
) -> tuple[NaiveBayesStatistics, list[str]]:
    """Leave out the columns that cannot tell classes apart, and say which they are.

    The statistics of such columns are kept elsewhere, since a later batch may bring them to life.
    """
    names, gaussian = statistics.schema.names, statistics.gaussian
    varying = _varying(statistics)
    lone = [each.column for each in statistics.categorical if len(each.levels) < 2]
    lone += [int(block.columns[0]) for block in statistics.multinomial if len(block) < 2]
    lone += [each.column for each in statistics.text if len(each) < 2]
    identifiers = [each.column for each in statistics.categorical if _is_identifier(each)]
    insisted = declared(statistics.schema, likelihoods) == CATEGORICAL if identifiers else []
    unwanted = [column for column in identifiers if not insisted[column]]
    rows = statistics.count
    numbering = np.abs(12 * gaussian.pooled[1] - (rows**2 - 1)) < 1e-9 * rows**2
    findings: tuple[tuple[Any, ...], ...] = (
        (np.flatnonzero(statistics.groups() == UNKNOWN), "Left out, as every cell is missing: {}."),
        (gaussian.columns[~varying], "Left out, as constant: {}."),
        (lone, "Left out, as having only one level or word: {}."),
        (
            unwanted,
            "Left out, as an identifier with a level for nearly every row: {}. To keep such a "
            "column, name it as 'categorical', or free text as 'text', in ",
            Option("likelihoods"),
            ".",
        ),
        (
            [column for column in identifiers if insisted[column]],
            "Nearly every row has a level of its own in {}, as in an identifier.",
        ),
        (
            [c.column for c in statistics.categorical if c.column not in unwanted and _is_prose(c)],
            "Each different sentence is a level in {}. To count its words, name it as 'text' in ",
            Option("likelihoods"),
            ".",
        ),
        (
            gaussian.columns[numbering & (rows >= IDENTIFIER_LEVELS)],
            "The spread of {} is that of a row number; drop the column if it is an identifier.",
        ),
        (
            [b.columns[0] for b in statistics.multinomial if b.missing_cells and len(b) > 1],
            "Missing cells add no count to the multinomial block that starts with {}.",
        ),
    )
    notes: list[str] = [
        Message(text.format(listing(names[at] for at in found)), *rest)
        for found, text, *rest in findings
        if len(found)
    ]
    dropped = {*lone, *unwanted}
    kept = replace(
        statistics,
        gaussian=gaussian.only(varying),
        categorical=tuple(each for each in statistics.categorical if each.column not in dropped),
        multinomial=tuple(block for block in statistics.multinomial if len(block) > 1),
        text=tuple(each for each in statistics.text if len(each) > 1),
    )
    labelled = (each for each in statistics.categorical if len(each.levels) > 1)
    notes += note_on_numbers_as_text((names[each.column], each.levels) for each in labelled)
    if kept.has_no_columns:
        notes.append(NO_COLUMNS)
    return kept, notes
