"""Replace a file in one step, so that a failure leaves the old one whole."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayestwin.errors import InputError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file that takes the place of ``path`` when the block succeeds.

    The temporary file lies in the same folder and has the same suffix, so writers that choose a
    format by suffix work on it. Any exception, Ctrl-C included, removes it and leaves ``path``
    untouched. An existing file keeps its permissions, and a symbolic link keeps pointing at it.

    Raises
    ------
    InputError
        If the place cannot be written to, or the disk fills up.
    """
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".bayestwin-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        with _explained(path):
            mode = _mode_of_replaceable(target)
            # Unlike mkstemp, this gives a new file the permissions that the umask allows.
            temporary.touch(mode=0o666 if mode is None else mode, exist_ok=False)
        try:
            yield temporary
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise _unwritable(path, error) from error
        with _explained(path):
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if mode is not None:
                temporary.chmod(mode)
            temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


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
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: str | os.PathLike[str], error: OSError) -> InputError:
    cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or error
    return InputError(f"cannot write {os.fspath(path)!r}: {cause}; choose another place")
