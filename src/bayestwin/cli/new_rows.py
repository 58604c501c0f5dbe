"""Rows to predict for, read with the columns and the types that the model was fitted on."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from bayestwin.cli.booleans import BOOLEANS, boolean_values
from bayestwin.cli.labels import as_fitted
from bayestwin.cli.sources import Source, open_source
from bayestwin.errors import InputError, listing
from bayestwin.tables.files.cells import tidy
from bayestwin.tables.files.spellings import is_word
from bayestwin.tables.readings import scale_conflict


class NewRows:
    """The model's columns in a source, others to ``keep``, and further ``numbers``; no more.

    A model that was fitted without names takes the columns in order.
    """

    def __init__(
        self,
        model: Any,
        data: str,
        read: Mapping[str, Any],
        keep: Sequence[str],
        numbers: Collection[str] = (),
    ) -> None:
        self.keep = list(dict.fromkeys(map(tidy, keep)))
        self._fitted: list[str] = list(getattr(model, "feature_names_in_", ()))
        self._names = [*map(tidy, self._fitted)]
        if not hasattr(model, "feature_names_in_"):
            found = open_source(data, read, expected=self.keep).columns
            self._fitted = self._names = [
                name for name in found if name not in {*self.keep, *numbers}
            ]
            if len(self._names) != model.n_features_in_:
                raise InputError(
                    f"the model was fitted on {model.n_features_in_} unnamed columns, so the data "
                    f"must have just those, in order; they have {listing(self._names)}"
                )
        self._readings = model.readings_
        like = self._readings or {}
        self._levels = {self._names[at]: each for at, each in model.fitted_levels().items()}
        # Labels that the fit took as they were written are matched by text, and others by value.
        self._written = {
            name
            for name, levels in self._levels.items()
            if any(isinstance(level, str) for level in levels)
            or like.get(name, {}).get("type") == "label"
        }
        numeric = [name for name in self._names if name not in self._written]
        special = {
            name: each["type"]
            for name, each in like.items()
            if each.get("type") in ("date", "verbatim")
            or (each.get("type") == "label" and name in self.keep)  # integers are copied as such
        }
        columns = [*self._names, *self.keep, *numbers]
        if not columns:  # a formula of an intercept alone reads none, but must count the rows
            special = {open_source(data, read).columns[0]: "verbatim"}
            columns = [*special]

        def opened(numeric: Sequence[str]) -> Source:
            types = dict.fromkeys(self.keep, "verbatim") | dict.fromkeys(self._names, "text")
            types |= dict.fromkeys([*numeric, *numbers], "number")
            types |= special | read.get("types", {})
            return open_source(data, {**read, "types": types}, columns=columns, like=like)

        try:
            self.source = opened(numeric)
        except InputError:
            found = open_source(data, read, expected=columns).columns
            if lacking := [name for name in self._names if name not in found]:
                raise InputError(
                    f"{data} lacks {listing(lacking)}, which the model was fitted on; it has "
                    f"{listing(found, 20)}"
                ) from None
            raise
        self._booleans: list[str] = []
        try:
            next(self.source.batches())
        except InputError:
            # A column that was boolean in Python is spelled True and False in a file, and a new
            # label among numbers may be a word. Any other fault comes up again when rows are read.
            start = next(opened([]).batches()).astype("str")
            labels = [
                name
                for name in numeric
                if name in self._levels and any(map(is_word, start[name].dropna().unique()))
            ]
            self._booleans = [
                name
                for name in numeric
                if name not in labels and start[name].str.lower().isin(BOOLEANS).any()
            ]
            as_text = {*labels, *self._booleans}
            self.source = opened([name for name in numeric if name not in as_text])

    def features(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of a chunk."""
        frame = chunk[self._names]
        read = frame.attrs.pop("readings", {})
        own = {name: read[name] for name in self._names if name in read}
        if conflict := scale_conflict(self._readings, own):
            raise InputError(conflict)
        for name in self._booleans:
            frame[name] = boolean_values(frame[name])
        for name, levels in self._levels.items():
            if isinstance(frame[name].dtype, pd.StringDtype):
                frame[name] = as_fitted(frame[name], levels, by_value=name not in self._written)
        return frame.set_axis(self._fitted, axis=1)
