"""The plots that a report shows, as small image files."""

import warnings
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Literal

import numpy as np

from bayestwin.errors import BayestwinWarning
from bayestwin.settings import Figures, check_choice

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison
    from bayestwin.plots._canvas import Plot

type Section = Literal["findings", "data", "model", "evidence"]

_DPI = 140
_PIXELS_IN_AN_INCH = 106  # of a page, on which a plot's text then matches a table's
_EXACT_COLOURS = 32
_ROUGH_COLOURS = 64


@dataclass(frozen=True, kw_only=True)
class Picture:
    """A drawn plot, and the words that go with it.

    It is a PNG unless this machine lacks a font for some of its characters. Then it is an SVG whose
    text is left for the reader's browser to draw.
    """

    name: str
    section: Section
    title: str
    caption: str
    width: int
    format: Literal["png", "svg"]
    content: bytes

    @property
    def file_name(self) -> str:
        """A name for its file, which owes nothing to the user's labels."""
        return f"{self.name}.{self.format}"

    @property
    def data_url(self) -> str:
        """The whole image as a URL."""
        kind = {"png": "png", "svg": "svg+xml"}[self.format]
        return f"data:image/{kind};base64,{b64encode(self.content).decode()}"


def _spare_measuring(figure: "Plot") -> None:
    """Keep Matplotlib from measuring every tick again for each spine and each empty axis label."""
    for axes in figure.axes:
        axes.spines[:].set_in_layout(False)
        for axis in (axes.xaxis, axes.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)


def _png(figure: "Plot") -> bytes:
    """Return the figure as a PNG with a palette, which is a third of the size."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image
    from scipy.spatial import KDTree

    figure.set_dpi(_DPI)
    buffer, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    pixels = np.frombuffer(buffer, np.uint32)
    # A plot is mostly long runs of one colour, and sorting the runs is far quicker than the pixels.
    starts = np.flatnonzero(np.append(True, pixels[1:] != pixels[:-1]))
    lengths = np.diff(starts, append=len(pixels))
    packed, runs = np.unique(pixels[starts], return_inverse=True)
    counts = np.bincount(runs, lengths)
    colours = packed.view(np.uint8).reshape(-1, 4)[:, :3]
    # Pillow's palette alone would merge pale tints that stand for different classes.
    rough = Image.frombytes("RGBA", size, buffer).convert("RGB")
    rough = rough.quantize(_ROUGH_COLOURS, Image.Quantize.FASTOCTREE)
    exact = colours[np.argsort(-counts, kind="stable")[:_EXACT_COLOURS]]
    palette = np.vstack([exact, np.array(rough.getpalette(), np.uint8).reshape(-1, 3)])
    nearest = KDTree(palette).query(colours)[1].astype(np.uint8)
    image = Image.frombytes("P", size, np.repeat(nearest[runs], lengths).tobytes())
    image.putpalette(palette.tobytes())
    image.save(saved := BytesIO(), format="png", optimize=True)
    return saved.getvalue()


def _svg(figure: "Plot") -> bytes:
    from matplotlib import rc_context

    drawn = BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayestwin"}):
        figure.savefig(drawn, format="svg", dpi=_DPI, metadata={"Date": None})
    return drawn.getvalue()


def check_figures(figures: object) -> None:
    """Refuse an unknown set of figures."""
    check_choice("set of figures", figures, Figures)


def draw(result: "Comparison", figures: Figures) -> list[Picture]:
    """Draw those plots of the chosen set that apply to this result."""
    check_figures(figures)
    if figures == "none":
        return []
    from bayestwin.plots._canvas import NothingToPlotError
    from bayestwin.report.catalogue import CATALOGUE

    pictures = []
    for entry in CATALOGUE:
        if not entry.belongs(result, figures):
            continue
        options, cut = entry.arguments(result)
        try:
            with warnings.catch_warnings():
                # The report says what a missing font or a poor fit would be warned of.
                warnings.simplefilter("ignore", BayestwinWarning)
                figure = entry.plot(result, **options)
        except NothingToPlotError:
            continue
        _spare_measuring(figure)
        pictures.append(
            Picture(
                name=entry.plot.__name__,
                section=entry.section,
                title=entry.title,
                caption=f"{entry.caption} {cut}".strip(),
                width=round(figure.get_figwidth() * _PIXELS_IN_AN_INCH),
                format="svg" if figure.lacks_font else "png",
                content=_svg(figure) if figure.lacks_font else _png(figure),
            )
        )
    return pictures


def font_note(pictures: Sequence[Picture]) -> str:
    """Say what to install, if some labels had no font."""
    if all(picture.format == "png" for picture in pictures):
        return ""
    from bayestwin.plots._fonts import REMEDY

    return (
        "The machine that drew these plots has no font for some of their labels, so your browser "
        f"draws that text. If it shows boxes, {REMEDY}."
    )
