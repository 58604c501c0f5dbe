"""Models of one target side by side, by leave-one-out prediction and by evidence."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from inspect import signature
from itertools import combinations
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE
from bayestwin.errors import InputError, Message, listing, quote
from bayestwin.sufficient_statistics.multilevel.groupings import label_columns
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_weights


@runtime_checkable
class LeavesOneOut(Protocol):
    """A model that can predict each fitted row from the others."""

    def leave_one_out(self, X: Any, y: Any, sample_weight: Any = None) -> pd.Series:
        """Return the log densities by row position. Of a counted row, one copy leaves."""


@runtime_checkable
class HoldsRows(Protocol):
    """The twin of a user's model, which has its own observations."""

    log_evidence: float
    notes: list[str]

    def observations(self) -> list[np.ndarray]:
        """Return the values of each observed variable. Discrete ones are integers."""

    def leave_one_out(self) -> pd.Series:
        """Return the log density of each observation given the others."""


def _own_columns(model: Any, X: Any, by: Any = None) -> Any:
    """Return the columns that the model was fitted on and those of ``by``, if X has more."""
    table, names = as_table(X), list(getattr(model, "feature_names_in_", []))
    if not (table.series and len(names) == model.n_features_in_ and set(names) < set(table.names)):
        return X
    names += label_columns(by, table.names)
    columns = {name: table.series[table.names.index(name)].array for name in names}
    return pd.DataFrame(
        columns, index=X.index if isinstance(X, pd.DataFrame) else range(table.n_rows)
    )


def require_leaving_out(model: Any, by: Any) -> None:
    """Refuse a model that cannot leave out rows or, given a grouping, whole groups."""
    if not isinstance(model, LeavesOneOut):
        raise InputError(f"a {type(model).__name__} has no leave_one_out")
    if by is not None and "by" not in signature(model.leave_one_out).parameters:
        raise InputError(f"a {type(model).__name__} cannot leave out whole groups")


def _densities(
    model: Any, X: Any, y: Any, sample_weight: Any, by: Any, per_row: dict[str, Any]
) -> pd.Series:
    require_leaving_out(model, by)
    X, errors, grouped = _own_columns(model, X, by), [], {} if by is None else {"by": by}
    # Whether to weight the rows may be the very choice, so a fit may have had fewer arguments.
    taken = [each for each in per_row.items() if each[0] in getattr(model, "per_row", ())]
    for size in range(len(taken), -1, -1):
        for arguments in combinations(taken, size):
            try:
                return model.leave_one_out(X, y, sample_weight, **grouped, **dict(arguments))
            except InputError as error:
                errors.append(error)
    raise errors[0]


def _log_evidence(model: Any) -> float:
    """Return the log evidence if a Bayes factor can rest on it, and else NaN."""
    if isinstance(model, HoldsRows):
        return np.nan if DATA_DEPENDENT_EVIDENCE in model.notes else model.log_evidence
    if DATA_DEPENDENT_EVIDENCE in getattr(model, "notes_", ()):
        return np.nan
    return getattr(model, "log_evidence_", np.nan)


def _compare_twins(twins: Mapping[str, Any]) -> pd.DataFrame:
    """Rank twins, once it is sure that they predict the same values in the same sense."""
    first = None
    for name, twin in twins.items():
        if not isinstance(twin, HoldsRows):
            raise InputError(
                f"{quote(name)} is a {type(twin).__name__}: give either fitted estimators with X "
                "and y, or only what bayestwin.twin returned"
            )
        with _named(name):
            arrays = twin.observations()
        values = np.concatenate(arrays, axis=None)
        discrete = np.repeat([x.dtype.kind != "f" for x in arrays], [x.size for x in arrays])
        first = first or (name, values, discrete)
        both = listing([first[0], name])
        if values.shape != first[1].shape or not np.allclose(values, first[1], 1e-6, 0):
            raise InputError(
                f"{both} observe different values, so their scores cannot be compared; give them "
                "the same ones, in the same order and on the same scale"
            )
        if (discrete != first[2]).any():
            raise InputError(
                f"of {both}, one gives probabilities and the other densities, so their scores "
                "cannot be compared"
            )
    columns = {}
    for name, twin in twins.items():
        with _named(name):
            columns[name] = twin.leave_one_out()
    if len({len(each) for each in columns.values()}) > 1:
        raise InputError(
            "the models split their values into different observations, as a multivariate and a "
            "univariate likelihood do, so their scores cannot be compared"
        )
    return _ranked(twins, columns, None)


@contextmanager
def _named(name: str) -> Iterator[None]:
    """Say in any refusal which model it is of."""
    try:
        yield
    except InputError as error:
        raise InputError(f"model {quote(name)}: ", error) from error


