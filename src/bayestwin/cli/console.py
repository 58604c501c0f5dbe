"""Results go to standard output. Progress, notes and errors go to standard error.

Text that may hold a user's names is never read as Rich markup, and its control characters are
spelled out before it reaches a terminal.
"""

import errno
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO

from bayestwin._support.printable import printable
from bayestwin.cli.remedies import as_flags
from bayestwin.errors import BayestwinWarning, InputError, Message

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.progress import Progress

_PIPED_WIDTH = 100


def _console(*, stderr: bool) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


@contextmanager
def session() -> Iterator[None]:
    """Write UTF-8 to pipes and files whatever the locale, and show each warning once, as a note."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    seen = set()

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := " ".join(as_flags(message).split())) not in seen:
            seen.add(text)
            note(text)

    with warnings.catch_warnings(action="always", category=BayestwinWarning):
        warnings.showwarning = show_warning
        yield
    with _writing():
        sys.stdout.flush()


@contextmanager
def _writing() -> Iterator[None]:
    """Raise `BrokenPipeError` for a closed pipe (``EINVAL`` on Windows), else `InputError`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.EINVAL):
            raise BrokenPipeError from error
        abandon(sys.stdout)
        raise InputError(f"cannot write the output: {error.strerror}") from error


def abandon(stream: TextIO) -> None:
    """Drop what a stream still holds, or Python complains as it flushes that on its way out."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(*displays: "RenderableType") -> None:
    """Print results for a reader."""
    with _writing():
        for display in displays:
            _console(stderr=False).print(display)


def write(text: str) -> None:
    """Print results for a program: exactly as they are, unless a terminal would obey them."""
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    with _writing():
        sys.stdout.write(text)


def say(text: str) -> None:
    """Print one line of progress."""
    print(printable(text), file=sys.stderr)


def note(text: str) -> None:
    """Print something that deserves a look."""
    say(f"note: {as_flags(text)}")


def error(*parts: object, reword: Callable[[object], str] = as_flags) -> None:
    """Print the one message about bad input, with its remedy in the user's own terms."""
    say(f"error: {reword(Message(*parts))}")


def crash(trace: str) -> None:
    """Print what a bug report needs."""
    for line in trace.splitlines():
        say(line)
    say("error: bayestwin stopped unexpectedly. This is no verdict; please report it.")


def _progress(before: Sequence[Any], after: Sequence[Any]) -> "Progress":
    """Return a line on standard error, with these columns around a task's description."""
    from rich.progress import Progress, TextColumn

    columns = *before, TextColumn("{task.description}", markup=False), *after
    return Progress(*columns, console=_console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def stages() -> Iterator[Callable[[str], None]]:
    """Yield a function to call as each stage begins. A terminal gets a spinner; a log, lines."""
    if not sys.stderr.isatty():
        yield say
        return
    from rich.progress import SpinnerColumn, TimeElapsedColumn

    with _progress([SpinnerColumn()], [TimeElapsedColumn()]) as progress:
        task = progress.add_task("", total=None)
        yield lambda stage: progress.update(task, description=printable(stage))


@contextmanager
def bar(label: str, *, live: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the share done. A terminal gets a bar; a log, each tenth."""
    if not (live and sys.stderr.isatty()):
        tenths = 0

        def log(share: float) -> None:
            nonlocal tenths
            if tenths < int(10 * share) < 10:
                tenths = int(10 * share)
                say(f"{label}: {share:.0%}")

        yield log
        return
    from rich.progress import Progress

    with _progress([], Progress.get_default_columns()[1:]) as progress:
        task = progress.add_task(printable(label), total=1)
        yield lambda share: progress.update(task, completed=share)
