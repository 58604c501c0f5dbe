"""Split lines of text into cells, and find the delimiter that does so consistently."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import multimode

from bayestwin.tables.files.cells import Row, length, tidy
from bayestwin.tables.files.header import likely_header, looks_like_data, number_columns

# Rarer marks first: a file that splits evenly at both semicolons and commas has decimal commas.
_DELIMITERS = "\t;,| "
ONE_COLUMN = "\x1f"  # the ASCII unit separator, which splits nothing that people write


@dataclass(frozen=True)
class Dialect:
    """A delimiter (a space means any run of blanks) and a quote character, if any."""

    delimiter: str
    quote: str | None

    def split(self, lines: Iterable[str], *, strict: bool = True) -> Iterator[Row]:
        """Yield the cells of each row, taking from ``lines`` no more than that row needs."""
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        elif self.quote:
            # Strict parsing catches a quote left open, but also refuses padding after a quote.
            padded = re.compile(f"(?<={self.quote}) +(?={re.escape(self.delimiter)}|$)")
            lines = (padded.sub("", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def sample(self, lines: Iterable[str]) -> list[Row]:
        """Return tidy rows to judge by. Faults in them are reported when they are read."""
        rows: list[Row] = []
        with suppress(csv.Error):
            for row in self.split(lines, strict=False):
                rows.append([tidy(cell) for cell in row])
        return rows

    def is_plain(self, text: str) -> bool:
        """Whether whole lines are so regular that any CSV parser splits them as `split` does."""
        if not self.delimiter.isascii():
            return False
        if self.delimiter == " " and (
            text.startswith(" ") or any(gap in text for gap in ("  ", "\t", "\n ", " \n"))
        ):
            return False
        if self.quote is None or self.quote not in text:
            return True
        quote, inner = self.quote, f"[^{re.escape(self.delimiter)}\n]"
        enclosed = f"(?<!{inner}){quote}(?:[^{quote}]*+{quote})(?:{quote}[^{quote}]*+{quote})*+"
        return bool(re.fullmatch(f"(?:[^{quote}]*+{enclosed}(?!{inner}))*+[^{quote}]*+", text))


def detect_dialect(lines: Sequence[str], quote: str | None, expected: Sequence[str]) -> Dialect:
    """Return the dialect under which fewest rows are at odds with a believable header."""
    scores = {
        dialect: score
        for delimiter in _DELIMITERS
        if any(delimiter in line for line in lines)
        and (score := _score(dialect := Dialect(delimiter, quote), lines, expected))
    }
    # Spaces are found within cells of every kind of file, so they come last whatever their score.
    return max(
        scores,
        key=lambda dialect: (dialect.delimiter != " ", scores[dialect]),
        default=Dialect(ONE_COLUMN, quote),
    )


def _score(
    dialect: Dialect, lines: Sequence[str], expected: Sequence[str]
) -> tuple[int, int] | None:
    """Score by expected names, then by fewest irregular rows; None if it does not fit."""
    rows = dialect.sample(lines)
    filled = [row for row in rows if any(row)]
    if not filled:
        return None
    width = max(multimode(map(len, filled)))
    index = likely_header(rows, expected)
    header, titled = rows[index], any(map(any, rows[:index]))
    if len(header) == 1 or (width == 1 and (titled or number_columns(rows[index + 1 :]))):
        return None  # one column, perhaps with the delimiter in its name
    if (
        titled
        and (
            looks_like_data(rows, index, expected)  # one column of "1,5" under its name
            or any(len(row) == 1 and row[0] in expected for row in rows[:index])
        )
    ):
        return None
    named = len(set(expected) & set(header))
    if dialect.delimiter == " " and not named:
        body = [row for row in rows[index + 1 :] if any(row)]
        even = all(len(row) == len(header) for row in body) and not titled
        whole_line = " ".join(header) in expected
        if width == 1 or whole_line or not (number_columns(body) or (even and width > 2)):
            return None
    uneven = sum(len(row) < length(header) or length(row) > len(header) for row in filled)
    # Under a wrong delimiter, quotes that should enclose cells are left within them.
    quoted = sum(dialect.quote in "".join(row) for row in filled) if dialect.quote else 0
    return named, -(uneven + quoted)
