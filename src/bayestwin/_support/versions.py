"""A pickle serves the version that wrote it, and no other."""

from functools import cache
from typing import Any

from bayestwin.errors import InputError

_STAMP = "_bayestwin_version"


@cache
def library_version() -> str:
    """Return the version of the installed package."""
    from importlib.metadata import version

    return version("bayestwin")


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """Return an object's attributes, to be pickled, with this version among them."""
    return state | {_STAMP: library_version()}


def unstamped(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that `stamped` was given, or refuse those of another version."""
    if _STAMP not in state:
        raise InputError(
            "this pickle is from an earlier bayestwin; make a model file of it with "
            "'bayestwin convert old.pkl new.btwin'"
        )
    if state[_STAMP] != library_version():
        raise InputError(
            f"this pickle is from bayestwin version {state[_STAMP]}, and this is "
            f"{library_version()}; open it with that version, and call bayestwin.save"
        )
    return {name: value for name, value in state.items() if name != _STAMP}
