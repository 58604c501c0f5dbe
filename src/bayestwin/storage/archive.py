"""Writing and reading model files. `docs/saved-models.md` describes the format."""

import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

import bayestwin
from bayestwin._support.atomic import atomic_path
from bayestwin.errors import InputError, quote
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface import registry
from bayestwin.storage.codec import decode, encode, record_types

FORMAT_VERSION = 3
_MANIFEST = "bayestwin.json"


def _estimator_type(class_name: Any) -> type[TwinEstimator] | None:
    name = registry.name_of(class_name)
    return None if name is None else registry.estimator_type(name)


def save(model: TwinEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, conventionally ``NAME.btwin``.

    The file holds arguments and statistics: no training rows, and no pickles. If writing fails,
    any file already at ``path`` stays whole.
    """
    name = type(model).__name__
    if not isinstance(model, TwinEstimator):
        raise InputError(f"save takes one of bayestwin's own estimators first, not a {name}")
    if _estimator_type(name) is not type(model):
        raise InputError(
            f"{name} is not registered, so nothing could load it; call "
            f"bayestwin.register('a-name', {name}), or give its package an entry point"
        )
    records = record_types(model)
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray) -> str:
        arrays[entry := f"arrays/{len(arrays)}.npy"] = array
        return entry

    manifest = {
        "format_version": FORMAT_VERSION,
        "library_version": bayestwin.__version__,
        "estimator": name,
        "arguments": {
            key: encode(each, store, records) for key, each in model.fitted_params_.items()
        },
        "state": encode(model.saved_state(), store, records),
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
    if manifest["format_version"] <= FORMAT_VERSION and estimator is None:
        raise InputError(
            f"{shown} holds a {quote(manifest['estimator'])}, which is not registered here; "
            "install or register the package that made it, or a newer bayestwin"
        )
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

    records = record_types(estimator)
    arguments = {
        name: decode(value, fetch, records) for name, value in manifest["arguments"].items()
    }
    return estimator(**arguments).restore(decode(manifest["state"], fetch, records))
