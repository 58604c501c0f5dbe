"""Estimators and prior records, from the plain values of a description."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from bayestwin import priors
from bayestwin.errors import InputError, listing, unknown
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface import registry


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
        arguments["prior"] = _prior(arguments["prior"])
    if isinstance(likelihoods := arguments.get("likelihoods"), dict):
        # TOML has no tuples for keys, so a multinomial block is a list under a name of its own.
        arguments["likelihoods"] = dict(
            (tuple(map(str, value)), "multinomial") if isinstance(value, list) else (key, value)
            for key, value in likelihoods.items()
        )
    return estimator.set_params(**arguments)


def _records() -> dict[str, Any]:
    public = {name: getattr(priors, name) for name in priors.__all__}
    return {name: each for name, each in public.items() if is_dataclass(each)}


def _prior(value: Any) -> Any:
    """Turn each table that names a ``record`` into that record. Other tables are by column."""
    if isinstance(value, list):
        return [_prior(each) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("record"), str):
        return _record(value["record"], {key: value[key] for key in value if key != "record"})
    if not value or not all(isinstance(each, dict) or each == "auto" for each in value.values()):
        raise InputError(
            f"a prior with the keys {listing(value)} needs the key 'record' too; choose from "
            f"{listing(_records(), 20)}"
        )
    return {column: _prior(each) for column, each in value.items()}


def _record(name: str, values: Mapping[str, Any]) -> Any:
    if name not in (records := _records()):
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
    inner = {key: _prior(value) for key, value in values.items() if isinstance(value, list)}
    return records[name](**{**values, **inner})
