"""Find the rows that sum up other rows: totals, subtotals, means and the like.

A label is seldom enough, since "Average" is also a rating and "Max" a name. The row's numbers must
be that statistic of the rows around it, unless it stands where only a summary would.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.tables.files import spellings
from bayestwin.tables.files.cells import Block, Cells, among, matching, nulled, tidy, trimmed
from bayestwin.tables.files.numbers import without_units

_WORDS = {
    "subtotal": "(?:sub|grand|sous)[ -]?totals?|zwischensumme|subtotale|小计|小計|소계",
    "total": "totals?|totale|totaal|totalt|sums?|summe|summa|suma|somme|soma|gesamt|gesamtsumme"
    "|insgesamt|razem|celkem|toplam|итого|всего|合计|总计|合計|總計|総計|합계",
    "all": "all|overall",
    "mean": "means?|averages?|avg|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde"
    "|среднее|平均|平均值|均值|평균",
    "median": "median|mediana|médiane|中位数",
    "sd": r"sd|s\.d|std|st\.? ?dev|std\.? ?dev|standard deviation|标准差",
    "se": "se|sem|standard error",
    "variance": "var|variance|方差",
    "min": "min|minimum|最小值",
    "max": "max|maximum|最大值",
    "count": "count|n",
}
# A word may stand alone, or begin or end a longer label: "Total for May", "North total".
_LABELS = {
    kind: f"(?i)^(?:{words})(?:[ :：.(]|$)|[ (](?:{words})[ :：.)]*$"
    for kind, words in _WORDS.items()
}
_ANY_LABEL = "(?i)" + "|".join(pattern.removeprefix("(?i)") for pattern in _LABELS.values())
_SD = partial(np.std, ddof=1)
_STATISTICS: dict[str, tuple[Callable[[Floats], float], ...]] = {
    **dict.fromkeys(("subtotal", "total", "all"), (np.sum, np.mean)),
    "mean": (np.mean,),
    "median": (np.median,),
    "sd": (_SD, np.std),
    "se": (lambda values: _SD(values) / np.sqrt(len(values)),),
    "variance": (partial(np.var, ddof=1), np.var),
    "min": (np.min,),
    "max": (np.max,),
    "count": (len,),
}
_MOST_ROWS_TRIED, _MOST_COLUMNS_TRIED = 9, 30
_TAIL = 8

type _Key = tuple[int, str]  # a column, and the kind of label in it


class SummaryFinder:
    """Marks the summary rows of one file, block after block."""

    def __init__(self) -> None:
        self._settled: dict[_Key, bool] = {}
        self._first = True

    def find(self, block: Block, *, last: bool) -> Mask:
        """Mark the summary rows of the next block, which may be the file's ``last``."""
        found = np.zeros(len(block.rows), dtype=bool)
        labelled = dict(_labelled_rows(block))
        numbers = _Numbers(block, whole=self._first)
        self._first = False
        for key, rows in labelled.items():
            if (verdict := self._settled.get(key)) is None:
                others = [each for (column, _), each in labelled.items() if column == key[0]]
                plain = np.setdiff1d(np.arange(len(found)), np.concatenate(others))
                footer = last and len(plain) > 0 and rows[0] > plain[-1]
                verdict = _by_place(key[1], rows, footer, found) or numbers.sum_up(
                    key[1], rows, plain
                )
                if verdict or len(rows) >= _MOST_ROWS_TRIED:
                    self._settled[key] = verdict
            if verdict:
                found[rows] = True
        found[found] = [_has_number(block, row) for row in np.flatnonzero(found).tolist()]
        if last and not found.any():
            found[-1] = numbers.end_in_sums()
        return found


def _labelled_rows(block: Block) -> Iterator[tuple[_Key, Integers]]:
    """Yield the rows that have each kind of label in each column, those of totals first."""
    for column, cells in enumerate(block.columns):
        ends = pc.min_max(cells).as_py()
        if ends["max"] is None or (ends["min"] >= "!" and ends["max"] < "A"):
            continue  # no cell begins with a letter
        distinct = cells.unique().drop_null()
        by_kind = defaultdict(list)
        for cell in distinct.filter(matching(trimmed(distinct), _ANY_LABEL)).to_pylist():
            kinds = (kind for kind, label in _LABELS.items() if re.search(label, tidy(cell)))
            by_kind[next(kinds, None)].append(cell)
        for kind in filter(by_kind.__contains__, _WORDS):
            yield (column, kind), np.flatnonzero(among(cells, by_kind[kind]))


def _by_place(kind: str, rows: Integers, footer: bool, found: Mask) -> bool:
    """Return whether rows with this kind of label are summaries, whatever their numbers."""
    if kind == "subtotal":
        return bool((np.diff(rows) > 1).all()) or footer
    return footer and len(rows) == 1 and (kind == "total" or bool(found[rows[0] - 1]))


