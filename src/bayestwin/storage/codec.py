"""Values to JSON and back. Only the listed record types can ever be built from a file."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any, get_args

import numpy as np
import pandas as pd

from bayestwin import priors
from bayestwin.errors import InputError
from bayestwin.priors._fields import Record
from bayestwin.priors._labels import Labelled
from bayestwin.storage.records import PlainRecord
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.tables.design import Design
from bayestwin.tables.table import Schema

# Renaming one of these classes, or changing its fields, takes a step in `migrations`.
_SHARED = (Design, Moments, Schema)


def record_types(estimator: Any) -> dict[str, type]:
    """Return, by name, the only dataclasses that this estimator's files may hold."""
    public = (getattr(priors, name) for name in priors.__all__)
    records = [each for each in public if isinstance(each, type) and issubclass(each, Record)]
    return {each.__name__: each for each in (*_SHARED, *records, *estimator.saved_types)}


def encode(value: Any, store: Callable[[np.ndarray], str], records: Mapping[str, type]) -> Any:
    """Return a value as strict JSON. ``store`` puts an array aside and returns its name."""

    def each(items: Any) -> list[Any]:
        return [encode(item, store, records) for item in items]

    match value:
        case np.generic():
            return encode(value.item(), store, records)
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
    if dataclasses.is_dataclass(value) and records.get(name) is type(value):
        fields = [field.name for field in dataclasses.fields(value)]
        return {
            "record": name,
            "fields": dict(zip(fields, each(getattr(value, f) for f in fields), strict=True)),
        }
    if dataclasses.is_dataclass(value):
        raise InputError(f"a {name} cannot be saved until the estimator lists it in saved_types")
    raise InputError(f"a {name} cannot be saved; use plain numbers, text and lists")


def _has_null(value: Any) -> bool:
    return value is None or (isinstance(value, tuple) and any(map(_has_null, value)))


def _takes_null(annotation: Any) -> bool:
    return annotation in (Any, NoneType) or any(map(_takes_null, get_args(annotation)))


def decode(value: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    """Invert `encode`, but leave the records plain. ``fetch`` returns the array of a name."""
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
        case {"record": str(name), "fields": dict(fields)}:
            return PlainRecord(name, {key: decode(item, fetch) for key, item in fields.items()})
        case dict():
            raise ValueError(f"unknown entry {str(value)[:60]}")
    return value


def instance(record: PlainRecord, types: Mapping[str, type]) -> Any:
    """Return the dataclass that a record describes, which must be one of ``types``."""
    kind = types[record.name]
    for field in dataclasses.fields(kind):
        if _has_null(record.fields.get(field.name, ...)) and not _takes_null(field.type):
            raise ValueError(f"{record.name}.{field.name} holds null")
    return kind(**record.fields)
