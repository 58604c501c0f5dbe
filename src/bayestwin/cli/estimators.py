"""Estimators and prior records, from the plain values of a description."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from bayestwin.errors import InputError, listing, quote, unknown
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface import registry
from bayestwin.priors._fields import Record
from bayestwin.storage.codec import record_types
from bayestwin.tables.files.cells import tidy


def build_estimator(
    model: str, options: Mapping[str, Any], top_level: Mapping[str, Any]
) -> TwinEstimator:
    """Return a model's estimator. It checks the values of its arguments itself, when it fits."""
    if twice := options.keys() & top_level.keys():
        raise InputError(f"{listing(twice)} is also among the options; give it once")
    estimator: TwinEstimator = registry.estimator_type(model)()
    arguments, known = {**options, **top_level}, estimator.get_params(deep=False)
    for name in arguments:
        if name not in known:
            raise unknown(f"option of {model}:", name, known)
    if "prior" in arguments:
        arguments["prior"] = _prior(arguments["prior"], _records(estimator))
    if isinstance(likelihoods := arguments.get("likelihoods"), dict):
        # TOML has no tuples for keys, so a multinomial block is a list under a name of its own.
        arguments["likelihoods"] = dict(
            (tuple(map(str, value)), "multinomial") if isinstance(value, list) else (key, value)
            for key, value in likelihoods.items()
        )
    return estimator.set_params(**arguments)


def per_row_columns(estimator: TwinEstimator, given: Mapping[str, Any]) -> dict[str, str]:
    """Return the column for each of the estimator's arguments that has a value for each row."""
    columns = {name.replace("-", "_"): tidy(str(column)) for name, column in given.items()}
    for name in columns:
        if not estimator.per_row:
            raise InputError(f"this model takes no {quote(name)}, nor anything else for each row")
        if name not in estimator.per_row:
            raise unknown("argument for each row:", name, estimator.per_row)
    return columns


def _records(estimator: TwinEstimator) -> dict[str, Any]:
    types = record_types(estimator).items()
    return {name: each for name, each in types if issubclass(each, Record)}


def _prior(value: Any, records: Mapping[str, Any]) -> Any:
    """Return a prior, with a record for each table that names one. Other tables are by column."""
    if isinstance(value, list):
        return [_prior(each, records) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("record"), str):
        return _record(
            value["record"], {key: value[key] for key in value if key != "record"}, records
        )
    if not value or not all(isinstance(each, dict) or each == "auto" for each in value.values()):
        raise InputError(
            f"a prior with the keys {listing(value)} needs the key 'record' too; choose from "
            f"{listing(records, 20)}"
        )
    return {column: _prior(each, records) for column, each in value.items()}


def _record(name: str, values: Mapping[str, Any], records: Mapping[str, Any]) -> Any:
    if name not in records:
        raise unknown("prior record", name, records)
    required = {
        field.name: field.default is MISSING and field.default_factory is MISSING
        for field in fields(records[name])
    }
    for key in values:
        if key not in required:
            raise unknown(f"field of {name}:", key, required)
    if lacking := [key for key in required if required[key] and key not in values]:
        raise InputError(f"the prior {name} also needs {listing(lacking)}")
    return records[name](**{key: _field(value, records) for key, value in values.items()})


def _field(value: Any, records: Mapping[str, Any]) -> Any:
    """Return a record's field, which may be a list or a table, with any records in it built."""
    if isinstance(value, list):
        return [_field(each, records) for each in value]
    if not isinstance(value, dict) or isinstance(value.get("record"), str):
        return _prior(value, records)
    return {key: _field(each, records) for key, each in value.items()}
