"""The errors and the warning that bayestwin raises on purpose, and the parts of their messages."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

_LONGEST_QUOTE = 80


@dataclass(frozen=True)
class Option:
    """An argument that a message names, and perhaps a value for it: ``decimal=','``.

    ``python`` spells a value that has no literal, such as a function.
    """

    name: str
    value: Any = ...
    python: str | None = None

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.python or repr(self.value)}"


@dataclass(frozen=True)
class Row:
    """A row that a message names, by its position from 0 among the rows given."""

    position: int

    def __str__(self) -> str:
        return f"at position {self.position}"


@dataclass(frozen=True)
class Model:
    """An estimator that a message names, by its class name."""

    name: str

    def __str__(self) -> str:
        return self.name


type Part = str | Option | Row | Model


class Message(str):
    """Text for a user of Python, which keeps its parts so that another interface can word them.

    An error, a warning or a note may be one. Join messages by making them parts of another, since
    an f-string keeps only the text.

    >>> Message("set ", Option("decimal", ","), " if 1,5 is a number")
    "set decimal=',' if 1,5 is a number"
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: object) -> Self:
        """Join text, options, rows, models, other messages and errors."""
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(inner for part in parts for inner in _parts_of(part))
        return message

    def worded(self, spell: Callable[[Option | Row | Model], Part]) -> "Message":
        """Return the message with each part that is not text replaced by what ``spell`` gives."""
        return Message(*(part if isinstance(part, str) else spell(part) for part in self.parts))


def _parts_of(piece: object) -> tuple[Part, ...]:
    if isinstance(piece, InputError | BayestwinWarning) and piece.args:
        piece = piece.args[0]
    if isinstance(piece, Message):
        return piece.parts
    return (piece if isinstance(piece, Option | Row | Model) else str(piece),)


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy.

    Its arguments are the parts of a `Message`.

    Attributes
    ----------
    option, value
        The first argument that the message names and the value that it offers, or None.
    row
        The position of the first row that the message names, or None.
    """

    def __init__(self, *parts: object) -> None:
        super().__init__(message := Message(*parts))
        option = next((part for part in message.parts if isinstance(part, Option)), None)
        self.option = option.name if option else None
        self.value = option.value if option and option.value is not ... else None
        self.row = next((int(p.position) for p in message.parts if isinstance(p, Row)), None)


class ImproperPosteriorError(InputError):
    """The prior is improper and these rows do not make the posterior proper."""


class NotSavedError(InputError):
    """An answer needs the model's code or its rows, which its file does not keep."""


class BayestwinWarning(UserWarning):
    """The answer stands, but something about the input or the run deserves a look."""


def warn(message: object, *more: object) -> None:
    """Give a `BayestwinWarning` of these parts of a `Message`, pointing at the caller's code."""
    ours = (str(Path(__file__).parent),)
    warnings.warn(BayestwinWarning(Message(message, *more)), stacklevel=2, skip_file_prefixes=ours)


def quote(value: object) -> str:
    """Quote a cell or a name for a message, cutting a long one short."""
    long = isinstance(value, str) and len(value) > _LONGEST_QUOTE
    return repr(f"{str(value)[: _LONGEST_QUOTE - 1]}…" if long else value)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [quote(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a name that is not among the known ones, offering the nearest."""
    choices = list(known)
    folded = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = (
        f"did you mean {quote(folded[nearest[0]])}?"
        if nearest
        else f"choose from {listing(choices, 20)}"
    )
    return InputError(f"unknown {kind} {quote(name)}; {hint}")
