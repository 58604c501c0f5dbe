"""The errors and the warning that bayestwin raises on purpose."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class ImproperPosteriorError(InputError):
    """The prior is improper and these rows do not make the posterior proper."""


class BayestwinWarning(UserWarning):
    """The answer stands, but something about the input or the run deserves a look."""


def warn(message: str) -> None:
    """Give a `BayestwinWarning` that points at the caller's own code."""
    ours = (str(Path(__file__).parent),)
    warnings.warn(message, BayestwinWarning, stacklevel=2, skip_file_prefixes=ours)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a name that is not among the known ones, offering the nearest."""
    choices = list(known)
    folded = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = (
        f"did you mean {folded[nearest[0]]!r}?"
        if nearest
        else f"choose from {listing(choices, 20)}"
    )
    return InputError(f"unknown {kind} {name!r}; {hint}")
