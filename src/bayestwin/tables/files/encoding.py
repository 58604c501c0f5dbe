"""Ask chardet for a text file's encoding."""

from pathlib import Path

import chardet

from bayestwin.errors import InputError, Option

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WINDOWS = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "cp949", "big5", "gb18030")
_SAMPLE_BYTES = 200_000
_CONFIDENCE = 0.05  # chardet expects prose, so a table's right encoding seldom scores over 0.2


def detect_encoding(path: Path) -> str:
    """Return a file's codec, or refuse a file that chardet cannot place."""
    with path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES)
    found = chardet.detect(sample, include_encodings=_UNICODE + _WINDOWS, compat_names=False)
    codec = "utf-8" if found["encoding"] in ("ascii", None) else found["encoding"]
    if codec in _UNICODE or found["confidence"] >= _CONFIDENCE:
        return codec
    # A Western table has too few accents for any guess to be confident.
    if sample.decode(codec, "replace") == sample.decode("cp1252", "replace"):
        return "cp1252"
    raise InputError(
        "this is not Unicode, and its letters could be read in several ways; save it as UTF-8, or "
        "name its encoding, as in ",
        Option("encoding", "cp1252"),
        " (Western), 'cp1250' (Central European), 'cp1251' (Cyrillic), 'gbk' (Chinese), 'cp932' "
        "(Japanese) or 'cp949' (Korean)",
    )
