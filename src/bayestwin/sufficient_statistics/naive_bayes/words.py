"""Split free text of any script into words."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import pairwise

from bayestwin.errors import InputError, Option

# Thai and Lao, Myanmar, Khmer, kana and Han, which are written without spaces between words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_ASCII_WORD = re.compile(r"\w\w+")
_UNSEEN = dict.fromkeys([0xAD, 0x200D, *range(0xFE00, 0xFE10)])  # hyphenation hints, glyph choices


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a run of unspaced letters or else a word, and of one letter."""
    # Python's \w leaves out vowel signs and other combining marks.
    every = map(chr, range(0x300, 0x20000))
    marks = "".join(each for each in every if unicodedata.category(each)[0] == "M")
    letter, spaced = rf"(?=\w)[{_UNSPACED}][{marks}]*", rf"[^\W{_UNSPACED}]"
    run = rf"((?:{letter})+)|({spaced}(?:{spaced}|[{marks}]|\u200c(?=\w))*)"
    return re.compile(run), re.compile(letter)


def split_words(text: str) -> list[str]:
    """Return a text's words in lower case. In a script without spaces: letters, and their pairs.

    A lone digit, or a lone letter of an alphabet with capitals, is no word.

    >>> split_words("A café: खाना अच्छा है, 很好吃")
    ['café', 'खाना', 'अच्छा', 'है', '很', '好', '吃', '很好', '好吃']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    runs, letters = _patterns()
    text = unicodedata.normalize("NFC", text.translate(_UNSEEN).replace("İ", "i").lower())
    words = []
    for run, word in runs.findall(text):
        if run:
            found = letters.findall(run)
            words += [*found, *map("".join, pairwise(found))]
        elif len(word) > 1 or unicodedata.category(word) == "Lo":
            words.append(word)
    return words


def word_splitter(token_pattern: str | None) -> Callable[[str], list[str]]:
    """Return `split_words` or, given a pattern, the function that finds it in lower-cased text."""
    if token_pattern is None:
        return split_words
    try:
        pattern = re.compile(token_pattern)
    except (re.error, TypeError):
        pattern = None
    if pattern is None or pattern.groups > 1 or not isinstance(pattern.pattern, str):
        raise InputError(
            Option("token_pattern"),
            f" must be None or a regular expression with at most one group, not {token_pattern!r}",
        )
    return lambda text: pattern.findall(text.lower())