def _has_number(block: Block, row: int) -> bool:
    return any(spellings.marks_that_fit(tidy(cells[row].as_py() or "")) for cells in block.columns)


def _parsed(cells: Cells) -> tuple[Floats, Floats]:
    """Return cells as numbers, NaN for the rest, and the unit of each number's last digit."""
    bare = without_units(trimmed(cells))
    fitting = {mark: matching(bare, spellings.number_pattern(mark)) for mark in ".,"}
    mark = max(fitting, key=lambda each: fitting[each].sum())
    bare = nulled(bare, pa.array(~fitting[mark]))
    bare = pc.replace_substring_regex(bare, f"[{spellings.group_marks(mark, None)}]", "")
    bare = pc.replace_substring(bare, ",", ".")
    decimals = pc.binary_length(pc.replace_substring_regex(bare, r"^[^.]*\.?", "")).fill_null(0)
    values = bare.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan), 10.0 ** -decimals.to_numpy()


class _Numbers:
    """A block's cells as numbers, parsed when first needed. ``whole``: no block came before."""

    def __init__(self, block: Block, *, whole: bool) -> None:
        self._block, self._whole = block, whole
        self._columns: dict[int, tuple[Floats, Floats]] = {}

    def _at(self, row: int) -> list[tuple[Floats, Floats]]:
        """Return the parsed columns in which a row has a number."""
        cells = (tidy(each[row].as_py() or "") for each in self._block.columns)
        chosen = [at for at, cell in enumerate(cells) if spellings.marks_that_fit(cell)]
        for at in (chosen := chosen[:_MOST_COLUMNS_TRIED]):
            if at not in self._columns:
                self._columns[at] = _parsed(self._block.columns[at])
        return [self._columns[at] for at in chosen]

    def sum_up(self, kind: str, rows: Integers, plain: Integers) -> bool:
        """Return whether most of some labelled rows hold that statistic of the ``plain`` rows."""
        tried = rows[:_MOST_ROWS_TRIED]
        if len(rows) > len(tried) and (np.diff(rows) == 1).mean() > 0.1:
            return False  # a common level, and no rows lie between them to be summed up
        edges = np.concatenate([[-1], rows, [len(self._block.rows)]])
        agreeing = 0
        for at, row in enumerate(tried):
            above = plain[(plain > edges[at]) & (plain < row)]
            below = plain[(plain > row) & (plain < edges[at + 2])]
            cut = at == 0 and not self._whole
            agreeing += any(
                self._agrees(row, span, kind, cut=cut and span is not below)
                for span in (above, below, plain[plain < row], plain)
            )
        return 2 * agreeing > len(tried)

    def _agrees(self, row: int, span: Integers, kind: str, *, cut: bool) -> bool:
        """Return whether half a row's numbers sum up a span, which may be ``cut`` at its start."""
        votes = []
        for values, units in self._at(row):
            value, others = values[row], values[span][~np.isnan(values[span])]
            if len(others) < 2 or np.isnan(value) or (others == value).all():
                continue  # such as the year of a whole group
            # Rounding excuses a gap only where chance would seldom come as near.
            slack = min(units[row] * 0.51, others.std() / 10) + 1e-12 * abs(value)
            rounded = np.sqrt(len(others)) * units[row] if units[row] < 1 else 0
            votes.append(
                any(
                    abs(statistic(others) - value) <= slack + rounded * (statistic is np.sum)
                    for statistic in _STATISTICS[kind]
                )
                or (cut and np.sum in _STATISTICS[kind] and value > others.sum() > others.max())
            )
        return bool(votes and 2 * sum(votes) >= len(votes))

    def end_in_sums(self) -> bool:
        """Return whether the last row has a blank or a new label, and else its columns' sums."""
        columns, size = self._block.columns, len(self._block.rows)
        cells = [tidy(each[-1].as_py() or "") for each in columns[:_MOST_COLUMNS_TRIED]]
        numeric = [at for at, cell in enumerate(cells) if spellings.marks_that_fit(cell)]
        fewest = 5 if all(cells) else 3  # rows above; with fewer, a sum may well be chance
        if size <= fewest or not 0 < len(numeric) < len(cells):
            return False
        for start in (max(size - _TAIL, 0), 0):  # the tail rules out nearly every file, quickly
            for at in numeric:
                values = _parsed(columns[at][start:])[0]
                total = np.nansum(values[:-1])
                if not np.nanmax(values[:-1], initial=0) < total <= values[-1] * (1 + 1e-9):
                    return False
                if start == 0 and self._whole and total < values[-1] * (1 - 1e-9):
                    return False
        labels = (columns[at] for at in range(len(cells)) if at not in numeric)
        return any(pc.is_in(each, each[-1:]).true_count == 1 for each in labels)
