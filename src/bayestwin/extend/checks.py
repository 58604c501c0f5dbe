"""The rules that hold for every model, as checks that its author can run."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_less, assert_equal
from sklearn.base import clone, is_classifier, is_regressor

import bayestwin
from bayestwin._support.typing import Floats
from bayestwin.errors import InputError
from bayestwin.interface.protocols import Streams
from bayestwin.posterior import Posterior
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import take_rows

_FALSE_ALARM_RATE = 1e-4  # of each test of the exact draws


@dataclass(frozen=True, eq=False)
class Case:
    """An estimator and rows for it. The fields are the arguments of `check_model`."""

    estimator: Any
    X: Any
    y: Any = None
    per_row: Mapping[str, Any] = field(default_factory=dict)
    continuous: Sequence[Any] = ()
    seed: int = 0

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return as_table(self.X, flat=True, sparse=True).n_rows

    def take(self, rows: Any) -> "Case":
        """Return the case of some of the rows."""
        rows = np.asarray(rows, dtype=int)
        per_row = {name: take_rows(values, rows) for name, values in self.per_row.items()}
        return replace(self, X=take_rows(self.X, rows), y=take_rows(self.y, rows), per_row=per_row)

    def fit(self, weights: Any = None) -> Any:
        """Return a fitted clone."""
        return clone(self.estimator).fit(self.X, self.y, sample_weight=weights, **self.per_row)

    def add_to(self, model: Any, weights: Any = None) -> Any:
        """Give the rows to a model as one more batch."""
        return model.partial_fit(self.X, self.y, sample_weight=weights, **self.per_row)


def assert_same_fit(model: Any, expected: Any) -> None:
    """Require one posterior and one evidence, to rounding or to the error that they state."""
    ours, theirs = model.twin_pair(), expected.twin_pair()
    assert_equal(ours.layout.labels, theirs.layout.labels)
    points = theirs.reference.probes(6, seed=1)
    slack = 3 * sum(getattr(each.reference, "error", 0.0) for each in (ours, theirs))
    densities = ours.reference.logpdf(points), theirs.reference.logpdf(points)
    assert_allclose(*densities, rtol=1e-8, atol=1e-7 + slack)
    atol = 1e-9 + slack * theirs.reference.spread().min()
    assert_allclose(ours.reference.mode(), theirs.reference.mode(), rtol=1e-7, atol=atol)
    found, wanted = (getattr(each, "log_evidence_", np.nan) for each in (model, expected))
    assert_allclose(found, wanted, rtol=1e-9, atol=slack)


def check_batches(case: Case) -> None:
    """Check that any order, split or merge of the rows gives one posterior."""
    if not isinstance(case.estimator, Streams):
        return
    rng, whole = np.random.default_rng(case.seed), case.fit()
    cuts = np.sort(rng.integers(0, case.n_rows + 1, rng.integers(1, 5)))
    batches = [case.take(rows) for rows in np.split(rng.permutation(case.n_rows), cuts)]
    streamed = reduce(lambda model, batch: batch.add_to(model), batches, clone(case.estimator))
    assert_same_fit(streamed, whole)
    apart = [batch.add_to(clone(case.estimator)) for batch in batches]
    assert_same_fit(reduce(lambda merged, other: other.merge(merged), apart), whole)


def check_weights(case: Case) -> None:
    """Check that a weight of k is k copies of a row, and 0 is deletion."""
    rng = np.random.default_rng(case.seed)
    weights = rng.permutation(np.resize([0, 1, 2, 3, 1, 1], case.n_rows))
    copies = rng.permutation(np.repeat(np.arange(case.n_rows), weights))
    assert_same_fit(case.fit(weights), case.take(copies).fit())


def check_refusals(case: Case) -> None:
    """Check that no rows and negative weights are refused, and that a refusal changes nothing."""
    model = case.fit()
    attempts: dict[str, Callable[[], object]] = {
        "no rows": case.take([]).fit,
        "negative weights": lambda: case.fit(-1),
    }
    if isinstance(model, Streams):
        attempts["a batch of negative weights"] = lambda: case.add_to(model, -1)
    for what, attempt in attempts.items():
        try:
            attempt()
        except InputError:
            continue
        raise AssertionError(f"{what} raised no InputError")
    assert_same_fit(model, case.fit())


def _unitless_answers(case: Case) -> Floats:
    model, X, y = case.fit(), case.X, case.y
    if is_classifier(model):
        return model.predict_proba(X)
    if not is_regressor(model):
        return np.diff(model.score_samples(X))
    if hasattr(model, "predictive"):
        return model.predictive(X).cdf(y)
    return (model.predict(X) - y) / np.std(y)


def check_units(case: Case, factor: float = 1.7e3, origin: float = 431.0) -> None:
    """Check that new units and origins for the ``continuous`` columns change nothing else."""
    if not case.continuous:
        return
    X = case.X.copy()
    for power, column in enumerate(case.continuous):
        where = column if isinstance(X, pd.DataFrame) else (..., column)[: X.ndim]
        X[where] = (X[where] + origin) * factor ** (-1) ** power
    y = (case.y - origin) * factor if is_regressor(case.estimator) else case.y
    moved = replace(case, X=X, y=y)
    atol = 1e-7 + 3 * getattr(case.fit().posterior_, "error", 0.0)
    assert_allclose(_unitless_answers(moved), _unitless_answers(case), atol=atol)


def check_mode(case: Case) -> None:
    """Check that no small step from the MAP gains density, if it is a joint mode."""
    posterior = case.fit().posterior_
    if not posterior.mode_is_joint or np.isnan(mode := posterior.mode()).any():
        return
    towards = posterior.probes(200, seed=1) - mode  # these directions stay inside any simplex
    assert_array_less(posterior.logpdf(mode + 1e-3 * towards), posterior.logpdf(mode))


def check_marginals(case: Case) -> None:
    """Check that the marginals and the normal scores describe the posterior's own draws."""
    from scipy import stats

    if not isinstance(posterior := case.fit().posterior_, Posterior):
        return
    draws = posterior.sample(size := 4000, seed=1)
    assert_equal(draws, posterior.sample(size, seed=1))
    marginals, scores = posterior.marginals, posterior.normal_scores(draws)
    level = _FALSE_ALARM_RATE / posterior.layout.size
    assert_array_less(level, stats.kstest(marginals.normal_scores(draws), "norm").pvalue)
    if n_scores := scores.shape[1]:
        assert_array_less(level, stats.kstest(scores, "norm").pvalue)
        cross = np.atleast_2d(np.corrcoef(scores.T)) - np.eye(n_scores)
        assert_array_less(abs(cross), stats.norm.isf(level / n_scores) / np.sqrt(size))
    errors = abs(draws.mean(axis=0) - marginals.mean()) / marginals.sd()
    assert_array_less(errors[~np.isnan(marginals.sd())], 5 / np.sqrt(size))
    probabilities = np.array([[0.01], [0.4], [0.97]])
    reached = marginals.cdf(marginals.quantile(probabilities))
    assert_allclose(reached, np.broadcast_to(probabilities, reached.shape), atol=1e-6)


