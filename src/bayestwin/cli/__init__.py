"""The ``bayestwin`` command.

`app` and `flags` declare the commands, and import nothing heavy, so that ``--help`` answers at
once. Flags and TOML descriptions both become an `analysis.Analysis`. The work of each command is
in a module of `commands`.
"""

import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

import typer

from bayestwin.cli import console
from bayestwin.cli.app import app
from bayestwin.cli.status import Status
from bayestwin.errors import InputError

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with console.session():
            status = typer.main.get_command(app).main(arguments, "bayestwin", standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        console.error(str(error))
        return Status.BAD_INPUT
    except typer.TyperException as error:
        console.error(" ".join(error.format_message().split()) + " (see --help)")
        return Status.BAD_INPUT
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    # Typer and Rich both answer a closed pipe by exiting with 1, which would read as "fail".
    except (BrokenPipeError, SystemExit):
        with suppress(OSError):  # or Python complains as it flushes the rest on its way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.BROKEN_PIPE
    except Exception:
        console.crash(traceback.format_exc())
        return Status.CRASHED
    return int(status or 0)
