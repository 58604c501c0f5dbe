"""Bambi is an optional extra."""

from importlib.util import find_spec

from bayestwin.errors import InputError


def require_bambi() -> None:
    """Refuse, naming the extra, unless Bambi is installed."""
    if find_spec("bambi") is None:
        raise InputError(
            "formulas need Bambi, which is not installed; install bayestwin with its extra, as "
            "bayestwin[formula]"
        )
