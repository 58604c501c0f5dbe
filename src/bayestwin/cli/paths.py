"""Checks on where output goes, made before any time is spent on it."""

import os
from pathlib import Path

from bayestwin.errors import InputError


def require_place(path: Path) -> None:
    """Refuse ``-`` for what cannot go to standard output."""
    if path == Path("-"):
        raise InputError("this cannot go to standard output ('-'); name a place, or use --json")


def require_writable(path: Path | None, *inputs: object) -> None:
    """Refuse a file that has no folder, or that would take the place of one of the inputs."""
    if path is None:
        return
    require_place(path)
    if not os.path.isdir(path.parent) or os.path.isdir(path):  # noqa: PTH112 - never raises
        cause = "it is a folder" if os.path.isdir(path) else "its folder does not exist"  # noqa: PTH112
        raise InputError(f"cannot write {str(path)!r}: {cause}; choose another place")
    require_apart([path], *inputs)


def require_apart(outputs: list[Path], *inputs: object) -> None:
    """Refuse to write over a file that is being read, under whatever name."""
    read = [each for each in inputs if isinstance(each, str | Path) and os.path.exists(each)]  # noqa: PTH110 - never raises
    for path in outputs:
        if os.path.exists(path) and any(map(path.samefile, read)):  # noqa: PTH110
            raise InputError(f"writing {str(path)!r} would destroy an input; choose another place")
