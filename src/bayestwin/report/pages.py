"""The HTML and Markdown reports, filled in from templates that escape every value."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from bayestwin._support.printable import printable
from bayestwin.comparison.predictive import CAVEAT
from bayestwin.report import wording
from bayestwin.report.outline import Outline
from bayestwin.report.pictures import Picture, font_note

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

_ROWS = {"report.html": 200, "report.md": 40, "notebook.html": 20}
# Inline markup, mathematics, what starts a block, and what would become a link by itself.
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|$&~#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?= |[-=]|$)|:(?=\S)|(?<=www)\.",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


def as_markdown(value: object) -> str:
    """Escape text so that Markdown shows it as it is."""
    return _NUMBERED.sub(r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", printable(value)))


def _as_html(value: object) -> object:
    """Return a value escaped, unless a macro has escaped it already."""
    return value if hasattr(value, "__html__") else printable(value)


@cache
def _environment(*, html: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("bayestwin.report"),
        autoescape=html,
        finalize=_as_html if html else as_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # For code and links, which take no escapes: `finalize` leaves a filter block's output alone.
    environment.filters["verbatim"] = lambda _body, text: printable(text)
    return environment


def _render(template: str, result: "Comparison", title: str | None, **extra: Any) -> str:
    page = _environment(html=template.endswith(".html")).get_template(template)
    return page.render(
        result=result,
        outline=Outline.of(result, _ROWS[template], title),
        caveat=CAVEAT,
        sampling=wording.sampling(result),
        versions=wording.version_list(),
        **extra,
    )


def to_html(result: "Comparison", pictures: Sequence[Picture], title: str | None) -> str:
    """Return one page that needs no other file, no script and no network."""
    return _render("report.html", result, title, pictures=pictures, font_note=font_note(pictures))


def to_notebook(result: "Comparison") -> str:
    """Return a fragment without pictures, whose styles touch nothing around it."""
    return _render("notebook.html", result, None)


def to_markdown(
    result: "Comparison", pictures: Sequence[Picture], folder: str, title: str | None
) -> str:
    """Return Markdown that links to the pictures as files in ``folder``."""
    links = {picture.name: quote(f"{folder}/{picture.file_name}") for picture in pictures}
    return _render(
        "report.md", result, title, pictures=pictures, links=links, font_note=font_note(pictures)
    )
