"""Values to JSON and back. Only the record types named here can ever be built from a file."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from bayestwin import priors
from bayestwin.errors import InputError
from bayestwin.priors._fields import Record
from bayestwin.priors._labels import Labelled

# These names, and the fields of their classes, are the file format. The modules are not.
_HOMES = {
    "BernoulliColumns": "sufficient_statistics.naive_bayes.records",
    "CategoricalColumn": "sufficient_statistics.naive_bayes.records",
    "ClassStatistics": "sufficient_statistics.gaussian",
    "Design": "tables.design",
    "GaussianColumns": "sufficient_statistics.naive_bayes.records",
    "GaussianStatistics": "sufficient_statistics.gaussian",
    "LassoState": "estimators.lasso",
    "LogisticState": "estimators.logistic",
    "Moments": "sufficient_statistics.moments",
    "MultinomialBlock": "sufficient_statistics.naive_bayes.records",
    "NaiveBayesStatistics": "sufficient_statistics.naive_bayes.records",
    "PoissonColumns": "sufficient_statistics.naive_bayes.records",
    "PoissonStatistics": "sufficient_statistics.poisson",
    "RegressionStatistics": "sufficient_statistics.regression",
    "Schema": "tables.table",
}


def _record_type(name: str) -> type | None:
    if name in _HOMES:
        return getattr(import_module(f"bayestwin.{_HOMES[name]}"), name)
    prior = getattr(priors, name) if name in priors.__all__ else None
    return prior if isinstance(prior, type) and issubclass(prior, Record) else None


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """Return a value as strict JSON. ``store`` puts an array aside and returns its name."""

    def each(items: Any) -> list[Any]:
        return [encode(item, store) for item in items]

    match value:
        case np.generic():
            return encode(value.item(), store)
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case Labelled() if value.labels is not None:
            array = store(np.asarray(value))
            return {"array": array, "labels": list(value.labels), "binding": value.binding}
        case np.ndarray() if value.dtype.kind in "biuf":
            return {"array": store(value)}
        case list() | np.ndarray() | pd.Index():
            return each(value)
        case tuple() | range():
            return {"tuple": each(value)}
        case Mapping() | pd.Series():
            return {
                "series" if isinstance(value, pd.Series) else "dict": each(map(list, value.items()))
            }
    name = type(value).__name__
    if dataclasses.is_dataclass(value) and _record_type(name) is type(value):
        fields = [field.name for field in dataclasses.fields(value)]
        return {"record": name, "fields": {f: encode(getattr(value, f), store) for f in fields}}
    raise InputError(f"a {name} cannot be saved; use plain numbers, text and lists")


def decode(value: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    """Invert `encode`. ``fetch`` returns the array of a name."""
    match value:
        case list():
            return [decode(item, fetch) for item in value]
        case {"float": str(text)}:
            return float(text)
        case {"array": str(name), "labels": list(labels), "binding": bool(binding)}:
            return Labelled.of(fetch(name), labels, binding)
        case {"array": str(name)}:
            return fetch(name)
        case {"tuple": list(items)}:
            return tuple(decode(items, fetch))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, fetch))
        case {"series": list(pairs)}:
            return pd.Series(dict(decode(pairs, fetch)))
        case {"record": str(name), "fields": dict(fields)} if record := _record_type(name):
            return record(**{field: decode(item, fetch) for field, item in fields.items()})
        case dict():
            raise ValueError(f"unknown entry {str(value)[:60]}")
    return value
