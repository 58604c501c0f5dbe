"""The arguments of `NaiveBayes` and its methods, checked and worked out for a fitted table."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.closed_form.naive_bayes import evidence
from bayestwin.closed_form.naive_bayes.predictive import ESTIMATES
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE
from bayestwin.errors import InputError, Option, Row, listing, quote, unknown
from bayestwin.priors import Gamma, NormalInverseGamma
from bayestwin.priors.naive_bayes import (
    NaiveBayesPrior,
    default_gaussian_fields,
    default_poisson_fields,
)
from bayestwin.sufficient_statistics.naive_bayes.likelihoods import declared, informative
from bayestwin.sufficient_statistics.naive_bayes.records import (
    EVIDENCE,
    GAUSSIAN,
    LIKELIHOODS,
    POISSON,
    UNKNOWN,
    NaiveBayesStatistics,
)
from bayestwin.sufficient_statistics.naive_bayes.suitability import unsuited_notes
from bayestwin.tables.labels import matching_order, plain

_SUITS = {NormalInverseGamma: GAUSSIAN, Gamma: POISSON}
_CHOSEN = "The posterior takes as given the likelihoods or concentrations that the evidence chose."


def _is_auto(prior: Any) -> bool:
    return isinstance(prior, str) and prior == "auto"


def is_evidence(value: Any) -> bool:
    """Return whether an argument leaves its choice to the evidence."""
    return isinstance(value, str) and value == "evidence"


def check(concentration: Any, estimate: Any, ddof: Any) -> None:
    """Refuse bad values of the arguments that need no table to judge."""
    if not (
        0 < float(concentration) < np.inf
        if isinstance(concentration, Real)
        else is_evidence(concentration)
    ):
        raise InputError(
            Option("concentration"),
            f" must be a positive number or 'evidence', not {concentration!r}; for no "
            "smoothing, use ",
            Option("estimate", "mle"),
        )
    if not isinstance(estimate, str) or estimate not in ESTIMATES:
        raise unknown("estimate", estimate, ESTIMATES)
    if not (ddof is None or (isinstance(ddof, Real) and 0 <= float(ddof) < np.inf)):
        raise InputError(
            Option("variance_ddof"), f" must be None or a number such as 0 or 1, not {ddof!r}"
        )


def _records(prior: Any, statistics: NaiveBayesStatistics) -> dict[int, Any]:
    """Return the explicit record, if any, of each column."""
    if _is_auto(prior):
        return {}
    groups, schema = statistics.groups(), statistics.schema
    groups[groups == EVIDENCE] = GAUSSIAN
    if type(prior) in _SUITS:
        if not np.isin(groups, (_SUITS[type(prior)], UNKNOWN)).any():
            raise InputError(
                f"no column takes the prior {prior!r}; name a {LIKELIHOODS[_SUITS[type(prior)]]} "
                "column in ",
                Option("likelihoods"),
                ", or use ",
                Option("prior", "auto"),
            )
        return dict.fromkeys(np.flatnonzero(groups == _SUITS[type(prior)]).tolist(), prior)
    if not isinstance(prior, Mapping):
        raise InputError(
            Option("prior"),
            " must be 'auto', a NormalInverseGamma or Gamma record, or a dict from columns to "
            f"those, not {prior!r}",
        )
    records = {}
    for columns, record in zip(schema.locate(prior), prior.values(), strict=True):
        for column in [] if _is_auto(record) else columns:
            if type(record) not in _SUITS or groups[column] not in (_SUITS[type(record)], UNKNOWN):
                raise InputError(
                    f"the prior of column {quote(schema.names[column])} cannot be {record!r}; a "
                    "Gaussian column takes a NormalInverseGamma, a Poisson column a Gamma, and "
                    "the others follow ",
                    Option("concentration"),
                )
            records[column] = record
    return records


def resolve(
    statistics: NaiveBayesStatistics, likelihoods: Any, prior: Any, concentration: Any
) -> tuple[NaiveBayesStatistics, NaiveBayesPrior, list[str]]:
    """Return the statistics of the columns as they are modelled, their prior, and notes."""
    records, chosen, unsuited = _records(prior, statistics), False, unsuited_notes(statistics)
    if statistics.numeric:
        codes, columns = declared(statistics.schema, likelihoods), statistics.numeric.columns
        left_open = np.isin(codes, (UNKNOWN, EVIDENCE))
        codes[[column for column in records if left_open[column]]] = GAUSSIAN  # in its own units
        chosen = bool(np.isin(codes[columns], (UNKNOWN, EVIDENCE)).any())
        statistics = evidence.with_likelihoods(statistics, codes)
    modelled, notes = informative(statistics, likelihoods)
    gaussian, poisson = modelled.gaussian, modelled.poisson
    fields = {
        **default_gaussian_fields(
            gaussian.count, gaussian.mean, gaussian.scatter, *gaussian.pooled
        ),
        **default_poisson_fields(poisson.count, poisson.total),
    }
    from_data = False
    for section in (gaussian, poisson):
        for index, column in enumerate(section.columns.tolist()):
            from_data |= column not in records
            for name, value in vars(records[column]).items() if column in records else ():
                fields[name][index] = value
    if concentration == "evidence":
        concentration, fields["column_concentration"] = 1, evidence.concentrations(modelled)
        chosen = chosen or bool(modelled.categorical or modelled.bernoulli)
    notes += unsuited.values()
    if chosen:
        notes.append(_CHOSEN)
    if from_data or chosen:
        notes.append(DATA_DEPENDENT_EVIDENCE)
    return modelled, NaiveBayesPrior(concentration=float(concentration), **fields), notes


def class_probability(class_prior: Any, statistics: NaiveBayesStatistics) -> Floats | None:
    """Return the fixed probabilities of the classes, or None if they are to be estimated."""
    if class_prior is None:
        return None
    classes = statistics.classes
    if isinstance(class_prior, str):
        if class_prior not in ("empirical", "uniform"):
            raise unknown("class_prior", class_prior, ("empirical", "uniform"))
        counts = statistics.class_counts if class_prior == "empirical" else np.ones(len(classes))
        return counts / counts.sum()
    values = class_prior
    if isinstance(class_prior, Mapping | pd.Series):
        given = {plain(label): value for label, value in class_prior.items()}
        if (order := matching_order(list(given), classes)) is None:
            raise InputError(
                Option("class_prior"),
                f" names {listing(given)}, but the classes are {listing(classes)}; give a "
                "probability for each class",
            )
        values = [list(given.values())[at] for at in order]
    try:
        fixed = np.array(values, dtype=float)
    except (TypeError, ValueError):
        fixed = np.array(np.nan)
    if not (fixed.shape == (len(classes),) and fixed.min() >= 0 and abs(fixed.sum() - 1) < 1e-6):
        raise InputError(
            Option("class_prior"),
            f" must hold a probability for each of {listing(classes)}, adding up to 1, not "
            f"{class_prior!r}",
        )
    return fixed / fixed.sum()


def class_pairs(
    scores: Floats, classes: tuple[Label, ...], favoured: Label | None, against: Label | None
) -> tuple[Integers, Integers]:
    """Return the two classes to compare in each row, given scores by class and row."""
    if len(classes) < 2:
        raise InputError(f"odds need two classes, but the only one is {listing(classes)}")
    rows = np.arange(scores.shape[1])

    def given(label: Label | None) -> Integers | None:
        if label is not None and plain(label) not in classes:
            raise unknown("class", label, classes)
        return None if label is None else np.full(len(rows), classes.index(plain(label)))

    def best_but(other: Integers | None) -> Integers:
        ranks = np.maximum(scores, np.finfo(float).min)
        if other is not None:
            ranks[other, rows] = -np.inf
        return ranks.argmax(axis=0)

    first, second = given(favoured), given(against)
    first = best_but(second) if first is None else first
    second = best_but(first) if second is None else second
    if (first == second).any():
        raise InputError(f"favoured and against are both {favoured!r}; name two classes")
    if (neither := np.isinf(scores[first, rows]) & np.isinf(scores[second, rows])).any():
        raise InputError(
            "the row ",
            Row(int(neither.argmax())),
            " is impossible in both classes, so it has no odds; a prior mends that, so use ",
            Option("estimate", "predictive"),
        )
    return first, second