def check_saving(case: Case) -> None:
    """Check that a saved model opens with its arguments and its estimates."""
    model = case.fit()
    with tempfile.TemporaryDirectory() as folder:
        bayestwin.save(model, path := Path(folder, "model.btwin"))
        loaded = bayestwin.load(path)
    assert_equal(loaded.get_params(), model.get_params())
    estimates = (each.summary()[["mle", "map"]] for each in (loaded, model))
    pd.testing.assert_frame_equal(*estimates, check_exact=True)


def check_twins(case: Case) -> None:
    """Check that the twins agree on weighted rows, and that a seed repeats its draws."""
    rng = np.random.default_rng(case.seed)
    weights = rng.permutation(np.resize([0, 1, 2.5, 0.6, 1], case.n_rows))
    rows = {"X": case.X, "y": case.y, "sample_weight": weights, **case.per_row}
    result = bayestwin.compare(case.estimator, **rows, seed=1)
    assert_equal(result.verdict, "pass", " ".join(result.reasons))
    assert_equal(set(result.table.dtypes), {np.dtype(float)})
    model = result.estimator
    again = model.sample(**({} if model.twin_pair().collapsed else rows), seed=1)
    if not again["posterior"].to_dataset().equals(result.draws["posterior"].to_dataset()):
        raise AssertionError("the same seed gave other draws")


CHECKS: tuple[Callable[[Case], None], ...] = (
    *(check_batches, check_weights, check_refusals, check_units),
    *(check_mode, check_marginals, check_saving, check_twins),
)


def check_model(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    continuous: Sequence[Any] = (),
    seed: int = 0,
    **per_row: Any,
) -> None:
    """Check a registered estimator against the rules that hold for every model.

    Parameters
    ----------
    estimator
        It is left as it is.
    X, y, **per_row
        A few dozen rows, as for its ``fit``. Awkward ones find more.
    continuous
        The columns, by name or position, whose units and origin must not matter.
    seed
        For the orders, splits and weights that are tried.

    Raises
    ------
    AssertionError
        At the first rule that is broken, with a note that names the rule.
    """
    case = Case(estimator, X, y, per_row, continuous, seed)
    for check in CHECKS:
        try:
            check(case)
        except Exception as error:
            error.add_note(f"While running {check.__name__}: {check.__doc__}")
            raise
