"""How much each column, taken alone, tells about the class."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.closed_form.naive_bayes import counts
from bayestwin.closed_form.naive_bayes.columns import Categorical, Conditional, Gaussian
from bayestwin.closed_form.naive_bayes.predictive import Predictive

_SCORES = np.linspace(-3.5, 3.5, 29)  # each class puts the edge of a bin at these many sds
_MOST_EDGES = 300


def _information(classes: Floats, probabilities: Floats) -> Floats:
    """Return the mutual information, given probabilities by class, any axes, and value."""
    pooled = np.tensordot(classes, probabilities, 1)
    divergence = special.rel_entr(probabilities, np.maximum(pooled, np.finfo(float).tiny))
    return np.maximum(classes @ divergence.sum(axis=-1), 0)


def _either(probability: Floats) -> Floats:
    return np.stack([probability, 1 - probability], axis=-1)


def _edges(centre: Floats, sd: Floats) -> Floats:
    edges = np.sort((centre[:, None] + sd[:, None] * _SCORES).ravel())
    return edges[:: len(edges) // _MOST_EDGES + 1]


def _probabilities(each: Conditional, at: int) -> Floats:
    """Return the probability, by class, of each level or bin of one column."""
    if isinstance(each, Categorical):
        return each.probabilities[at]
    if isinstance(each, counts.Bernoulli):
        return _either(each.probability[:, at])
    if isinstance(each, Gaussian):
        assert each.dof is not None
        centre, scale = each.location[:, at], each.scale[:, at]
        scores = (_edges(centre, scale) - centre[:, None]) / scale[:, None]
        below = special.stdtr(each.dof[:, [at]], scores)
    else:
        assert isinstance(each, counts.NegativeBinomial)
        mean, variance = (table[:, at] for table in each.moments)
        edges = np.floor(_edges(mean, np.sqrt(variance)).clip(0))
        below = special.betaincc(edges + 1, each.shape[:, [at]], 1 / (1 + each.rate[:, [at]]))
    return np.diff(below, prepend=0, append=1).clip(0)


def _rows(joint: Predictive, names: tuple[str, ...]) -> Iterator[tuple[str, int, float]]:
    classes = joint.class_probability
    tables: dict[int, Any] = {}
    for each in joint.conditionals:
        columns = each.columns.tolist()
        block = each.block if isinstance(each, counts.Text) else each
        if isinstance(block, counts.Multinomial):
            labels = [names[column] for column in columns]
            if isinstance(each, counts.Text):
                labels = [f"{labels[0]}: {word}" for word in each.source.levels]
                columns *= len(labels)
            present = -np.expm1(-block.mean_length * block.probability)
            yield from zip(labels, columns, _information(classes, _either(present)), strict=True)
            continue
        for at, column in enumerate(columns):
            table = _probabilities(each, at)
            if column in tables:  # zero-inflated: the bins share what the zeros leave
                table = np.hstack([table[:, :1] * tables[column], table[:, 1:]])
            tables[column] = table
    for column, table in tables.items():
        yield names[column], column, float(_information(classes, table))


def column_information(joint: Predictive, names: tuple[str, ...]) -> pd.DataFrame:
    """Tabulate the ``position`` and the ``information``, in nats, of each column and each word.

    That is its mutual information with the class under the posterior predictive: in fine bins for
    a number, and for a word, of whether a row of the mean length has it. Its ``share`` is of the
    entropy of the classes.
    """
    table = pd.DataFrame(_rows(joint, names), columns=["column", "position", "information"])
    entropy = special.entr(joint.class_probability).sum()
    return table.assign(share=table["information"] / (entropy or 1)).set_index("column")
