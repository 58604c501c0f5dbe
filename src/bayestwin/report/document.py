"""Every form in which a comparison presents itself."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType

from bayestwin.report import folder, pages, pictures, record, terminal
from bayestwin.settings import Figures

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

type Place = str | PathLike[str] | None


@dataclass(frozen=True, eq=False)
class Report:
    """A comparison under a title. Given a path a method writes there, and else returns the text."""

    result: "Comparison"
    title: str | None = None

    def html(self, path: Place, figures: Figures) -> str | None:
        """Give one self-contained page."""
        drawn = pictures.draw(self.result, figures)
        return _delivered(pages.to_html(self.result, drawn, self.title), path)

    def markdown(self, path: Place, figures: Figures) -> str | None:
        """Give Markdown, which has pictures only if it is written."""
        if path is None:
            return pages.to_markdown(self.result, [], "", self.title)
        drawn = pictures.draw(self.result, figures)
        folder.write_report(self.result, Path(path), drawn, self.title)
        return None

    def json(self, path: Place) -> str | None:
        """Give strict JSON."""
        return _delivered(record.to_json(self.result, self.title), path)

    def display(self) -> RenderableType:
        """Return what a Rich console prints."""
        return terminal.comparison_display(self.result)

    def text(self) -> str:
        """Return `display` as plain text."""
        return terminal.plain(self.display())

    def notebook(self) -> str:
        """Return the HTML that a notebook shows."""
        return pages.to_notebook(self.result)


def _delivered(text: str, path: Place) -> str | None:
    if path is None:
        return text
    folder.write_files({Path(path): text})
    return None
