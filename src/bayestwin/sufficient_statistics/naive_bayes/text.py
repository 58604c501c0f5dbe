"""Free text as counts of words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from scipy.sparse import csr_array

from bayestwin._support.typing import Floats, Label
from bayestwin.errors import InputError, Option, quote
from bayestwin.sufficient_statistics.naive_bayes.sections import CategoricalColumn
from bayestwin.sufficient_statistics.naive_bayes.words import word_splitter
from bayestwin.tables.table import Schema, Table


def count_words(
    table: Table,
    column: int,
    token_pattern: str | None,
    vocabulary: Mapping[Label, int] | None = None,
) -> Table:
    """Return a sparse table with a column for each word. A missing cell has no words.

    Without a vocabulary, the columns are the words found, sorted and named.
    """
    from sklearn.feature_extraction.text import CountVectorizer

    cells = table.labels(column)
    if vocabulary is None and table.kinds[column] in ("number", "boolean") and cells.levels:
        raise InputError(
            f"column {quote(table.names[column])} holds no text; convert it with astype(str), or "
            "choose another with ",
            Option("likelihoods"),
        )
    texts = [*map(str, cells.levels), ""]  # the last is for the code -1
    reader = CountVectorizer(analyzer=word_splitter(token_pattern), vocabulary=vocabulary)
    if vocabulary is not None:
        counts, words = reader.transform(texts), tuple(vocabulary)
    elif any(map(reader.build_analyzer(), texts)):
        counts, words = reader.fit_transform(texts), tuple(reader.get_feature_names_out())
    else:
        counts, words = (len(texts), 0), ()
    return Table(
        Schema(names=tuple(map(str, words)), named=True),
        table.n_rows,
        csr_array(counts)[cells.codes],
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class TextColumn(CategoricalColumn):
    """A multinomial block that lies in one column of text. Its levels are the vocabulary."""

    log_coefficients: float
    token_pattern: str | None

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def total(self) -> Floats:
        """The counts, under the name that a `MultinomialBlock` gives them."""
        return self.counts

    @cached_property
    def _vocabulary(self) -> dict[Label, int]:
        return {word: at for at, word in enumerate(self.levels)}

    def words(self, table: Table) -> Table:
        """Return a sparse table that counts the known words in this column of some rows."""
        return count_words(table, self.column, self.token_pattern, self._vocabulary)

    def plus(self, other: Self, what: str) -> Self:  # noqa: D102
        if other.token_pattern != self.token_pattern:
            raise InputError(
                f"{what} was split into words with ",
                Option("token_pattern", self.token_pattern),
                "; keep that for all its rows",
            )
        coefficients = self.log_coefficients + other.log_coefficients
        return replace(super().plus(other, what), log_coefficients=coefficients)
