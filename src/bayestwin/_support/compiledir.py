"""PyTensor refuses to be imported without a writable cache. Lend it one where it has none."""

import atexit
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def ensure_compiledir() -> None:
    """Point PyTensor at a temporary folder, if its own is read-only and it is not yet imported."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    given = re.findall(r"base_compiledir=([^,]+)", flags)
    folder = Path(os.path.expanduser(given[-1].strip("'\"") if given else "~/.pytensor"))  # noqa: PTH111
    if "pytensor" in sys.modules or _writable(folder / "numba"):
        return
    temporary = tempfile.mkdtemp(prefix="bayestwin-")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f'{flags},base_compiledir="{Path(temporary).as_posix()}"'
