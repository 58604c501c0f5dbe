"""True and False, which files hold as text, for the models that take them as numbers."""

from collections.abc import Sequence

import pandas as pd

from bayestwin.errors import InputError, Row, quote

BOOLEANS = {"true": 1.0, "false": 0.0}


def boolean_values(words: pd.Series) -> pd.Series:
    """Return a column of True and False, which files hold as text, as ones and zeros."""
    values = words.str.lower().map(BOOLEANS).astype(float)
    if (odd := words.notna() & values.isna()).any():
        raise InputError(
            f"column {words.name!r} must hold numbers, or True and False, but has "
            f"{quote(words[odd].iloc[0])} ",
            Row(int(odd.argmax())),
            "; correct it",
        )
    return values


def convert_bernoulli(chunk: pd.DataFrame, estimator: object, columns: Sequence[str]) -> None:
    """Convert, in place, the columns of text that the estimator is told are Bernoulli."""
    told = getattr(estimator, "likelihoods", None)
    for name in columns if told else ():
        likelihood = told.get(name) if isinstance(told, dict) else told
        if likelihood == "bernoulli" and chunk[name].dtype == "str":
            chunk[name] = boolean_values(chunk[name])
