"""Take out of a text file or sheet the rows that are not data."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayestwin.errors import InputError, Option, listing
from bayestwin.tables.files.cells import Block, Notes, Row, as_mask, tidy, trimmed
from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.spellings import is_word
from bayestwin.tables.files.summary_rows import SummaryFinder


def data_rows(
    blocks: Iterable[Block],
    header: Row,
    positions: Sequence[int],
    options: ReadOptions,
    notes: Notes,
) -> Iterator[Block]:
    """Yield the data rows of the columns at ``positions``. Rows are judged by all their cells."""
    blocks = (without_skipped(block, options, notes) for block in blocks)
    blocks = _without_final_gap(blocks, notes) if len(header) == 1 else _filled(blocks, notes)
    blocks = (_without_header(block, header, options, notes) for block in blocks)
    summaries = SummaryFinder()
    for block, following in pairwise(chain((each for each in blocks if len(each.rows)), [None])):
        assert block is not None
        if options.totals != "keep":
            found = summaries.find(block, last=following is None)
            block = _without_summaries(block, found, options, notes)
        if len(block.rows):
            yield Block([block.columns[at] for at in positions], block.rows, block.progress)


def note_titles(titles: Sequence[Row], notes: Notes) -> None:
    """Record that the rows above the header were left out."""
    if filled := [row for row in titles if any(row)]:
        start = " ".join(filter(None, filled[0]))[:40]
        sentence = f"The header is row {len(titles) + 1}; the text above it, from {start!r} on,"
        notes.count(f"{sentence} was left out", len(filled), "row")


def without_skipped(block: Block, options: ReadOptions, notes: Notes) -> Block:
    """Leave out the rows that the user listed."""
    if not options.skip_rows:
        return block
    listed = np.isin(block.rows, options.skip_rows)
    notes.count("The rows to skip were left out", listed.sum(), "row")
    return block.without(listed)


def _rows_equal_to(block: Block, cells: Row) -> np.ndarray:
    equal = np.ones(len(block.rows), dtype=bool)
    for column, cell in zip(block.columns, cells, strict=True):
        equal &= as_mask(pc.equal(trimmed(column).fill_null(""), cell))
        if not equal.any():  # nearly always after the first column
            break
    return equal


def _filled(blocks: Iterable[Block], notes: Notes) -> Iterator[Block]:
    for block in blocks:
        empty = _rows_equal_to(block, [""] * len(block.columns))
        notes.count("Empty rows were left out", empty.sum(), "row")
        yield block.without(empty)


def _without_final_gap(blocks: Iterable[Block], notes: Notes) -> Iterator[Block]:
    """Yield a single column's blocks, with a missing cell for each empty line before its end."""
    gap: list[np.ndarray] = []
    for block in blocks:
        filled = np.flatnonzero(~_rows_equal_to(block, [""]))
        end = filled[-1] + 1 if len(filled) else 0
        if end:
            rows = np.concatenate([*gap, block.rows[:end]])
            cells = pa.concat_arrays(
                [pa.nulls(len(rows) - end, pa.string()), block.columns[0][:end]]
            )
            sentence = "Empty lines within the only column were read as missing cells"
            notes.count(sentence, len(rows) - len(filled), "line")
            gap.clear()
            yield Block([cells], rows, block.progress)
        gap.append(block.rows[end:])
    notes.count("Empty lines at the end were left out", sum(map(len, gap)), "line")


def _without_header(block: Block, header: Row, options: ReadOptions, notes: Notes) -> Block:
    if options.repeated_header == "keep" or not any(map(is_word, header)):
        return block
    repeats = _rows_equal_to(block, header)
    if repeats.any() and options.repeated_header == "refuse":
        raise InputError(
            f"row {block.rows[repeats.argmax()]} repeats the header; set ",
            Option("repeated_header", "skip"),
            " if several tables were joined, or 'keep' if the row is data",
        )
    notes.count("Repeats of the header were left out", repeats.sum(), "row")
    return block.without(repeats)


def _without_summaries(
    block: Block, found: np.ndarray, options: ReadOptions, notes: Notes
) -> Block:
    """Return the block without the summary rows that were ``found``, or refuse them."""
    if not found.any():
        return block
    rows, first = block.rows[found].tolist(), int(found.argmax())
    cells = [tidy(column[first].as_py() or "") for column in block.columns]
    if options.totals == "refuse":
        several = len(rows) > 1
        raise InputError(
            f"row{'s' * several} {listing(rows, 10)} seem{'s' * (not several)} to sum up other "
            f"rows ({'the first has ' * several}{listing(cells, 4)}); set ",
            Option("totals", "skip"),
            " to leave such rows out, or 'keep' if they are data",
        )
    notes.count("Totals and other summary rows were left out", len(rows), "row")
    return block.without(found)
