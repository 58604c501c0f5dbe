"""Write reports to disk. Each file is replaced in one step, after all of them are ready."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bayestwin._support.atomic import atomic_path
from bayestwin.errors import InputError
from bayestwin.report.pictures import Figures, Picture, draw

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison


def write_files(files: Mapping[Path, str | bytes]) -> None:
    """Write each file atomically, and text as UTF-8."""
    for path, content in files.items():
        with atomic_path(path) as temporary:
            temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, or say why not."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(
            f"cannot make the folder {str(folder)!r}: {cause}; choose another place"
        ) from error


def write_markdown(result: "Comparison", path: Path, pictures: Sequence[Picture]) -> None:
    """Write ``NAME.md``, and its pictures into ``NAME-figures`` beside it."""
    from bayestwin.report.pages import to_markdown

    folder = path.parent / f"{path.stem}-figures"
    text = to_markdown(result, pictures, folder.name)
    with atomic_path(path) as temporary:
        temporary.write_bytes(text.encode())
        if pictures:
            make_folder(folder)
        write_files({folder / picture.file_name: picture.content for picture in pictures})
    if folder.is_dir():
        _remove_stale(folder, {picture.file_name for picture in pictures})


def _remove_stale(folder: Path, current: set[str]) -> None:
    """Remove the pictures of an earlier report, which would pass for this one's."""
    from bayestwin.report.catalogue import CATALOGUE

    ours = {f"{entry.plot.__name__}.{kind}" for entry in CATALOGUE for kind in ("png", "svg")}
    for name in ours - current:
        with suppress(OSError):
            (folder / name).unlink()


def _csv(result: "Comparison") -> bytes:
    from bayestwin.tables.files.writing import write_csv

    stream = StringIO(newline="")
    write_csv(result.table.rename_axis("parameter").reset_index(), stream)
    # Without the mark, Excel reads anything beyond ASCII in the local code page.
    return stream.getvalue().encode("utf-8-sig")


def write_folder(
    result: "Comparison", folder: str | PathLike[str], *, figures: Figures = "full"
) -> dict[str, Path]:
    """Write everything about a comparison into a folder, which is made if need be.

    Parameters
    ----------
    figures
        ``"full"`` for every plot that applies, ``"brief"`` for the few that matter most, or
        ``"none"``.

    Returns
    -------
    dict
        The paths of ``"html"`` (report.html), ``"markdown"`` (report.md, whose pictures are in
        report-figures), ``"json"`` (result.json), ``"table"`` (table.csv) and ``"draws"``
        (draws.nc). An earlier report's pictures are removed, and other files are left alone.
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
        paths["html"]: to_html(result, pictures),
        paths["json"]: to_json(result),
        paths["table"]: _csv(result),
        paths["draws"]: bytes(result.draws.to_netcdf(engine="h5netcdf")),
    }
    make_folder(folder)
    write_markdown(result, paths["markdown"], pictures)
    write_files(files)
    return paths
