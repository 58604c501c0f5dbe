"""What the linear models share: columns that become terms, and a line through them."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Literal, override

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Label
from bayestwin.errors import InputError, Option, listing, warn
from bayestwin.estimators.arguments import positive_per_row
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface import goodness
from bayestwin.tables.design import Design, Unseen
from bayestwin.tables.rows import Counted, scored_rows
from bayestwin.tables.table import Table
from bayestwin.tables.targets import as_measurements


def far_from_one(typical: float) -> bool:
    """Say whether rows of precision weight 1 are unlike fitted rows of this typical weight."""
    return not 1 / 4 <= typical <= 4


def new_precisions(precision_weight: Any, n_rows: int, typical: float, *, noise: bool) -> Floats:
    """Return the precision weights of rows to predict for, which are 1 by default.

    If the ``noise`` counts, warn where 1 is far from the fitted weights' ``typical`` value.
    """
    if precision_weight is not None:
        return positive_per_row("precision_weight", precision_weight, n_rows)
    if noise and far_from_one(typical):
        size = f"about {typical:.3g}, which makes the noise sd {typical**0.5:.3g} times theirs"
        warn(
            "These rows are taken to have a precision weight of 1, but the fitted rows' is "
            f"{'far from 1' if np.isnan(typical) else size}; give ",
            Option("precision_weight"),
            ".",
        )
    return np.ones(n_rows)


def by_term[M: LinearModel](coef: Callable[[M], Floats]) -> Callable[[M], Floats]:
    """Guard a ``coef_`` from scikit-learn's selectors, unless it has one entry for each column.

    ``RFE`` and ``SelectFromModel`` take that for granted, and no tag or hook can tell them
    otherwise. Only the calling module shows that one of them is reading.
    """

    @wraps(coef)
    def guarded(model: M) -> Floats:
        values, reader = coef(model), sys._getframemodulename(1) or ""  # noqa: SLF001
        if reader.startswith("sklearn.feature_selection") and (
            values.shape[-1] != model.n_features_in_
            or any(len(levels) > 2 for levels in model.fitted_levels().values())
        ):
            raise InputError(
                "this selector needs one coefficient for each column, but they are those of "
                f"{listing(model.coef_names_)}; select among the columns of design_matrix(X)"
            )
        return values

    return guarded


class LinearModel(TwinEstimator):
    """An estimator with a coefficient for each term of a `Design`, and perhaps an intercept.

    One that predicts a number also takes scikit-learn's ``RegressorMixin``, and `r_squared` as its
    ``score``.
    """

    unseen: Unseen = "raise"
    """The default for subclasses that lack the argument."""

    @property
    @abstractmethod
    def _design(self) -> Design: ...

    @property
    def _intercept(self) -> bool:
        return self._layout().parameters[0].name == "intercept"

    @property
    def coef_names_(self) -> np.ndarray:
        """The label of each coefficient: a column's name, or ``column=level`` for an indicator."""
        return np.array(self._design.labels(intercept=self._intercept), dtype=object)

    @override
    def fitted_levels(self) -> dict[int, Sequence[Label]]:
        return {at: levels for at, levels in enumerate(self._design.levels) if levels}

    @override
    def _zeros(self) -> list[str]:
        left_out = self._design.left_out(intercept=self._intercept)
        coef = next(each for each in self._layout().parameters if each.name == "coef")
        baselines = tuple(f"{name}={level}" for name, level in left_out)
        return replace(coef, coords={**coef.coords, [*coef.coords][-1]: baselines}).labels

    def _term_blocks(self, X: Any) -> Iterator[Floats]:
        """Yield the terms that have coefficients, some rows at a time."""
        table = self.fitted_table(X)
        return self._design.blocks(table, intercept=self._intercept, unseen=self.unseen)

    def _terms(self, X: Any) -> Floats:
        return np.concatenate(list(self._term_blocks(X)))

    def _predictions(self, X: Any) -> Floats:
        """Return the height at each row of the line that ``intercept_`` and ``coef_`` give."""
        blocks, coef = self._term_blocks(X), self.coef_
        return np.concatenate([block @ coef for block in blocks]) + self.intercept_

    def _counted_terms(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, Floats, Counted]:
        """Return the textbook's terms and targets of the rows that count, and which those are."""
        counted = self.counted_rows(X, y, sample_weight)
        targets = as_measurements(counted.y, counted.table.n_rows)
        return self._textbook_terms(counted.table), targets, counted

    def _textbook_terms(self, table: Table) -> Floats:
        """Return `_terms` by the textbook models' own encoder."""
        from bayestwin.pymc_models.terms import named_terms

        self._design.matrix(table, intercept=self._intercept)  # for its refusals
        return named_terms(table, self.coef_names_.tolist(), self.fitted_levels())

    def design_matrix(self, X: Any) -> pd.DataFrame:
        """Return what each coefficient multiplies in these rows, with shape (rows, terms)."""
        return pd.DataFrame(self._terms(X), columns=self.coef_names_)

    def pymc_data(self, X: Any, **per_row: Any) -> dict[str, np.ndarray]:
        """Return what ``pm.set_data`` needs to put new rows into `pymc_model`.

        Give the new rows' values of any ``precision_weight``, ``standard_error`` or ``trials``
        that the model was built with.
        """
        terms, given = self._terms(X), self._given_per_row(X, per_row)
        data = {name: positive_per_row(name, each, len(terms)) for name, each in given.items()}
        return {"X": terms, **data}

    def prior_influence(self) -> pd.DataFrame:
        """Tabulate how far the prior moves the intercept and each coefficient.

        The ``shift`` is the MAP less the MLE, and ``shift_in_sds`` divides it by the posterior sd.
        Both are NaN where the rows alone do not determine the estimate.
        """
        return goodness.prior_influence(self.summary())


@dataclass(frozen=True, kw_only=True, eq=False)
class ShrinkagePath:
    """The coefficients, a row for each of some growing penalties.

    A ridge penalty is absolute, and ``marked`` is that of greatest evidence. A lasso penalty is a
    multiple of the fitted one, which is ``marked``.
    """

    kind: Literal["ridge", "lasso"]
    penalties: Floats
    coef: Floats
    marked: float


def score(self: LinearModel, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return the R² of `predict`, without any rows that ``missing`` drops."""
    predictions, y, weights = scored_rows(self, self.predict, X, y, sample_weight)
    from sklearn.metrics import r2_score

    return r2_score(as_measurements(y, len(predictions)), predictions, sample_weight=weights)
