"""What every classifier offers once it gives log probabilities of its classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import ClassifierMixin

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers, Label, Seed
from bayestwin.decision.loss import average, loss_table
from bayestwin.errors import InputError, Message, Option, Row, listing, warn
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.tables.labels import plain
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import scored_rows
from bayestwin.tables.targets import as_classes

if TYPE_CHECKING:
    from bayestwin.decision.diagnostics import Diagnostics

SCORES_AT_ONCE = 2**20
_SIMULATED_CELLS = 5_000_000  # held at one time
_FEW_CLASSES = 16  # the scores of so few take no more memory than a usual table


def warn_of_empty_classes(classes: Sequence[Label], counts: Floats) -> None:
    """Warn of the classes that a categorical target declares, but that have no rows."""
    if empty := [classes[at] for at in np.flatnonzero(counts == 0).tolist()]:
        warn(
            f"The dtype of y declares {listing(empty)}, without rows. Such a class gets a "
            "probability, which scikit-learn's scorers refuse; to leave it out, fit on "
            "y.cat.remove_unused_categories()."
        )


def _possible(parts: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the scores (point, row, class), or refuse a row that is impossible in every class."""
    start = 0
    for scores in parts:
        if not (possible := np.isfinite(scores.max(axis=-1)).all(axis=0)).all():
            raise InputError(
                "the row ",
                Row(start + int(possible.argmin())),
                " is impossible in every class at some of these draws, or they are out of range; "
                "predict without ",
                Option("draws"),
            )
        start += scores.shape[1]
        yield scores


