"""How well a classifier predicts rows that it was not fitted on."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone

from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.decision.loss import average
from bayestwin.errors import BayestwinWarning, InputError, Message, listing
from bayestwin.tables.copies import find_copies
from bayestwin.tables.labels import Labels, plain, positions
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import take_rows

_FOLDS = 5
_BINS = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class HeldOut:
    """Predictions for rows, each from a clone fitted without it, and their scores.

    Attributes
    ----------
    rows
        The positions in the data of the rows that were held out.
    log_probabilities
        A row for each of those, and a column for each of ``classes``.
    truth, weights
        Each row's position in ``classes``, and how many rows it counts for.
    """

    classes: tuple[Label, ...]
    n_folds: int
    rows: Integers
    log_probabilities: Floats
    truth: Integers
    weights: Floats

    @property
    def probabilities(self) -> Floats:
        """The probability of each class, for each row."""
        return np.exp(self.log_probabilities)

    @property
    def _log_losses(self) -> Floats:
        return -self.log_probabilities[np.arange(len(self.truth)), self.truth]

    @property
    def _correct(self) -> Floats:
        return (self.log_probabilities.argmax(axis=1) == self.truth).astype(float)

    @property
    def log_loss(self) -> float:
        """The mean of minus the natural log probability of the true class."""
        return float(np.average(self._log_losses, weights=self.weights))

    @property
    def log_loss_error(self) -> float:
        """The standard error of `log_loss` over rows; NaN where that is infinite."""
        return average(self._log_losses, self.weights)[1] if np.isfinite(self.log_loss) else np.nan

    @property
    def baseline_log_loss(self) -> float:
        """The log loss of ignoring the columns and always giving the classes' frequencies."""
        return float(special.entr(np.bincount(self.truth, self.weights) / self.weights.sum()).sum())

    @property
    def accuracy(self) -> float:
        """The share of rows whose most probable class is the true one."""
        return float(np.average(self._correct, weights=self.weights))

    @property
    def confidence(self) -> float:
        """The mean probability of the most probable class: the accuracy that the model expects."""
        return float(np.average(self.probabilities.max(axis=1), weights=self.weights))

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of rows. As in a loss, a row is what was predicted and a column the truth."""
        counts = np.zeros((len(self.classes),) * 2)
        np.add.at(counts, (self.log_probabilities.argmax(axis=1), self.truth), self.weights)
        labels = pd.Index(self.classes)
        return pd.DataFrame(counts, index=labels.rename("predicted"), columns=labels.rename("true"))

    @property
    def calibration(self) -> pd.DataFrame:
        """Rows grouped by the probability of their most probable class, in tenths.

        For each group that has ``rows``: that probability's mean (``predicted``), the share of rows
        where the class was right (``observed``), and a 95% Jeffreys interval for the share.
        """
        top = self.probabilities.max(axis=1)
        used, group = np.unique(np.minimum(top * _BINS, _BINS - 1).astype(int), return_inverse=True)
        rows = np.bincount(group, self.weights)
        right = np.bincount(group, self.weights * self._correct)
        lower, upper = special.betaincinv(right + 0.5, rows - right + 0.5, [[0.025], [0.975]])
        columns = {
            "rows": rows,
            "predicted": np.bincount(group, self.weights * top) / rows,
            "observed": right / rows,
            "lower": np.where(right > 0, lower, 0),
            "upper": np.where(right < rows, upper, 1),
        }
        labels = [f"{each / _BINS:.1f} to {(each + 1) / _BINS:.1f}" for each in used]
        return pd.DataFrame(columns, index=pd.Index(labels, name="probability"))

    @property
    def calibration_error(self) -> float:
        """The mean gap between ``predicted`` and ``observed`` in `calibration`, over rows."""
        table = self.calibration
        return float(np.average((table.predicted - table.observed).abs(), weights=table.rows))


def cross_validate(
    model: Any, X: Any, y: Any, labels: Labels, weights: Floats, rng: np.random.Generator
) -> tuple[HeldOut | None, list[str]]:
    """Predict the rows by stratified cross-validation, and say what could not be done.

    ``labels`` is ``y``, encoded. A row is held out with its whole weight and its copies, which
    would give it away. The only row of a class is never held out: no clone would know that class.

    If the model cannot be fitted to some fold, or cannot predict it, the result is None and a note
    gives the reason.
    """
    kept = np.flatnonzero(weights)
    table = as_table(X, flat=True, sparse=True).take(kept)
    leaders = np.arange(len(weights))
    leaders[kept] = kept[find_copies(table, labels.codes[kept], weights[kept]).units(weights[kept])]
    sizes = np.bincount(labels.codes[np.unique(leaders[kept])], minlength=len(labels.levels))
    rows = kept[sizes[labels.codes[kept]] > 1]
    if not len(rows):
        return None, ["No class has two rows, so nothing could be held out."]
    notes = []
    if lone := [labels.levels[code] for code in np.flatnonzero(sizes == 1)]:
        notes.append(f"Held-out scores leave out the classes that have one row: {listing(lone)}.")
    # Dealing the rows out class by class leaves some of every class outside each fold.
    dealt = rng.permutation(np.unique(leaders[rows]))
    dealt = dealt[np.argsort(labels.codes[dealt], kind="stable")]
    n_folds = min(_FOLDS, len(dealt))
    logs = np.full((len(rows), len(labels.levels)), -np.inf)
    for fold in range(n_folds):
        test = rows[np.isin(leaders[rows], dealt[fold::n_folds])]
        train = np.setdiff1d(kept, test, assume_unique=True)
        given = {} if (weights[kept] == 1).all() else {"sample_weight": weights[train]}
        try:
            with warnings.catch_warnings():
                # Levels that a fold lacks are a by-product of splitting, not of the user's data.
                warnings.simplefilter("ignore", BayestwinWarning)
                fitted = clone(model).fit(take_rows(X, train), take_rows(y, train), **given)
                predicted = fitted.predict_log_proba(take_rows(X, test))
        except InputError as error:
            return None, [
                Message("There are no held-out scores, because on part of the rows: ", error, ".")
            ]
        columns = positions(map(plain, fitted.classes_), labels.levels)
        logs[np.searchsorted(rows, test)[:, None], columns[columns >= 0]] = predicted[
            :, columns >= 0
        ]
    held_out = HeldOut(
        classes=labels.levels,
        n_folds=n_folds,
        rows=rows,
        log_probabilities=logs,
        truth=labels.codes[rows].astype(np.intp),
        weights=weights[rows],
    )
    return held_out, notes
