"""Groups of flags that several commands share. Each turns into keys of a description."""

import inspect
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from bayestwin.errors import InputError


def _option(panel: str) -> Callable[..., Any]:
    def option(metavar: str, text: str, *names: str) -> Any:
        return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)

    return option


_model, _read, _sampling = _option("Columns and model"), _option("Reading"), _option("Sampling")

PerRow = Annotated[
    list[str] | None,
    _model(
        "NAME=COL",
        "The column of trials, exposure, precision_weight or standard_error (repeatable).",
    ),
]


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value not in (None, [], {})}


def pairs(flag: str, words: Sequence[str] | None, form: str) -> dict[str, str]:
    """Read words such as ``zip=text``. The last sign divides, for a column's name may hold one."""
    for word in words or ():
        if "=" not in word:
            raise InputError(f"{flag} takes {form}, not {word!r}")
    return {key: value for key, _, value in (word.rpartition("=") for word in words or ())}


def _value(flag: str, text: str) -> Any:
    """Read a TOML value, or else take a bare word as text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.lstrip().startswith(("{", "[")):
            raise InputError(f"{flag} {text!r} is not valid TOML: {error}") from None
        return {"True": True, "False": False}.get(text, text)


def option_values(words: Sequence[str] | None) -> dict[str, Any]:
    """Read the words of ``--option`` as an estimator's arguments."""
    options = {}
    for word in words or ():
        key, sign, text = word.partition("=")
        if not sign:
            raise InputError(f"--option takes KEY=VALUE, not {word!r}")
        options[key.strip().replace("-", "_")] = _value("--option", text)
    return options


@dataclass(frozen=True)
class ModelFlags:
    """Which columns to use, and the estimator's arguments."""

    target: Annotated[
        str | None,
        _model(
            "COL",
            "The column to predict or, without predictors, to model. Decimals are refused as "
            "classes if they have over 20 values, or more than half as many as rows, unless "
            "--types COL=text.",
        ),
    ] = None
    columns: Annotated[
        list[str] | None,
        _model("COL", "Use this column (repeat for more). Default: all.", "--column", "-c"),
    ] = None
    drop: Annotated[list[str] | None, _model("COL", "Leave this column out (repeatable).")] = None
    weights: Annotated[str | None, _model("COL", "How many copies of each row to count.")] = None
    per_row: PerRow = None
    groups: Annotated[
        list[str] | None,
        _model(
            "COL[=SLOPE]",
            "For multilevel: a column of groups, or a:b or a/b, and perhaps a column whose slope "
            "varies between them (repeatable).",
        ),
    ] = None
    by: Annotated[
        str | None,
        _model(
            "COL",
            "For regressions: predict each of these groups from the others. It is one of --groups, "
            "or else a column that is not fitted.",
        ),
    ] = None
    formula: Annotated[
        str | None, _model("TEXT", "For formula: such as 'cured ~ dose + (1|clinic)'.")
    ] = None
    family: Annotated[
        str | None,
        _model(
            "NAME",
            "For formula: gaussian (default), bernoulli, binomial, poisson, negativebinomial, ...",
        ),
    ] = None
    link: Annotated[
        str | None, _model("NAME", "For formula: such as log or probit. Default: the family's.")
    ] = None
    prior: Annotated[
        str | None,
        _model(
            "PRIOR",
            "auto, reference, or a record: '{record=\"Laplace\", coef_scale=2}'.",
            "--prior",
        ),
    ] = None
    likelihoods: Annotated[
        list[str] | None,
        _model(
            "COL=NAME",
            "For naive Bayes: gaussian, lognormal, categorical, bernoulli, poisson, multinomial, "
            "text (to count words), evidence, ... (repeatable). A name alone serves every column.",
            "--likelihood",
        ),
    ] = None
    options: Annotated[
        list[str] | None,
        _model(
            "KEY=VALUE", "An estimator's argument, such as missing=drop (repeatable).", "--option"
        ),
    ] = None

    def keys(self) -> dict[str, Any]:
        """Return the top-level keys of a description."""
        likelihoods: Any = self.likelihoods
        if likelihoods and len(likelihoods) == 1 and "=" not in likelihoods[0]:
            likelihoods = likelihoods[0]
        else:
            likelihoods = pairs("--likelihood", likelihoods, "COL=NAME, or one NAME alone")
        prior = None if self.prior is None else _value("--prior", self.prior)
        per_row = pairs("--per-row", self.per_row, "NAME=COL")
        groups: dict[str, list[str]] = {}
        for word in self.groups or ():
            column, *slope = word.rsplit("=", 1)
            groups.setdefault(column, []).extend(slope)
        parsed = {
            "groups": groups,
            "likelihoods": likelihoods,
            "options": option_values(self.options),
            "prior": prior,
        }
        return _given(vars(self) | parsed | {"per_row": per_row})


