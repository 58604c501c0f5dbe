"""A formula's terms as plain data, which turn rows into design matrices with NumPy alone.

This is all that a model file keeps of a formula besides its text, which is only shown. So a file
can ask for nothing but the arithmetic in `OPERATIONS`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.errors import InputError, Row, listing, quote
from bayestwin.tables.labels import plain


def _spline_basis(x: Floats, knots: Floats, degree: int, first: int) -> Floats:
    return BSpline(knots, np.eye(len(knots) - degree - 1)[:, first:], degree)(x)


def _powers(x: Floats, degree: int) -> Floats:
    return x[:, None] ** np.arange(1, degree + 1)


def _orthonormal_polynomials(x: Floats, centres: Floats, squared_norms: Floats) -> Floats:
    """Return the polynomials of degree 1 and up that this three-term recurrence defines."""
    columns = [np.zeros(len(x)), np.ones(len(x))]
    ratios = squared_norms / np.r_[np.inf, squared_norms[:-1]]
    for centre, ratio in zip(centres, ratios, strict=False):
        columns.append((x - centre) * columns[-1] - ratio * columns[-2])
    return np.column_stack(columns[2:]) / np.sqrt(squared_norms[1:])


FUNCTIONS = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "exp2", "sqrt", "abs", "sin", "cos")
}
_OPERATORS = ("add", "sub", "mul", "truediv", "pow", "pos", "neg")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
OPERATIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    **{name: getattr(operator, name) for name in (*_OPERATORS, *_COMPARISONS)},
    "spline_basis": _spline_basis,
    "powers": _powers,
    "orthonormal_polynomials": _orthonormal_polynomials,
}


@dataclass(frozen=True, eq=False)
class Expression:
    """One of the `OPERATIONS` on expressions and constants, or else ``"column"`` and a name."""

    operation: str
    arguments: tuple[Any, ...]

    def __post_init__(self) -> None:
        if self.operation != "column" and self.operation not in OPERATIONS:
            raise ValueError(f"unknown operation {self.operation!r}")

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        if self.operation == "column":
            return list(self.arguments)
        inner = (each for each in self.arguments if isinstance(each, Expression))
        return [name for each in inner for name in each.columns]


def evaluate(expression: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return the value of an expression or a constant in each row."""

    def value(each: Any) -> Any:
        if not isinstance(each, Expression):
            return each
        if each.operation != "column":
            return OPERATIONS[each.operation](*map(value, each.arguments))
        cells = frame[each.arguments[0]]
        return cells.to_numpy(float if cells.dtype.kind in "biuf" else object)

    if isinstance(expression, Expression) and expression.operation == "column":
        return frame[expression.arguments[0]].to_numpy()  # long integers may be labels
    with np.errstate(all="ignore"):
        values = np.asarray(value(expression))
    return np.broadcast_to(values, (len(frame), *values.shape[1:]))


@dataclass(frozen=True, eq=False)
class Factor:
    """One part of a term: numbers, or labels with ``levels`` and a row of ``coding`` for each.

    The labels that make up groups have no coding.
    """

    name: str
    values: Any
    levels: tuple[Label, ...] = ()
    coding: Floats | None = None

    def codes(self, frame: pd.DataFrame) -> Integers:
        """Return the position of each row's label among the levels, or -1."""
        cells = pd.Index(evaluate(self.values, frame), dtype=object)
        return pd.Index(self.levels, dtype=object).get_indexer(cells)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """Return its columns of the design matrix."""
        values = evaluate(self.values, frame)
        if self.coding is not None:
            if (new := (codes := self.codes(frame)) < 0).any():
                raise InputError(
                    f"{quote(self.name)} has the level {quote(plain(values[new.argmax()]))} ",
                    Row(int(new.argmax())),
                    f", but was fitted on {listing(self.levels)}; correct it, or remove the row",
                )
            return self.coding[codes]
        matrix = values.astype(float).reshape(len(frame), -1)
        if (bad := ~np.isfinite(matrix).all(axis=1)).any():
            raise InputError(
                f"{quote(self.name)} is not a finite number ",
                Row(int(bad.argmax())),
                "; correct the row, or change the formula",
            )
        return matrix


@dataclass(frozen=True, eq=False)
class Term:
    """The product of some factors, of which an intercept has none.

    Attributes
    ----------
    parameter
        The name of its coefficients. An offset has none.
    groups
        The labels with whose every combination the coefficients vary.
    sizes
        How many of the fitted rows each combination had.
    """

    parameter: str | None
    factors: tuple[Factor, ...]
    groups: tuple[Factor, ...] = ()
    sizes: Integers | None = None

    @property
    def name(self) -> str:
        """The term, without its groups."""
        return ":".join(factor.name for factor in self.factors) or "Intercept"

    @property
    def grouping(self) -> str:
        """The name of its groups."""
        return ":".join(factor.name for factor in self.groups)

    @property
    def n_groups(self) -> int:
        """How many sets of coefficients it has."""
        return prod(len(factor.levels) for factor in self.groups)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """Return its columns of the design matrix. The last factor's vary fastest."""
        matrix = np.ones((len(frame), 1))
        for factor in self.factors:
            matrix = (matrix[:, :, None] * factor.matrix(frame)[:, None]).reshape(len(frame), -1)
        return matrix

    def members(self, frame: pd.DataFrame) -> Integers:
        """Return each row's group, or -1 if it has a new label. Without groups, all are 0."""
        if not self.groups:
            return np.zeros(len(frame), dtype=int)
        codes = np.array([factor.codes(frame) for factor in self.groups])
        shape = [len(factor.levels) for factor in self.groups]
        return np.where((codes < 0).any(axis=0), -1, np.ravel_multi_index(codes, shape, "clip"))


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaDesign:
    """Everything about a fitted formula but its posterior.

    Attributes
    ----------
    classes
        The outcomes in the order of their codes, if they are labels.
    trials
        For a binomial outcome, the expression or the constant that gives them. Otherwise None.
    levels
        The labels of each column that holds some.
    readings
        How the file's columns were read.
    missing
        ``"raise"`` or ``"drop"``: what becomes of a row with a missing cell.
    """

    formula: str
    family: str
    link: str
    response: str
    classes: tuple[Label, ...]
    trials: Any
    terms: tuple[Term, ...]
    levels: dict[str, tuple[Label, ...]]
    readings: dict[str, Any] | None
    missing: str

    @property
    def n_logits(self) -> int:
        """How many linear predictors a row has."""
        return len(self.classes) - 1 if self.family == "categorical" else 1

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction reads."""
        parts = [factor.values for term in self.terms for factor in (*term.factors, *term.groups)]
        read = (each for each in (*parts, self.trials) if isinstance(each, Expression))
        return list(dict.fromkeys(name for each in read for name in each.columns))
