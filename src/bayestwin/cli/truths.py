"""True and False, which files hold as text, for the models that take them as numbers."""

from collections.abc import Sequence

import pandas as pd

from bayestwin.errors import InputError

TRUTHS = {"true": 1.0, "false": 0.0}


def truth_values(words: pd.Series) -> pd.Series:
    """Return a column of True and False, which files hold as text, as ones and zeros."""
    values = words.str.lower().map(TRUTHS).astype(float)
    if (odd := words.notna() & values.isna()).any():
        raise InputError(
            f"column {words.name!r} must hold numbers, or True and False, but has "
            f"{words[odd].iloc[0]!r} at position {odd.argmax()}; correct it"
        )
    return values


def convert_bernoulli(chunk: pd.DataFrame, estimator: object, columns: Sequence[str]) -> None:
    """Convert, in place, the columns of text that the estimator is told are Bernoulli."""
    told = getattr(estimator, "likelihoods", None)
    for name in columns if told else ():
        likelihood = told.get(name) if isinstance(told, dict) else told
        if likelihood == "bernoulli" and chunk[name].dtype == "str":
            chunk[name] = truth_values(chunk[name])
