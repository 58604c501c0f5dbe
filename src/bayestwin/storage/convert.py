"""The estimators in a pickle from a release that wrote format 3 or earlier.

A pickled estimator holds what its model file would have held, so that is picked out and migrated.
"""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

from bayestwin.closed_form import logistic, robust
from bayestwin.errors import InputError, quote
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface import registry
from bayestwin.storage import pickled
from bayestwin.storage.archive import built
from bayestwin.storage.pickled import Placeholder
from bayestwin.storage.records import PlainModel, PlainRecord
from bayestwin.sufficient_statistics.naive_bayes.sample import RowSample
from bayestwin.tables.table import Table

_OLDEST_FORMAT = 1  # a pickle states none, and the step to format 3 only fills gaps
_PREDICTION_OPTIONS = {"class_prior", "estimate", "unseen", "variance_ddof"}
_ROWS = {"BayesianLogisticRegression": logistic.Rows, "BayesianRobustRegression": robust.Rows}
_BY_HAND = "open it with the bayestwin that wrote it, and call bayestwin.save on the estimator"

_plain = partial(
    pickled.plain,
    caches={
        "Design": {"terms"},
        "GaussianColumns": {"pooled"},
        "MultilevelStatistics": {"columns", "factors", "pooled_fit"},
        "NaiveBayesStatistics": {"layout"},
        "Table": {"kinds"},
        "TextColumn": {"_vocabulary"},
        "WeightedStatistics": {"layout"},
    },
)


def convert(path: Path) -> TwinEstimator | dict[Any, TwinEstimator | None]:
    """Return the estimator in a pickle or, for a dict, each key's: None where it has none."""
    shown = repr(str(path))
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {shown}: {error.strerror}") from error
    if content.startswith(b"PK"):
        raise InputError(f"{shown} is a zip file, not a pickle; a model file needs no converting")
    try:
        held = pickled.unpickled(content)
    except Exception as error:  # pickle's manual names no closed list
        raise InputError(
            f"{shown} is not a pickle, or is truncated, damaged or compressed other than by gzip"
        ) from error
    if _is_estimator(held):
        return _estimator(held, shown)
    if isinstance(held, Placeholder) and held.module == "collections":
        held = held.items
    if isinstance(held, dict) and any(map(_is_estimator, held.values())):
        return {
            (key := _plain(raw)): _estimator(each, f"{quote(key)} in {shown}")
            if _is_estimator(each)
            else None
            for raw, each in held.items()
        }
    kind = f"{held.module}.{held.name}" if isinstance(held, Placeholder) else type(held).__name__
    raise InputError(
        f"{shown} holds a {kind}, not one of bayestwin's estimators or a dict of them; {_BY_HAND}"
    )


def _is_estimator(value: Any) -> bool:
    return isinstance(value, Placeholder) and value.module.startswith("bayestwin.estimators.")


def _estimator(old: Placeholder, shown: str) -> TwinEstimator:
    """Return the current estimator with the fit of a pickled one."""
    try:
        attributes = old.state
        if "_solution" not in attributes:
            raise InputError("it was never fitted, and a model file holds a fit")
        if "_bayestwin_version" in attributes:
            raise InputError(f"it is from version {attributes['_bayestwin_version']}; {_BY_HAND}")
        kind = registry.estimator_type(registry.name_of(old.name) or old.name)
        fitted_with = attributes["_fitted_with"]
        latest = {name: attributes[name] for name in _PREDICTION_OPTIONS & fitted_with.keys()}
        model = PlainModel(old.name, _plain(fitted_with | latest), _state(old.name, attributes))
        arguments, state = built(kind, model, _OLDEST_FORMAT, RowSample, Table)
        return kind(**arguments).restore(state, *_rows(kind, attributes))
    except InputError as error:
        raise InputError(f"cannot convert {shown}: ", error) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{shown} makes no model ({error!r}); {_BY_HAND}") from error


def _state(estimator: str, attributes: dict[str, Any]) -> PlainRecord:
    """Return the record that the estimator would have saved, but for what needs its rows."""
    state = _plain(attributes["_fit" if estimator in _ROWS else "_statistics"])
    draws = _plain(attributes.get("_draws"))
    solved = getattr(attributes["_solution"], "state", None) or {}
    legacy = attributes.get("_legacy", True)  # its release integrated two parameters at most
    if estimator in _ROWS:
        state["draws"] = draws
        if legacy and draws is not None and len(state["mode"]) > 2:
            state["obstacle"] = "The posterior was saved as its mode and its draws."
    elif estimator == "BayesianLasso":
        return PlainRecord("LassoState", {"statistics": state, "draws": draws, "legacy": legacy})
    elif "weights" in solved:  # WeightedNaiveBayes had learnt them from its sample
        state["sample"] = None
        state["saved_weights"], state["saved_counts"] = _plain(solved["weights"])
    return state


def _rows(kind: type[TwinEstimator], attributes: dict[str, Any]) -> tuple[Any, ...]:
    """Return, in a tuple, the rows that a logistic or robust fit kept to integrate over later."""
    if (rows_type := _ROWS.get(kind.__name__)) is None:
        return ()
    posterior = attributes["_solution"].state["posterior"].state
    density = posterior["density"].state if "density" in posterior else posterior
    if density["rows"] is None:
        return ()
    names = {field.name for field in dataclasses.fields(rows_type)}
    fields = {name: each for name, each in density["rows"].state.items() if name in names}
    return (rows_type(**built(kind, PlainModel("", _plain(fields), None), _OLDEST_FORMAT)[0]),)
