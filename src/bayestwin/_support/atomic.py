"""Replace files in one step, so that a failure leaves the old ones whole."""

import errno
import os
import secrets
import signal
import stat
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bayestwin.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file that takes the place of ``path`` when the block succeeds.

    The temporary file lies in the same folder and has the same suffix, so writers that choose a
    format by suffix work on it. Any exception, Ctrl-C or SIGTERM removes it and leaves ``path``
    untouched. An existing file keeps its permissions, and a symbolic link keeps pointing at it.

    Raises
    ------
    InputError
        If the place cannot be written to, or there is no room for the file.
    """
    with _unwinding_on_sigterm(), _beside(path) as (target, temporary):
        with _filling(path, target, temporary):
            yield temporary
        with _explained(path):
            temporary.replace(target)


def replace_files(contents: Mapping[Path, bytes | None]) -> None:
    """Write all of these files or none of them, each as `atomic_path` would. None removes a file.

    Their folders must exist. If one cannot be put in place, the old files are all put back.
    """
    with _unwinding_on_sigterm(), ExitStack() as litter, ExitStack() as undo:
        staged = {path: litter.enter_context(_beside(path)) for path in contents}
        for path, content in contents.items():
            if content is not None:
                with _filling(path, *staged[path]):
                    staged[path][1].write_bytes(content)
        for path, (target, temporary) in staged.items():
            _, backup = litter.enter_context(_beside(path))
            if contents[path] is None:
                target = path  # of a link, only the link goes
            with _explained(path):
                if target.is_file():
                    undo.callback(_put_back, backup, target)
                    target.replace(backup)
                elif contents[path] is not None:
                    undo.callback(target.unlink, missing_ok=True)
                if contents[path] is not None:
                    temporary.replace(target)
        undo.pop_all()


def _put_back(backup: Path, target: Path) -> None:
    with suppress(FileNotFoundError):  # it was never moved
        backup.replace(target)


@contextmanager
def _beside(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield the file that a path leads to, and a spare name beside it that is freed at the end."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".bayestwin-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        yield target, temporary
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def _filling(path: str | os.PathLike[str], target: Path, temporary: Path) -> Iterator[None]:
    """Create the temporary file for the block to write, then flush it to the disk."""
    with _explained(path):
        mode = _mode_of_replaceable(target)
        # Unlike mkstemp, this gives a new file the permissions that the umask allows.
        temporary.touch(mode=0o666 if mode is None else mode, exist_ok=False)
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise _unwritable(path, error) from error
    with _explained(path):
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            temporary.chmod(mode)


class _Terminated(BaseException):
    """SIGTERM came, and ends the process once the temporary files are gone."""


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Let the block clean up before SIGTERM ends the process, unless the program handles it."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received = []

    def unwind(*_: object) -> None:
        received.append(True)
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)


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
