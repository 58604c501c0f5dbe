"""A comparison as text, HTML, Markdown and JSON.

Importing this package is cheap: only drawing pictures loads Matplotlib and ArviZ.
"""

from bayestwin.report.folder import write_folder
from bayestwin.report.terminal import summary_display, summary_text

__all__ = ["summary_display", "summary_text", "write_folder"]
