"""The Markdown page that lists several reports."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from bayestwin._support.printable import printable
from bayestwin.comparison.predictive import CAVEAT
from bayestwin.report import wording
from bayestwin.report.pages import as_markdown


def index_page(records: Mapping[str, Mapping[str, Any]], command: str) -> str:
    """Link to each folder's report, given its record with a ``title``, or else its ``error``."""
    lines = ["# Reports", "", "| Analysis | Model | Verdict | Seed |", "|---|---|---|--:|"]
    for folder, record in records.items():
        title = as_markdown(record["title"])
        if record["verdict"] is None:
            lines.append(f"| {title} | | error: {as_markdown(record['error'])} | |")
            continue
        link = quote(f"{folder}/report.md", errors="surrogateescape")
        model = as_markdown(record["model"]["title"])
        lines.append(f"| [{title}]({link}) | {model} | {record['verdict']} | {record['seed']} |")
    lines += ["", CAVEAT, "", "Made by", "", f"    {printable(command)}", ""]
    return "\n".join([*lines, f"with {wording.version_list()}.", ""])
