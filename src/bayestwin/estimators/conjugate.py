"""Estimators that keep sufficient statistics, and so learn in batches and merge."""

from abc import abstractmethod
from functools import partial
from typing import Any, Protocol, Self

from bayestwin.closed_form.solution import Solution
from bayestwin.errors import ImproperPosteriorError, InputError
from bayestwin.estimators.base import TwinEstimator
from bayestwin.tables.partitions import is_partitioned, summarise_partitions
from bayestwin.tables.rows import dropped_note, no_rows, weights_note
from bayestwin.tables.table import Schema


class Statistics(Protocol):
    """A frozen dataclass that stands for some rows. Its fields are what a saved model holds.

    If rows can be dropped for missing cells, a field ``n_dropped`` counts them.
    """

    @property
    def schema(self) -> Schema:
        """The columns of the rows."""

    @property
    def count(self) -> float:
        """The total weight of the rows."""

    def merge(self, other: Self) -> Self:
        """Return the statistics of both sets of rows, whatever their levels and column order."""


class ConjugateEstimator[S: Statistics](TwinEstimator):
    """A twin estimator whose whole state follows from its arguments and its statistics."""

    _statistics: S

    @abstractmethod
    def summarise(self, X: Any, y: Any, sample_weight: Any, earlier: S | None) -> S:
        """Validate a batch, which may be empty, and return its statistics alone.

        ``earlier`` holds the batches before it, which settle how its columns are read. A subclass
        takes the arguments that it lists in ``per_row`` as keywords.
        """

    @abstractmethod
    def solve(self, statistics: S) -> Solution[Any]:
        """Work out the prior and return the exact fit. There is at least one row."""

    def _with_classes(self, statistics: S, classes: Any) -> S:
        """Return the statistics with classes that may have no rows. Classifiers override this."""
        raise InputError(f"{type(self).__name__} is not a classifier, so it takes no classes")

    def _solvable_without_rows(self, statistics: S) -> bool:
        """Say whether the prior can stand as the posterior until the first row comes."""
        return False

    def _batch(
        self, X: Any, y: Any, sample_weight: Any, earlier: S | None, per_row: dict[str, Any]
    ) -> S:
        summarise, per_row = (
            partial(self.summarise, earlier=earlier),
            self._given_per_row(X, per_row),
        )
        if is_partitioned(X):
            return summarise_partitions(summarise, X, y, sample_weight, **per_row)
        return summarise(X, y, sample_weight, **per_row)

    def _adopt(self, statistics: S, *, final: bool) -> Self:
        """Become the fit of these statistics, or raise and stay as before.

        Until the batch is ``final``, too few rows are no error: more may come. Using the fit
        meanwhile raises what `fit` would have.
        """
        solution: Solution[Any] | ImproperPosteriorError
        n_dropped = getattr(statistics, "n_dropped", 0)
        try:
            if statistics.count == 0 and (final or not self._solvable_without_rows(statistics)):
                raise ImproperPosteriorError(no_rows(n_dropped))
            solution = self.solve(statistics)
            solution.notes[:0] = dropped_note(n_dropped) + weights_note(statistics.count)
        except ImproperPosteriorError as error:
            if final:
                raise
            solution = ImproperPosteriorError(*error.args)
        self._statistics = statistics
        self.commit(statistics.schema, solution)
        return self

    def saved_state(self) -> Any:
        """Return the statistics."""
        return self._statistics

    def restore(self, state: Any) -> Self:
        """Become the fit of these statistics."""
        return self._adopt(state, final=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **per_row: Any) -> Self:
        """Compute the exact posterior. Only statistics are kept, not rows.

        Parameters
        ----------
        X
            An array; a pandas, Polars or Arrow frame; or a Dask array or frame.
        y
            The target, for models that have one.
        sample_weight
            How many copies of each row to count. Zero leaves the row out.
        **per_row
            Whatever else the model takes for each row, as its ``per_row`` lists.
        """
        return self._adopt(self._batch(X, y, sample_weight, None, per_row), final=True)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, **per_row: Any
    ) -> Self:
        """Learn from more rows, with the result of one `fit` on all of them.

        New classes and levels may appear in any batch, so ``classes`` is never needed; a
        classifier counts those it lists even while they have no rows. If this raises, the
        estimator stays as it was.
        """
        earlier = vars(self).get("_statistics")
        batch = self._batch(X, y, sample_weight, earlier, per_row)
        statistics = batch if earlier is None else earlier.merge(batch)
        if classes is not None:
            statistics = self._with_classes(statistics, classes)
        return self._adopt(statistics, final=False)

    def merge(self, other: Self) -> Self:
        """Return a new estimator that has learnt from the rows of both. The prior counts once.

        Their arguments must agree, but for ``widen_prior``, which is taken from this one.
        """
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(self).__name__} with a {type(other).__name__}")
        self._require_fit()
        other._require_fit()
        theirs = other.get_params(deep=False)
        for name, value in self.get_params(deep=False).items():
            if name != "widen_prior" and not _same(value, theirs[name]):
                raise InputError(
                    f"cannot merge estimators that differ in {name}: {value!r} and {theirs[name]!r}"
                )
        merged: Self = self.__sklearn_clone__()
        return merged._adopt(self._statistics.merge(other._statistics), final=False)

    @property
    def statistics_(self) -> S:
        """The sufficient statistics of the rows learnt from."""
        self._require_fit()
        return self._statistics

    @property
    def log_evidence_(self) -> float:
        """The log marginal likelihood of the rows. It is NaN under an improper prior."""
        return self.solution_.log_evidence

    @property
    def n_samples_seen_(self) -> float:
        """The total weight of the rows learnt from."""
        self._require_fit()
        return self._statistics.count

    @property
    def n_dropped_(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        self._require_fit()
        return getattr(self._statistics, "n_dropped", 0)


def _same(first: Any, second: Any) -> bool:
    if hasattr(first, "tolist") and hasattr(second, "tolist"):
        return bool(first.tolist() == second.tolist())
    equal = first == second
    return bool(equal.all() if hasattr(equal, "all") else equal)
