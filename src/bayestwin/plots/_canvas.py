"""What all plots share: a figure that pyplot does not keep, one style, and safe labels."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from io import BytesIO
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, chop_cells

from bayestwin._support.printable import printable
from bayestwin.errors import InputError, warn
from bayestwin.plots import _fonts

# Okabe and Ito's colours, which stay apart in the common kinds of colour blindness. Wherever colour
# carries a meaning, so does a marker, a dash or a label.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW = "#56b4e9", "#d55e00", "#f0e442"
INK, GREY, PALE_BLUE, PALE_GREY = "#1c2430", "#6b7686", "#b4d9f0", "#e6e9ee"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK, YELLOW)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))

WIDTH = 9.0
NARROW = 6.0  # inches, at which the labels can still be read on a phone

_STYLE: dict[Any, Any] = {
    "font.family": _fonts.DEFAULT,
    "font.size": 9,
    "text.color": INK,
    "text.usetex": False,
    "text.parse_math": True,
    "figure.facecolor": "white",
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.09,
    "axes.facecolor": "white",
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.labelsize": 9,
    "axes.grid": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.limits": (-4, 6),
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.4,
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
}


class NothingToPlotError(InputError):
    """The plot does not apply to this model or to these draws."""


@contextmanager
def _styled() -> Iterator[None]:
    with rc_context(_STYLE), warnings.catch_warnings():
        # Matplotlib would warn of each character at each drawing; `plot` warns once.
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        yield


class Panel(Axes):
    """Axes that are quick to lay out, since only their text can reach past the frame."""

    def get_default_bbox_extra_artists(self) -> list[Artist]:
        return [*self.texts, *self.child_axes, *filter(None, [self.get_legend()])]


class Plot(Figure):
    """A Matplotlib figure that notebooks show, and that pyplot keeps only after `show`."""

    lacks_font = False

    def draw(self, renderer: RendererBase) -> None:
        """Draw in the library's style, since ticks are made only now."""
        with _styled():
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Save the figure, as `matplotlib.figure.Figure.savefig` does."""
        with _styled():
            super().savefig(*args, **kwargs)

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot, and show it."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            pyplot.figure(self)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        drawn = BytesIO()
        self.savefig(drawn, format="png")
        return drawn.getvalue()


def plot[**P](function: Callable[P, Plot]) -> Callable[P, Plot]:
    """Run a plotting function in the library's style, and find fonts for its labels."""

    @wraps(function)
    def styled(*args: P.args, **kwargs: P.kwargs) -> Plot:
        with _styled():
            figure = function(*args, **kwargs)
            texts = figure.findobj(Text)
        characters = frozenset("".join(text.get_text() for text in texts))
        families, missing = _fonts.families_for(characters)
        for text in texts if missing or len(families) > 1 else ():
            text.set_fontfamily([*families, "sans-serif"] if missing else families)
        if missing:
            figure.lacks_font = True
            warn(f"No installed font has {missing[:10]!r}; {_fonts.REMEDY}.")
        return figure

    return styled


def label(text: object, width: int = 36, lines: int = 2) -> str:
    """Fit the user's text into a few lines, losing its middle if need be, and keep it text."""
    whole = printable(text)
    if cell_len(whole) > width * lines:
        half = (width - 1) * lines // 2
        whole = f"{chop_cells(whole, half)[0]}…{chop_cells(whole[::-1], half)[0][::-1]}"
    parts: list[str] = []
    while cell_len(whole) > width:
        head = chop_cells(whole, width)[0]
        word_end = max(head.rfind(mark) for mark in " [_") + 1
        if word_end and cell_len(whole[word_end:]) <= width * (lines - len(parts) - 1):
            head = head[:word_end]
        parts.append(head.rstrip())
        whole = whole[len(head) :]
    return "\n".join([*parts, whole]).replace("$", r"\$")


def slant(names: Sequence[str]) -> dict[str, Any]:
    """Return the style of tick labels that would otherwise run into each other."""
    crowded = max(map(cell_len, names)) * len(names) > 36
    return {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}


def blank(height: float, width: float = WIDTH) -> Plot:
    """Return an empty figure of this size in inches."""
    figure = Plot(figsize=(width, height), dpi=100, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def grid(
    count: int, *, columns: int = 3, height: float = 1.9, width: float = WIDTH
) -> tuple[Plot, list[Axes]]:
    """Return a figure of ``count`` panels, each about ``height`` inches high."""
    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    rows = -(-count // columns)
    figure = blank(max(rows * height, 2.3) + 0.6, width)
    spec = figure.add_gridspec(rows, columns)
    panels = [figure.add_subplot(spec[at], axes_class=Panel) for at in range(count)]
    for axes in panels:
        few_ticks(axes)
    return figure, panels


def few_ticks(axes: Axes, most: int = 4) -> None:
    """Leave room between the tick labels of a small panel."""
    axes.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    axes.yaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    axes.yaxis.set_offset_position("right")  # the title is on the left


def hide_y(axes: Axes) -> None:
    """Remove a vertical axis whose numbers would tell nothing."""
    axes.set_yticks([])
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)


def _add_legend(figure: Plot, entries: Sequence[tuple[Any, str]]) -> None:
    """Put the entries above the panels, in the fewest rows at which they fit."""
    handles, names = zip(*entries, strict=True)
    for rows in range(1, len(names) + 1):
        columns = -(-len(names) // rows)
        legend = figure.legend(
            handles, names, loc="outside upper center", ncols=columns, columnspacing=1.4
        )
        # Fonts for other scripts are chosen later, and may be a little wider.
        if columns == 1 or legend.get_window_extent().width < 0.95 * figure.bbox.width:
            return
        legend.remove()


def finish(figure: Plot, *notes: str, entries: Sequence[tuple[Any, str]] | None = None) -> Plot:
    """Put one legend above the panels, and any notes below them.

    The legend gathers the panels' labelled artists. Pass ``entries`` where the labels are the
    user's, since Matplotlib overlooks a label that starts with an underscore.
    """
    if entries is None:
        pairs = [axes.get_legend_handles_labels() for axes in figure.axes]
        named = {name: handle for each in pairs for handle, name in zip(*each, strict=True)}
        entries = [(handle, name) for name, handle in named.items()]
    if entries:
        _add_legend(figure, entries)
    if footer := "\n".join(note for note in notes if note):
        figure.supxlabel(footer, fontsize=8.5, color=GREY)
    return figure
