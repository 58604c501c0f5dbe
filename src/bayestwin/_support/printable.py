"""The user's text, made safe to show on a terminal, in a plot or in a page."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spell out the control characters, which would break a line or drive a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))
