"""Ask chardet for a text file's encoding, among the few that it tells apart on short tables."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from bayestwin.errors import InputError, Option

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_USUAL = ("cp1252", "gb18030")
# With these among its candidates, chardet misreads many Western tables. A column's name picks one.
_BY_NAME = ("utf-8", *_USUAL, "cp932", "cp949", "cp950", "cp1251", "cp1250")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ASCII = bytes(range(128))
_BLOCK_BYTES = 1 << 20


def detect_encoding(path: Path, expected: Sequence[str]) -> str:
    """Return the codec of a file, given the column names that it should hold."""
    with path.open("rb") as stream:
        sample = stream.read(_BLOCK_BYTES)
        if _extends_ascii(sample[:4096]):
            while sample and sample.isascii():
                sample = stream.read(_BLOCK_BYTES)
            if not sample:
                return "utf-8"
            sample += stream.readline(_BLOCK_BYTES)
            if named := _codec_of_names(sample, expected):
                return named
            sample = _distinct_words(sample, whole=not stream.read(1))

    import chardet  # slow to import

    result = chardet.detect(sample, include_encodings=(*_UNICODE, *_USUAL), compat_names=False)
    if result["encoding"] is None:
        raise InputError(
            "this is not a table; give CSV, TSV, text, Parquet or a workbook, or set ",
            Option("encoding"),
        )
    return result["encoding"]


def _extends_ascii(start: bytes) -> bool:
    """Whether a file has no mark, nor the alternating NULs of UTF-16, nor a binary's controls."""
    nuls = abs(start[::2].count(0) - start[1::2].count(0))
    controls = len(re.findall(rb"[\x01-\x08\x0e-\x19]", start))
    few = nuls <= max(len(start) / 20, 2) and controls <= len(start) / 50
    return few and not start.startswith(_MARKS)


def _codec_of_names(sample: bytes, expected: Sequence[str]) -> str | None:
    names = [name for name in expected if not name.isascii()]
    texts = {codec: sample.decode(codec, "replace") for codec in _BY_NAME if names}
    found = {codec: sum(name in text for name in names) for codec, text in texts.items()}
    return max(found, key=found.__getitem__) if any(found.values()) else None


def _distinct_words(sample: bytes, *, whole: bool) -> bytes:
    """Return the cells beyond ASCII, once each: chardet expects prose, which seldom repeats."""
    cells = re.split(rb"[\0-\x1f,;]", sample)[: None if whole else -1]
    words = {cell.translate(None, _ASCII): cell for cell in cells if not cell.isascii()}
    return b"\n".join([b"", *words.values(), b""])
