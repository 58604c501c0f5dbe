"""``python -m bayestwin`` is the ``bayestwin`` command."""

from bayestwin.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
