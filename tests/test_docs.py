"""The code in the README, the manual and the docstrings runs, and their links lead somewhere."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

import bayestwin as bt
from tests.families import FAMILIES
from tests.interface import interface

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = Path(bt.__file__).parent
WITH_EXAMPLES = [path for path in sorted(SOURCES.rglob("*.py")) if ">>>" in path.read_text("utf-8")]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(blocks(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)
    for name in [name for name in namespace if name.startswith("test_")]:
        namespace[name]()


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: str(path.relative_to(SOURCES)))
def test_docstring_examples(path):
    parts = path.relative_to(SOURCES.parent).with_suffix("").parts
    failed, attempted = doctest.testmod(import_module(".".join(parts).removesuffix(".__init__")))
    assert attempted
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_the_public_names():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*bt.__all__, *bt.priors.__all__, *bt.report.__all__]
    assert [name for name in names if not re.search(rf"`(bt\.)?{name}\b", reference)] == []


def test_the_manual_names_every_plot_and_every_member_and_argument_of_an_estimator():
    code = " ".join(re.findall(r"`[^`\n]+`", " ".join(page.read_text("utf-8") for page in PAGES)))
    estimators = {type(family.estimator()) for family in FAMILIES.values()}
    owners = tuple(f"{kind.__name__}." for kind in estimators)
    names = {name.partition(".")[2] for name in interface()["names"] if name.startswith(owners)}
    names |= {argument for kind in estimators for argument in kind().get_params()}
    assert {
        name for name in (*names, *bt.plots.__all__) if not re.search(rf"\b{name}\b", code)
    } == set()
