"""``bayestwin convert``: an old pickle becomes model files."""

import re
from pathlib import Path
from typing import Any

import bayestwin
from bayestwin._support.printable import printable
from bayestwin.cli import console
from bayestwin.cli.paths import require_apart, require_place, require_writable
from bayestwin.cli.status import Status
from bayestwin.errors import InputError, listing, quote
from bayestwin.report.folder import make_folder
from bayestwin.storage.convert import convert as estimators_in


def convert(old: Path, new: Path) -> Status:
    """Save the estimator in a pickle, or each one in a pickled dict, and print where."""
    require_place(new)
    found = estimators_in(old)
    if isinstance(found, dict):
        folder = new.with_suffix("") if new.suffix == ".btwin" else new
        files = _files({key: each for key, each in found.items() if each is not None}, folder)
        require_apart(list(files), old)
        make_folder(folder)
        if others := [key for key, each in found.items() if each is None]:
            console.note(f"Left out, as no estimator of bayestwin's: {listing(others)}")
    else:
        require_writable(new, old)
        files = {new: found}
    for path, model in files.items():
        bayestwin.save(model, path)
        console.write(f"{printable(str(path))}\n")
    return Status.PASS


def _files(models: dict[Any, Any], folder: Path) -> dict[Path, Any]:
    """Return each model by a path in the folder, which is its key made safe as a file's name."""
    keys: dict[str, Any] = {}
    files = {}
    for key, model in models.items():
        name = re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", str(key)) + ".btwin"
        if (first := keys.setdefault(name.casefold(), key)) is not key:
            raise InputError(
                f"the keys {quote(first)} and {quote(key)} would share the file {quote(name)}; "
                "pickle them under other keys"
            )
        files[folder / name] = model
    return files