class BayesClassifierMixin(ClassifierMixin, ABC):
    """Predictions, decisions and risks, from a subclass's `predict_log_proba` and ``classes_``."""

    assumes_independence: ClassVar[bool] = False
    """Whether the model takes columns to be independent given the class, so copies count twice."""

    @abstractmethod
    def predict_log_proba(self, X: Any, *, draws: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, without underflow."""

    @abstractmethod
    def _scores_by_draw(self, X: Any, points: Floats) -> Iterator[Floats]:
        """Yield the log likelihood of each class as (point, row, class), some rows at a time.

        For a generative model, that is the joint density of the class and the row.
        """

    def simulate(self, n_rows: int, rng: np.random.Generator) -> tuple[Any, Integers] | None:
        """Draw independent rows, and their positions in ``classes_``, from the fitted model.

        `predict_log_proba` must be the class's distribution given such a row. A discriminative
        model, which has no distribution of rows, returns None.
        """
        return None

    def _drawn_scores(self, X: Any, draws: Any, seed: Seed) -> Iterator[Floats]:
        """Yield `_scores_by_draw` at the draws given, or at so many exact ones."""
        return self._scores_by_draw(X, self._points(draws, seed))

    def _in_blocks(self, X: Any, answer: Callable[[Any], np.ndarray]) -> np.ndarray:
        """Return ``answer`` for all the rows, computed for some at a time to bound the memory."""
        if (n_classes := len(self.classes_)) <= _FEW_CLASSES:
            return answer(X)
        table, answers = self.fitted_table(X, sparse=True), []
        if len(runs := blocks(table.n_rows, n_classes, 4 * SCORES_AT_ONCE)) == 1:
            return answer(table)
        for at in runs:
            try:
                answers.append(answer(table.take(at)))
            except InputError as error:
                parts = Message(error).parts
                moved = (Row(at.start + p.position) if isinstance(p, Row) else p for p in parts)
                raise type(error)(*moved) from None
        return np.concatenate(answers)

    def _best(self, X: Any) -> Integers:
        return self._in_blocks(X, lambda rows: self.predict_log_proba(rows).argmax(axis=1))

    def _averaged_logs(self, X: Any, draws: Any) -> Floats:
        parts = self._scores_by_draw(X, self._points(draws))
        totals = _possible(special.logsumexp(part, axis=0, keepdims=True) for part in parts)
        scores = np.concatenate([total[0] for total in totals])
        return scores - special.logsumexp(scores, axis=1, keepdims=True)

    @by_partition
    def predict_proba(self, X: Any, *, draws: Any = None) -> Floats:
        """Return the probability of each class, in the order of ``classes_``, for each row.

        Given ``draws``, as `sample` returns them, the sampled twin predicts: each class's
        likelihood is averaged over them.
        """
        options = {} if draws is None else {"draws": draws}  # an override need not take draws
        return np.exp(self.predict_log_proba(X, **options))

    @by_partition
    def predict_proba_interval(
        self, X: Any, level: float = 0.95, *, draws: Any = None, seed: Seed = 0
    ) -> Floats:
        """Return equal-tailed credible intervals for `predict_proba`, shaped (rows, classes, 2).

        They are quantiles of the class probabilities at each of the ``draws``: what `sample`
        returned, or a number of exact ones from ``seed``. By default a logistic regression takes
        the draws that it kept, and otherwise a few thousand exact ones serve.
        """
        tails = tail_probabilities(level)[:, 0]
        parts = _possible(self._drawn_scores(X, draws, seed))
        ends = [np.quantile(special.softmax(part, axis=-1), tails, axis=0) for part in parts]
        return np.moveaxis(np.concatenate(ends, axis=1), 0, -1)

    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        best = self._best(X)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`, without any rows that ``missing`` drops.

        A row whose label is none of ``classes_`` counts as wrong, with a warning.
        """
        best, y, weights = scored_rows(self, self._best, X, y, sample_weight)
        codes, strange = self._matched(y, len(best))
        if not weights.any():
            raise InputError("every sample weight is zero, so there are no rows to score")
        if strange:
            warn(f"{strange}, so those rows count as wrong. Check the labels' spelling and type.")
        return float(np.average(best == codes, weights=weights))

    @by_partition
    def risk(self, X: Any, loss: Any) -> pd.DataFrame:
        """Return each action's conditional risk (a column each) for each row.

        ``loss`` is a DataFrame with a row for each action and a column for each true class, read
        by label, or ``"zero-one"``. Actions need not be classes.
        """
        costs = loss_table(loss, self.classes_)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(self._risks(X, costs), index=index, columns=costs.index)

    @by_partition
    def decide(self, X: Any, loss: Any) -> np.ndarray:
        """Return the action of least `risk` for each row. Of equal risks, the first action wins."""
        costs = loss_table(loss, self.classes_)
        return costs.index.to_numpy()[self._decisions(X, costs)["action"]]

    def _risks(self, X: Any, costs: pd.DataFrame) -> Floats:
        return self._in_blocks(X, lambda rows: self.predict_proba(rows) @ costs.to_numpy().T)

    def _decisions(self, X: Any, costs: pd.DataFrame) -> np.ndarray:
        """Return a record for each row: the position of its best ``action``, and its ``risk``."""

        def decisions(rows: Any) -> np.ndarray:
            risks = self._risks(rows, costs)
            return np.rec.fromarrays([risks.argmin(axis=1), risks.min(axis=1)], names="action,risk")

        return self._in_blocks(X, decisions)

    def bayes_risk(
        self,
        loss: Any,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        n_simulated: int = 100_000,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """Estimate the expected loss of `decide` if the model is right, beside its actual loss.

        A generative model averages the least conditional risk over rows that it simulates. A
        discriminative one has no distribution of rows, and averages over ``X``.

        Parameters
        ----------
        loss
            As for `risk`.
        X, y, sample_weight
            Rows, and their true classes if known. Rows that the model was fitted on flatter it.
        n_simulated, seed
            How many rows a generative model simulates, and from which seed.

        Returns
        -------
        pandas.DataFrame
            The ``estimate``, its ``standard_error`` and the number of ``rows`` behind it, for the
            ``bayes_risk`` and, given ``y``, the ``realised_loss``. The standard errors cover the
            averaging over rows, not error in the model.
        """
        costs = loss_table(loss, self.classes_)
        if X is None and (y is not None or sample_weight is not None):
            raise InputError("y and sample_weight describe the rows of X; pass X too")
        simulated = self._simulated_risks(costs, n_simulated, np.random.default_rng(seed))
        results = {} if simulated is None else {"bayes_risk": average(simulated)}
        if X is not None:
            decide = partial(self._decisions, costs=costs)
            best, y, weights = scored_rows(self, decide, X, y, sample_weight)
            results.setdefault("bayes_risk", average(best["risk"], weights))
            if y is not None:
                paid = costs.to_numpy()[best["action"], self.class_codes(y, len(best))]
                results["realised_loss"] = average(paid, weights)
        if not results:
            raise InputError(
                f"{type(self).__name__} has no distribution of rows, so it cannot simulate them; "
                "pass X to average over"
            )
        columns = ["estimate", "standard_error", "rows"]
        table = pd.DataFrame.from_dict(results, orient="index", columns=columns)
        source = "the rows given" if simulated is None else "rows simulated from the fitted model"
        table.attrs["notes"] = [f"The Bayes risk is an average over {source}."]
        if table["standard_error"].isna().any():
            table.attrs["notes"].append("An average over a single row has no standard error.")
        return table

    def _simulated_risks(
        self, costs: pd.DataFrame, n_rows: int, rng: np.random.Generator
    ) -> Floats | None:
        """Return the least risk of simulated rows: it has their loss's mean, and less variance."""
        if not isinstance(n_rows, Integral) or n_rows < 2:
            raise InputError(
                Option("n_simulated"), f" must be a whole number, 2 or more, not {n_rows!r}"
            )
        limits.SIMULATED_ROWS.check(n_rows)
        block = max(_SIMULATED_CELLS // (self.n_features_in_ + len(self.classes_)), 100)
        least = []
        for at in blocks(n_rows, budget=block):
            if (rows := self.simulate(at.stop - at.start, rng)) is None:
                return None
            least.append(self._decisions(rows[0], costs)["risk"].copy())
        return np.concatenate(least)

    def _matched(self, y: Any, n_rows: int) -> tuple[Integers, str | None]:
        """Return each row's position in ``classes_`` or -1, and words for the labels without."""
        labels, classes = as_classes(y, n_rows, fitting=False), list(map(plain, self.classes_))
        codes = labels.recode(classes)
        if not (strange := [labels.levels[code] for code in np.unique(labels.codes[codes < 0])]):
            return codes, None
        return codes, f"y has {listing(strange)}, but the fitted classes are {listing(classes)}"

    def class_codes(self, y: Any, n_rows: int) -> Integers:
        """Return the position in ``classes_`` of each row's class."""
        codes, strange = self._matched(y, n_rows)
        if strange:
            raise InputError(f"{strange}; drop those rows, or fit on them too")
        return codes

    def diagnose(self, X: Any, y: Any, sample_weight: Any, seed: Seed) -> "Diagnostics":
        """Cross-validate clones on the fitted rows, and look for columns that count twice."""
        from bayestwin.decision.diagnostics import diagnose

        weights = self.row_weights(X, y, sample_weight)
        return diagnose(self, X, y, weights, seed, duplicates=self.assumes_independence)