@dataclass(frozen=True)
class ReadFlags:
    """A flag for each field of `ReadOptions`. Unless given, the file's own evidence decides."""

    encoding: Annotated[str | None, _read("NAME", "Such as utf-8, cp1252 or gbk.")] = None
    delimiter: Annotated[
        str | None, _read("CHAR", "One character, or comma, semicolon, tab or space.")
    ] = None
    quote: Annotated[str | None, _read("CHAR", "What encloses cells, or none.")] = None
    decimal: Annotated[str | None, _read("CHAR", "The decimal mark.")] = None
    thousands: Annotated[str | None, _read("CHAR", "The thousands mark.")] = None
    header: Annotated[int | None, _read("ROW", "The row of names, from 1; 0 for none.")] = None
    sheet: Annotated[str | None, _read("NAME", "The sheet of a workbook.")] = None
    skip_rows: Annotated[list[int] | None, _read("ROW", "Leave this row out (repeatable).")] = None
    missing: Annotated[
        list[str] | None, _read("WORD", "This also means a missing cell (repeatable).")
    ] = None
    not_missing: Annotated[
        list[str] | None, _read("WORD", "This is a real level here (repeatable).")
    ] = None
    types: Annotated[
        list[str] | None,
        _read("COL=TYPE", "Read as number, text, label, verbatim or date (repeatable)."),
    ] = None
    letter_case: Annotated[
        str | None, _read("HOW", "Levels that differ only in case: refuse, keep or lower.")
    ] = None
    repeated_names: Annotated[
        str | None, _read("HOW", "Columns of the same name: refuse or number.")
    ] = None
    repeated_header: Annotated[
        str | None, _read("HOW", "A row that repeats the header: refuse, skip or keep.")
    ] = None
    totals: Annotated[
        str | None, _read("HOW", "Rows of totals or means: refuse, skip or keep.")
    ] = None
    short_rows: Annotated[str | None, _read("HOW", "Rows with too few cells: refuse or pad.")] = (
        None
    )
    percent: Annotated[str | None, _read("HOW", "10% is 10 (points) or 0.1 (fraction).")] = None

    def keys(self) -> dict[str, Any]:
        """Return the ``[read]`` table of a description."""
        return _given(
            vars(self) | {"types": pairs("--types", self.types, "COL=number or COL=text")}
        )


@dataclass(frozen=True)
class SamplingFlags:
    """How to run and judge the PyMC twin."""

    seed: Annotated[int | None, _sampling("N", "Default: a fresh one, which is reported.")] = None
    draws: Annotated[int | None, _sampling("N", "Draws to keep in each chain. Default: 1000.")] = (
        None
    )
    chains: Annotated[int | None, _sampling("N", "Default: 4.")] = None
    tune: Annotated[int | None, _sampling("N", "Draws to discard first.")] = None
    sampler: Annotated[str | None, _sampling("NAME", "nutpie (default), pymc or smc.")] = None
    form: Annotated[
        str | None, _sampling("NAME", "The PyMC model to sample: collapsed (default) or textbook.")
    ] = None
    false_alarm_rate: Annotated[
        float | None, _sampling("RATE", "The chance that a right answer fails. Default: 0.001.")
    ] = None
    detect: Annotated[
        float | None, _sampling("SDS", "Draw until an error of this size would show, such as 0.05.")
    ] = None

    def keys(self) -> dict[str, Any]:
        """Return the ``[sampling]`` table of a description."""
        return _given(vars(self))


def with_groups[R](command: Callable[..., R]) -> Callable[..., R]:
    """Show Typer each field of a command's dataclass parameters as a flag of its own."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    flat = [parameter for parameter in own if parameter.name not in groups]
    for group in groups.values():
        flat += inspect.signature(group).parameters.values()

    @wraps(command)
    def gathered(**values: Any) -> R:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        return command(**values)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered
