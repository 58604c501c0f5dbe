"""Run the examples, and put their output and pictures into docs/tutorial.md and docs/pictures/."""

import io
import re
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from PIL import Image

EXAMPLES = Path(__file__).resolve().parent
TUTORIAL = EXAMPLES.parent / "docs" / "tutorial.md"
PICTURES = TUTORIAL.with_name("pictures")
TRANSCRIPT = re.compile(r"(?P<command>\$ python examples/(?P<script>\d\w+\.py)\n)(?P<output>[^`]*)")


def run(script, folder):
    """Run an example in this process, so that all share their imports, and return its output."""
    with (
        patch.object(sys, "argv", [script, str(folder)]),
        patch.object(sys, "path", [str(EXAMPLES), *sys.path]),
        pd.option_context("display.width", 100, "display.max_columns", 20),
        redirect_stdout(io.StringIO()) as output,
    ):
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())


def main():
    page = TUTORIAL.read_text(encoding="utf-8")
    page = TRANSCRIPT.sub(lambda shown: shown["command"] + run(shown["script"], PICTURES), page)
    TUTORIAL.write_text(page, encoding="utf-8")
    for name in re.findall(r"\(pictures/(\w+\.png)\)", page):
        with Image.open(PICTURES / name) as picture:  # a palette takes a third of the space
            small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(PICTURES / name, optimize=True)


if __name__ == "__main__":
    main()
