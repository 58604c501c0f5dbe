import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from bayestwin._support.atomic import atomic_path, replace_files
from bayestwin.errors import InputError


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    return path


def write(path, then_raise=None):
    with atomic_path(path) as temporary:
        temporary.write_text("new")
        if then_raise is not None:
            raise then_raise


def test_the_file_changes_only_when_the_block_ends(old):
    with atomic_path(old) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix) == (old.parent, ".html")
        assert old.read_text() == "old"
    assert old.read_text() == "new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (FileNotFoundError(errno.ENOENT, "a font"), FileNotFoundError),
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
    ],
)
def test_a_failure_leaves_the_old_file_and_no_litter(old, failure, seen):
    with pytest.raises(seen):
        write(old, then_raise=failure)
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_permissions_are_those_of_an_ordinary_write(old, tmp_path):
    write(tmp_path / "fresh")
    assert (tmp_path / "fresh").stat().st_mode == old.stat().st_mode
    old.chmod(0o660)
    write(old)
    assert stat.S_IMODE(old.stat().st_mode) == 0o660


def test_a_link_is_written_through(old, tmp_path):
    link = tmp_path / "latest.html"
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_text() == "new"


def test_unwritable_places_are_named(old, tmp_path):
    old.chmod(0o444)
    os.mkfifo(tmp_path / "pipe")
    for place, cause in [
        (tmp_path / "absent" / "file", "folder does not exist"),
        (tmp_path, "is a folder"),
        (old, "read-only"),
        (old / "file", "Not a directory"),
        (tmp_path / "pipe", "not an ordinary file"),
    ]:
        with pytest.raises(InputError, match=cause):
            write(place)
    assert old.read_text() == "old"


def in_a_process(path, setup, block):
    code = (
        "import os, resource, signal, sys\n"
        "from bayestwin._support.atomic import atomic_path\n"
        f"{setup}\n"
        f"with atomic_path(sys.argv[1]) as temporary: {block}"
    )
    return subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, text=True)


def test_a_process_that_is_ended_leaves_the_old_file(old):
    ran = in_a_process(old, "", "temporary.write_text('new'); signal.raise_signal(signal.SIGTERM)")
    assert (ran.returncode, ran.stderr) == (-signal.SIGTERM, "")
    assert old.read_text() == "old"


def test_a_limit_on_file_size_is_an_input_error(old):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    ran = in_a_process(old, limit, "temporary.write_text('new' * 100)")
    assert "InputError: cannot write" in ran.stderr.splitlines()[-1]
    assert {path: path.read_text() for path in old.parent.iterdir()} == {old: "old"}


@pytest.mark.parametrize("failing_write", range(3))
def test_no_file_is_replaced_or_removed_until_all_are_written(old, monkeypatch, failing_write):
    folder, writes, write_bytes = old.parent, iter(range(99)), Path.write_bytes
    (folder / "stale").write_text("stale")

    def write(path, content):
        if next(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write)
    contents = {folder / "stale": None, old: b"new", folder / "fresh": b"new"}
    if failing_write < 2:
        with pytest.raises(InputError, match=f"cannot write.*{['report', 'fresh'][failing_write]}"):
            replace_files(contents)
        expected = {"report.html": "old", "stale": "stale"}
    else:
        replace_files(contents)
        expected = {"report.html": "new", "fresh": "new"}
    assert {path.name: path.read_text() for path in folder.iterdir()} == expected
