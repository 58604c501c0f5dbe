"""The ``bayestwin`` command.

`app` and `flags` declare the commands, and import nothing heavy, so that ``--help`` answers at
once. Flags and TOML descriptions both become an `analysis.Analysis`. The work of each command is
in a module of `commands`.
"""

import atexit
import gc
import signal
import sys
import traceback
from collections.abc import Sequence

import typer

from bayestwin.cli import console
from bayestwin.cli.app import app
from bayestwin.cli.status import Status
from bayestwin.errors import InputError

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    if arguments is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-ups run
        # Imports make a great many objects that live to the end, and searching them for garbage,
        # on the way and again at exit, is a good part of a small fit's time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        status = _answer(arguments)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    # Typer and Rich both answer a closed pipe by exiting with 1, which would read as "fail".
    except (BrokenPipeError, SystemExit):
        for stream in (sys.stdout, sys.stderr):
            console.abandon(stream)
        return Status.BROKEN_PIPE
    except Exception:
        console.crash(traceback.format_exc())
        return Status.CRASHED
    return status


def _answer(arguments: Sequence[str] | None) -> int:
    """Run the command. On Windows, Typer expands wildcards only in arguments that it reads."""
    root = typer.main.get_command(app)
    try:
        with console.session():
            return int(root.main(arguments, "bayestwin", standalone_mode=False) or 0)
    except InputError as error:
        console.error(error)
    except typer.TyperException as error:
        console.error(" ".join(error.format_message().split()) + " (see --help)")
    return Status.BAD_INPUT
