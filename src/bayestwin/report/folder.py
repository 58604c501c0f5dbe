"""Write reports to disk. No file is replaced until all of them have been written in full."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bayestwin._support.atomic import replace_files
from bayestwin.errors import InputError
from bayestwin.report.pictures import Picture, draw
from bayestwin.settings import Figures

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison


def write_files(files: Mapping[Path, str | bytes | None]) -> None:
    """Write all the files or, if any cannot be written, leave all as they were. Text is UTF-8."""
    replace_files({path: it.encode() if isinstance(it, str) else it for path, it in files.items()})


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, or say why not."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(
            f"cannot make the folder {str(folder)!r}: {cause}; choose another place"
        ) from error


def write_report(
    result: "Comparison",
    path: Path,
    pictures: Sequence[Picture],
    title: str | None,
    others: Mapping[Path, str | bytes] | None = None,
) -> None:
    """Write ``NAME.md``, its pictures into ``NAME-figures`` beside it, and any other files."""
    from bayestwin.report.pages import to_markdown

    folder = path.parent / f"{path.stem}-figures"
    files: dict[Path, str | bytes | None] = dict.fromkeys(_earlier_pictures(folder))
    files |= {folder / picture.file_name: picture.content for picture in pictures}
    files = {path: to_markdown(result, pictures, folder.name, title), **(others or {}), **files}
    new = bool(pictures) and path.parent.is_dir() and not folder.is_dir()
    if new:
        make_folder(folder)
    try:
        write_files(files)
    except BaseException:
        if new:
            with suppress(OSError):
                folder.rmdir()
        raise


def _earlier_pictures(folder: Path) -> list[Path]:
    """Find the pictures of an earlier report, which would pass for this one's."""
    if not folder.is_dir():
        return []
    from bayestwin.report.catalogue import CATALOGUE

    ours = [f"{entry.plot.__name__}.{kind}" for entry in CATALOGUE for kind in ("png", "svg")]
    return [folder / name for name in ours if (folder / name).is_file()]


def _csv(result: "Comparison") -> bytes:
    from bayestwin.tables.files.writing import write_csv

    stream = StringIO(newline="")
    write_csv(result.table.rename_axis("parameter").reset_index(), stream)
    # Without the mark, Excel reads anything beyond ASCII in the local code page.
    return stream.getvalue().encode("utf-8-sig")


def write_folder(
    result: "Comparison",
    folder: str | PathLike[str],
    *,
    figures: Figures = "full",
    title: str | None = None,
) -> dict[str, Path]:
    """Write everything about a comparison into a folder, which is made if need be.

    Parameters
    ----------
    figures
        ``"full"`` for every plot that applies, ``"brief"`` for the few that matter most, or
        ``"none"``.
    title
        The heading, in place of the model's name.

    Returns
    -------
    dict
        The paths of ``"html"`` (report.html), ``"markdown"`` (report.md, whose pictures are in
        report-figures), ``"json"`` (result.json), ``"table"`` (table.csv) and ``"draws"``
        (draws.nc). An earlier report's pictures are removed, and other files are left alone.
        If writing fails, the earlier report stays whole.
    """
    from bayestwin.report.pages import to_html
    from bayestwin.report.record import to_json

    folder = Path(folder)
    paths = {
        "html": folder / "report.html",
        "markdown": folder / "report.md",
        "json": folder / "result.json",
        "table": folder / "table.csv",
        "draws": folder / "draws.nc",
    }
    pictures = draw(result, figures)
    files: dict[Path, str | bytes] = {
        paths["html"]: to_html(result, pictures, title),
        paths["json"]: to_json(result, title),
        paths["table"]: _csv(result),
        paths["draws"]: bytes(result.draws.to_netcdf(engine="h5netcdf")),
    }
    make_folder(folder)
    write_report(result, paths["markdown"], pictures, title, files)
    return paths
