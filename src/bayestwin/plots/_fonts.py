"""Find installed fonts for the characters that Matplotlib's own font lacks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from matplotlib import font_manager

DEFAULT = "DejaVu Sans"
REMEDY = "install a font that has those characters, such as Noto Sans CJK (fonts-noto-cjk)"

_PREFERRED = ("Noto Sans CJK SC", "Source Han Sans SC", "PingFang SC", "Microsoft YaHei")


def _covered(family: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(
        font_manager.findfont(font_manager.FontProperties(family=[family]))
    )
    return {character for character in characters if font.get_char_index(ord(character))}


def _known_families() -> list[str]:
    names = {
        font.name
        for font in font_manager.fontManager.ttflist
        # The Last Resort font claims every character, and draws a box for each.
        if font.weight in (400, "normal") and not font.name.startswith("Last Resort")
    }
    return sorted(names, key=lambda name: (name not in _PREFERRED, "Sans" not in name, name))


def _families() -> Iterator[str]:
    """Yield the fonts in Matplotlib's cache, and then those installed since it was built."""
    known = _known_families()
    yield from known
    listed = {font.fname for font in font_manager.fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - listed:
        with suppress(OSError, RuntimeError, NotImplementedError):
            font_manager.fontManager.addfont(path)
    yield from (name for name in _known_families() if name not in known)


@cache
def families_for(characters: frozenset[str]) -> tuple[list[str], str]:
    """Return the font families to try in turn, and the characters that none of them has."""
    missing = {character for character in characters if not character.isspace()}
    missing -= _covered(DEFAULT, missing)
    chosen = [DEFAULT]
    for family in _families() if missing else ():
        if covered := _covered(family, missing):
            chosen.append(family)
            if not (missing := missing - covered):
                break
    return chosen, "".join(sorted(missing))
