"""The library's messages name arguments. Here they become flags, or a description's keys."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from bayestwin.cli.flags import ReadFlags, SamplingFlags
from bayestwin.errors import Message, Model, Option, Part, Row
from bayestwin.interface import registry

if TYPE_CHECKING:
    from bayestwin.auditing import Audit
    from bayestwin.comparison.result import Comparison

type Rewording = Callable[[object], str]

_READ, _SAMPLING = ({field.name for field in fields(group)} for group in (ReadFlags, SamplingFlags))
_OWN_FLAGS = {
    "prior": "--prior",
    "loss": "--loss",
    "level": "--level",
    "groups": "--groups",
    "by": "--by",
    "formula": "--formula",
    "family": "--family",
    "link": "--link",
    "likelihoods": "--likelihood",
    "sample_weight": "--weights",
    "names": "--name",
    "transforms": "--transform",
}


def _table_of(option: Option) -> str:
    """Return the table of a description in which an argument belongs; the top has no name."""
    name = option.name
    if name in _READ and not (name == "missing" and isinstance(option.value, str)):
        return "read"  # the reader's `missing` is a list, and an estimator's a word
    if name in _SAMPLING:
        return "sampling"
    if name in _OWN_FLAGS:
        return ""
    per_row = (registry.estimator_type(model).per_row for model in registry.BUILT_IN)
    return "per_row" if any(name in names for names in per_row) else "options"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


def _flag(option: Option) -> str:
    name, value, table = option.name, option.value, _table_of(option)
    if table == "per_row":
        return f"--per-row {name}=COL"
    if table == "options":
        word = "..." if value is ... else value if isinstance(value, str) else _toml(value)
        return f"--option {shlex.quote(f'{name}={word}')}"
    flag = _OWN_FLAGS.get(name, f"--{name.replace('_', '-')}")
    if value is ...:
        return flag
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    words = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(word))}" for word in words)


def _key(option: Option) -> str:
    name, value, table = option.name, option.value, _table_of(option)
    key = f"{table}.{name}" if table else name.replace("sample_weight", "weights")
    if isinstance(value, Mapping):
        return ", ".join(f"{key}.{_toml(k)} = {_toml(v)}" for k, v in value.items())
    return key if value is ... or table == "per_row" else f"{key} = {_toml(value)}"


def _reworded(message: object, spell: Callable[[Option], str]) -> str:
    def word(part: Option | Row | Model) -> Part:
        if isinstance(part, Model) and (name := registry.name_of(part.name)):
            return f"`{name}`"
        return spell(part) if isinstance(part, Option) else part

    return str(Message(message).worded(word))


def as_flags(message: object) -> str:
    """Word a message, an error or a warning for the command line.

    >>> as_flags(Message("set ", Option("letter_case", "lower"), " if they are one level"))
    'set --letter-case lower if they are one level'
    """
    return _reworded(message, _flag)


def as_keys(message: object) -> str:
    """Word a message, an error or a warning for the author of a description.

    >>> as_keys(Message("set ", Option("letter_case", "lower"), " if they are one level"))
    'set read.letter_case = "lower" if they are one level'
    """
    return _reworded(message, _key)


def reworded_audit(audit: "Audit", reword: Rewording) -> "Audit":
    """Return an audit whose reasons offer flags or keys."""
    checks = [replace(check, reasons=[*map(reword, check.reasons)]) for check in audit.checks]
    return replace(audit, checks=checks)


def reworded_comparison(result: "Comparison", reword: Rewording) -> "Comparison":
    """Return a comparison whose reasons, notes and warnings offer flags or keys."""
    table, check = result.table.copy(), result.predictive_check
    table.attrs["notes"] = [*map(reword, result.notes)]
    check = replace(
        check, warnings=[*map(reword, check.warnings)], notes=[*map(reword, check.notes)]
    )
    audit = reworded_audit(result.audit, reword)
    return replace(result, table=table, audit=audit, predictive_check=check)
