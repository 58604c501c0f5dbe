"""Tell a text file's encoding from its bytes, or say that they do not tell."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from bayestwin.errors import InputError

_SAMPLE_BYTES = 1 << 16
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Nearly any bytes decode under several of these, so only a name that the user gave can pick one.
_BY_NAME = ("utf-8", "cp1252", "gb18030", "cp932", "cp949", "cp950", "cp1251", "cp1250")
_WESTERN_LETTERS = "A-Za-zÀ-ÖØ-öø-ÿŒœŠšŽžµºª"


def detect_encoding(path: Path, expected: Sequence[str]) -> str:
    """Return the codec of a file, given the column names that it should hold.

    In order of strength: a byte-order mark, the zero bytes of UTF-16, the expected names, valid
    UTF-8, and text that is plausible as either Windows-1252 or GBK but not as both.
    """
    with path.open("rb") as stream:
        head = stream.read(_SAMPLE_BYTES)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 10, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > len(head) / 50:
        raise InputError("this is not a table; give CSV, TSV, text, Parquet or a workbook")

    sample = _bytes_beyond_ascii(path)
    if not sample:
        return "utf-8"
    readings = {name: text for name in _BY_NAME if (text := _decoded(sample, name)) is not None}
    telling = [name for name in expected if not name.isascii()]
    found = {name: sum(word in text for word in telling) for name, text in readings.items()}
    if any(found.values()):
        return max(found, key=found.__getitem__)
    if "utf-8" in readings:
        return "utf-8"
    plausible = [
        name
        for name, test in (("cp1252", _is_western), ("gb18030", _is_chinese))
        if name in readings and test(readings[name])
    ]
    if len(plausible) == 1:
        return plausible[0]
    raise _undecided(sample, readings)


def _bytes_beyond_ascii(path: Path) -> bytes:
    """Return the first cells that are not plain ASCII, however far into the file they lie."""
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            if not block.isascii():
                block += stream.readline(_SAMPLE_BYTES)
                cells = re.split(rb"[\r\n,;\t]", block)  # never a part of a two-byte character
                if stream.read(1):
                    cells.pop()  # it may end within a character
                return b"\n".join([cell for cell in cells if not cell.isascii()][:20_000])
    return b""


def _decoded(sample: bytes, encoding: str) -> str | None:
    try:
        return sample.decode(encoding)
    except UnicodeDecodeError:
        return None


def _is_western(text: str) -> bool:
    """Whether accents stand within Latin words and signs beside them, as in real text."""
    if re.search("Ã[\xa0-\xbf]|â€", text):  # UTF-8, joined to something else
        return False
    runs = list(re.finditer(r"[^\x00-\x7f]+", text))
    odd = 0
    for run in runs:
        around = text[max(run.start() - 1, 0) : run.end() + 1]
        adrift = len(run[0]) > 3 or (len(run[0]) > 1 and not re.search("[A-Za-z0-9]", around))
        misplaced = re.search(
            f"[{_WESTERN_LETTERS}][^\\x00-\\x7f{_WESTERN_LETTERS}’´·°–—\xa0\xad][A-Za-z]"
            "|[a-z][À-ÖØ-ÞŒŠŽŸ]|[ƒ†‡ˆ‹¤¦¨¬¯¸]",
            around,
        )
        odd += bool(adrift or misplaced)
    return odd <= len(runs) / 10


def _is_chinese(text: str) -> bool:
    """Whether nearly all characters are punctuation or the 3,755 common ones of GB 2312."""
    codes = [char.encode("gb18030") for char in text if not char.isascii()]
    leads = [code[0] for code in codes if len(code) == 2 and code[1] >= 0xA1]
    common = sum(0xA1 <= lead <= 0xA3 or 0xB0 <= lead <= 0xD7 for lead in leads)
    # Korean syllables fill the rows up to 0xC8, and so pass for common Chinese characters.
    return common >= 0.8 * len(codes) and any(lead > 0xC8 for lead in leads)


def _undecided(sample: bytes, readings: dict[str, str]) -> InputError:
    from charset_normalizer import from_bytes  # slow to import

    # Its guess is too often wrong on short texts to be taken, but is worth offering.
    guesses = [match.encoding for match in from_bytes(sample, cp_isolation=list(_BY_NAME))][:2]
    choices = [
        f"encoding={name!r} gives {sample.decode(name, 'replace').splitlines()[0][:30]!r}"
        for name in dict.fromkeys([*guesses, *readings] or ["utf-8"])
    ]
    return InputError(
        f"the text is not valid UTF-8, and its encoding is unclear: {', '.join(choices[:5])}; "
        "set the encoding that reads correctly, or save the file as UTF-8"
    )
