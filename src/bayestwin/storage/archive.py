"""Writing and reading model files. `docs/saved-models.md` describes the format."""

import json
import os
import zipfile
import zlib
from functools import partial
from typing import Any

import numpy as np

import bayestwin
from bayestwin._support.atomic import atomic_path
from bayestwin.errors import InputError, quote
from bayestwin.estimators.base import TwinEstimator
from bayestwin.formulas.fitted import FormulaFit
from bayestwin.interface import registry
from bayestwin.model_twin.saved import SavedTwin
from bayestwin.model_twin.twin import Twin
from bayestwin.storage.codec import decode, encode, instance, record_types
from bayestwin.storage.migrations import FORMAT_VERSION, migrate
from bayestwin.storage.records import PlainModel, build

_MANIFEST = "bayestwin.json"
_TWIN = "twin of a model"  # in place of an estimator's class name, which has no spaces
_FORMULA = "twin of a formula"


def _estimator_type(class_name: Any) -> Any:
    if class_name in (_TWIN, _FORMULA):
        return SavedTwin if class_name == _TWIN else FormulaFit
    name = registry.name_of(class_name)
    return None if name is None else registry.estimator_type(name)


def _name_and_arguments(model: Any) -> tuple[str, dict[str, Any]]:
    """Return what a file says of the model besides its state, or refuse the model."""
    if isinstance(model, Twin | SavedTwin):
        return _TWIN, {}
    if isinstance(model, FormulaFit):
        return _FORMULA, {}
    name = type(model).__name__
    if not isinstance(model, TwinEstimator):
        raise InputError(
            "save takes one of bayestwin's own estimators first, or what bayestwin.twin returned, "
            f"not a {name}"
        )
    if _estimator_type(name) is not type(model):
        raise InputError(
            f"{name} is not registered, so nothing could load it; call "
            f"bayestwin.register('a-name', {name}), or give its package an entry point"
        )
    return name, model.fitted_params_


def save(
    model: TwinEstimator | Twin | SavedTwin | FormulaFit, path: str | os.PathLike[str]
) -> None:
    """Write a fitted estimator or a twin to one file, conventionally ``NAME.btwin``.

    The file holds an estimator's arguments and statistics, or a twin's marginals and a pool of its
    draws: no table of rows, no code and no pickles. Statistics still disclose any class or group of
    one row, and so by default every row of a meta-analysis. If writing fails, any file already at
    ``path`` stays whole.
    """
    name, arguments = _name_and_arguments(model)
    records = record_types(SavedTwin if isinstance(model, Twin) else model)
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray) -> str:
        arrays[entry := f"arrays/{len(arrays)}.npy"] = array
        return entry

    manifest = {
        "format_version": FORMAT_VERSION,
        "library_version": bayestwin.__version__,
        "estimator": name,
        "arguments": {key: encode(each, store, records) for key, each in arguments.items()},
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
    """Return the estimator or the twin that `save` wrote. Nothing in the file is executed.

    A truncated, damaged, foreign or newer file raises `InputError`. A loaded logistic or robust
    regression has no rows, so it cannot ``sample`` or give a ``negative_log_likelihood``, and its
    ``contrast`` and ``posterior_.sample`` rest on stored draws, whose error is stated.
    """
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
            f"{shown} is not a saved bayestwin model, or is truncated or damaged ({error}); if "
            "it is a pickle, run 'bayestwin convert' on it"
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{shown} is damaged: its contents make no model ({error!r})") from error


def _read(archive: zipfile.ZipFile, shown: str) -> TwinEstimator | SavedTwin | FormulaFit:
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

    arguments = {name: decode(value, fetch) for name, value in manifest["arguments"].items()}
    plain = PlainModel(_migrated_as(estimator), arguments, decode(manifest["state"], fetch))
    arguments, state = built(estimator, plain, manifest["format_version"])
    if estimator is FormulaFit:
        return FormulaFit.restored(state)
    return SavedTwin(state) if estimator is SavedTwin else estimator(**arguments).restore(state)


def _migrated_as(estimator: type[TwinEstimator]) -> str:
    """Return the name of our estimator whose arguments this one inherits, or else its own."""
    ours = (each for each in estimator.__mro__ if each.__module__.startswith("bayestwin."))
    parent: Any = next(ours)
    return (parent if parent.__init__ is estimator.__init__ else estimator).__name__


def built(
    estimator: type[TwinEstimator], plain: PlainModel, version: int, *more_types: type
) -> tuple[dict[str, Any], Any]:
    """Migrate a plain model of this format version, and return its arguments and its state."""
    types = record_types(estimator) | {kind.__name__: kind for kind in more_types}
    plain.foreign = frozenset(
        name for name, kind in types.items() if not kind.__module__.startswith("bayestwin.")
    )
    migrate(plain, version)
    return build((plain.arguments, plain.state), partial(instance, types=types))
