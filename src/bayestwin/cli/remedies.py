"""The library words its remedies as Python. Here they become flags, or a description's keys."""

import ast
import json
import re
import shlex
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from bayestwin.cli.flags import ReadFlags

_READ = {field.name for field in fields(ReadFlags)}
_OPTIONS = {"estimate", "fit_intercept", "missing", "noise_variance"}
_AUDIT = {"names": "--name", "transforms": "--transform"}
_PHRASES = {
    "pass loss.T": "transpose the table",
    "names= and transforms=": "--name and --transform",
    "with transforms=": "with --transform",
    "numpy.square": "square",
    "sample() estimates": "`bayestwin compare` estimates",
    "with BayesianGaussian": "with `gaussian`",
    "to allow for levels that have no rows yet, declare them in a categorical dtype when "
    "fitting": "fit again on rows that have every level",
    " To count a level that has no rows, declare it with a categorical dtype.": "",
}

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_VALUE = rf"{_QUOTED}|\[{_QUOTED}\]|\{{{_QUOTED}: (?:{_QUOTED}|[^{{}}]+)\}}|True|False|\d+"
# Quoted text is matched first, and left alone: it is the user's, whatever it looks like.
_PIECES = re.compile(
    rf"(?<![\w=]){_QUOTED}|\b(?P<key>[a-z_]+)=(?P<value>{_VALUE})"
    rf"|(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    rf"|\bset (?:the )?(?P<bare>{'|'.join(sorted(_READ))})\b(?!=)"
)
_FUNCTIONS = {"numpy.square": "'square'", "lambda L: L @ L.mT": "'cholesky'"}


def _section(key: str, value: Any) -> str | None:
    if key in _OPTIONS and not isinstance(value, list):  # the reader's `missing` is a list
        return "options"
    return "read" if key in _READ else None


def _flag(key: str, value: Any) -> str | None:
    flag = _AUDIT.get(key, f"--{key.replace('_', '-')}")
    if value is None:
        return flag
    if isinstance(value, dict):
        word = "=".join(*value.items())
    else:
        word = str(value[0] if isinstance(value, list) else value)
    if _section(key, value) == "options":
        return f"--option {key}={word.lower()}"
    known = key in _READ or key in _AUDIT or key == "prior"
    return f"{flag} {shlex.quote(word)}" if known else None


def _key(key: str, value: Any) -> str | None:
    if value is None:
        return f"read.{key}"
    if isinstance(value, dict):
        ((column, value),) = value.items()
        return f"read.{key}.{_toml(column)} = {_toml(value)}"
    section = _section(key, value)
    return section and f"{section}.{key} = {_toml(value)}"


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _reword(message: str, spell: Callable[[str, Any], str | None]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found["phrase"]:
            return _PHRASES[found["phrase"]]
        if found["bare"]:
            return found[0].removesuffix(found["bare"]) + str(spell(found["bare"], None))
        if not found["key"]:
            return found[0]
        source = found["value"]
        for function, name in _FUNCTIONS.items():
            source = source.replace(f": {function}}}", f": {name}}}")
        try:
            return spell(found["key"], ast.literal_eval(source)) or found[0]
        except (ValueError, SyntaxError, TypeError):
            return found[0]

    return _PIECES.sub(replacement, message)


def as_flags(message: str) -> str:
    """Reword a message for the command line.

    >>> as_flags("set letter_case='lower' if they are one level")
    'set --letter-case lower if they are one level'
    """
    return _reword(message, _flag)


def as_keys(message: str) -> str:
    """Reword a message for the author of a description.

    >>> as_keys("set letter_case='lower' if they are one level")
    'set read.letter_case = "lower" if they are one level'
    """
    return _reword(message, _key)
