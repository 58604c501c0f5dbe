"""No public method returns NaN for a quantity that exists, and each NaN has its reason noted."""

import re
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayestwin as bt
from tests.families import FAMILIES, fitted
from tests.public_answers import answer, calls

# Only these can fail to exist, and a note must then speak of them. Quantiles, probabilities and
# predictions always exist.
NO_SUCH = r"(do(es)? not exist|ha(s|ve) no |is no |infinite|undefined)"
REASONS = {
    "mean|bayes_estimate": rf"(?=.*\bmeans?\b)(?!.*cannot be computed).*{NO_SUCH}",
    "sd": rf"(?=.*\b(sds?|variance)\b)(?!.*cannot be computed).*{NO_SUCH}",
    "mle|estimate|shift|shift_in_sds": r"MLE|likelihood has no maximum",
    "standard_error": r"MLE|degrees of freedom",
    "map": r"\bmode\b|\bMAP\b",
    "confidence_lower|confidence_upper": r"confidence limits",
    "log_evidence_|log_bayes_factor": r"evidence",
    "simulate": r"^Left out",  # a column that the model ignores is simulated as missing
    "summary": r"gives no posterior",
}
BARE = r".*_|simulate"  # These results have no place for notes, so the fit's must give the reason.


def with_column(X, change):
    """Return the table with its first column of floats, or else its first, changed."""
    if isinstance(X, pd.DataFrame):
        name = X.select_dtypes("float").columns[0]
        return X.assign(**{name: change(X[name].to_numpy())})
    return change(X) if X.ndim == 1 else np.column_stack([change(X[:, 0]), X[:, 1:]])


@cache
def other_fit(name):
    return fitted(name, seed=1)[0]


def rows(name, table):
    X, y = FAMILIES[name].rows(
        np.random.default_rng(0), {"ordinary": 90, "small": 4}.get(table, 20)
    )
    if table == "constant column":
        X = with_column(X, np.zeros_like)
    elif table == "perfect predictor":  # which separates classes, and fits numbers exactly
        if y is None:
            pytest.skip("there is no target")
        numbers = y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
        X = with_column(X, lambda _: 1.0 + numbers)
    return X, y


def unexplained(name, found, notes):
    """Yield each part of an answer that holds a NaN without a reason."""
    for part, values in found.values.items():
        if values.dtype.kind in "fO" and pd.isna(values[values != None]).any():  # noqa: E711
            words = {name, part.rpartition("/")[2]}
            reasons = [why for what, why in REASONS.items() if words & {*what.split("|")}]
            if not any(re.search(why, note) for why in reasons for note in notes):
                yield name + part


@pytest.mark.parametrize("table", ["ordinary", "small", "constant column", "perfect predictor"])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_nan_has_its_reason(name, table):
    X, y = rows(name, table)
    with warnings.catch_warnings(action="ignore", category=bt.BayestwinWarning):
        try:
            model = FAMILIES[name].estimator().fit(X, y)
        except bt.InputError:
            assert table != "ordinary"
            return
    found = {member: answer(call) for member, call in calls(model, other_fit(name), X, y).items()}
    of_the_fit = [*model.notes_, *found["summary"].notes]
    faults = [
        fault
        for member, each in found.items()
        for fault in unexplained(
            member, each, each.notes + (of_the_fit if re.fullmatch(BARE, member) else [])
        )
    ]
    assert not faults, f"{faults}: {of_the_fit}"
    if table == "ordinary":
        assert not np.isnan([found["summary"].values[part] for part in ("/mean", "/sd")]).any()


def test_a_nan_without_its_reason_is_noticed():
    table = pd.DataFrame({"mean": [np.nan], "sd": [np.nan], "upper": [np.nan], "lower": [0.0]})
    notes = ["The posterior mean of 'a' does not exist.", "The sd has 3 digits."]
    assert list(unexplained("t", answer(lambda: table), notes)) == ["t/sd", "t/upper"]
