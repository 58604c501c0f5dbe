"""Replace files by renaming, so that a failure to write leaves the old ones whole."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bayestwin.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file that takes the place of ``path`` when the block succeeds.

    The temporary file lies in the same folder and has the same suffix, so writers that choose a
    format by suffix work on it. Any exception removes it and leaves ``path`` untouched. An existing
    file keeps its permissions, and a symbolic link keeps pointing at it.

    Raises
    ------
    InputError
        If the place cannot be written to, or there is no room for the file.
    """
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".bayestwin-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        with _explained(path):
            mode = _mode_of_replaceable(target)
            # Unlike mkstemp, this gives a new file the permissions that the umask allows.
            temporary.touch(mode=0o666 if mode is None else mode, exist_ok=False)
        with _explained(path, only=_NO_ROOM):
            yield temporary
        with _explained(path):
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if mode is not None:
                temporary.chmod(mode)
            temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def replace_files(contents: Mapping[Path, bytes | None]) -> None:
    """Write every file in full before any takes its place. None removes a file, last of all."""
    with ExitStack() as renames:
        for path, content in contents.items():
            if content is not None:
                renames.enter_context(atomic_path(path)).write_bytes(content)
    for path, content in contents.items():
        if content is None:
            with _explained(path):
                path.unlink(missing_ok=True)


def _mode_of_replaceable(target: Path) -> int | None:
    """Return the permissions of the file to be replaced, or None if there is none yet."""
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    # A rename would succeed over a device, a pipe or a read-only file, which nobody intends.
    if not stat.S_ISREG(mode):
        raise OSError("it is a folder" if stat.S_ISDIR(mode) else "it is not an ordinary file")
    if not mode & stat.S_IWUSR:
        raise OSError("it is read-only")
    return stat.S_IMODE(mode)


@contextmanager
def _explained(path: str | os.PathLike[str], only: tuple[int, ...] = ()) -> Iterator[None]:
    """Turn an OSError, or ``only`` those with some numbers, into an InputError about the path."""
    try:
        yield
    except OSError as error:
        if only and error.errno not in only:
            raise
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        raise InputError(
            f"cannot write {os.fspath(path)!r}: {cause or error}; choose another place"
        ) from error
