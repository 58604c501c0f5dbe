"""The discrete rows of a twin's summary, whose probabilities are averages over its own draws."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, Option, listing
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Finite

_STANDARD_ERRORS = 2.8  # in the error that is stated, as for importance sampling
_AT_ONCE, _FINEST = 2048, 0.004
_CHEAP_WORK, _MOST_WORK = 2**22, 2**33  # in values evaluated


@dataclass(frozen=True, kw_only=True, eq=False)
class DiscreteRows:
    """Variables that take a few integer values.

    Attributes
    ----------
    marginals
        The distribution of each component of the ``parameters``.
    error
        The estimated greatest error that the averaging adds to a mean, in posterior sds.
    """

    parameters: tuple[Parameter, ...] = ()
    marginals: Finite = field(default_factory=lambda: Finite(np.zeros(0), np.zeros((0, 1))))
    error: float = 0.0

    def __post_init__(self) -> None:
        if {len(self.marginals), len(self.marginals.probabilities)} != {self.layout.size}:
            raise ValueError("the probabilities do not match the parameters")

    @property
    def layout(self) -> Layout:
        """The components' labels and places."""
        return Layout(self.parameters)

    def without(self, names: Collection[str]) -> Self:
        """Return the rows of the other variables."""
        kept = [each.name not in names for each in self.parameters]
        rows = np.repeat(kept, [each.size for each in self.parameters]).astype(bool)
        parameters = tuple(each for each in self.parameters if each.name not in names)
        return replace(self, parameters=parameters, marginals=self.marginals.take(rows))

    def summary(self, level: float) -> pd.DataFrame:
        """Return the rows of the summary. Their ``map`` is the likeliest value."""
        own = self.marginals
        lower, upper = own.quantile(tail_probabilities(level))
        columns = {"map": own.lowest + own.probabilities.argmax(axis=1), "mean": own.mean()}
        columns |= {"sd": own.sd(), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, pd.Index(self.layout.labels, name="parameter"))


def averaged(
    parameters: tuple[Parameter, ...],
    lowest: Floats,
    width: int,
    draw: Callable[[int], Floats],
    cost: int,
    aim: float,
) -> DiscreteRows:
    """Average probabilities until the error is below ``aim``, and further while that is cheap.

    ``draw(m)`` returns the probabilities (m, component, width) given each of m fresh draws, of
    which one takes about ``cost`` values to evaluate.
    """
    count, total, squares = 0, np.zeros(()), np.zeros(())
    steps, size = np.arange(width), max(min(_AT_ONCE, _CHEAP_WORK // (len(lowest) * width)), 1)
    while True:
        given = draw(size)
        count, total = count + size, total + given.sum(axis=0)
        squares = squares + ((given @ steps) ** 2).sum(axis=0)
        marginals = Finite(lowest, total / count)
        between, variances = squares / count - (total @ steps / count) ** 2, marginals.sd() ** 2
        # A value that no draw has shown may yet have some probability.
        shares = np.divide(between, variances, out=np.ones(len(lowest)), where=variances > 1e-12)
        error = float(_STANDARD_ERRORS * np.sqrt(np.clip(shares.max(), 0, 1) / count))
        if count < _AT_ONCE:
            continue
        if error <= aim and (error <= _FINEST or count * cost >= _CHEAP_WORK):
            return DiscreteRows(parameters=parameters, marginals=marginals, error=error)
        if (needed := count * (error / aim) ** 2) * cost > _MOST_WORK or needed > 2**25:
            raise InputError(
                f"the probabilities of {listing(each.name for each in parameters)} would take "
                f"{needed:.1g} draws; give a greater ",
                Option("tolerance"),
            )