def compare_models(
    models: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    by: Any = None,
    **per_row: Any,
) -> pd.DataFrame:
    """Rank fitted models of one target by how well each predicts every row from the others.

    Parameters
    ----------
    models
        Fitted models by name. One whose columns are not among those of ``X`` is given as a pair,
        ``(model, its X)``. Or else twins from `bayestwin.twin`, which hold their own rows and take
        no other argument.
    X, y, sample_weight, **per_row
        The fitted rows. Each model takes the columns and arguments that it was fitted with.
    by
        The name of a grouping, whose groups then leave whole. The standard errors are then over
        the groups.

    Returns
    -------
    pandas.DataFrame
        A row for each model, the best first. ``elpd`` is the sum of the log densities and ``se``
        its standard error, as in ``az.loo``. ``difference`` is ``elpd`` less the best model's, and
        ``difference_se`` its standard error, from the paired rows. ``log_bayes_factor`` is against
        the model of most evidence, and NaN where a prior is improper or was built from the data.
        ``.attrs["notes"]`` says which those are, and which scores are estimates.

    References
    ----------
    Vehtari, Gelman and Gabry, "Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC", Statistics and Computing 27, 2017.

    Examples
    --------
    >>> from bayestwin import BayesianLinearRegression
    >>> X, y = pd.DataFrame({"dose": [1, 2, 3, 4, 5, 6]}), [2.1, 3.9, 6.2, 7.8, 10.1, 12.2]
    >>> level, line = (BayesianLinearRegression().fit(rows, y) for rows in (X[[]], X))
    >>> compare_models({"level": level, "line": line}, X, y).index.tolist()
    ['line', 'level']
    """
    if not (isinstance(models, Mapping) and models):
        raise InputError("give the fitted models by name, as in {'small': first, 'full': second}")
    if (X is None and y is None) or any(isinstance(each, HoldsRows) for each in models.values()):
        unused = {"X": X, "y": y, "sample_weight": sample_weight, "by": by, **per_row}
        given = [name for name, value in unused.items() if value is not None]
        if given and all(isinstance(each, HoldsRows) for each in models.values()):
            raise InputError(f"twins hold their own rows, and take no {listing(given)}")
        return _compare_twins(models)
    pairs = {name: each if isinstance(each, tuple) else (each, X) for name, each in models.items()}
    taken = {name for model, _ in pairs.values() for name in getattr(model, "per_row", ())}
    if strange := per_row.keys() - taken:
        raise TypeError(f"none of the models takes the argument {listing(sorted(strange))}")
    columns: dict[str, pd.Series] = {}
    for name, (model, rows) in pairs.items():
        with _named(name):
            columns[name] = _densities(model, rows, y, sample_weight, by, per_row)
    if len({is_classifier(model) for model, _ in pairs.values()}) > 1:
        raise InputError(
            "a classifier gives probabilities and a regression gives densities, so their scores "
            "cannot be compared; give models of one kind"
        )
    kept = pd.DataFrame(columns).notna()
    if by is not None:
        counts = {
            name: model.row_weights(_own_columns(model, rows), y, sample_weight)
            for name, (model, rows) in pairs.items()
        }
        kept = (kept := pd.DataFrame(counts) > 0)[kept.any(axis=1)]
    if short := kept.columns[~kept.all()].tolist():
        raise InputError(
            f"{listing(short)} left out rows that another model kept, so their scores cannot be "
            "compared; drop the incomplete rows before fitting any of them"
        )
    weights = as_weights(sample_weight, len(y)) if by is None else None
    return _ranked({name: model for name, (model, _) in pairs.items()}, columns, weights)


def _ranked(
    models: Mapping[str, Any], columns: Mapping[str, pd.Series], weights: np.ndarray | None
) -> pd.DataFrame:
    """Return the table of `compare_models`, from each model's log densities of the same rows."""
    densities = pd.DataFrame(columns)
    notes: list[str] = [
        Message(name, ": ", note)
        for name, column in columns.items()
        for note in column.attrs.get("notes", ())
    ]
    copies = np.ones(len(densities)) if weights is None else weights[densities.index]
    if (count := copies.sum()) <= 1:
        notes.append("A standard error needs more than one row.")

    def standard_errors(values: pd.DataFrame) -> pd.Series:
        squares = copies @ (values - copies @ values / count) ** 2
        return (squares * (count / (count - 1) if count > 1 else np.nan)) ** 0.5

    elpd = copies @ densities
    evidence = pd.Series({name: _log_evidence(model) for name, model in models.items()})
    table = pd.DataFrame(
        {
            "elpd": elpd,
            "se": standard_errors(densities),
            "difference": elpd - elpd.max(),
            "difference_se": standard_errors(densities.sub(densities[elpd.idxmax()], axis=0)),
            "log_bayes_factor": evidence - (evidence.max() if evidence.count() > 1 else np.nan),
        }
    )
    if lacking := evidence.index[evidence.isna()].tolist():
        notes.append(
            f"There is no Bayes factor for {listing(lacking)}: that needs the evidence under a "
            "proper prior that owes nothing to these rows."
        )
    table = table.sort_values("elpd", ascending=False, kind="stable").rename_axis("model")
    table.attrs["notes"] = notes
    return table
