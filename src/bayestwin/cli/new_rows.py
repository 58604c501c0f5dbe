"""Rows to predict for, read with the columns and the types that the model was fitted on."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from bayestwin.cli.booleans import BOOLEANS, boolean_values
from bayestwin.cli.sources import Source, open_source
from bayestwin.errors import InputError, listing
from bayestwin.tables.files.cells import tidy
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
        if not self._fitted:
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
        levels = model.fitted_levels()
        numeric = [
            name
            for at, name in enumerate(self._names)
            if not any(isinstance(level, str) for level in levels.get(at, ()))
        ]
        # A workbook's TRUE is a Parquet file's True.
        self._spellings = {
            self._names[at]: {str(level).lower(): level for level in each}
            for at, each in levels.items()
            if self._names[at] not in numeric
            and sorted(str(x).lower() for x in each) == sorted(BOOLEANS)
        }
        columns = [*self._names, *self.keep, *numbers]

        def opened(numeric: Sequence[str]) -> Source:
            types = dict.fromkeys(self.keep, "verbatim") | dict.fromkeys(self._names, "text")
            types |= dict.fromkeys([*numeric, *numbers], "number")
            types |= {name: each["type"] for name, each in like.items() if "type" in each}
            types |= read.get("types", {})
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
            # A column that was boolean in Python is spelled True and False in a file. Any other
            # fault comes up again when the rows are read.
            start = next(opened([]).batches()).astype("str")
            self._booleans = [
                name for name in numeric if start[name].str.lower().isin(BOOLEANS).any()
            ]
            self.source = opened([name for name in numeric if name not in self._booleans])

    def features(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of a chunk."""
        frame = chunk[self._names]
        read = frame.attrs.pop("readings", {})
        own = {name: read[name] for name in self._names if name in read}
        if conflict := scale_conflict(self._readings, own):
            raise InputError(conflict)
        for name in self._booleans:
            frame[name] = boolean_values(frame[name])
        for name, spelling in self._spellings.items():
            frame[name] = frame[name].str.lower().map(spelling).fillna(frame[name])
        return frame.set_axis(self._fitted, axis=1)
