"""Writing and reading model files. `docs/saved-models.md` describes the format."""

import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

import bayestwin
from bayestwin.atomic import atomic_path
from bayestwin.errors import InputError
from bayestwin.estimators.base import TwinEstimator
from bayestwin.storage.codec import decode, encode

FORMAT_VERSION = 2
_MANIFEST = "bayestwin.json"


def _estimator_type(name: str) -> type[TwinEstimator] | None:
    found = getattr(bayestwin, name) if name in bayestwin.__all__ else None
    return found if isinstance(found, type) and issubclass(found, TwinEstimator) else None


def save(model: TwinEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, conventionally ``NAME.btwin``.

    The file holds arguments and statistics: no training rows, and no pickles. If writing fails,
    any file already at ``path`` stays whole.
    """
    name = type(model).__name__
    if _estimator_type(name) is not type(model):
        raise InputError(f"save takes one of bayestwin's own estimators first, not a {name}")
    model._require_fit()
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray) -> str:
        arrays[entry := f"arrays/{len(arrays)}.npy"] = array
        return entry

    manifest = {
        "format_version": FORMAT_VERSION,
        "library_version": bayestwin.__version__,
        "estimator": name,
        "arguments": {key: encode(each, store) for key, each in model._arguments.items()},
        "state": encode(model._state(), store),
    }
    with (
        atomic_path(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_MANIFEST, "w") as entry:
            entry.write(json.dumps(manifest, allow_nan=False).encode())
        for entry_name, array in arrays.items():
            with archive.open(entry_name, "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` wrote. Nothing in the file is executed."""
    shown = repr(os.fspath(path))
    try:
        with zipfile.ZipFile(path) as archive:
            if _MANIFEST not in archive.namelist():
                raise InputError(f"{shown} is a zip file, but not a saved bayestwin model")
            return _read(archive, shown)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {shown}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(
            f"{shown} is not a saved bayestwin model, or is truncated or damaged ({error})"
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{shown} is damaged: its contents make no model ({error!r})") from error


def _read(archive: zipfile.ZipFile, shown: str) -> TwinEstimator:
    manifest = json.loads(archive.read(_MANIFEST))
    estimator = _estimator_type(manifest.get("estimator"))
    if manifest["format_version"] > FORMAT_VERSION or estimator is None:
        raise InputError(
            f"{shown} was saved by a newer bayestwin ({manifest.get('library_version')}, format "
            f"{manifest['format_version']}) than this one ({bayestwin.__version__}, format "
            f"{FORMAT_VERSION}); upgrade bayestwin to open it"
        )

    def fetch(name: str) -> np.ndarray:
        with archive.open(name) as entry:
            array = np.lib.format.read_array(entry, allow_pickle=False)
            entry.read()  # the checksum is tested only at the end of the entry
        return array

    arguments = {name: decode(value, fetch) for name, value in manifest["arguments"].items()}
    return estimator(**arguments)._restore(decode(manifest["state"], fetch))
