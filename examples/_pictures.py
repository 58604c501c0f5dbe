"""What the examples share: a row of panels, and the folder that their pictures go to."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#e69f00", "#009e73", "#6b7686"


def panels(*titles, height=3.2, **options):
    """Return a figure, and a panel for each title."""
    figure = Figure(figsize=(9, height), layout="constrained")
    row = figure.subplots(1, len(titles), squeeze=False, **options)[0]
    for axes, title in zip(row, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, *row


def save(figure, name):
    """Write a picture to the folder named on the command line, or else to the current one."""
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=100)
