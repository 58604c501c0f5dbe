"""One analysis, from the keys of a description or from flags. Keys are data; none is executed."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bayestwin.cli import formulas
from bayestwin.cli.estimators import build_estimator, per_row_columns
from bayestwin.cli.sources import EXAMPLE
from bayestwin.errors import InputError, Option, listing, unknown
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface import registry
from bayestwin.interface.model_choice import require_leaving_out
from bayestwin.settings import (
    FALSE_ALARM_RATE,
    Form,
    SamplerSettings,
    check_choice,
    check_false_alarm_rate,
    fixed_seed,
)
from bayestwin.tables.files import ReadOptions

if TYPE_CHECKING:
    from bayestwin.formulas.specification import Specification

_TEXT, _NAMES, _TABLE = "text", "a list of names", "a table"
_WHOLE, _NUMBER = "a whole number", "a number"
_IS = {
    _TEXT: lambda value: isinstance(value, str),
    _NAMES: lambda value: isinstance(value, list) and all(isinstance(each, str) for each in value),
    _TABLE: lambda value: isinstance(value, dict),
    _WHOLE: lambda value: type(value) is int,
    _NUMBER: lambda value: type(value) in (int, float),
}
# For each table, its keys and what each may hold. `ReadOptions` checks its own values.
_KEYS: dict[str, dict[str, tuple[str, ...]]] = {
    "": {
        **dict.fromkeys(("title", "model", "data", "target", "weights", "by"), (_TEXT,)),
        **dict.fromkeys(formulas.KEYS, (_TEXT,)),
        **dict.fromkeys(("columns", "drop"), (_NAMES,)),
        **dict.fromkeys(("prior", "likelihoods", "loss"), (_TEXT, _TABLE)),
        **dict.fromkeys(("read", "options", "per_row", "sampling"), (_TABLE,)),
        "groups": (_TEXT, _NAMES, _TABLE),
    },
    "read": {field.name: () for field in fields(ReadOptions)},
    "sampling": {
        **dict.fromkeys(("seed", "draws", "chains", "tune"), (_WHOLE,)),
        **dict.fromkeys(("sampler", "form"), (_TEXT,)),
        **dict.fromkeys(("false_alarm_rate", "detect"), (_NUMBER,)),
    },
}


def _checked(table: Mapping[str, Any], section: str) -> Mapping[str, Any]:
    def place(section: str) -> str:
        return f"under [{section}]" if section else "at the top, before any [table]"

    for key, value in table.items():
        if key not in _KEYS[section]:
            if homes := [other for other, keys in _KEYS.items() if key in keys]:
                raise InputError(f"the key {key!r} belongs {place(homes[0])}")
            raise unknown(f"key in [{section}]:" if section else "key", key, _KEYS[section])
        kinds = _KEYS[section][key]
        if kinds and not any(_IS[kind](value) for kind in kinds):
            raise InputError(f"{key} must be {' or '.join(kinds)}, not {value!r}")
    return table


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How to run and judge the PyMC twin. The defaults are those of `bayestwin.compare`."""

    settings: SamplerSettings
    form: Form
    false_alarm_rate: float
    detect: float | None
    seed: int

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        """Check a ``[sampling]`` table, and draw a seed if it has none."""
        rest = dict(keys)
        form, rate = rest.pop("form", "collapsed"), rest.pop("false_alarm_rate", FALSE_ALARM_RATE)
        check_choice("form", form, Form)
        check_false_alarm_rate(rate)
        if (detect := rest.pop("detect", None)) is not None:
            from bayestwin.auditing import check_detectable

            check_detectable(detect)
        seed = fixed_seed(rest.pop("seed", None))
        settings = SamplerSettings(**rest)
        return cls(settings=settings, form=form, false_alarm_rate=rate, detect=detect, seed=seed)


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """A model, its data and its settings, checked as far as they can be without reading a row.

    Attributes
    ----------
    estimator, formula
        What to fit. One of them is None.
    data
        ``example:NAME``, or the path of a file.
    columns
        Empty for all but the target, the weights and those in ``drop``.
    per_row
        The column of each argument that has a value for each row.
    by
        The grouping whose groups are left out whole, if any.
    loss
        ``"zero-one"``, the path of a file, costs by action and class, or None.
    """

    title: str | None
    model: str
    estimator: TwinEstimator | None
    formula: "Specification | None"
    data: str
    read: Mapping[str, Any]
    target: str | None
    weights: str | None
    per_row: Mapping[str, str]
    columns: tuple[str, ...]
    drop: tuple[str, ...]
    by: str | None
    loss: Any
    sampling: Sampling

    @classmethod
    def of(cls, keys: Mapping[str, Any], folder: Path) -> Self:
        """Build an analysis from the keys of a description, whose paths start from ``folder``."""
        _checked(keys, "")
        for key, example in (
            ("model", listing(registry.names(), 20)),
            ("data", "a file, or 'example:NAME'"),
        ):
            if key not in keys:
                raise InputError(f"the key {key!r} is missing; give {example}")
        model, data, loss = keys["model"], keys["data"], keys.get("loss")
        if keys.get("columns") == []:
            raise InputError("columns is empty; name some, or leave the key out to use all")
        read = _checked(keys.get("read", {}), "read")
        ReadOptions.of(read)
        estimator, formula, per_row = None, None, {}
        if model == registry.FORMULA:
            formula = formulas.specification(keys)
        else:
            arguments = {k: keys[k] for k in ("prior", "likelihoods", "groups") if k in keys}
            estimator = build_estimator(model, keys.get("options", {}), arguments)
            per_row = per_row_columns(estimator, keys.get("per_row", {}))
            if "by" in keys:
                require_leaving_out(estimator, keys["by"])
            if stray := [key for key in formulas.KEYS if key in keys]:
                raise InputError(Option(stray[0]), f" is for the model formula, not {model}")
        return cls(
            title=keys.get("title"),
            model=model,
            estimator=estimator,
            formula=formula,
            data=data if data.startswith(EXAMPLE) else str(folder / data),
            read=read,
            target=keys.get("target"),
            weights=keys.get("weights"),
            per_row=per_row,
            by=keys.get("by"),
            columns=tuple(keys.get("columns", ())),
            drop=tuple(keys.get("drop", ())),
            loss=str(folder / loss) if isinstance(loss, str) and loss != "zero-one" else loss,
            sampling=Sampling.of(_checked(keys.get("sampling", {}), "sampling")),
        )

    @classmethod
    def load(cls, path: Path, sampling: Mapping[str, Any]) -> Self:
        """Read a description. ``sampling`` overrides keys of its ``[sampling]`` table."""
        try:
            keys = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}); check the path") from error
        except UnicodeError as error:
            raise InputError("this is not UTF-8 text; save the description as UTF-8") from error
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"this is not valid TOML: {error}") from error
        keys["sampling"] = {**_checked(keys, "").get("sampling", {}), **sampling}
        return cls.of(keys, path.parent)
