"""Every answer that a fitted estimator gives. A new public method or attribute enrols itself."""

import dataclasses
import inspect
import warnings
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import bayestwin as bt
from bayestwin.marginals import Marginal, Marginals
from bayestwin.posterior import Density, Posterior

NO_ANSWERS = {
    *("fit", "partial_fit", "merge"),  # they learn
    *("sample", "pymc_model", "pymc_data", "keep_draws"),  # the PyMC twin
    # What a subclass supplies or calls.
    *("class_codes", "commit", "counted_rows", "fitted_table", "new_rows", "restore"),
    *("saved_state", "saved_types", "solution_", "solve", "statistics_", "statistics_of"),
    *("summarise", "twin_pair"),
}
LEVELS = [0.025, 0.5, 0.975]


@dataclasses.dataclass
class Answer:
    """What a call gave, as arrays by name, with all that it told the user. Or else its refusal."""

    values: dict
    notes: list
    refusal: str = ""


def _arguments(model, X, y):
    """Return, by a parameter's name, a function that gives a value for it."""

    def labels():
        return model.summary().index

    def factor():
        found = X.select_dtypes(exclude="number") if isinstance(X, pd.DataFrame) else None
        return "x0" if found is None or found.empty else found.columns[0]

    return {
        "X": lambda: X,
        "y": lambda: y,
        "column": lambda: X.columns[-2],
        "factor": factor,
        "loss": lambda: "zero-one",
        "names": lambda: list(X.columns),
        "n_rows": lambda: 5,
        "parameters": lambda: model.posterior_.probes(2, 0),
        "penalties": lambda: [0.1, 3.0],
        "rng": lambda: np.random.default_rng(0),
        "sample_weight": lambda: None,
        "seed": lambda: 0,
        "weights": lambda: {labels()[0]: 1.5} | {labels()[-1]: -0.5},
    }


def calls(model, other, X, y):
    """Return, by name, a call of each public member, and of the functions of two fits.

    ``other`` is a fit of the same family on other rows.
    """
    arguments, found = _arguments(model, X, y), {}

    def call(name, **options):
        if not hasattr(type(model), name) or not inspect.isroutine(getattr(type(model), name)):
            return getattr(model, name, None)
        parameters = inspect.signature(method := getattr(model, name)).parameters
        needed = [
            key
            for key, each in parameters.items()
            if key in ("X", "y") or (each.default is each.empty and each.kind != each.VAR_KEYWORD)
        ]
        return method(**{key: arguments[key]() for key in needed} | options)

    for name in sorted({*dir(type(model))} - {*dir(BaseEstimator)} - NO_ANSWERS):
        if not name.startswith(("_", "set_")):
            found[name] = partial(call, name)
    found["bayes_estimate(absolute)"] = partial(call, "bayes_estimate", loss="absolute")
    for function in (bt.difference, bt.ratio):
        found[function.__name__] = lambda f=function: f(model, other, model.summary().index[-1])
    found["compare_models"] = lambda: bt.compare_models({"a": model, "b": model}, X, y)
    return found


def answer(call):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", bt.BayestwinWarning)
        try:
            value = call()
            values = dict(_arrays(value, ""))
        except bt.InputError as error:
            return Answer({}, [], str(error))
    notes = [*getattr(value, "attrs", {}).get("notes", ()), *getattr(value, "notes", ())]
    return Answer(values, [*notes, *(str(each.message) for each in warned)])


def _arrays(value, name):
    """Yield the name and the array of each part of a result."""
    match value:
        case pd.DataFrame():
            yield f"{name}/index", np.array(list(map(str, value.index)))
            parts = dict(value.items())
        case pd.Series():
            yield f"{name}/index", np.array(list(map(str, value.index)))
            yield name, np.asarray(value.to_numpy())
            return
        case Marginal() | Marginals():
            shape = np.shape(mean := value.mean())
            levels = np.reshape(LEVELS, (-1,) + (1,) * len(shape))
            parts = {"mean": mean, "sd": value.sd(), "quantiles": value.quantile(levels)}
        case Posterior():
            parts = {"map": value.mode(), "marginals": value.marginals}
        case Density():
            parts = {"map": value.mode()}
        case Mapping():
            parts = value
        case list() | tuple():
            parts = dict(enumerate(value))
        case _ if dataclasses.is_dataclass(value):
            parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case None | str() | int() | float() | np.generic() | np.ndarray() | pd.Index():
            yield name, np.asarray(value)
            return
        case _:
            raise TypeError(f"say how to read a {type(value).__name__}, or list it in NO_ANSWERS")
    for key, part in parts.items():
        yield from _arrays(part, f"{name}/{key}")
