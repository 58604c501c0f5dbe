import pytest

from bayestwin.tables.files import delimited, read_table


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda content, **options: read_table(saved(content), **options)


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut text files after every few rows, as a large file is cut after every few megabytes."""
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 40)
