"""Saving and loading changes no answer."""

import numpy as np
import pytest

import bayestwin as bt
from tests.families import FAMILIES, fitted
from tests.public_answers import answer, calls


def reloaded(model, path):
    bt.save(model, path)
    return bt.load(path)


def changes(before, after, slack=0.0):
    """Yield the parts of an answer that differ by more than rounding, or than ``slack``.

    The ends of an interval from draws err nearly three times as much as their mean.
    """
    if (before.refusal, before.values.keys()) != (after.refusal, after.values.keys()):
        yield f": {before.refusal or [*before.values]} became {after.refusal or [*after.values]}"
        return
    for part, old in before.values.items():
        new = after.values[part]
        if old.dtype.kind != "f" or old.shape != new.shape:
            if old.astype(str).tolist() != new.astype(str).tolist():
                yield part
        elif not np.isclose(
            new, old, 1e-9, slack * (3 if part == "/quantiles" else 1), equal_nan=True
        ).all():
            yield f"{part} by {np.nanmax(abs(new - old)):.2g}"


@pytest.mark.parametrize("name", FAMILIES)
def test_every_answer_survives(name, tmp_path):
    (model, X, y), other = fitted(name), fitted(name, seed=1)[0]
    loaded = [reloaded(each, tmp_path / "model.btwin") for each in (model, other)]
    again, faults = calls(*loaded, X, y), []
    for member, call in calls(model, other, X, y).items():
        before, after = answer(call), answer(again[member])
        slack, needs_rows = 0.0, not hasattr(model, "statistics_")
        if needs_rows and member == "negative_log_likelihood":
            assert "holds no rows" in after.refusal
            continue
        if needs_rows and member == "contrast":  # from stored draws: two standard errors of each
            errors = model.posterior_.error + loaded[0].posterior_.error
            slack = 2 * errors * before.values["/sd"]
        faults += [member + part for part in changes(before, after, slack)]
    assert not faults, faults


def test_a_change_is_noticed():
    model, X, y = fitted("regression")
    other = FAMILIES["regression"].estimator().fit(X, y + 1e-6 * X[:, 0])
    ours, theirs = calls(model, model, X, y), calls(other, other, X, y)
    for member in ("summary", "predict", "predictive", "contrast", "posterior_", "compare_models"):
        assert any(changes(answer(ours[member]), answer(theirs[member]))), member
