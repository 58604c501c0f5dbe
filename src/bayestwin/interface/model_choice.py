"""Models of one target side by side, by leave-one-out prediction and by evidence."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE
from bayestwin.errors import InputError, Message, listing, quote
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_weights


@runtime_checkable
class LeavesOneOut(Protocol):
    """A model that can predict each fitted row from the others."""

    def leave_one_out(self, X: Any, y: Any, sample_weight: Any = None) -> pd.Series:
        """Return the log densities by row position. Of a counted row, one copy leaves."""


def _own_columns(model: Any, X: Any) -> Any:
    """Return the columns that the model was fitted on, if X has those and more."""
    table, names = as_table(X), list(getattr(model, "feature_names_in_", []))
    if not (table.series and len(names) == model.n_features_in_ and set(names) < set(table.names)):
        return X
    columns = {name: table.series[table.names.index(name)].array for name in names}
    return pd.DataFrame(
        columns, index=X.index if isinstance(X, pd.DataFrame) else range(table.n_rows)
    )


def _densities(
    model: Any, X: Any, y: Any, sample_weight: Any, per_row: dict[str, Any]
) -> pd.Series:
    if not isinstance(model, LeavesOneOut):
        raise InputError(f"a {type(model).__name__} has no leave_one_out")
    X, errors = _own_columns(model, X), []
    # Whether to weight the rows may be the very choice, so a fit may have had fewer arguments.
    taken = [each for each in per_row.items() if each[0] in getattr(model, "per_row", ())]
    for size in range(len(taken), -1, -1):
        for arguments in combinations(taken, size):
            try:
                return model.leave_one_out(X, y, sample_weight, **dict(arguments))
            except InputError as error:
                errors.append(error)
    raise errors[0]


def _log_evidence(model: Any) -> float:
    """Return the log evidence if a Bayes factor can rest on it, and else NaN."""
    if DATA_DEPENDENT_EVIDENCE in getattr(model, "notes_", ()):
        return np.nan
    return getattr(model, "log_evidence_", np.nan)


def compare_models(
    models: Mapping[str, Any], X: Any, y: Any, sample_weight: Any = None, **per_row: Any
) -> pd.DataFrame:
    """Rank fitted models of one target by how well each predicts every row from the others.

    Parameters
    ----------
    models
        Fitted models by name. One whose columns are not among those of ``X`` is given as a pair,
        ``(model, its X)``.
    X, y, sample_weight, **per_row
        The fitted rows. Each model takes the columns and arguments that it was fitted with.

    Returns
    -------
    pandas.DataFrame
        A row for each model, the best first. ``elpd`` is the sum of the log densities and ``se``
        its standard error. ``difference`` is ``elpd`` less the best model's, and ``difference_se``
        its standard error, from the paired rows. ``log_bayes_factor`` is against the model of most
        evidence, and NaN where a prior is improper or was built from the data. ``.attrs["notes"]``
        says which those are, and which scores are estimates.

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
    pairs = {name: each if isinstance(each, tuple) else (each, X) for name, each in models.items()}
    taken = {name for model, _ in pairs.values() for name in getattr(model, "per_row", ())}
    if strange := per_row.keys() - taken:
        raise TypeError(f"none of the models takes the argument {listing(sorted(strange))}")
    columns: dict[str, pd.Series] = {}
    notes: list[str] = []
    for name, (model, rows) in pairs.items():
        try:
            columns[name] = _densities(model, rows, y, sample_weight, per_row)
        except InputError as error:
            raise InputError(f"model {quote(name)}: ", error) from error
        notes += [Message(name, ": ", note) for note in columns[name].attrs.get("notes", ())]
    if len({is_classifier(model) for model, _ in pairs.values()}) > 1:
        raise InputError(
            "a classifier gives probabilities and a regression gives densities, so their scores "
            "cannot be compared; give models of one kind"
        )
    densities = pd.DataFrame(columns)
    if short := densities.columns[densities.isna().any()].tolist():
        raise InputError(
            f"{listing(short)} left out rows that another model kept, so their scores cannot be "
            "compared; drop the incomplete rows before fitting any of them"
        )
    weights = as_weights(sample_weight, len(y))
    copies = np.ones(len(densities)) if weights is None else weights[densities.index]

    def standard_errors(values: pd.DataFrame) -> pd.Series:
        return (copies @ (values - copies @ values / copies.sum()) ** 2) ** 0.5

    elpd = copies @ densities
    evidence = pd.Series({name: _log_evidence(model) for name, (model, _) in pairs.items()})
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
